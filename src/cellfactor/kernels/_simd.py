"""Explicit vector instructions for the numba kernels.

The code is LLVM's portable vector IR, which LLVM lowers to whatever the CPU has. The unit of work is a batch of eight
stored entries of one row: eight dot products are reduced together, so that the division and the logarithm that follow
are one vector instruction each. Factor rows are padded to whole vectors. Their `width` is a
compile-time constant, or zero to read it from the matrix.
"""

from __future__ import annotations

import math
import operator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    Lowering = tuple[Any, Callable[..., Any]]

BATCH = 8

_FLOAT, _INT, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(_FLOAT, BATCH), ir.VectorType(_INT, BATCH)
_CONTRACT = ("contract",)  # lets a product and a sum become one FMA where the CPU has it


class _Batch(types.Type):
    """Eight float32 values in one register."""

    def __init__(self) -> None:
        super().__init__("cellfactor_batch")


@register_model(_Batch)
class _BatchModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_batch = _Batch()
_columns = types.UniTuple(types.int64, BATCH)


def _constant(kind: ir.Type, value: float) -> ir.Constant:
    return ir.Constant(kind, [value] * kind.count if isinstance(kind, ir.VectorType) else value)


def _shuffle(builder: Any, left: Any, right: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, len(picks)), list(picks)))


def _spread(builder: Any, vector: Any, lane: int, count: int) -> Any:
    return _shuffle(builder, vector, vector, [lane] * count)


def _arrays(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, args, strict=True)
    ]


def _vector_at(builder: Any, start: Any, offset: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), ir.VectorType(_FLOAT, lanes).as_pointer())


def _width(builder: Any, matrix: Any, known: int) -> Any:
    return _INDEX(known) if known else builder.extract_value(matrix.shape, 1)


def _rows(builder: Any, matrix: Any, columns: Any, known: int) -> list[Any]:
    width = _width(builder, matrix, known)
    return [builder.gep(matrix.data, [builder.mul(j, width)]) for j in cgutils.unpack_tuple(builder, columns, BATCH)]


@contextmanager
def _chunks(builder: Any, matrix: Any, known: int) -> Iterator[Any]:
    with cgutils.for_range_slice(builder, _INDEX(0), _width(builder, matrix, known), _INDEX(_lanes(known))) as (at, _):
        yield at


def target() -> tuple[str, str, str]:
    """Name the system, the CPU and the features that numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


@cache
def widest_vector() -> int:
    """Count the floats in the vectors to use on this CPU."""
    return 16 if "+avx512f" in target()[2] else 8


def _lanes(width: int) -> int:
    return math.gcd(width, widest_vector())


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_CONTRACT), addend, flags=_CONTRACT)


def _sum_each(builder: Any, vectors: list[Any]) -> Any:
    """Sum each of eight vectors into one lane of a batch, by a tree of shuffles that they share."""
    lanes = vectors[0].type.count
    # Two rounds stay inside groups of four lanes, where shuffles are cheapest.
    for low in [(0, lanes, 1, lanes + 1), (0, 1, lanes, lanes + 1)]:
        picks = [group + lane for group in range(0, lanes, 4) for lane in low]
        vectors = [
            builder.fadd(_shuffle(builder, a, b, picks), _shuffle(builder, a, b, [pick + 2 for pick in picks]))
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    picks = [side + group + lane for group in range(0, lanes, 8) for side in (0, lanes) for lane in range(4)]
    first, second = vectors
    total = builder.fadd(
        _shuffle(builder, first, second, picks), _shuffle(builder, first, second, [pick + 4 for pick in picks])
    )
    if lanes == BATCH:
        return total
    return builder.fadd(_shuffle(builder, total, total, range(8)), _shuffle(builder, total, total, range(8, 16)))


@intrinsic
def load_batch(_: Any, indices: Any, data: Any, start: Any) -> Lowering:
    """Load the columns and values of eight stored entries."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        indices, data, start = _arrays(context, builder, signature, args)
        columns = _load_columns(builder, indices, [builder.add(start, _INDEX(lane)) for lane in range(BATCH)])
        values = builder.load(_vector_at(builder, data.data, start, BATCH), align=4)
        return context.make_tuple(builder, signature.return_type, [columns, values])

    return types.Tuple([_columns, _batch])(indices, data, types.int64), emit


