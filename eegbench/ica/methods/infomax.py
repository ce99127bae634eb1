"""Infomax and Extended Infomax, with the schedule of EEGLAB's runica."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decomposition
from eegbench.engine.kernels import kernel
from eegbench.ica.numerics.nonlinearities import FAST_MATH, tanh
from eegbench.ica.numerics.products import aligned, gather_rows, multiply, padded, prefetch_rows
from eegbench.ica.numerics.subgaussian import subgaussian_start
from eegbench.ica.numerics.whitening import sphering, stretches

INFOMAX_CITATION = (
    "Bell AJ, Sejnowski TJ (1995). An information-maximization approach to blind separation and "
    "blind deconvolution. Neural Computation 7:1129-1159."
)
_EXTENDED_INFOMAX = (
    "Lee TW, Girolami M, Sejnowski TJ (1999). Independent component analysis using an extended "
    "infomax algorithm for mixed subgaussian and supergaussian sources. Neural Computation "
    "11:417-441."
)

Annealing = Annotated[float, Field(gt=0, le=1)]

_ANNEALING_COSINE = 0.5  # 60 degrees
_LARGEST_WEIGHT = 1e8
_RESTART_FACTOR = 0.9
_MOST_RESTARTS = 100
_KURTOSIS_BIAS = 0.02
_STEADY_ESTIMATES = 25
_RESTLESS_ESTIMATES = 200
# Loops take so many padded rows as one, which makes whole rounds of the widest vector code.
_STRIP = 4
_BATCH = 15 * _STRIP


@decomposition("infomax", citation=INFOMAX_CITATION)
def infomax(
    recording: Recording,
    rng: np.random.Generator,
    *,
    learning_rate: PositiveFloat = 0.001,
    annealing: Annealing = 0.9,
    block: PositiveInt | None = None,
    tolerance: PositiveFloat | None = None,
    max_iterations: PositiveInt = 512,
) -> Unmixing:
    """Maximum likelihood for logistic sources, by stochastic natural gradient (EEGLAB's runica).

    Separates super-Gaussian sources. An iteration is one pass over the shuffled samples, `block`
    at a time (default 5 ln n_times). The learning rate is multiplied by `annealing` whenever the
    weights turn by over 60 degrees. It stops when their squared change in a pass is under
    `tolerance` (default 1e-7, or 1e-6 up to 32 channels).
    """
    return _train(recording, rng, None, learning_rate, annealing, block, tolerance, max_iterations)


@decomposition("extended-infomax", citation=_EXTENDED_INFOMAX)
def extended_infomax(
    recording: Recording,
    rng: np.random.Generator,
    *,
    learning_rate: PositiveFloat | None = None,
    annealing: Annealing = 0.98,
    block: PositiveInt | None = None,
    tolerance: PositiveFloat | None = None,
    max_iterations: PositiveInt = 512,
    kurtosis_samples: PositiveInt = 6000,
    kurtosis_interval: PositiveInt = 1,
) -> Unmixing:
    """Infomax that switches each source between a super- and a sub-Gaussian density.

    The switch follows the sign of the kurtosis of `kurtosis_samples` random samples, estimated
    at first every `kurtosis_interval` blocks, then less and less often. The default learning
    rate is 0.00065 / ln n_channels. The other parameters are those of infomax. Unlike runica, it
    starts with an output on each clearly sub-Gaussian source, such as mains hum.
    """
    n = len(recording.data)
    rate = learning_rate or 0.00065 / math.log(max(n, 2))
    new_signs = partial(_Signs, n, kurtosis_samples, kurtosis_interval)
    return _train(recording, rng, new_signs, rate, annealing, block, tolerance, max_iterations)


class _Signs:
    """Which sources are super-Gaussian (+1) or sub-Gaussian (-1), and when to look again."""

    def __init__(self, n: int, n_samples: int, interval: int) -> None:
        self.values = np.ones(n, dtype=np.float32)
        self.values[0] = -1
        self.blocks_left = self._interval = interval
        self._n_samples = n_samples
        self._kurtosis = np.zeros(n)
        self._unchanged = self._estimates = 0

    def estimate(
        self, samples: Array, weights: Array, block: int, rng: np.random.Generator
    ) -> None:
        if len(samples) > self._n_samples:
            chosen = rng.integers(len(samples), size=self._n_samples)
        else:
            chosen = np.arange(len(samples))
        weights[-1] = 0  # The bias plays no part.
        second, fourth = _moments(samples, chosen, padded(weights))[:, : len(self.values)]
        excess = len(chosen) * fourth / second**2 - 3
        self._kurtosis = (self._kurtosis + excess) / 2
        values = np.where(self._kurtosis + _KURTOSIS_BIAS < 0, -1, 1).astype(np.float32)
        self._unchanged = self._unchanged + 1 if np.array_equal(values, self.values) else 0
        self._estimates += 1
        # The signs of Gaussian sources never settle, and runica then spends a hundred times more
        # on them than on learning. We let the interval grow until both see equally many samples.
        restless = self._estimates >= _RESTLESS_ESTIMATES and self._interval * block < len(chosen)
        if self._unchanged >= _STEADY_ESTIMATES or restless:
            self._interval *= 2
            self._unchanged = self._estimates = 0
        self.values, self.blocks_left = values, self._interval


def _train(
    recording: Recording,
    rng: np.random.Generator,
    new_signs: Callable[[], _Signs] | None,
    rate: float,
    annealing: float,
    block: int | None,
    tolerance: float | None,
    max_passes: int,
) -> Unmixing:
    """Anneal from the identity, and start again more slowly whenever the weights blow up."""
    n, n_times = recording.data.shape
    block = min(block or math.ceil(min(5 * math.log(n_times), 0.3 * n_times)), n_times)
    tolerance = tolerance or (1e-7 if n > 32 else 1e-6)
    sphere = sphering(recording.data)
    if new_signs:
        sphere = subgaussian_start(np.eye(n), sphere, recording.data) @ sphere
    sphere = 2 * sphere
    samples = _sample_rows(sphere, recording.data)

    for _ in range(_MOST_RESTARTS):
        signs = new_signs() if new_signs else None
        weights = np.eye(n + 1, n)  # A column for each output; the last row is the bias.
        remembered = np.zeros((n, n))
        for done in range(1, max_passes + 1):
            change = _one_pass(samples, weights, signs, rate, block, rng)
            weights += change
            if not np.abs(weights).max() < _LARGEST_WEIGHT:
                break
            step = change[:-1]
            size = np.vdot(step, step)
            converged = bool(done > 2 and size < tolerance)
            if converged or done == max_passes:
                return Unmixing(weights[:-1].T @ sphere, converged, done)
            straight = _ANNEALING_COSINE * np.sqrt(size) * np.linalg.norm(remembered)
            if done > 2 and np.vdot(step, remembered) < straight:
                rate, remembered = rate * annealing, step
            elif done == 1:
                remembered = step
        rate *= _RESTART_FACTOR
    raise FloatingPointError(f"The weights blew up at every learning rate down to {rate:.2g}.")


def _sample_rows(sphere: Array, data: Array) -> Array:
    """A row for each sample, since they are drawn in random order, ending in 1 for the bias."""
    samples, start = np.ones((data.shape[1], len(data) + 1), dtype=np.float32), 0
    for stretch in stretches(data):
        samples[start : (start := start + stretch.shape[1]), :-1] = (sphere @ stretch).T
    return samples


def _one_pass(
    samples: Array,
    weights: Array,
    signs: _Signs | None,
    rate: float,
    block: int,
    rng: np.random.Generator,
) -> Array:
    """The change of the weights over one pass.

    It is summed apart from the weights, where single precision would lose the late, small steps.
    """
    n_blocks = len(samples) // block
    order = rng.permutation(len(samples))[: n_blocks * block].reshape(n_blocks, block)
    start, n = padded(weights), weights.shape[1]
    change = aligned(*start.shape)
    if signs is None:
        _learn(samples, order, start, change, np.empty(0, dtype=np.float32), rate)
        return change[:, :n].astype(np.float64)
    while len(order) and np.abs(change).max() < _LARGEST_WEIGHT:
        now, order = order[: signs.blocks_left], order[signs.blocks_left :]
        _learn(samples, now, start, change, signs.values, rate)
        signs.blocks_left -= len(now)
        if signs.blocks_left == 0:
            with np.errstate(all="ignore"):  # The caller deals with weights that blew up.
                signs.estimate(samples, start + change, block, rng)
    return change[:, :n].astype(np.float64)


@kernel(fastmath=FAST_MATH)
def _moments(samples: Array, chosen: Array, weights: Array) -> Array:
    """Each output's sums of second and fourth powers over the chosen samples."""
    width = weights.shape[1]
    z, u = aligned(_BATCH, len(weights)), aligned(_BATCH, width)
    strips, parts = u.reshape(-1, _STRIP * width), aligned(2, _STRIP * width)
    sums = np.zeros((2, _STRIP * width))
    for first in range(0, len(chosen), _BATCH):
        some = chosen[first : first + _BATCH]
        gather_rows(samples, some, z)
        prefetch_rows(samples, chosen[first + _BATCH : first + 2 * _BATCH])
        multiply(z, weights, u)
        u[len(some) :] = 0
        for strip in range(len(strips)):
            for k in range(strips.shape[1]):
                square = strips[strip, k] * strips[strip, k]
                parts[0, k] += square
                parts[1, k] += square * square
        for power in range(2):
            for k in range(strips.shape[1]):
                sums[power, k] += parts[power, k]
                parts[power, k] = 0
    return sums.reshape(2, _STRIP, width).sum(axis=1)


@kernel(fastmath=FAST_MATH, error_model="numpy")
def _learn(
    samples: Array, order: Array, start: Array, change: Array, signs: Array, rate: float
) -> None:
    """Add to `change` a natural-gradient step for each row of sample numbers in `order`.

    With a row of u = z B + b for each sample, B gains rate * B (m I - u' score(u)). No `signs`
    means the logistic score. Rows of weights are `padded`, and their padding stays zero.
    """
    n, width, m = len(start) - 1, start.shape[1], order.shape[1]
    weights, gradient = aligned(n + 1, width), aligned(n + 1, width)
    z, G = aligned(m, n + 1), aligned(n, width)
    n_strips = -(-m // _STRIP)  # Rows beyond the block stay zero.
    u_strips, score_strips = aligned(n_strips, _STRIP * width), aligned(n_strips, _STRIP * width)
    u, score = u_strips.reshape(-1, width)[:m], score_strips.reshape(-1, width)[:m]
    factors, sums = aligned(1, _STRIP * width)[0], aligned(1, _STRIP * width)[0]
    flat_start, flat_change = start.ravel(), change.ravel()
    flat_weights, flat_gradient = weights.ravel(), gradient.ravel()
    eta, count = np.float32(rate), np.float32(m)
    extended = np.float32(len(signs) > 0)
    slope, bias_gain = np.float32(0.5) * (np.float32(1) + extended), np.float32(1) + extended
    for k in range(len(factors)):
        factors[k] = signs[k % width] if k % width < len(signs) else 1
    for k in range(weights.size):
        flat_weights[k] = flat_start[k] + flat_change[k]

    for index in range(len(order)):
        # The next block is fetched in thirds: the processor can wait for only so many reads.
        upcoming = order[min(index + 1, len(order) - 1)]
        gather_rows(samples, order[index], z)
        prefetch_rows(samples, upcoming[: m // 3])
        multiply(z, weights, u)
        sums[:] = 0
        for strip in range(n_strips):
            for k in range(len(sums)):
                value = tanh(slope * u_strips[strip, k])
                sums[k] += value
                score_strips[strip, k] = factors[k] * value + extended * u_strips[strip, k]
        for i in range(width):  # The bias does not share the term m B.
            total = np.float32(0)
            for row in range(_STRIP):
                total += sums[row * width + i]
            gradient[n, i] = count * weights[n, i] + bias_gain * total
        prefetch_rows(samples, upcoming[m // 3 : 2 * m // 3])
        multiply(u.T, score, G)
        prefetch_rows(samples, upcoming[2 * m // 3 :])
        multiply(weights, G, gradient[:n])
        for k in range(weights.size):
            flat_change[k] += eta * (count * flat_weights[k] - flat_gradient[k])
            flat_weights[k] = flat_start[k] + flat_change[k]
