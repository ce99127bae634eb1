"""The posterior of dipole-auto, against exact enumeration and known sources."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_t

from eegbench.core.checks import BrokenContract, checked_estimate
from eegbench.core.records import Estimate
from eegbench.core.registry import inverse_methods
from eegbench.electrodes.caps import unit_vectors
from eegbench.heads.grid import CONDUCTIVITIES, RADII_MM
from eegbench.heads.sphere import Spheres, sphere_lead_field
from eegbench.inverse.measures.maps import earth_movers_mm
from eegbench.inverse.methods.signals import signal_of
from eegbench.inverse.noise import background_pattern
from eegbench.inverse.posterior import density
from eegbench.inverse.posterior.errors import columns_and_errors, skull_effects
from eegbench.inverse.posterior.model import sample_posterior
from eegbench.testing import small_problem
from eegbench.testing.examples import RESPONSE_POINTS, small_response
from tests.simulated_cases import random_cases

PROBLEM = small_problem(n_electrodes=40)
FIELDS = PROBLEM.gain.reshape(len(PROBLEM.gain), -1, 3)


def fields_of(target):
    return target.patches @ target.axes.T * target.units[:, None, None, None]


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

    rng, count = np.random.default_rng(1), 180
    weights = target.weights[np.arange(count) % len(target.weights), 0]
    skulls = target.skulls[np.searchsorted(target.limits[2], rng.normal(size=count))]
    extents = 0.6 * rng.normal(size=(count, 1)) + 0.8 * rng.normal(size=(count, 2))
    powers = target.log_powers[np.searchsorted(target.limits[0], extents)]
    powers += 0.7 * rng.normal(size=(count, 2))
    variances = np.exp(0.7 * rng.normal(size=(count, 1)))

    def evidence(points):
        """Student's density with 6 degrees of freedom, averaged over the prior of all else."""
        deviations = np.sqrt(variances * softmax(powers[:, : len(points)], axis=1))
        fields = (
            fields_of(target)[0, points, 0] * (skulls * weights)[:, None] * deviations[..., None]
        )
        shapes, data = np.eye(weights.shape[1]) + fields.mT @ fields, weights * target.data
        misfits = np.sum(data * np.linalg.solve(shapes, data[..., None])[..., 0], axis=1)
        volumes = np.log(weights).sum(axis=1) - np.linalg.slogdet(shapes)[1] / 2
        densities = volumes - (6 + data.shape[1]) / 2 * np.log1p(misfits / 6)
        return logsumexp(densities) + np.sum(np.log(0.4 * voxels[points] / voxels.sum()))

    sets = [[i] for i in range(n)] + [[i, j] for i in range(n) for j in range(i + 1)]
    logs = np.array([evidence(it) + np.log(len(set(it))) for it in sets])
    exact = np.exp(logs - logsumexp(logs))
    holds = np.array([np.isin(np.arange(n), it) for it in sets])
    drawn = (posterior.points[..., None] == np.arange(n)).any(axis=1).mean(axis=0)
    np.testing.assert_allclose(drawn, exact @ holds, atol=0.02)
    assert np.mean(posterior.points[:, 1] >= 0) == pytest.approx(exact[n:].sum(), abs=0.02)


def test_the_likelihood_is_students_density_of_each_column():
    """For a pair with axes beside a dipole that turns, against the covariance written out."""
    posterior = sample_posterior(signal_of(small_response(32)), 3, 100, np.random.default_rng(0))
    target, state = posterior.target, np.zeros((1, density.STATE_SIZE))
    assert len(target.data) == 2
    level, skull, variance = density.shared_values(target, state)

    def written_out(dipoles):
        blocks = []
        for of_column, weights in zip(target.column_shares, target.weights[level], strict=True):
            fields = fields_of(target)[0, dipoles[:, 3].astype(int)] * target.skulls[skull]
            fields *= np.sqrt(variance / (1 / dipoles[:, 6] + 1 / of_column - 1))[:, None, None]
            sides = np.sqrt(3) * np.einsum("do,dos->ds", dipoles[:2, :3], fields[:2])
            pair = sides.T @ [[1, 0.7], [0.7, 1]] @ sides
            blocks.append(np.diag(weights**-2) + pair + fields[2].T @ fields[2])
        pairs = zip(target.data, blocks, strict=True)
        return sum(multivariate_t.logpdf(column, shape=it, df=6) for column, it in pairs)

    differences = []
    for first, second, third in ([3, 77, 20], [50, 9, 61]):
        dipoles = np.array(
            [
                [0.6, 0, 0.8, first, 0, 0, 0.5],
                [-0.6, 0.8, 0, second, 0, 1, 0.3],
                [0, 0, 0, third, 0, 0, 0.2],
            ]
        )
        filled = np.full_like(target.patches, np.nan)
        for point in (first, second, third):
            density.fill_field(target, 0, point, filled)
        scratch = np.empty((11, target.data.shape[1])), np.empty((11, 11))
        ours = density.log_likelihood(target, filled, state, dipoles, 3, scratch)
        differences.append(ours - written_out(dipoles))
    assert differences[0] == pytest.approx(differences[1], abs=1e-4)


