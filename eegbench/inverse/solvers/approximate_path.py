"""RSS and df of a sum of l1 terms at many lambdas, each only as closely as it is wanted.

Here every row that touches the working set keeps its whole penalty. That gives no dual for the
whole model, and so no gap, but RSS and df are right as soon as the set holds the solution.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log

import numpy as np

from eegbench.core.records import Array
from eegbench.inverse.penalised.formulations import Formulation
from eegbench.inverse.penalised.penalties import Penalty
from eegbench.inverse.solvers.interior_point import InteriorPoint, Iterate, Restriction
from eegbench.inverse.solvers.screening import Screen
from eegbench.inverse.solvers.solution import Approximation

# The set is checked at each of these errors. It must hold `_RINGS` of neighbours around the
# coefficients above this part of the largest; fainter ones are still lost in the barrier's dust.
_CHECKS = {5e-2: 1e-2, 1e-4: 2e-5}
_RINGS = 2
# Under less pressure than this, a coefficient is dust however large it is.
_DUST = 0.6
# A start's expected gap is at least this. It grows with the share of the set that was missing, and
# with the square of the change in the residual, over the objective.
_LEAST_GAP, _GAP_PER_MISSING, _GAP_PER_MOVE = 3e-4, 10.0, 3.0
_LONGEST_TANGENT = 2.1
_SETTLED = 1e-8
_NEARLY_ALL = 0.85
# The df of an approximation this near to the number of sensors says nothing against any lambda.
_SATURATED = 0.1
# A straight continuation of the path stands for the solution within this relative gap.
_STRAIGHT = 1e-6


@dataclass(frozen=True, eq=False)
class _Visit:
    """The latest point at some lambda, and the tangent of the path in the logarithm of lambda."""

    point: Iterate
    dx: Array
    du: Array
    error: float
    df: float | None = None


class ApproximatePath:
    """For one column of data. Several lambdas may be under way at once, on one set that grows."""

    _restriction: Restriction

    def __init__(self, form: Formulation, data: Array, screen: Screen) -> None:
        self._form, self._data, self._screen = form, data, screen
        self._visits: dict[float, _Visit] = {}
        self._working: Array = np.zeros(len(form.atoms), dtype=bool)

    def start(self, penalties: Sequence[Penalty]) -> tuple[Iterate, Array]:
        """The nearest point that was reached, moved to these weights, and the working set."""
        return self._nearest(penalties[0].weight)[0], self._working

    def approximations(self, penalties: Sequence[Penalty]) -> Iterator[Approximation]:
        """Ever closer approximations. The last has no error."""
        weight, screen = penalties[0].weight, self._screen
        if straight := self._straight_on(penalties):
            yield straight
            return
        if self._visits:
            point, gap = self._nearest(weight)
        else:
            point, gap = screen.first_point(self._data, penalties), 1.0
            point = replace(point, duals=screen.relieved(point.u, point.duals, penalties))
            self._grow(self._core(point, 1.0), penalties)
        while True:
            made = self._restriction
            method = InteriorPoint(made, self._data, penalties, point, point.duals, gap)
            for check, faintest in _CHECKS.items():
                yield from self._steps(method, check, shown=check < max(_CHECKS))
                reached = method.point()
                # The duals of rows that reach outside the set have drifted: take the earlier ones.
                duals = list(map(np.where, made.inner_rows, reached.duals, point.duals))
                relieved = replace(reached, duals=screen.relieved(reached.u, duals, penalties))
                duals = list(map(np.where, made.inner_rows, reached.duals, relieved.duals))
                point = replace(reached, duals=duals)
                needed = screen.widened(self._core(relieved, faintest, limit=1.0), _RINGS)
                if missing := np.sum(needed & ~made.working) / len(made.columns):
                    self._grow(self._core(relieved, faintest), penalties)
                    gap = max(method.error + _GAP_PER_MISSING * missing, _LEAST_GAP)
                    break
                self._visits[weight] = _Visit(point, *method.tangent(), method.error)
                if method.error > min(_CHECKS):  # Only then will a step renew the system.
                    yield from self._shown(method)
            else:
                yield from self._steps(method, _SETTLED, shown=True)
                df = method.degrees_of_freedom()
                self._visits[weight] = _Visit(method.point(), *method.tangent(), 0.0, df)
                yield replace(method.approximation(), error=0.0)
                return

    def _nearest(self, weight: float) -> tuple[Iterate, float]:
        """The nearest point that was reached, moved to this weight, and the gap to expect of it."""
        nearest = self._by_distance(weight)[0]
        visit, ratio = self._visits[nearest], weight / nearest
        u = visit.point.u
        u = ratio * u if ratio > _LONGEST_TANGENT else u + (ratio - 1) * visit.du
        move = float(log(ratio) ** 2 * (u @ u) / abs(2 * u @ self._data))
        return replace(visit.point, u=u), max(visit.error + _GAP_PER_MOVE * move, _LEAST_GAP)

    def _by_distance(self, weight: float) -> list[float]:
        """The weights visited, nearest first. Rounding must not choose between two neighbours."""
        return sorted(self._visits, key=lambda other: (round(abs(log(weight / other)), 6), other))

    def _straight_on(self, penalties: Sequence[Penalty]) -> Approximation | None:
        """Once every df is used, x is linear in lambda and the duals stay, until a sign turns."""
        weight, n_sensors = penalties[0].weight, len(self._data)
        other = next(
            (w for w in self._by_distance(weight) if self._visits[w].df == n_sensors), None
        )
        if other is None:
            return None
        visit, ratio = self._visits[other], weight / other
        x, u = visit.point.x + (ratio - 1) * visit.dx, ratio * visit.point.u
        total = paired = u @ u
        for p, H, z in zip(penalties, self._form.full_operators, visit.point.duals, strict=True):
            entries = H @ x
            total, paired = total + p.total(entries), paired + p.weight * (entries @ z)
        holds = paired >= (1 - _STRAIGHT) * total
        return Approximation(float(u @ u), np.ones(n_sensors)) if holds else None

    def _steps(self, method: InteriorPoint, error: float, shown: bool) -> Iterator[Approximation]:
        for reached in method.steps(error):
            # No pause after the last step: another lambda may take over the system that it leaves.
            if shown and reached > error:
                yield from self._shown(method)

    def _shown(self, method: InteriorPoint) -> Iterator[Approximation]:
        approximation = method.approximation()
        if approximation.shares.sum() < len(self._data) - _SATURATED:
            yield approximation

    def _core(self, point: Iterate, faintest: float, limit: float = 0.0) -> Array:
        """The coefficients that are not faint, and those that are pressed beyond `limit`."""
        pressure = self._screen.pressure(point.duals)
        known = (np.abs(point.x) > faintest * np.abs(point.x).max()) & (pressure > _DUST)
        pressed = self._screen.pressed(point.duals, known)
        return known | (pressed & (pressure > limit))

    def _grow(self, core: Array, penalties: Sequence[Penalty]) -> None:
        """Take in the core with a ring to spare, unless the set has grown enough meanwhile."""
        needed = self._screen.widened(core, _RINGS)
        if (needed & ~self._working).any():
            working = self._working | self._screen.widened(needed)
            self._working = working | (working.mean() > _NEARLY_ALL)
            self._restriction = Restriction(self._form, self._working, penalties, hold=False)
