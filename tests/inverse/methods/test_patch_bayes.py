"""`flex-champagne` and `msp`, on known patches and against Champagne."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from eegbench.core.errors import InputError
from eegbench.core.records import Problem
from eegbench.core.registry import inverse_methods
from eegbench.inverse.methods.patches import patch_dictionary, spread_order
from eegbench.inverse.methods.sparse_bayes import Prior, champagne_updates
from eegbench.testing import small_problem
from tests.inverse.methods.test_enet_auto import NEIGHBOURS, POINTS, head

LEFT = np.array([-40.0, 0.0, 30.0])


@pytest.fixture(scope="module")
def gain():
    return head(80)


def bump(centre, sigma_mm, direction):
    heights = np.exp(-np.sum((POINTS - centre) ** 2, axis=1) / (2 * sigma_mm**2))
    return np.outer(heights / heights.sum(), direction).ravel()


def measured(gain, currents, snr):
    signal = gain @ currents.reshape(len(gain.T), -1)
    deviation, times_s = np.sqrt(np.mean(signal**2)) / snr, np.arange(signal.shape[1]) / 100
    data = signal + deviation * np.random.default_rng(0).normal(size=signal.shape)
    return Problem(gain, data, POINTS, NEIGHBOURS, 3, deviation**2, times_s=times_s)


def solve(name, problem, **parameters):
    return inverse_methods[name](problem, None, **parameters).sources


def test_with_points_alone_flex_champagne_is_champagne():
    problem = replace(small_problem(n_electrodes=32), model_error=0.01)
    expected = solve("champagne", problem)
    found = solve("flex-champagne", problem, max_order=0)
    np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


def test_flex_champagne_tells_a_point_from_a_patch(gain):
    courses = np.random.default_rng(1).normal(size=(2, 40))
    point, patch = bump([40, 20, 30], 1, [0, 0, 1]), bump([-10, -20, 50], 14, [0, 1, 0])
    currents = np.column_stack([point, patch]) @ courses
    problem = measured(gain, currents, snr=300)

    def likeness(name):
        patterns = solve(name, problem) @ np.linalg.pinv(courses)
        return [np.corrcoef(*each)[0, 1] for each in zip(patterns.T, (point, patch), strict=True)]

    assert min(likeness("flex-champagne")) > 0.8
    assert likeness("champagne")[1] < 0.6


@pytest.mark.parametrize("name", ["flex-champagne", "msp"])
def test_the_fit_leaves_the_noise_and_keeps_the_whole_current(gain, name):
    currents = bump(LEFT, 9, [0, 0.6, 0.8])
    problem = measured(gain, currents, snr=30)
    sources = solve(name, problem)
    residual = problem.data - gain @ sources
    assert np.mean(residual**2) == pytest.approx(problem.noise_variance, rel=0.3)
    np.testing.assert_allclose(sources.reshape(-1, 3).sum(axis=0), [0, 0.6, 0.8], atol=0.08)


@pytest.mark.parametrize("n_orient", [1, 3])
@pytest.mark.parametrize("sides", [1, 2])
def test_msp_takes_a_bilateral_patch_only_for_a_bilateral_source(gain, sides, n_orient):
    direction = np.array([0.6, 0, 0.8] if n_orient == 3 else [0, 0, 1])
    mirror = np.array([-1, 1, 1])
    currents = bump(LEFT, 9, direction) + (sides - 1) * bump(LEFT * mirror, 9, direction * mirror)
    problem = measured(gain, currents, snr=5)
    if n_orient == 1:
        problem = replace(problem, gain=gain[:, 2::3], n_orient=1)
    heights = np.linalg.norm(solve("msp", problem).reshape(-1, n_orient), axis=1)
    left, right = heights * (POINTS[:, 0] < 0), heights * (POINTS[:, 0] > 0)
    assert np.linalg.norm(left @ POINTS / left.sum() - LEFT) <= 15
    assert right.max() / left.max() == pytest.approx(sides - 1, abs=0.1)


def test_a_bilateral_patch_lends_a_faint_side_the_others_evidence(gain):
    """The sensors barely see the right half, so only the pair can put current there."""
    currents = bump(LEFT, 9, [0.6, 0, 0.8]) + bump(LEFT * [-1, 1, 1], 9, [-0.6, 0, 0.8])
    problem = measured(gain * np.repeat(np.where(POINTS[:, 0] > 0, 0.1, 1), 3), currents, snr=10)
    moments = solve("msp", problem).reshape(-1, 3)
    np.testing.assert_allclose(moments[POINTS[:, 0] > 0].sum(axis=0), [-0.6, 0, 0.8], atol=0.25)


def test_the_evidence_over_patches_rises_to_a_stationary_point(gain):
    problem = measured(gain, bump(LEFT, 9, [0, 0.6, 0.8]), snr=10)
    blocks = patch_dictionary(problem, [3]).fields[::5]
    blocks /= np.linalg.norm(blocks, axis=(1, 2), keepdims=True)
    v = problem.data / problem.data.std()
    start = Prior(np.arange(len(blocks)), np.full(len(blocks), 0.1))
    costs = []
    for prior, noise in islice(champagne_updates(blocks, np.empty((0, 79)), v, 0.01, start), 600):
        kept = blocks[prior.points]
        covariance = np.tensordot(prior.variances[:, None, None] * kept, kept, ([0, 1], [0, 1]))
        precision = np.linalg.inv(covariance + noise)
        costs.append(np.sum(v * (precision @ v)) - np.linalg.slogdet(precision)[1])
    assert np.diff(costs).max() < 1e-6
    # The cost's slope in a patch's variance is the difference of these two.
    ratios = np.sum((blocks @ precision @ v) ** 2, (1, 2)) / np.sum(
        blocks @ precision * blocks, (1, 2)
    )
    assert ratios.max() < 1.01
    assert ratios[prior.points[prior.variances.argmax()]] == pytest.approx(1, abs=0.01)


def test_centres_are_spread_evenly():
    apart = np.linalg.norm(POINTS[:, None] - POINTS[spread_order(POINTS, 50)], axis=2)
    between = np.sort(apart[spread_order(POINTS, 50)], axis=1)[:, 1]
    assert apart.min(axis=1).max() <= between.min()


@pytest.mark.parametrize("name", ["flex-champagne", "flex-music"])
def test_orders_the_wrong_way_round_are_refused(name):
    with pytest.raises(InputError, match="min_order"):
        solve(name, small_problem(), min_order=8, max_order=2)
