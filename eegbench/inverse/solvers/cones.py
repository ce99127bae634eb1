"""One term's variables in the interior-point method: its entries b = H x and its dual z.

Each class linearises its optimality conditions as dz = Theta db + offset, so that the step for x
comes from one linear system. A step goes the fraction `caution` of the way to the boundary.
"""

import numpy as np

from eegbench.core.records import Array
from eegbench.inverse.penalised.penalties import Penalty, group_norms
from eegbench.inverse.solvers.normal_equations import radial_blocks

Steps = Array  # The primal and the dual step.

# In a warm start, an entry this many times the mean is taken to be surely not zero.
_LARGE = 3.0


class Square:
    """w |b|², which needs no cone: z = 2 w b."""

    count, caution = 0, 1.0

    def __init__(self, penalty: Penalty, b: Array, z: Array, centre: float) -> None:
        self.penalty, self._theta = penalty, np.full(len(b), 2 * penalty.weight)
        self.z = self._theta * b

    def complementarity(self, steps: Steps | None = None) -> float:
        return 0.0

    def linearise(self) -> Array:
        return self._theta

    hessian = linearise

    def offset(self, target: float | None) -> Array:
        return np.zeros(len(self.z))

    def follow(self, db: Array) -> Array:
        self._dz = self._theta * db
        return self._dz

    def approach(self) -> tuple[float, float]:
        return 0.0, 0.0

    def advance(self, steps: Steps) -> None:
        self.z = self.z + steps[1] * self._dz


class Absolute:
    """w |b|₁, with b split into two positive parts, and slacks w - z and w + z."""

    caution = 0.99
    _SIGNS = np.array([[1.0], [-1.0]])
    _dp: Array
    _ds: Array

    def __init__(self, penalty: Penalty, b: Array, z: Array, centre: float) -> None:
        """Start with every product at `centre`, near b and z. The steps make up what is missed.

        An entry keeps its dual unless it is far larger than the mean, when its slack shrinks.
        """
        self.count, self.penalty = 2 * len(b), penalty
        rate = (_LARGE * np.abs(b).mean() + centre / penalty.weight) / penalty.weight
        lead = np.maximum(b * np.sign(z), 0) - rate * (penalty.weight - np.abs(z))
        slack = (np.sqrt(lead**2 + 4 * rate * centre) - lead) / (2 * rate)
        self.z = np.sign(z) * np.maximum(penalty.weight - slack, 0)
        self._slacks = penalty.weight - self._SIGNS * self.z
        self._parts = centre / self._slacks
        self._missed = b - self._parts[0] + self._parts[1]

    def complementarity(self, steps: Steps | None = None) -> float:
        if steps is None:
            return float(np.vdot(self._parts, self._slacks))
        return float(np.vdot(self._parts + steps[0] * self._dp, self._slacks + steps[1] * self._ds))

    def linearise(self) -> Array:
        self._ratios = self._parts / self._slacks
        self._theta = 1 / (self._ratios[0] + self._ratios[1])
        return self._theta

    hessian = linearise

    def offset(self, target: float | None) -> Array:
        """Aim the products at zero (None), or at `target` with Mehrotra's correction."""
        self._pull = -self._parts
        if target is not None:
            self._pull += (target - self._dp * self._ds) / self._slacks
        self._offset = self._theta * (self._pull[1] - self._pull[0] + self._missed)
        return self._offset

    def follow(self, db: Array) -> Array:
        self._dz = self._theta * db + self._offset
        self._ds = -self._SIGNS * self._dz
        self._dp = self._pull - self._ratios * self._ds
        return self._dz

    def approach(self) -> tuple[float, float]:
        """One over the primal and the dual step that reach the boundary."""
        return -(self._dp / self._parts).min(), -(self._ds / self._slacks).min()

    def advance(self, steps: Steps) -> None:
        self.z = self.z + steps[1] * self._dz
        self._parts += steps[0] * self._dp
        self._missed *= 1 - steps[0]
        self._slacks += steps[1] * self._ds


