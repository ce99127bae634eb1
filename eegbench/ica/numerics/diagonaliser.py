"""Joint diagonalisation by Jacobi rotations (Cardoso and Souloumiac, 1996).

A set of symmetric matrices is held packed, as (n_pairs, n_matrices): a row for each entry (i, j)
with i <= j. A rotation then runs along contiguous rows and touches each entry once.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from eegbench.core.records import Array, Unmixing
from eegbench.engine.kernels import kernel
from eegbench.ica.numerics.products import aligned, padded, padded_width


@dataclass(frozen=True, eq=False)
class Rotation:
    """An orthogonal `matrix` that acts on white data.

    travel: the sum of the absolute angles that made it, if Jacobi rotations did.
    """

    matrix: Array
    converged: bool
    iterations: int
    travel: float = 0.0

    def after(self, whitening: Array) -> Unmixing:
        return Unmixing(self.matrix @ whitening, self.converged, self.iterations)


@cache
def pairs(n: int) -> tuple[Array, ...]:
    """The entries (i, j) with i <= j, in their packed order."""
    return np.triu_indices(n)


@cache
def pair_rows(n: int) -> Array:
    """The (n, n) table of the packed row that holds each entry; `packed[table]` unpacks."""
    first, second = pairs(n)
    table = np.empty((n, n), dtype=np.int64)
    table[first, second] = table[second, first] = np.arange(len(first))
    return table


def pack(matrices: Array) -> Array:
    """The upper triangles of (n_matrices, n, n) as float32 (n_pairs, n_matrices)."""
    first, second = pairs(matrices.shape[-1])
    return np.ascontiguousarray(matrices[:, first, second].T, dtype=np.float32)


def diagonalise(
    packed: Array, n_times: int, tolerance: float, max_sweeps: int, skew: Array | None = None
) -> Rotation:
    """Maximise the squared diagonals of symmetric matrices, which may be overwritten.

    It has converged when a sweep over all pairs finds no angle above tolerance / sqrt(n_times),
    which is `tolerance` times the order of an angle's sampling error.
    skew: the packed antisymmetric parts, for EEGLAB's SOBI. That program leaves a pair alone
        when their entries outweigh what a real rotation could gain.
    """
    n = math.isqrt(2 * len(packed))
    # Matrices of zeros change nothing, and make every row whole vectors.
    packed = packed if packed.shape[1] == padded_width(packed.shape[1]) else padded(packed)
    skew = aligned(len(packed), 0) if skew is None else padded(skew)
    rotation = np.eye(n)
    travel = 0.0
    for sweep in range(1, max_sweeps + 1):
        turned = _sweep(packed, skew, pair_rows(n), rotation, tolerance / math.sqrt(n_times))
        if turned == 0:
            return Rotation(rotation, True, sweep, travel)
        travel += turned
    return Rotation(rotation, False, max_sweeps, travel)


@kernel(fastmath=True, inline="always")
def turn(rows: Array, p: int, q: int, cos: float, sin: float) -> None:
    """Rotate two rows in place."""
    for k in range(rows.shape[1]):
        first, second = rows[p, k], rows[q, k]
        rows[p, k] = cos * first + sin * second
        rows[q, k] = cos * second - sin * first


@kernel(fastmath=True)
def _sweep(packed: Array, skew: Array, row: Array, rotation: Array, smallest: float) -> float:
    """Visit every pair once, in row order, and return the sum of the absolute angles.

    The turns of one p reach an entry (p, r) only when it is needed, and then all at once, which
    keeps its row in the cache.
    """
    n = len(rotation)
    travel = 0.0
    partners, turns = np.empty(n, np.int64), np.empty((n, 2), packed.dtype)
    for p in range(n - 1):
        count, reached = 0, np.zeros(n, np.int64)
        for q in range(p + 1, n):
            _catch_up(packed, skew, row, p, q, partners[:count], turns)
            reached[q] = count
            pp, qq, pq = row[p, p], row[q, q], row[p, q]
            aa = ab = bb = asymmetry = 0.0
            for k in range(packed.shape[1]):
                a = np.float64(packed[pp, k] - packed[qq, k])
                b = 2.0 * packed[pq, k]
                aa += a * a
                ab += a * b
                bb += b * b
            for k in range(skew.shape[1]):
                asymmetry += 4.0 * skew[pq, k] * skew[pq, k]
            angle = math.atan2(2 * ab, aa - bb) / 4
            gain = (aa + bb + math.sqrt((aa - bb) ** 2 + 4 * ab * ab)) / 2
            if abs(angle) <= smallest or asymmetry > gain:
                continue
            travel += abs(angle)
            c, s = math.cos(angle), math.sin(angle)
            turn(rotation, p, q, c, s)
            for k in range(packed.shape[1]):
                first, second, mixed = packed[pp, k], packed[qq, k], packed[pq, k]
                shift = 2 * c * s * mixed - s * s * (first - second)
                packed[pp, k] = first + shift
                packed[qq, k] = second - shift
                packed[pq, k] = (c * c - s * s) * mixed - c * s * (first - second)
            partners[count], turns[count, 0], turns[count, 1] = q, c, s
            count = reached[q] = count + 1
        for r in range(n):
            if r != p:
                _catch_up(
                    packed, skew, row, p, r, partners[reached[r] : count], turns[reached[r] :]
                )
    return travel


@kernel(fastmath=True, inline="always")
def _catch_up(
    packed: Array, skew: Array, row: Array, p: int, r: int, partners: Array, turns: Array
) -> None:
    """Turn the entries (p, r) and (q, r), for each q of `partners`, by its cosine and sine."""
    for index, q in enumerate(partners):
        cos, sin = turns[index, 0], turns[index, 1]
        turn(packed, row[p, r], row[q, r], cos, sin)
        # Between p and q, one of the two stored entries has the opposite sign.
        turn(skew, row[p, r], row[q, r], cos, -sin if p < r < q else sin)
