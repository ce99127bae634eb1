"""Linear estimates j = R K' (K R K' + lambda I)⁻¹ v, for a prior covariance R of small blocks."""

from dataclasses import dataclass, replace

import numpy as np

from eegbench.core.memo import memoised
from eegbench.core.records import Array, Problem
from eegbench.inverse.methods.blocks import (
    flat,
    gram_roots,
    grams,
    point_blocks,
    sensitivities,
    transformed,
)
from eegbench.inverse.methods.gains import whole_gain
from eegbench.inverse.penalised.operators import factorise, laplacian
from eegbench.inverse.selection import Path

CUSTOMARY_LAMBDA = 1 / 9
"""The usual regularisation of an evoked response: that of an amplitude SNR of 3."""

_MOST_ITERATIONS, _MIXED = 100, 4
_TOLERANCE, _FAINT = 1e-4, 0.005


@dataclass(frozen=True, eq=False)
class Kernel:
    """K R K' = modes diag(variances) modes', with R scaled so that the variances average 1.

    Lambda then has no unit: it is MNE's `lambda2`.

    gain: K by point, (n_points, n_orient, n_sensors). weighted: R K', likewise.
    converged: False if the iteration for R stopped at its cap.
    """

    gain: Array
    weighted: Array
    variances: Array
    modes: Array
    converged: bool = True

    def whitener(self, lam: float) -> Array:
        """T, with T T' = (K R K' + lambda I)⁻¹."""
        return self.modes / np.sqrt(self.variances + lam)

    def precision(self, lam: float) -> Array:
        return self.modes / (self.variances + lam) @ self.modes.T

    def currents(self, lam: float, data: Array) -> Array:
        """j for each column of data."""
        return flat(self.weighted) @ (self.precision(lam) @ data)

    def path(self, data: Array, lambdas: Array) -> Path:
        """The fit to one column of data at each lambda."""
        inverses = 1 / (self.variances + lambdas[:, None])
        squares = (data @ self.modes * inverses) ** 2
        return Path(
            lambdas**2 * squares.sum(axis=1), inverses @ self.variances, squares @ self.variances
        )


def depth_kernel(problem: Problem, depth: float) -> Kernel:
    """R_i = |K_i|^(-2 depth) I. Orientations share a weight, so the axes do not matter."""
    return _seen(_depth_kernel(whole_gain(problem), problem.n_orient, depth), problem)


def eloreta_kernel(problem: Problem, lam: float = CUSTOMARY_LAMBDA) -> Kernel:
    """The fixed point of R_i = (K_i' (K R K' + lambda I)⁻¹ K_i)^(-1/2) (Pascual-Marqui, 2007)."""
    start = _customary_eloreta(whole_gain(problem), problem.n_orient)
    return _seen(start if lam == CUSTOMARY_LAMBDA else _reweighted(start.gain, start, lam), problem)


def smooth_kernel(problem: Problem, depth: float) -> Kernel:
    """LORETA's."""
    whole = _smooth_kernel(whole_gain(problem), problem.neighbours, problem.n_orient, depth)
    return _seen(whole, problem)


def smooth_prior(
    gain: Array, neighbours: Array, n_orient: int, depth: float, labels: Array | None = None
) -> Array:
    """R K' by point for R = (W L' L W)⁻¹, with the Laplacian L and depth weights W.

    labels: each point's region. With them, a region's currents fall to zero at its border.
    """
    weights = sensitivities(gain, n_orient)[:, None] ** depth
    L = laplacian(neighbours, len(weights)).tocoo()
    if labels is not None:
        L.data = L.data * (labels[L.row] == labels[L.col])
        L.eliminate_zeros()
    factors = factorise(L)
    blocks = point_blocks(gain, n_orient)
    halfway = factors.solve(blocks.reshape(len(blocks), -1) / weights, trans="T")
    return (factors.solve(halfway) / weights).reshape(blocks.shape)


def _seen(whole: Kernel, problem: Problem) -> Kernel:
    """The same prior for the sensors that a removal has left."""
    if problem.hidden_gain is None:
        return whole
    gain, weighted = (it[..., : len(problem.gain)].copy() for it in (whole.gain, whole.weighted))
    return replace(_kernel(gain, weighted), converged=whole.converged)


@memoised
def _depth_kernel(gain: Array, n_orient: int, depth: float) -> Kernel:
    blocks = point_blocks(gain, n_orient)
    return _kernel(blocks, blocks / sensitivities(gain, n_orient)[:, None, None] ** (2 * depth))


@memoised
def _smooth_kernel(gain: Array, neighbours: Array, n_orient: int, depth: float) -> Kernel:
    return _kernel(point_blocks(gain, n_orient), smooth_prior(gain, neighbours, n_orient, depth))


@memoised
def _customary_eloreta(gain: Array, n_orient: int) -> Kernel:
    blocks = point_blocks(gain, n_orient)
    halfway = blocks / np.sqrt(sensitivities(gain, n_orient))[:, None, None]
    return _reweighted(blocks, _kernel(halfway, halfway), CUSTOMARY_LAMBDA)


def _reweighted(blocks: Array, start: Kernel, lam: float) -> Kernel:
    """Each guess at K R K' is the mix of the last results that changes least (Anderson, 1965).

    Modes far below lambda, as most of a dense cap's are, are whitened alike under any R. So they
    keep the whitener of `start`, and only the others are iterated.
    """
    faint, first = start.variances < _FAINT * min(lam, 1), start.whitener(lam)
    settled = grams(transformed(blocks, first[:, faint]))
    gain, strong = transformed(blocks, start.modes[:, ~faint]), start.variances[~faint]
    covariance, scales, results, changes = np.diag(strong), (strong + lam) ** -0.5, [], []
    for _ in range(_MOST_ITERATIONS):
        variances, modes = np.linalg.eigh(covariance)
        whitener = modes / np.sqrt(np.maximum(variances, 0) + lam)
        prior = gram_roots(grams(transformed(gain, whitener)) + settled)
        result = flat(gain).T @ flat(prior @ gain)
        results.append(result * strong.sum() / np.trace(result))
        # R is a function of the whitener, so it has settled once the old one still whitens.
        change = results[-1] - covariance
        if converged := abs(np.linalg.eigvalsh(whitener.T @ change @ whitener)).max() < _TOLERANCE:
            break
        changes.append((scales * change * scales[:, None]).ravel())
        recent = np.array(changes[-_MIXED:])
        shares = np.linalg.lstsq(recent @ recent.T, np.ones(len(recent)))[0]
        covariance = np.tensordot(shares / shares.sum(), results[-_MIXED:], 1)
    return replace(_kernel(blocks, prior @ blocks), converged=bool(converged))


def _kernel(gain: Array, weighted: Array) -> Kernel:
    """It scales `weighted` in place."""
    variances, modes = np.linalg.eigh(flat(gain).T @ flat(weighted))
    weighted /= (scale := variances.mean())
    return Kernel(gain, weighted, np.maximum(variances / scale, 0), modes)