@intrinsic
def load_tail(_: Any, indices: Any, data: Any, start: Any, stop: Any) -> Lowering:
    """Load a row's last entries. Past `stop`, the last column repeats with a value of zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        indices, data, start, stop = _arrays(context, builder, signature, args)
        places, values = [], _constant(_FLOATS, 0.0)
        for lane in range(BATCH):
            at = builder.add(start, _INDEX(lane))
            inside = builder.icmp_signed("<", at, stop)
            places.append(builder.select(inside, at, builder.sub(stop, _INDEX(1))))
            value = builder.select(inside, builder.load(builder.gep(data.data, [places[-1]])), _FLOAT(0.0))
            values = builder.insert_element(values, value, _INT(lane))
        return context.make_tuple(builder, signature.return_type, [_load_columns(builder, indices, places), values])

    return types.Tuple([_columns, _batch])(indices, data, types.int64, types.int64), emit


def _load_columns(builder: Any, indices: Any, places: list[Any]) -> Any:
    loaded = [builder.load(builder.gep(indices.data, [at])) for at in places]
    return cgutils.pack_array(builder, [builder.zext(column, _INDEX) for column in loaded])


@intrinsic(prefer_literal=True)
def dots(_: Any, width: Any, row: Any, matrix: Any, columns: Any) -> Lowering:
    """Return `matrix[columns] @ row`."""
    known = width.literal_value
    count = _lanes(known)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, row, matrix, columns = _arrays(context, builder, signature, args)
        starts = _rows(builder, matrix, columns, known)
        zero = _constant(ir.VectorType(_FLOAT, count), 0.0)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in starts]
        with _chunks(builder, matrix, known) as offset:
            left = builder.load(_vector_at(builder, row.data, offset, count), align=4)
            for start, total in zip(starts, sums, strict=True):
                right = builder.load(_vector_at(builder, start, offset, count), align=4)
                builder.store(_multiply_add(builder, left, right, builder.load(total)), total)
        return _sum_each(builder, [builder.load(total) for total in sums])

    return _batch(width, row, matrix, columns), emit


@intrinsic(prefer_literal=True)
def gather(_: Any, width: Any, row: Any, matrix: Any, columns: Any, weights: Any) -> Lowering:
    """Add `weights @ matrix[columns]` to `row`."""
    known = width.literal_value
    count = _lanes(known)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, row, matrix, columns, weights = _arrays(context, builder, signature, args)
        starts = _rows(builder, matrix, columns, known)
        spread = [_spread(builder, weights, lane, count) for lane in range(BATCH)]
        with _chunks(builder, matrix, known) as offset:
            loaded = [builder.load(_vector_at(builder, start, offset, count), align=4) for start in starts]
            # The batch is summed apart from `row`, so that one batch need not wait for the last.
            total = builder.fmul(spread[0], loaded[0])
            for weight, vector in zip(spread[1:], loaded[1:], strict=True):
                total = _multiply_add(builder, weight, vector, total)
            target = _vector_at(builder, row.data, offset, count)
            builder.store(builder.fadd(builder.load(target, align=4), total), target, align=4)

    return types.none(width, row, matrix, columns, weights), emit


@intrinsic(prefer_literal=True)
def scatter(_: Any, width: Any, row: Any, matrix: Any, columns: Any, weights: Any) -> Lowering:
    """Add the outer product of `weights` and `row` to `matrix[columns]`."""
    known = width.literal_value
    count = _lanes(known)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, row, matrix, columns, weights = _arrays(context, builder, signature, args)
        starts = _rows(builder, matrix, columns, known)
        spread = [_spread(builder, weights, lane, count) for lane in range(BATCH)]
        with _chunks(builder, matrix, known) as offset:
            vector = builder.load(_vector_at(builder, row.data, offset, count), align=4)
            for start, weight in zip(starts, spread, strict=True):
                target = _vector_at(builder, start, offset, count)
                builder.store(_multiply_add(builder, weight, vector, builder.load(target, align=4)), target, align=4)

    return types.none(width, row, matrix, columns, weights), emit


@intrinsic(prefer_literal=True)
def combine_rows(_: Any, width: Any, out: Any, weights: Any, matrix: Any) -> Lowering:
    """Set `out` to `weights @ matrix`, whose rows of `width` floats are summed in registers."""
    count = width.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, out, weights, matrix = _arrays(context, builder, signature, args)
        zero = _constant(ir.VectorType(_FLOAT, count), 0.0)
        total = cgutils.alloca_once_value(builder, zero)
        with cgutils.for_range(builder, weights.nitems) as loop:
            weight = builder.insert_element(zero, builder.load(builder.gep(weights.data, [loop.index])), _INT(0))
            row = builder.load(_vector_at(builder, matrix.data, builder.mul(loop.index, _INDEX(count)), count), align=4)
            builder.store(_multiply_add(builder, _spread(builder, weight, 0, count), row, builder.load(total)), total)
        builder.store(builder.load(total), _vector_at(builder, out.data, _INDEX(0), count), align=4)

    return types.none(width, out, weights, matrix), emit


@intrinsic(prefer_literal=True)
def below(_: Any, width: Any, values: Any, limit: Any) -> Lowering:
    """Return a bit for each of `width` values, set where it is under the limit."""
    count = width.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, values, limit = _arrays(context, builder, signature, args)
        limits = builder.insert_element(_constant(ir.VectorType(_FLOAT, count), 0.0), limit, _INT(0))
        loaded = builder.load(_vector_at(builder, values.data, _INDEX(0), count), align=4)
        return builder.bitcast(builder.fcmp_ordered("<", loaded, _spread(builder, limits, 0, count)), ir.IntType(count))

    return types.uint64(width, values, types.float32), emit


@intrinsic
def splat(_: Any, value: Any) -> Lowering:
    """Fill a batch with one value."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _spread(builder, builder.insert_element(_constant(_FLOATS, 0.0), args[0], _INT(0)), 0, BATCH)

    return _batch(types.float32), emit


