"""Intervals and tests for methods that were run on the same units: cases, or recordings.

`scores` is always a frame with a row per unit and a column per method. NaN marks a unit on
which a method has no score.
"""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import combinations
from math import erfc, sqrt

import numpy as np
import pandas as pd
from scipy import stats

from eegbench.core.records import Array

LEVEL = 0.05
_RESAMPLES = 10_000
# Resamples and columns at a time, which bound the memory.
_BATCH = 500
_COLUMNS = 500
_MOST_EXACT = 100
# Differences this small beside the scores are rounding, and must not decide a test.
_ROUNDING = 1e-9


def intervals(scores: pd.DataFrame) -> pd.DataFrame:
    """`low` and `high` by column: the 95% percentile bootstrap of its mean (Efron, 1979).

    They are NaN for fewer than two values, and do not depend on the other columns.
    """
    # Sorted, so that the intervals do not depend on the order in which fits finished.
    values = scores.sort_index().to_numpy(float)
    ends = np.full((2, values.shape[1]), np.nan)
    if (enough := np.isfinite(values).sum(axis=0) > 1).any():
        ends[:, enough] = _bootstrap(values[:, enough])
    return pd.DataFrame(ends.T, scores.columns, ["low", "high"])


def signed_rank_p(differences: Array) -> float:
    """Two-sided p of Wilcoxon's (1945) signed-rank test; zero differences are left out.

    Exact for up to 100 differences, tied ranks included, and by the normal approximation beyond.
    """
    signed = _signed_ranks(differences)
    ranks = np.abs(signed)
    excess = abs(signed.sum())
    if len(ranks) > _MOST_EXACT:
        return erfc(excess / float(np.linalg.norm(ranks)) / sqrt(2))
    smaller = (ranks.sum() - excess) // 2
    return float(min(1.0, 2 * _rank_sum_distribution(tuple(np.sort(ranks).tolist()))[smaller]))


def holm(p_values: Array) -> Array:
    """Holm's (1979) step-down adjustment, which bounds the chance of any false finding."""
    p_values = np.asarray(p_values, dtype=float)
    order = np.argsort(p_values)
    remaining = len(order) - np.arange(len(order))
    stepped = np.maximum.accumulate(p_values[order] * remaining)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum(stepped, 1.0)
    return adjusted


def paired_comparisons(
    scores: pd.DataFrame,
    *,
    higher_is_better: bool,
    pairs: Sequence[tuple[Hashable, Hashable]] | None = None,
) -> pd.DataFrame:
    """Compare `pairs` of methods (default: all), each on the units that both have.

    Columns: `first second n difference low high wins ties losses p p_holm verdict`.
    `difference` is the mean of first minus second and `low`, `high` its bootstrap interval.
    `verdict` speaks of the first: `better` or `worse` if `p_holm` is below 0.05 and the
    signed ranks agree with the mean on the direction, and otherwise `tie`.
    """
    pairs = list(combinations(scores.columns, 2) if pairs is None else pairs)
    gaps = differences(scores, pairs)
    tests = signed_rank_tests(gaps, higher_is_better=higher_is_better)
    table = pd.DataFrame(pairs, columns=["first", "second"]).join(
        [tests.iloc[:, :2], intervals(gaps), tests.iloc[:, 2:]]
    )
    table["p_holm"] = holm(table["p"].to_numpy())
    table["verdict"] = table.pop("leaning").where(table["p_holm"] < LEVEL, "tie")
    return table


def differences(scores: pd.DataFrame, pairs: Sequence[tuple[Hashable, Hashable]]) -> pd.DataFrame:
    """First minus second, with a column per pair; NaN unless both have a score."""
    values = scores.to_numpy(float)
    values = np.where(np.isfinite(values), values, np.nan)
    position = {method: index for index, method in enumerate(scores.columns)}
    first, second = (values[:, [position[pair[side]] for pair in pairs]] for side in (0, 1))
    gaps = first - second
    gaps[np.abs(gaps) <= _ROUNDING * (np.abs(first) + np.abs(second))] = 0.0
    return pd.DataFrame(gaps, scores.index)


def signed_rank_tests(gaps: pd.DataFrame, *, higher_is_better: bool) -> pd.DataFrame:
    """A row per column of `differences`: `n difference wins ties losses p leaning`."""
    sign = 1 if higher_is_better else -1
    rows = [_test(column[~np.isnan(column)], sign) for column in gaps.to_numpy(float).T]
    return pd.DataFrame(rows, columns=["n", "difference", "wins", "ties", "losses", "p", "leaning"])


def mean_ranks(scores: pd.DataFrame, *, higher_is_better: bool) -> pd.Series:
    """Each method's mean rank over the units; 1 is best, and a missing score ranks last."""
    ranks = scores.round(9).rank(axis=1, ascending=not higher_is_better, na_option="bottom")
    return ranks.mean()


def fewest_units(n_comparisons: int) -> int:
    """With fewer units than this, no comparison of such a family can be significant."""
    return int(np.floor(np.log2(2 * max(n_comparisons, 1) / LEVEL))) + 1


def _test(gaps: Array, sign: int) -> tuple[object, ...]:
    gains = sign * gaps
    agreed = np.sign(_signed_ranks(gains).sum()) + np.sign(gains.sum())
    return (
        len(gains),
        gaps.mean() if len(gains) else np.nan,
        *(int(count.sum()) for count in (gains > 0, gains == 0, gains < 0)),
        signed_rank_p(gaps),
        {2: "better", -2: "worse"}.get(int(agreed), "tie"),
    )


def _signed_ranks(gaps: Array) -> Array:
    """Those of the gaps that are not zero. Doubled, so that the mean rank of a tie is whole."""
    gaps = gaps[gaps != 0]
    _, group, sizes = np.unique(np.abs(gaps), return_inverse=True, return_counts=True)
    return (2 * sizes.cumsum() - sizes + 1)[group] * np.sign(gaps).astype(int)


@lru_cache(256)
def _rank_sum_distribution(ranks: tuple[int, ...]) -> Array:
    """The chance of each sum or less, when a coin decides whether each rank counts."""
    ways = np.zeros(sum(ranks) + 1)
    ways[0] = 1.0
    for rank in ranks:
        ways[rank:] += ways[:-rank].copy()
    return ways.cumsum() / 2.0 ** len(ranks)


def _bootstrap(values: Array) -> Array:
    """The (2, column) ends. Columns that have the same units share their resamples."""
    ends = np.empty((2, values.shape[1]))
    patterns, group = np.unique(np.isfinite(values).T, axis=0, return_inverse=True)
    for index, units in enumerate(patterns):
        columns = np.flatnonzero(group == index)
        for some in np.split(columns, range(_COLUMNS, len(columns), _COLUMNS)):
            ends[:, some] = _percentiles(values[np.ix_(units, some)])
    return ends


def _percentiles(values: Array) -> Array:
    n = len(values)

    def means(drawn: Array, axis: int) -> Array:
        # Counting how often each unit was drawn makes every column's mean one matrix product.
        flat = drawn.astype(int).reshape(-1, n) + np.arange(0, drawn.size, n)[:, None]
        counts = np.bincount(flat.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return (counts / n @ values).T

    options = {"n_resamples": _RESAMPLES, "batch": _BATCH, "confidence_level": 1 - LEVEL}
    found = stats.bootstrap([np.arange(n)], means, method="percentile", rng=0, **options)
    return np.array(found.confidence_interval)
