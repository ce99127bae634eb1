"""Methods on cases, a few at a time: fit, score, and for an oracle keep each case's best."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from eegbench.core.records import Array, MethodFacts, Note
from eegbench.core.registry import Measure
from eegbench.core.seeds import derive_seed
from eegbench.engine.jobs import Outcome
from eegbench.engine.run import Run
from eegbench.experiments.config import Chosen
from eegbench.experiments.estimates import create_estimates
from eegbench.experiments.localise import fits
from eegbench.experiments.localise.conclusions import score_columns
from eegbench.experiments.localise.files import UNITS
from eegbench.experiments.localise.imported import ImportedEstimates
from eegbench.experiments.localise.simulation import Simulation
from eegbench.experiments.map_scores import Trial, add_scores, case_list, each_apart
from eegbench.experiments.provenance import Failure
from eegbench.inverse.source_maps import SourceMap, TrueCourses

BATCH = 5
"""Cases per call: few, so that a slow method spreads over the workers on the paper's 20."""

_WORDS = ("status", "edge", "oracle")


@dataclass(frozen=True, eq=False)
class MethodSetting:
    """A method at one setting. training: the outcome of its training step, if it has one."""

    chosen: Chosen
    facts: MethodFacts
    model_error: float = 0.0
    training: Outcome | None = None

    @property
    def label(self) -> str:
        return self.chosen.label

    def labelled(self, label: str) -> Self:
        return replace(self, chosen=replace(self.chosen, label=label))

    def at(self, model_error: float, changes: Mapping[str, Any]) -> Self:
        chosen, facts = self.chosen, self.facts
        shown = to_jsonable_python(changes, fallback=repr)
        facts = replace(facts, parameters=facts.parameters | shown, changed=facts.changed | shown)
        chosen = replace(chosen, parameters={**chosen.parameters, **changes})
        return replace(self, chosen=chosen, facts=facts, model_error=model_error)

    def candidates(self) -> list[dict[str, Any]]:
        """Each combination of an oracle's values; one empty setting for a blind method."""
        oracle = self.chosen.oracle
        return [dict(zip(oracle, values, strict=True)) for values in product(*oracle.values())]


Competitor = MethodSetting | ImportedEstimates


@dataclass(frozen=True, eq=False)
class Scoring:
    """guide: the measure by which an oracle chooses. keep: the first cases to keep over time."""

    run: Run
    simulation: Simulation
    measures: Sequence[Measure]
    guide: Measure
    seed: int
    whiten: bool
    keep: int = 0


@dataclass(frozen=True, eq=False)
class Case:
    """crime: its data are those that the methods' own head would give."""

    number: int
    crime: bool
    measurement: fits.Measurement
    seed: int
    truth: SourceMap
    over_time: TrueCourses | None


class ScoreSheet:
    """A row per method and case, kept in arrays: a sweep may have a million."""

    def __init__(self, scoring: Scoring, entries: Sequence[Competitor]) -> None:
        self._cases, self._labels = scoring.simulation.cases, [entry.label for entry in entries]
        self._columns = score_columns([measure.name for measure in scoring.measures])
        layout = [(name, object if name in _WORDS else float) for name in self._columns]
        empty = np.zeros(len(self._cases), layout)
        self._rows: dict[tuple[str, bool], Array] = defaultdict(empty.copy)
        self._errors: dict[tuple[str, str, bool, str, str], dict[int, str]] = defaultdict(dict)

    def add(self, label: str, trial: Trial) -> None:
        row = tuple(trial.values.get(name, np.nan) for name in self._columns)
        self._rows[label, trial.crime][trial.number] = row
        for measure, end in trial.errors.items():
            key = (label, measure, trial.crime, end.status, end.message)
            self._errors[key][trial.number] = end.log

    def scores(self, *, crime: bool = False) -> pd.DataFrame:
        described = self._cases.reset_index(names="case")
        tables = [
            described.assign(method=label)[["method", "case", "region"]]
            .join(pd.DataFrame(self._rows[label, crime]))
            .join(described[["draw", "factor", "level"]])
            .loc[lambda table: table["status"] != 0]
            for label in self._labels
        ]
        return pd.concat(tables, ignore_index=True).astype(dict.fromkeys(_WORDS, str))

    def remarks(self) -> tuple[list[Failure], list[Note]]:
        """A failure, or a note of a skip, for each method and message."""
        failures, notes = [], []
        for (label, measure, crime, status, message), logs in sorted(self._errors.items()):
            subject = f"{measure} of {label}" if measure else label
            which = case_list(list(logs)) + (" with the inverse crime" if crime else "")
            if status != "skipped":
                failures.append(Failure(f"{subject}, {which}", status, message, logs[min(logs)]))
            elif not crime:
                notes.append(Note(subject, f"Skipped {which}: {message}", "warning"))
        return failures, notes


