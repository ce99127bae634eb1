"""Scoring estimated maps against true ones, whether the sources are simulated or real."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

from eegbench.core.registry import Measure
from eegbench.engine.jobs import Outcome
from eegbench.engine.run import Run
from eegbench.inverse.measures.maps import score_maps
from eegbench.inverse.source_maps import SourceMap


@dataclass(frozen=True, eq=False)
class Trial:
    """How a method did on a case.

    values: its row of scores.csv, and unless the fit failed its `sources`, `weights` and perhaps
        `courses`.
    errors: each call that did not end well, by the measure that it cost, or "" for all.
    """

    number: int
    truth: SourceMap
    values: dict[str, Any]
    errors: dict[str, Outcome] = field(default_factory=dict)
    crime: bool = False


def add_scores(
    run: Run, label: str, measures: Sequence[Measure], estimates: dict[Trial, SourceMap]
) -> None:
    """Add to each trial's values the measures of its estimated map."""

    def score(group: Sequence[Measure], trials: Sequence[Trial]) -> Outcome:
        return run(
            f"scores of {label}, {case_list([trial.number for trial in trials])}",
            score_maps,
            deadline=not group[0].built_in,
            measures=group,
            estimates=[estimates[trial] for trial in trials],
            truths=[trial.truth for trial in trials],
        )

    of_maps = [measure for measure in measures if not measure.temporal]
    # A plug-in's measure runs alone, so that its faults and edits cost no other.
    groups = [[m for m in of_maps if m.built_in], *([m] for m in of_maps if not m.built_in)]
    for group in groups if estimates else []:
        results = each_apart(partial(score, group), list(estimates))
        for trial, result in zip(estimates, results, strict=True):
            if isinstance(result, dict):
                trial.values.update(result)
            elif group[0].built_in:
                trial.values["status"], trial.errors[""] = result.status, result
            elif estimates[trial].highest:  # An empty map has the worst score anyway.
                trial.errors[group[0].name] = result


def each_apart(
    call: Callable[[Sequence[Any]], Outcome], items: Sequence[Any]
) -> Iterator[dict[str, Any] | Outcome]:
    """Each item's row of a call's values, or the outcome of a call that fails on it alone."""
    outcome = call(items)
    if outcome.status == "ok":
        for index in range(len(items)):
            yield {name: values[index] for name, values in outcome.values.items()}
    elif len(items) == 1:
        yield outcome
    else:
        # Whatever stopped a batch may be one case's alone, and the timeout is meant for each.
        for item in items:
            yield from each_apart(call, [item])


def case_list(cases: Sequence[int]) -> str:
    """`case 3`, or `cases 0-4, 7`."""
    ordered = enumerate(sorted(set(cases)))
    runs = [[case for _, case in run] for _, run in groupby(ordered, lambda at: at[1] - at[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
    more = f", ... ({len(set(cases))} in all)" if len(spans) > 8 else ""
    return f"case{'s' if len(set(cases)) > 1 else ''} {', '.join(spans[:8])}{more}"
