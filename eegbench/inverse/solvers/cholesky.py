"""Repeated sparse factorisation of H' Theta H, where only the values of Theta change.

SuperLU would find the same order and pattern again at every step, and takes its right-hand sides
one at a time. Here the pattern is found once. Columns with nearly one pattern form a dense panel,
so that most of the work is on contiguous columns.
"""

import numpy as np
from scipy import sparse

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel
from eegbench.inverse.solvers.panels import WIDEST, Panels, find_panels

# Each pivot gains this fraction of its diagonal entry, so that rounding cannot turn its sign.
_LIFT = 4e-15

Csr = tuple[Array, Array, Array]


class SparseFactor:
    """H' Theta H = L diag(pivots) L', with L unit lower triangular. Theta need not be definite.

    H's columns come in an order with little fill. `order` rearranges them, and `self.H` follows it.
    """

    def __init__(self, H: sparse.csr_array, pattern: sparse.csr_array) -> None:
        magnitudes = abs(H)
        self.order, self._panels = find_panels(magnitudes.T.tocsr() @ (pattern @ magnitudes))
        self.Ht = H.T.tocsr()[self.order]
        self.H = self.Ht.T.tocsr()
        self._tallest = int(np.diff(self._panels.starts).max())
        self.pivots = np.empty(H.shape[1])
        lengths = np.diff(self.H.indptr).astype(float)
        most = int(lengths @ (pattern @ lengths)) + 1
        entries = (np.empty(most), *np.empty((2, most), dtype=np.uint32))
        matrices = map(csr_arrays, (self.Ht, self.H, pattern))
        count = _list_products(*matrices, self._panels, *entries)
        self._products = [array[:count] for array in entries]
        self._values = np.empty(self._panels.offsets[-1])

    def update(self, theta: Array) -> None:
        """Factor for new values of Theta, in the order of the pattern's entries."""
        self._values.fill(0)
        _assemble(*self._products, theta, self._values)
        _factor(self._panels, self._values, self.pivots, np.empty(self._tallest))

    def forward(self, right: Array) -> Array:
        """L⁻¹ right, for a vector."""
        result = np.array(right)
        _forward(self._panels, self._values, result, np.empty(self._tallest))
        return result

    def gram(self, columns: Array) -> tuple[Array, Array]:
        """L⁻¹ columns, and columns' (H' Theta H)⁻¹ columns."""
        half = np.array(columns, order="C")
        _forward_matrix(self._panels, self._values, half.ravel(), half.shape[1])
        return half, half.T @ (half / self.pivots[:, None])

    def backward(self, right: Array) -> Array:
        """L'⁻¹ right, for a vector."""
        result = np.array(right)
        _backward(self._panels, self._values, result, np.empty(self._tallest))
        return result


def csr_arrays(matrix: sparse.csr_array) -> Csr:
    """The rows' starts, the columns and the values, as kernels take them."""
    return (matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data.copy())


@kernel()
def _list_products(
    Ht: Csr, H: Csr, theta: Csr, panels: Panels, products: Array, slots: Array, thetas: Array
) -> int:
    """List what each entry of Theta adds to which entry of the panels, and return the count."""
    (ht_starts, ht_columns, ht_values), (h_starts, h_columns, h_values) = Ht, H
    (theta_starts, theta_columns, _), (firsts, starts, rows, offsets, owners) = theta, panels
    place, count = np.empty(len(owners), np.uint32), 0
    for panel in range(len(firsts) - 1):
        height = starts[panel + 1] - starts[panel]
        for i in range(height):
            place[rows[starts[panel] + i]] = i
        for k in range(firsts[panel], firsts[panel + 1]):
            top = offsets[panel] + (k - firsts[panel]) * height
            for a in range(ht_starts[k], ht_starts[k + 1]):
                r = ht_columns[a]
                for b in range(theta_starts[r], theta_starts[r + 1]):
                    for c in range(h_starts[theta_columns[b]], h_starts[theta_columns[b] + 1]):
                        row, at = h_columns[c], np.uint64(count)
                        products[at] = ht_values[a] * h_values[c] * (1 + _LIFT * (row == k))
                        slots[at], thetas[at] = top + place[row], b
                        count += row >= k
    return count


@kernel()
def _assemble(products: Array, slots: Array, thetas: Array, theta: Array, values: Array) -> None:
    for k in range(len(products)):
        values[slots[k]] += products[k] * theta[thetas[k]]


