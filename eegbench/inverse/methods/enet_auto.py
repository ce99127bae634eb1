"""`enet-auto`: an adaptive group elastic net that chooses its share from the data.

docs/reference/methods.md gives the reasons for each step, and how the constants were set.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods import blocks
from eegbench.inverse.methods.blocks import reciprocal, transformed
from eegbench.inverse.methods.gains import fields_at, gain_blocks, with_hidden
from eegbench.inverse.methods.kernels import eloreta_kernel
from eegbench.inverse.methods.patches import diffusion_step, patch_dictionary
from eegbench.inverse.methods.scans import Candidate, Scan
from eegbench.inverse.methods.signals import Signal, no_sources, signal_of, with_courses
from eegbench.inverse.methods.sparse_bayes import source_covariance
from eegbench.inverse.methods.weighted_net import WeightedNet
from eegbench.inverse.penalised.operators import pieces
from eegbench.inverse.solvers.solution import Solution

Fraction = Annotated[float, Field(gt=0, lt=1)]

# The whitening covariance is eLORETA's, plus these parts of the pilot's and of white noise.
_PILOT = 2.0
_WHITE = 0.3
# Noisy data need more of the last, or the whitening would lift their noise above their signal.
_WHITE_PER_NOISE = 30.0
_THRESHOLD = 0.3
# The threshold rises to this many deviations of the noise, but always leaves the best point.
_NOISE_DEVIATIONS = 4.5
_HIGHEST_THRESHOLD = 0.7
# The candidates for (1 - share) / share: from a map over much of the brain to a few points.
_ODDS = np.logspace(0, -5, 11)
# The prior density of a map's log volume falls as the volume to this power.
_PARSIMONY = 1 / 8
_ROUNDING = 1e-12
# The refit spreads the map by so many steps, in full once the noise has this part of the power.
_SPREAD_STEPS, _SPREAD_NOISE = 2, 0.03
# The prior variance of a patch's own factor, relative to the common one, if it is the only patch.
_OWN_FACTOR = 0.1

# The rest apply over time.
_THRESHOLD_OVER_TIME = 0.8
_ORDERS = (1, 2, 4, 8, 16)
_MOST_SWEEPS = 8
_SETTLED = 0.999
# Sources that share one course are one component. Another is admitted if it leaves this little.
_WORTH_A_SOURCE = 0.4
_MOST_EXTRA = 2
_CANDIDATES = 400
_RIDGE = 1.0
_LEAST_MISFIT = 1e-4


@dataclass(frozen=True, eq=False)
class Basis:
    """The problem in whitened sensors, with orthonormal columns at each point.

    noise: the deviation that the data's noise gives a typical coefficient's correlation.
    whitener: (n_sensors, n_sensors), so that y = v @ whitener.
    atoms: (n_points, n_orient, n_sensors). weights: (n_points, n_orient), of the l2 term.
    currents: (n_points, n_orient, n_orient), from a point's coefficients to its current.
    """

    noise: float
    whitener: Array
    atoms: Array
    weights: Array
    currents: Array

    def sources(self, coefficients: Array) -> Array:
        """(n_points, n_orient), for the coefficients of one column."""
        return np.einsum("pok,pk->po", self.currents, coefficients.reshape(self.weights.shape))


@inverse_method(
    "enet-auto",
    citation="Our own method, after Zou, H. and Hastie, T. (2005). Regularization and variable "
    "selection via the elastic net. Journal of the Royal Statistical Society B, 67, 301-320.",
    temporal=True,
    tuning={"share": (None, 0.5, 0.9, 0.99)},
)
def enet_auto(
    problem: Problem,
    rng: Generator,
    *,
    share: Fraction | None = None,
    threshold: Fraction | None = None,
    model_error: Fraction | None = None,
    refit: bool = True,
) -> Estimate:
    """Our own: a group elastic net without depth bias, whose share is chosen from the data.

    `share` is the l1 term's part of lambda; give it to skip the choice. `threshold` is the l1
    weight as a fraction of the one that silences every point: 0.3 for an instant, where noisy data
    raise it, and 0.8 over time, where each source gets a net of its own. `model_error` replaces the
    experiment's in an instant's choice of the share. `refit` gives an instant's patches back the
    current that the penalty took.
    """
    if (signal := signal_of(problem)) is None:
        return Estimate(no_sources(problem), gap=0.0)
    if signal.n_samples > 1:
        return _separated_nets(signal, share, threshold or _THRESHOLD_OVER_TIME)
    data, model_error = signal.maps[:, 0], model_error or problem.model_error
    basis = adapted_basis(signal, model_error)
    correlations = transformed(basis.atoms, data @ basis.whitener)
    highest = float(np.linalg.norm(correlations, axis=1).max())
    above_noise = min(_NOISE_DEVIATIONS * basis.noise / highest, _HIGHEST_THRESHOLD)
    threshold = max(threshold or _THRESHOLD, above_noise)
    cutoff = threshold * highest

    def net(column: Array) -> WeightedNet:
        return WeightedNet(basis.atoms, basis.weights, column @ basis.whitener, cutoff)

    if share is None:
        path = net(data)
        maps = [basis.sources(path.solve(threshold * odds).coefficients) for odds in _ODDS]
        gain = gain_blocks(problem)
        misfits = np.array([_misfit(each, gain, problem.positions_mm, data) for each in maps])
        n_residuals = max(len(data) - (1 + problem.n_orient + 3), 0)  # Size, turn and shift.
        odds = _posterior_odds(maps, misfits + max(model_error, _ROUNDING), n_residuals)
    else:
        odds = (1 - share) / share

    def solve(column: Array) -> Solution:
        solver = net(column)
        for larger in _ODDS[::3][_ODDS[::3] > odds]:
            solver.solve(threshold * larger)
        return solver.solve(threshold * odds)

    chosen = solve(data)
    solutions = [chosen] if problem.data.shape[1] == 1 else [solve(v) for v in problem.data.T]
    maps = [basis.sources(solution.coefficients) for solution in solutions]
    if refit:
        maps = [_refitted(*each, signal) for each in zip(maps, problem.data.T, strict=True)]
    return Estimate(
        np.column_stack([each.ravel() for each in maps]),
        lam=threshold * (1 + odds),
        weights=(2 * cutoff, threshold * odds),
        df=float(chosen.df),
        gap=max(solution.gap or 0.0 for solution in solutions),
        converged=all(solution.converged for solution in solutions),
    )


def adapted_basis(signal: Signal, model_error: float) -> Basis:
    """Whiten by eLORETA's covariance and a pilot estimate's, and orthonormalise each point."""
    problem = signal.problem
    kernel = eloreta_kernel(problem)
    noise = signal.noise_fraction()
    white = max(_WHITE, _WHITE_PER_NOISE * noise)
    pilot = source_covariance(problem, signal.maps / np.sqrt(signal.power), max(noise, model_error))
    background = kernel.modes * kernel.variances @ kernel.modes.T
    variances, modes = np.linalg.eigh(background + _PILOT * pilot)
    whitener = modes / np.sqrt(variances + white)
    whitened = transformed(kernel.gain, whitener)
    lengths, axes = blocks.principal_axes(with_hidden(blocks.grams(whitened), problem))
    currents = axes * reciprocal(lengths)[:, None, :]
    # Weights of 1 / length make the l2 term eLORETA's, so that the current, not the coefficient,
    # peaks where the data point. Their scale keeps the share's meaning on any grid.
    scale = lengths.sum() / np.sum(variances / (variances + white))
    weights = scale / np.where(lengths > 0, lengths, lengths.max())
    atoms = currents.mT @ whitened
    # The whitener's columns are orthogonal, so the whitened noise is independent across them.
    spreads = transformed(atoms**2, noise * signal.power / (variances + white))
    return Basis(float(np.sqrt(np.median(spreads))), whitener, atoms, weights, currents)


def _refitted(currents: Array, data: Array, signal: Signal) -> Array:
    """The net's `currents` (n_points, n_orient), spread a little and scaled to fit one column.

    Which of a patch's few points is highest turns on the noise, and its centre does not. So the
    currents diffuse, the further the noisier the data. Each connected patch then gets a factor of
    its own, drawn towards the one that fits the whole map, lest a ghost be blown up.
    """
    problem, noise = signal.problem, signal.noise_fraction()
    step = diffusion_step(problem)
    for _ in range(_SPREAD_STEPS):
        currents = currents + min(noise / _SPREAD_NOISE, 1) * (step.T @ currents - currents)
    is_active: Array = np.linalg.norm(currents, axis=1) > 0
    if not len(active := np.flatnonzero(is_active)):
        return currents
    inside = problem.neighbours[is_active[problem.neighbours].all(axis=1)]
    labels = pieces(np.searchsorted(active, inside), len(active))
    fields = np.zeros((labels.max() + 1, len(data)))
    np.add.at(fields, labels, np.einsum("spo,po->ps", fields_at(active, problem), currents[active]))
    whole, lengths = fields.sum(axis=0), np.linalg.norm(fields, axis=1)
    common = whole @ data / (whole @ whole)
    weighted = _OWN_FACTOR * common**2 * lengths.sum() * reciprocal(lengths)[:, None] * fields
    covariance = fields.T @ weighted + noise * signal.power * np.eye(len(data))
    factors = common + weighted @ np.linalg.solve(covariance, data - common * whole)
    currents[active] *= np.maximum(factors, 0)[labels, None]
    return currents


def _posterior_odds(maps: list[Array], misfits: Array, n_residuals: int) -> float:
    """The odds at which the map's log volume equals its posterior mean over the candidates."""
    # The volume must fall along the path to be a coordinate on it.
    volumes = np.minimum.accumulate([_log_volume(currents) for currents in maps])
    # With the noise variance integrated out, the likelihood is a power of the misfit.
    log_density = -n_residuals / 2 * np.log(misfits) - _PARSIMONY * volumes
    # A candidate stands for the range of volumes around it; on a tiny grid all may be alike.
    posterior = np.exp(log_density - log_density.max()) * (1e-6 - np.gradient(volumes))
    mean = posterior @ volumes / posterior.sum()
    return float(np.exp(np.interp(-mean, -volumes, np.log(_ODDS))))


