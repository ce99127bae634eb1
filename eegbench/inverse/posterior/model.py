"""The model of `dipole-auto`: a few sources, diffuse activity, noise and the head's error."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigh
from scipy.special import ndtri

from eegbench.core.memo import memoised
from eegbench.core.records import Array, Problem
from eegbench.heads.volumes import lattice_of
from eegbench.inverse.methods.gains import gain_modes
from eegbench.inverse.methods.patches import Dictionary, reduced_patches
from eegbench.inverse.methods.signals import Signal
from eegbench.inverse.posterior.density import (
    DIPOLE_SIZE,
    POINT,
    SHARE,
    WIDTH,
    Target,
    moment_share,
)
from eegbench.inverse.posterior.errors import columns_and_errors, skull_effects
from eegbench.inverse.posterior.sampler import draw_dipoles

MOST_DIPOLES, DRAWS = 5, 3500
_WIDTHS_MM = np.array([0.0, 4.5, 7.5, 11.0, 15.0])

_WIDTH_CHANCES, _MOST_DIFFUSION_STEPS = np.array([0.4, 0.28, 0.18, 0.1, 0.04]), 30
# Current density varies little, so a moment grows with the area of cortex, which is at least this.
_LEAST_WIDTH_MM = 4.0
# The power of diffuse activity, as a share of the data's. Each level is as likely as the next.
_DIFFUSE_SHARES = np.geomspace(0.0005, 0.25, 9)
# The logarithm of the skull's conductivity, over the model's, is normal with this deviation.
_SKULL_SPREAD, _SKULL_STEPS = 0.6, np.linspace(-2, 2, 9)
# The chance that a source's moment turns over time, as that of a folded patch does.
_TURNING = 0.2


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of the sources.

    dipoles: (draw, dipole, 7), as in `density`. shared: (draw, 3), its `shared_values`.
    to_directions: (direction, sensor).
    """

    dipoles: Array
    shared: Array
    problem: Problem
    target: Target
    to_directions: Array
    patches: Dictionary

    @property
    def points(self) -> Array:
        """(draw, dipole), -1 for an absent one."""
        return self.dipoles[..., POINT].astype(int)

    @property
    def positions_mm(self) -> Array:
        """(draw, dipole, 3), infinite for an absent one."""
        return np.where(self.points[..., None] >= 0, self.problem.positions_mm[self.points], np.inf)

    def among(self, draws: Array | slice) -> Self:
        return replace(self, dipoles=self.dipoles[draws], shared=self.shared[draws])

    def with_more(self, n_draws: int, rng: Generator) -> Self:
        """With the draws of another run of the sampler."""
        voxels = np.ascontiguousarray(np.argwhere(self.target.voxels >= 0))
        voxels_mm = self.target.corner_mm + self.target.voxel_mm * voxels
        room, most = np.empty_like(self.target.patches), self.dipoles.shape[1]
        dipoles, shared = draw_dipoles(self.target, room, voxels_mm, most, n_draws, rng)
        dipoles, shared = np.vstack([self.dipoles, dipoles]), np.vstack([self.shared, shared])
        return replace(self, dipoles=dipoles, shared=shared)

    def fields(self) -> Array:
        """Of unit currents: (draw, dipole, orientation, direction)."""
        widths = self.dipoles[..., WIDTH].astype(int)
        return self.target.patches[widths, self.points] @ self.target.axes.T

    def filters(self) -> Array:
        """From sensors to each dipole's mean current: (draw, dipole, orientation, sensor).

        Twins are taken as independent.
        """
        target, dipoles, shared, points = self.target, self.dipoles, self.shared, self.points
        (levels, skulls), widths = shared[:, :2].T.astype(int), dipoles[..., WIDTH].astype(int)
        n_orient, units = self.problem.n_orient, target.units[widths, None, None]
        axes = dipoles[..., :n_orient]
        spans = np.sqrt(n_orient) * axes[..., None] * axes[..., None, :]
        spans[~axes.any(axis=2)] = np.eye(n_orient)
        spans[points < 0] = 0
        fields = spans @ self.fields() * units * target.skulls[skulls, None, None]
        shares = moment_share.py_func(dipoles[..., SHARE], target.column_shares[:, None, None])
        precisions = (1 / (shares * shared[:, 2:])).repeat(n_orient, axis=2)
        weights = target.weights[levels].swapaxes(0, 1)[:, :, None]
        rows = fields.reshape(len(dipoles), -1, weights.shape[3]) * weights
        grams = rows @ rows.mT + precisions[..., None] * np.eye(rows.shape[2])
        by_column = np.linalg.inv(grams) @ rows * weights
        # Each column has its own filter, and whatever else the data hold gets the weakest one's.
        own = (by_column - by_column[-1]) @ target.data[:, None, :, None]
        joined = by_column[-1] + own[..., 0].transpose(1, 2, 0) @ np.linalg.pinv(target.data.T)
        return spans @ joined.reshape(fields.shape) * units @ self.to_directions


