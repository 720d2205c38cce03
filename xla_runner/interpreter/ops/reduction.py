"""The reduce op: straight to numpy for known reducers, and on whole arrays for any other."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from xla_runner.hlo.module import Computation
from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Kernel, Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.numerics import cast
from xla_runner.interpreter.ops.control import conform
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.elementwise import arithmetic, common_dims
from xla_runner.interpreter.ops.subcomputations import (
    MONOIDS,
    identity_of,
    mapped_values,
    monoids_of,
    vectorised,
)
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import DType, ElementType
from xla_runner.rounding import sums
from xla_runner.rounding.sample import Sample

OPEN_INIT = "how often a reduction applies an initial value that is no identity"
# A fold of up to this many elements goes one at a time, as XLA's interpreter does.
_FOLD_IN_ORDER_UP_TO = 64
_SAMPLES_IN_ORDER_UP_TO = 4096
# numpy is slow to reduce along a last axis this short.
_UNROLL_UP_TO = 8
# It is also slow to reduce across rows this short, if there are many.
_TRANSPOSE_UP_TO, _TRANSPOSE_FROM_ROWS = 8, 64


def accumulator_of(b: Builder, opcode: str, x: Val) -> DType:
    """Floats are added in f64, as XLA's interpreter does, so the order of terms hardly matters."""
    dtype = b.numerics.compute(x.type)
    return np.promote_types(dtype, np.float64) if opcode == "add" and x.type.is_inexact else dtype


def _reducer(opcode: str, axes: Dims, dims: Dims, accumulator: DType) -> Kernel:
    ufunc, identity = MONOIDS[opcode], identity_of(opcode, accumulator)[()]

    def reduce(array: Any) -> Any:
        return ufunc.reduce(array, axes, accumulator, keepdims=True, initial=identity)

    def unrolled(array: Any) -> Any:
        result = array[..., :1].astype(accumulator)
        for position in range(1, dims[-1]):
            ufunc(result, array[..., position : position + 1], out=result)
        return result

    def transposed(array: Any) -> Any:
        last = tuple(range(-len(axes), 0))
        columns = np.ascontiguousarray(np.moveaxis(array, axes, last), accumulator)
        return np.expand_dims(ufunc.reduce(columns, last, accumulator, initial=identity), axes)

    short = axes == (len(dims) - 1,) and 0 < dims[-1] <= _UNROLL_UP_TO and math.prod(dims) > 1024
    row = math.prod(dims[max(axes, default=0) + 1 :])
    across_short_rows = 1 < row <= _TRANSPOSE_UP_TO and math.prod(dims[axis] for axis in axes) >= _TRANSPOSE_FROM_ROWS
    kernel = unrolled if short else transposed if across_short_rows else reduce
    if opcode not in ("maximum", "minimum") or accumulator.kind != "f":
        return kernel

    def with_signed_zeros(array: Any) -> Any:
        result = kernel(array)
        if result.all():
            return result
        negative = (np.all if opcode == "maximum" else np.any)(np.signbit(array), axes, keepdims=True)
        return np.where(result == 0, np.where(negative, -0.0, 0.0).astype(accumulator), result)

    return with_signed_zeros


def _sampled_reducer(b: Builder, opcode: str, element: ElementType, axes: Dims) -> Kernel:
    site = b.site

    def reduce(array: Any) -> Any:
        rows = np.moveaxis(array, axes, range(-len(axes), 0))
        rows = rows.reshape(*rows.shape[: -len(axes)], -1)
        return np.expand_dims(sums.reduced(devices.sample(), MONOIDS[opcode], rows, element, site), axes)

    return reduce


