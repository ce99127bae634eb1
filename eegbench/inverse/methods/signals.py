"""What a method learns from (a window's second moments, or trials' mean), and its sources."""

from dataclasses import dataclass

import numpy as np

from eegbench.core.records import Array, Problem
from eegbench.inverse.methods.blocks import flat, reciprocal
from eegbench.inverse.methods.kernels import eloreta_kernel
from eegbench.inverse.selection import lambda_grid, noise_rss

_ROUNDING = 1e-13
_CANCELLED = 1e-12
_LEAST_NOISE = 1e-8
_MOST_COMPONENTS = 8
# The noise is itself estimated, and its strongest component scatters about the theoretical edge.
MARGIN = 1.6
# No fixed number of sources suits a mixed set of cases, so what is tuned is how they are counted.
MARGINS = {"margin": (0.4, 0.8, MARGIN, 3.2)}


@dataclass(frozen=True, eq=False)
class Signal:
    """maps: F, (n_sensors, rank), with F F' = Y Y' / n_samples. Orthogonal, the strongest first.

    Whatever depends on the samples Y only through their covariance can be learned from F, at a
    cost that does not grow with their number. For an instant, or for trials, F is the mean column.
    """

    maps: Array
    n_samples: int
    problem: Problem

    @property
    def power(self) -> float:
        """The mean square of one sensor in one sample."""
        return float(np.sum(self.maps**2) / len(self.maps))

    def noise_fraction(self) -> float:
        """The noise's part of `power`; if unknown, the likeliest under eLORETA's prior."""
        problem = self.problem
        if problem.noise_variance is not None:
            fraction = problem.noise_variance * self.n_samples / problem.data.shape[1] / self.power
            return max(float(fraction), _LEAST_NOISE)
        kernel = eloreta_kernel(problem)
        lambdas = lambda_grid(10.0)
        spreads = kernel.variances + lambdas[:, None]
        deviance = np.log((1 / spreads) @ np.sum((kernel.modes.T @ self.maps) ** 2, axis=1))
        best = lambdas[np.argmin(deviance + np.log(spreads).mean(axis=1))]
        return float(best / (1 + best))

    def residual_fraction(self) -> float:
        """The part of `power` that a fit should leave, by the discrepancy principle."""
        if self.problem.noise_variance is None:
            return self.noise_fraction()
        return max(noise_rss(self.problem) / len(self.maps) / self.power, _LEAST_NOISE)

    def head_fraction(self) -> float:
        """The part of `power` that `noise_fraction` allows for the head's error."""
        problem = self.problem
        if not problem.model_error or problem.baseline is None:
            return problem.model_error
        quiet = float(np.mean(problem.baseline**2)) / self.power
        return max(problem.model_error, self.noise_fraction() - quiet)

    def n_components(self, margin: float = MARGIN) -> int:
        """How many maps exceed the strongest of noise (Marchenko and Pastur); at least 1."""
        if self.n_samples == 1:
            return 1
        independent = max(self.n_samples / _redundancy(self.problem.baseline, self.n_samples), 1)
        edge = (1 + np.sqrt(len(self.maps) / independent)) ** 2 * self.noise_fraction() * self.power
        count = np.sum(np.sum(self.maps**2, axis=0) > margin * edge)
        return max(min(int(count), _MOST_COMPONENTS, len(self.maps) - 1), 1)


def signal_of(problem: Problem) -> Signal | None:
    """None if the data are all zero."""
    n_samples = problem.data.shape[1]
    if problem.times_s is None or n_samples == 1:
        column = tuning_column(problem)
        return None if column is None else Signal(column[:, None], 1, problem)
    if not problem.data.any():
        return None
    data = np.asarray(problem.data, dtype=float)
    powers, modes = np.linalg.eigh(data @ data.T / n_samples)
    kept = np.flatnonzero(powers > _ROUNDING * powers[-1])[::-1]
    return Signal(modes[:, kept] * np.sqrt(powers[kept]), n_samples, problem)


def _redundancy(baseline: Array | None, n_samples: int) -> float:
    """Samples of this noise that count as one in a covariance: the sum of autocorrelations²."""
    if baseline is None or not baseline.any():
        return 1.0
    length = baseline.shape[1]
    spectrum = np.sum(np.abs(np.fft.rfft(baseline, 2 * length)) ** 2, axis=0)
    lagged = np.fft.irfft(spectrum)[: min(length, n_samples)]
    weights = 1 - np.arange(len(lagged)) / n_samples
    return float(2 * weights @ (lagged / lagged[0]) ** 2 - 1)


def tuning_column(problem: Problem) -> Array | None:
    """The mean column. If the columns cancel, the strongest stands in; None if all are zero."""
    data = np.asarray(problem.data, dtype=float)
    lengths = np.linalg.norm(data, axis=0)
    mean = data.mean(axis=1)
    if np.linalg.norm(mean) > _CANCELLED * lengths.max():
        return mean
    return data[:, lengths.argmax()] if lengths.any() else None


def no_sources(problem: Problem) -> Array:
    return np.zeros((problem.gain.shape[1], problem.data.shape[1]))


def on_the_grid(points: Array, currents: Array, problem: Problem) -> Array:
    """Sources that are zero but for the `currents` (len(points), n_orient, k) at `points`."""
    sources = np.zeros((len(problem.positions_mm), *currents.shape[1:]))
    sources[points] = currents
    return flat(sources)


def with_courses(patterns: Array, problem: Problem) -> Array:
    """`patterns` (n_points * n_orient, k) times the courses that fit the data best."""
    fields = problem.gain @ patterns
    scales = reciprocal(np.linalg.norm(fields, axis=0))
    return patterns * scales @ (np.linalg.pinv(fields * scales, rcond=1e-6) @ problem.data)
