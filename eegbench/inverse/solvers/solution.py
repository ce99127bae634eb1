"""What every solver returns, and the duality gap that certifies it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Any, Protocol

import numpy as np

from eegbench.core.records import Array
from eegbench.inverse.penalised.formulations import Formulation
from eegbench.inverse.penalised.penalties import Penalty

GAP_TOLERANCE = 1e-6
LONGEST_STRIDE = 3.0


@dataclass(frozen=True, eq=False)
class Solution:
    """A minimiser, in the solver's formulation.

    values: the coefficients, or only a few, whose places and the number of all are in `support`.
    penalty: the weighted sum of the terms, so that the objective is `rss + penalty`.
    df: the trace of the Jacobian of the fit.
    gap: the relative duality gap; None if the model is not convex.
    """

    values: Array
    rss: float
    penalty: float
    df: float
    gap: float | None
    converged: bool
    support: tuple[Array, int] | None = None

    @property
    def coefficients(self) -> Array:
        if self.support is None:
            return self.values
        coefficients = np.zeros(self.support[1])
        coefficients[self.support[0]] = self.values
        return coefficients

    @classmethod
    def certified(
        cls,
        values: Array,
        rss: float,
        penalty: float,
        df: float,
        bound: float,
        tolerance: float = GAP_TOLERANCE,
        support: tuple[Array, int] | None = None,
    ) -> "Solution":
        """A solution of a convex model whose minimum is known to be at least `bound`."""
        gap = max(float(1 - bound / (rss + penalty)), 0.0)
        return cls(values, rss, penalty, df, gap, gap <= tolerance, support)


class Solver(Protocol):
    """A solver keeps its last solution, and starts the next from it."""

    form: Formulation

    def solve(self, data: Array, penalties: Sequence[Penalty]) -> Solution:
        """Minimise for one column of data, (n_kept,), that is not zero."""


def strides(start: float, goal: float) -> list[float]:
    """Weights that lead from `start` to `goal`, and end there. Only the way down needs steps."""
    count = int(log(max(start / goal, 1)) / log(LONGEST_STRIDE))
    return [goal * LONGEST_STRIDE**k for k in range(count, -1, -1)]


def lower_bound(data: Array, u: Array, overshoot: Any = 1.0, conjugate: float = 0.0) -> Any:
    """The dual objective 2 u'v - |u|² - sum of (w P)*(z), for duals z with sum of H'z = 2 K'u.

    u: (n_kept,), or a row for each of several bounds.
    overshoot: the largest |z| / w over the norm terms. Shrinking u and z by it makes them feasible.
    conjugate: the sum of |z|² / 4w over the quadratic terms.
    """
    shrink = 1 / np.maximum(overshoot, 1.0)
    return 2 * shrink * (u @ data) - shrink**2 * (np.vecdot(u, u) + conjugate)


def balanced_duals(form: Formulation, u: Array, duals: Sequence[Array]) -> list[Array]:
    """The nearest duals for which the sum of H'z is exactly 2 K'u, as the bound requires."""
    carried = sum(z @ H for z, H in zip(duals, form.full_operators, strict=True))
    repair = form.least_dual(2 * u @ form.gain - carried)
    return np.split(np.concatenate(duals) + repair, np.cumsum([len(z) for z in duals])[:-1])


def bound_from_duals(
    data: Array, u: Array, duals: Sequence[Array], penalties: Sequence[Penalty]
) -> float:
    """`lower_bound` for one dual vector per term."""
    overshoot = conjugate = 0.0
    for z, penalty in zip(duals, penalties, strict=True):
        if penalty.kind == "l2":
            conjugate += z @ z / (4 * penalty.weight)
        else:
            overshoot = max(overshoot, penalty.magnitudes(z).max(initial=0) / penalty.weight)
    return lower_bound(data, u, overshoot, conjugate)