@kernel(fastmath={"reassoc", "contract"}, inline="always")
def _subtract_columns(
    target: Array,
    to: int,
    length: int,
    source: Array,
    at: int,
    step: int,
    factors: Array,
    count: int,
) -> None:
    """target[to:][:length] -= factors[j] source[at + j step:][:length], for each j < count."""
    t, stride, j = np.uint64(to), np.uint64(step), 0
    while j + 4 <= count:
        s0 = np.uint64(at + j * step)
        s1, s2, s3 = s0 + stride, s0 + stride + stride, s0 + stride + stride + stride
        p0, p1, p2, p3 = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        for i in range(np.uint64(length)):
            target[t + i] -= (
                p0 * source[s0 + i]
                + p1 * source[s1 + i]
                + p2 * source[s2 + i]
                + p3 * source[s3 + i]
            )
        j += 4
    while j < count:
        s0, p0 = np.uint64(at + j * step), factors[j]
        for i in range(np.uint64(length)):
            target[t + i] -= p0 * source[s0 + i]
        j += 1


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _factor(panels: Panels, values: Array, pivots: Array, update: Array) -> None:
    """Left-looking LDL'. An earlier panel waits in the list of the next panel that it reaches."""
    firsts, starts, rows, offsets, owners = panels
    place, targets = np.empty(len(pivots), np.uint32), np.empty(len(pivots), np.uint32)
    waiting = np.full(len(firsts), -1)
    following, cursors, scaled = waiting.copy(), waiting.copy(), np.empty(WIDEST)
    for panel in range(len(firsts) - 1):
        first, width = firsts[panel], firsts[panel + 1] - firsts[panel]
        height, corner = starts[panel + 1] - starts[panel], offsets[panel]
        for i in range(height):
            place[rows[starts[panel] + i]] = i
        earlier = waiting[panel]
        while earlier >= 0:
            cursor, after = cursors[earlier], following[earlier]
            length, step = (starts[earlier + 1] - cursor, starts[earlier + 1] - starts[earlier])
            depth, met = firsts[earlier + 1] - firsts[earlier], 0
            for i in range(np.uint64(length)):
                targets[i] = place[rows[np.uint64(cursor) + i]]
                met += targets[i] < width
            top = offsets[earlier] + step - length
            for j in range(met):
                for k in range(depth):
                    scaled[k] = pivots[firsts[earlier] + k] * values[top + k * step + j]
                for i in range(np.uint64(length - j)):
                    update[i] = 0.0
                _subtract_columns(update, 0, length - j, values, top + j, step, scaled, depth)
                to = np.uint64(corner + targets[j] * height)
                for i in range(np.uint64(length - j)):
                    values[to + targets[np.uint64(j) + i]] += update[i]
            if met < length:
                cursors[earlier], later = cursor + met, owners[rows[cursor + met]]
                following[earlier], waiting[later] = waiting[later], earlier
            earlier = after
        for k in range(width):
            for j in range(k):
                scaled[j] = values[corner + j * height + k] * pivots[first + j]
            top = corner + k * height + k
            _subtract_columns(values, top, height - k, values, corner + k, height, scaled, k)
            pivots[first + k] = values[top]
            reciprocal = 1 / values[top]
            for i in range(np.uint64(top), np.uint64(top + height - k)):
                values[i] *= reciprocal
        if width < height:
            cursors[panel], later = (starts[panel] + width, owners[rows[starts[panel] + width]])
            following[panel], waiting[later] = waiting[later], panel


@kernel(fastmath={"reassoc", "contract"})
def _forward_matrix(panels: Panels, values: Array, x: Array, n: int) -> None:
    """x = L⁻¹ x, for a flattened matrix of n columns."""
    firsts, starts, rows, offsets, _ = panels
    factors = np.empty(WIDEST)
    for panel in range(len(firsts) - 1):
        first, width = firsts[panel], firsts[panel + 1] - firsts[panel]
        height, corner = starts[panel + 1] - starts[panel], offsets[panel]
        for i in range(1, height):
            for k in range(min(i, width)):
                factors[k] = values[corner + k * height + i]
            to = rows[starts[panel] + i] * n
            _subtract_columns(x, to, n, x, first * n, n, factors, min(i, width))


@kernel(fastmath={"reassoc", "contract"})
def _forward(panels: Panels, values: Array, x: Array, part: Array) -> None:
    firsts, starts, rows, offsets, _ = panels
    for panel in range(len(firsts) - 1):
        start, height = np.uint64(starts[panel]), starts[panel + 1] - starts[panel]
        for i in range(np.uint64(height)):
            part[i] = x[rows[start + i]]
        for k in range(firsts[panel + 1] - firsts[panel]):
            known, top = part[k], np.uint64(offsets[panel] + k * height)
            for i in range(np.uint64(k + 1), np.uint64(height)):
                part[i] -= values[top + i] * known
        for i in range(np.uint64(height)):
            x[rows[start + i]] = part[i]


@kernel(fastmath={"reassoc", "contract"})
def _backward(panels: Panels, values: Array, x: Array, part: Array) -> None:
    firsts, starts, rows, offsets, _ = panels
    for panel in range(len(firsts) - 2, -1, -1):
        start, height = np.uint64(starts[panel]), starts[panel + 1] - starts[panel]
        for i in range(np.uint64(height)):
            part[i] = x[rows[start + i]]
        for k in range(firsts[panel + 1] - firsts[panel] - 1, -1, -1):
            total, top = part[k], np.uint64(offsets[panel] + k * height)
            for i in range(np.uint64(k + 1), np.uint64(height)):
                total -= values[top + i] * part[i]
            part[k] = x[firsts[panel] + k] = total
