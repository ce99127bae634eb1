"""Fourth-order cumulants of white data, as one tensor or by passes over the samples."""

import numpy as np

from eegbench.core.errors import Skipped
from eegbench.core.records import Array
from eegbench.ica.numerics.blocks import Blocks
from eegbench.ica.numerics.diagonaliser import pair_rows, pairs
from eegbench.ica.numerics.products import add_products, padded, padded_width, spacious

# The tensor of this many channels takes 0.7 GB, and it grows with their fourth power.
MOST_TENSOR_CHANNELS = 160

# Indices that share a matrix product: fewer make it too thin to be fast, more repeat entries.
_GROUP = 3
_SAMPLES_AT_ONCE = 960
# The tensor costs about half an operation per entry and sample; passes may spend a third of that.
_PATIENCE = 0.15
# The tensor follows the data into fewer dimensions once only this share of them is left.
_SHRUNK = 0.8


class Cumulants:
    """Cumulants of outputs y = rows @ z, for a method that asks again at every iteration.

    It starts with passes over the samples. Once they have cost a good part of the tensor's
    price, it builds the tensor and contracts that, at a cost that does not depend on the number
    of samples. Both give the same numbers, and the switch depends on sizes, never on a clock.

    sure_passes: how many the method will ask for, all rows at once, unless it is very lucky.
    """

    def __init__(self, white: Blocks, sure_passes: int = 0) -> None:
        self._white = white
        self._tensor: Array | None = None
        self._frame = np.eye(white.n_rows)  # The present axes, in terms of the tensor's.
        self._spent = 4.0 * white.n_rows**2 * sure_passes

    def cubic(self, rows: Array) -> Array:
        """cum(y_r, y_r, y_r, z_i) as (n_rows, n)."""
        if (slices := self._slices(rows)) is not None:
            return np.matvec(slices, rows @ self._frame) @ self._frame.T
        moments = np.zeros(rows.shape)
        for z, y, squares in self._white.outputs(rows, 1):
            y *= np.square(y, out=squares)
            add_products(y, z, moments)
        return moments / self._white.n_times - 3 * np.vecdot(rows, rows)[:, None] * rows

    def pairwise(self, rows: Array) -> tuple[Array, Array]:
        """cum(y_i, y_i, y_i, y_j) and cum(y_i, y_i, y_j, y_j), each (n_rows, n_rows)."""
        if (slices := self._slices(rows)) is not None:
            rows = rows @ self._frame
            return np.matvec(slices, rows) @ rows.T, np.vecdot(rows @ slices, rows)
        moments = np.zeros((2, len(rows), len(rows)))
        for _, y, squares, cubes in self._white.outputs(rows, 2):
            np.multiply(np.square(y, out=squares), y, out=cubes)
            add_products(cubes, y, moments[0])
            add_products(squares, squares, moments[1])
        cubes, squares = moments / self._white.n_times
        C = rows @ rows.T
        variances = np.diag(C)[:, None]
        return cubes - 3 * variances * C, squares - variances * variances.T - 2 * C * C

    def project(self, axes: Array) -> None:
        """From now on z is axes @ z, for orthonormal rows `axes`."""
        if self._tensor is None:
            self._white.project(axes)
            self._frame = np.eye(len(axes))
        else:
            self._frame = axes @ self._frame
            if len(axes) <= _SHRUNK * self._frame.shape[1]:
                self._tensor, self._frame = _projected(self._tensor, self._frame), np.eye(len(axes))

    def _slices(self, rows: Array) -> Array | None:
        """`cumulant_slices` in the tensor's axes, or None while passes are the cheaper route."""
        if self._tensor is None:
            n, n_times = self._white.n_rows, self._white.n_times
            entries = (n * (n + 1) / 2) ** 2
            # Per sample, in operations. A pass for a few rows waits on memory.
            self._spent += 4 * n * max(len(rows), 4)
            worthwhile = n <= MOST_TENSOR_CHANNELS and entries < n * n_times
            if not worthwhile or self._spent < _PATIENCE * entries:
                return None
            self._tensor = cumulant_tensor(self._white)
        return cumulant_slices(self._tensor, rows @ self._frame)


