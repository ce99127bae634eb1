"""From draws of the posterior to a list of places."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from eegbench.core.records import Array, Estimate, Place
from eegbench.inverse.methods.signals import Signal
from eegbench.inverse.posterior.currents import median_currents
from eegbench.inverse.posterior.density import TWIN
from eegbench.inverse.posterior.errors import MOST_COMPONENTS
from eegbench.inverse.posterior.model import Posterior

SAME_PLACE_MM = 20.0
WIDEST_USEFUL_MM = 40.0
COVERAGE = 0.9

# A wrong skull, or a cap that is turned, moves all sources without spoiling the fit. So the
# posterior cannot show it, and this is added to each radius in quadrature.
_UNSEEN_MM = 10.0
# A source, or a pair, is listed if this share of the draws have it.
_LIKELY = 0.5
# Dipoles within a mode's 90% radius are one source with it; the radius counts between these limits.
_REACH_MM = (SAME_PLACE_MM, 35.0)
_SOFTENING_MM, _MEDIAN_STEPS = 10.0, 15
_STEADY_MM, _DOUBT = 50.0, 0.08
_SUMMARY_DRAWS, _LEAST_THINNING = 100, 20


def estimate_of(posterior: Posterior, signal: Signal, rng: Generator) -> Estimate:
    """A source at the centre of each mode, the clearest first, and a pair's sides together."""
    centres, members = _modes(positions := posterior.positions_mm)
    every = max(len(posterior.dipoles) // _SUMMARY_DRAWS, _LEAST_THINNING)
    some = posterior.among(slice(None, None, every))
    filters = some.filters()
    currents = filters @ signal.maps[:, :MOST_COMPONENTS]
    sizes = np.linalg.norm(currents, axis=(2, 3))
    sources = median_currents(some, filters, sizes, rng)
    whitened = some.fields() * some.target.weights[some.shared[:, 0].astype(int), :1, None]
    fields = np.einsum("mdi,disk->mdsk", members[:, ::every], whitened.mT @ currents)
    heights = np.linalg.norm(fields, axis=(2, 3)).mean(axis=1)
    twins = (members & (posterior.dipoles[..., TWIN] > 0))[..., 1:]
    together = np.einsum("adi,bdi->ab", members[..., :-1], twins, dtype=float) / twins.shape[1]
    paired = together + together.T - 2 * np.diag(together.diagonal()) > _LIKELY
    places = [place_among(positions, centre) for centre in centres]
    clarity = heights * [place.stability for place in places]
    leads = np.maximum(clarity, (paired * clarity).max(axis=1))
    pairs = sorted(set(leads[paired.any(axis=1)]), reverse=True)
    for mode in np.flatnonzero(paired.any(axis=1)):
        places[mode] = places[mode]._replace(pair=pairs.index(leads[mode]) + 1)
    return Estimate(sources, places=tuple(places[i] for i in np.lexsort((-clarity, -leads))))


def with_enough_draws(posterior: Posterior, rng: Generator) -> Posterior:
    """Three times the draws, if the seed could move a wide place, or add or drop a doubtful one."""
    some = posterior.positions_mm[:: _LEAST_THINNING // 4]
    centres, members = _modes(some)
    left = np.isfinite(some[..., 0]) & ~np.logical_or.accumulate(members)
    doubtful = np.abs(left.any(axis=2).mean(axis=1) - _LIKELY).min() < _DOUBT
    wide = max(place_among(some, centre).radius_mm for centre in centres) > _STEADY_MM
    return posterior.with_more(2 * len(posterior.dipoles), rng) if doubtful or wide else posterior


def place_among(draws_mm: Array, position_mm: Array) -> Place:
    """How near to a position the draws (draw, dipole, 3) have a source."""
    misses = np.linalg.norm(draws_mm - position_mm, axis=2).min(axis=1)
    radius = np.hypot(np.quantile(misses, COVERAGE), _UNSEEN_MM)
    return Place(position_mm, float(radius), float(np.mean(misses <= SAME_PLACE_MM)))


def _modes(positions: Array) -> tuple[Array, Array]:
    """Centres (mode, 3) and their dipoles (mode, draw, dipole), from (draw, dipole, 3).

    Each takes the nearest dipole of every draw, and any that are in the same place, until most
    draws have none left. A centre is their spatial median, which has the least expected error.
    """
    left, centres, members = np.isfinite(positions[..., 0]), [], []
    while left.any(axis=1).mean() > _LIKELY:
        draws = np.flatnonzero(left.any(axis=1))
        free = np.where(left[..., None], positions, np.inf)[draws]
        some = positions[left][:: max(left.sum() // (2 * _SUMMARY_DRAWS), 5)]
        few = free[:: max(len(free) // (4 * _SUMMARY_DRAWS), 2)]
        squares = cdist(some, few.reshape(-1, 3), "sqeuclidean").reshape(len(some), len(few), -1)
        centre = some[np.sqrt(squares.min(axis=2) + _SOFTENING_MM**2).sum(axis=1).round(6).argmin()]
        for _ in range(_MEDIAN_STEPS):
            squares = cdist([centre], free.reshape(-1, 3), "sqeuclidean").reshape(len(free), -1)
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
