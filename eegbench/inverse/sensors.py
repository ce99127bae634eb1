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
# What a removal leaves of an artefact, over the signal's power times the lead field's hidden share.
_LEFTOVER = 1.0


@dataclass(frozen=True, eq=False)
class Sensors:
    """A linear map that acts alike on voltages and on the lead field.

    matrix: (sensor, channel). Its rows are orthonormal until it is whitened.
    gain: (sensor, point * n_orient), of full row rank. Problems share it, so reuse a `Sensors`.
    faint: (n, channel), orthonormal directions that sources hardly reach.
    hidden: (n, channel), orthonormal directions that were removed from the data, if any were.
    hidden_gain, noise_share: as in `Problem`.
    """

    matrix: Array
    gain: Array
    grid: Grid
    faint: Array
    cap: Cap | None = None
    model_error: float = 0.0
    hidden: Array | None = None
    hidden_gain: Array | None = None
    noise_share: Array | None = None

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
        source explains it. If components were removed, the noise also grows on their channels.
        With a `model_error` of 0, nothing is added.

        voltages: (channel,) or (channel, time), which hold noise of `noise_variance` a sensor.
            If that is unknown, the model's error stands alone.
        pattern: (sensor, sensor), the noise's covariance at any scale. Without it the noise is
            taken as white.
        Returns the sensors, and the `noise_variance` for their `problem`.
        """
        noise_variance, identity = noise_variance or 0.0, np.eye(len(self.matrix))
        shape = identity if pattern is None else pattern / pattern.diagonal().mean()
        if not model_error:
            return self if pattern is None else self.whitened(shape), noise_variance or None
        power = max(np.mean((self.matrix @ voltages) ** 2) - noise_variance, 0.0)
        noise, added = noise_variance * shape + power * self._leftover(), model_error * power
        if len(self.faint) >= _FEWEST_FAINT:
            rows = self.faint @ self.matrix.T
            expected = np.sum(rows @ noise * rows) / len(rows)
            added += max(np.mean((self.faint @ voltages) ** 2) - expected, 0.0)
        covariance = noise + added * identity
        variance, allowing = float(covariance.diagonal().mean()), self
        if not variance:
            return replace(self, model_error=model_error), None
        if pattern is not None or self.hidden is not None:
            allowing, weights = self.whitened(covariance), whitener(covariance)
            noise = weights @ noise @ weights
        return replace(allowing, model_error=model_error, noise_share=noise / variance), variance

    def whitened(self, covariance: Array) -> Self:
        """The sensors in which noise of this `covariance` (sensor, sensor) is white."""
        weights = whitener(covariance)
        gain, hidden_gain = weights @ self.gain, self.hidden_gain
        if hidden_gain is not None:  # Its noise is unknown, so it keeps its share of the whole.
            hidden_gain = hidden_gain * (np.linalg.norm(gain) / np.linalg.norm(self.gain))
        return replace(self, matrix=weights @ self.matrix, gain=gain, hidden_gain=hidden_gain)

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
            hidden_gain=self.hidden_gain,
            noise_share=self.noise_share,
        )

    def _leftover(self) -> Array:
        """The covariance of what a removal leaves of its artefacts, for a signal of power 1.

        No map describes every blink exactly. It errs most on the channels where it is large.
        """
        if self.hidden is None or self.hidden_gain is None:
            return np.zeros((len(self.matrix),) * 2)
        powers = np.sum(self.hidden_gain @ self.hidden_gain.T @ self.hidden * self.hidden, axis=0)
        whole = np.vdot(self.gain, self.gain) + powers.sum()
        return _LEFTOVER * len(self.matrix) / whole * (self.matrix * powers) @ self.matrix.T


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
    hidden = _blind_to(basis, helmert(len(gain))) if 0 < len(basis) < len(gain) - 1 else None
    hidden_gain = None if hidden is None else hidden @ gain
    # No source tells two electrodes in one place apart.
    powers, axes = np.linalg.eigh(basis @ (gain @ gain.T) @ basis.T)
    reached = powers > _FAINTEST_POWER * powers[-1]
    faint = axes[:, reached & (powers < _FAINT * powers.mean())].T @ basis
    if not reached.all():
        basis = axes[:, reached].T @ basis
    return Sensors(basis, basis @ gain, grid, faint, cap, hidden=hidden, hidden_gain=hidden_gain)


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
