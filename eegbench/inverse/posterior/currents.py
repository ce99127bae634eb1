"""From draws of the posterior to one map of currents: their median.

The mean of the draws would be as wide as they are uncertain, and so hide how wide the sources are.
The median is the map from which the least current must be moved, on average, to make a draw.
"""

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import softmax

from eegbench.core.records import Array
from eegbench.inverse.posterior.density import WIDTH
from eegbench.inverse.posterior.model import Posterior

_PARTS, _MATCHINGS, _MEDIAN_STEPS, _SOFTENING_MM = 64, 3, 5, 3.0
# A little over 1. Along a line, all ways of matching would otherwise cost the same.
_COST_POWER = 1.2
# A part that lies between points is shared among them over this distance.
_SHARING_MM = 3.0


def median_currents(posterior: Posterior, filters: Array, sizes: Array, rng: Generator) -> Array:
    """(point * orientation, column), from `filters` and their currents' `sizes` (draw, dipole)."""
    problem = posterior.problem
    present, totals = sizes > 0, sizes.sum(axis=1, keepdims=True)
    parts = min(_PARTS, 2 * len(sizes))  # A few draws fix no more than a coarse map.
    cuts = np.arange(len(sizes))[:, None] + (np.arange(parts) + rng.random(totals.shape)) / parts
    owners = np.searchsorted((sizes / totals)[present].cumsum(), cuts)
    widths = posterior.dipoles[present][owners, WIDTH].astype(int)
    points = _spread(posterior, posterior.points[present][owners], widths, rng)
    median = _median_parts(problem.positions_mm[points], rng)

    # A point's current has the direction and the course of the parts that were drawn there.
    reached, at, counts = np.unique(points.ravel(), return_inverse=True, return_counts=True)
    squares = cdist(median, problem.positions_mm[reached], "sqeuclidean")
    shares = softmax(-squares / (2 * _SHARING_MM**2), axis=1).round(2).sum(axis=0)
    weights = (shares / counts)[at] / sizes[present][owners.ravel()]
    shape = len(problem.positions_mm), present.sum()
    mixing = sparse.csr_array((weights, (points.ravel(), owners.ravel())), shape)
    mixing.eliminate_zeros()
    own = (filters[present] @ problem.data).reshape(shape[1], -1)
    return (mixing @ own * np.median(totals) / shares.sum()).reshape(-1, problem.data.shape[1])


def _spread(posterior: Posterior, points: Array, widths: Array, rng: Generator) -> Array:
    """Each part walks from its patch's centre, as the patch's current diffuses."""
    step, orders = posterior.patches.step, np.asarray(posterior.patches.orders)[widths]
    for taken in range(orders.max()):
        ways = rng.integers(step.indptr[points], step.indptr[points + 1])
        points = np.where(taken < orders, step.indices[ways], points)
    return points


def _median_parts(parts_mm: Array, rng: Generator) -> Array:
    """From (draw, part, 3): match each draw's parts to the median's, and move those, in turn."""
    # It starts from a draw that is like the others.
    few = parts_mm[:, :: parts_mm.shape[1] // 8]
    apart = cdist(*[few.reshape(-1, 3)] * 2).reshape(*few.shape[:2], *few.shape[:2]).min(axis=3)
    median = parts_mm[(apart.sum(axis=(1, 2)) + apart.sum(axis=(0, 1))).round(6).argmin()]
    median = median + rng.standard_normal(median.shape)
    for _ in range(_MATCHINGS):
        costs = (cdist(median, it) ** _COST_POWER for it in parts_mm)
        orders = np.array([linear_sum_assignment(it)[1] for it in costs])
        matched = np.take_along_axis(parts_mm, orders[..., None], axis=1)
        for _ in range(_MEDIAN_STEPS):
            squares = np.sum((matched - median) ** 2, axis=2, keepdims=True)
            pulls = (squares + _SOFTENING_MM**2) ** -0.5
            median = np.sum(pulls * matched, axis=0) / pulls.sum(axis=0)
    return median
