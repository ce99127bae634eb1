"""Bayesian model averaging: LORETA within sets of regions, weighted by their evidence."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field
from scipy.spatial.distance import cdist

from eegbench.core.memo import memoised
from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.heads.atlas import region_names
from eegbench.inverse.methods.blocks import flat, point_blocks
from eegbench.inverse.methods.gains import DEPTHS, MOST_DIRECTIONS, Depth, whole_gain
from eegbench.inverse.methods.kernels import smooth_prior
from eegbench.inverse.methods.patches import spread_order
from eegbench.inverse.methods.signals import no_sources, signal_of

Model = frozenset[int]
Odds = Annotated[float, Field(ge=1)]

# The back, front and top of the template brain. A grid that ends there is taken to be in MNI space.
_TEMPLATE_ENDS_MM = (-103.0, 68.0, 76.0)
_ENDS_WITHIN_MM = 15.0
_MOST_PARTS = 68
_POINTS_PER_PART = 8
_MOST_EXPANSIONS = 12
# The candidates for a model's signal power over the data's.
_STRENGTHS = np.geomspace(1e-3, 1e3, 61)


@dataclass(frozen=True, eq=False)
class Evidence:
    """covariances: of each region's field, (n_regions, n, n). maps: (n, k), of mean power 1.

    noise: the variance of each of the n sensors. count: of the independent maps in the data.
    """

    covariances: Array
    maps: Array
    noise: float
    count: int

    def of(self, model: Model) -> tuple[float, Array]:
        """The log evidence at the likeliest prior variance a, and T with T T' = a C⁻¹ there."""
        variances, modes = np.linalg.eigh(self.covariances[sorted(model)].sum(axis=0))
        strengths = _STRENGTHS / max(variances.mean(), np.finfo(float).eps)
        spreads = strengths[:, None] * np.maximum(variances, 0) + self.noise
        powers = np.sum((modes.T @ self.maps) ** 2, axis=1)
        deviances = (np.log(spreads) + powers / spreads).sum(axis=1)
        best = deviances.argmin()
        return -self.count / 2 * deviances[best], modes * np.sqrt(strengths[best] / spreads[best])


@inverse_method(
    "bma",
    citation="Trujillo-Barreto, N. J., Aubert-Vázquez, E. and Valdés-Sosa, P. A. (2004). Bayesian "
    "model averaging in EEG/MEG imaging. NeuroImage, 21, 1300-1319.",
    inferred="The paper could not be read. The atlas, smoothness within each region alone, the "
    "given noise variance, the best-first search, and one model for all samples are ours.",
    temporal=True,
    tuning=DEPTHS,
)
def model_averaging(
    problem: Problem, rng: Generator, *, depth: Depth = 0.0, window: Odds = 20.0
) -> Estimate:
    """BMA: LORETA within sets of regions, averaged by evidence (Trujillo-Barreto et al., 2004).

    The regions are the Desikan-Killiany atlas's, or compact parts of a head that is not in MNI
    space. Occam's `window` keeps the sets whose evidence is within this factor of the best.
    """
    if (signal := signal_of(problem)) is None:
        return Estimate(no_sources(problem))
    labels = partition(problem.positions_mm, problem.n_orient)
    weighted, modes, covariances = _regions(
        whole_gain(problem), len(problem.gain), problem.neighbours, problem.n_orient, depth, labels
    )
    maps = modes.T @ signal.maps / np.sqrt(signal.power)
    evidence = Evidence(covariances, maps, signal.noise_fraction(), signal.n_components())
    precisions = np.zeros_like(covariances)
    for model, probability in occams_window(evidence, window).items():
        whitener = evidence.of(model)[1]
        precisions[sorted(model)] += probability * whitener @ whitener.T
    sources, data = no_sources(problem), modes.T @ problem.data
    regions = np.repeat(labels, problem.n_orient)
    for region in np.flatnonzero(precisions.any(axis=(1, 2))):
        sources[regions == region] = weighted[regions == region] @ (precisions[region] @ data)
    return Estimate(sources)


def occams_window(evidence: Evidence, window: float) -> dict[Model, float]:
    """The posterior over the sets of regions found within `window` of the best.

    The best set not yet expanded has each region added or dropped in turn, starting from none.
    """
    scores: dict[Model, float] = {}
    expanded: set[Model] = set()
    model: Model = frozenset()
    for _ in range(_MOST_EXPANSIONS):
        expanded.add(model)
        for region in range(len(evidence.covariances)):
            if (other := model ^ {region}) and other not in scores:
                scores[other] = round(evidence.of(other)[0], 8)
        best = max(scores.values())
        within = {each: score for each, score in scores.items() if score >= best - np.log(window)}
        if not (waiting := [each for each in within if each not in expanded]):
            break
        model = max(waiting, key=within.__getitem__)
    odds = np.exp(np.array([*within.values()]) - best)
    return dict(zip(within, odds / odds.sum(), strict=True))


@memoised
def partition(positions_mm: Array, n_orient: int) -> Array:
    """The index of each point's region."""
    ends = positions_mm[:, 1].min(), positions_mm[:, 1].max(), positions_mm[:, 2].max()
    if np.abs(np.subtract(ends, _TEMPLATE_ENDS_MM)).max() < _ENDS_WITHIN_MM:
        return np.unique(region_names(positions_mm, cortex=n_orient == 1), return_inverse=True)[1]
    # Each part gathers round a point that lies as far as possible from the parts before it.
    count = min(_MOST_PARTS, -(-len(positions_mm) // _POINTS_PER_PART))
    return cdist(positions_mm, positions_mm[spread_order(positions_mm, count)]).argmin(axis=1)


@memoised
def _regions(
    whole: Array, n_seen: int, neighbours: Array, n_orient: int, depth: float, labels: Array
) -> tuple[Array, Array, Array]:
    """R K' in the leading modes of K R K', those modes, and each region's covariance in them."""
    weighted = flat(smooth_prior(whole, neighbours, n_orient, depth, labels))[:, :n_seen]
    fields = flat(point_blocks(whole[:n_seen], n_orient))
    variances, modes = np.linalg.eigh(fields.T @ weighted)
    modes = modes[:, -MOST_DIRECTIONS:]
    fields, weighted = fields @ modes, weighted @ modes / variances.mean()
    inside = np.repeat(labels, n_orient) == np.arange(labels.max() + 1)[:, None]
    return weighted, modes, np.array([fields[rows].T @ weighted[rows] for rows in inside])
