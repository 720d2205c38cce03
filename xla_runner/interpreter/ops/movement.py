"""Ops that move elements without looking at them."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from xla_runner import limits
from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Memory, Tree, Val, Var
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.numerics import cast
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import TOKEN, Array

# Elements to add before, after and between those of one axis. Negative edges crop.
Padding = tuple[int, int, int]


def stored_as(b: Builder, x: Val, op: Op) -> Val:
    """`x` in the op's type, which mixed precision lets differ."""
    if x.type is op.type:
        return x
    require(x.type.kind == op.type.kind == "float", f"it mixes {x.type} and {op.type}")
    return b.rounded(op.type, x.dims, b.wide(x))


@rule("constant", elementwise=True)
def _constant(b: Lowering, op: Op) -> Tree:
    def stored(leaf: ArrayShape, array: Array) -> Val:
        if leaf.type is TOKEN:
            return b.token()
        var = b.constant(np.asarray(array, b.numerics.storage(leaf.type), order="C"))
        return Val(leaf.type, leaf.dims, var, array.shape != leaf.dims)

    value = codec.from_proto(op.proto.literal)
    require(shapes.fits(value, op.shape), "its literal has another shape")
    return shapes.map_tree(stored, op.shape, value)


@rule("iota")
def _iota(b: Lowering, op: Op) -> Val:
    [axis] = op.proto.dimensions
    limits.require_memory(8 * op.dims[axis], "its result")
    counts = np.arange(op.dims[axis]).reshape([size if at == axis else 1 for at, size in enumerate(op.dims)])
    # Rounded to the declared type first, however wide the storage is.
    values = cast(counts.dtype, op.type.dtype)(counts).astype(b.numerics.storage(op.type), copy=False)
    return Val(op.type, op.dims, b.constant(values))


def broadcast(b: Builder, x: Val, dims: Dims, axes: Sequence[int]) -> Val:
    fits = len(set(axes)) == len(x.dims) and all(
        size in (1, dims[axis]) for size, axis in zip(x.dims, axes, strict=True)
    )
    require(fits, "its dimensions do not fit the operand")
    var = x.var
    if var.shape:
        held = dict(zip(axes, var.shape, strict=True))
        var = b.transpose(var, sorted(range(len(axes)), key=axes.__getitem__))
        var = b.reshape(var, tuple(held.get(axis, 1) for axis in range(len(dims))) if var.size != 1 else ())
    return Val(x.type, dims, var)


@rule("broadcast")
def _broadcast(b: Lowering, op: Op, x: Val) -> Val:
    x = stored_as(b, x, op)
    # While a computation is mapped, its scalars are whole arrays.
    return x if b.mapping else broadcast(b, x, op.dims, list(op.proto.dimensions))


def reshape(b: Builder, x: Val, dims: Dims) -> Val:
    require(math.prod(x.dims) == math.prod(dims), "a reshape must keep the number of elements")
    held = x.var.shape
    if not held:
        return x._replace(dims=dims)
    if held != x.dims and [size for size in x.dims if size != 1] == [size for size in dims if size != 1]:
        kept = iter([stored for stored, size in zip(held, x.dims, strict=True) if size != 1])
        return Val(x.type, dims, b.reshape(x.var, tuple(1 if size == 1 else next(kept) for size in dims)))
    return Val(x.type, dims, b.reshape(b.dense(x), dims))


@rule("reshape")
def _reshape(b: Lowering, op: Op, x: Val) -> Val:
    x = stored_as(b, x, op)
    return x if b.mapping else reshape(b, x, op.dims)


@rule("transpose")
def _transpose(b: Lowering, op: Op, x: Val) -> Val:
    permutation = list(op.proto.dimensions)
    require(sorted(permutation) == list(range(len(x.dims))), "its dimensions are not a permutation")
    var = b.transpose(x.var, permutation) if x.var.shape else x.var
    return stored_as(b, Val(x.type, tuple(x.dims[axis] for axis in permutation), var), op)


