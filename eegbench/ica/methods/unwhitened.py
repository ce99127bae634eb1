"""Cumulant methods that do not force their outputs to be white, so Gaussian noise cannot bias them.

Both hold their rows in the coordinates of white data. That keeps single precision safe and does
not change the iterates, since a relative update W <- M W is the same in any coordinates.
"""

from typing import Annotated

import numpy as np
import scipy
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decomposition
from eegbench.electrodes.caps import unit_vectors
from eegbench.ica.numerics.blocks import Blocks
from eegbench.ica.numerics.cumulants import Cumulants
from eegbench.ica.numerics.whitening import eigenvectors, sphering

_ERICA = (
    "Cruces S, Castedo L, Cichocki A (2002). Robust blind source separation using cumulants. "
    "Neurocomputing 49:87-117."
)
_EEA = (
    "Akuzawa T (2000). Extended quasi-Newton method for the ICA. Proceedings of the International "
    "Workshop on Independent Component Analysis and Blind Signal Separation, 521-525."
)

_STEP_DECAY_INTERVAL = 50
# Neither method converges on EEG in fewer.
_FEWEST_STEPS = 50
# The condition number of standardised outputs; it is under 10 in a sound decomposition of EEG.
_MERGED = 1e3


@decomposition("erica", citation=_ERICA)
def erica(
    recording: Recording,
    rng: np.random.Generator,
    *,
    step: Annotated[float, Field(gt=0, lt=1)] = 0.9,
    tolerance: PositiveFloat = 1e-5,
    max_iterations: PositiveInt = 1000,
) -> Unmixing:
    """Equivariant robust ICA: drive the cross-cumulants cum(y_i, y_j, y_j, y_j) to zero.

    It starts from the channels themselves, and its outputs have a fourth cumulant of 1 or -1.
    It stops when the mean error of those equations is under `tolerance`.
    """
    n = len(recording.data)
    sphere = sphering(recording.data)
    cumulants = Cumulants(Blocks(sphere, recording.data), min(max_iterations, _FEWEST_STEPS))
    rows = np.linalg.inv(sphere)
    # The original starts from the data in whatever unit they have. We make their mean power 1.
    rows /= np.sqrt(np.vdot(rows, rows) / n)
    for done in range(max_iterations):
        cross = rows @ cumulants.cubic(rows).T
        G = cross * np.sign(np.diag(cross))
        error = G - np.eye(n)
        if np.abs(error).sum() < tolerance * max(n * (n - 1), 1):
            return Unmixing(rows @ sphere, True, done)
        eta = step / (1 + (done + 1) // _STEP_DECAY_INTERVAL / 2)
        rows -= min(eta / (1 + eta * np.linalg.norm(G, 1)), eta / 2) * error @ rows
    return Unmixing(rows @ sphere, False, max_iterations)


@decomposition("eea", citation=_EEA)
def extreme_event_analysis(
    recording: Recording,
    rng: np.random.Generator,
    *,
    kurtosis_floor: NonNegativeFloat = 1e-4,
    max_condition: Annotated[float, Field(gt=1)] = 1000,
    tolerance: PositiveFloat = 5e-6,
    max_iterations: PositiveInt = 1000,
) -> Unmixing:
    """Extreme event analysis: Newton steps on the fourth-order cross-cumulants of each pair.

    Channels are scaled to a fourth cumulant of 1 or -1; on them the rows start as principal axes
    and keep unit length. Sources with under `kurtosis_floor` of the largest cumulant are not
    resolved. `max_condition` bounds each pair's Hessian, and `tolerance` the mean step.
    """
    n = len(recording.data)
    sphere = sphering(recording.data)
    cumulants = Cumulants(Blocks(sphere, recording.data), min(max_iterations, _FEWEST_STEPS))
    channels = unit_vectors(np.linalg.inv(sphere))
    channels /= np.abs(np.vecdot(cumulants.cubic(channels), channels))[:, None] ** 0.25
    rows = start = eigenvectors(channels @ channels.T)[1][::-1]
    pace = 1.0
    for done in range(1, max_iterations + 1):
        cubes, squares = cumulants.pairwise(rows @ channels)
        delta = _pair_steps(cubes, squares, kurtosis_floor, max_condition)
        with np.errstate(all="ignore"):
            rows = unit_vectors(scipy.linalg.expm(pace * delta) @ rows)
        # On drifting EEG the full steps can merge the outputs, from which the original never
        # recovers. We then start again at half the pace.
        if not np.isfinite(rows).all() or np.linalg.cond(unit_vectors(rows @ channels)) > _MERGED:
            rows, pace = start, pace / 2
            continue
        sizes = np.sqrt(np.abs(np.diag(cubes)))
        if np.sqrt(np.sum(delta**2 * sizes) / sizes.mean()) <= tolerance * n * (n - 1):
            return Unmixing(rows @ channels @ sphere, True, done)
    return Unmixing(rows @ channels @ sphere, False, max_iterations)


def _pair_steps(Q: Array, S: Array, kurtosis_floor: float, max_condition: float) -> Array:
    """Akuzawa's step: how much of y_j to add to y_i, for all pairs at once.

    With Q_ij = cum(y_i, y_i, y_i, y_j) and S_ij = cum(y_i, y_i, y_j, y_j), a pair minimises
    Q_ij^2 + Q_ji^2 + S_ij^2, each term freed of scale by the outputs' own cumulants. Entry
    (i, j) of an array below belongs to the unknown (i, j), and its transpose to the partner.
    """
    own = np.diag(Q)
    floored = own + np.sign(own) * kurtosis_floor * np.abs(own).max()
    k_j = np.broadcast_to(floored, Q.shape)
    # The Jacobian of (Q_ij, Q_ji, S_ij). Akuzawa damps its exact 3 S to 2 S.
    jacobian = np.array([2 * S, k_j, 2 * Q.T])
    partner = np.array([k_j.T, 2 * S, 2 * Q])
    first, second, third = residuals = _scale_weights(floored) * np.array([Q, Q.T, S])
    gradient = (jacobian * residuals).sum(axis=0)

    weighted = _scale_weights(own) * jacobian
    diagonal, coupling = (weighted * jacobian).sum(axis=0), (weighted * partner).sum(axis=0)
    # The residuals' own curvature joins in wherever the Hessian stays positive definite.
    full_diagonal = diagonal + 6 * Q.T * first + 2 * k_j * third
    full_coupling = coupling + 5 * (Q * first + Q.T * second) + 6 * S * third
    convex = (full_diagonal > 0) & (full_diagonal * full_diagonal.T > full_coupling**2)
    diagonal = np.where(convex, full_diagonal, diagonal)
    coupling = np.where(convex, full_coupling, coupling)

    middle, radius = (diagonal + diagonal.T) / 2, np.hypot((diagonal - diagonal.T) / 2, coupling)
    ill_conditioned = middle + radius > max_condition * (middle - radius)
    diagonal += ill_conditioned * 2 * radius / (max_condition - 1)
    determinant = diagonal * diagonal.T - coupling**2
    np.fill_diagonal(determinant, np.inf)
    steps = (coupling * gradient.T - diagonal.T * gradient) / determinant
    # Pairs whose cumulants lie decades apart move more slowly.
    decades = np.log10(np.abs(own))
    return steps / np.maximum(np.ceil(2 * np.abs(decades[:, None] - decades)), 1)


def _scale_weights(own: Array) -> Array:
    """What makes the squares of Q_ij, Q_ji and S_ij independent of the outputs' scales."""
    root = np.sqrt(np.abs(own))
    cubic = np.outer(root**3, root)
    return 1 / np.array([cubic, cubic.T, np.outer(root, root) ** 2])
