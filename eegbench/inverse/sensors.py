"""From channels to the independent sensors that methods see: the one maker of a `Problem`."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from scipy.linalg import helmert

from eegbench.core.records import Array, Problem
from eegbench.electrodes.caps import Cap
from eegbench.heads.grid import Grid

ModelError = Annotated[float, Field(ge=0, le=1)]

# Referencing to one channel of n leaves its direction with 1/sqrt(n) of its length, and that is
# still data. A direction that the average reference removes keeps only rounding errors.
_SHORTEST_DIRECTION = 0.02
_FAINTEST_POWER = 1e-13
# Sources put under this share of a mean sensor's power into a direction that counts as faint.
_FAINT = 0.01
_FEWEST_FAINT = 10


@dataclass(frozen=True, eq=False)
class Sensors:
    """A linear map that acts alike on voltages and on the lead field.

    matrix: (sensor, channel). Its rows are orthonormal until it is whitened.
    gain: (sensor, point * n_orient), of full row rank. Problems share it, so reuse a `Sensors`.
    faint: (n, channel), orthonormal directions that sources hardly reach.
    """

    matrix: Array
    gain: Array
    grid: Grid
    faint: Array
    cap: Cap | None = None
    model_error: float = 0.0

    def allowing_for(
        self,
        voltages: Array,
        noise_variance: float | None,
        model_error: float,
        pattern: Array | None = None,
    ) -> tuple[Self, float | None]:
        """Add the head model's error to the noise, and whiten by the sum. Call it unwhitened.

        A rule for lambda that knows of noise alone fits the errors of the head and the electrodes
        once the data are good. So white noise is added: `model_error` times the signal's mean
        power, and on top of that whatever the faint directions hold beyond the noise, since no
        source explains it. With a `model_error` of 0, nothing is added.

        voltages: (channel,) or (channel, time), which hold noise of `noise_variance` a sensor.
            If that is unknown, the model's error stands alone.
        pattern: (sensor, sensor), the noise's covariance at any scale. Without it the noise is
            taken as white, and the sensors keep their gain.
        Returns the sensors, and the `noise_variance` for their `problem`.
        """
        noise_variance, allowing = noise_variance or 0.0, replace(self, model_error=model_error)
        shape = np.eye(len(self.matrix)) if pattern is None else pattern / pattern.diagonal().mean()
        added = model_error * max(np.mean((self.matrix @ voltages) ** 2) - noise_variance, 0.0)
        if model_error and len(self.faint) >= _FEWEST_FAINT:
            rows = self.faint @ self.matrix.T
            expected = noise_variance * np.sum(rows @ shape * rows) / len(rows)
            added += max(np.mean((self.faint @ voltages) ** 2) - expected, 0.0)
        variance = float(noise_variance + added)
        if pattern is None:
            return allowing, variance or None
        share = added / variance if added else 0.0
        return allowing.whitened((1 - share) * shape + share * np.eye(len(shape))), variance

    def whitened(self, covariance: Array) -> Self:
        """The sensors in which noise of this `covariance` (sensor, sensor) is white."""
        weights = whitener(covariance)
        return replace(self, matrix=weights @ self.matrix, gain=weights @ self.gain)

    def problem(
        self,
        voltages: Array,
        noise_variance: float | None,
        times_s: Array | None = None,
        baseline: Array | None = None,
    ) -> Problem:
        """From `voltages` (channel,) or (channel, column), in any reference.

        noise_variance: of one sensor, on average, which whitening leaves as it is.
        times_s, baseline (channel, sample): if the columns are samples in time.
        """
        columns = voltages.reshape(len(voltages), -1)
        return Problem(
            self.gain,
            # Unlike BLAS, this rounds alike wherever the arrays lie, so cache keys repeat.
            np.einsum("sc,ct->st", self.matrix, columns),
            self.grid.points_mm,
            self.grid.neighbours,
            n_orient=self.gain.shape[1] // len(self.grid.points_mm),
            noise_variance=noise_variance,
            model_error=self.model_error,
            channels=self.cap.names if self.cap else (),
            electrodes_mm=self.cap.positions_mm if self.cap else None,
            projection=self.matrix,
            times_s=times_s,
            baseline=None if baseline is None else np.einsum("sc,ct->st", self.matrix, baseline),
        )


def sensors_of(
    gain: Array,
    grid: Grid,
    span: Array | None = None,
    removed: Array | None = None,
    cap: Cap | None = None,
) -> Sensors:
    """The directions that are free of the reference, that the data have, and that a source reaches.

    gain: (channel, point * n_orient), in any reference.
    span: orthonormal rows (rank, channel) that span the data, if these lack some directions.
    removed: (n, channel), scalp patterns that were or are to be taken out of the data, such as a
        projector's. Sensors are blind to them, so it does not matter how much of them is left.
    cap: the channels' electrodes, which methods are told of.
    """
    basis = _reference_free(len(gain), span)
    if removed is not None and len(removed):
        basis = _blind_to(removed, basis)
    # No source tells two electrodes in one place apart.
    powers, axes = np.linalg.eigh(basis @ (gain @ gain.T) @ basis.T)
    reached = powers > _FAINTEST_POWER * powers[-1]
    faint = axes[:, reached & (powers < _FAINT * powers.mean())].T @ basis
    if not reached.all():
        basis = axes[:, reached].T @ basis
    return Sensors(basis, basis @ gain, grid, faint, cap)


def whitener(covariance: Array) -> Array:
    """The symmetric matrix that makes such noise white and keeps its mean variance."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.mean() / variances)) @ axes.T


def _reference_free(n_channels: int, span: Array | None) -> Array:
    """Orthonormal rows that span the data once they are average-referenced."""
    if span is None:
        return helmert(n_channels)
    referenced = span - span.mean(axis=1, keepdims=True)
    _, lengths, directions = np.linalg.svd(referenced, full_matrices=False)
    return directions[lengths > _SHORTEST_DIRECTION]


def _blind_to(patterns: Array, basis: Array) -> Array:
    """The part of `basis` that is orthogonal to each of `patterns` (n, channel)."""
    directions, lengths, _ = np.linalg.svd(patterns.T, full_matrices=False)
    independent = directions[:, lengths > 1e-6 * lengths[0]]
    axes, seen, _ = np.linalg.svd(basis @ independent)
    return axes[:, np.sum(seen > _SHORTEST_DIRECTION) :].T @ basis
