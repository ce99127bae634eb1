"""The prior and the likelihood of a few sources, with amplitudes and scales integrated out.

Positions are continuous, and each has the field of the grid point in whose voxel it lies. Every
other property of a source is a function of standard normal numbers, so that a sampler can change
those in ways that keep their prior, and `log_prior` leaves them out.
"""

from typing import Any, NamedTuple

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import inlined

# A state has a row for each source, which starts with its position. TILT, BALANCE and OFFSET are
# how its twin differs from its mirror image. Its last row holds what the sources share.
PAIRED, EXTENT, STRENGTH, TURNING, AXIS = range(3, 8)
TILT, BALANCE, OFFSET, STATE_SIZE = 10, 13, 14, 17
COUNT, DIFFUSION, VARIANCE, USUAL_EXTENT, SKULL = range(5)
# A row of `dipoles` starts with a unit vector along its axis, or zeros if its moment is free.
POINT, WIDTH, TWIN, SHARE, DIPOLE_SIZE = 3, 4, 5, 6, 7

# The prior odds of each number of sources against one fewer, and of a source's being a pair.
_LOG_PRIOR_OF_COUNT = np.cumsum(np.log([1, 1, 0.4, 1, *[0.5] * 8]))
_LOG_ODDS_OF_PAIR = np.log(0.3)
# Dipoles beyond three are less likely still, by this much for each.
_USUAL_DIPOLES, _LOG_ODDS_OF_MANY = 3, np.log(0.1)
_TWIN_MM, _TWIN_TILT, _TWIN_SPREAD, _TWIN_CORRELATION = 6.0, 0.4, 1.2, 0.7
# Nearer the midline, two sides look like one source, and their odds fall with the distance squared.
_LATERAL_MM = 50.0
# The deviations of the logarithms of all the moments' variance, and of one source's part in it.
_VARIANCE_SPREAD, _STRENGTH_SPREAD = 0.7, 0.7
_EXTENT_CORRELATION = 0.6
# The shape of the inverse gamma prior of a column's scale: noise is known to a factor of 2.
_SCALE_SHAPE = 3.0


class Target(NamedTuple):
    """The posterior, in directions in which errors and diffuse activity are independent.

    data: (column, direction). column_shares: (column,), of their power.
    patches: (width, point, orientation, k). Times axes (direction, k) and units (width,), they are
        the fields of unit moments. skulls: (skull, direction), factors on those.
    weights: (level, column, direction), the inverse deviations at each level of diffuse activity.
    log_weights: (level,), the sums of their logarithms.
    limits: (3, n), the normal numbers at which each width, level and skull gives way to the next.
    log_powers: (width,), of a source's moment beside that of other widths.
    turning_limit: a source whose number is above this keeps one axis in all columns.
    voxels: (nx, ny, nz), the point of each voxel, or -1. corner_mm: of the first voxel.
    """

    data: Array
    column_shares: Array
    patches: Array
    axes: Array
    units: Array
    skulls: Array
    weights: Array
    log_weights: Array
    limits: Array
    log_powers: Array
    turning_limit: float
    voxels: Array
    corner_mm: tuple[float, float, float]
    voxel_mm: float
    midline_mm: float


@inlined()
def log_prior(target: Target, state: Array, dipoles: Array) -> tuple[float, int]:
    """It fills in the state's `dipoles`, and also returns their number."""
    count, n_dipoles, total, power = int(state[-1, COUNT]), 0, 0.0, 0.0
    for source in range(count):
        paired = int(state[source, PAIRED])
        if n_dipoles + paired >= len(dipoles):
            total = -np.inf
            continue  # With a `break`, Numba would count references to every array at each call.
        extent = _EXTENT_CORRELATION * state[-1, USUAL_EXTENT]
        extent += np.sqrt(1 - _EXTENT_CORRELATION**2) * state[source, EXTENT]
        width = _choice(target.limits, 0, extent)
        own = np.exp(_STRENGTH_SPREAD * state[source, STRENGTH] + target.log_powers[width])
        x, y, z = state[source, 0], state[source, 1], state[source, 2]
        for twin in range(1 + paired):
            if twin:
                own *= np.exp(_TWIN_SPREAD * state[source, BALANCE])
                x = 2 * target.midline_mm - x + _TWIN_MM * state[source, OFFSET]
                y += _TWIN_MM * state[source, OFFSET + 1]
                z += _TWIN_MM * state[source, OFFSET + 2]
                total += 2 * np.log(min(abs(x - state[source, 0]) / (2 * _LATERAL_MM), 1))
            dipoles[n_dipoles, POINT] = point = point_at(target, x, y, z)
            if point < 0:
                total = -np.inf
            dipoles[n_dipoles, WIDTH], dipoles[n_dipoles, TWIN] = width, twin
            dipoles[n_dipoles, SHARE] = own
            a, b, c = (
                state[source, AXIS] + twin * _TWIN_TILT * state[source, TILT],
                state[source, AXIS + 1] + twin * _TWIN_TILT * state[source, TILT + 1],
                state[source, AXIS + 2] + twin * _TWIN_TILT * state[source, TILT + 2],
            )
            unit = (state[source, TURNING] > target.turning_limit) / np.sqrt(a * a + b * b + c * c)
            dipoles[n_dipoles, 0] = a * unit * (1 - 2 * twin)
            dipoles[n_dipoles, 1], dipoles[n_dipoles, 2] = b * unit, c * unit
            n_dipoles, power = n_dipoles + 1, power + own
        # A birth proposes a pair half the time, so the odds of the two kinds come in here.
        total += np.log(2) + paired * _LOG_ODDS_OF_PAIR
    for dipole in range(n_dipoles):
        dipoles[dipole, SHARE] /= power
    total += _LOG_PRIOR_OF_COUNT[count] + max(n_dipoles - _USUAL_DIPOLES, 0) * _LOG_ODDS_OF_MANY
    return total if count else -np.inf, n_dipoles


