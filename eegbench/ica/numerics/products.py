"""The matrix products of a pass over the samples, mostly in single precision.

BLAS copies its operands into its own layout first. With 70 rows that copy and the call cost as
much as the arithmetic, so these read their operands in place.
"""

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel
from eegbench.ica.numerics import intrinsics
from eegbench.ica.numerics.intrinsics import DOT_COLUMNS, DOT_ROWS, LANES, TALLEST, WIDEST

_ROWS_KEPT_NEAR = 96  # in the second-level cache
_BYTES_SUMMED = 4096  # of a row, before the sum goes on in double precision
_FEWEST_ROWS = 4  # With fewer, most of a tile would be wasted.
_CACHE_LINE = 16  # float32 entries
_NOTHING = np.empty((0, 0), dtype=np.float32)


@kernel()
def multiply(a: Array, b: Array, out: Array) -> None:
    """out = a @ b, in float32. `b` and `out` are C-ordered, and no shape is checked."""
    n_rows, n_columns = out.shape
    if n_rows < TALLEST or n_columns < LANES:
        for i in range(n_rows):
            for j in range(n_columns):
                out[i, j] = 0
            for k in range(len(b)):
                for j in range(n_columns):
                    out[i, j] += a[i, k] * b[k, j]
        return
    column = 0
    while column < n_columns:
        n_vectors = -((column - n_columns) // LANES)
        if n_vectors <= 2 or WIDEST == 2:
            n_vectors = 2
            intrinsics.two_wide(a, b, out, column)
        elif n_vectors == 3:
            intrinsics.three_wide(a, b, out, column)
        elif n_vectors == 5:
            intrinsics.five_wide(a, b, out, column)
        else:
            n_vectors = 4
            intrinsics.four_wide(a, b, out, column)
        column += n_vectors * LANES


@kernel()
def _add_dots(a: Array, b: Array, total: Array, lower: bool, upcoming: Array) -> int:
    """Returns the number of columns that it took: all that fill whole vectors."""
    tile = np.empty((1, DOT_ROWS * DOT_COLUMNS + LANES), dtype=a.dtype)
    whole, step = a.shape[1] // LANES * LANES, _BYTES_SUMMED // a.itemsize
    fetched, flat = 0, upcoming.reshape(1, -1)
    share = flat.size * DOT_ROWS * DOT_COLUMNS // (len(a) * len(b) * _CACHE_LINE) + 1
    for start in range(0, whole, step):
        for first in range(0, len(a), _ROWS_KEPT_NEAR):
            for column in range(0, len(b), DOT_COLUMNS):
                for row in range(first, min(first + _ROWS_KEPT_NEAR, len(a)), DOT_ROWS):
                    if not lower or column < row + DOT_ROWS:
                        for _ in range(min(share, (flat.size - fetched) // _CACHE_LINE)):
                            intrinsics.prefetch(flat, 0, fetched)
                            fetched += _CACHE_LINE
                        intrinsics.dots(a, b, tile, row, column, start, min(start + step, whole))
                        for i in range(min(DOT_ROWS, len(a) - row)):
                            for j in range(min(DOT_COLUMNS, len(b) - column)):
                                total[row + i, column + j] += tile[0, i * DOT_COLUMNS + j]
    return whole


def add_products(
    a: Array, b: Array, total: Array, *, lower: bool = False, upcoming: Array = _NOTHING
) -> None:
    """total += a @ b.T, for C-ordered (n_rows, n_times) arrays of one type and a float64 total.

    lower: only the lower triangle of `total` is wanted.
    upcoming: a float32 block to bring into the cache meanwhile.
    """
    if len(a) < _FEWEST_ROWS:
        total += a @ b.T
    elif (done := _add_dots(a, b, total, lower, upcoming)) < a.shape[1]:
        total += a[:, done:] @ b[:, done:].T


def product_into(a: Array, b: Array, out: Array) -> Array:
    """`np.matmul(a, b, out)` for C-ordered arrays of one type."""
    if a.dtype != np.float32 or len(a) < TALLEST:
        return np.matmul(a, b, out=out)
    multiply(a, b, out)
    return out


@kernel()
def aligned(n_rows: int, n_columns: int) -> Array:
    """float32 zeros that start a cache line: a vector that straddles two takes two reads."""
    room = np.zeros(n_rows * n_columns + _CACHE_LINE, dtype=np.float32)
    start = -np.int64(room.ctypes.data // 4) % _CACHE_LINE
    return room[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


# Uncompiled, for large arrays: NumPy asks for huge pages, which are faster to reach.
spacious = aligned.__wrapped__


@kernel()
def padded_width(n_columns: int) -> int:
    return -(-n_columns // _CACHE_LINE) * _CACHE_LINE


@kernel()
def padded(matrix: Array) -> Array:
    """An aligned float32 copy, with zeros that fill each row up to whole cache lines."""
    copy = aligned(len(matrix), padded_width(matrix.shape[1]))
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            copy[i, j] = matrix[i, j]
    return copy


@kernel()
def prefetch_rows(matrix: Array, rows: Array) -> None:
    """Have these rows brought into the cache while other work goes on."""
    last = matrix.shape[1] - 1
    for row in rows:
        for column in range(0, last + _CACHE_LINE, _CACHE_LINE):
            intrinsics.prefetch(matrix, row, min(column, last))


@kernel()
def gather_rows(matrix: Array, rows: Array, out: Array) -> None:
    for place, row in enumerate(rows):
        source, target = matrix[row], out[place]
        for column in range(len(source)):
            target[column] = source[column]
