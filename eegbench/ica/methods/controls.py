"""Linear decompositions that do not seek independence: what an ICA has to beat."""

import math

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decomposition
from eegbench.engine.kernels import kernel
from eegbench.ica.methods.infomax import INFOMAX_CITATION
from eegbench.ica.numerics.diagonaliser import turn
from eegbench.ica.numerics.whitening import principal_whitening, sphering, stretches

_PROMAX = (
    "Hendrickson AE, White PO (1964). A quick method for rotation to oblique simple "
    "structure. British Journal of Statistical Psychology 17:65-70."
)


@decomposition("pca", control=True)
def pca(recording: Recording, rng: np.random.Generator) -> Unmixing:
    """Principal components, by falling variance.

    Each has a unit sum of squares, as in EEGLAB's runpca.
    """
    return Unmixing(principal_whitening(recording.data) / math.sqrt(recording.data.shape[1]))


@decomposition("sphering", citation=INFOMAX_CITATION, control=True)
def symmetric_sphering(recording: Recording, rng: np.random.Generator) -> Unmixing:
    """Symmetric whitening, the point from which Infomax starts.

    Each output stays as near to its own channel as whiteness allows, and has a standard
    deviation of 2. Its maps look dipolar although it separates nothing.
    """
    n_times = recording.data.shape[1]
    return Unmixing(2 * math.sqrt((n_times - 1) / n_times) * sphering(recording.data))


@decomposition("promax", citation=_PROMAX, control=True)
def promax(
    recording: Recording,
    rng: np.random.Generator,
    *,
    power: PositiveInt = 4,
    oblique_steps: NonNegativeInt = 5,
    tolerance: PositiveFloat = 1e-4,
    max_iterations: PositiveInt = 50,
) -> Unmixing:
    """Varimax, then oblique rotation, of the unwhitened time courses (EEGLAB's promax).

    Varimax stops when two sweeps running gain less than the share `tolerance`. Each oblique step
    regresses the signed `power` of the outputs on the outputs. That pushes them together, so
    the matrix is nearly singular and its maps look alike.
    """
    data = recording.data
    peak = float(max(data.max(), -data.min()))
    varimax = _varimax(np.divide(data, peak, order="C"), tolerance, max_iterations)
    # Regressing on white data gives the same fit as on the outputs, which grow collinear.
    whitening = peak * principal_whitening(data)
    matrix = varimax.matrix
    for _ in range(oblique_steps):
        targets = np.zeros(matrix.shape)
        for stretch in stretches(data):
            y = (matrix / peak) @ stretch
            targets += math.prod([np.abs(y)] * (power - 1), start=y) @ stretch.T
        fitted = targets @ (whitening.T / peak) @ whitening
        coefficients = np.linalg.solve(matrix.T, fitted.T).T
        matrix = fitted / np.linalg.norm(coefficients, axis=1, keepdims=True)
    return Unmixing(matrix, varimax.converged, varimax.iterations)


def _varimax(outputs: Array, tolerance: float, max_sweeps: int) -> Unmixing:
    """Rotate `outputs` in place to maximise the summed variances of their squares."""
    rotation = np.eye(len(outputs))
    criterion, idle = _varimax_criterion(outputs), 0
    for sweep in range(1, max_sweeps + 1):
        _varimax_sweep(outputs, rotation, tolerance)
        previous, criterion = criterion, _varimax_criterion(outputs)
        idle = idle + 1 if criterion - previous < tolerance * criterion else 0
        if idle == 2:
            return Unmixing(rotation, True, sweep)
    return Unmixing(rotation, False, max_sweeps)


def _varimax_criterion(outputs: Array) -> float:
    return float(sum(np.var(np.square(row, dtype=np.float64)) for row in outputs))


@kernel(fastmath=True)
def _varimax_sweep(outputs: Array, rotation: Array, tolerance: float) -> None:
    n, n_times = outputs.shape
    for p in range(n - 1):
        for q in range(p + 1, n):
            sum_a = sum_b = cross = contrast = 0.0
            for t in range(n_times):
                a = outputs[p, t] ** 2 - outputs[q, t] ** 2
                b = 2 * outputs[p, t] * outputs[q, t]
                sum_a += a
                sum_b += b
                cross += a * b
                contrast += a * a - b * b
            cross = 2 * (cross - sum_a * sum_b / n_times)
            contrast -= (sum_a**2 - sum_b**2) / n_times
            if abs(cross) <= tolerance * abs(contrast):
                continue
            angle = math.atan2(cross, contrast) / 4
            turn(outputs, p, q, math.cos(angle), math.sin(angle))
            turn(rotation, p, q, math.cos(angle), math.sin(angle))
