"""From a table of scores to its leaderboard and paired tests.

`scores` has a row per fit: its unit (a draw of sources, or a recording), `method`, `status`, and a
column per measure. Rows of one unit and method, such as repeats, are averaged first, so that
the unit is what every interval and test counts.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from eegbench.comparison.criteria import Criterion
from eegbench.comparison.standings import standings
from eegbench.comparison.statistics import intervals, mean_ranks, paired_comparisons
from eegbench.core.records import MethodFacts
from eegbench.core.status import BEST_FIRST, FAILED, SCORED

Tables = Mapping[Criterion, pd.DataFrame]


def all_zero(scores: pd.DataFrame) -> pd.Series:
    """Mark the inverse solutions that ended well but are zero everywhere, and so have no error."""
    return scores["status"].isin(SCORED) & ("error_mm" in scores and scores["error_mm"].isna())


def lost_fits(scores: pd.DataFrame) -> pd.Series:
    """Mark the fits that get the worst score: those that failed, or gave only zeros."""
    return scores["status"].isin(FAILED) | all_zero(scores)


def contenders(scores: pd.DataFrame, methods: Iterable[MethodFacts]) -> list[str]:
    """List the methods that may lead: no control or oracle, and none with skips or no score."""
    counts = outcomes(scores)
    complete = counts.index[(counts["skipped"] == 0) & (counts["fits"] > counts["failed"])]
    return [it.label for it in methods if it.label in complete and not (it.oracle or it.control)]


def with_worst(scores: pd.DataFrame, criterion: Criterion, lost: pd.Series) -> pd.Series:
    """The measure's column, with the worst score in the `lost` rows, so that failing never pays.

    That is the criterion's `worst`, or the method's own worst score if that lies beyond it. For a
    criterion that names none, it is the worst that any method scored on any unit.
    """
    sign = 1 if criterion.higher_is_better else -1
    merit = sign * scores[criterion.name].astype(float).mask(lost)
    if criterion.worst is None:
        floor = merit.min()
    else:
        floor = np.fmin(merit.groupby(scores["method"]).transform("min"), sign * criterion.worst)
    return sign * merit.mask(lost, floor) + 0.0


def penalised(
    scores: pd.DataFrame, criteria: Iterable[Criterion], methods: Iterable[MethodFacts] = ()
) -> pd.DataFrame:
    """Give the `lost_fits` the worst score in every measure that ranks.

    A measure that no fit has stays empty, as does one of currents for standardised `methods`.
    """
    lost, standardised = lost_fits(scores), [it.label for it in methods if it.standardised]
    currents = ~scores["method"].isin(standardised)
    return scores.assign(
        **{
            c.name: with_worst(scores, c, lost & currents if c.of_currents else lost)
            for c in criteria
            if c.best and (lost.all() or scores[c.name].notna().any())
        }
    )


def by_unit(scores: pd.DataFrame, measure: str, unit: str, *, whole: bool = True) -> pd.DataFrame:
    """Units by methods, without the methods that have no score.

    whole: a unit of which a method lacks some rows is missing, since the rest may be easier.
    """
    groups = scores[measure].astype(float).groupby([scores[unit], scores["method"]])
    means = groups.mean().where(groups.count() == groups.size()) if whole else groups.mean()
    table = means.unstack().reindex(scores[unit].unique(), columns=scores["method"].unique())
    return table.dropna(axis=1, how="all")


def leaderboard(
    scores: pd.DataFrame,
    criteria: Iterable[Criterion],
    unit: str,
    ranked_by: Sequence[str],
    methods: Iterable[MethodFacts],
) -> pd.DataFrame:
    """A row per method of `penalised` scores, best first by the measures in `ranked_by`.

    Columns: `method`; each criterion's mean; `<name>_low` and `<name>_high` for those in
    `ranked_by`; `mean_rank` and `standing` on the first; the worst `status`; and the numbers of
    `fits`, `failed`, `skipped` and `not_converged`.
    """
    named = {criterion.name: criterion for criterion in criteria}
    board = scores[list(named)].astype(float).groupby(scores["method"], sort=False).mean()
    tables = {name: by_unit(scores, name, unit) for name in ranked_by}
    for name, table in tables.items():
        board = board.join(intervals(table).add_prefix(f"{name}_"))
    first = named[ranked_by[0]]
    table = tables[first.name].reindex(columns=board.index)
    board["mean_rank"] = mean_ranks(tables[first.name], higher_is_better=first.higher_is_better)
    board["standing"] = standings(table, first, contenders(scores, methods))["standing"]
    board = board.join(outcomes(scores))
    losses = [board[name] * (-1 if named[name].higher_is_better else 1) for name in ranked_by]
    # A mean over fewer units, which may be the easier ones, must not head the table.
    return board.iloc[np.lexsort([*losses[::-1], board["skipped"] > 0])].reset_index()


def outcomes(scores: pd.DataFrame) -> pd.DataFrame:
    """By method, the worst `status`, and the numbers of `fits failed skipped not_converged`."""
    status = scores["status"]
    counted = {
        "fits": status != "skipped",
        "failed": status.isin(FAILED),
        "skipped": status == "skipped",
        "not_converged": status == "not-converged",
    }
    counts = pd.DataFrame(counted).groupby(scores["method"], sort=False).sum()
    worst = status.groupby(scores["method"]).agg(lambda ends: max(ends, key=BEST_FIRST.index))
    return counts.assign(status=worst)[["status", *counted]]


def summaries(tables: Tables) -> pd.DataFrame:
    """`measure method n mean low high mean_rank`, from each criterion's `by_unit` table."""
    frames = [
        intervals(table)
        .assign(
            measure=criterion.name,
            n=table.count(),
            mean=table.mean(),
            mean_rank=mean_ranks(table, higher_is_better=criterion.higher_is_better),
        )
        .reset_index(names="method")
        for criterion, table in tables.items()
    ]
    return _stacked(frames, ["measure", "method", "n", "mean", "low", "high", "mean_rank"])


def comparisons(tables: Tables) -> pd.DataFrame:
    """`measure`, then `paired_comparisons` of all pairs. Each measure is a family for Holm."""
    frames = [
        paired_comparisons(table, higher_is_better=c.higher_is_better).assign(measure=c.name)
        for c, table in tables.items()
        if c.best
    ]
    empty = paired_comparisons(pd.DataFrame(), higher_is_better=True)
    return _stacked(frames, ["measure", *empty.columns])


def against(tests: pd.DataFrame, method: str) -> pd.DataFrame:
    """The rows of `comparisons` that concern a method, all turned so that it comes first."""
    swaps = {"first": "second", "wins": "losses", "low": "high"}
    turned = tests.rename(columns=swaps | {new: old for old, new in swaps.items()})
    turned[["difference", "low", "high"]] *= -1
    turned["verdict"] = turned["verdict"].replace({"better": "worse", "worse": "better"})
    both = pd.concat([turned, tests])[tests.columns]
    return both[both["first"] == method]


def _stacked(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    filled = [frame for frame in frames if len(frame)] or [pd.DataFrame()]
    return pd.concat(filled, ignore_index=True).reindex(columns=columns)
