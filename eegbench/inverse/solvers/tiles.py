"""Products of small dense matrices inside kernels, a tile at a time in vector registers.

BLAS takes longer to set up such a product than to compute it, and Numba does not keep a tile in
registers by itself.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

# Callers leave out the first argument, which Numba's type stubs do not know.
_intrinsic: Any = intrinsic

_LANES = 8
TILE_ROWS, TILE_COLUMNS = 2 * _LANES, 4


@_intrinsic
def _tile(_, a, a_at, a_step, b, b_at, b_step, c, c_at, c_step, depth, keep):  # type: ignore[no-untyped-def]
    """One tile of `multiply`."""
    vector, fused = ir.VectorType(ir.DoubleType(), _LANES), ("contract",)
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def entry(operand: int, column: Any, row: int, kind: Any) -> Any:
            array, at, step = arguments[3 * operand : 3 * operand + 3]
            data = context.make_array(signature.args[3 * operand])(context, builder, array).data
            place = builder.add(builder.add(at, builder.mul(column, step)), at.type(row))
            return builder.bitcast(builder.gep(data, [place]), kind.as_pointer())

        depth, keep = arguments[9:]
        parts = [(i, j) for j in range(TILE_COLUMNS) for i in range(0, TILE_ROWS, _LANES)]
        targets = [entry(2, depth.type(j), i, vector) for i, j in parts]
        sums = [cgutils.alloca_once(builder, vector) for _ in parts]
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.select(keep, builder.load(target, align=8), vector(None)), total)
        with cgutils.for_range(builder, depth) as loop:
            for total, (i, j) in zip(sums, parts, strict=True):
                left = builder.load(entry(0, loop.index, i, vector), align=8)
                right = builder.load(entry(1, loop.index, j, ir.DoubleType()))
                right = builder.insert_element(vector(None), right, depth.type(0))
                product = builder.fmul(
                    left, builder.shuffle_vector(right, right, zeros), flags=fused
                )
                builder.store(builder.fadd(builder.load(total), product, flags=fused), total)
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.load(total), target, align=8)

    operands = [kind for array in (a, b, c) for kind in (array, types.intp, types.intp)]
    return types.void(*operands, types.intp, types.boolean), emit


@kernel(inline="always")
def multiply(a: Any, b: Any, c: Array, shape: Any, lower: bool, keep: bool) -> int:
    """C = A B', or with `keep` C += A B'. Returns the step between C's columns.

    a, b: (array, start, step between columns), column-major. Whole tiles are read and written, so
    each array needs `TILE_ROWS` spare entries at its end, and `c` comes from `room_for`.
    shape: the rows of A and of B, and their columns. lower: skip the tiles above the diagonal.
    """
    step = -(-shape[0] // TILE_ROWS) * TILE_ROWS
    for i in range(0, shape[0], TILE_ROWS):
        for j in range(0, min(shape[1], i + TILE_ROWS) if lower else shape[1], TILE_COLUMNS):
            _tile(a[0], a[1] + i, a[2], b[0], b[1] + j, b[2], c, i + j * step, step, shape[2], keep)
    return step


def room_for(n_rows: int, n_columns: int) -> Array:
    """Zeros for a product of this shape, in whole tiles: (columns, rows)."""
    shape = n_columns + -n_columns % TILE_COLUMNS, n_rows + -n_rows % TILE_ROWS
    return aligned(shape[0] * shape[1])[:-TILE_ROWS].reshape(shape)


def aligned(size: int) -> Array:
    """Zeros, with `TILE_ROWS` to spare, that start a cache line: across two, a read takes two."""
    room = np.zeros(size + TILE_ROWS + _LANES)
    return room[-(room.ctypes.data // 8) % _LANES :][: size + TILE_ROWS]


def step_for(n_rows: int) -> int:
    """Between an operand's columns: whole cache lines, and an odd number, so that few collide."""
    return (-(-n_rows // _LANES) | 1) * _LANES
