"""The columns that `dipole-auto` explains, and what noise and a wrong head add to each."""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.fft import dct

from eegbench.core.memo import memoised
from eegbench.core.records import Array, Problem
from eegbench.electrodes.caps import fit_sphere, unit_vectors
from eegbench.heads.grid import CONDUCTIVITIES, RADII_MM
from eegbench.heads.sphere import Spheres, series_coefficients
from eegbench.inverse.methods.signals import Signal
from eegbench.inverse.noise import background_pattern
from eegbench.inverse.sensors import whitener

MOST_COMPONENTS = 5
# The noise is itself estimated, so a component must beat the strongest expected of it by this.
_MARGIN = 1.2
# Of the noise's mean spectrum. It keeps whitening from raising what a filter has removed.
_SPECTRAL_FLOOR = 0.05
# A baseline may have lost its mean. Noise has at least this much more power there than just above.
_DRIFT = 3.0
# The head's error: shares of a channel's own voltage and of the whole map's, and shifts of the map.
_GAIN_ERROR, _WHITE_ERROR = 0.05, 0.01
_ELECTRODE_ERROR_MM, _SHAPE_ERROR_MM = 5.0, 4.0
# Maps and the head's shape are smooth over this distance; slopes are fitted with this ridge.
_SMOOTH_MM, _SMOOTHING = 50.0, 0.01
# A skull acts on these spherical harmonics, of sources at this share of the scalp's radius.
_DEGREES, _ECCENTRICITY = np.arange(1, 17), 0.75


def columns_and_errors(signal: Signal, brain: Array, basis: Array) -> tuple[Array, Array]:
    """The components (sensor, k) and their errors' covariances (k, direction, direction).

    brain: (sensor, sensor), the gain times its transpose. basis: (direction, sensor), orthonormal.
    """
    problem, share = signal.problem, signal.problem.noise_share
    noise = share if share is not None and share.any() else np.eye(len(brain))
    noise = signal.noise_fraction() * signal.power * noise
    maps, noises = signal.maps, noise[None]
    if signal.n_samples > 1:
        maps, noises = _components(problem, noise, brain)
    noises, identity = basis @ noises @ basis.T, np.eye(len(basis))
    if (projection := problem.projection) is None or problem.electrodes_mm is None:
        return maps, noises + np.multiply.outer(_WHITE_ERROR**2 * np.mean(maps**2, 0), identity)
    voltages, seen = _inverse(projection) @ maps, basis @ projection
    return maps, noises + seen @ _head_error(voltages.T, problem.electrodes_mm) @ seen.T


def skull_effects(axes: Array, filters: Array, electrodes_mm: Array, factors: Array) -> Array:
    """By how much other skulls scale what each row of `axes @ filters` (n, channel) sees.

    A skull smooths a map, so in spheres it only weighs each degree of its harmonics. Returns
    (skull, n), for conductivities that are `factors` times the usual one.
    """
    brain, skull, scalp = CONDUCTIVITIES
    spheres = [Spheres(RADII_MM, (brain, skull * factor, scalp)) for factor in (1, *factors)]
    sizes = np.array([series_coefficients(it, len(_DEGREES)) for it in spheres])
    spectra = np.sum(axes @ _harmonics(filters, electrodes_mm) * axes, axis=2)
    powers = (sizes * _ECCENTRICITY**_DEGREES) ** 2 * _DEGREES @ spectra
    return np.sqrt(powers[1:] / powers[0])


def _components(problem: Problem, noise: Array, brain: Array) -> tuple[Array, Array]:
    """The principal components above noise that is made white in time, and the noise in each."""
    data = dct(problem.data, norm="ortho")
    n_sensors, n_samples = data.shape
    if problem.baseline is not None and problem.baseline.any():
        quiet = dct(problem.baseline, norm="ortho")
        spectrum = np.mean(quiet**2, axis=0) / np.mean(quiet**2) + _SPECTRAL_FLOOR
        spectrum[0] = max(spectrum[0], _DRIFT * spectrum[1:3].max(initial=0))
        data /= np.sqrt(_resampled(spectrum, n_samples))
        quiet /= np.sqrt(_resampled(spectrum, len(spectrum)))
        noise = (noise + _background(problem, quiet, brain)) / 2
    deviation = np.sqrt(noise.diagonal().mean())
    _, lengths, courses = np.linalg.svd(whitener(noise) @ data / deviation, full_matrices=False)
    edge = _MARGIN * (np.sqrt(n_sensors) + np.sqrt(n_samples)) ** 2
    count = np.clip(np.sum(lengths**2 > edge), 1, MOST_COMPONENTS)
    # A weak component's course follows the noise, and so gathers more than a fixed one would.
    excess = np.maximum(lengths[:count] ** 2, edge) - n_sensors - n_samples
    powers = (excess + np.sqrt(excess**2 - 4 * n_sensors * n_samples)) / 2
    return data @ courses[:count].T, np.multiply.outer((1 + n_samples / powers) ** 2, noise)


def _background(problem: Problem, quiet: Array, brain: Array) -> Array:
    """The covariance of independent samples of noise (sensor, sample)."""
    if problem.projection is None:
        return background_pattern(quiet, brain)
    # Noise that is white at the electrodes is white in these coordinates.
    back = np.linalg.cholesky(problem.projection @ problem.projection.T)
    into = np.linalg.inv(back)
    return back @ background_pattern(into @ quiet, into @ brain @ into.T) @ back.T


def _resampled(spectrum: Array, count: int) -> Array:
    """A cosine transform's powers, for a stretch of `count` samples."""
    edges = np.linspace(0, len(spectrum), count + 1)
    sums = np.interp(edges, np.arange(len(spectrum) + 1), np.r_[0, spectrum.cumsum()])
    return np.diff(sums) / np.diff(edges)


def _head_error(maps: Array, electrodes_mm: Array) -> Array:
    """The covariances (k, channel, channel) of what a wrong head adds to `maps` (k, channel).

    Gains scale each voltage. Misplaced electrodes shift the map along its slope one by one, and a
    head of another shape shifts neighbours alike.
    """
    gradient, near = _scalp_gradient(electrodes_mm)
    slopes, alone = (gradient @ maps.T).T, np.eye(len(electrodes_mm))
    shifts = (_ELECTRODE_ERROR_MM**2 * alone + _SHAPE_ERROR_MM**2 * near) / 2
    gains = (_GAIN_ERROR * maps) ** 2 + np.mean((_WHITE_ERROR * maps) ** 2, axis=1, keepdims=True)
    return slopes @ slopes.mT * shifts + gains[:, None] * alone


@memoised
def _inverse(projection: Array) -> Array:
    return np.linalg.solve(projection @ projection.T, projection).T


@memoised
def _scalp_gradient(electrodes_mm: Array) -> tuple[Array, Array]:
    """From a map to its slopes (3, channel, channel), and how near each two electrodes are."""
    offsets = (electrodes_mm.T[:, :, None] - electrodes_mm.T[:, None]) / _SMOOTH_MM
    near = np.exp(-np.sum(offsets**2, axis=0) / 2)
    return offsets * near @ np.linalg.inv(near + _SMOOTHING * np.eye(len(near))) / _SMOOTH_MM, near


@memoised
def _harmonics(filters: Array, electrodes_mm: Array) -> Array:
    """(degree, filter, filter): Legendre's polynomials of the angles between electrodes."""
    directions = unit_vectors(electrodes_mm - fit_sphere(electrodes_mm)[0])
    return filters @ legvander(directions @ directions.T, _DEGREES[-1]).T[1:] @ filters.T