def require_tensor_fits(n_channels: int) -> None:
    """Refuse, before any work, a method that cannot do without the tensor."""
    if n_channels > MOST_TENSOR_CHANNELS:
        gigabytes = (n_channels * (n_channels + 1) / 2) ** 2 * 4 / 1e9
        raise Skipped(
            f"The fourth-order cumulants of {n_channels} channels take {gigabytes:.1f} GB, and "
            f"the work grows with at least the fourth power of the channel count. The limit is "
            f"{MOST_TENSOR_CHANNELS}: set a rank of {MOST_TENSOR_CHANNELS} or less."
        )


def cumulant_tensor(white: Blocks) -> Array:
    """cum(z_i, z_j, z_k, z_l) as a symmetric (n_pairs, n_pairs) matrix, packed and `padded`.

    Only moments with i <= j <= k <= l are summed, a third of the Gram matrix of the products
    z_i z_j. The rest follow by symmetry.
    """
    n = white.n_rows
    first, second = pairs(n)
    moments, offsets = _sorted_moments(white)
    row = pair_rows(n)
    tensor = spacious(len(first), padded_width(len(first)))
    for index, (i, j) in enumerate(zip(first, second, strict=True)):
        # Merge the two sorted pairs into a <= b <= c <= d.
        a, d = np.minimum(i, first), np.maximum(j, second)
        inner = np.maximum(i, first), np.minimum(j, second)
        b, c = np.minimum(*inner), np.maximum(*inner)
        gaussian = ((a == b) & (c == d)) * np.where(a == d, 3, 1)
        tensor[index, : len(first)] = moments[offsets[a, b] + row[c, d]] - gaussian
    return tensor


def cumulant_slices(tensor: Array, rows: Array) -> Array:
    """cum(y_r, y_r, z_i, z_j) for y = rows @ z, as (n_rows, n, n)."""
    first, second = pairs(rows.shape[1])
    squares = rows.take(first, axis=1) * rows.take(second, axis=1) * (2 - (first == second))
    packed = np.zeros(squares.shape)
    add_products(padded(squares), tensor, packed)
    return packed.take(pair_rows(rows.shape[1]), axis=1)


def _projected(tensor: Array, axes: Array) -> Array:
    """The tensor of axes @ z."""
    (a, b), (i, j) = pairs(len(axes)), pairs(axes.shape[1])
    change = (axes[a][:, i] * axes[b][:, j] + axes[a][:, j] * axes[b][:, i]) / (1 + (i == j))
    return padded(change @ tensor[:, : len(tensor)] @ change.T)


def _sorted_moments(white: Blocks) -> tuple[Array, Array]:
    """E[z_a z_b z_c z_d] for a <= b <= c <= d, at `moments[offsets[a, b] + pair_rows[c, d]]`."""
    n = white.n_rows
    row, n_pairs = pair_rows(n), n * (n + 1) // 2
    offsets = np.zeros((n, n), dtype=np.int64)
    groups, size = [], 0
    for low in range(0, n, _GROUP):
        b, a = np.tril_indices(min(low + _GROUP, n))
        a, b = a[b >= low], b[b >= low]
        # The pairs (c, d) with c >= low are the last rows of the packed order.
        tail = row[low, low]
        offsets[a, b] = size + np.arange(len(a)) * (n_pairs - tail) - tail
        stop = size + len(a) * (n_pairs - tail)
        groups.append((row[a, b], tail, slice(size, stop)))
        size = stop

    moments = np.zeros(size)
    buffer, heads = spacious(2, n_pairs * _SAMPLES_AT_ONCE)
    for block in white:
        for start in range(0, block.shape[1], _SAMPLES_AT_ONCE):
            z = block[:, start : start + _SAMPLES_AT_ONCE]
            products = buffer[: n_pairs * z.shape[1]].reshape(n_pairs, -1)
            for i in range(n):
                np.multiply(z[i], z[i:], out=products[row[i, i] : row[i, -1] + 1])
            for head, tail, place in groups:
                left = heads[: len(head) * z.shape[1]].reshape(len(head), -1)
                products.take(head, axis=0, out=left, mode="clip")
                add_products(left, products[tail:], moments[place].reshape(len(head), -1))
    moments /= white.n_times
    return moments, offsets
