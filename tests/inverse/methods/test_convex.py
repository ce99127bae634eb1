"""The two convex sparse methods against CVXPY."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from eegbench.core.registry import inverse_methods
from eegbench.inverse.methods.blocks import flat
from eegbench.inverse.methods.enet_auto import adapted_basis
from eegbench.inverse.methods.signals import signal_of
from eegbench.inverse.methods.weighted_net import WeightedNet
from eegbench.testing import small_problem


def problem_with(n_orient):
    """In units near 1, which CVXPY's tolerances assume."""
    problem = small_problem(1)
    gain = problem.gain if n_orient == 3 else problem.gain[:, 2::3]
    scale = np.abs(problem.data).max()
    return replace(
        problem,
        gain=gain / np.abs(gain).max(),
        data=problem.data / scale,
        n_orient=n_orient,
        noise_variance=problem.noise_variance / scale**2,
    )


def minimum(objective):
    return cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)


@pytest.mark.parametrize("n_orient", [1, 3])
@pytest.mark.parametrize("lam", [0.3, 1e-3])
def test_mxne(n_orient, lam):
    problem = problem_with(n_orient)
    estimate = inverse_methods["mxne"](problem, None, lam=lam, debias=False)
    norms = np.linalg.norm(problem.gain.T.reshape(81, -1), axis=1)
    j = cp.Variable((81, n_orient))
    objective = cp.sum_squares(problem.data[:, 0] - problem.gain @ cp.vec(j, order="C"))
    objective += estimate.weights[0] * (norms / norms.max()) ** 0.8 @ cp.norm(j, axis=1)
    expected = minimum(objective)
    j.value = estimate.sources.reshape(81, -1)
    assert objective.value == pytest.approx(expected, rel=2e-6)
    assert estimate.gap <= 1e-6


@pytest.mark.parametrize("n_orient", [1, 3])
@pytest.mark.parametrize("share", [None, 0.5, 0.9999])
def test_enet_auto_is_the_elastic_net_in_the_currents(n_orient, share):
    """The objective as the manual states it, with no change of variable."""
    problem = problem_with(n_orient)
    estimate = inverse_methods["enet-auto"](problem, None, share=share, refit=False)
    basis = adapted_basis(signal_of(problem), 0.0)
    gain, y = basis.whitener.T @ problem.gain, problem.data[:, 0] @ basis.whitener
    blocks = np.split(gain, 81, axis=1)
    parts = [np.linalg.svd(block, full_matrices=False)[1:] for block in blocks]
    scale = basis.weights[0].max() * parts[0][0].min()
    j = cp.Variable((81, n_orient))
    l1 = sum(cp.norm(block @ j[i]) for i, block in enumerate(blocks))
    l2 = sum(cp.sum_squares(np.sqrt(s)[:, None] * axes @ j[i]) for i, (s, axes) in enumerate(parts))
    misfit = cp.sum_squares(y - gain @ cp.vec(j, order="C"))
    minimum(misfit + estimate.weights[0] * l1 + estimate.weights[1] * scale * l2)

    expected = j.value.ravel()
    assert np.linalg.norm(estimate.sources[:, 0] - expected) < 2e-3 * np.linalg.norm(expected)
    assert estimate.gap <= 1e-6


def random_net(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(40, 3, 10)), 10 ** rng.uniform(-1, 1, (40, 3)), rng.normal(size=10)


@pytest.mark.parametrize("most_steps", [0, 2, 500])
def test_the_gap_bounds_the_distance_to_the_minimum(monkeypatch, most_steps):
    monkeypatch.setattr("eegbench.inverse.methods.weighted_net._MOST_STEPS", most_steps)
    atoms, weights, y = random_net(0)
    solution = WeightedNet(atoms, weights, y, 1.5).solve(0.3)
    b = cp.Variable((40, 3))
    objective = cp.sum_squares(y - cp.vec(b, order="C") @ flat(atoms))
    objective += 3 * cp.sum(cp.norm(b, axis=1)) + 0.3 * cp.sum(cp.multiply(weights, b**2))
    least = minimum(objective)
    b.value = solution.coefficients.reshape(40, 3)
    assert solution.rss + solution.penalty == pytest.approx(objective.value)
    assert 1 - least / objective.value <= solution.gap + 1e-7
    assert solution.converged == (most_steps == 500)


def test_df_is_the_trace_of_the_jacobian():
    atoms, weights, y = random_net(1)

    def fit(data):
        return WeightedNet(atoms, weights, data, 1.5).solve(0.3).coefficients @ flat(atoms)

    trace = sum((fit(y + 1e-3 * e) - fit(y - 1e-3 * e)) @ e for e in np.eye(10)) / 2e-3
    assert WeightedNet(atoms, weights, y, 1.5).solve(0.3).df == pytest.approx(trace, abs=0.02)
