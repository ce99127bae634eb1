"""The temporal methods, each against its own mathematics."""

from dataclasses import replace
from itertools import combinations, islice

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from eegbench.core.errors import Skipped
from eegbench.core.registry import inverse_methods
from eegbench.heads.templates import template_cortex
from eegbench.inverse.methods import model_averaging, sparse_bayes
from eegbench.inverse.methods.blocks import gram_roots, grams, point_blocks
from eegbench.inverse.methods.dynamic_loreta import filtered
from eegbench.inverse.methods.group_lasso import GroupLasso
from eegbench.inverse.methods.kernels import smooth_kernel
from eegbench.inverse.methods.patches import patch_dictionary
from eegbench.inverse.methods.signals import signal_of
from eegbench.inverse.penalised.operators import laplacian
from eegbench.inverse.selection import noise_rss
from eegbench.testing.examples import RESPONSE_POINTS, small_problem, small_response

TEMPORAL = sorted(name for name, method in inverse_methods.items() if method.temporal)
FOCAL = ["mxne", "irmxne", "gamma-map", "champagne", "rap-music", "flex-music", "csmeg", "lcmv"]


def solve(name, problem, **parameters):
    return inverse_methods[name](problem, np.random.default_rng(0), **parameters)


def amplitudes(estimate):
    return np.linalg.norm(estimate.sources.reshape(81, -1), axis=1)


def two_strongest(estimate):
    return tuple(sorted(np.argsort(amplitudes(estimate))[-2:]))


def response(**options):
    return small_response(n_electrodes=32, **options)


def noisy(problem, signal, snr=100):
    deviation = signal.std() / snr
    noise = deviation * np.random.default_rng(0).normal(size=signal.shape)
    return replace(
        problem, data=signal + noise, noise_variance=deviation**2, baseline=noise[:, ::-1]
    )


@pytest.mark.parametrize("name", FOCAL)
def test_two_dipoles_without_a_mean_are_found(name):
    assert two_strongest(solve(name, response())) == RESPONSE_POINTS


def test_two_scanned_dipoles_are_the_pair_that_fits_best():
    assert two_strongest(solve("dipole-scan", response(), n_dipoles=2)) == RESPONSE_POINTS


@pytest.mark.parametrize("seed", range(3))
def test_lcmv_cancels_fully_correlated_sources_and_champagne_does_not(seed):
    apart, alike = response(seed=seed), response(seed=seed, correlation=1.0)

    def kept(name):
        before, after = (amplitudes(solve(name, p))[[*RESPONSE_POINTS]] for p in (apart, alike))
        return after / before

    assert (kept("lcmv") < 0.2).all()
    np.testing.assert_allclose(kept("champagne"), 1, atol=0.1)
    assert two_strongest(solve("champagne", alike)) == RESPONSE_POINTS


def test_lcmv_skips_an_instant():
    with pytest.raises(Skipped, match="covariance over time"):
        solve("lcmv", small_problem())


def test_champagne_never_lowers_the_likelihood():
    problem = response()
    v = signal_of(problem).maps / np.sqrt(signal_of(problem).power)
    blocks = point_blocks(problem.gain / problem.gain.std(), 3)
    start = sparse_bayes.Prior(np.arange(81), np.full(81, 0.01))
    costs = []
    for prior, noise in islice(sparse_bayes.champagne_updates(blocks, np.eye(31), v, 0, start), 40):
        kept = blocks[prior.points]
        covariance = np.einsum("p,pos,pot->st", prior.variances, kept, kept) + noise
        costs.append(np.linalg.slogdet(covariance)[1] + np.sum(v * np.linalg.solve(covariance, v)))
    assert (np.diff(costs) < 0).all()


def test_champagne_learns_a_noisy_channel_that_misleads_gamma_map():
    problem = response(n_samples=200)
    data = problem.data.copy()
    data[7] += 3 * data.std() * np.random.default_rng(1).normal(size=200)
    faulty = replace(problem, data=data)

    def stray(name):
        found = amplitudes(solve(name, faulty))
        return 1 - found[[*RESPONSE_POINTS]].sum() / found.sum()

    assert stray("champagne") < 0.1 < 0.5 < stray("gamma-map")
    added = np.var(data[7] - problem.data[7]) / 31 + problem.noise_variance
    assert solve("champagne", faulty).lam * np.mean(data**2) == pytest.approx(added, rel=0.1)