def sliced(b: Builder, x: Val, index: Sequence[slice]) -> Val:
    dims = tuple(len(range(size)[part]) for size, part in zip(x.dims, index, strict=True))
    held = x.var.shape
    if not held:
        return x._replace(dims=dims)
    index = [part if stored == size else slice(None) for part, stored, size in zip(index, held, x.dims, strict=True)]
    shape = tuple(len(range(size)[part]) for size, part in zip(held, index, strict=True))
    return Val(x.type, dims, b.emit(itemgetter(tuple(index)), [x.var], shape, x.var.dtype, Memory.VIEW))


@rule("slice")
def _slice(b: Lowering, op: Op, x: Val) -> Val:
    index = [slice(each.start, each.limit, each.stride) for each in op.proto.slice_dimensions]
    require(all(0 <= part.start <= part.stop and part.step > 0 for part in index), "its bounds are not valid")
    return stored_as(b, sliced(b, x, index), op)


@rule("reverse")
def _reverse(b: Lowering, op: Op, x: Val) -> Val:
    axes = set(op.proto.dimensions)
    require(axes <= set(range(len(x.dims))), "a dimension is out of range")
    return sliced(b, x, [slice(None, None, -1 if axis in axes else 1) for axis in range(len(x.dims))])


@rule("shuffle")
def _shuffle(b: Lowering, op: Op, x: Val) -> Val:
    require(op.proto.shuffle_mode.HasField("rotate"), "it has no mode")
    axes, leftwards = op.proto.dimensions[:], op.proto.shuffle_mode.rotate.shifts
    require(set(axes) <= set(range(len(x.dims))), "a dimension is out of range")
    shifts = [-shift % max(x.dims[axis], 1) for axis, shift in zip(axes, leftwards, strict=True)]

    def rotate(array: Any) -> Any:
        return np.roll(array, shifts, axes)

    return x._replace(var=b.emit(rotate, [b.dense(x)], x.dims, x.var.dtype)) if any(shifts) else x


@rule("concatenate")
def _concatenate(b: Lowering, op: Op, *parts: Val) -> Val:
    [axis] = op.proto.dimensions
    others = {(*part.dims[:axis], *part.dims[axis + 1 :]) for part in parts}
    require(len(others) == 1, "its operands differ in shape")
    dims = (*parts[0].dims[:axis], sum(part.dims[axis] for part in parts), *parts[0].dims[axis + 1 :])
    inputs = [b.dense(stored_as(b, part, op)) for part in parts]

    def concatenate(*arrays: Any) -> Any:
        return np.concatenate(arrays, axis)

    return Val(op.type, dims, b.emit(concatenate, inputs, dims, inputs[0].dtype))


def padded_dims(dims: Dims, padding: Sequence[Padding]) -> Dims:
    return tuple(
        low + high + size + max(size - 1, 0) * interior
        for size, (low, high, interior) in zip(dims, padding, strict=True)
    )


