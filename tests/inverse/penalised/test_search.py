"""GCV on the coarse grid of the slow sums of l1 terms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from eegbench.inverse.penalised.model import estimate
from eegbench.inverse.solvers import working_set
from eegbench.inverse.solvers.cholesky import SparseFactor
from tests.inverse.oracle import PRESETS, minimum, objective, terms_of
from tests.inverse.problems import lattice, model_of, shell, surface


def pure_noise():
    problem = lattice()
    return replace(problem, data=np.random.default_rng(3).normal(size=problem.data.shape))


PROBLEMS = {
    "lattice": lambda: lattice(4),
    "many sensors": lambda: lattice(5, n_electrodes=32),
    "surface": surface,
    "shell": shell,
    "noise": pure_noise,
}


def exact_scores(problem, terms):
    """Every third lambda down to the first that leaves at most one df, and GCV there."""
    model, n = model_of(problem, terms), len(problem.data)
    rows = []
    for lam in model.lambdas()[2::3]:
        solution = model.solve(model.data, lam)
        df = solution.df + n - len(model.setup.form.basis)
        rows.append((lam, n * solution.rss / max(n - df, 1e-9) ** 2))
        if df >= n - 1:
            break
    return np.array(rows).T


@pytest.mark.parametrize("name", ["lattice", "many sensors", "surface", "noise"])
def test_lfusion_takes_the_least_gcv_before_the_fit_is_exact(name):
    problem = PROBLEMS[name]()
    lambdas, scores = exact_scores(problem, PRESETS["lfusion"])
    result = estimate(problem, PRESETS["lfusion"])
    assert (result.lam, result.gcv) == pytest.approx((lambdas[scores.argmin()], scores.min()))


@pytest.mark.parametrize("name", PROBLEMS)
def test_lfused_solves_exactly_at_a_lambda_whose_exact_gcv_is_near_the_least(name, monkeypatch):
    problem, terms = PROBLEMS[name](), PRESETS["lfused"]
    result = estimate(problem, terms)
    reached = objective(problem, terms, result.weights, result.sources[:, 0]).value
    assert result.converged
    assert reached == pytest.approx(minimum(problem, terms, result.weights), rel=1e-4)
    monkeypatch.setattr(working_set, "_NEARLY_ALL", 0)
    lambdas, scores = exact_scores(problem, terms)
    # One degree of freedom more or less can change a score fourfold.
    assert scores[np.abs(np.log(lambdas / result.lam)).argmin()] <= 4 * scores.min()


@pytest.mark.parametrize("name", ["lfusion", "lfused"])
def test_with_a_model_error_gcv_fits_no_closer_than_the_noise(name):
    problem = replace(
        lattice(4), model_error=0.1, noise_variance=0.1 * np.mean(lattice(4).data ** 2)
    )
    limit = estimate(problem, PRESETS[name], "discrepancy")
    assert estimate(replace(problem, model_error=0.0), PRESETS[name]).lam < limit.lam
    assert estimate(problem, PRESETS[name]).lam == pytest.approx(limit.lam)


@pytest.mark.parametrize("text", ["l1 + l1:laplacian-zero", "l1 + l1:gradient"])
def test_the_choice_does_not_depend_on_the_basis_of_the_sensors(text):
    problem = shell(1)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    turned = replace(problem, gain=turn @ problem.gain, data=turn @ problem.data)
    first, second = (estimate(p, terms_of(text)) for p in (problem, turned))
    assert (second.lam, second.df) == pytest.approx((first.lam, first.df))


@pytest.mark.parametrize("n_columns", [1, 7, 150])
def test_the_sparse_factor_agrees_with_a_dense_solve(n_columns):
    rng = np.random.default_rng(n_columns)
    links = sparse.random_array((n_columns, n_columns), density=0.02, rng=rng)
    H = sparse.vstack([sparse.eye_array(n_columns), links], format="csr")
    theta = np.repeat([3.0, 0.1], n_columns) * rng.choice([-1, 1], 2 * n_columns)
    factor = SparseFactor(H, sparse.eye_array(2 * n_columns, format="csr"))
    factor.update(theta)
    dense, right = H.toarray()[:, factor.order], rng.normal(size=(n_columns, 19))
    expected = np.linalg.solve(dense.T * theta @ dense, right)
    solved = factor.backward(factor.forward(right[:, 0]) / factor.pivots)
    assert solved == pytest.approx(expected[:, 0])
    assert factor.gram(right)[1] == pytest.approx(right.T @ expected)