def sample_posterior(signal: Signal, most: int, n_draws: int, rng: Generator) -> Posterior:
    """Draw up to `most` dipoles, which the signal's components above the noise have in common."""
    problem = signal.problem
    brain, basis, patches, powers = _patches(
        problem.gain, problem.positions_mm, problem.neighbours, problem.n_orient
    )
    columns, errors = columns_and_errors(signal, brain, basis)
    usual = np.tensordot(1 / np.trace(errors, axis1=1, axis2=2), errors, 1)
    diffuse, axes = eigh(basis @ brain @ basis.T, usual)
    to_directions, variances = axes.T @ basis, np.sum(errors @ axes * axes, axis=1)
    data, profile = columns.T @ to_directions.T, diffuse / diffuse.mean()
    loudness = np.sum(data**2 / variances, axis=1) / np.sum(profile / variances, axis=1)
    weights = (variances + np.multiply.outer(_DIFFUSE_SHARES, np.outer(loudness, profile))) ** -0.5
    # The prior is on currents, so it favours no place that a projection has nearly hidden.
    n_points = len(problem.positions_mm)
    units = np.sqrt(loudness.sum() / diffuse.mean() * n_points * powers[0] / powers)
    lattice = lattice_of(problem.positions_mm)
    target = Target(
        data,
        loudness / loudness.sum(),
        patches.fields.reshape(len(units), -1, problem.n_orient, len(basis)),
        np.ascontiguousarray(axes.T),
        units,
        _skulls(problem, axes.T, basis, profile),
        weights,
        np.log(weights).sum(axis=(1, 2)),
        _limits(),
        2 * np.log(_WIDTHS_MM**2 + _LEAST_WIDTH_MM**2),
        float(ndtri(_TURNING if len(data) > 1 and problem.n_orient > 1 else 1)),
        lattice.point,
        tuple(lattice.origin_mm - lattice.voxel_mm / 2),
        float(lattice.voxel_mm),
        float(np.mean(np.quantile(problem.positions_mm[:, 0], [0.01, 0.99]))),
    )
    # A dipole takes three numbers for its place, up to two for its axis, and one in each column.
    most = max(min(most, data.size // (2 + problem.n_orient + len(data))), 1)
    dipoles, shared = np.empty((0, most, DIPOLE_SIZE)), np.empty((0, 3))
    empty = Posterior(dipoles, shared, problem, target, to_directions, patches)
    return empty.with_more(n_draws, rng)


@memoised
def _patches(
    gain: Array, positions_mm: Array, neighbours: Array, n_orient: int
) -> tuple[Array, Array, Dictionary, Array]:
    """G G', its strongest directions (direction, sensor), patches in them, each width's power."""
    squares = np.sum(np.diff(positions_mm[neighbours], axis=1) ** 2, axis=(1, 2))
    # A step of diffusion adds about a quarter of an edge's square to the variance along an axis.
    orders = 4 * _WIDTHS_MM**2 / (squares.mean() if len(squares) else np.inf)
    orders = orders.round().clip(0, _MOST_DIFFUSION_STEPS).astype(int)
    whole = Problem(gain, gain[:, :0], positions_mm, neighbours, n_orient)
    basis, patches = reduced_patches(whole, orders.tolist())
    (reach, modes), by_width = gain_modes(gain), patches.fields.reshape(len(orders), -1)
    return modes * reach @ modes.T, basis, patches, np.vecdot(by_width, by_width)


def _skulls(problem: Problem, axes: Array, basis: Array, profile: Array) -> Array:
    """(skull, direction), factors that keep the whole power. Without electrodes, all are 1."""
    if problem.projection is None or problem.electrodes_mm is None:
        return np.ones((len(_SKULL_STEPS), len(profile)))
    factors = np.exp(_SKULL_SPREAD * _SKULL_STEPS)
    effects = skull_effects(axes, basis @ problem.projection, problem.electrodes_mm, factors)
    return effects / np.sqrt(np.mean(effects**2 * profile, axis=1, keepdims=True))


def _limits() -> Array:
    limits = np.full((3, len(_SKULL_STEPS) - 1), np.inf)
    limits[0, : len(_WIDTHS_MM) - 1] = ndtri(_WIDTH_CHANCES.cumsum()[:-1])
    limits[1] = ndtri(np.linspace(0, 1, len(_DIFFUSE_SHARES) + 1)[1:-1])
    limits[2] = (_SKULL_STEPS[1:] + _SKULL_STEPS[:-1]) / 2
    return limits