@pytest.mark.parametrize("ridge", [0.0, 0.5])
@pytest.mark.parametrize(("n_orient", "n_samples"), [(1, 1), (1, 4), (3, 4)])
def test_group_lasso_against_cvxpy_and_its_own_jacobian(n_orient, n_samples, ridge):
    rng = np.random.default_rng(0)
    atoms, data = rng.normal(size=(30, n_orient, 8)), rng.normal(size=(8, n_samples))
    lasso = GroupLasso(atoms, np.ones(30), data, 1.0, ridge)
    fit, gap = lasso.solve()
    x = cp.Variable((30 * n_orient, n_samples))
    lengths = cp.norm(cp.reshape(x, (30, n_orient * n_samples), order="C"), axis=1)
    misfit = cp.sum_squares(data - atoms.reshape(-1, 8).T @ x)
    objective = misfit / 2 + cp.sum(lengths) + ridge * cp.sum_squares(x) / 2
    assert fit.value == pytest.approx(cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL))
    assert gap < 1e-9

    def residual(y):
        return replace(lasso, data=y).solve(fit)[0].residual

    steps = 1e-3 * np.eye(data.size).reshape(-1, *data.shape)
    left = sum(np.vdot(residual(data + e) - residual(data - e), e) for e in steps) / 2e-6
    assert lasso.degrees_of_freedom(fit, n_samples) == pytest.approx(8 - left / n_samples, abs=0.02)


def test_the_closed_form_of_the_inverse_root():
    rng = np.random.default_rng(0)
    blocks = 10 ** rng.uniform(-2, 0, (500, 3, 1)) * rng.normal(size=(500, 3, 6))
    blocks[0], blocks[1] = np.eye(3, 6), np.diag([1, 1, 0.1]) @ np.eye(3, 6)
    left, _, right = np.linalg.svd(blocks, full_matrices=False)
    np.testing.assert_allclose(gram_roots(grams(blocks)) @ blocks, left @ right, atol=1e-7)


def patches(problem, order):
    dictionary = patch_dictionary(problem, [order])
    shapes = dictionary.currents(np.array(RESPONSE_POINTS), np.eye(2))
    patterns = (shapes[:, None, :] * np.array([[0, 1], [0.6, 0], [0.8, 0]])).reshape(-1, 2)
    return patterns @ np.array([np.sin(30 * problem.times_s), np.cos(70 * problem.times_s)])


@pytest.mark.parametrize("order", [0, 1, 4])
def test_flex_music_recovers_the_extent(order):
    problem = response()
    currents = patches(problem, order)
    found = solve("flex-music", noisy(problem, problem.gain @ currents, 1000)).sources
    assert np.linalg.norm(found - currents) < 0.01 * np.linalg.norm(currents)


def test_flex_music_without_diffusion_is_rap_music():
    expected = solve("rap-music", response()).sources
    np.testing.assert_allclose(solve("flex-music", response(), max_order=0).sources, expected)


@pytest.mark.parametrize("correlated", [False, True])
def test_enet_auto_recovers_two_patches_and_their_courses(correlated):
    problem = response()
    currents = patches(problem, 1)
    if correlated:
        currents = np.outer(currents[:, 12], np.sin(30 * problem.times_s))
    estimate = solve("enet-auto", noisy(problem, problem.gain @ currents))
    assert np.linalg.norm(estimate.sources - currents) < 0.25 * np.linalg.norm(currents)
    assert estimate.gap < 1e-6


@pytest.mark.parametrize("smoothing", [1, 8])
def test_noise_adds_no_component_however_slow(smoothing):
    problem = response(n_samples=100)
    walk = np.random.default_rng(0).normal(size=(31, 408)).cumsum(axis=1)
    noise = 0.01 * (walk[:, smoothing:] - walk[:, :-smoothing]) / np.sqrt(smoothing)
    data, baseline = problem.data + noise[:, :100], noise[:, 100:]
    problem = replace(problem, data=data, baseline=baseline, noise_variance=1e-4)
    assert signal_of(problem).n_components() == 2


def test_each_step_of_dynamic_loreta_solves_its_least_squares_problem():
    problem, lam, model = small_response(n_samples=6), 1e-3, np.array([1.2, -0.5])
    L = laplacian(problem.neighbours, 81)
    kernel = smooth_kernel(problem, 0.0)
    found = filtered(kernel, problem.data, lam, model, 0.3 * L)[0]
    K, L = problem.gain, np.kron(L.toarray(), np.eye(3))
    weight = lam * np.sum(np.linalg.solve(L.T, K.T) ** 2) / len(K)
    past = [np.zeros(243), np.zeros(243)]
    for v in problem.data.T:
        predicted = (np.eye(243) - 0.3 * L) @ (1.2 * past[-1] - 0.5 * past[-2])
        penalty = weight * L.T @ L
        past.append(np.linalg.solve(K.T @ K + penalty, K.T @ v + penalty @ predicted))
    np.testing.assert_allclose(found, np.transpose(past[2:]), atol=1e-6 * np.abs(found).max())