def test_where_the_data_say_nothing_the_draws_follow_the_prior():
    rng = np.random.default_rng(0)
    posterior = sample_posterior(signal_of(small_response(32)), 3, 100, rng)
    blind = posterior.target._replace(units=0 * posterior.target.units)
    drawn = replace(posterior, target=blind).among(slice(0)).with_more(6000, rng)
    first = drawn.dipoles[:, 0]
    widths = np.bincount(first[:, density.WIDTH].astype(int)) / len(first)
    np.testing.assert_allclose(widths, [0.4, 0.28, 0.18, 0.1, 0.04], atol=0.03)
    turns = ~first[:, :3].any(axis=1)
    assert turns.mean() == pytest.approx(0.2, abs=0.03)
    np.testing.assert_allclose(np.mean(first[~turns, :3] ** 2, axis=0), 1 / 3, atol=0.03)
    assert np.log(drawn.shared[:, 2]).std() == pytest.approx(0.7, abs=0.07)


@pytest.mark.parametrize("factor", [0.4, 3.0])
def test_the_effect_of_a_skull_is_that_in_spheres(factor):
    rng = np.random.default_rng(0)
    electrodes, points = (unit_vectors(rng.normal(size=(n, 3))) for n in (64, 2000))
    shells = [
        Spheres(RADII_MM, tuple(np.multiply(CONDUCTIVITIES, [1, it, 1]))) for it in (1, factor)
    ]
    usual, other = (sphere_lead_field(it, electrodes, 82 * points).reshape(64, -1) for it in shells)
    filters = np.linalg.svd(usual, full_matrices=False)[0].T[:40]
    true = np.linalg.norm(filters @ other, axis=1) / np.linalg.norm(filters @ usual, axis=1)
    ours = skull_effects(np.eye(40), filters, 100 * electrodes, np.array([factor]))[0]
    assert np.ptp(np.log(true)) > 0.2
    np.testing.assert_allclose(ours, true, rtol=0.03)


def test_a_fast_source_is_kept_under_slow_noise_that_is_stronger():
    rng, times_s = np.random.default_rng(0), np.arange(60) / 100
    noise = rng.normal(size=(len(FIELDS), 660)).cumsum(axis=1)
    noise -= np.array([np.convolve(it, np.ones(61) / 61, "same") for it in noise])
    baseline, during = noise[:, 60:540], noise[:, 540:600]
    pattern = unit_vectors(FIELDS[:, 20, 0])
    wave = np.outer(pattern, np.cos(2 * np.pi * 30 * times_s)) * 1.3 * baseline.std()
    problem = replace(
        PROBLEM, data=wave + during, times_s=times_s, baseline=baseline, noise_variance=noise.var()
    )
    signal = signal_of(problem)
    columns = columns_and_errors(signal, PROBLEM.gain @ PROBLEM.gain.T, np.eye(len(FIELDS)))[0]
    assert abs(unit_vectors(signal.maps[:, 0]) @ pattern) < 0.5
    assert np.abs(unit_vectors(columns.T) @ pattern).max() > 0.8


@pytest.mark.parametrize("rhythm", [0, 3])
def test_a_background_is_known_better_than_from_its_samples_alone(rhythm):
    rng, brain = np.random.default_rng(0), PROBLEM.gain @ PROBLEM.gain.T
    true = 0.9 * brain / brain.diagonal().mean() + 0.1 * np.eye(len(brain))
    true += rhythm * np.outer(*[rng.normal(size=len(brain))] * 2)
    samples = rng.multivariate_normal(np.zeros(len(true)), true, 80).T

    def loss(estimate):
        ratios = np.linalg.eigvals(np.linalg.solve(estimate, true)).real
        return np.sum(ratios - np.log(ratios) - 1)

    plain = loss(samples @ samples.T / 80)
    assert loss(background_pattern(samples, brain)) < (0.8 if rhythm else 0.05) * plain


def test_the_map_is_as_wide_as_the_source_and_not_as_its_uncertainty():
    sources = {"n_sources": 1, "extent_mm": 0}
    cases = random_cases(6, 5, montage="biosemi64", snr=3, sources=sources, head={"spacing_mm": 10})
    medians, means = [], []
    for case in range(len(cases)):
        problem, truth = cases.problem(case), cases.truth(case)
        medians.append(earth_movers_mm(cases.map_of(solve(problem).sources[:, 0]), truth))
        drawn = sample_posterior(signal_of(problem), 5, 500, np.random.default_rng(0))
        patches = drawn.dipoles[..., density.WIDTH].astype(int) * len(problem.positions_mm)
        patches = (patches + drawn.points)[drawn.points >= 0]
        mean = drawn.patches.currents(patches, np.ones((len(patches), 3)))
        means.append(earth_movers_mm(cases.map_of(mean), truth))
    assert np.mean(medians) < 0.7 * np.mean(means)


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


@pytest.mark.parametrize("side", [-1, 1])
def test_a_pairs_stronger_side_comes_first(side):
    sides = cdist([[50 * side, 0, 25], [-50 * side, 0, 25]], PROBLEM.positions_mm).argmin(axis=1)
    estimate = solve(noisy(FIELDS[:, sides, 2] @ [1, 0.6], 20))
    assert [place.pair for place in estimate.places] == [1, 1]
    assert np.sign(positions(estimate)[:, 0]).tolist() == [side, -side]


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
        16, 3, montage="biosemi64", snr=10, sources=sources, head={"spacing_mm": 10}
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