def with_open_init(b: Lowering, opcode: str, init: Val, terms: int, reduce: Callable[[Val], Val]) -> Val:
    """`reduce(init)`, where a back end may apply an initial value that is no identity any number of times."""
    wide = b.wide(init) if b.numerics.choosing else init.var
    identity = identity_of(opcode, wide.dtype) if b.numerics.choosing else None
    # Idempotent ops give the same for any number of times above none.
    if (
        identity is None
        or opcode not in ("add", "multiply", "xor")
        or (wide.scope is None and wide.constant == identity)
    ):
        return reduce(init)
    bare = reduce(b.scalar(init.type, identity))
    ufunc, site, storage = MONOIDS[opcode], b.site, cast(wide.dtype, bare.var.dtype)
    # Once for each term, and once for each partial result.
    most = 2 * terms + 1

    def repeated(total: Any, value: Any) -> list[Any]:
        choice = devices.choice(site)
        times: Any = 1
        if choice.seed is not None:
            generator = choice.generator(choice.seed)
            times = generator.choice([0, 2, 3, terms + 1, int(generator.integers(most))])
        if opcode != "add":
            result = ufunc(total, ufunc.reduce(np.broadcast_to(value, times), dtype=value.dtype, initial=identity))
        else:
            if guide := choice.guide(0, total):
                nearest = np.rint(np.real((guide.values.astype(total.dtype) - total) / value))
                times = np.where(guide.known & np.isfinite(nearest), np.clip(nearest, 0, most), times)
            result = total + value * np.asarray(times, np.int64).astype(value.dtype)
        results = [storage(np.asarray(result))]
        return results if value == identity else choice.made(OPEN_INIT, results)

    [result] = b.emit_vals(repeated, [b.dense_wide(bare), wide], [bare])
    return b.rounded(result.type, result.dims, b.wide(result))


def reduce_monoid(b: Lowering, opcode: str, x: Val, axes: Dims, init: Val | None = None) -> Val:
    accumulator = accumulator_of(b, opcode, x)
    kernel = _reducer(opcode, axes, x.dims, accumulator)
    rounds = opcode in ("add", "multiply") and x.type.is_inexact
    kept_shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.dims))
    dims = tuple(size for axis, size in enumerate(x.dims) if axis not in axes)
    total = b.wide(x)
    if rounds and b.numerics.sampled and 0 not in x.dims:
        kernel, total = _sampled_reducer(b, opcode, x.type, axes), b.varying(total)
    if axes:
        total = b.reshape(b.emit(kernel, [b.expand(total, x.dims)], kept_shape, accumulator, rows=min(axes)), dims)
    if not rounds:
        result = Val(x.type, dims, b.cast(total, b.numerics.storage(x.type)))
        return arithmetic(b, opcode, result, init) if init else result
    if init:
        total = b.elementwise(MONOIDS[opcode], [b.cast(total, accumulator), b.wide(init, accumulator)], accumulator)
    return b.rounded(x.type, dims, total)


def _fold_in_order(combine: Kernel, arrays: Sequence[Any], totals: Sequence[Any]) -> Sequence[Any]:
    for *elements, _ in zip(*arrays, devices.trips("of a reduce"), strict=False):
        totals = combine(*totals, *elements)
    return totals


