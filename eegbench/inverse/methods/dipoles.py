"""Estimates of a few dipoles: where they fit best, where they are expected, and at random."""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eegbench.core.records import Estimate, Problem
from eegbench.core.registry import inverse_method
from eegbench.inverse.methods.blocks import first_best, flat, squared_norms
from eegbench.inverse.methods.gains import fields_at, gain_blocks
from eegbench.inverse.methods.scans import Scan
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


@inverse_method("dipole-scan", citation=_MOSHER, temporal=True, tuning={"n_dipoles": (1, 2, 3, 4)})
def dipole_scan(problem: Problem, rng: Generator, *, n_dipoles: Count = 1) -> Estimate:
    """The dipole that fits all samples best, by least squares at every point of the grid.

    Further dipoles are added one by one, and each is then moved to its best point given the rest.
    """
    if (signal := signal_of(problem)) is None:
        return Estimate(no_sources(problem))
    gain = gain_blocks(problem)
    scan = Scan(gain, signal.maps, problem)

    def best_beside(others: list[int]) -> int:
        return first_best(squared_norms(scan.beside(flat(gain[others])).overlaps))

    points: list[int] = []
    for _ in range(min(n_dipoles, max(len(problem.data) // problem.n_orient, 1))):
        points.append(best_beside(points))
    for _ in range(_MOST_SWEEPS if len(points) > 1 else 0):
        before = points
        for _ in before:
            points = [*points[1:], best_beside(points[1:])]
        if points == before:
            break
    return _dipoles_at(sorted(set(points)), problem)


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
    if (signal := signal_of(problem)) is None:
        return Estimate(no_sources(problem))
    posterior = sample_posterior(signal, most_dipoles, draws or DRAWS, rng)
    return estimate_of(posterior if draws else with_enough_draws(posterior, rng), signal, rng)


@inverse_method("random", control=True)
def random_guess(problem: Problem, rng: Generator) -> Estimate:
    """Chance: one dipole at a point drawn at random, with its moment fitted to the data."""
    return _dipoles_at([int(rng.integers(len(problem.positions_mm)))], problem)


def _dipoles_at(points: list[int], problem: Problem) -> Estimate:
    fields = fields_at(points, problem)
    moments = np.linalg.lstsq(fields.reshape(len(fields), -1), problem.data, rcond=1e-6)[0]
    currents = moments.reshape(len(points), problem.n_orient, -1)
    return Estimate(on_the_grid(np.array(points), currents, problem))