class Norm:
    """w times the sum of group norms: second-order cones s = (t, b) and y = (w, -z).

    The scaling is that of Nesterov and Todd. Arrays are (1 + size, n_groups).
    """

    # Nearer to a curved boundary, the next step would have to be very short.
    caution = 0.95

    def __init__(self, penalty: Penalty, b: Array, z: Array, centre: float) -> None:
        size, self.penalty = penalty.size, penalty
        self.count = len(b) // size
        heights = group_norms(b, size) + centre / (penalty.weight - group_norms(z, size))
        self._s = np.vstack([heights, b.reshape(-1, size).T])
        self._y = np.vstack([np.full(self.count, penalty.weight), -z.reshape(-1, size).T])

    @property
    def z(self) -> Array:
        return -self._y[1:].T.ravel()

    def complementarity(self, steps: Steps | None = None) -> float:
        if steps is None:
            return float(np.vdot(self._s, self._y))
        return float(np.vdot(self._s + steps[0] * self._ds, self._y + steps[1] * self._dy))

    def linearise(self) -> Array:
        s_size, y_size = _cone_size(self._s), _cone_size(self._y)
        s, y = self._s / s_size, self._y / y_size
        self._eta = np.sqrt(s_size / y_size)
        self._w = (s + _reflected(y)) / np.sqrt(2 + 2 * _inner(s, y))
        self._meeting = self._eta * _boost(self._w, self._y)
        self._meeting_square = s_size * y_size
        length, self._directions = _polar(self._w[1:])
        self._across = 1 / self._eta**2
        self._along = self._across / (1 + 2 * length**2)
        return radial_blocks(self._across, self._along, self._directions.T)

    def hessian(self) -> Array:
        """That of the penalty itself: w / |b| across an active group, nothing along it."""
        length, directions = _polar(self._y[1:])
        across = self.penalty.weight / self._s[0]
        along = across * (1 - (length / self.penalty.weight) ** 2)
        return radial_blocks(across, along, directions.T)

    def offset(self, target: float | None) -> Array:
        self._pull = -self._s
        if target is not None:
            ds, dy = _boost(_reflected(self._w), self._ds), _boost(self._w, self._dy)
            aim = -np.vstack([_inner(ds, dy) - target, ds[0] * dy[1:] + dy[0] * ds[1:]])
            head = _inner(_reflected(self._meeting), aim) / self._meeting_square
            tail = (aim[1:] - head * self._meeting[1:]) / self._meeting[0]
            self._pull += self._eta * _boost(self._w, np.vstack([head, tail]))
        return -self._times_theta(self._pull[1:]).T.ravel()

    def follow(self, db: Array) -> Array:
        db = db.reshape(self.count, -1).T
        dz = self._times_theta(db - self._pull[1:])
        # The radial part of dz is too small to be recovered from dz itself.
        radial = self._along * _inner(self._w[1:], db - self._pull[1:])
        dt = self._pull[0] + 2 * self._eta**2 * self._w[0] * radial
        self._ds, self._dy = np.vstack([dt, db]), np.vstack([np.zeros(self.count), -dz])
        return dz.T.ravel()

    def approach(self) -> tuple[float, float]:
        return _approach(self._s, self._ds), _approach(self._y, self._dy)

    def advance(self, steps: Steps) -> None:
        self._s += steps[0] * self._ds
        self._y += steps[1] * self._dy

    def _times_theta(self, vectors: Array) -> Array:
        radial = self._directions * _inner(self._directions, vectors)
        return self._across * (vectors - radial) + self._along * radial


Cone = Square | Absolute | Norm


def cone_for(penalty: Penalty) -> type[Cone]:
    return Square if penalty.kind == "l2" else Absolute if penalty.size == 1 else Norm


def _inner(left: Array, right: Array) -> Array:
    return np.einsum("kg,kg->g", left, right)


def _polar(vectors: Array) -> tuple[Array, Array]:
    length = np.sqrt(_inner(vectors, vectors))
    return length, vectors / np.where(length > 0, length, 1)


def _reflected(points: Array) -> Array:
    return np.vstack([points[0], -points[1:]])


def _cone_size(points: Array) -> Array:
    length = np.sqrt(_inner(points[1:], points[1:]))
    return np.sqrt(np.maximum(points[0] - length, 1e-16 * points[0]) * (points[0] + length))


def _boost(w: Array, points: Array) -> Array:
    """The hyperbolic rotation that takes the cone's axis to the unit point w."""
    along = _inner(w[1:], points[1:])
    return np.vstack(
        [w[0] * points[0] + along, points[1:] + (points[0] + along / (1 + w[0])) * w[1:]]
    )


def _approach(points: Array, moves: Array) -> float:
    """One over the step at which the first point leaves its cone."""
    size = _cone_size(points)
    seen = _boost(_reflected(points / size), moves / size)
    return float((np.sqrt(_inner(seen[1:], seen[1:])) - seen[0]).max())
