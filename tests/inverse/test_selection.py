"""The rules for lambda."""

from dataclasses import replace

import numpy as np
import pytest

from eegbench.core.errors import InputError
from eegbench.inverse.penalised.model import estimate
from eegbench.inverse.selection import Path, choose, noise_rss
from tests.inverse.oracle import PRESETS
from tests.inverse.problems import lattice, model_of


def test_gcv_picks_the_minimum_of_the_textbook_formula():
    problem = lattice()
    gram, v = problem.gain @ problem.gain.T, problem.data[:, 0]
    model = model_of(problem, PRESETS["mn"])
    weights = [model.penalties(lam)[0].weight for lam in model.lambdas()]
    leftovers = [w * np.linalg.inv(gram + w * np.eye(len(v))) for w in weights]
    scores = [len(v) * np.sum((R @ v) ** 2) / np.trace(R) ** 2 for R in leftovers]
    result = estimate(problem, PRESETS["mn"])
    assert result.weights[0] == pytest.approx(weights[np.argmin(scores)])
    assert result.gcv == pytest.approx(min(scores))


def test_gcv_passes_over_fits_that_use_every_sensor():
    path = Path(np.array([9.0, 1.0, 1e-9]), np.array([1.0, 5.0, 12.0]), np.ones(3))
    assert choose("gcv", path, lattice()) == (1, "")


@pytest.mark.parametrize("name", ["loreta", "lasso", "lfusion", "enet", "lfused", "scad"])
def test_discrepancy_picks_the_largest_lambda_within_the_noise_of_the_mean(name):
    problem = lattice(n_columns=4)
    mean = replace(problem, data=problem.data.mean(axis=1, keepdims=True))
    model = model_of(mean, PRESETS[name])
    lambdas = model.lambdas()
    within = [s.rss <= noise_rss(problem) for s in model.path(lambdas)]
    result = estimate(problem, PRESETS[name], "discrepancy")
    assert (result.lam, result.edge) == (pytest.approx(lambdas[within.index(True)]), "")


def test_the_expected_noise_follows_the_noise_that_was_drawn():
    problem, rng = lattice(n_electrodes=100), np.random.default_rng(0)
    expected, drawn = [], []
    for _ in range(40):
        noise, signal = rng.normal(size=(99, 1)), problem.gain @ rng.normal(size=(243, 1))
        data = noise + 2 * signal / signal.std()
        expected.append(noise_rss(replace(problem, data=data, noise_variance=1.0)))
        drawn.append(min(np.sum(noise**2), 99))
    assert np.mean(expected) == pytest.approx(np.mean(drawn), rel=0.03)
    assert np.corrcoef(expected, drawn)[0, 1] > 0.7


def test_directions_that_no_source_reaches_do_not_dilute_a_response():
    """They are quieter than the stated noise, so the data as a whole lie below it."""
    problem, rng = lattice(), np.random.default_rng(0)
    variance = np.mean(problem.data**2) / 10
    dense = replace(
        problem,
        gain=np.vstack([problem.gain, 1e-4 * rng.normal(size=(240, problem.gain.shape[1]))]),
        data=np.vstack([problem.data, np.sqrt(variance / 3) * rng.normal(size=(240, 1))]),
        noise_variance=variance,
    )
    assert np.mean(dense.data**2) < variance
    few = estimate(replace(problem, noise_variance=variance), PRESETS["mn"], "discrepancy")
    many = estimate(dense, PRESETS["mn"], "discrepancy")
    assert (many.edge, many.df) == ("", pytest.approx(few.df, rel=0.15))


@pytest.mark.parametrize(("variance", "edge"), [(1e3, "highest"), (1e-30, "lowest")])
def test_a_choice_at_an_end_of_the_grid_is_recorded(variance, edge):
    problem = replace(lattice(), noise_variance=variance)
    assert estimate(problem, PRESETS["enet"], "discrepancy").edge == edge


def test_the_l_curve_stops_at_the_noise_floor():
    problem = lattice(n_electrodes=100)
    result = estimate(problem, PRESETS["mn"], "l-curve")
    rss = np.sum((problem.data - problem.gain @ result.sources) ** 2)
    assert result.edge == ""
    assert 0.1 < rss / (99 * problem.noise_variance) < 2


def test_an_l_curve_without_a_corner_ends_at_the_lowest_lambda():
    lambdas = np.logspace(2, -4, 60)
    path = Path((lambdas / (1 + lambdas)) ** 2, 1 / (1 + lambdas), 1 / (1 + lambdas) ** 2)
    assert choose("l-curve", path, lattice()) == (59, "lowest")


@pytest.mark.parametrize("name", ["rfused", "enet", "scad", "lfusion"])
def test_fixing_the_chosen_lambda_repeats_the_estimate(name):
    chosen = estimate(lattice(), PRESETS[name])
    fixed = estimate(lattice(), PRESETS[name], "fixed", chosen.lam)
    assert fixed.sources == pytest.approx(chosen.sources, abs=1e-6)


def test_a_given_lambda_overrides_the_rule():
    problem = replace(lattice(), noise_variance=None)
    assert estimate(problem, PRESETS["mn"], "discrepancy", 0.2).lam == 0.2


@pytest.mark.parametrize(("rule", "message"), [("fixed", "Set `lam`"), ("discrepancy", "noise")])
def test_a_rule_without_its_input_is_refused(rule, message):
    with pytest.raises(InputError, match=message):
        estimate(replace(lattice(), noise_variance=None), PRESETS["mn"], rule)
