"""From draws of the posterior to a list of places, and to currents there."""

import numpy as np
from scipy.spatial.distance import cdist

from eegbench.core.records import Array, Estimate, Place, Problem
from eegbench.inverse.posterior.model import Posterior

SAME_PLACE_MM = 20.0
COVERAGE = 0.9

# A wrong skull, or a cap that is turned, moves all sources without spoiling the fit. So the
# posterior cannot show it, and this is added to each radius in quadrature.
_UNSEEN_MM = 10.0
# A source, or a pair, is listed if this share of the draws have it.
_LIKELY = 0.5
# Dipoles within a mode's 90% radius are one source with it; the radius counts between these limits.
_REACH_MM = (SAME_PLACE_MM, 35.0)
_SOFTENING_MM, _MEDIAN_STEPS = 10.0, 25
_OFTEN = 0.1
_SUMMARY_DRAWS = 100


def estimate_of(posterior: Posterior, problem: Problem) -> Estimate:
    """A source at the centre of each mode, the clearest first, and a pair's left side first."""
    centres, members = _modes(posterior.positions_mm)
    points = [_likely_point(posterior, *mode) for mode in zip(centres, members, strict=True)]
    sources, heights = _currents(posterior, np.array(points), problem)
    twins = (members & posterior.twins)[..., 1:]
    together = np.einsum("adi,bdi->ab", members[..., :-1], twins, dtype=float) / twins.shape[1]
    paired = together + together.T - 2 * np.diag(together.diagonal()) > _LIKELY
    places = [place_among(posterior.positions_mm, centre) for centre in centres]
    clarity = heights * [place.stability for place in places]
    leads = np.maximum(clarity, (paired * clarity).max(axis=1))
    pairs = sorted(set(leads[paired.any(axis=1)]), reverse=True)
    for mode in np.flatnonzero(paired.any(axis=1)):
        places[mode] = places[mode]._replace(pair=pairs.index(leads[mode]) + 1)
    return Estimate(sources, places=tuple(places[i] for i in np.lexsort((centres[:, 0], -leads))))


def place_among(draws_mm: Array, position_mm: Array) -> Place:
    """How near to a position the draws (draw, dipole, 3) have a source."""
    misses = np.linalg.norm(draws_mm - position_mm, axis=2).min(axis=1)
    radius = np.hypot(np.quantile(misses, COVERAGE), _UNSEEN_MM)
    return Place(position_mm, float(radius), float(np.mean(misses <= SAME_PLACE_MM)))


def _currents(posterior: Posterior, points: Array, problem: Problem) -> tuple[Array, Array]:
    """The mean currents of sources about these points, and how far each one's field stands out."""
    some = np.linspace(0, len(posterior.points) - 1, _SUMMARY_DRAWS).astype(int)
    filters = posterior.filters(np.tile(points, (len(some), 1)), some) / len(some)
    shares = posterior.widths[some] == np.arange(len(posterior.units))[:, None]
    moments = np.tensordot(shares, filters, 1) @ posterior.to_directions @ problem.data
    fields = np.sum(posterior.target.fields[:, points].mT @ moments, axis=0)
    patches = np.add.outer(np.arange(len(shares)) * len(problem.positions_mm), points).ravel()
    shapes = posterior.patches.currents(patches, np.diag(posterior.units.repeat(len(points))))
    sources = shapes @ moments.reshape(len(patches), -1)
    weights = posterior.target.weights[posterior.levels].mean(axis=0)[:, None]
    return sources.reshape(-1, problem.data.shape[1]), np.linalg.norm(weights * fields, axis=(1, 2))


def _modes(positions: Array) -> tuple[Array, Array]:
    """Centres (mode, 3) and their dipoles (mode, draw, dipole), from (draw, dipole, 3).

    Each takes the nearest dipole of every draw, and any that are in the same place, until most
    draws have none left. A centre is their spatial median, which has the least expected error.
    """
    left, centres, members = np.isfinite(positions[..., 0]), [], []
    while left.any(axis=1).mean() > _LIKELY:
        draws = np.flatnonzero(left.any(axis=1))
        free = np.where(left[..., None], positions, np.inf)[draws]
        some = positions[left][:: max(left.sum() // (2 * _SUMMARY_DRAWS), 1)]
        centre = some[
            np.exp(-cdist(some, some, "sqeuclidean") / SAME_PLACE_MM**2)
            .sum(axis=1)
            .round(6)
            .argmax()
        ]
        for _ in range(_MEDIAN_STEPS):
            squares = np.sum((free - centre) ** 2, axis=2)
            nearest, least = squares.argmin(axis=1), squares.min(axis=1)
            # Within a mode's own breadth all draws pull alike, so the seed moves it less.
            pulls = (least + np.median(least) + _SOFTENING_MM**2) ** -0.5
            centre = pulls @ positions[draws, nearest] / pulls.sum()
        reach = np.clip(np.sqrt(np.quantile(least, COVERAGE)), *_REACH_MM)
        own = left & (np.linalg.norm(positions - centre, axis=2) <= reach)
        own[draws, nearest] = True
        left = left & ~own
        centres.append(centre)
        members.append(own)
    return np.array(centres), np.array(members)


def _likely_point(posterior: Posterior, centre: Array, own: Array) -> int:
    """The point nearest a centre among those often drawn: on a cortex, the next may face away."""
    points, first, counts = np.unique(posterior.points[own], return_index=True, return_counts=True)
    apart = np.linalg.norm(posterior.positions_mm[own][first] - centre, axis=1).round(6)
    return int(points[np.where(counts >= _OFTEN * counts.max(), apart, np.inf).argmin()])