def invert(
    scoring: Scoring, entries: Sequence[Competitor], folder: Path, description: str
) -> ScoreSheet:
    """Maps go straight to disk, and numbers to the sheet."""
    simulation, sheet = scoring.simulation, ScoreSheet(scoring, entries)
    with create_estimates(folder, len(simulation), UNITS) as estimates:
        for it in (entry.facts for entry in entries):
            estimates.add_method(it.label, standardised=it.standardised, oracle=bool(it.oracle))
        for label, trial in all_trials(scoring, entries, description):
            case, values = trial.number, trial.values
            sheet.add(label, trial)
            if "sources" in values and not trial.crime:
                vectors = simulation.space.vectors(values["sources"])
                estimates.write(label, case, vectors, values["weights"])
            if "courses" in values:
                estimates.add_array(f"{label}/courses/{case}", values["courses"])
    return sheet


def all_trials(
    scoring: Scoring, entries: Sequence[Competitor], description: str
) -> Iterator[tuple[str, Trial]]:
    """Run every method on every case, and yield each trial with its label, in no fixed order."""
    # Estimates from elsewhere are of the scored data alone, and not of those with the crime.
    methods = [entry for entry in entries if isinstance(entry, MethodSetting)]
    batches, seconds = _batches(scoring), dict[str, float]()

    def tasks() -> Iterator[tuple[Competitor, list[Case]]]:
        for numbers, crime in batches:
            cases = [load_case(scoring, number, crime) for number in numbers]
            # The slowest go first, so that no worker is left with one of them at the end.
            some = sorted(methods if crime else entries, key=lambda it: -seconds.get(it.label, 0))
            yield from ((entry, cases) for entry in some)

    def task(given: tuple[Competitor, list[Case]]) -> list[tuple[str, Trial]]:
        return [(given[0].label, trial) for trial in fit_and_score(scoring, *given)]

    total = sum(len(methods if crime else entries) for _, crime in batches)
    for trials in scoring.run.each(task, tasks(), description, total):
        seconds |= {label: trial.values.get("seconds", 0) for label, trial in trials}
        yield from trials


def load_case(scoring: Scoring, number: int, crime: bool = False) -> Case:
    simulation = scoring.simulation
    return Case(
        number,
        crime,
        simulation.measurement(number, crime=crime, whiten=scoring.whiten),
        # The same for every method, so that two copies of a stochastic one tie.
        derive_seed(scoring.seed, "fit", simulation.cases["draw"].iat[number]),
        simulation.truth(number, crime=crime),
        simulation.true_courses(number, crime=crime),
    )


def fit_and_score(scoring: Scoring, entry: Competitor, cases: Sequence[Case]) -> list[Trial]:
    standardised = entry.facts.standardised
    measures = [m for m in scoring.measures if not (m.of_currents and standardised)]
    scoring = replace(scoring, measures=measures)
    if isinstance(entry, ImportedEstimates):
        return _scored(scoring, entry.label, _read(scoring, entry, cases))
    best: list[Trial] = []
    for candidate in entry.candidates():
        trials = _scored(scoring, entry.label, _fitted(scoring, entry, candidate, cases))
        best = [_better(*pair, scoring.guide) for pair in zip(best, trials, strict=False)] or trials
    return best


def listed(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in parameters.items())


def _batches(scoring: Scoring) -> list[tuple[list[int], bool]]:
    """The numbers of cases that are fitted in one call, and whether they commit the crime."""
    simulation = scoring.simulation
    conditions = (simulation.cases["factor"] + simulation.cases["level"]).tolist()
    keep = 0 if simulation.times_s is None else scoring.keep

    def kind(case: int) -> tuple[Any, ...]:
        # Batches start afresh at each level, so that adding a level leaves the others cached.
        return simulation.used_channels[case].tobytes(), conditions[case], case < keep

    return [
        (alike[start : start + BATCH], crime)
        for crime, cases in ((False, range(len(simulation))), (True, simulation.paired))
        for alike in (list(group) for _, group in groupby(cases, kind))
        for start in range(0, len(alike), BATCH)
    ]


