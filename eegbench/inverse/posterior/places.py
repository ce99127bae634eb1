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
_SOFTENING_MM = 12.0
_SUMMARY_DRAWS = 200


def estimate_of(posterior: Posterior, problem: Problem) -> Estimate:
    """A source at the centre of each mode, strongest first, with a pair's sides together."""
    positions = np.where(
        posterior.points[..., None] >= 0, problem.positions_mm[posterior.points], np.inf
    )
    centres, members = _modes(positions)
    points = np.array(
        [_likely_point(posterior, problem, *it) for it in zip(centres, members, strict=True)]
    )
    some = np.linspace(0, len(positions) - 1, _SUMMARY_DRAWS).astype(int)
    filters = posterior.filters(np.tile(points, (len(some), 1)), some)
    widths, heights = posterior.widths[some], np.zeros(len(points))
    data = posterior.to_directions @ problem.data
    patches, amplitudes = [], []
    for width in np.unique(widths):
        moments = filters[widths == width].sum(axis=0) / len(some) @ data
        patches.append(width * len(problem.positions_mm) + points)
        amplitudes.append(posterior.units[width] * moments.reshape(len(points), -1))
        heights += np.linalg.norm(posterior.target.fields[width, points].mT @ moments, axis=(1, 2))
    shapes = posterior.patches.currents(np.concatenate(patches), np.eye(len(points) * len(patches)))
    sources = (shapes @ np.concatenate(amplitudes)).reshape(-1, problem.data.shape[1])

    # Both sides of a pair have the height of the stronger, and no source has two twins.
    follows = np.einsum(
        "adi,bdi->ab", members[..., :-1] * 1.0, (members & posterior.twins)[..., 1:]
    )
    paired = (follows + follows.T) * (1 - np.eye(len(points))) > len(positions) / 2
    leads = np.maximum(heights, (paired * heights).max(axis=1))
    pairs = sorted(set(leads[paired.any(axis=1)]), reverse=True)
    places = []
    for mode in np.lexsort((-heights, -leads)):
        misses = np.linalg.norm(positions - centres[mode], axis=2).min(axis=1)
        radius = float(np.hypot(np.quantile(misses, COVERAGE), _UNSEEN_MM))
        pair = pairs.index(leads[mode]) + 1 if paired[mode].any() else None
        places.append(Place(centres[mode], radius, float(np.mean(misses <= SAME_PLACE_MM)), pair))
    return Estimate(sources, places=tuple(places))


def _modes(positions: Array) -> tuple[Array, Array]:
    """Centres (mode, 3) and their dipoles (mode, draw, dipole), from (draw, dipole, 3).

    Each takes the nearest dipole of every draw, and any that are in the same place, until most
    draws have none left. A centre is their spatial median, which has the least expected error.
    """
    left, centres, members = np.isfinite(positions[..., 0]), [], []
    while left.any(axis=1).mean() > 0.5:
        draws = np.flatnonzero(left.any(axis=1))
        free = np.where(left[..., None], positions, np.inf)[draws]
        some = positions[left][:: max(left.sum() // (2 * _SUMMARY_DRAWS), 1)]
        centre = some[
            np.exp(-cdist(some, some, "sqeuclidean") / SAME_PLACE_MM**2)
            .sum(axis=1)
            .round(6)
            .argmax()
        ]
        for _ in range(12):
            squares = np.sum((free - centre) ** 2, axis=2)
            nearest = squares.argmin(axis=1)
            pulls = (squares.min(axis=1) + _SOFTENING_MM**2) ** -0.5
            centre = pulls @ positions[draws, nearest] / pulls.sum()
        own = left & (np.linalg.norm(positions - centre, axis=2) <= SAME_PLACE_MM)
        own[draws, nearest] = True
        left = left & ~own
        centres.append(centre)
        members.append(own)
    return np.array(centres), np.array(members)


def _likely_point(posterior: Posterior, problem: Problem, centre: Array, own: Array) -> int:
    """The point nearest a centre among those often drawn: on a cortex, the next may face away."""
    points, counts = np.unique(posterior.points[own], return_counts=True)
    points = points[counts >= 0.1 * counts.max()]
    return int(
        points[np.linalg.norm(problem.positions_mm[points] - centre, axis=1).round(6).argmin()]
    )