def _log_volume(currents: Array) -> float:
    """Of the number of equally strong points that would be as concentrated as this map."""
    amplitudes = np.linalg.norm(currents, axis=1)
    return float(np.log(amplitudes.sum() ** 2 / (amplitudes @ amplitudes)))


def _misfit(currents: Array, gain: Array, positions_mm: Array, data: Array) -> float:
    """The part of the data's power left once the map may grow, turn and shift, but not widen.

    The elastic net's own residual would not do: its shrinkage distorts a wide map more than a
    narrow one, whatever the truth.
    """
    active = np.flatnonzero(currents.any(axis=1))
    currents, gain, positions_mm = currents[active], gain[active], positions_mm[active]
    fields = np.einsum("po,pos->ps", currents, gain)
    turned = np.tensordot(np.linalg.norm(currents, axis=1), gain, axes=1)
    shifted = (positions_mm - positions_mm.mean(axis=0)).T @ fields
    design = np.vstack([fields.sum(axis=0), turned, shifted]).T
    residual = data - design @ np.linalg.lstsq(design, data, rcond=1e-8)[0]
    return float(residual @ residual / (data @ data))


def _separated_nets(signal: Signal, share: float | None, threshold: float) -> Estimate:
    """The samples tell the sources apart: each one's map gets a net, with the others left free."""
    problem = signal.problem
    dictionary = patch_dictionary(problem, _ORDERS)
    maps = signal.maps[:, : signal.n_components()]
    scan = Scan(dictionary.fields, maps, problem)
    sources = _pilot_patches(scan, maps)
    patterns, solutions, ridges = [], [], []
    for source in sources:
        rest = scan.beside([other.field for other in sources if other is not source])
        own = rest.maps @ (rest.maps.T @ source.field)
        if not own.any():
            continue
        own /= np.linalg.norm(own)
        powers = blocks.squared_norms(rest.roots @ transformed(dictionary.fields, own[:, None]))
        candidates = np.argsort(-powers, kind="stable")[:_CANDIDATES]
        if share is None:
            best = rest.best()
            misfit = best.left / (np.sum(rest.maps**2) - best.left)
            ridges.append(_RIDGE * np.sqrt(max(misfit, _LEAST_MISFIT)))
        else:
            ridges.append(threshold * (1 - share) / share)
        atoms = rest.atoms(candidates)
        net = WeightedNet(atoms, np.ones(atoms.shape[:2]), own, threshold * np.sqrt(powers.max()))
        solutions.append(net.solve(ridges[-1]))
        moments = rest.roots[candidates] @ solutions[-1].coefficients.reshape(*atoms.shape[:2], 1)
        patterns.append(dictionary.currents(candidates, moments[:, :, 0]).ravel())
    return Estimate(
        with_courses(np.transpose(patterns), problem),
        lam=threshold + float(np.mean(ridges)),
        gap=max(solution.gap or 0.0 for solution in solutions),
        converged=all(solution.converged for solution in solutions),
    )


def _pilot_patches(scan: Scan, maps: Array) -> list[Candidate]:
    """A patch for each component, and more while they pay: added one by one, then moved in turn."""
    n_sensors, n_components = maps.shape
    sources: list[Candidate] = []
    while len(sources) < min(n_components + _MOST_EXTRA, max(n_sensors // 3, 1)):
        more = [*sources, scan.beside([each.field for each in sources]).best()]
        for _ in range(_MOST_SWEEPS if sources else 0):
            before = more[-1].left
            for _ in range(len(more)):
                more = [*more[1:], scan.beside([each.field for each in more[1:]]).best()]
            if more[-1].left >= _SETTLED * before:
                break
        if len(more) > n_components and more[-1].left >= _WORTH_A_SOURCE * sources[-1].left:
            break
        sources = more
        if sources[-1].left <= _LEAST_MISFIT**2 * np.sum(maps**2):
            break
    return sources
