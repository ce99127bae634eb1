"""Convex models against CVXPY, and their gaps against the truth."""

from dataclasses import replace

import numpy as np
import pytest

from eegbench import inverse_methods
from eegbench.inverse.penalised.model import estimate
from eegbench.inverse.solvers import fusion, majorisation
from tests.inverse.oracle import PRESETS, minimum, objective, terms_of
from tests.inverse.problems import lattice, model_of, shell, surface

CONVEX = [name for name in PRESETS if name != "scad"]
CUSTOM = [
    "l2:gradient",
    "l2:depth:0.2 + l2:gradient:0.8",
    "l1:depth",
    "group-l1",
    "group-l1:gradient",
    "group-l1:depth:0.7 + l2:depth:0.3",
    "l1:identity:0.9 + l2:laplacian:0.1",
    "l1 + l1:gradient",
    "l1:gradient + l2:gradient",
    "l2:identity:0.1 + l1:gradient:0.5 + group-l1:laplacian:0.4",
]


def assert_minimal(problem, terms, result, tolerance=1e-6):
    assert result.converged
    assert result.gap <= tolerance
    for column, sources in enumerate(result.sources.T):
        ours = objective(problem, terms, result.weights, sources, column).value
        assert ours == pytest.approx(
            minimum(problem, terms, result.weights, column), rel=tolerance + 1e-5
        )


@pytest.mark.parametrize("make", [lattice, surface])
@pytest.mark.parametrize("name", CONVEX)
def test_preset_agrees_with_cvxpy_at_its_stored_weights(name, make):
    problem = make()
    for parameters in ({}, {"lam": 0.3}):
        assert_minimal(problem, PRESETS[name], inverse_methods[name](problem, None, **parameters))


@pytest.mark.parametrize("make", [lattice, surface])
@pytest.mark.parametrize("text", CUSTOM)
def test_any_convex_list_of_terms_agrees_with_cvxpy(text, make):
    problem, terms = make(1), terms_of(text)
    for lam in (0.5, 0.01):
        assert_minimal(problem, terms, estimate(problem, terms, lam=lam))


@pytest.mark.parametrize("name", CONVEX)
def test_every_solution_of_a_path_is_certified(name):
    model = model_of(lattice(2, n_electrodes=32), PRESETS[name])
    path = list(model.path(model.lambdas()))
    assert len(path) == 60
    assert max(solution.gap for solution in path) <= (1e-4 if name == "lfused" else 1e-6)
    assert path[-1].rss < 1e-3 * path[0].rss


@pytest.mark.parametrize(
    "text", ["l1 + l1:laplacian", "l1 + l1:gradient", "group-l1 + l2:laplacian"]
)
def test_a_working_set_solves_the_whole_model(text):
    problem, terms = shell(), terms_of(text)
    result = estimate(problem, terms, lam=0.3)
    assert np.mean(result.sources == 0) > 0.3
    assert_minimal(problem, terms, result, tolerance=1e-4)


@pytest.mark.parametrize("name", CONVEX)
def test_trials_are_each_solved_at_the_weights_of_their_mean(name):
    problem = lattice(3, n_columns=3)
    mean = replace(problem, data=problem.data.mean(axis=1, keepdims=True))
    result = inverse_methods[name](problem, None, lam=0.05)
    assert result.weights == pytest.approx(inverse_methods[name](mean, None, lam=0.05).weights)
    assert_minimal(problem, PRESETS[name], result)


@pytest.mark.parametrize("name", ["lasso", "enet", "lfusion", "lfused"])
def test_the_gap_of_an_unfinished_solve_bounds_its_true_error(name, monkeypatch):
    monkeypatch.setattr(majorisation, "_MOST_STEPS", 8)
    problem = lattice()
    result = estimate(problem, PRESETS[name], lam=0.1, solver="mm")
    ours = objective(problem, PRESETS[name], result.weights, result.sources[:, 0]).value
    assert not result.converged
    assert 1e-4 < 1 - minimum(problem, PRESETS[name], result.weights) / ours <= result.gap


def test_the_gap_of_unfinished_cuts_bounds_their_true_error(monkeypatch):
    monkeypatch.setattr(fusion, "_MOST_ROUNDS", 4)
    problem, terms = lattice(), PRESETS["lfusion"]
    result = estimate(problem, terms, lam=0.01)
    ours = objective(problem, terms, result.weights, result.sources[:, 0]).value
    assert not result.converged
    assert 1e-4 < 1 - minimum(problem, terms, result.weights) / ours <= result.gap


def test_forgetting_patches_leaves_the_solution_as_it_is(monkeypatch):
    problem = lattice()
    whole = estimate(problem, PRESETS["lfusion"])
    monkeypatch.setattr(fusion, "_PATCHES_KEPT", 10)
    assert estimate(problem, PRESETS["lfusion"]).sources == pytest.approx(whole.sources, abs=1e-8)


@pytest.mark.parametrize("text", ["l1 + l1:laplacian", "group-l1", "l1:gradient + l1:laplacian"])
def test_a_large_lambda_gives_exact_zeros(text):
    assert not estimate(lattice(), terms_of(text), lam=100.0).sources.any()


def test_lasso_meets_its_optimality_conditions_with_repeated_and_empty_columns():
    problem = lattice()
    gain = problem.gain.copy()
    gain[:, :100], gain[:, 100:110] = gain[:, 143:], 0
    result = estimate(replace(problem, gain=gain), PRESETS["lasso"], lam=0.01)
    j = result.sources[:, 0]
    subgradient = 2 * (problem.data[:, 0] - gain @ j) @ gain / result.weights[0]
    assert np.abs(subgradient).max() <= 1 + 1e-8
    assert subgradient[j != 0] == pytest.approx(np.sign(j[j != 0]))
    assert result.df == np.count_nonzero(j)
