"""The model of `dipole-auto`: a few sources, diffuse activity, noise and the head's error."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigh

from eegbench.core.memo import memoised
from eegbench.core.records import Array, Problem
from eegbench.electrodes.caps import unit_vectors
from eegbench.heads.volumes import lattice_of
from eegbench.inverse.methods.patches import Dictionary, patch_dictionary
from eegbench.inverse.methods.signals import Signal
from eegbench.inverse.posterior.sampler import Target, draw_dipoles

MOST_DIPOLES, DRAWS = 5, 3000

# Beyond the lead field's strongest directions, the head's error hides what sources put there.
_DIRECTIONS = 48
_WIDTHS_MM, _MOST_DIFFUSION_STEPS = np.array([0.0, 6.0, 12.0]), 30
# The power of diffuse activity, as a share of the data's. Each level is as likely as the next.
_DIFFUSE_SHARES = np.geomspace(0.0005, 0.25, 10)
# The head's error: shares of a channel's own voltage and of the whole map's, and shifts of the map.
_GAIN_ERROR, _WHITE_ERROR = 0.05, 0.02
_ELECTRODE_ERROR_MM, _SHAPE_ERROR_MM = 5.0, 7.0
# Maps and the head's shape are smooth over this distance; slopes are fitted with this ridge.
_SMOOTH_MM, _SMOOTHING = 50.0, 0.01


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of the sources.

    points: (draw, dipole), -1 for an absent one. twins: whether each mirrors the one before it.
    positions_mm: (draw, dipole, 3), infinite for an absent one.
    widths, levels, variances: (draw,), of the patches, the diffuse activity and the moments.
    to_directions: (direction, sensor). units: (width,), the current of a unit moment of `target`.
    """

    points: Array
    twins: Array
    positions_mm: Array
    widths: Array
    levels: Array
    variances: Array
    target: Target
    to_directions: Array
    patches: Dictionary
    units: Array

    def filters(self, points: Array, draws: Array) -> Array:
        """From directions to the mean moments at `points` (n, dipole), with all else as in `draws`.

        Returns (n, dipole, orientation, direction). Twins are taken as independent.
        """
        weights = self.target.weights[self.levels[draws], None]
        fields = (
            self.target.fields[self.widths[draws, None], points] * (points >= 0)[..., None, None]
        )
        rows = fields.reshape(len(points), -1, weights.shape[2]) * weights
        gram = rows @ rows.mT + np.eye(rows.shape[1]) / self.variances[draws, None, None]
        return (np.linalg.inv(gram) @ rows * weights).reshape(fields.shape)


