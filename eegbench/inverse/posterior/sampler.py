"""Draws of a few dipoles, by reversible jumps (Green, 1995) with parallel tempering.

Moments and the overall scale are integrated out. Positions are continuous, and each has the field
of the grid point in whose voxel it lies, so that a step and its reverse are equally likely.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

# The prior odds of each number of sources against one fewer, and of a source's being a pair.
_LOG_PRIOR_OF_COUNT = np.cumsum(np.log([1, 1, 0.4, 0.75, *[0.5] * 8]))
_LOG_ODDS_OF_PAIR = np.log(0.3)
# Dipoles beyond three are less likely still, by this much for each.
_USUAL_DIPOLES, _LOG_ODDS_OF_MANY = 3, np.log(0.1)
# A twin lies about this far from the mirror image along each axis.
_TWIN_MM = 6.0
# Nearer the midline, two sides look like one source, and their odds fall with the distance squared.
_LATERAL_MM = 50.0
_TWIN_CORRELATION = 0.7
_LOG_VARIANCE_SPREAD = 0.7
# The shape of the overall scale's inverse gamma prior: the noise is known to a factor of about 2.
_SCALE_SHAPE = 3.0
_TEMPERINGS = (1.0, 0.6, 0.35, 0.18)
_STEPS_PER_SWAP, _SWAPS_PER_DRAW = 6, 4

# A state has a row for each source: its position, its twin's offset, and whether it has a twin.
_OFFSET, _PAIRED = 3, 6
# Its last row holds what the sources share.
_COUNT, _WIDTH, _DIFFUSE, _LOG_VARIANCE = 0, 1, 2, 3


class Target(NamedTuple):
    """The posterior, in directions in which noise, the head's error and diffuse activity are white.

    data: (column, direction). fields: (width, point, orientation, direction).
    weights: (level, direction), the inverse deviations at each level of diffuse activity.
    log_weights: (level,), the sum of their logarithms.
    voxels: (nx, ny, nz), the point in each or -1. Voxel (0, 0, 0) begins at `corner_mm`.
    """

    data: Array
    fields: Array
    weights: Array
    log_weights: Array
    voxels: Array
    corner_mm: Array
    voxel_mm: float
    midline_mm: float


@kernel(error_model="numpy")
def draw_dipoles(
    target: Target, most: int, n_draws: int, rng: Generator
) -> tuple[Array, Array, Array]:
    """Returns each draw's points (draw, most), padded with -1; which of them is the twin of the
    one before it (draw, most); and its width, diffuse level and moments' log variance (draw, 3).
    """
    n_chains, size = len(_TEMPERINGS), most * target.fields.shape[2] + len(target.data)
    rows, gram = np.empty((size, target.data.shape[1])), np.empty((size, size))
    states, proposal = np.zeros((n_chains, most + 2, 7)), np.zeros((most + 2, 7))
    points, twins = np.empty((n_draws, most), np.int64), np.empty((n_draws, most), np.bool_)
    shared, fits, priors = np.empty((n_draws, 3)), np.full(n_chains, -np.inf), np.zeros(n_chains)
    for chain in range(n_chains):
        states[chain, -1, _COUNT] = 1
        _anywhere(target, states[chain, 0], rng)
    order = list(range(n_chains))
    for turn in range(-n_draws * _SWAPS_PER_DRAW // 4, n_draws * _SWAPS_PER_DRAW):
        draw = max(turn, 0) // _SWAPS_PER_DRAW
        at, twin = points[draw], twins[draw]
        for rank, chain in enumerate(order):
            for _ in range(_STEPS_PER_SWAP):
                _copy(states[chain].ravel(), proposal.ravel())
                _propose(target, proposal, rng)
                prior = _log_prior(target, proposal, at, twin)
                if prior == -np.inf:
                    continue
                fit = _log_likelihood(target, proposal[-1], at, twin, rows, gram)
                gain = _TEMPERINGS[rank] * (fit - fits[chain]) + prior - priors[chain]
                if gain > -rng.standard_exponential():
                    _copy(proposal.ravel(), states[chain].ravel())
                    fits[chain], priors[chain] = fit, prior
        for rank in range(turn % 2, n_chains - 1, 2):
            cold, hot = order[rank], order[rank + 1]
            gain = (_TEMPERINGS[rank] - _TEMPERINGS[rank + 1]) * (fits[hot] - fits[cold])
            if gain > -rng.standard_exponential():
                order[rank], order[rank + 1] = hot, cold
        _log_prior(target, states[order[0]], at, twin)
        _copy(states[order[0], -1, _WIDTH : _LOG_VARIANCE + 1], shared[draw])
    return points, twins, shared


@kernel(error_model="numpy")
def _propose(target: Target, state: Array, rng: Generator) -> None:
    """Change the state at random. What is drawn from its prior is left out of `_log_prior`."""
    shared, count = state[-1], int(state[-1, _COUNT])
    source, move = state[int(count * rng.random())], rng.random()
    step_mm = 0.8 * target.voxel_mm + 40 * rng.random() ** 3
    if move < 0.4:
        _shift(source, step_mm, rng)
    elif move < 0.52:
        for other in range(count):
            _shift(state[other], step_mm, rng)
    elif move < 0.58:
        _anywhere(target, source, rng)
    elif move < 0.68:
        _anywhere(target, state[count], rng)
        state[count, _PAIRED] = rng.random() < 0.5
        shared[_COUNT] += 1
    elif move < 0.78:
        _copy(state[count - 1], source)
        shared[_COUNT] -= 1
    elif move < 0.9:
        # One step parts a source near the midline into two sides, or joins them.
        source[_PAIRED] = 1 - source[_PAIRED]
        _shift(source, step_mm, rng)
        if move < 0.86:
            source[0] = _within(target, 0, rng)
    else:
        shared[_WIDTH] = int(len(target.fields) * rng.random())
        shared[_DIFFUSE] += int(5 * rng.random()) - 2
        shared[_LOG_VARIANCE] += 2 * rng.random() - 1


@kernel(error_model="numpy")
def _log_prior(target: Target, state: Array, points: Array, twins: Array) -> float:
    """It also fills in the state's `points` and `twins`."""
    shared, n_dipoles = state[-1], 0
    if shared[_COUNT] < 1 or not 0 <= shared[_DIFFUSE] < len(target.weights):
        return -np.inf
    total = -0.5 * (shared[_LOG_VARIANCE] / _LOG_VARIANCE_SPREAD) ** 2
    for dipole in range(len(points)):
        points[dipole], twins[dipole] = -1, False
    for number in range(int(shared[_COUNT])):
        x, y, z, dx, dy, dz, paired = state[number]
        if n_dipoles + paired >= len(points):
            return -np.inf
        points[n_dipoles] = first = last = _point_at(target, x, y, z)
        if paired:
            mirrored = 2 * target.midline_mm - x + dx
            total += 2 * np.log(min(abs(x - mirrored) / (2 * _LATERAL_MM), 1))
            n_dipoles += 1
            points[n_dipoles] = last = _point_at(target, mirrored, y + dy, z + dz)
            twins[n_dipoles] = True
        if min(first, last) < 0:
            return -np.inf
        n_dipoles += 1
        # A birth proposes a pair half the time, so the odds of the two kinds come in here.
        total += np.log(2) + paired * _LOG_ODDS_OF_PAIR
    total += _LOG_PRIOR_OF_COUNT[int(shared[_COUNT])]
    return total + max(n_dipoles - _USUAL_DIPOLES, 0) * _LOG_ODDS_OF_MANY


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _log_likelihood(
    target: Target, shared: Array, points: Array, twins: Array, rows: Array, gram: Array
) -> float:
    """Of data Y with the covariance I + F F', by Woodbury's identity. `rows`, `gram` are scratch.

    The Cholesky factor of I + F'F, continued through Y, leaves the misfit on Y's diagonal.
    """
    width, level = int(shared[_WIDTH]), int(shared[_DIFFUSE])
    fields, weights, data = target.fields, target.weights, target.data
    n_orient, n_directions = fields.shape[2:]
    deviation, rank = np.exp(shared[_LOG_VARIANCE] / 2), 0
    for dipole, point in enumerate(points):
        for axis in range(n_orient if point >= 0 else 0):
            # Free moments of twins are near mirror images. Folds are not, so fixed ones are free.
            common = _TWIN_CORRELATION * (twins[dipole] and n_orient == 3) * (1 if axis else -1)
            own = np.sqrt(1 - common**2)
            for i in range(n_directions):
                rows[rank, i] = deviation * weights[level, i] * fields[width, point, axis, i]
            for i in range(n_directions if common else 0):
                rows[rank - 3, i] += common * rows[rank, i]
                rows[rank, i] *= own
            rank += 1
    for column in range(len(data)):
        for i in range(n_directions):
            rows[rank + column, i] = weights[level, i] * data[column, i]
    determinant, misfit = 1.0, 0.0
    for row in range(rank + len(data)):
        length = 0.0
        for i in range(n_directions):
            length += rows[row, i] ** 2
        for other in range(min(row, rank)):
            product = 0.0
            for i in range(n_directions):
                product += rows[row, i] * rows[other, i]
            for i in range(other):
                product -= gram[row, i] * gram[other, i]
            gram[row, other] = product = product * gram[other, other]
            length -= product**2
        if row < rank:
            gram[row, row] = 1 / np.sqrt(1 + length)
            determinant *= gram[row, row]
        else:
            misfit += length
    volume = len(data) * (target.log_weights[level] + np.log(determinant))
    return volume - (_SCALE_SHAPE + data.size / 2) * np.log(_SCALE_SHAPE + misfit / 2)


