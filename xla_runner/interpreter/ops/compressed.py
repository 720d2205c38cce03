"""Operands of products that are stored with a scale for each block, or with their zeros left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.errors import InputError
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Val
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.elementwise import arithmetic
from xla_runner.literals.types import F32, F64, Array
from xla_runner.proto.xla_data_pb2 import BlockScalingConfig, SparsityConfig

Scaling = BlockScalingConfig.TensorBlockScalingConfig
_IN_RUNS = Scaling()


def _blocks_along(axis: int, extent: int, count: int, layout: Scaling) -> Array:
    """The block of each position. A block is one run, or runs of `step` elements that start `stride` apart."""
    size = layout.block_sizes[axis] if layout.block_sizes else extent // max(count, 1)
    require(size * count >= extent, f"its {count} scales do not cover {extent} elements")
    positions = np.arange(extent)
    stride, step = (each[axis] if each else 0 for each in (layout.strides, layout.steps))
    if stride == step:
        return positions // max(size, 1)
    require(
        min(stride, step) > 0 and size % step == stride % step == extent % (size // step * stride) == 0,
        f"blocks of {size} with stride {stride} and step {step} do not tile {extent} elements",
    )
    interleaved = stride // step
    blocks: Array = positions // (size * interleaved) * interleaved + positions % stride // step
    return blocks


def scaled(b: Lowering, x: Val, scale: Val, zero: Val | None = None, layout: Scaling = _IN_RUNS) -> Val:
    """Each block of `x`, less its zero point, times its scale."""
    require(not layout.scale_subdimensions, "the interpreter does not know scale_subdimensions")
    require(len(scale.dims) == len(x.dims), "a scale must have the rank of its operand")
    element = F64 if F64 in (x.type, scale.type) else F32
    blocks = [_blocks_along(axis, *sizes, layout) for axis, sizes in enumerate(zip(x.dims, scale.dims, strict=True))]

    def for_each_element(array: Any) -> Any:
        for axis, positions in enumerate(blocks):
            array = array.take(positions, axis)
        return array

    def spread(by_block: Val) -> Val:
        wide = b.dense(convert(b, by_block, element))
        return Val(element, x.dims, b.emit(for_each_element, [wide], x.dims, wide.dtype))

    values = convert(b, x, element)
    if zero:
        require(zero.dims == scale.dims, "its zero points and its scales differ in shape")
        values = arithmetic(b, "subtract", values, spread(zero))
    return arithmetic(b, "multiply", values, spread(scale))


def _with_zeros(b: Lowering, name: str, x: Val, slots: Val, config: SparsityConfig.TensorSparsityConfig) -> Val:
    """Each element goes to its slot in a group of `block_size` positions that are `stride` apart."""
    axis, size, stride = config.dimension, config.block_size, config.stride
    require(config.num_non_zero == 1, f"the interpreter does not know sparsity={config.num_non_zero}x{size}")
    require(slots.type.is_integer and slots.dims == x.dims, "it needs an integer index for each stored element")
    require(min(size, stride) > 0 and x.dims[axis] % stride == 0, "its sparsity does not fit the operand")
    dims = (*x.dims[:axis], x.dims[axis] * size, *x.dims[axis + 1 :])
    stored = np.arange(x.dims[axis]).reshape(-1, *[1] * (len(dims) - axis - 1))
    group_starts = stored // stride * stride * size + stored % stride

    def with_zeros(values: Any, given: Any) -> Any:
        if ((given < 0) | (given >= size)).any():
            raise InputError(f"{name}: its sparsity indices must be from 0 to {size - 1}")
        dense = np.zeros(dims, values.dtype)
        np.put_along_axis(dense, group_starts + given.astype(np.intp) * stride, values, axis)
        return dense

    return Val(x.type, dims, b.emit(with_zeros, [b.dense(x), b.dense_wide(slots)], dims, x.var.dtype))


def plain_operands(b: Lowering, op: Op, operands: Sequence[Val]) -> list[Val]:
    """The two factors of a dot or a convolution. Its other operands are their scales, zero points and indices."""
    scalings, sparsities = op.proto.block_scaling_config, op.proto.sparsity_config
    factors, used = [], {0, 1}
    for side, factor in zip(("lhs", "rhs"), operands[:2], strict=True):
        if scalings.HasField(side):
            scaling = getattr(scalings, side)
            zero = operands[scaling.zero_idx] if scaling.HasField("zero_idx") else None
            factor = scaled(b, factor, operands[scaling.scale_idx], zero, scaling)
            used |= {scaling.scale_idx, scaling.zero_idx}
        if sparsities.HasField(side):
            sparsity = getattr(sparsities, side)
            factor = _with_zeros(b, op.proto.name, factor, operands[sparsity.idx], sparsity)
            used.add(sparsity.idx)
        factors.append(factor)
    require(len(used) == len(operands), "it has operands that no block_scaling_config or sparsity_config names")
    return factors
