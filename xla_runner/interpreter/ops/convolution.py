"""Convolution, as matrix products over blocks of unfolded windows."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Kernel, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops import compressed
from xla_runner.interpreter.ops.dot import matmul
from xla_runner.interpreter.ops.movement import padded_dims, padded_regions, sliced
from xla_runner.interpreter.ops.products import Product
from xla_runner.interpreter.ops.windows import Slide, slides
from xla_runner.parallel import parallel_map, parallel_products, spans
from xla_runner.proto.hlo_pb2 import CONVOLUTION_KIND_DGRAD

# Elements of unfolded windows in one block.
_UNFOLD = 1 << 19
_MOST_PHASES = 256


def _padded(array: Any, axes: Sequence[Slide]) -> Any:
    """Zeros around and between the elements of the spatial axes, which follow the batch."""
    padding = [(0, 0, 0), *(slide.padding for slide in axes)]
    padding += [(0, 0, 0)] * (array.ndim - len(padding))
    if not any(map(any, padding)) and array.flags.c_contiguous:
        return array
    kept, placed = padded_regions(array.shape, padding)
    result = np.zeros(padded_dims(array.shape, padding), array.dtype)
    result[placed] = array[kept]
    return result


def _windows(array: Any, axes: Sequence[Slide]) -> Any:
    """A view of [batch, *spatial, group, feature] as [batch, *position, *tap, group, feature]."""
    steps = list(zip(axes, array.strides[1:], strict=False))
    shape = (len(array), *(slide.positions for slide in axes), *(slide.size for slide in axes), *array.shape[-2:])
    strides = (
        array.strides[0],
        *(slide.stride * step for slide, step in steps),
        *(slide.dilation * step for slide, step in steps),
        *array.strides[-2:],
    )
    return as_strided(array, shape, strides, writeable=False)


def _blocks(extents: Sequence[int], weight: int) -> list[tuple[slice, ...]]:
    """Cuts of the leading axes such that each holds about _UNFOLD elements; a position has `weight`."""
    for depth in range(len(extents)):
        inner = weight * math.prod(extents[depth + 1 :])
        if inner <= _UNFOLD:
            break
    outer = [spans(extent, 1) for extent in extents[:depth]]
    count = -(-extents[depth] // max(_UNFOLD // max(inner, 1), 1))
    # An even number of equal blocks keeps two cores equally busy.
    count += count % 2 * (count > 1)
    return list(itertools.product(*outer, spans(extents[depth], -(-extents[depth] // count))))


def _convolver(axes: Sequence[Slide]) -> Kernel:
    """From [batch, *spatial, group, in] and [*tap, group, in, out] to [batch, *position, group, out]."""
    rank = len(axes)
    taps = list(range(rank + 1, 2 * rank + 1))

    def convolve(lhs: Any, kernel: Any) -> Any:
        windows = _windows(_padded(lhs, axes), axes)
        positions, (groups, features, outputs) = windows.shape[: rank + 1], kernel.shape[-3:]
        result = np.empty((*positions, groups, outputs), lhs.dtype)
        depth = math.prod(kernel.shape[:rank]) * features
        if groups > 1 and outputs == 1 and features == 1:
            weights = np.ascontiguousarray(kernel[..., 0, 0])

            def depthwise(block: tuple[slice, ...]) -> None:
                labels = [*range(rank + 1), *taps, 2 * rank + 1]
                np.einsum(
                    windows[block][..., 0],
                    labels,
                    weights,
                    labels[rank + 1 :],
                    [*labels[: rank + 1], labels[-1]],
                    out=result[block][..., 0],
                )

            parallel_map(depthwise, _blocks(positions, groups * depth))
            return result
        matrices = np.moveaxis(kernel, -3, 0).reshape(groups, depth, outputs)
        by_group = np.moveaxis(windows, -2, 0)

        def multiply(block: tuple[slice, ...]) -> None:
            devices.check_time()
            unfolded, target = by_group[(slice(None), *block)].reshape(groups, -1, depth), result[block]
            target[...] = np.moveaxis(matmul(unfolded, matrices), 0, 1).reshape(target.shape)

        # Many rows at a time, or a large kernel would be read again for every few.
        weight = min(groups * depth, _UNFOLD // 256) if depth < 1 << 15 else groups * depth
        parallel_products(multiply, _blocks(positions, weight))
        return result

    return convolve


def _phases(slide: Slide) -> list[tuple[slice, slice, Slide]]:
    """Sets of windows that meet a dilated operand with the same taps: the windows, the taps, and their own slide."""
    low, _, interior = slide.padding
    if not interior or (slide.stride, slide.dilation) != (1, 1):
        return [(slice(None), slice(None), slide)]
    step, phases = interior + 1, []
    for first_window in range(min(step, slide.positions)):
        first_tap = (low - first_window) % step
        windows, taps = len(range(first_window, slide.positions, step)), len(range(first_tap, slide.size, step))
        before = (low - first_window - first_tap) // step
        after = windows + taps - 1 - slide.extent - before
        if taps:
            own = Slide(slide.extent, taps, 1, 1, (before, after, 0))
            phases.append((slice(first_window, None, step), slice(first_tap, None, step), own))
    return phases


def _convolver_by_phases(axes: Sequence[Slide]) -> Kernel:
    """Leaves out the zeros between the elements of the operand, which a strided convolution's gradient has."""
    by_axis = [_phases(slide) for slide in axes]
    if math.prod(map(len, by_axis)) > _MOST_PHASES or not any(slide.padding[2] for slide in axes):
        return _convolver(axes)
    phases = [
        (windows, taps, _convolver(own))
        for windows, taps, own in (zip(*each, strict=True) for each in itertools.product(*by_axis))
    ]

    def convolve(lhs: Any, kernel: Any) -> Any:
        groups, _, outputs = kernel.shape[-3:]
        result = np.zeros((len(lhs), *(slide.positions for slide in axes), groups, outputs), lhs.dtype)
        for windows, taps, convolve_phase in phases:
            result[(slice(None), *windows)] = convolve_phase(lhs, kernel[taps])
        return result

    return convolve


