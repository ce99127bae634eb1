from dataclasses import replace

import mne
import numpy as np
import pytest
from mne.minimum_norm import apply_inverse, make_inverse_operator

from eegbench.core.records import Problem


def problem_of(n_orient, n_removed=0, n_times=4):
    """Whitened sensors of 12 electrodes, less the reference and some removed directions."""
    rng = np.random.default_rng(0)
    projection = rng.normal(size=(11 - n_removed, 12))
    projection -= projection.mean(axis=1, keepdims=True)
    return Problem(
        projection @ rng.normal(size=(12, 30 * n_orient)),
        projection @ rng.normal(size=(12, n_times)),
        rng.uniform(-60, 60, (30, 3)),
        np.array([[0, 1]]),
        n_orient,
        noise_variance=0.3,
        channels=tuple(f"C{number}" for number in range(12)),
        electrodes_mm=rng.uniform(-90, 90, (12, 3)),
        projection=projection,
        times_s=0.1 + np.arange(n_times) / 250,
    )


BARE = replace(problem_of(3), projection=None, noise_variance=None, times_s=None)


@pytest.mark.parametrize(
    "problem", [problem_of(3), problem_of(1), problem_of(3, 2), problem_of(1, 1, 1), BARE]
)
def test_mnes_minimum_norm_solves_the_same_problem(problem):
    evoked, forward, noise = problem.to_mne()
    fixed = problem.n_orient == 1
    inverse = make_inverse_operator(
        evoked.info, forward, noise, depth=None, fixed=fixed, verbose=False
    )
    found = apply_inverse(evoked, inverse, 0.1, "MNE", None if fixed else "vector", verbose=False)

    gram = problem.gain @ problem.gain.T
    ridge = gram + 0.1 * gram.diagonal().mean() * np.eye(len(gram))
    expected = problem.gain.T @ np.linalg.solve(ridge, problem.data)
    if fixed:  # MNE signs the currents of a fixed forward model.
        assert (found.data < 0).any()
    np.testing.assert_allclose(found.data.reshape(expected.shape), expected, atol=1e-6)


def test_it_keeps_the_times_the_positions_and_the_level_of_the_noise():
    problem = problem_of(3)
    evoked, forward, noise = problem.to_mne()

    np.testing.assert_allclose(evoked.times, problem.times_s)
    np.testing.assert_allclose(1e3 * forward["source_rr"], problem.positions_mm)
    np.testing.assert_allclose(1e3 * evoked.info["chs"][5]["loc"][:3], problem.electrodes_mm[5])
    whitener = mne.cov.compute_whitener(noise, evoked.info, pca=True, verbose=False)[0]
    power = np.sum(problem.data**2) / problem.noise_variance
    assert np.sum((whitener @ evoked.data) ** 2) == pytest.approx(power)


@pytest.mark.parametrize("n_orient", [1, 3])
def test_mnes_sparse_solvers_and_beamformer_find_a_source(n_orient):
    problem = problem_of(n_orient, n_times=40)
    course = 30 * np.sin(np.arange(40))
    problem = replace(problem, data=problem.data + np.outer(problem.gain[:, 7 * n_orient], course))
    evoked, forward, noise = problem.to_mne()
    options = {"loose": float(n_orient == 3), "depth": None, "verbose": False}
    covariance = mne.Covariance(np.cov(evoked.data), evoked.ch_names, [], noise["projs"], 39)
    filters = mne.beamformer.make_lcmv(evoked.info, forward, covariance, 0.05, noise, verbose=False)

    for found in (
        mne.inverse_sparse.mixed_norm(evoked, forward, noise, 50, **options),
        mne.inverse_sparse.gamma_map(evoked, forward, noise, 1.0, **options),
        mne.beamformer.apply_lcmv(evoked, filters, verbose=False),
    ):
        assert found.vertices[0][np.abs(found.data).max(axis=1).argmax()] == 7
