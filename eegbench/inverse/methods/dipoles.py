"""Estimates of a few dipoles: where they fit best, where they are expected, and at random."""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eegbench.core.records import Array, Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods.blocks import first_best, reciprocal
from eegbench.inverse.methods.gains import fields_at, with_hidden
from eegbench.inverse.methods.signals import no_sources, on_the_grid, signal_of
from eegbench.inverse.posterior.model import DRAWS, MOST_DIPOLES, sample_posterior
from eegbench.inverse.posterior.places import estimate_of, with_enough_draws

Count = Annotated[int, Field(ge=1, le=10)]
Draws = Annotated[int, Field(ge=100, le=100_000)]

_MOSHER = (
    "Mosher, J. C., Lewis, P. S. and Leahy, R. M. (1992). Multiple dipole modeling and "
    "localization from spatio-temporal MEG data. IEEE Transactions on Biomedical Engineering, 39, "
    "541-557."
)
_SORRENTINO = (
    "Sorrentino, A., Luria, G. and Aramini, R. (2014). Bayesian multi-dipole modelling of a single "
    "topography in MEG by adaptive sequential Monte Carlo samplers. Inverse Problems, 30, 045010."
)
_MOST_SWEEPS = 5
# Of the strongest point's power: anything less is rounding.
_ROUNDING = 1e-11


class DipoleFits:
    """Least-squares fits of `maps` (n_sensors, n_maps) by dipoles at points of the grid."""

    def __init__(self, problem: Problem, maps: Array) -> None:
        self._gain, self._maps = np.asarray(problem.gain, dtype=float), maps
        self._fields = self._gain.reshape(len(maps), -1, problem.n_orient)
        self._grams, self._overlaps = _grams(self._fields), self._by_point(maps)
        self._grams = with_hidden(self._grams.transpose(2, 0, 1), problem).transpose(1, 2, 0)
        self._floor = _ROUNDING * np.trace(self._grams).max()

    def residuals(self, others: list[int]) -> Array:
        """The sum of squares that is left by each point together with the `others`: (n_points,)."""
        fields = self._fields[:, others].reshape(len(self._maps), -1)
        basis, lengths, _ = np.linalg.svd(fields, full_matrices=False)
        basis = basis[:, lengths > 1e-6 * lengths.max(initial=0)]
        taken, explained = self._by_point(basis), basis.T @ self._maps
        grams = self._grams - np.einsum("ikp,jkp->ijp", taken, taken)
        overlaps = self._overlaps - explained.T @ taken
        left = np.sum((self._maps - basis @ explained) ** 2)
        # Gaussian elimination at all points at once, one orientation after another.
        for axis, row in enumerate(grams):
            pivot = reciprocal(row[axis] * (row[axis] > self._floor))
            left = left - pivot * np.sum(overlaps[axis] ** 2, axis=0)
            factors = (row[axis + 1 :] * pivot)[:, None]
            grams[axis + 1 :] -= factors * row
            overlaps[axis + 1 :] -= factors * overlaps[axis]
        return np.maximum(left, 0)

    def best_beside(self, others: list[int]) -> int:
        return first_best(np.sum(self._maps**2) - self.residuals(others))

    def settled(self, points: list[int]) -> list[int]:
        """Each dipole is moved to its best point given the rest, until none moves."""
        for _ in range(_MOST_SWEEPS if len(points) > 1 else 0):
            before = points
            for _ in before:
                points = [*points[1:], self.best_beside(points[1:])]
            if points == before:
                break
        return points

    def _by_point(self, maps: Array) -> Array:
        """The products of every field with `maps`: (n_orient, n_maps, n_points)."""
        products = (maps.T @ self._gain).reshape(maps.shape[1], *self._fields.shape[1:])
        return np.ascontiguousarray(products.transpose(2, 0, 1))


@inverse_method(
    "dipole-scan",
    citation=_MOSHER,
    temporal=True,
    tuning={"n_dipoles": (1, 2, 3, 4)},
)
def dipole_scan(problem: Problem, rng: Generator, *, n_dipoles: Count = 1) -> Estimate:
    """The dipole that fits all samples best, by least squares at every point of the grid.

    Further dipoles are added one by one, and each is then moved to its best point given the rest.
    """
    signal = signal_of(problem)
    if signal is None:
        return Estimate(no_sources(problem))
    fits = DipoleFits(problem, signal.maps)
    points: list[int] = []
    for _ in range(min(n_dipoles, max(len(problem.data) // problem.n_orient, 1))):
        points.append(fits.best_beside(points))
    return _dipoles_at(sorted(set(fits.settled(points))), problem)


@inverse_method("dipole-auto", citation=f"Our own method, after {_SORRENTINO}", temporal=True)
def dipole_auto(
    problem: Problem,
    rng: Generator,
    *,
    most_dipoles: Count = MOST_DIPOLES,
    draws: Draws | None = None,
) -> Estimate:
    """Our own: the sources that a posterior over their number, places and extent expects.

    Its model has dipoles, patches and mirrored pairs, diffuse activity, the skull and other errors.
    """
    signal = signal_of(problem)
    if signal is None:
        return Estimate(no_sources(problem))
    posterior = sample_posterior(signal, most_dipoles, draws or DRAWS, rng)
    return estimate_of(posterior if draws else with_enough_draws(posterior, rng), signal, rng)


@inverse_method("random", control=True)
def random_guess(problem: Problem, rng: Generator) -> Estimate:
    """Chance: one dipole at a point drawn at random, with its moment fitted to the data."""
    return _dipoles_at([int(rng.integers(len(problem.positions_mm)))], problem)


def _grams(fields: Array) -> Array:
    """From (n_sensors, n_points, n_orient), each point's products as (n_orient, n_orient, n)."""
    axes = np.moveaxis(fields, 2, 0)
    return np.array([[np.einsum("sp,sp->p", first, second) for second in axes] for first in axes])


def _dipoles_at(points: list[int], problem: Problem) -> Estimate:
    fields = fields_at(points, problem)
    moments = np.linalg.lstsq(fields.reshape(len(fields), -1), problem.data, rcond=1e-6)[0]
    currents = moments.reshape(len(points), problem.n_orient, -1)
    return Estimate(on_the_grid(np.array(points), currents, problem))
