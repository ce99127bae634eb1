"""Sparse penalties on the coefficients themselves: l1, and concave ones by reweighted l1."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import islice

import numpy as np

from eegbench.core.records import Array
from eegbench.inverse.penalised.formulations import Formulation
from eegbench.inverse.penalised.penalties import Penalty
from eegbench.inverse.solvers.active_set import ActiveSet
from eegbench.inverse.solvers.solution import Solution, lower_bound, strides

_MOST_REWEIGHTINGS = 5000
_SETTLED = 1e-10


class Lasso:
    """Minimise |v - A b|² + w |b|₁ exactly."""

    def __init__(self, form: Formulation) -> None:
        self.form = form
        self.active = ActiveSet(len(form.gain))
        self._cost, self._costs = 0.0, np.empty(len(form.atoms))

    def solve(self, data: Array, penalties: Sequence[Penalty]) -> Solution:
        weight = sum(penalty.weight for penalty in penalties)
        self._cost = self._cost or np.abs(data @ self.form.gain).max()
        # Far from its start, nearly every atom asks to enter: come down in strides.
        for cost in strides(self._cost, weight / 2)[:-1]:
            self._pivot(data, cost)
        return self.path(data, np.array([weight]))[0]

    def path(self, data: Array, weights: Array) -> list[Solution]:
        """The solutions at weights that fall in short steps, certified together."""
        atoms, active = self.form.atoms, self.active
        values, fits, duals = np.zeros((3, len(weights), len(data)))
        members, overshoots = [], np.empty(len(weights))
        for k, weight in enumerate(weights):
            self._pivot(data, weight / 2)
            members.append(active.members.copy())
            values[k, : len(members[k])] = b = active.values
            fits[k] = b @ atoms.take(members[k], axis=0)
            duals[k], overshoots[k] = active.residual, active.overshoot
        rss = ((data - fits) ** 2).sum(axis=1).tolist()
        penalties = (weights * np.abs(values).sum(axis=1)).tolist()
        bounds = lower_bound(data, duals, overshoots).tolist()
        return [
            Solution.certified(b[: len(m)], r, p, len(m), bound, support=(m, len(atoms)))
            for b, m, r, p, bound in zip(values, members, rss, penalties, bounds, strict=True)
        ]

    def _pivot(self, data: Array, cost: float) -> None:
        self._cost = cost
        self._costs.fill(cost)
        self.active.solve(self.form.lasso_atoms, self._costs, data, scaled=True)


class ReweightedLasso:
    """Find a local minimum under concave penalties by local linear approximation.

    Each step solves the lasso whose weights are the penalty's slopes at the last solution. That
    lasso lies above the objective and touches it there, so the objective never rises. The start is
    the l1 solution at the same lambda, so a solution does not depend on the path to it.
    """

    def __init__(self, form: Formulation) -> None:
        self.form = form
        self._start = Lasso(form)

    def solve(self, data: Array, penalties: Sequence[Penalty]) -> Solution:
        steps = self.iterates(data, penalties)
        *_, active = islice(steps, _MOST_REWEIGHTINGS)
        converged = next(steps, None) is None
        b, atoms = active.values, self.form.atoms[active.members]
        rss = ((data - b @ atoms) ** 2).sum()
        sizes = np.abs(b)
        penalty = sum(p.total(sizes) for p in penalties)
        curvature = np.sum([p.curvature(sizes) for p in penalties], axis=0)
        df = _degrees_of_freedom(atoms, curvature)
        return Solution(
            b, rss, penalty, df, None, converged, (active.members, len(self.form.atoms))
        )

    def iterates(self, data: Array, penalties: Sequence[Penalty]) -> Iterator[ActiveSet]:
        """Yield the state at the start and after each step, until the weights settle."""
        self._start.solve(data, [Penalty("l1", penalty.l1_weight) for penalty in penalties])
        active = deepcopy(self._start.active)
        yield active
        at_zero = sum(penalty.slope(np.zeros(1))[0] for penalty in penalties) / 2
        costs = np.full(len(self.form.atoms), at_zero)
        tolerance = _SETTLED * sum(penalty.l1_weight for penalty in penalties)

        def tangents() -> Array:
            return np.sum([p.slope(np.abs(active.values)) for p in penalties], axis=0) / 2

        while True:
            members = active.members.copy()
            costs[members] = tangents()
            active.solve(self.form.lasso_atoms, costs, data)
            yield active
            if np.allclose(tangents(), costs[active.members], rtol=_SETTLED, atol=tolerance):
                return
            costs[members] = at_zero


def _degrees_of_freedom(atoms: Array, curvature: Array) -> float:
    """The trace of A (A'A + diag(curvature) / 2)⁻¹ A' over the active atoms."""
    if not curvature.any():
        return len(atoms)
    inverse = np.linalg.inv(np.linalg.qr(atoms.T, mode="r"))
    bending = np.linalg.eigvalsh(inverse.T * (curvature / 2) @ inverse)
    return float((1 / (1 + bending)).sum())
