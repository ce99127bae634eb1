"""Who leads, and who cannot be told from the leader."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from eegbench.comparison.criteria import Criterion
from eegbench.comparison.statistics import (
    LEVEL,
    differences,
    errors_apart,
    fewest_units,
    holm,
    mean_p,
)
from eegbench.core.records import Array

BEST, TIE, BEHIND, UNTESTED, UNRANKED = "best", "tie", "behind", "untested", "unranked"


def standings(
    table: pd.DataFrame,
    criterion: Criterion,
    rivals: Sequence[str] | None = None,
    margin: float | None = None,
) -> pd.DataFrame:
    """Each method's `standing`, and its mean `shortfall` from the leader, indexed by method.

    table: units by methods. Those that are not among the `rivals` (default: all) are `unranked`.

    The rival with the best mean is `best`, as is any with the same mean. Another is `behind` if
    its mean is significantly worse. Otherwise it is a `tie`, or `untested` where the units are too
    few for the paired test to have told. Since the leader was picked from the data, the tests are
    corrected over every pair of the table's methods, as in the table of all pairs.

    With a `margin`, the shortfall must also exceed it. Too few units are then tested by the
    variance that all the methods share, and the paired test, uncorrected, must agree as far as so
    few can. A handful may be alike by chance, so that `behind` then speaks of these units alone.
    """
    ranked = table.notna().to_numpy().any(axis=0) & (criterion.best is not None)
    if rivals is not None:
        ranked &= table.columns.isin(rivals)
    standing, shortfall = np.full(len(ranked), UNRANKED), np.full(len(ranked), np.nan)
    if ranked.any():
        standing[ranked], shortfall[ranked] = _against_leader(table, ranked, criterion, margin)
    return pd.DataFrame({"standing": standing, "shortfall": shortfall}, table.columns)


def _against_leader(
    everyone: pd.DataFrame, ranked: Array, criterion: Criterion, margin: float | None
) -> tuple[Array, Array]:
    table = everyone.loc[:, ranked]
    sign = 1 if criterion.higher_is_better else -1
    merit = sign * np.nanmean(table.to_numpy(float), axis=0)
    leader = merit.argmax()
    gaps = differences(table, [(table.columns[leader], method) for method in table.columns])
    shortfall = sign * gaps.mean().to_numpy()

    pairs = list(combinations(everyone.dropna(axis=1, how="all").columns, 2))
    corrected = holm(np.array([*map(mean_p, differences(everyone, pairs).to_numpy().T)]))
    by_pair = dict(zip(map(frozenset, pairs), corrected, strict=True))
    p_values = np.array([by_pair.get(frozenset([table.columns[leader], it]), 1) for it in table])
    testable = gaps.count().to_numpy() >= fewest_units(len(pairs))
    behind = p_values < LEVEL
    if margin is not None:
        alone = np.array([*map(mean_p, gaps.to_numpy().T)])
        consistent = alone <= np.maximum(LEVEL, 2.0 ** (1 - gaps.count().to_numpy()))
        beyond_chance = shortfall > _least_difference(table, gaps)
        behind = np.where(testable, behind, consistent & beyond_chance)
        testable[:] = True
    behind &= shortfall > (margin or 0)
    level = np.isclose(merit, merit[leader], rtol=1e-9, atol=1e-12)
    return np.select([level, behind, testable], [BEST, BEHIND, TIE], UNTESTED), shortfall


def _least_difference(table: pd.DataFrame, gaps: pd.DataFrame) -> Array:
    """The shortfall that is significant by a two-way analysis of variance, for each method.

    A pair that varies more than the methods do on average is held to its own variance.
    """
    values = table.dropna().to_numpy(float)
    n_units, n_methods = values.shape
    if (freedom := (n_units - 1) * (n_methods - 1)) < 1:
        return np.zeros(n_methods)
    residuals = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    variance = np.fmax(2 * np.sum(residuals**2) / freedom, gaps.var().to_numpy())
    return errors_apart(n_methods, freedom) * np.sqrt(variance / n_units)


def too_few(n_units: int, n_methods: int, units: str) -> str:
    """A sentence if no corrected test among the methods could find a difference, or else ""."""
    needed = fewest_units(comb(n_methods, 2))
    if n_methods < 2 or n_units >= needed:
        return ""
    return (
        f"There are too few {units} for a test to tell {n_methods} methods apart: {n_units}, "
        f"where {needed} are needed."
    )
