"""Score functions g. Outputs y are (n_rows, n_times).

A score writes g(y) to its second argument, and returns each row's sum of g'(y). A density
overwrites y by g(y), writes g'(y) to its second argument, and returns each row's sum of its
energy, of which g is the derivative.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

Score = Callable[[Array, Array], Array]
Density = Callable[[Array, Array], Array]

# Not the whole of fastmath: an overflow must still show as infinity or NaN.
FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}

_LARGEST_SCORE = 20.0
_FACTORS = 960  # Each is at most 2, and the product must be finite in double precision.


@kernel(fastmath=FAST_MATH, error_model="numpy", inline="always")
def tanh(x: np.float32) -> np.float32:
    """tanh to single precision, in arithmetic that the compiler can vectorise.

    Lambert's continued fraction gives tanh(x / 2) = p / q, and doubling shrinks its error.
    """
    half = min(max(x, np.float32(-9)), np.float32(9)) * np.float32(0.5)
    s = half * half
    p = half * (np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s)))
    q = np.float32(135135) + s * (np.float32(62370) + s * (np.float32(3150) + s * np.float32(28)))
    return (p + p) * q / (p * p + q * q)


def gauss_score(y: Array, out: Array) -> Array:
    squares = y * y
    # The floor keeps the tails from subnormal numbers, on which arithmetic is slow.
    bell = np.exp(np.maximum(-squares / 2, -40))
    np.multiply(y, bell, out=out)
    return np.vecdot(bell, 1 - squares)


def log_cosh_density(y: Array, slopes: Array) -> Array:
    """The energy ln cosh y, whose score is tanh."""
    if y.dtype == np.float32:
        return _log_cosh(y, slopes)
    sizes = np.abs(y).sum(axis=1)
    np.tanh(y, out=y)
    energies = sizes - np.log1p(np.abs(y, out=slopes), out=slopes).sum(axis=1)
    np.subtract(1, y * y, out=slopes)
    return energies


def bell_density(y: Array, slopes: Array) -> Array:
    """The energy -10 exp(-y^2 / 20)."""
    squares = y * y / 10
    bell = np.exp(np.maximum(-squares / 2, -40))
    y *= bell
    np.multiply(bell, 1 - squares, out=slopes)
    return -10 * bell.sum(axis=1, dtype=np.float64)


def quartic_density(y: Array, slopes: Array) -> Array:
    """The energy y^4 / 4."""
    squares = y * y
    y *= squares
    np.multiply(3, squares, out=slopes)
    return np.square(squares).sum(axis=1, dtype=np.float64) / 4


def pearson_score(skewness: Array, kurtosis: Array) -> Score:
    """The score of the Pearson density with each row's moments (Karvanen and Koivunen, 2002).

    For unit variance it is (D y + b1) / (b0 + b1 y + b2 y^2). Moments fit a density poorly far
    from the Gaussian, so outside 2.6 <= kurtosis <= 4 + skewness^2 the score is tanh.
    """
    s, k = skewness, kurtosis
    D = np.abs(10 * k - 12 * s**2 - 18)
    b0, b1, b2 = 4 * k - 3 * s**2, s * (k + 3), 2 * k - 3 * s**2 - 6
    fitted = (k >= 2.6) & (k <= 4 + s**2) & (np.abs(b1) < _LARGEST_SCORE * b0)
    table = np.column_stack([D, b0, b1, b2, *_safe_range(D, b0, b1, b2)]).astype(np.float32)
    return partial(_pearson, fitted, table)


def _safe_range(D: Array, b0: Array, b1: Array, b2: Array) -> tuple[Array, Array]:
    """The nearest y on each side of 0 at which the score reaches its limit, short of a pole."""
    limit = np.array([[-_LARGEST_SCORE], [_LARGEST_SCORE]])
    # As a quadratic in 1 / y, since b2 vanishes for a Gaussian.
    a, b, c = limit * b0 - b1, limit * b1 - D, limit * b2
    discriminant = b * b - 4 * a * c
    spread = np.sqrt(np.maximum(discriminant, 0))
    roots = np.where(discriminant >= 0, [(-b - spread) / (2 * a), (-b + spread) / (2 * a)], 0)
    far = 1e-6
    return 1 / roots.min(axis=(0, 1), initial=-far), 1 / roots.max(axis=(0, 1), initial=far)


@kernel(fastmath=FAST_MATH, error_model="numpy")
def _pearson(fitted: Array, table: Array, y: Array, out: Array) -> Array:
    slopes = np.empty(len(y))
    for i in range(len(y)):
        if fitted[i]:
            total = np.float32(0)
            D, b0, b1, b2, lowest, highest = table[i]
            for t in range(y.shape[1]):
                x = min(max(y[i, t], lowest), highest)
                linear = b2 * x + b1
                inverse = np.float32(1) / (linear * x + b0)
                out[i, t] = value = (D * x + b1) * inverse
                total += (D - value * (linear + linear - b1)) * inverse
            slopes[i] = total
        else:
            slopes[i] = tanh_score(y[i : i + 1], out[i : i + 1])[0]
    return slopes


@kernel(fastmath=FAST_MATH, error_model="numpy")
def tanh_score(y: Array, out: Array) -> Array:
    slopes = np.empty(len(y))
    for i in range(len(y)):
        total = np.float32(0)
        for t in range(y.shape[1]):
            out[i, t] = value = tanh(y[i, t])
            total += np.float32(1) - value * value
        slopes[i] = total
    return slopes


@kernel(fastmath=FAST_MATH, error_model="numpy")
def _log_cosh(y: Array, slopes: Array) -> Array:
    """By ln cosh y = |y| - ln(1 + |tanh y|), with one logarithm for a product of many factors."""
    sizes, factors = np.empty(_FACTORS, dtype=np.float32), np.empty(_FACTORS, dtype=np.float32)
    energies = np.zeros(len(y))
    for i in range(len(y)):
        for start in range(0, y.shape[1], _FACTORS):
            some, their_slopes = y[i, start : start + _FACTORS], slopes[i, start:]
            for t in range(len(some)):
                sizes[t] = abs(some[t])
                some[t] = value = tanh(some[t])
                their_slopes[t] = np.float32(1) - value * value
                factors[t] = np.float32(1) + abs(value)
            sizes[len(some) :], factors[len(some) :] = 0, 1
            # Double precision is slow, so it sees four samples as one.
            total, product, q = 0.0, 1.0, _FACTORS // 4
            for t in range(q):
                total += sizes[t] + sizes[t + q] + sizes[t + 2 * q] + sizes[t + 3 * q]
                product *= factors[t] * factors[t + q] * factors[t + 2 * q] * factors[t + 3 * q]
            energies[i] += total - math.log(product)
    return energies


@kernel(fastmath=FAST_MATH)
def add_moments(y: Array, moments: Array) -> None:
    """Add each row's sums of y^3 and y^4 to `moments` (2, n_rows)."""
    for i in range(len(y)):
        third = fourth = np.float32(0)
        for t in range(y.shape[1]):
            square = y[i, t] * y[i, t]
            third += square * y[i, t]
            fourth += square * square
        moments[0, i] += third
        moments[1, i] += fourth


@kernel(fastmath=FAST_MATH)
def cubic_score(square: Array, cube: Array, y: Array, out: Array) -> Array:
    """square * y^2 + cube * y^3, with coefficients for each row."""
    slopes = np.empty(len(y))
    for i in range(len(y)):
        a, b, total = np.float32(square[i]), np.float32(cube[i]), np.float32(0)
        for t in range(y.shape[1]):
            linear = a + b * y[i, t]
            total += y[i, t] * (np.float32(3) * linear - a)
            out[i, t] = y[i, t] * y[i, t] * linear
        slopes[i] = total
    return slopes