def _fold_blocks(combine: Kernel, arrays: Sequence[Any], width: int) -> Sequence[Any]:
    """Each run of `width` elements along the first axis becomes one."""
    whole = len(arrays[0]) // width * width
    blocks = [array[:whole].reshape(whole // width, width, *array.shape[1:]).swapaxes(0, 1) for array in arrays]
    folded = _fold_in_order(combine, [each[1:] for each in blocks], [each[0] for each in blocks])
    return [np.concatenate([each, array[whole:]]) for each, array in zip(folded, arrays, strict=True)]


def fold(combine: Kernel, arrays: Sequence[Any], inits: Sequence[Any], sample: Sample | None) -> Sequence[Any]:
    """Reduce the first axis of `arrays`, keeping the elements in order. A sample groups them in its own way."""
    length = len(arrays[0])
    width, longest = 2, _FOLD_IN_ORDER_UP_TO
    if sample and (sample.in_order or (sample.number % 2 == 0 and length <= _SAMPLES_IN_ORDER_UP_TO)):
        longest = length
    elif sample:
        width = longest = 2 + int(sample.fraction(length) * math.sqrt(length))
    while len(arrays[0]) > longest:
        arrays = _fold_blocks(combine, arrays, width)
    return _fold_in_order(combine, arrays, [np.broadcast_to(init, arrays[0].shape[1:]) for init in inits])


def _arg_extremum(b: Lowering, reducer: Computation, values: Val, indices: Val, axis: int) -> Kernel | None:
    """np.argmax or np.argmin, if the reducer picks what they pick.

    A reducer that only compares and selects cannot tell one pair of ordered values from another, so
    trying each order once settles it.
    """
    allowed = {"parameter", "compare", "select", "and", "or", "not", "tuple"}
    counts = indices.var.constant
    if (
        any(each.opcode not in allowed or each.comparison_type == "TOTALORDER" for each in reducer.instructions)
        or not (values.type.is_integer or values.type.kind in ("float", "pred"))
        or not indices.type.is_integer
        or min(values.type.bits, indices.type.bits) < 8
        or counts is None
        or counts.size != values.dims[axis]
        or counts.shape[axis : axis + 1] != (counts.size,)
        or not np.array_equal(counts.ravel(), np.arange(counts.size))
        or not counts.size
    ):
        return None
    samples = [1, 2, np.nan] if values.type.kind == "float" else [1, 2]
    pairs = np.array(list(itertools.product(samples, samples))).astype(b.numerics.storage(values.type))
    first, second = (np.array(position, indices.type.dtype) for position in (3, 4))
    picked, position = vectorised(b, reducer, [values, indices] * 2)(pairs[:, 0], first, pairs[:, 1], second)
    for kernel in (np.argmax, np.argmin):
        best = kernel(pairs.astype(np.float64), axis=1)
        expected = pairs[np.arange(len(pairs)), best].astype(np.float64)
        if np.array_equal(position, 3 + best) and np.array_equal(picked.astype(np.float64), expected, equal_nan=True):
            return kernel
    return None


def _reduce_by_position(b: Lowering, op: Op, find: Kernel, operands: Sequence[Val], axis: int) -> Tree:
    values, indices, *inits = operands
    kept_shape = (*values.dims[:axis], 1, *values.dims[axis + 1 :])
    dims = values.dims[:axis] + values.dims[axis + 1 :]
    positions = b.emit(
        lambda array: find(array, axis, keepdims=True),
        [b.dense_wide(values)],
        kept_shape,
        np.dtype(np.intp),
        rows=axis,
    )
    best = b.emit(
        lambda array, at: np.take_along_axis(array, at, axis),
        [b.dense(values), positions],
        kept_shape,
        values.var.dtype,
        rows=axis,
    )
    picked = [
        Val(values.type, dims, b.reshape(best, dims)),
        Val(indices.type, dims, b.reshape(b.cast(positions, indices.type.dtype), dims)),
    ]
    reducer = b.called(op)
    return tuple(each._replace(dims=dims) for each in mapped_values(b, reducer, [*inits, *picked])[reducer.root_id])


def split_operands(b: Builder, operands: Sequence[Val]) -> tuple[list[Val], list[Val]]:
    """The arrays and the initial values of a reduction, both in the types of the latter."""
    count = len(operands) // 2
    arrays, inits = operands[:count], list(operands[count:])
    require(not any(init.dims for init in inits), "its initial values must be scalars")
    common_dims(arrays)
    return [convert(b, array, init.type) for array, init in zip(arrays, inits, strict=True)], inits


def declared(b: Lowering, op: Op, results: Sequence[Val]) -> Tree:
    """The results of a variadic op as its value."""
    types_only = shapes.unflatten(
        op.shape, [ArrayShape(leaf.type, each.dims) for leaf, each in zip(op.leaves, results, strict=True)]
    )
    return conform(b, shapes.unflatten(op.shape, results), types_only)


@rule("reduce")
def _reduce(b: Lowering, op: Op, *operands: Val) -> Tree:
    arrays, inits = split_operands(b, operands)
    reducer, source = b.called(op), arrays[0].dims
    axes = tuple(sorted(op.proto.dimensions))
    require(len(set(axes) & set(range(len(source)))) == len(axes), "its dimensions are not valid")
    length = math.prod(source[axis] for axis in axes)
    if opcodes := monoids_of(reducer, [init.type for init in inits]):
        results = [
            with_open_init(b, opcode, init, length, partial(reduce_monoid, b, opcode, array, axes))
            for opcode, array, init in zip(opcodes, arrays, inits, strict=True)
        ]
        return declared(b, op, results)
    if len(arrays) == 2 and len(axes) == 1 and (find := _arg_extremum(b, reducer, arrays[0], arrays[1], axes[0])):
        return _reduce_by_position(b, op, find, [*arrays, *inits], axes[0])
    combine = vectorised(b, reducer, inits * 2)
    kept = [axis for axis in range(len(source)) if axis not in axes]
    dims = tuple(source[axis] for axis in kept)
    sampled = b.numerics.sampled
    inputs = [b.reshape(b.transpose(b.dense(array), [*axes, *kept]), (length, *dims)) for array in arrays]

    def reduce(*given: Any) -> Sequence[Any]:
        return fold(combine, given[: len(inputs)], given[len(inputs) :], devices.sample() if sampled else None)

    leaves = [ArrayShape(init.type, dims) for init in inits]
    return declared(b, op, b.emit_vals(reduce, [*inputs, *(init.var for init in inits)], leaves))
