"""The reduce op: straight to numpy for known reducers, and on whole arrays for any other."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.hlo.module import Computation
from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Kernel, Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops import sums
from xla_runner.interpreter.ops.control import conform
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.elementwise import arithmetic, common_dims
from xla_runner.interpreter.ops.subcomputations import (
    MONOIDS,
    identity_of,
    mapped_values,
    monoid_of,
    vectorised,
)
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import DType

OPEN_INIT = "how often a reduction applies an initial value that is no identity"
# A fold of up to this many elements goes one at a time, as XLA's interpreter does.
_FOLD_IN_ORDER_UP_TO = 64
# numpy is slow to reduce along a last axis this short.
_UNROLL_UP_TO = 8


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

    short = axes == (len(dims) - 1,) and 0 < dims[-1] <= _UNROLL_UP_TO and math.prod(dims) > 1024
    kernel = unrolled if short else reduce
    if opcode not in ("maximum", "minimum") or accumulator.kind != "f":
        return kernel

    def with_signed_zeros(array: Any) -> Any:
        result = kernel(array)
        if result.all():
            return result
        negative = (np.all if opcode == "maximum" else np.any)(np.signbit(array), axes, keepdims=True)
        return np.where(result == 0, np.where(negative, -0.0, 0.0).astype(accumulator), result)

    return with_signed_zeros


def _in_order(opcode: str, axes: Dims, storage: DType, accumulator: DType) -> Kernel:
    def in_order(array: Any) -> Any:
        rows = np.moveaxis(array, axes, range(-len(axes), 0))
        rows = rows.reshape(*rows.shape[: -len(axes)], -1).astype(storage)
        return np.expand_dims(MONOIDS[opcode].accumulate(rows, -1)[..., -1], axes).astype(accumulator)

    return in_order


def initial_value(b: Lowering, opcode: str, init: Val, terms: int) -> Val:
    """What the initial value contributes. A back end may apply it any number of times, or not at all."""
    wide, choices = b.wide(init), b.numerics.choices
    identity = identity_of(opcode, wide.dtype)
    # Idempotent ops give the same for any number of times above none.
    if opcode not in ("add", "multiply", "xor") or (wide.scope is None and wide.constant == identity):
        return init
    b.open_answers.add(OPEN_INIT)
    if choices is None:
        return init

    def repeated(value: Any) -> list[Any]:
        times = choices.generator(OPEN_INIT).choice([0, 2, 3, terms + 1])
        total = MONOIDS[opcode].reduce(np.broadcast_to(value, times), dtype=value.dtype) if times else identity
        return [np.asarray(total).astype(init.var.dtype)]

    return b.emit_vals(repeated, [wide], [init])[0]


def reduce_monoid(b: Builder, opcode: str, x: Val, axes: Dims, init: Val | None = None) -> Val:
    accumulator = accumulator_of(b, opcode, x)
    kernel = _reducer(opcode, axes, x.dims, accumulator)
    terms = math.prod(x.dims[axis] for axis in axes)
    rounds = opcode in ("add", "multiply") and x.type.is_inexact
    if rounds and b.numerics.sequential_reduce and axes and 0 not in x.dims:
        kernel = _in_order(opcode, axes, b.numerics.storage(x.type), accumulator)
    elif opcode == "add":
        kernel = sums.reorderable(b, kernel, x.type, terms)
    elif rounds:
        x = b.rounded(x.type, x.dims, b.wide(x))
    kept_shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.dims))
    dims = tuple(size for axis, size in enumerate(x.dims) if axis not in axes)
    total = b.wide(x)
    if axes:
        total = b.reshape(b.emit(kernel, [b.expand(total, x.dims)], kept_shape, accumulator, rows=min(axes)), dims)
    if not rounds:
        result = Val(x.type, dims, b.cast(total, b.numerics.storage(x.type)))
        return arithmetic(b, opcode, result, init) if init else result
    if init:
        total = b.elementwise(MONOIDS[opcode], [b.cast(total, accumulator), b.wide(init, accumulator)], accumulator)
    return b.rounded(x.type, dims, total)


def fold(combine: Kernel, arrays: Sequence[Any], inits: Sequence[Any]) -> Sequence[Any]:
    """Reduce the first axis of `arrays`, keeping the elements in order."""
    while len(arrays[0]) > _FOLD_IN_ORDER_UP_TO:
        even = len(arrays[0]) & ~1
        pairs = combine(*(array[0:even:2] for array in arrays), *(array[1:even:2] for array in arrays))
        arrays = [np.concatenate([pair, array[even:]]) for pair, array in zip(pairs, arrays, strict=True)]
    totals: Sequence[Any] = [np.broadcast_to(init, arrays[0].shape[1:]) for init in inits]
    for elements in zip(*arrays, strict=True):
        totals = combine(*totals, *elements)
    return totals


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
    if len(arrays) == 1 and (opcode := monoid_of(reducer, inits[0].type)):
        init = initial_value(b, opcode, inits[0], math.prod(source[axis] for axis in axes))
        return declared(b, op, [reduce_monoid(b, opcode, arrays[0], axes, init)])
    if len(arrays) == 2 and len(axes) == 1 and (find := _arg_extremum(b, reducer, arrays[0], arrays[1], axes[0])):
        return _reduce_by_position(b, op, find, [*arrays, *inits], axes[0])
    combine = vectorised(b, reducer, inits * 2)
    kept = [axis for axis in range(len(source)) if axis not in axes]
    dims = tuple(source[axis] for axis in kept)
    length = math.prod(source[axis] for axis in axes)
    inputs = [b.reshape(b.transpose(b.dense(array), [*axes, *kept]), (length, *dims)) for array in arrays]

    def reduce(*given: Any) -> Sequence[Any]:
        return fold(combine, given[: len(inputs)], given[len(inputs) :])

    leaves = [ArrayShape(init.type, dims) for init in inits]
    return declared(b, op, b.emit_vals(reduce, [*inputs, *(init.var for init in inits)], leaves))
