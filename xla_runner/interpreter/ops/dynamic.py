"""Bounded dynamic dimensions. Such an array has its run-time size, and an op on it is lowered for each size met."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from xla_runner.errors import RunnerError, located
from xla_runner.interpreter.graph import Function, Scope, Tree, Val
from xla_runner.interpreter.lowering import RULES, Lowering, Op, acts_on_elements, rule
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import S32

# Their operands of equal rank have equal sizes, so one that is only padded is cropped to fit.
_SAME_SIZE = ("reduce", "reduce-window", "sort", "map")
# They address the first operand by position, so they see it padded to its bounds.
_BY_POSITION = ("dynamic-slice", "dynamic-update-slice")


@rule("get-dimension-size", dynamic=True)
def _get_dimension_size(b: Lowering, op: Op, x: Val) -> Val:
    [axis] = op.proto.dimensions
    if not x.dynamic:
        return b.scalar(S32, x.dims[axis])
    return b.emit_vals(lambda array: [np.int32(array.shape[axis])], [x.var], [ArrayShape(S32)])[0]


def _checked(op: Op, sizes: Sequence[Any], bounds: Sequence[int]) -> Dims:
    if not all(0 <= size <= bound for size, bound in zip(sizes, bounds, strict=True)):
        raise RunnerError(f"{op.proto.name}: size {list(map(int, sizes))} is outside the bound {list(bounds)}")
    return tuple(map(int, sizes))


def _emit_dynamic(b: Lowering, kernel: Any, operands: Sequence[Val], leaves: Sequence[ArrayShape]) -> list[Val]:
    results = b.emit_vals(kernel, [b.dense(operand) for operand in operands], leaves)
    return [result._replace(dynamic=bool(result.dims)) for result in results]


@rule("set-dimension-size", dynamic=True)
def _set_dimension_size(b: Lowering, op: Op, x: Val, size: Val) -> Val:
    [axis] = op.proto.dimensions

    def resize(array: Any, wanted: Any) -> list[Any]:
        dims = (*array.shape[:axis], *_checked(op, [wanted], [x.dims[axis]]), *array.shape[axis + 1 :])
        return [shapes.pad_to(array[shapes.corner(dims)], dims)]

    return _emit_dynamic(b, resize, [x, size], [ArrayShape(x.type, x.dims)])[0]


@rule("dynamic-reshape", dynamic=True)
def _dynamic_reshape(b: Lowering, op: Op, x: Val, *sizes: Val) -> Val:
    def reshape(array: Any, *wanted: Any) -> list[Any]:
        dims = _checked(op, wanted, op.dims)
        count = math.prod(dims)
        return [shapes.pad_to(np.ravel(array)[:count], (count,)).reshape(dims)]

    return _emit_dynamic(b, reshape, [x, *sizes], op.leaves)[0]


@target("SliceToDynamic")
def _slice_to_dynamic(b: Lowering, op: Op, x: Val, *sizes: Val) -> Val:
    def crop(array: Any, *wanted: Any) -> list[Any]:
        return [array[shapes.corner(_checked(op, wanted, op.dims))]]

    return _emit_dynamic(b, crop, [x, *sizes], op.leaves)[0]


@target("PadToStatic")
def _pad_to_static(b: Lowering, op: Op, x: Val) -> Tree:
    def pad(array: Any) -> list[Any]:
        return [shapes.pad_to(array, op.leaves[0].dims), *map(np.int32, array.shape)]

    return tuple(b.emit_vals(pad, [b.dense(x)], op.leaves))


def _operand_dims(op: Op, bounds: Sequence[Dims], live: Sequence[Dims]) -> list[Dims]:
    """The sizes at which the op sees its operands."""
    opcode, dims = op.proto.opcode, list(live)
    if acts_on_elements(op.proto) or opcode in _SAME_SIZE:
        smallest = tuple(map(min, zip(*filter(None, live), strict=True)))
        dims = [smallest if each else () for each in live]
    elif opcode in _BY_POSITION:
        dims[0] = bounds[0]
    elif opcode == "dot":
        numbers, left, right = op.proto.dot_dimension_numbers, list(live[0]), list(live[1])
        paired = zip(
            [*numbers.lhs_batch_dimensions, *numbers.lhs_contracting_dimensions],
            [*numbers.rhs_batch_dimensions, *numbers.rhs_contracting_dimensions],
            strict=True,
        )
        for first, second in paired:
            left[first] = right[second] = min(left[first], right[second])
        dims = [tuple(left), tuple(right)]
    elif opcode == "concatenate":
        smallest = tuple(map(min, zip(*live, strict=True)))
        dims = [
            tuple(size if at in op.proto.dimensions else smallest[at] for at, size in enumerate(each)) for each in live
        ]
    return dims


def _specialised(op: Op, bounds: Dims, live: Dims) -> Op:
    """The op with the result dimensions that follow from its first operand's, where its rule reads them."""
    dims, proto = list(op.dims), op.proto
    if proto.opcode == "broadcast":
        for source, axis in enumerate(proto.dimensions):
            dims[axis] = live[source] if bounds[source] == dims[axis] else dims[axis]
    elif proto.opcode == "reshape":
        dims = _reshaped(op, bounds, live)
    elif proto.opcode == "bitcast-convert":
        dims[: len(live)] = live[: len(dims)]
    elif proto.opcode == "gather":
        proto = type(proto)()
        proto.CopyFrom(op.proto)
        proto.gather_slice_sizes[:] = map(min, proto.gather_slice_sizes, live)
    return Op(proto, ArrayShape(op.type, tuple(dims)) if isinstance(op.shape, ArrayShape) else op.shape)


