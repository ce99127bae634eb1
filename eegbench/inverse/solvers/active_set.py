"""The weighted lasso, |v - A x|² + 2 sum of cost |x|, by exact pivots.

At most n atoms are active for n sensors. Their QR factors are updated by Givens rotations, so a
pivot costs O(n²), and the residual comes from the factors without cancellation at small costs.
The kernels use plain loops, which compile in a fraction of the time of array expressions.
"""

from typing import Any, NamedTuple

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

_SLACK = 1e-10  # A correlation may pass its cost by this fraction.
_ROUNDING = 1e-13
_SINGLE_ROUNDING = 2.0**-24
_NEARLY = 0.98  # Atoms this close to their cost are watched between scans of them all.
_PIVOTS_PER_SENSOR = 2000


class Atoms(NamedTuple):
    """rows: (n_atoms, n_sensors), contiguous.

    directions: the unit atoms in single precision, (n_sensors, n_atoms), which rule most of them
    out at a glance. It may have no rows.
    """

    rows: Array
    norms: Array
    directions: Array

    @classmethod
    def of(cls, rows: Array, lasting: bool) -> "Atoms":
        """lasting: they will serve enough solves to pay for their directions."""
        norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        directions = rows.T / np.where(norms > 0, norms, 1) if lasting else rows.T[:0]
        return cls(rows, norms, np.ascontiguousarray(directions, dtype=np.float32))


class ActiveSet:
    """The state of the solver. Between solves, data and costs may change and atoms be appended."""

    def __init__(self, n_sensors: int) -> None:
        self._Qt = np.eye(n_sensors)
        self._Rt = np.zeros((n_sensors + 1, n_sensors))
        self._members = np.zeros(n_sensors + 1, dtype=np.int64)
        self._signs = np.zeros(n_sensors + 1)
        self._sizes = np.zeros(n_sensors + 1)
        self._count = self._n_watched = 0
        self._watched, self._cosines = np.empty(0, dtype=np.int64), np.empty(0, dtype=np.float32)
        self.residual = np.zeros(n_sensors)
        self.overshoot = 0.0

    @property
    def members(self) -> Array:
        """The indices of the active atoms: a view, to write into if the atoms are renumbered."""
        return self._members[: self._count]

    @property
    def values(self) -> Array:
        return (self._signs * self._sizes)[: self._count]

    def solve(self, atoms: Atoms, costs: Array, data: Array, scaled: bool = False) -> None:
        """Minimise; `overshoot` is then the largest |atom'residual| / cost.

        A cost may be zero or infinite. scaled: the costs are the last ones times one factor.
        """
        self.residual = np.empty(len(data))
        if len(self._watched) != len(costs):
            self._watched, self._n_watched = np.empty(len(costs), dtype=np.int64), 0
            self._cosines = np.empty(len(costs), dtype=np.float32)
        self._count, self.overshoot, self._n_watched = _pivot(
            *atoms,
            costs,
            np.array(data),
            self._Qt,
            self._Rt,
            self._members,
            self._signs,
            self._sizes,
            self._count,
            self.residual,
            *np.empty((2, len(data) + 1)),
            self._watched,
            self._n_watched,
            self._cosines,
            self.overshoot if scaled else np.inf,
        )


