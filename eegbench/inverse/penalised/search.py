"""The choice of GCV without a whole path, by always working on the lambda that might score best."""

from collections.abc import Callable, Iterator

import numpy as np

from eegbench.core.records import Array
from eegbench.inverse.selection import gcv
from eegbench.inverse.solvers.solution import Approximation

# Every so many lambdas are approximated before those between them.
_STRIDE = 3
# The final df is a whole number that scatters around the approximate one, with variance `spread`.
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
        floors[index] = _least_df_nearby(approximation, n_sensors)
        known, unseen = np.flatnonzero(seen), np.flatnonzero(~seen)
        place = np.searchsorted(known, unseen)
        larger, smaller = known[place - 1], known[place]
        between = (place > 0) & (smaller - larger <= _STRIDE)
        rss[unseen] = rss[smaller]
        df[unseen] = between * np.minimum(floors[larger], floors[smaller])


def _least(approximation: Approximation) -> tuple[float, float]:
    if not approximation.error:
        return approximation.rss, approximation.df
    rss = approximation.rss * (1 - _RSS_SLACK - _RSS_PER_ERROR * approximation.error**0.5)
    return rss, max(
        np.ceil(approximation.df - _DF_SLACK - _DEVIATIONS * approximation.spread**0.5), 0
    )


def _least_df_nearby(approximation: Approximation, n_sensors: int) -> float:
    """From one lambda to the next, df scatters about as a count of successes in n trials."""
    variance = max(approximation.df * (1 - approximation.df / n_sensors), 1)
    return max(approximation.df - _DF_SLACK - _DEVIATIONS * variance**0.5, 0)
