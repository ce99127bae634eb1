"""BFGS with a trust region and a soft line search, after Nielsen's UCMINF."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

Objective = Callable[[Array], tuple[float, Array]]

# The inverse Hessian starts afresh after this many updates, which bounds its memory.
_MOST_UPDATES = 1000
_SEARCH_EVALUATIONS = 5
_SUFFICIENT_DECREASE = 0.05
_SUFFICIENT_FLATTENING = 0.995


@dataclass(frozen=True, eq=False)
class _Trial:
    """The objective at `length` times a search direction, and its slope along it."""

    length: float
    value: float
    slope: float
    gradient: Array


class InverseHessian:
    """The BFGS estimate, held as its last `memory` updates.

    Products equal those of the dense matrix, whose size would be n_channels^4.
    """

    def __init__(self, size: int, memory: int, dtype: Any = float) -> None:
        self._steps, self._changes = np.empty((2, memory, size), dtype=dtype)
        self._overlaps, self.count = np.empty(memory), 0

    def update(self, step: Array, change: Array) -> None:
        """Learn from a `step` and the `change` of gradient over it, if it curves upwards."""
        if (overlap := step @ change) > 1.5e-8 * np.linalg.norm(step) * np.linalg.norm(change):
            k, self.count = self.count % len(self._steps), self.count + 1
            self._steps[k], self._changes[k], self._overlaps[k] = step, change, overlap

    def times(self, vector: Array, start: Callable[[Array], Array] = np.asarray) -> Array:
        """The two-loop recursion.

        start: multiplies by the estimate that the updates improve; by default, the identity.
        """
        S, Y, overlaps = self._steps, self._changes, self._overlaps
        order, shares = np.arange(self.count)[-len(S) :] % len(S), np.zeros(len(S))
        rest = start(_loop(np.array(vector, float), S, Y, overlaps, order[::-1].copy(), shares))
        return _loop(np.array(rest, float), Y, S, overlaps, order, -shares)


@kernel(fastmath={"reassoc", "contract"})
def _loop(x: Array, along: Array, by: Array, overlaps: Array, order: Array, shares: Array) -> Array:
    """In place: take from each share the part of x that lies `along`, and add that much of `by`."""
    for k in order:
        total = 0.0
        for i in range(len(x)):
            total += along[k, i] * x[i]
        shares[k] = share = shares[k] - total / overlaps[k]
        for i in range(len(x)):
            x[i] += share * by[k, i]
    return x


class Bfgs:
    """A minimisation that can be carried on with a more precise objective."""

    def __init__(self, start: Array, gradient_tolerance: float, step_tolerance: float) -> None:
        self.point = start
        self.evaluations = 0
        self._gradient_tolerance, self._step_tolerance = gradient_tolerance, step_tolerance
        # Reading so many updates takes as long as the objective, and single precision halves it.
        self._inverse = InverseHessian(len(start), _MOST_UPDATES, np.float32)
        self._radius = 1.0

    def run(self, objective: Objective, max_evaluations: int) -> bool:
        """Descend until a tolerance is met. False if lower points or evaluations ran out first."""
        value, gradient = objective(self.point)
        self.evaluations += 1
        while np.abs(gradient).max() > self._gradient_tolerance:
            direction = -self._inverse.times(gradient)
            length = float(np.linalg.norm(direction))
            smallest = self._step_tolerance * float(np.linalg.norm(self.point))
            if length <= smallest:
                break
            if self.evaluations >= max_evaluations:
                return False
            bounded = length > self._radius
            if bounded:
                direction *= self._radius / length
            here = _Trial(0.0, value, float(gradient @ direction), gradient)
            found = self._search(objective, here, direction, max_evaluations)
            if found is here:
                return False
            if found.length < 1:
                self._radius = max(0.35 * self._radius, 2 * smallest)
            elif bounded and found.slope / here.slope > 0.7:
                self._radius *= 3
            self._inverse.count %= _MOST_UPDATES
            self._inverse.update(found.length * direction, found.gradient - gradient)
            self.point = self.point + found.length * direction
            value, gradient = found.value, found.gradient
        return True

    def _search(
        self, objective: Objective, here: _Trial, direction: Array, max_evaluations: int
    ) -> _Trial:
        """Take the whole step if it descends enough, or else narrow down by parabolas."""
        low, length = here, 1.0
        for _ in range(min(_SEARCH_EVALUATIONS, max_evaluations - self.evaluations)):
            value, gradient = objective(self.point + length * direction)
            self.evaluations += 1
            trial = _Trial(length, value, float(gradient @ direction), gradient)
            if value < here.value + _SUFFICIENT_DECREASE * length * here.slope:
                if length == 1 or abs(trial.slope) <= _SUFFICIENT_FLATTENING * abs(here.slope):
                    return trial
                low = trial
            else:
                high = trial
            width = high.length - low.length
            curvature = high.value - low.value - width * low.slope
            share = -width * low.slope / (2 * curvature) if curvature > 0 else 0.5
            length = low.length + width * min(max(share, 0.1), 0.9)
        return low