def _fitted(
    scoring: Scoring, entry: MethodSetting, candidate: dict[str, Any], cases: Sequence[Case]
) -> list[Trial]:
    chosen, training = entry.chosen, entry.training
    learned = {} if training is None else {"learned": training.values}

    def fit(some: Sequence[Case]) -> Outcome:
        if training and training.status != "ok":
            return replace(training, message=f"Its training failed. {training.message}")
        given = some[0].measurement
        n_values = given.sensors.gain.shape[1] * given.voltages[0].size
        return scoring.run(
            f"{chosen.label}, {case_list([case.number for case in some])}",
            fits.fit_cases,
            deadline=True,
            memory_bytes=12 * given.sensors.gain.nbytes + 32 * n_values,
            method=chosen.method,
            parameters=chosen.parameters | candidate | learned,
            measurements=[case.measurement for case in some],
            model_error=entry.model_error,
            seeds=[case.seed for case in some],
            summary=None if given.times_s is None else _course_summary(scoring, some),
        )

    results = zip(cases, each_apart(fit, cases), strict=True)
    return [_trial(case, result, listed(candidate)) for case, result in results]


def _read(scoring: Scoring, source: ImportedEstimates, cases: Sequence[Case]) -> list[Trial]:
    """Trials of estimates that were computed elsewhere, where NaN marks a fit that failed."""
    trials, space = [], fits.Space(scoring.simulation.grid)
    for case in cases:
        label, currents = f"{source.label}, case {case.number}", source.currents(case.number)
        if not np.isfinite(currents).all():
            outcome = Outcome(label, "error", message=f"{source.path.name} has NaN or infinity.")
        elif currents.shape[2] == 1:
            outcome = Outcome(label, "ok", {"sources": currents[..., 0]})
        else:
            summary = replace(_course_summary(scoring, [case]), space=space)
            sources = currents.reshape(-1, currents.shape[2])
            outcome = scoring.run(label, fits.summarise, summary=summary, index=0, sources=sources)
        trials.append(_trial(case, outcome.values if outcome.status == "ok" else outcome))
    return trials


def _course_summary(scoring: Scoring, cases: Sequence[Case]) -> fits.CourseSummary:
    truths = [case.over_time for case in cases if case.over_time]
    measures = [measure for measure in scoring.measures if measure.temporal and truths]
    keep = cases[0].number < scoring.keep and not cases[0].crime
    return fits.CourseSummary(scoring.simulation.space, measures, truths if measures else [], keep)


def _trial(case: Case, result: Mapping[str, Any] | Outcome, oracle: str = "") -> Trial:
    words = {"status": "ok", "edge": "", "oracle": oracle}
    if isinstance(result, Outcome):
        words["status"] = result.status
        return Trial(case.number, case.truth, words, {"": result}, case.crime)
    errors = {
        key.removeprefix(fits.MEASURE_ERROR): Outcome("", "error", message=str(message))
        for key, message in result.items()
        if key.startswith(fits.MEASURE_ERROR) and message and result["sources"].any()
    }
    values = {"weights": np.empty(0), "places": np.empty(0), **words, **result}
    return Trial(case.number, case.truth, values, errors, case.crime)


def _scored(scoring: Scoring, label: str, trials: list[Trial]) -> list[Trial]:
    """Add the measures of maps to the trials that have one."""
    maps = {}
    for trial in trials:
        if "sources" in trial.values:
            found = scoring.simulation.map_of(trial.values["sources"])
            padded = trial.values["places"]
            maps[trial] = replace(found, places=padded[~np.isnan(padded)].reshape(-1, 4))
    add_scores(scoring.run, label, scoring.measures, maps)
    return trials


def _better(first: Trial, second: Trial, guide: Measure) -> Trial:
    """The better of an oracle's trials, charged with the time of both."""

    def loss(trial: Trial) -> tuple[float, ...]:
        # Where the measure ties or does not apply, the error and the distance decide.
        losses = [trial.values.get(name, np.nan) for name in (guide.name, "error_mm", "distance")]
        losses[0] *= -1 if guide.best == "high" else 1
        return "" in trial.errors, *np.nan_to_num(losses, nan=1e9).round(9)

    best = min(first, second, key=loss)
    if times := [t.values["seconds"] for t in (first, second) if "seconds" in t.values]:
        best.values["seconds"] = sum(times)
    return best
