"""Weighted minimum norm, its two standardised maps, and eLORETA."""

import numpy as np
from numpy.random import Generator

from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse import selection
from eegbench.inverse.methods.blocks import flat, gram_roots, grams, reciprocal, transformed
from eegbench.inverse.methods.gains import DEPTHS, Depth, with_hidden
from eegbench.inverse.methods.kernels import CUSTOMARY_LAMBDA, Kernel, depth_kernel, eloreta_kernel
from eegbench.inverse.methods.signals import tuning_column
from eegbench.inverse.selection import Edge, Lambda, Rule

# The grid of lambda starts at this multiple of the largest variance.
_HEADROOM = 10.0


@inverse_method(
    "wmne",
    citation="Lin, F.-H., Witzel, T., Ahlfors, S. P., Stufflebeam, S. M., Belliveau, J. W. and "
    "Hämäläinen, M. S. (2006). Assessing and improving the spatial accuracy in MEG source "
    "localization by depth-weighted minimum-norm estimates. NeuroImage, 31, 160-171.",
    tuning=DEPTHS,
)
def weighted_minimum_norm(
    problem: Problem, rng: Generator, *, depth: Depth = 0.8, rule: Rule = "gcv", lam: Lambda = None
) -> Estimate:
    """Depth-weighted minimum norm (Lin et al., 2006).

    A point's prior variance is the squared norm of its gain to the power -`depth`.
    """
    kernel = depth_kernel(problem, depth)
    lam, edge = _choose(problem, kernel, rule, lam)
    return _estimate(problem, kernel, lam, edge, kernel.currents(lam, problem.data))


@inverse_method(
    "dspm",
    citation="Dale, A. M., Liu, A. K., Fischl, B. R., Buckner, R. L., Belliveau, J. W., Lewine, "
    "J. D. and Halgren, E. (2000). Dynamic statistical parametric mapping: combining fMRI and MEG "
    "for high-resolution imaging of cortical activity. Neuron, 26, 55-67.",
    standardised=True,
    tuning=DEPTHS,
)
def dspm(
    problem: Problem, rng: Generator, *, depth: Depth = 0.8, rule: Rule = "gcv", lam: Lambda = None
) -> Estimate:
    """dSPM: minimum norm, each point divided by its response to noise (Dale et al., 2000)."""
    kernel = depth_kernel(problem, depth)
    lam, edge = _choose(problem, kernel, rule, lam)
    filters = transformed(kernel.weighted, kernel.precision(lam))
    filters *= reciprocal(np.sqrt(np.einsum("pos,pos->p", filters, filters)))[:, None, None]
    return _estimate(problem, kernel, lam, edge, flat(filters) @ _in_deviations(problem))


@inverse_method(
    "sloreta",
    citation="Pascual-Marqui, R. D. (2002). Standardized low-resolution brain electromagnetic "
    "tomography (sLORETA): technical details. Methods and Findings in Experimental and Clinical "
    "Pharmacology, 24 (Suppl. D), 5-12.",
    standardised=True,
    tuning=DEPTHS,
)
def sloreta(
    problem: Problem, rng: Generator, *, depth: Depth = 0.0, rule: Rule = "gcv", lam: Lambda = None
) -> Estimate:
    """sLORETA: minimum norm, standardised by each point's 3 x 3 block (Pascual-Marqui, 2002).

    Only the block form puts the maximum of every noiseless dipole at its true place.
    """
    kernel = depth_kernel(problem, depth)
    lam, edge = _choose(problem, kernel, rule, lam)
    whitener = kernel.whitener(lam)
    whitened = transformed(kernel.gain, whitener)
    filters = gram_roots(with_hidden(grams(whitened), problem)) @ whitened
    data = np.sqrt(lam) * whitener.T @ _in_deviations(problem)
    return _estimate(problem, kernel, lam, edge, flat(filters) @ data)


@inverse_method(
    "eloreta",
    citation="Pascual-Marqui, R. D. (2007). Discrete, 3D distributed, linear imaging methods of "
    "electric neuronal activity. Part 1: exact, zero error localization. arXiv:0710.3341.",
    tuning={"lam": (None, 0.01, CUSTOMARY_LAMBDA, 1.0)},
)
def eloreta(
    problem: Problem, rng: Generator, *, rule: Rule = "gcv", lam: Lambda = None
) -> Estimate:
    """eLORETA: minimum norm with weights that localise any dipole exactly (Pascual-Marqui, 2007).

    The rule chooses lambda under the weights for lambda = 1/9. They are then fitted to that choice.
    """
    lam, edge = _choose(problem, eloreta_kernel(problem), rule, lam)
    kernel = eloreta_kernel(problem, lam)
    return _estimate(problem, kernel, lam, edge, kernel.currents(lam, problem.data))


def _choose(problem: Problem, kernel: Kernel, rule: Rule, lam: float | None) -> tuple[float, Edge]:
    selection.check_rule(rule, lam, problem)
    data = tuning_column(problem)
    if lam is not None or data is None:
        return lam or CUSTOMARY_LAMBDA, ""
    lambdas = selection.lambda_grid(_HEADROOM * kernel.variances.max())
    index, edge = selection.choose(rule, kernel.path(data, lambdas), problem)
    return float(lambdas[index]), edge


def _estimate(problem: Problem, kernel: Kernel, lam: float, edge: Edge, sources: Array) -> Estimate:
    fit = kernel.path(problem.data.mean(axis=1), np.array([lam]))
    df = float(fit.df[0])
    gcv = selection.reported_gcv(fit.rss[0], df, len(problem.data))
    return Estimate(sources, lam=lam, gcv=gcv, df=df, edge=edge, converged=kernel.converged)


def _in_deviations(problem: Problem) -> Array:
    """The data in standard deviations of the noise, or in their own unit if that is unknown."""
    return problem.data / np.sqrt(problem.noise_variance or 1.0)