@kernel(error_model="numpy")
def _point_at(target: Target, x: float, y: float, z: float) -> int:
    corner, (nx, ny, nz) = target.corner_mm, target.voxels.shape
    i, j, k = x - corner[0], y - corner[1], z - corner[2]
    i, j, k = i / target.voxel_mm, j / target.voxel_mm, k / target.voxel_mm
    inside = 0 <= i < nx and 0 <= j < ny and 0 <= k < nz
    return target.voxels[int(i), int(j), int(k)] if inside else -1


@kernel(error_model="numpy")
def _anywhere(target: Target, source: Array, rng: Generator) -> None:
    while True:
        for axis in range(3):
            source[axis] = _within(target, axis, rng)
            source[_OFFSET + axis] = _TWIN_MM * rng.standard_normal()
        if _point_at(target, source[0], source[1], source[2]) >= 0:
            return


@kernel(error_model="numpy")
def _within(target: Target, axis: int, rng: Generator) -> float:
    return target.corner_mm[axis] + target.voxel_mm * target.voxels.shape[axis] * rng.random()


@kernel(error_model="numpy")
def _shift(source: Array, step_mm: float, rng: Generator) -> None:
    """The twin's offset takes a step that leaves its Gaussian prior as it is."""
    for axis in range(3):
        source[axis] += step_mm * (2 * rng.random() - 1)
        fresh = _TWIN_MM * rng.standard_normal()
        source[_OFFSET + axis] = 0.8 * source[_OFFSET + axis] + 0.6 * fresh


@kernel(error_model="numpy")
def _copy(values: Array, into: Array) -> None:
    """Numba's assignment to a slice takes seconds to compile."""
    for i in range(len(values)):
        into[i] = values[i]
