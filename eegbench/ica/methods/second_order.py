"""Methods on lagged covariances alone. They need sources that differ in their time structure."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from eegbench.core.errors import InputError
from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decomposition
from eegbench.ica.numerics.diagonaliser import diagonalise, pack
from eegbench.ica.numerics.lagged import (
    Lags,
    autocovariances,
    default_lags,
    lag_values,
    lagged_covariances,
    lagged_spans,
    longest_segment,
)
from eegbench.ica.numerics.whitening import eigenvectors, principal_whitening, stretches

_SOBI = (
    "Belouchrani A, Abed-Meraim K, Cardoso JF, Moulines E (1997). A blind source separation "
    "technique using second-order statistics. IEEE Transactions on Signal Processing 45:434-444."
)
_SOBIRO = (
    "Belouchrani A, Cichocki A (2000). Robust whitening procedure in blind source separation "
    "context. Electronics Letters 36:2050-2053."
)
_AMUSE = (
    "Tong L, Liu RW, Soon VC, Huang YF (1991). Indeterminacy and identifiability of blind "
    "identification. IEEE Transactions on Circuits and Systems 38:499-509."
)
_ICAMS = (
    "Molgedey L, Schuster HG (1994). Separation of a mixture of independent signals using time "
    "delayed correlations. Physical Review Letters 72:3634."
)

_SOBI_LAGS = 100


@decomposition("sobi", citation=_SOBI)
def sobi(
    recording: Recording,
    rng: np.random.Generator,
    *,
    lags: Lags | None = None,
    tolerance: PositiveFloat = 0.01,
    max_iterations: PositiveInt = 1000,
) -> Unmixing:
    """Jointly diagonalise the lagged covariances of white data (EEGLAB's sobi).

    Sources must differ in spectrum. By default there are 100 lags, up to a third of an epoch.
    An iteration is a Jacobi sweep, and it stops when no angle exceeds tolerance / sqrt(n_times).
    Each output has a unit sum of squares.
    """
    whitening = principal_whitening(recording.data)
    result = _diagonalise_lags(recording, whitening, lags, tolerance, max_iterations)
    return replace(result, matrix=result.matrix / np.sqrt(recording.data.shape[1]))


@decomposition("sobiro", citation=_SOBIRO)
def robust_sobi(
    recording: Recording,
    rng: np.random.Generator,
    *,
    lags: Lags | None = None,
    tolerance: PositiveFloat = 0.01,
    max_iterations: PositiveInt = 1000,
) -> Unmixing:
    """SOBI whitened by the covariance at lag 1, which white noise does not bias (acsobiro).

    The parameters are those of sobi.
    """
    (covariance,) = lagged_covariances(recording, lag_values(recording, 1))
    _, strengths, axes = np.linalg.svd(covariance)
    whitening = axes / np.sqrt(strengths)[:, None]
    return _diagonalise_lags(recording, whitening, lags, tolerance, max_iterations)


@decomposition("amuse", citation=_AMUSE)
def amuse(recording: Recording, rng: np.random.Generator, *, lag: PositiveInt = 1) -> Unmixing:
    """Diagonalise one lagged covariance of white data.

    Sources must differ in autocorrelation at `lag` samples.
    """
    return Unmixing(_diagonalise_sum(recording, principal_whitening(recording.data), [lag]))


@decomposition(
    "evd",
    citation="Cichocki A, Amari S (2002). Adaptive Blind Signal and Image Processing. Wiley.",
    inferred="ICALAB's program is published only in compiled form. The ten lags and their equal "
    "weights are ours.",
)
def evd(recording: Recording, rng: np.random.Generator, *, lags: Lags = 10) -> Unmixing:
    """Diagonalise the sum of several lagged covariances of white data."""
    return Unmixing(_diagonalise_sum(recording, principal_whitening(recording.data), lags))


@decomposition("icams", citation=_ICAMS)
def molgedey_schuster(
    recording: Recording,
    rng: np.random.Generator,
    *,
    max_lag: PositiveInt | None = None,
    max_iterations: PositiveInt = 11,
) -> Unmixing:
    """AMUSE at the lag where the sources' autocorrelations are most evenly spread (icaMS).

    From lag 1, it solves and chooses again until the lag stays the same. Lags run up to
    `max_lag`, by default half the longest epoch or continuous piece.
    """
    reach = int(lag_values(recording, [max_lag or max(longest_segment(recording) // 2, 1)])[0])
    whitening = principal_whitening(recording.data)
    lag = 1
    solved: dict[int, tuple[Array, int]] = {}  # The choice often cycles between a few lags.
    for done in range(1, max_iterations + 1):
        if lag not in solved:
            matrix = _diagonalise_sum(recording, whitening, [lag])
            solved[lag] = matrix, _most_even_lag(autocovariances(recording, matrix, reach))
        matrix, chosen = solved[lag]
        if chosen == lag:
            return Unmixing(matrix, True, done)
        lag = chosen
    return Unmixing(matrix, False, max_iterations)


@decomposition(
    "sons",
    citation="Choi S, Cichocki A, Belouchrani A (2002). Second order nonstationary source "
    "separation. Journal of VLSI Signal Processing. doi:10.1023/A:1016319502849.",
    inferred="ICALAB's program could not be read. The method follows its authors' description; "
    "the lags and the window are ours.",
)
def sons(
    recording: Recording,
    rng: np.random.Generator,
    *,
    lag: PositiveInt = 1,
    window: Annotated[int, Field(ge=10)] = 350,
    whitening_lags: Lags = 4,
    tolerance: PositiveFloat = 0.01,
    max_iterations: PositiveInt = 1000,
) -> Unmixing:
    """Jointly diagonalise the lagged covariances of consecutive windows.

    Sources must differ in how their power changes, or in autocorrelation. Each epoch or
    continuous piece is cut into equal windows of about `window` samples. The data are whitened
    by the sum of their covariances at `whitening_lags`, or as usual if that sum is not positive
    definite. `tolerance` and `max_iterations` are as in sobi.
    """
    lag_values(recording, [lag])
    if 2 * lag > window:
        raise InputError(
            f"A window of {window} samples is too short for a lag of {lag}. Use {2 * lag} or more."
        )
    whitening = principal_whitening(recording.data)
    summed = lagged_covariances(recording, lag_values(recording, whitening_lags)).sum(axis=0)
    strengths, axes = eigenvectors(summed)
    if strengths[-1] > 0:
        whitening = axes / np.sqrt(strengths)[:, None]
    matrices = _window_covariances(recording, whitening, lag, window)
    packed = np.hstack([pack((matrix + matrix.T)[None]) for matrix in matrices])
    return diagonalise(packed, recording.data.shape[1], tolerance, max_iterations).after(whitening)


def _diagonalise_lags(
    recording: Recording, whitening: Array, lags: Lags | None, tolerance: float, max_sweeps: int
) -> Unmixing:
    values = lag_values(recording, lags or default_lags(recording, _SOBI_LAGS))
    R = whitening @ lagged_covariances(recording, values) @ whitening.T
    R *= np.linalg.norm(R, axis=(1, 2), keepdims=True)
    n_times = recording.data.shape[1]
    rotation = diagonalise(pack(R + R.mT), n_times, tolerance, max_sweeps, skew=pack(R - R.mT))
    return rotation.after(whitening)


def _diagonalise_sum(recording: Recording, whitening: Array, lags: Lags) -> Array:
    summed = lagged_covariances(recording, lag_values(recording, lags)).sum(axis=0)
    return eigenvectors(whitening @ summed @ whitening.T)[1] @ whitening


def _most_even_lag(autocorrelations: Array) -> int:
    """The lag, from 1, at which the sorted values lie nearest to equal steps over their range."""
    extent, errors = np.ptp(autocorrelations), []
    for some_lags in stretches(autocorrelations[:, 1:]):
        gaps = np.diff(np.sort(some_lags, axis=0), axis=0) / extent
        errors.append(np.abs(gaps - 1 / max(len(gaps), 1)).sum(axis=0))
    return 1 + int(np.concatenate(errors).argmin())


def _window_covariances(
    recording: Recording, whitening: Array, lag: int, window: int
) -> Iterator[Array]:
    """Weighted by the root of their counts, so that a short window's noise counts no more."""
    for earlier, later in lagged_spans(recording, lag):
        segment = recording.data[:, earlier.start : later.stop]
        for piece in np.array_split(segment, max(round(segment.shape[1] / window), 1), axis=1):
            z = whitening @ piece
            yield z[:, lag:] @ z[:, :-lag].T / np.sqrt(z.shape[1] - lag)
