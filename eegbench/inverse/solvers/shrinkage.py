"""The elastic net's passes over the correlations A'u, which come in groups of `size`.

A group's excess is its norm less the threshold, if that is positive. Single entries, for which
`size` is None, have loops of their own that can be vectorised. Numba compiles only those it needs.
"""

import math

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

_MOST_SEARCH_STEPS = 40
_FLAT_ENOUGH = 0.01


@kernel(fastmath=True, error_model="numpy")
def shrink(
    correlations: Array, size: int | None, threshold: float, ridge: float, b: Array
) -> float:
    """Write b, and return its penalty."""
    total = squares = 0.0
    if size is None:
        for index in range(len(b)):
            excess = _excess(abs(correlations[index]), threshold)
            b[index] = math.copysign(excess, correlations[index]) / ridge
            total, squares = total + excess, squares + excess * excess
    else:
        for first in range(0, len(b), size):
            square = 0.0
            for index in range(first, first + size):
                square += correlations[index] * correlations[index]
            excess = _excess(math.sqrt(square), threshold)
            for index in range(first, first + size):
                b[index] = correlations[index] * excess / ((excess + threshold) * ridge)
            total, squares = total + excess, squares + excess * excess
    return (2 * threshold * total + squares) / ridge


@kernel(fastmath=True)
def _excess(norm: float, threshold: float) -> float:
    return norm - threshold if norm > threshold else 0.0


def line_search(
    start: Array,
    change: Array,
    size: int | None,
    threshold: float,
    ridge: float,
    move: Array,
    offset: Array,
    descent: Array,
) -> float:
    """A step in (0, 1] at which the slope along `move` nearly vanishes, or still descends at 1.

    start, change: the correlations and their change over a full step.
    """
    linear, square = offset @ move, move @ move
    enough = _FLAT_ENOUGH * (descent @ move)
    low, high, step = 0.0, 1.0, 1.0
    for _ in range(_MOST_SEARCH_STEPS):
        rise, bending = _slopes(start, change, step, size, threshold)
        slope = linear + step * square + rise / ridge
        if abs(slope) <= enough or (slope < 0 and step == 1):
            return step
        low, high = (step, high) if slope < 0 else (low, step)
        step -= slope / (square + bending / ridge)
        if not low < step < high:
            step = (low + high) / 2
    return low


@kernel(fastmath=True, error_model="numpy")
def _slopes(
    start: Array, change: Array, step: float, size: int | None, threshold: float
) -> tuple[float, float]:
    """The first two derivatives by the step of half the sum of squared excesses."""
    rise = bending = 0.0
    if size is None:
        for index in range(len(start)):
            end = start[index] + step * change[index]
            excess = _excess(abs(end), threshold)
            rise += math.copysign(excess, end) * change[index]
            bending += (excess > 0) * change[index] * change[index]
        return rise, bending
    for first in range(0, len(start), size):
        square = along = length = 0.0
        for index in range(first, first + size):
            end = start[index] + step * change[index]
            square, along = square + end * end, along + end * change[index]
            length += change[index] * change[index]
        if square > threshold * threshold:
            kept = 1 - threshold / math.sqrt(square)
            rise += kept * along
            bending += kept * length + (1 - kept) * along * along / square
    return rise, bending
