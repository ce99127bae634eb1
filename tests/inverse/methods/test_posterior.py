"""The posterior of dipole-auto, against exact enumeration and known sources."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import multivariate_t

from eegbench.core.checks import BrokenContract, checked_estimate
from eegbench.core.records import Estimate
from eegbench.core.registry import inverse_methods
from eegbench.experiments.localise.cases import random_cases
from eegbench.inverse.methods.signals import signal_of
from eegbench.inverse.posterior.model import sample_posterior
from eegbench.testing import small_problem
from eegbench.testing.examples import RESPONSE_POINTS, small_response

PROBLEM = small_problem(n_electrodes=40)
FIELDS = PROBLEM.gain.reshape(len(PROBLEM.gain), -1, 3)


def solve(problem, seed=0, **parameters):
    return inverse_methods["dipole-auto"](problem, np.random.default_rng(seed), **parameters)


def positions(estimate):
    return np.array([place.position_mm for place in estimate.places])


def noisy(signal, snr, seed=0):
    deviation = np.sqrt(np.mean(signal**2)) / snr
    data = signal + deviation * np.random.default_rng(seed).normal(size=len(signal))
    return replace(PROBLEM, data=data[:, None], noise_variance=deviation**2)


def test_the_draws_follow_the_posterior_that_enumeration_gives():
    """With at most two dipoles of fixed orientation, on one side so that there are no pairs."""
    kept = np.flatnonzero(PROBLEM.positions_mm[:, 0] == 25)[::2]
    problem = replace(
        noisy(FIELDS[:, kept[3], 2] + FIELDS[:, kept[8], 2] / 2, 0.7),
        gain=FIELDS[:, kept, 2],
        n_orient=1,
        positions_mm=PROBLEM.positions_mm[kept],
        neighbours=np.empty((0, 2), int),
    )
    posterior = sample_posterior(signal_of(problem), 2, 20_000, np.random.default_rng(0))
    target, n = posterior.target, len(kept)
    voxels = np.bincount(target.voxels[target.voxels >= 0])

    def evidence(points):
        fields = target.fields[0, points, 0]
        return logsumexp(
            [
                multivariate_t.logpdf(
                    target.data[0],
                    shape=np.diag(weights**-2) + np.exp(0.7 * z) * fields.T @ fields,
                    df=6,
                )
                - z**2 / 2
                for weights in target.weights
                for z in (-3, -1.5, 0, 1.5, 3)
            ]
        ) + np.sum(np.log(0.4 * voxels[points] / voxels.sum()))

    sets = [[i] for i in range(n)] + [[i, j] for i in range(n) for j in range(i + 1)]
    logs = np.array([evidence(it) + np.log(len(set(it))) for it in sets])
    exact = np.exp(logs - logsumexp(logs))
    holds = np.array([np.isin(np.arange(n), it) for it in sets])
    drawn = (posterior.points[..., None] == np.arange(n)).any(axis=1).mean(axis=0)
    np.testing.assert_allclose(drawn, exact @ holds, atol=0.02)
    assert np.mean(posterior.points[:, 1] >= 0) == pytest.approx(exact[n:].sum(), abs=0.02)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("points", [[20], [3, 77]])
def test_it_counts_the_sources_and_measures_their_currents(points, known):
    moments = np.array([[3.0, -2, 4], [-4, 3, 2]])[: len(points)]
    problem = noisy(np.tensordot(FIELDS[:, points], moments), 50)
    estimate = solve(problem if known else replace(problem, noise_variance=None))
    assert len(estimate.places) == len(points)
    assert cdist(PROBLEM.positions_mm[points], positions(estimate)).min(axis=1).max() < 3
    near = cdist(PROBLEM.positions_mm[points], PROBLEM.positions_mm) < 30
    np.testing.assert_allclose(near @ estimate.sources.reshape(-1, 3), moments, atol=0.5)


def test_two_sides_are_a_pair_and_not_one_deep_source():
    sides = cdist([[50, 0, 25], [-50, 0, 25]], PROBLEM.positions_mm).argmin(axis=1)
    estimate = solve(noisy(FIELDS[:, sides, 2].sum(axis=1), 10))
    assert [place.pair for place in estimate.places] == [1, 1]
    assert cdist(PROBLEM.positions_mm[sides], positions(estimate)).min(axis=1).max() < 10


@pytest.mark.parametrize("correlation", [0.0, 1.0])
def test_over_time_it_finds_both_sources_however_alike_their_courses(correlation):
    problem = small_response(n_electrodes=32, correlation=correlation)
    estimate = solve(problem)
    truth = problem.positions_mm[list(RESPONSE_POINTS)]
    assert cdist(truth, positions(estimate)).min(axis=1).max() < 5
    left = problem.data - problem.gain @ estimate.sources
    assert np.linalg.norm(left) < 0.1 * np.linalg.norm(problem.data)


def test_through_wrong_heads_the_radius_holds_and_the_seed_moves_little():
    sources = {"n_sources": [1, 2], "extent_mm": 0}
    cases = random_cases(
        24, 3, montage="biosemi64", snr=10, sources=sources, head={"spacing_mm": 10}
    )
    held, moves = [], []
    for case in range(len(cases)):
        first, second = (solve(cases.problem(case), seed) for seed in (0, 1))
        radii = [place.radius_mm for place in first.places]
        held += list((cdist(cases.truth(case).peaks_mm, positions(first)) <= radii).any(axis=1))
        moves.append(cdist(positions(first), positions(second)).min(axis=1).max())
    assert np.mean(held) >= 0.8
    assert np.quantile(moves, 0.9) < 5


@pytest.mark.parametrize(
    "places",
    [[[1, 2, 3]], [([0, 0], 5)], [([0, 0, 0], -1)], [([0, 0, np.nan], 5)], [([0, 0, 0], 5, 2)], 3],
)
def test_places_that_cannot_be_listed_break_the_contract(places):
    sources = np.zeros((PROBLEM.gain.shape[1], 1))
    assert (
        checked_estimate(Estimate(sources, places=[([1, 2, 3], 9)]), PROBLEM).places[0].radius_mm
        == 9
    )
    with pytest.raises(BrokenContract):
        checked_estimate(Estimate(sources, places=places), PROBLEM)
