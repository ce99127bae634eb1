"""Controlled-support imaging: between minimum norm and minimum support."""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field, PositiveInt
from scipy.optimize import brentq

from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods.blocks import flat, squared_norms, transformed
from eegbench.inverse.methods.gains import depth_weights, gain_blocks
from eegbench.inverse.methods.signals import no_sources, on_the_grid, signal_of

Share = Annotated[float, Field(ge=0, le=1)]

_DROPPED = 1e-3
_TOLERANCE = 1e-4
_LAMBDAS = (1e-8, 1e2)


@inverse_method(
    "csmeg",
    citation="Nagarajan, S. S., Portniaguine, O., Hwang, D., Johnson, C. and Sekihara, K. (2006). "
    "Controlled Support MEG imaging. NeuroImage, 33, 878-885.",
    inferred="The paper could not be read. The scale that joins the stabiliser's two terms, the "
    "default `support`, and one support for all samples of a window are ours.",
    temporal=True,
    tuning={"support": (0.5, 0.8, 0.9, 0.97)},
)
def controlled_support(
    problem: Problem, rng: Generator, *, support: Share = 0.8, max_iterations: PositiveInt = 2000
) -> Estimate:
    """CSMEG: the number of active points plus their minimum norm (Nagarajan et al., 2006).

    With m a point's amplitude times its sensitivity, over the largest such product, the stabiliser
    is the sum of (1 - `support`) [m > 0] + `support` m². So 0 gives a few points and 1 a weighted
    minimum norm. It is solved by reweighting, each time at the lambda that fits to the noise.
    """
    if (signal := signal_of(problem)) is None:
        return Estimate(no_sources(problem))
    scales = 1 / depth_weights(problem, 1)
    blocks = gain_blocks(problem) * scales[:, None, None]
    points, variances = np.arange(len(blocks)), np.ones(len(blocks))
    noise = signal.residual_fraction()
    for remaining in range(max_iterations - 1, -1, -1):
        weighted = blocks * variances[:, None, None]
        precision, lam = _to_the_noise(flat(blocks).T @ flat(weighted), signal.maps, noise)
        squares = squared_norms(transformed(weighted, precision @ signal.maps))
        squares = np.maximum(squares / squares.max(), np.finfo(float).eps)
        updated = squares / (1 - support + support * squares)
        converged = np.abs(updated - variances).max() < _TOLERANCE
        if converged or not remaining:
            break
        kept = updated > _DROPPED**2
        points, variances, blocks = points[kept], updated[kept], blocks[kept]
    filters = transformed(weighted, precision) * scales[points, None, None]
    sources = on_the_grid(points, transformed(filters, problem.data), problem)
    return Estimate(sources, lam=lam, converged=bool(converged))


def _to_the_noise(covariance: Array, maps: Array, noise: float) -> tuple[Array, float]:
    """(C + lambda mean(C) I)⁻¹ and lambda, at which `noise` of the maps' power is left over."""
    variances, modes = np.linalg.eigh(covariance)
    scale = variances.mean()
    variances = np.maximum(variances / scale, 0)
    powers = np.sum((modes.T @ maps) ** 2, axis=1) / np.sum(maps**2)

    def excess(log_lam: float) -> float:
        return float(powers @ (1 + variances / np.exp(log_lam)) ** -2 - noise)

    low, high = np.log(_LAMBDAS)
    root = low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high)
    lam = float(np.exp(root))
    return modes / (scale * (variances + lam)) @ modes.T, lam
