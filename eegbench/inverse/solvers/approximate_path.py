"""RSS and df of a sum of l1 terms at many lambdas, each only as closely as it is wanted.

Here every row that touches the working set keeps its whole penalty. That gives no dual for the
whole model, and so no gap, but RSS and df are right as soon as the set holds the solution.
"""

from collections import deque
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
_CHECKS = {2e-2: 1e-2, 1e-4: 2e-5}
_RINGS = 2
# Under less pressure than this, a coefficient is dust however large it is.
_DUST = 0.6
_OVERSIZED, _SIMILAR, _SETS_KEPT = 2.0, 1.3, 4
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
    restriction: Restriction
    faintest: float
    df: float | None = None

    def moved(self, ratio: float) -> Iterate:
        return replace(self.point, u=self.point.u + (ratio - 1) * self.du)


class ApproximatePath:
    """For one column of data. Several lambdas may be under way at once."""

    def __init__(self, form: Formulation, data: Array, screen: Screen) -> None:
        self._form, self._data, self._screen = form, data, screen
        self._visits: dict[float, _Visit] = {}
        self._made: deque[Restriction] = deque(maxlen=_SETS_KEPT)

    def start(self, penalties: Sequence[Penalty]) -> tuple[Iterate, Array]:
        """The nearest point that was reached, moved to these weights, and its working set."""
        weight = penalties[0].weight
        nearest = self._by_distance(weight)[0]
        visit = self._visits[nearest]
        return visit.moved(weight / nearest), visit.restriction.working

    def approximations(self, penalties: Sequence[Penalty]) -> Iterator[Approximation]:
        """Ever closer approximations. The last has no error."""
        weight, screen = penalties[0].weight, self._screen
        if straight := self._straight_on(penalties):
            yield straight
            return
        if self._visits:
            nearest = self._by_distance(weight)[0]
            visit = self._visits[nearest]
            point, faintest = visit.moved(weight / nearest), visit.faintest
            if (ratio := weight / nearest) > 2:  # The tangent does not reach this far.
                point = replace(point, u=ratio * visit.point.u)
        else:
            point, faintest = screen.first_point(self._data, penalties), 1.0
        point = replace(point, duals=screen.relieved(point.u, point.duals, penalties))
        core = self._core(point, faintest)
        least = np.zeros(len(core), dtype=bool)
        while True:
            made = self._restricted(core, least, penalties)
            method = InteriorPoint(made, self._data, penalties, point, point.duals)
            for check, faintest in _CHECKS.items():
                yield from self._steps(method, check, shown=check < max(_CHECKS))
                point = self._relieved(method.point(), point, made, penalties)
                core = self._core(point, faintest, limit=1.0)
                if (screen.widened(core, _RINGS) & ~made.working).any():
                    core, least = self._core(point, faintest), made.working
                    break
                self._visits[weight] = _Visit(point, *method.tangent(), made, faintest)
                if check == max(_CHECKS):
                    yield from self._shown(method)
            else:
                yield from self._steps(method, _SETTLED, shown=True)
                df = method.degrees_of_freedom()
                last = method.point()
                self._visits[weight] = _Visit(last, *method.tangent(), made, faintest, df)
                yield Approximation(method.rss, df)
                return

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
        return Approximation(float(u @ u), n_sensors) if paired >= (1 - _STRAIGHT) * total else None

    def _steps(self, method: InteriorPoint, error: float, shown: bool) -> Iterator[Approximation]:
        for reached in method.steps(error):
            # No pause after the last step: another lambda may take over the system that it leaves.
            if shown and reached > error:
                yield from self._shown(method)

    def _shown(self, method: InteriorPoint) -> Iterator[Approximation]:
        approximation = method.approximation()
        if approximation.df < len(self._data) - _SATURATED:
            yield approximation

    def _relieved(
        self, point: Iterate, before: Iterate, made: Restriction, penalties: Sequence[Penalty]
    ) -> Iterate:
        """The duals of rows that reach outside the set have drifted: take those of `before`."""
        duals = list(map(np.where, made.inner_rows, point.duals, before.duals))
        return replace(point, duals=self._screen.relieved(point.u, duals, penalties))

    def _core(self, point: Iterate, faintest: float, limit: float = 0.0) -> Array:
        """The coefficients that are not faint, and those that are pressed beyond `limit`."""
        pressure = self._screen.pressure(point.duals)
        known = (np.abs(point.x) > faintest * np.abs(point.x).max()) & (pressure > _DUST)
        pressed = self._screen.pressed(point.duals, known)
        return known | (pressed & (pressure > limit))

    def _restricted(self, core: Array, least: Array, penalties: Sequence[Penalty]) -> Restriction:
        """A set that holds `least`, and the core with a ring to spare; an old one if it will do."""
        needed = self._screen.widened(core, _RINGS)
        needed, working = needed | least, self._screen.widened(needed) | least
        working |= working.mean() > _NEARLY_ALL
        fitting = [made for made in self._made if made.working[needed].all()]
        made = min(fitting, key=lambda made: len(made.columns), default=None)
        if made is None or len(made.columns) > _OVERSIZED * working.sum():
            # A set that takes in a similar one serves both their lambdas, and those between.
            unions = [working | old.working for old in self._made]
            similar = [union for union in unions if union.sum() <= _SIMILAR * working.sum()]
            made = Restriction(
                self._form, max(similar, key=np.sum, default=working), penalties, hold=False
            )
            self._made.append(made)
        return made