def _reshaped(op: Op, bounds: Dims, live: Dims) -> list[int]:
    """Within each run of axes that the reshape regroups, one result axis takes up the change in size."""
    assert isinstance(op.shape, ArrayShape)
    dims = list(op.dims)
    start = source_start = 0
    for stop in range(1, len(dims) + 1):
        ends = [
            at for at in range(source_start, len(bounds) + 1) if math.prod(bounds[:at]) == math.prod(op.dims[:stop])
        ]
        if not ends:
            continue
        source_stop = ends[-1] if stop == len(dims) else ends[0]
        wanted, run = math.prod(live[source_start:source_stop]), range(start, stop)
        if wanted != math.prod(dims[start:stop]):
            axis = next((at for at in run if at in op.shape.dynamic), max(run, key=lambda at: (dims[at] > 1, -at)))
            dims[axis] = wanted // (math.prod(dims[start:stop]) // dims[axis])
        start, source_start = stop, source_stop
    return dims


def lower_dynamic(b: Lowering, op: Op, *operands: Val) -> Tree:
    if op.proto.custom_call_target in ("PadToStatic", "Sharding"):
        return RULES["custom-call"](b, op, *operands)
    bounds, computation = [operand.dims for operand in operands], b.computation

    @lru_cache(maxsize=256)
    def lowered(live: tuple[Dims, ...]) -> tuple[Function, list[Dims]]:
        own = b.fresh(computation, op.proto)
        dims = _operand_dims(op, bounds, live)
        with located(op.proto.name), own.nested(Scope()) as scope:
            arguments = [own.parameter(ArrayShape(each.type, size)) for each, size in zip(operands, dims, strict=True)]
            result = RULES[op.proto.opcode](own, _specialised(op, bounds[0], dims[0]), *arguments)
            return own.compile(scope, [own.dense(val) for val in shapes.leaves(result)]), dims

    def on_live_sizes(*arrays: Any) -> Sequence[Any]:
        live = tuple(array.shape for array in arrays)
        try:
            function, dims = lowered(live)
        except (ArithmeticError, LookupError, ValueError) as error:
            raise RunnerError(f"{op.proto.name}: the run-time sizes {list(live)} do not fit ({error})") from error
        results = function.call(
            *(shapes.pad_to(each[shapes.corner(size)], size) for each, size in zip(arrays, dims, strict=True))
        )
        if op.proto.opcode in _BY_POSITION:
            kept = (live[0][axis] if size == bounds[0][axis] else size for axis, size in enumerate(op.dims))
            return [results[0][shapes.corner(kept)]]
        return list(results)

    return shapes.unflatten(op.shape, _emit_dynamic(b, on_live_sizes, operands, op.leaves))
