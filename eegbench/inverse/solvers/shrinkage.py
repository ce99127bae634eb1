"""The elastic net's passes over the correlations A'u, which come in groups of `size`.

A group's excess is its norm less the threshold, if that is positive. Single entries have loops of
their own, which the compiler can vectorise.
"""

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

_MOST_SEARCH_STEPS = 40
_FLAT_ENOUGH = 0.01


@kernel(fastmath=True)
def _group_squares(entries: Array, size: int) -> Array:
    if size == 1:
        return entries**2
    squares = np.zeros(len(entries) // size)
    for group in range(len(squares)):
        for index in range(group * size, (group + 1) * size):
            squares[group] += entries[index] ** 2
    return squares


@kernel(fastmath=True, error_model="numpy")
def shrunk(correlations: Array, size: int, threshold: float, ridge: float) -> tuple[Array, float]:
    """b and its penalty."""
    b, total, squares = np.empty_like(correlations), 0.0, 0.0
    if size == 1:
        for index in range(len(b)):
            excess = max(abs(correlations[index]) - threshold, 0.0)
            b[index] = np.copysign(excess, correlations[index]) / ridge
            total, squares = total + excess, squares + excess**2
    else:
        for group, square in enumerate(_group_squares(correlations, size)):
            excess = max(np.sqrt(square) - threshold, 0.0)
            for index in range(group * size, (group + 1) * size):
                b[index] = correlations[index] * excess / ((excess + threshold) * ridge)
            total, squares = total + excess, squares + excess**2
    return b, (2 * threshold * total + squares) / ridge


@kernel()
def scan(
    correlations: Array, size: int, threshold: float, limit: float, watched: Array
) -> tuple[Array, int]:
    """The groups beyond `limit`, and how many beyond the threshold are not among the `watched`."""
    squares = _group_squares(correlations, size)
    near, count, missed = np.empty(len(squares) + 1, np.int64), 0, 0
    for group in range(len(squares)):
        near[count] = group
        count += squares[group] > limit**2
    for group in near[:count]:
        missed += squares[group] > threshold**2
    for group in watched:
        missed -= squares[group] > threshold**2
    return near[:count].copy(), missed


@kernel(fastmath=True, error_model="numpy")
def line_search(
    start: Array,
    change: Array,
    size: int,
    threshold: float,
    ridge: float,
    move: Array,
    offset: Array,
    descent: Array,
) -> float:
    """A step in (0, 1] at which the slope along `move` nearly vanishes, or still descends at 1.

    start, change: the correlations and their change over a full step.
    """
    linear, square = (offset * move).sum(), (move * move).sum()
    enough = _FLAT_ENOUGH * (descent * move).sum()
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
    start: Array, change: Array, step: float, size: int, threshold: float
) -> tuple[float, float]:
    """The first two derivatives by the step of half the sum of squared excesses."""
    rise = bending = 0.0
    if size == 1:
        for index in range(len(start)):
            end = start[index] + step * change[index]
            excess = max(abs(end) - threshold, 0.0)
            rise += np.copysign(excess, end) * change[index]
            bending += (excess > 0) * change[index] ** 2
        return rise, bending
    for first in range(0, len(start), size):
        square = along = length = 0.0
        for index in range(first, first + size):
            end = start[index] + step * change[index]
            square, along = square + end**2, along + end * change[index]
            length += change[index] ** 2
        if square > threshold**2:
            kept = 1 - threshold / np.sqrt(square)
            rise += kept * along
            bending += kept * length + (1 - kept) * along**2 / square
    return rise, bending