@intrinsic
def where_stored(_: Any, values: Any, other: Any) -> Lowering:
    """Keep `other` in the lanes where `values` is not zero."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        zero = _constant(_FLOATS, 0.0)
        return builder.select(builder.fcmp_ordered("!=", args[0], zero), args[1], zero)

    return _batch(values, other), emit


@intrinsic
def total(_: Any, values: Any) -> Lowering:
    """Sum a batch in float64."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        wide = builder.fpext(args[0], ir.VectorType(ir.DoubleType(), BATCH))
        for half in (4, 2, 1):
            low, high = (_shuffle(builder, wide, wide, range(at, at + half)) for at in (0, half))
            wide = builder.fadd(low, high)
        return builder.extract_element(wide, _INT(0))

    return types.float64(values), emit


@intrinsic
def log(_: Any, values: Any) -> Lowering:
    """Take the logarithm of a batch or one float32, with no call to stop vectorising. `0 * log(0)` comes out zero."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        ints, floats = (_INTS, _FLOATS) if values == _batch else (_INT, _FLOAT)
        # Split into 2^e * m with m in [sqrt(1/2), sqrt(2)); log m = 2 atanh((m - 1) / (m + 1)), a short series.
        bits = builder.bitcast(args[0], ints)
        exponent = builder.ashr(builder.sub(bits, _constant(ints, 0x3F3504F3)), _constant(ints, 23))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _constant(ints, 23))), floats)
        one = _constant(floats, 1.0)
        ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
        square = builder.fmul(ratio, ratio)
        series = _constant(floats, 2 / 7)
        for power in (5, 3, 1):
            series = _multiply_add(builder, series, square, _constant(floats, 2 / power))
        octaves = builder.fmul(builder.sitofp(exponent, floats), _constant(floats, math.log(2)))
        return _multiply_add(builder, series, ratio, octaves)

    return values(values), emit


def _register_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Lowering:
        return _batch(left, right), lambda _context, builder, _signature, args: getattr(builder, instruction)(*args)

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _batch else None)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
