"""Matrix products: dot, scaled-dot and ragged-dot."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Kernel, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.numerics import cast
from xla_runner.interpreter.ops import compressed
from xla_runner.interpreter.ops.products import Product
from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import ElementType
from xla_runner.parallel import BLOCK, parallel_products, spans
from xla_runner.proto.xla_data_pb2 import DotDimensionNumbers, PrecisionConfig
from xla_runner.rounding.sums import PROBES


def _for_blas(matrices: Any) -> Any:
    """BLAS needs one matrix axis to be contiguous; otherwise numpy takes a slow loop."""
    down, across = matrices.strides[-2:]
    if min(down, across) == matrices.itemsize or matrices.flags.c_contiguous:
        return matrices
    return np.ascontiguousarray(matrices)


def matmul(lhs: Any, rhs: Any) -> Any:
    if lhs.shape[-1] == 1:
        return lhs * rhs
    return np.matmul(_for_blas(lhs), _for_blas(rhs))


class Contraction:
    """A dot as a batch of matrix products."""

    def __init__(self, lhs: Dims, rhs: Dims, numbers: DotDimensionNumbers) -> None:
        left_batch, right_batch = numbers.lhs_batch_dimensions[:], numbers.rhs_batch_dimensions[:]
        left_sum, right_sum = numbers.lhs_contracting_dimensions[:], numbers.rhs_contracting_dimensions[:]
        self.left_free = [axis for axis in range(len(lhs)) if axis not in left_batch + left_sum]
        right_free = [axis for axis in range(len(rhs)) if axis not in right_batch + right_sum]
        require(
            [lhs[axis] for axis in left_batch + left_sum] == [rhs[axis] for axis in right_batch + right_sum],
            "its batch or contracting dimensions differ in size",
        )
        batch = tuple(lhs[axis] for axis in left_batch)
        rows, columns = [lhs[axis] for axis in self.left_free], [rhs[axis] for axis in right_free]
        self.dims = (*batch, *rows, *columns)
        self.terms = math.prod(lhs[axis] for axis in left_sum)
        self.orders = left_batch + self.left_free + left_sum, right_batch + right_sum + right_free
        self.shapes = (*batch, math.prod(rows), self.terms), (*batch, self.terms, math.prod(columns))

    def __call__(self, lhs: Any, rhs: Any) -> Any:
        left, right = (
            each.transpose(order).reshape(shape)
            for each, order, shape in zip((lhs, rhs), self.orders, self.shapes, strict=True)
        )
        return matmul(left, right).reshape(self.dims)


def _in_column_blocks(product: Kernel, widen: Kernel) -> Kernel:
    """Widens a large right operand a block at a time, in cache, and never as a whole."""

    def matmul_in_blocks(lhs: Any, rhs: Any) -> Any:
        result = np.empty((*lhs.shape[:-1], rhs.shape[-1]), lhs.dtype)

        def multiply(span: slice) -> None:
            result[..., span] = product(lhs, widen(rhs[..., span]))

        parallel_products(multiply, spans(rhs.shape[-1], max(2 * BLOCK * rhs.shape[-1] // rhs.size, 128)))
        return result

    return matmul_in_blocks


def _terms_of_some_sums(lhs: Any, rhs: Any, generator: Any) -> Any:
    *batch, rows, columns = (generator.integers(size, size=PROBES) for size in (*lhs.shape[:-1], rhs.shape[-1]))
    return lhs[(*batch, rows)] * rhs.swapaxes(-1, -2)[(*batch, columns)]


def dot(
    b: Builder, element: ElementType, lhs: Val, rhs: Val, numbers: DotDimensionNumbers, config: PrecisionConfig
) -> Val:
    plan = Contraction(lhs.dims, rhs.dims, numbers)
    product = Product(b, element, config, [lhs, rhs], plan.terms)
    operands, dtype = product.operands, product.dtype
    has_a_vector = 1 in (plan.shapes[0][-2], plan.shapes[1][-1])
    kernel = product.adapter(_terms_of_some_sums, has_a_vector)(matmul)
    stored = b.narrow.get(operands[1].var, operands[1].var)
    # With few rows, reading the weights is most of the work.
    streams = stored.dtype != dtype and stored.size > 16 * BLOCK and plan.shapes[0][-2] <= 64
    inputs = [b.dense_wide(operands[0], dtype)]
    if streams and not b.numerics.flush_subnormals:
        kernel = _in_column_blocks(kernel, cast(stored.dtype, dtype))
        inputs.append(b.expand(stored, operands[1].dims))
    else:
        inputs.append(b.dense_wide(operands[1], dtype))
    left, right = (
        b.reshape(b.transpose(var, order), shape)
        for var, order, shape in zip(inputs, plan.orders, plan.shapes, strict=True)
    )
    dims = (*left.shape[:-1], right.shape[-1])
    return b.rounded(element, plan.dims, b.reshape(b.emit(kernel, [left, right], dims, dtype), plan.dims))


@rule("dot", "dot-general")
def _dot(b: Lowering, op: Op, *operands: Val) -> Val:
    lhs, rhs = compressed.plain_operands(b, op, operands)
    return dot(b, op.type, lhs, rhs, op.proto.dot_dimension_numbers, op.proto.precision_config)


@rule("scaled-dot")
def _scaled_dot(b: Lowering, op: Op, lhs: Val, rhs: Val, lhs_scale: Val, rhs_scale: Val) -> Val:
    # A scalar stands for no scale at all.
    pairs = (lhs, lhs_scale), (rhs, rhs_scale)
    return _dot(b, op, *(compressed.scaled(b, x, scale) if scale.dims else x for x, scale in pairs))


def _membership(sizes: Any, dims: Dims, axis: int, leading: Sequence[int]) -> list[Any]:
    """For each group, a mask that broadcasts to `dims`. The leading axes of `sizes` are `leading`."""
    ends = np.cumsum(sizes.astype(np.int64), -1)
    positions = np.arange(dims[axis])
    masks = (positions >= (ends - sizes.astype(np.int64))[..., None]) & (positions < ends[..., None])
    axes = [*leading[: sizes.ndim - 1], axis]
    shape = [size if at in axes else 1 for at, size in enumerate(dims)]
    return [mask.transpose(np.argsort(axes)).reshape(shape) for mask in np.moveaxis(masks, -2, 0)]


def _without_axis(numbers: DotDimensionNumbers, axis: int) -> DotDimensionNumbers:
    result = DotDimensionNumbers()
    result.CopyFrom(numbers)
    for axes in (result.rhs_batch_dimensions, result.rhs_contracting_dimensions):
        axes[:] = [each - (each > axis) for each in axes]
    return result


@rule("ragged-dot")
def _ragged_dot(b: Lowering, op: Op, lhs: Val, rhs: Val, sizes: Val) -> Val:
    ragged = op.proto.ragged_dot_dimension_numbers
    numbers, [axis] = ragged.dot_dimension_numbers, ragged.lhs_ragged_dimensions
    batch, summed = numbers.lhs_batch_dimensions[:], numbers.lhs_contracting_dimensions[:]
    if axis in batch:
        return dot(b, op.type, lhs, rhs, numbers, op.proto.precision_config)
    if axis in summed:
        plan = Contraction(lhs.dims, rhs.dims, numbers)
        dims = (sizes.dims[-1], *plan.dims)
        right = [*numbers.rhs_batch_dimensions, *numbers.rhs_contracting_dimensions]
        right_axis = right[len(batch) + summed.index(axis)]

        def bilinear(counts: Any) -> Kernel:
            masks = (
                _membership(counts, lhs.dims, axis, batch + summed),
                _membership(counts, rhs.dims, right_axis, right),
            )
            return lambda x, y: np.stack(
                [plan(np.where(i, x, 0), np.where(j, y, 0)) for i, j in zip(*masks, strict=True)]
            )
    else:
        [group_axis] = ragged.rhs_group_dimensions
        plan = Contraction(
            lhs.dims, rhs.dims[:group_axis] + rhs.dims[group_axis + 1 :], _without_axis(numbers, group_axis)
        )
        dims = plan.dims

        def bilinear(counts: Any) -> Kernel:
            masks = _membership(counts, dims, len(batch) + plan.left_free.index(axis), range(len(dims)))

            def per_group(x: Any, y: Any) -> Any:
                result = np.zeros(dims, x.dtype)
                for mask, weights in zip(masks, np.moveaxis(y, group_axis, 0), strict=True):
                    if mask.any():
                        np.copyto(result, plan(x, weights), where=mask)
                return result

            return per_group

    product = Product(b, op.type, op.proto.precision_config, [lhs, rhs], plan.terms)
    operands, dtype, finish = product.operands, product.dtype, product.adapter()

    def ragged_dot(x: Any, y: Any, counts: Any) -> Any:
        return finish(bilinear(counts))(x, y)

    inputs = [*(b.dense_wide(each, dtype) for each in operands), b.dense_wide(sizes)]
    return b.rounded(op.type, dims, b.emit(ragged_dot, inputs, dims, dtype))