def _skipping_padding(convolve: Kernel, axes: Sequence[Slide]) -> Kernel:
    """Padding adds no term, where multiplying its zeros by an infinite weight would add NaN."""

    def convolve_inside(lhs: Any, kernel: Any) -> Any:
        result = convolve(lhs, kernel)
        if not np.isnan(result.max()) or np.isfinite(kernel).all():
            return result
        result[...] = 0
        for position in np.ndindex(kernel.shape[: len(axes)]):
            taps = [slide.tap(at) for slide, at in zip(axes, position, strict=True)]
            if all(taps):
                windows, elements = zip((slice(None),) * 2, *filter(None, taps), strict=True)
                result[windows] += np.einsum("...gi,gio->...go", lhs[elements], kernel[position])
        return result

    return convolve_inside


def _sometimes_multiplying_padding(convolve: Kernel, axes: Sequence[Slide]) -> Kernel:
    """Some back ends do. If every sample did, an infinite weight would leave none to show the rounding error."""
    multiplying = _convolver(axes)
    return lambda lhs, kernel: (multiplying if devices.sample().landing == 1 else convolve)(lhs, kernel)


@rule("convolution")
def _convolution(b: Lowering, op: Op, *given: Val) -> Val:
    lhs, rhs = compressed.plain_operands(b, op, given)
    numbers = op.proto.convolution_dimension_numbers
    by_feature, by_batch = op.proto.feature_group_count or 1, op.proto.batch_group_count or 1
    groups = by_feature * by_batch
    lhs_order = [
        numbers.input_batch_dimension,
        *numbers.input_spatial_dimensions,
        numbers.input_feature_dimension,
    ]
    rhs_order = [
        *numbers.kernel_spatial_dimensions,
        numbers.kernel_input_feature_dimension,
        numbers.kernel_output_feature_dimension,
    ]
    out_order = [
        numbers.output_batch_dimension,
        *numbers.output_spatial_dimensions,
        numbers.output_feature_dimension,
    ]
    batch, *spatial, features = (lhs.dims[axis] for axis in lhs_order)
    *taps, inputs, outputs = (rhs.dims[axis] for axis in rhs_order)
    axes = slides(op.proto.window, spatial)
    require([slide.size for slide in axes] == taps, "its window differs from its kernel in size")
    require(
        features == inputs * by_feature and batch % by_batch == outputs % groups == 0 and 1 in (by_feature, by_batch),
        "its feature or batch sizes do not fit its groups",
    )
    shape = (batch // by_batch, *(slide.positions for slide in axes), outputs)
    to_output = np.argsort(out_order).tolist()
    dims = tuple(shape[axis] for axis in to_output)
    terms = math.prod(taps) * inputs
    if 0 in (*dims, terms):
        return b.filled(op.type, dims, 0)
    reverse = {axis for axis, each in zip(rhs_order, op.proto.window.dimensions, strict=False) if each.window_reversal}
    if op.proto.conv_kind == CONVOLUTION_KIND_DGRAD:
        # The pass that assigns this kind removes the kernel's reversal, which cuDNN does itself.
        reverse ^= set(numbers.kernel_spatial_dimensions)
    if reverse:
        rhs = sliced(b, rhs, [slice(None, None, -1 if axis in reverse else 1) for axis in range(len(rhs.dims))])
    product = Product(b, op.type, op.proto.precision_config, [lhs, rhs], terms)
    operands, dtype = product.operands, product.dtype
    left, right = (
        b.transpose(b.dense_wide(each, dtype), order)
        for each, order in zip(operands, (lhs_order, rhs_order), strict=True)
    )
    rank = len(axes)
    if by_batch > 1:
        left = b.transpose(b.reshape(left, (groups, shape[0], *spatial, inputs)), [*range(1, rank + 2), 0, rank + 2])
    else:
        left = b.reshape(left, (batch, *spatial, groups, inputs))
    right = b.transpose(
        b.reshape(right, (*taps, inputs, groups, outputs // groups)), [*range(rank), rank + 1, rank, rank + 2]
    )
    convolve = _convolver_by_phases(axes)
    if dtype.kind in "fc" and any(any(slide.padding) for slide in axes):
        convolve = _skipping_padding(convolve, axes)
        if b.numerics.sampled:
            convolve = _sometimes_multiplying_padding(convolve, axes)
    kernel = product.adapter()(convolve)
    result = b.emit(kernel, [left, right], (*shape[:-1], groups, outputs // groups), dtype)
    return b.rounded(op.type, dims, b.transpose(b.reshape(result, shape), to_output))
