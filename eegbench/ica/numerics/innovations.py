"""The likelihood of sources whose filtered values have heavy tails and a drifting variance.

A frame is two windows of one segment, after the `ORDER` samples that precede them. Zeros stand
for all that lies outside the segment, so no filter reaches across a boundary. A block holds
`_LANES` frames side by side, (n_rows, frame length * lanes), so that a lag is a fixed offset and
every loop runs along whole vectors.
"""

import math

import numpy as np

from eegbench.core.records import Array, Recording
from eegbench.engine.kernels import kernel
from eegbench.ica.numerics.nonlinearities import FAST_MATH
from eegbench.ica.numerics.products import aligned, spacious

ORDER = 48
WINDOW = 32
DEGREES_OF_FREEDOM = 4
_WINDOWS = 2
_LANES = 16
# So many taps stay in registers. It must divide ORDER + 1.
_TAPS_PER_PASS = 7
_HISTORY, _SCORED = ORDER * _LANES, _WINDOWS * WINDOW * _LANES


def framed(transform: Array, recording: Recording, factor: int) -> tuple[Array, int]:
    """`transform @ data`, with each `factor` samples averaged, in single precision.

    Returns the blocks (n_blocks, n_rows, width), and the number of averages in them.
    """
    hop, segments = _WINDOWS * WINDOW * factor, recording.segments
    # Each frame's first scored sample and its segment's limits. Empty frames fill the last block.
    frames = [(at, start, stop) for start, stop in segments for at in range(start, stop, hop)]
    frames += [(0, 0, 0)] * (-len(frames) % _LANES)
    offsets = factor * np.arange(-ORDER, _WINDOWS * WINDOW)[:, None]
    n_rows, width = len(transform), _HISTORY + _SCORED
    blocks = spacious(len(frames) // _LANES, n_rows * width).reshape(-1, n_rows, width)
    for block, some in zip(blocks, np.reshape(frames, (-1, _LANES, 3)), strict=True):
        firsts, starts, stops = some.T
        times = firsts + offsets
        inside = ((times >= starts) & (times + factor <= stops)).ravel()
        times = times.ravel()[inside]
        sums = sum(recording.data[:, times + k].astype(float) for k in range(factor))
        block[:, inside] = transform @ sums / factor
    return blocks, int((np.diff(segments) // factor).sum())


def lagged_sums(y: Array) -> Array:
    """Each row's sums of y(t) y(t - lag) over a block, as (n_rows, ORDER + 1)."""
    earlier = np.lib.stride_tricks.sliding_window_view(y, _SCORED, axis=1)[:, ::-_LANES]
    return np.vecdot(earlier, y[:, None, _HISTORY:])


@kernel(fastmath=FAST_MATH, error_model="numpy")
def innovation_scores(y: Array, filters: Array, sums: Array) -> None:
    """Overwrite a block of outputs by the derivative of their energy.

    With e a row's filtered values and v the mean of e² and of its own mean over the window, the
    energy is Student's, (nu + 1) / 2 ln(1 + v / nu).

    filters: (n_rows, ORDER + 1) in float32, from lag 0.
    sums: (2, n_rows), which gains the sums of the energy and of its curvature in e.
    """
    own = np.float32(0.5 / DEGREES_OF_FREEDOM)
    shared, gain = own / np.float32(WINDOW), np.float32(DEGREES_OF_FREEDOM + 1)
    margined = aligned(1, _SCORED + 2 * _HISTORY)[0]
    e, room = margined[_HISTORY : _HISTORY + _SCORED], aligned(2, _SCORED)
    values, totals = room[0], room[1]
    backwards, products = filters[:, ::-1].copy(), np.empty((_WINDOWS, _LANES))
    for i in range(len(y)):
        _correlate(y[i], backwards[i], e)
        for t in range(_SCORED):
            values[t] = e[t] * e[t]
        _window_sums(values, totals)
        for t in range(_SCORED):
            values[t] = np.float32(1) + own * values[t] + shared * totals[t]
        _window_products(values, products)  # One logarithm then serves a whole window.
        for t in range(_SCORED):
            values[t] = np.float32(1) / values[t]
        _window_sums(values, totals)
        curvature = np.float32(0)
        for t in range(_SCORED):
            slope, bend = own * values[t] + shared * totals[t], own * values[t] * e[t]
            curvature += slope - np.float32(2) * bend * bend
            e[t] *= gain * slope
        for product in products.flat:
            sums[0, i] += gain / 2 * math.log(product)
        sums[1, i] += gain * curvature
        _correlate(margined, filters[i], y[i])


@kernel(fastmath=FAST_MATH)
def _window_sums(x: Array, out: Array) -> None:
    """Give each entry of `out` the sum of `x` over its window."""
    for first in range(0, _SCORED, WINDOW * _LANES):
        window, same = x[first : first + WINDOW * _LANES], out[first:]
        for lane in range(len(window) // WINDOW):
            total = np.float32(0)
            for t in range(WINDOW):
                total += window[t * _LANES + lane]
            for t in range(WINDOW):
                same[t * _LANES + lane] = total


@kernel(fastmath=FAST_MATH)
def _window_products(x: Array, out: Array) -> None:
    for number in range(_WINDOWS):
        window = x[number * WINDOW * _LANES :]
        for lane in range(out.shape[1]):
            product = 1.0
            for t in range(WINDOW):
                product *= window[t * _LANES + lane]
            out[number, lane] = product


@kernel(fastmath=FAST_MATH)
def _correlate(x: Array, taps: Array, out: Array) -> None:
    out[:] = 0
    for first in range(0, ORDER + 1, _TAPS_PER_PASS):
        some, later = taps[first:], x[first * _LANES :]
        for t in range(len(out)):
            total = out[t]
            for k in range(_TAPS_PER_PASS):
                total += some[k] * later[t + k * _LANES]
            out[t] = total