@inlined()
def shared_values(target: Target, state: Array) -> tuple[int, int, float]:
    """The level of diffuse activity, the skull, and the variance of all moments together."""
    return (
        _choice(target.limits, 1, state[-1, DIFFUSION]),
        _choice(target.limits, 2, state[-1, SKULL]),
        np.exp(_VARIANCE_SPREAD * state[-1, VARIANCE]),
    )


@inlined()
def moment_share(of_dipole: float, of_column: float) -> float:
    """A dipole can have no more of the variance in a column than either has in all."""
    return 1 / (1 / of_dipole + 1 / of_column - 1)


@inlined(fastmath={"reassoc", "contract"})
def fill_field(target: Target, width: int, point: int, fields: Array) -> None:
    """Three orientations at once, which are all the first if there is only one."""
    patch, axes, last = target.patches[width, point], target.axes, fields.shape[2] - 1
    for i in range(len(axes)):
        x = y = z = 0.0
        for k in range(axes.shape[1]):
            x, y = x + patch[0, k] * axes[i, k], y + patch[last // 2, k] * axes[i, k]
            z += patch[last, k] * axes[i, k]
        for axis, value in ((0, x), (last // 2, y), (last, z)):
            fields[width, point, axis, i] = target.units[width] * value


@inlined(fastmath={"reassoc", "contract"})
def log_likelihood(
    target: Target, fields: Array, state: Array, dipoles: Array, count: int, scratch: Any
) -> float:
    """Of each column y with its covariance I + F F', by Woodbury's identity.

    The Cholesky factor of I + F'F, continued through y, leaves the misfit on y's diagonal.
    It takes the first `count` of the `dipoles`, whose `fields` must have been filled.
    """
    level, skull, variance = shared_values(target, state)
    weights, data, (rows, gram) = target.weights, target.data, scratch
    n_orient, n_directions = fields.shape[2:]
    total = target.log_weights[level]
    for column in range(len(data)):
        rank, determinant = 0, 1.0
        for i in range(n_directions):
            rows[-1, i] = weights[level, column, i] * target.skulls[skull, i]
        for dipole in range(count):
            point, width = int(dipoles[dipole, POINT]), int(dipoles[dipole, WIDTH])
            share = moment_share(dipoles[dipole, SHARE], target.column_shares[column])
            a, b, c = dipoles[dipole, 0], dipoles[dipole, 1], dipoles[dipole, 2]
            n_rows = 1 if a else n_orient
            deviation = np.sqrt(variance * share * n_orient / n_rows)
            # Free moments of twins are near mirror images. Folds are not, so fixed ones are free.
            common = _TWIN_CORRELATION * dipoles[dipole, TWIN] * (n_orient == 3)
            for axis in range(n_rows):
                if a:
                    for i in range(n_directions):
                        field = a * fields[width, point, 0, i] + b * fields[width, point, 1, i]
                        field += c * fields[width, point, 2, i]
                        rows[rank, i] = deviation * rows[-1, i] * field
                else:
                    signed = -deviation if common and not axis else deviation
                    for i in range(n_directions):
                        rows[rank, i] = signed * rows[-1, i] * fields[width, point, axis, i]
                if common:
                    for i in range(n_directions):
                        rows[rank - n_rows, i] += common * rows[rank, i]
                    for i in range(n_directions):
                        rows[rank, i] *= np.sqrt(1 - _TWIN_CORRELATION**2)
                rank += 1
        for i in range(n_directions):
            rows[rank, i] = weights[level, column, i] * data[column, i]
        for row in range(rank + 1):
            length = 0.0
            for i in range(n_directions):
                length += rows[row, i] ** 2
            for other in range(row):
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
        total += np.log(determinant)
        total -= (_SCALE_SHAPE + n_directions / 2) * np.log(_SCALE_SHAPE + length / 2)
    return total


@inlined()
def point_at(target: Target, x: float, y: float, z: float) -> int:
    corner, (nx, ny, nz) = target.corner_mm, target.voxels.shape
    i, j, k = x - corner[0], y - corner[1], z - corner[2]
    i, j, k = i / target.voxel_mm, j / target.voxel_mm, k / target.voxel_mm
    inside = 0 <= i < nx and 0 <= j < ny and 0 <= k < nz
    return target.voxels[int(i), int(j), int(k)] if inside else -1


@inlined()
def _choice(limits: Array, row: int, number: float) -> int:
    chosen = 0
    for at in range(limits.shape[1]):
        chosen += number > limits[row, at]
    return chosen