@kernel(fastmath={"reassoc", "contract"})
def _dot(left: Array, i: int, right: Array) -> float:
    total = 0.0
    for s in range(left.shape[1]):
        total += left[i, s] * right[s]
    return total


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _glance(
    directions: Array, norms: Array, costs: Array, u: Array, cosines: Array, watched: Array
) -> int:
    """Watch every atom that single precision cannot show to be slack, and return their number."""
    n, length = len(directions), 0.0
    for s in range(len(u)):
        length += u[s] * u[s]
    length, count = length**0.5, 0
    rounding = (n + 4) * _SINGLE_ROUNDING if n else np.inf
    for i in range(len(cosines)):
        cosines[i] = 0
    for s in range(0, n, 3):
        t, r = s + (s + 1 < n), s + 2 if s + 2 < n else n - 1
        a, b = np.float32(u[s] / length), np.float32((t > s) * u[t] / length)
        c = np.float32((r > t) * u[r] / length)
        for i in range(len(cosines)):
            cosines[i] += a * directions[s, i] + b * directions[t, i] + c * directions[r, i]
    for i in range(len(cosines)):
        cosines[i] = (abs(cosines[i]) + rounding) * norms[i] * length > _NEARLY * costs[i]
    for i in range(len(cosines)):
        if cosines[i]:
            watched[count] = i
            count += 1
    return count


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _price(
    atoms: Array, norms: Array, costs: Array, u: Array, watched: Array, n_watched: Any
) -> tuple[int, Any, float]:
    """Find the atom whose constraint is furthest violated, and stop watching the slack ones.

    Returns the atom or -1, the new count and the overshoot.
    """
    noise = 0.0
    for s in range(len(u)):
        noise += u[s] * u[s]
    noise = _ROUNDING * noise**0.5
    best, furthest, kept, overshoot = -1, noise, 0, 0.0
    for place in range(n_watched):
        i = watched[place]
        correlation = abs(_dot(atoms, i, u))
        if correlation > _NEARLY * costs[i]:
            watched[kept] = i
            kept += 1
            if correlation > overshoot * costs[i]:
                overshoot = correlation / costs[i]
            distance = (correlation - (1 + _SLACK) * costs[i]) / norms[i]
            if distance > furthest:
                best, furthest = i, distance
    return best, kept, overshoot


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _rotate(Qt: Array, Rt: Array, row: int, first: int, stop: int) -> None:
    """Zero entry `row + 1` of R's column `first`, turning columns `first:stop` and Q with it."""
    a, b = Rt[first, row], Rt[first, row + 1]
    if b != 0:
        length = (a * a + b * b) ** 0.5
        cos, sin = a / length, b / length
        for k in range(first, stop):
            a, b = Rt[k, row], Rt[k, row + 1]
            Rt[k, row], Rt[k, row + 1] = cos * a + sin * b, cos * b - sin * a
        for s in range(len(Qt)):
            a, b = Qt[row, s], Qt[row + 1, s]
            Qt[row, s], Qt[row + 1, s] = cos * a + sin * b, cos * b - sin * a


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _pivot(
    atoms: Array,
    norms: Array,
    directions: Array,
    costs: Array,
    data: Array,
    Qt: Array,
    Rt: Array,
    members: Array,
    signs: Array,
    sizes: Array,
    count: int,
    u: Array,
    rotated: Array,
    move: Array,
    watched: Array,
    n_watched: Any,
    cosines: Array,
    known: float,
) -> tuple[int, float, Any]:
    """Move toward the minimum over the active atoms; drop one that reaches zero, or else add one.

    Qt, Rt: the transposed factors of the signed active atoms.
    known: the last overshoot, if the costs have only been scaled since.
    Returns the count, the overshoot and the number of atoms watched.
    """
    n = len(data)
    overshoot, dependent = np.inf, False
    for pivots in range(_PIVOTS_PER_SENSOR * n):
        # An atom in the span of the others replaces one of them, and the fit stays as it is.
        rank = count - 1 if dependent else count
        for k in range(rank):
            if dependent:
                move[k] = -Rt[rank, k]
            else:
                total = costs[members[k]]
                for m in range(k):
                    total -= Rt[k, m] * rotated[m]
                rotated[k] = total / Rt[k, k]
                move[k] = _dot(Qt, k, data) - rotated[k]
        for k in range(rank - 1, -1, -1):
            move[k] /= Rt[k, k]
            for m in range(k):
                move[m] -= Rt[k, m] * move[k]
        move[rank] = 1.0
        step, leaving = np.inf if dependent else 1.0, -1
        for k in range(rank):
            if not dependent:
                move[k] -= sizes[k]
            if move[k] < 0 and sizes[k] < -step * move[k]:
                step, leaving = -sizes[k] / move[k], k
        if step == np.inf:
            return rank, overshoot, n_watched
        for k in range(count):
            sizes[k] += step * move[k]
        if leaving >= 0:
            count -= 1
            for k in range(leaving, count):
                members[k], signs[k], sizes[k] = members[k + 1], signs[k + 1], sizes[k + 1]
                for s in range(n):
                    Rt[k, s] = Rt[k + 1, s]
            for k in range(leaving, count if count < n else n - 1):
                _rotate(Qt, Rt, k, k, count)
            dependent = False
            continue

        for s in range(n):
            u[s] = 0.0
        for k in range(n):
            along = rotated[k] if k < count else _dot(Qt, k, data)
            for s in range(n):
                u[s] += along * Qt[k, s]
        # With an atom for every sensor, u is set by their costs alone, and scales with them.
        if pivots == 0 and count == n and known < np.inf:
            return count, known, n_watched
        entering, n_watched, _ratio = _price(atoms, norms, costs, u, watched, n_watched)
        if entering < 0:
            n_watched = _glance(directions, norms, costs, u, cosines, watched)
            entering, n_watched, overshoot = _price(atoms, norms, costs, u, watched, n_watched)
        for k in range(count):
            if members[k] == entering:  # Only rounding is left to violate anything.
                entering = -1
        if entering < 0:
            return count, overshoot, n_watched
        sign = 1.0 if _dot(atoms, entering, u) > 0 else -1.0
        members[count], signs[count], sizes[count] = entering, sign, 0.0
        for k in range(n):
            Rt[count, k] = sign * _dot(Qt, k, atoms[entering])
        for k in range(n - 2, count - 1, -1):
            _rotate(Qt, Rt, k, count, count + 1)
        dependent = count == n or abs(Rt[count, count]) < _ROUNDING * norms[entering]
        count += 1
    return count - 1 if dependent else count, np.inf, n_watched
