"""SCAD, lp, log and the MM iteration: descent, and stationarity at the end."""

from itertools import islice

import numpy as np
import pytest

from eegbench.inverse.penalised.penalties import Penalty
from tests.inverse.oracle import PRESETS, terms_of
from tests.inverse.problems import lattice, model_of


@pytest.mark.parametrize("kind", ["l2", "l1", "scad", "lp", "log"])
def test_slope_and_curvature_are_the_derivatives_of_the_value(kind):
    penalty = Penalty(kind, 1.7, knee=0.5, shape=3.7 if kind == "scad" else 0.4)
    m, h = np.array([0.2, 0.9, 1.6, 3.0]), 1e-6
    for function, derivative in (
        (penalty.value, penalty.slope),
        (penalty.slope, penalty.curvature),
    ):
        assert (function(m + h) - function(m - h)) / (2 * h) == pytest.approx(
            derivative(m), abs=1e-6
        )


@pytest.mark.parametrize("text", ["scad:laplacian", "lp", "log:depth", "l1 + scad"])
@pytest.mark.parametrize("lam", [1.0, 0.1, 0.001])
def test_reweighted_l1_descends_to_a_stationary_point(text, lam):
    model = model_of(lattice(), terms_of(text))
    penalties, A, v = model.penalties(lam), model.solver.form.gain, model.data
    objectives = []
    for state in model.solver.iterates(v, penalties):
        residual = v - A[:, state.members] @ state.values
        objectives.append(residual @ residual + sum(p.total(state.values) for p in penalties))
    assert np.all(np.diff(objectives) <= 1e-12 * objectives[0])

    solution = model.solve(v, lam)
    b = solution.coefficients
    pull = 2 * (v - A @ b) @ A
    slope = sum(p.slope(np.abs(b)) for p in penalties)
    noise = 1e-6 * penalties[0].l1_weight
    assert solution.converged
    assert solution.rss + solution.penalty == pytest.approx(objectives[-1])
    assert np.all(np.abs(pull) <= slope + noise)
    assert pull[b != 0] == pytest.approx(np.sign(b[b != 0]) * slope[b != 0], abs=noise)


@pytest.mark.parametrize(
    "text",
    [
        "l1 + l1:laplacian",
        "scad:laplacian",
        "scad:gradient",
        "lp + l2:laplacian",
        "log:gradient + group-l1",
    ],
)
@pytest.mark.parametrize("lam", [1.0, 0.01])
def test_mm_never_raises_its_objective(text, lam):
    model = model_of(lattice(), terms_of(text), "mm")
    steps = model.solver.iterates(model.solver.form.basis @ model.data, model.penalties(lam))
    objectives = np.array([step.rss + step.penalty for step in islice(steps, 150)])
    assert objectives[-1] < objectives[0]
    # MM descends on magnitudes rounded off near zero; lp magnifies that rounding.
    assert np.all(np.diff(objectives) <= (1e-4 if "lp" in text else 1e-8) * objectives[1:])


@pytest.mark.parametrize("name", ["loreta", "rfused", "lasso", "enet", "lfusion", "lfused"])
def test_mm_reaches_the_exact_solvers_objective(name):
    problem = lattice()
    exact, mm = (
        model_of(problem, PRESETS[name], s).solve(problem.data[:, 0], 0.1) for s in ("auto", "mm")
    )
    assert mm.rss + mm.penalty == pytest.approx(exact.rss + exact.penalty, rel=1e-4)