def sample_posterior(signal: Signal, most: int, n_draws: int, rng: Generator) -> Posterior:
    """Draw up to `most` dipoles, which the signal's components above the noise have in common."""
    problem = signal.problem
    basis, patches, powers = _patches(
        problem.gain, problem.positions_mm, problem.neighbours, problem.n_orient
    )
    columns, errors = components_and_errors(signal)
    seen = patches.fields[: len(problem.positions_mm)]
    seen = seen.reshape(-1, len(basis))
    diffuse, axes = eigh(seen.T @ seen, basis @ errors @ basis.T)
    data = columns.T @ basis.T @ axes
    power = np.mean(data**2)
    # The prior is on currents, so it favours no place that a projection has nearly hidden.
    units = np.sqrt(power / diffuse.mean() * len(problem.positions_mm) * powers[0] / powers / 2)
    fields = patches.fields.reshape(len(units), -1, len(basis)) @ (units[:, None, None] * axes)
    weights = (1 + np.outer(_DIFFUSE_SHARES, power * diffuse / diffuse.mean())) ** -0.5
    lattice = lattice_of(problem.positions_mm)
    target = Target(
        data,
        fields.reshape(len(units), -1, problem.n_orient, len(basis)),
        weights,
        np.log(weights).sum(axis=1),
        lattice.point,
        lattice.origin_mm - lattice.voxel_mm / 2,
        float(lattice.voxel_mm),
        float(np.mean(np.quantile(problem.positions_mm[:, 0], [0.01, 0.99]))),
    )
    # A dipole takes three numbers for its place, and more for its moment.
    most = max(min(most, data.size // (3 + problem.n_orient * len(data))), 1)
    points, twins, shared = draw_dipoles(target, most, n_draws, rng)
    widths, levels = shared[:, :2].T.astype(int)
    positions = np.where(points[..., None] >= 0, problem.positions_mm[points], np.inf)
    variances, to_directions = np.exp(shared[:, 2]), axes.T @ basis
    return Posterior(
        points, twins, positions, widths, levels, variances, target, to_directions, patches, units
    )


@memoised
def _patches(
    gain: Array, positions_mm: Array, neighbours: Array, n_orient: int
) -> tuple[Array, Dictionary, Array]:
    """The strongest directions (direction, sensor), patches in them, and each width's power."""
    gain = np.asarray(gain, dtype=float)
    basis = np.linalg.eigh(gain @ gain.T)[1][:, -_DIRECTIONS:].T
    squares = np.sum(np.diff(positions_mm[neighbours], axis=1) ** 2, axis=(1, 2))
    # A step of diffusion adds about a quarter of an edge's square to the variance along an axis.
    orders = 4 * _WIDTHS_MM**2 / (squares.mean() if len(squares) else np.inf)
    orders = np.unique(orders.round().clip(0, _MOST_DIFFUSION_STEPS).astype(int))
    reduced = Problem(basis @ gain, basis[:, :0], positions_mm, neighbours, n_orient)
    patches = patch_dictionary(reduced, orders.tolist())
    return basis, patches, np.sum(patches.fields.reshape(len(orders), -1) ** 2, axis=1)


def components_and_errors(signal: Signal) -> tuple[Array, Array]:
    """The components (sensor, k), scaled to errors of one size, and those errors' covariance."""
    problem, maps = signal.problem, signal.maps[:, : signal.n_components()]
    noise = signal.noise_fraction() * signal.power * np.eye(len(maps))
    if problem.noise_share is not None and problem.noise_share.any():
        noise = noise @ problem.noise_share
    kept = _noise_kept(problem, maps) if signal.n_samples > 1 else np.ones(1)
    heads = np.multiply.outer(_WHITE_ERROR**2 * np.mean(maps**2, axis=0), np.eye(len(maps)))
    if (projection := problem.projection) is not None and problem.electrodes_mm is not None:
        voltages = projection.T @ np.linalg.solve(projection @ projection.T, maps)
        heads = projection @ _head_error(voltages.T, problem.electrodes_mm) @ projection.T
    errors = np.multiply.outer(kept, noise) + heads
    sizes = np.trace(errors, axis1=1, axis2=2)
    return maps / np.sqrt(sizes), np.tensordot(1 / sizes, errors, 1) / len(sizes)


def _noise_kept(problem: Problem, maps: Array) -> Array:
    """The share of a sample's noise in each component: a slow course averages out little of it."""
    courses, baseline = unit_vectors(maps.T @ problem.data), problem.baseline
    n_samples = courses.shape[1]
    if baseline is None or not baseline.any():
        return np.full(len(courses), 1 / n_samples)
    length = n_samples + baseline.shape[1]
    spectrum = np.sum(np.abs(np.fft.fft(baseline, length)) ** 2, axis=0)
    passed = np.abs(np.fft.fft(courses, length)) ** 2 @ spectrum / spectrum.sum()
    return np.maximum(passed, 1) / n_samples


def _head_error(maps: Array, electrodes_mm: Array) -> Array:
    """The covariances (k, channel, channel) of what a wrong head adds to `maps` (k, channel).

    Gains scale each voltage. Misplaced electrodes shift the map along its slope one by one, and a
    head of another shape shifts neighbours alike.
    """
    offsets = (electrodes_mm.T[:, :, None] - electrodes_mm.T[:, None]) / _SMOOTH_MM
    near, alone = np.exp(-np.sum(offsets**2, axis=0) / 2), np.eye(len(electrodes_mm))
    slopes = ((offsets * near) @ np.linalg.solve(near + _SMOOTHING * alone, maps.T)).T / _SMOOTH_MM
    shifts = (_ELECTRODE_ERROR_MM**2 * alone + _SHAPE_ERROR_MM**2 * near) / 2
    gains = (_GAIN_ERROR * maps) ** 2 + np.mean((_WHITE_ERROR * maps) ** 2, axis=1, keepdims=True)
    return slopes @ slopes.mT * shifts + gains[:, None] * alone