def test_dynamic_loreta_follows_a_rhythm_better_than_loreta_at_any_lambda():
    problem = response(n_samples=200)
    kernel = smooth_kernel(problem, 0.0)
    weighted, rng = kernel.weighted.reshape(243, -1), np.random.default_rng(1)
    currents = np.outer(weighted @ rng.normal(size=31), np.sin(25 * problem.times_s))
    problem = noisy(problem, problem.gain @ currents, snr=1)
    still = (weighted @ kernel.precision(lam) @ problem.data for lam in np.logspace(-3, 2, 20))
    least = min(np.linalg.norm(sources - currents) for sources in still)
    assert np.linalg.norm(solve("dynamic-loreta", problem).sources - currents) < 0.9 * least


def test_csmeg_is_stationary_fits_to_the_noise_and_widens_with_its_support():
    problem = response()
    problem = replace(problem, noise_variance=0.02 * np.mean(problem.data**2))
    estimates = [solve("csmeg", problem, support=c) for c in (0.0, 0.99, 0.9999, 1.0)]
    sizes = [np.count_nonzero(amplitudes(each)) for each in estimates]
    assert sizes == sorted(sizes)
    assert (sizes[0], sizes[-1]) == (2, 81)
    for each in estimates:
        residual = problem.data - problem.gain @ each.sources
        assert np.sum(residual**2) / residual.shape[1] == pytest.approx(noise_rss(problem))
    widest = solve("wmne", problem, depth=1.0, lam=estimates[-1].lam).sources
    np.testing.assert_allclose(estimates[-1].sources, widest, atol=1e-8 * np.abs(widest).max())


def test_bma_against_the_sum_over_all_sets_of_regions():
    rng = np.random.default_rng(0)
    fields = rng.normal(size=(4, 6, 2))
    v = fields[1] @ [1.0, 0.5] + 0.5 * rng.normal(size=6)
    v /= np.sqrt(np.mean(v**2))
    evidence = model_averaging.Evidence(fields @ fields.mT, v[:, None], 0.2, 1)
    exact = {}
    for model in (each for size in range(1, 5) for each in combinations(range(4), size)):
        prior = sum(fields[region] @ fields[region].T for region in model)
        covariances = (a * prior + 0.2 * np.eye(6) for a in np.logspace(-3, 1, 60))
        exact[frozenset(model)] = max(multivariate_normal(cov=C).pdf(v) for C in covariances)
    within = {model: each for model, each in exact.items() if each > max(exact.values()) / 20}
    expected = {model: each / sum(within.values()) for model, each in within.items()}
    assert len(expected) > 1
    assert model_averaging.occams_window(evidence, 20) == pytest.approx(expected, abs=0.01)


def test_bma_confines_the_current_to_the_active_region():
    problem = response()
    inside = model_averaging.partition(problem.positions_mm, 3) == 3
    currents = np.outer(np.outer(inside, [0, 0.6, 0.8]), np.sin(30 * problem.times_s))
    found = amplitudes(solve("bma", noisy(problem, problem.gain @ currents, snr=10)))
    assert found[inside].sum() > 0.9 * found.sum()


def test_bma_takes_the_atlas_on_the_template_and_compact_parts_elsewhere():
    from eegbench.heads.atlas import region_names

    points = template_cortex()[0].points_mm
    names = region_names(points, cortex=True)
    assert (np.unique(names)[model_averaging.partition(points, 1)] == names).all()
    labels = model_averaging.partition(points + np.array([0, 30, 45]), 1)
    assert labels.max() == 67
    assert max(np.ptp(points[labels == part], axis=0).max() for part in range(68)) < 60


def awkward_windows():
    problem = small_response(n_samples=10)
    noise = np.random.default_rng(0).normal(size=problem.data.shape)
    blind = problem.gain.copy()
    blind[:, :3] = blind[:, 5] = 0
    return {
        "zero data": replace(problem, data=0 * noise),
        "a constant": replace(problem, data=np.tile(problem.data[:, [2]], 10), noise_variance=0.0),
        "two samples": replace(problem, data=problem.data[:, 1:3], times_s=problem.times_s[:2]),
        "less than the noise": replace(problem, data=noise, noise_variance=1e6, model_error=0.03),
        "a flat baseline": replace(problem, baseline=0 * noise, model_error=0.03),
        "a silent point and direction": replace(problem, gain=blind),
        "no neighbours": replace(problem, neighbours=np.empty((0, 2), dtype=int)),
        "three electrodes": small_response(n_electrodes=3, n_samples=10),
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TEMPORAL)
def test_awkward_windows(name):
    for kind, problem in awkward_windows().items():
        sources = solve(name, problem).sources
        assert sources.shape == (243, problem.data.shape[1]), kind
        assert np.isfinite(sources).all(), kind
        assert kind != "zero data" or not sources.any()
