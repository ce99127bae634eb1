"""The choice of GCV without a whole path, by always working on the lambda that might score best."""

from collections.abc import Callable, Iterator

import numpy as np

from eegbench.core.records import Array
from eegbench.inverse.selection import gcv
from eegbench.inverse.solvers.solution import Approximation

# Every so many lambdas are approximated before those between them.
_STRIDE = 3
# An eigenvalue of the Jacobian that is above this is taken to end at 1.
_SURE = 0.98
# The df of a lambda between two others may fall short of theirs by this much.
_DEVIATIONS, _DF_SLACK = 3.0, 0.5
# An approximation's RSS may be too high by this part, and by that part of the root of its error.
_RSS_SLACK, _RSS_PER_ERROR = 0.01, 0.3
# Scores this close to the least are settled too, so that the rule sees any tie.
_CLOSE = 1e-6


def gcv_bounds(
    approximations_at: Callable[[int], Iterator[Approximation]], n_lambdas: int, n_sensors: int
) -> tuple[Array, Array]:
    """RSS and df along falling lambdas: final where GCV is least, and too low elsewhere.

    A lambda is left alone once it would lose even at the least RSS and df that its approximation
    allows. Without one, its RSS is at least that of any smaller lambda, and its df is taken to be
    near the lesser of those on either side, or zero where there is none nearby.
    """
    under_way: dict[int, Iterator[Approximation]] = {}
    rss, df, floors = np.zeros((3, n_lambdas))
    seen, settled = np.zeros((2, n_lambdas), dtype=bool)
    while True:
        scores = gcv(rss, df, n_sensors)
        hopeful = np.flatnonzero((scores <= scores.min() * (1 + _CLOSE)) & ~settled)
        if not len(hopeful):
            return rss, df
        index = int(hopeful[-1])
        if not seen[index]:
            anchor = max(index - (index - n_lambdas + 1) % _STRIDE, 0)
            index = index if seen[anchor] else anchor
            under_way[index] = approximations_at(index)
        approximation = next(under_way[index])
        seen[index], settled[index] = True, not approximation.error
        rss[index], df[index] = _least(approximation)
        floors[index] = _least_df_nearby(approximation.shares.sum(), n_sensors)
        known, unseen = np.flatnonzero(seen), np.flatnonzero(~seen)
        place = np.searchsorted(known, unseen)
        larger, smaller = known[place - 1], known[place]
        between = (place > 0) & (smaller - larger <= _STRIDE)
        rss[unseen] = rss[smaller]
        df[unseen] = between * np.minimum(floors[larger], floors[smaller])


def _least(approximation: Approximation) -> tuple[float, float]:
    shares, error = approximation.shares, approximation.error
    if not error:
        return approximation.rss, round(shares.sum())
    rss = approximation.rss * max(1 - _RSS_SLACK - _RSS_PER_ERROR * error**0.5, 0)
    return rss, int(np.sum(shares > _SURE))


def _least_df_nearby(df: float, n_sensors: int) -> float:
    """From one lambda to the next, df scatters about as a count of successes in n trials."""
    return max(df - _DF_SLACK - _DEVIATIONS * max(df * (1 - df / n_sensors), 1) ** 0.5, 0)
