"""The gather op, and the start indices that it shares with scatter."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Val, Var
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops.movement import reshape, sliced, stored_as
from xla_runner.literals.shapes import Dims

INDEX = np.dtype(np.intp)


def _saturated(indices: Any) -> Any:
    return np.minimum(indices, np.iinfo(INDEX).max).astype(INDEX)


def start_indices(
    b: Builder,
    indices: Val,
    vector_axis: int,
    indexed: Sequence[int],
    batching: Sequence[int],
    paired: Sequence[int],
) -> tuple[Dims, dict[int, Var]]:
    """The batch dimensions, and for each operand axis that moves its starts, which broadcast to them.

    The operand's axes `batching` move with the axes `paired` of the indices.
    """
    require(indices.type.is_integer, "its indices must be integers")
    if vector_axis == len(indices.dims):
        indices = reshape(b, indices, (*indices.dims, 1))
    require(indices.dims[vector_axis] == len(indexed), "its index vectors have the wrong length")
    batch = indices.dims[:vector_axis] + indices.dims[vector_axis + 1 :]
    starts = {}
    for position, axis in enumerate(indexed):
        index = [slice(None)] * len(indices.dims)
        index[vector_axis] = slice(position, position + 1)
        part = b.wide(reshape(b, sliced(b, indices, index) if len(indexed) > 1 else indices, batch))
        starts[axis] = b.elementwise(_saturated, [part], INDEX) if part.dtype == np.uint64 else b.cast(part, INDEX)
    for axis, source in zip(batching, paired, strict=True):
        at = source - (source > vector_axis)
        starts[axis] = b.constant(
            np.arange(batch[at]).reshape([size if each == at else 1 for each, size in enumerate(batch)])
        )
    require(len(starts) == len(indexed) + len(batching), "it names an operand dimension twice")
    return batch, starts


def index_constant(b: Builder, number: int) -> Var:
    return b.constant(np.array(number, INDEX))


def clamped(b: Builder, start: Var, last: int) -> Var:
    start = b.elementwise(np.maximum, [start, index_constant(b, 0)], INDEX)
    return b.elementwise(np.minimum, [start, index_constant(b, last)], INDEX)


def linear_index(b: Builder, starts: Sequence[Var], strides: Sequence[int]) -> Var:
    total = index_constant(b, 0)
    for position, (start, stride) in enumerate(zip(starts, strides, strict=True)):
        term = start if stride == 1 else b.elementwise(np.multiply, [start, index_constant(b, stride)], INDEX)
        total = b.elementwise(np.add, [total, term], INDEX) if position else term
    return total


def row_major_strides(dims: Sequence[int]) -> list[int]:
    return [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]


@rule("gather")
def _gather(b: Lowering, op: Op, x: Val, indices: Val) -> Val:
    numbers, sizes = op.proto.gather_dimension_numbers, op.proto.gather_slice_sizes[:]
    batch, starts = start_indices(
        b,
        indices,
        numbers.index_vector_dim,
        numbers.start_index_map,
        numbers.operand_batching_dims,
        numbers.start_indices_batching_dims,
    )
    dropped = {*numbers.collapsed_slice_dims, *numbers.operand_batching_dims}
    require(
        all(
            0 <= size <= (1 if axis in dropped else extent)
            for axis, (size, extent) in enumerate(zip(sizes, x.dims, strict=True))
        ),
        "its slice sizes are not valid",
    )
    window = [size for axis, size in enumerate(sizes) if axis not in dropped]
    offset_axes = numbers.offset_dims[:]
    require(len(offset_axes) == len(window), "its offset dimensions do not match its slice")
    batch_axes = [axis for axis in range(len(batch) + len(window)) if axis not in offset_axes]
    to_output = np.argsort(batch_axes + offset_axes).tolist()
    dims = tuple((*batch, *window)[axis] for axis in to_output)
    x = stored_as(b, x, op)
    if 0 in dims or 0 in x.dims or not x.var.shape:
        return (x if not x.var.shape else b.scalar(op.type, 0))._replace(dims=dims)

    moving = sorted(axis for axis in starts if max(sizes[axis], 1) < x.dims[axis])
    fixed = [axis for axis in range(len(sizes)) if axis not in moving]
    x = sliced(b, x, [slice(None) if axis in moving else slice(max(size, 1)) for axis, size in enumerate(sizes)])
    table = b.transpose(b.dense(x), moving + fixed)
    begins = [clamped(b, starts[axis], x.dims[axis] - max(sizes[axis], 1)) for axis in moving]
    rest = table.shape[len(moving) :]
    if all(sizes[axis] <= 1 for axis in moving):
        extents = table.shape[: len(moving)]
        rows = b.expand(linear_index(b, begins, row_major_strides(extents)), batch)
        result = b.emit(_take_rows(extents), [table, rows], (*batch, *rest), table.dtype, picks=True)
    else:
        spans = [max(sizes[axis], 1) for axis in moving]
        shape = (*batch, *rest, *spans)

        def take_windows(array: Any, *at: Any) -> Any:
            return np.array(
                sliding_window_view(array, spans, tuple(range(len(spans))))[at], copy=None if batch else True
            )

        result = b.emit(take_windows, [table, *(b.expand(each, batch) for each in begins)], shape, table.dtype)
        result = b.transpose(result, [*range(len(batch)), *(len(batch) + np.argsort(fixed + moving)).tolist()])
    return Val(op.type, dims, b.transpose(b.reshape(result, (*batch, *window)), to_output))


def _take_rows(extents: Dims) -> Any:
    def take_rows(table: Any, rows: Any) -> Any:
        if table.flags.c_contiguous or table.size <= 4 * rows.size or not extents:
            return table.reshape(-1, *table.shape[len(extents) :]).take(rows, 0)
        # `take` would first copy the whole table.
        return np.array(table[np.unravel_index(rows, extents)], copy=None if rows.shape else True)

    return take_rows