def padded_regions(dims: Dims, padding: Sequence[Padding]) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The elements that survive cropping, and where they land."""
    kept, placed = [], []
    for size, (low, high, interior) in zip(dims, padding, strict=True):
        step = interior + 1
        first = max(0, -(low // step))
        count = max(0, size - first - max(0, -(high // step)))
        kept.append(slice(first, first + count))
        placed.append(slice(low + first * step, low + (first + count) * step, step))
    return tuple(kept), tuple(placed)


def pad(b: Builder, array: Var, value: Var, padding: Sequence[Padding]) -> Var:
    if not any(map(any, padding)):
        return array
    dims = padded_dims(array.shape, padding)
    require(min(dims) >= 0 and all(interior >= 0 for *_, interior in padding), "its padding is not valid")
    kept, placed = padded_regions(array.shape, padding)

    def pad(source: Any, filler: Any) -> Any:
        result = np.full(dims, filler)
        result[placed] = source[kept]
        return result

    return b.emit(pad, [array, value], dims, array.dtype)


@rule("pad")
def _pad(b: Lowering, op: Op, x: Val, value: Val) -> Val:
    require(not value.dims, "its padding value must be a scalar")
    config = op.proto.padding_config.dimensions
    padding = [(each.edge_padding_low, each.edge_padding_high, each.interior_padding) for each in config]
    result = pad(b, b.dense(stored_as(b, x, op)), stored_as(b, value, op).var, padding)
    return Val(op.type, padded_dims(x.dims, padding), result)


class _Window:
    """The index of a slice whose start is clamped. Only starts that can vary are read at run time."""

    def __init__(self, b: Builder, dims: Dims, sizes: Dims, starts: Sequence[Val]) -> None:
        if len(starts) == 1 and starts[0].dims:
            vector = starts[0]
            starts = [reshape(b, sliced(b, vector, [slice(at, at + 1)]), ()) for at in range(vector.dims[0])]
        require(all(start.type.is_integer and not start.dims for start in starts), "its starts must be integers")
        self.inputs: list[Var] = []
        self._index: list[Any] = []
        self._moving: list[tuple[int, int, int]] = []
        for axis, (extent, size, start) in enumerate(zip(dims, sizes, starts, strict=True)):
            require(0 <= size <= extent, "its slice is larger than the operand")
            at = 0
            if start.var.scope is None:
                at = min(max(int(start.var.constant), 0), extent - size)
            elif size < extent:
                self.inputs.append(b.wide(start))
                self._moving.append((axis, size, extent - size))
            self._index.append(slice(at, at + size))
        # The common case, a moving row of an array, needs only one slice.
        self.row = self._moving[0][1:] if [each[0] for each in self._moving] == [0] and sizes[1:] == dims[1:] else None

    def index(self, starts: Sequence[Any]) -> tuple[Any, ...]:
        index = self._index.copy()
        for (axis, size, last), start in zip(self._moving, starts, strict=False):
            at = int(start)
            at = 0 if at < 0 else last if at > last else at
            index[axis] = slice(at, at + size)
        return tuple(index)


@rule("dynamic-slice")
def _dynamic_slice(b: Lowering, op: Op, x: Val, *starts: Val) -> Val:
    sizes = tuple(op.proto.dynamic_slice_sizes)
    window = _Window(b, x.dims, sizes, starts)
    if not x.var.shape:
        return x._replace(dims=sizes)
    size, last = window.row or (0, 0)

    def slice_rows(array: Any, start: Any) -> Any:
        at = int(start)
        at = 0 if at < 0 else last if at > last else at
        return array[at : at + size]

    def dynamic_slice(array: Any, *moving: Any) -> Any:
        return array[window.index(moving)]

    kernel = slice_rows if window.row else dynamic_slice
    result = b.emit(kernel, [b.dense(x), *window.inputs], sizes, x.var.dtype, Memory.VIEW)
    return stored_as(b, Val(x.type, sizes, result), op)


@rule("dynamic-update-slice")
def _dynamic_update_slice(b: Lowering, op: Op, x: Val, update: Val, *starts: Val) -> Val:
    x, update = stored_as(b, x, op), stored_as(b, update, op)
    window = _Window(b, x.dims, update.dims, starts)
    if update.dims == x.dims:
        return update
    size, last = window.row or (0, 0)

    def update_rows(array: Any, rows: Any, start: Any) -> Any:
        at = int(start)
        at = 0 if at < 0 else last if at > last else at
        array[at : at + size] = rows
        return array

    def update_slice(array: Any, part: Any, *moving: Any) -> Any:
        array[window.index(moving)] = part
        return array

    inputs = [b.dense(x), update.var, *window.inputs]
    kernel = update_rows if window.row else update_slice
    return Val(x.type, x.dims, b.emit(kernel, inputs, x.dims, x.var.dtype, overwrites=[0]))
