"""What Numba lacks for thin products: tiles that are summed in vector registers, and prefetching.

Numba has no vector type, so these use LLVM's, which it fits to the processor at hand.
"""

from itertools import product
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

# Callers leave out the first argument, which Numba's type stubs do not know.
_intrinsic: Any = intrinsic

# The features that Numba compiles for. They are in its cache's key, so the width is too.
_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""  # type: ignore[attr-defined]
# AVX-512 has four times the room in registers of AVX2 and NEON.
_AVX512 = "+avx512f" in _FEATURES
LANES = 16 if _AVX512 else 8  # in single precision
WIDEST = 5 if _AVX512 else 2  # vectors in a row of a tile
DOT_ROWS, DOT_COLUMNS = (4, 6) if _AVX512 else (3, 4)
TALLEST = 12 if _AVX512 else 6


class _Matrix:
    """An array argument, while code is being generated."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._array = context.make_array(kind)(context, builder, value)
        self._where = context, builder, kind
        self._builder = builder
        self.shape = cgutils.unpack_tuple(builder, self._array.shape)
        self.lanes = LANES * 32 // kind.dtype.bitwidth
        self.vectors = ir.VectorType(context.get_value_type(kind.dtype), self.lanes)

    def entry(self, i: Any, j: Any) -> Any:
        return cgutils.get_item_pointer(*self._where, self._array, [i, j])

    def vector(self, i: Any, j: Any) -> Any:
        return self._builder.bitcast(self.entry(i, j), self.vectors.as_pointer())

    def places(self, axis: int, first: Any, count: int, step: int = 1) -> list[Any]:
        """Of `count` stretches from `first` on. Those past the end overlap the last one."""
        builder = self._builder
        last = builder.sub(self.shape[axis], first.type(step))
        wanted = [builder.add(first, first.type(k * step)) for k in range(count)]
        return [builder.select(builder.icmp_signed("<", at, last), at, last) for at in wanted]


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> None:
    term = builder.fmul(left, right, flags=["contract"])
    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)


def _add_neighbours(builder: Any, first: Any, second: Any = None) -> Any:
    """The sums of adjacent lanes of two vectors, as one. Repeating it sums many at once."""
    places, second = ir.VectorType(ir.IntType(32), first.type.count), second or first.type(None)
    halves = (places(list(range(odd, 2 * places.count, 2))) for odd in (0, 1))
    return builder.fadd(*(builder.shuffle_vector(first, second, half) for half in halves))


def _fetch(builder: Any, address: Any) -> None:
    integer = ir.IntType(32)
    form = ir.FunctionType(ir.VoidType(), [address.type, integer, integer, integer])
    hint = cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0")
    builder.call(hint, [address, integer(0), integer(3), integer(1)])  # Read, keep close, data.


def _tiles(n_vectors: int) -> Any:
    """Code that writes `n_vectors` of the columns of a @ b, from `column` on."""
    n_rows = min(TALLEST, 25 // n_vectors)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out = (_Matrix(context, builder, signature.args[k], arguments[k]) for k in range(3))
        columns = out.places(1, arguments[3], n_vectors, LANES)
        index, lane, zeros = arguments[3].type, ir.IntType(32), out.vectors(None)

        def tile(first: Any, height: int) -> None:
            rows = [builder.add(first, index(k)) for k in range(height)]
            totals = [[cgutils.alloca_once_value(builder, zeros) for _ in columns] for _ in rows]
            # Each tile also asks for one line of the columns to come.
            line = builder.add(builder.sdiv(first, index(n_rows)), index(n_vectors))
            ahead = builder.add(arguments[3], builder.mul(line, index(LANES)))
            with cgutils.for_range(builder, b.shape[0]) as loop:
                if n_vectors < 5:  # Five are a small matrix's whole width.
                    _fetch(builder, b.entry(loop.index, ahead))
                rights = [builder.load(b.vector(loop.index, j), align=4) for j in columns]
                for i, sums in zip(rows, totals, strict=True):
                    left = builder.load(a.entry(i, loop.index))
                    left = builder.insert_element(zeros, left, lane(0))
                    left = builder.shuffle_vector(left, left, ir.VectorType(lane, LANES)(None))
                    for total, right in zip(sums, rights, strict=True):
                        _add_product(builder, total, left, right)
            for i, sums in zip(rows, totals, strict=True):
                for j, total in zip(columns, sums, strict=True):
                    builder.store(builder.load(total), out.vector(i, j), align=4)

        # A few last rows get a tile of half the height. More than that overlap the last whole one.
        half = -(-n_rows // 2)
        stop = builder.sub(out.shape[0], index(half))
        with cgutils.for_range_slice(builder, index(0), stop, index(n_rows)) as (row, _):
            tile(out.places(0, row, 1, n_rows)[0], n_rows)
        last = builder.srem(builder.sub(out.shape[0], index(1)), index(n_rows))
        with builder.if_then(builder.icmp_signed("<", last, index(half))):
            tile(stop, half)

    def typed(typing: Any, a: Any, b: Any, out: Any, column: Any) -> Any:
        if {a.dtype, b.dtype, out.dtype} == {types.float32} and b.layout + out.layout == "CC":
            return types.void(a, b, out, types.intp), generate
        return None

    return _intrinsic(typed)


two_wide, three_wide, four_wide, five_wide = (
    _tiles(min(n_vectors, WIDEST)) for n_vectors in (2, 3, 4, 5)
)


@_intrinsic
def dots(
    typing: Any, a: Any, b: Any, out: Any, row: Any, column: Any, start: Any, stop: Any
) -> Any:
    """Write to `out` the dot products, from `start` to `stop`, of some rows of `a` and of `b`."""
    if len({a.dtype, b.dtype, out.dtype}) > 1 or a.layout + b.layout != "CC":
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out = (_Matrix(context, builder, signature.args[k], arguments[k]) for k in range(3))
        row, column, start, stop = arguments[3:]
        rows, columns = a.places(0, row, DOT_ROWS), b.places(0, column, DOT_COLUMNS)
        pairs = list(product(range(DOT_ROWS), range(DOT_COLUMNS)))
        totals = {pair: cgutils.alloca_once_value(builder, a.vectors(None)) for pair in pairs}
        with cgutils.for_range_slice(builder, start, stop, start.type(a.lanes)) as (t, _):
            lefts = [builder.load(a.vector(i, t), align=4) for i in rows]
            for j, place in enumerate(columns):
                right = builder.load(b.vector(place, t), align=4)
                for i, left in enumerate(lefts):
                    _add_product(builder, totals[i, j], left, right)
        sums = [builder.load(total) for total in totals.values()]
        for _ in range(a.lanes.bit_length() - 1):
            sums = [_add_neighbours(builder, *sums[k : k + 2]) for k in range(0, len(sums), 2)]
        for k, lanes in enumerate(sums):
            builder.store(lanes, out.vector(start.type(0), start.type(k * a.lanes)), align=4)

    return types.void(a, b, out, *[types.intp] * 4), generate


@_intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrix = _Matrix(context, builder, signature.args[0], arguments[0])
        _fetch(builder, matrix.entry(*arguments[1:]))

    return types.void(matrix, types.intp, types.intp), generate
