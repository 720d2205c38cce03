"""Sliding windows: their geometry, reduce-window and select-and-scatter."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Kernel, Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops import scalar_math
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.elementwise import arithmetic, kernel_of
from xla_runner.interpreter.ops.movement import Padding, pad, padded_dims
from xla_runner.interpreter.ops.reduction import accumulator_of, declared, split_operands, with_open_init
from xla_runner.interpreter.ops.subcomputations import MONOIDS, identity_of, monoid_of, vectorised
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import ElementType
from xla_runner.proto.xla_data_pb2 import Window
from xla_runner.rounding import noise, sums
from xla_runner.rounding.sample import Sample


class Slide(NamedTuple):
    """A window along one axis of length `extent`."""

    extent: int
    size: int
    stride: int
    dilation: int
    padding: Padding

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1 if self.size else 0

    @property
    def positions(self) -> int:
        """How many positions the window takes."""
        [padded] = padded_dims((self.extent,), [self.padding])
        return max((padded - self.span) // self.stride + 1, 0) if padded > 0 else 0

    @property
    def direction(self) -> int:
        """1 or -1 if each window holds all elements up to, or from, its own; otherwise 0."""
        reach = self.extent - 1
        if (self.size, self.stride, self.dilation) != (self.extent, 1, 1) or reach < 1:
            return 0
        return {(reach, 0, 0): 1, (0, reach, 0): -1}.get(self.padding, 0)

    def tap(self, position: int) -> tuple[slice, slice] | None:
        """The windows whose element `position` is no padding, and those elements in the operand."""
        low, _, interior = self.padding
        step = interior + 1
        places = np.arange(self.positions) * self.stride + position * self.dilation - low
        [windows] = np.nonzero((places % step == 0) & (places >= 0) & (places < self.extent * step))
        return (_as_slice(windows), _as_slice(places[windows] // step)) if len(windows) else None


def _as_slice(progression: Any) -> slice:
    step = int(progression[1] - progression[0]) if len(progression) > 1 else 1
    return slice(int(progression[0]), int(progression[-1]) + 1, step)


def slides(window: Window, dims: Sequence[int]) -> list[Slide]:
    for each in window.dimensions:
        require(min(each.stride, each.window_dilation, each.base_dilation) > 0, "its window is not valid")
    return [
        Slide(
            extent,
            each.size,
            each.stride,
            each.window_dilation,
            (each.padding_low, each.padding_high, each.base_dilation - 1),
        )
        for extent, each in zip(dims, window.dimensions, strict=True)
    ]


def _taps(axes: Sequence[Slide]) -> list[list[tuple[slice, slice]]]:
    return [[tap for position in range(slide.size) if (tap := slide.tap(position))] for slide in axes]


def _each_tap(
    taps: Sequence[Sequence[tuple[slice, slice]]],
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    for combination in itertools.product(*taps):
        devices.check_time()
        yield (*(tap[0] for tap in combination), ...), (*(tap[1] for tap in combination), ...)


def _slide_monoid(opcode: str, combine: Kernel, axis: int, slide: Slide, accumulator: Any) -> Kernel:
    """Reduces windows along one axis of an array that is already padded, unless they are cumulative."""
    before = (slice(None),) * axis

    def cumulative(array: Any) -> Any:
        order = (*before, slice(None, None, slide.direction))
        return MONOIDS[opcode].accumulate(array[order], axis, accumulator)[order]

    def part(array: Any, start: int, length: int, step: int = 1) -> Any:
        return array[(*before, slice(start, start + (length - 1) * step + 1, step))]

    def by_doubling(array: Any) -> Any:
        # `array` holds the reductions of runs of `width` taps; the window's size is a sum of such widths.
        result, done, width = None, 0, 1
        array = array.astype(accumulator, copy=False)
        while done < slide.size:
            if slide.size & width or slide.size <= 4:
                piece = part(array, done * slide.dilation, slide.positions, slide.stride)
                result, done = piece if result is None else combine(result, piece), done + width
            if slide.size > 4 and done < slide.size:
                length = array.shape[axis] - width * slide.dilation
                array = combine(part(array, 0, length), part(array, width * slide.dilation, length))
                width *= 2
        return np.array(result) if slide.size == 1 else result

    return cumulative if slide.direction else by_doubling


def _windows_in_order(sample: Sample, ufunc: np.ufunc, array: Any, axes: Sequence[Slide]) -> Any:
    """Each window of a padded array in the array's own type, one term at a time unless the sample scans in blocks."""
    for axis, slide in enumerate(axes):
        if slide.direction:
            rows = np.moveaxis(array, axis, -1)[..., :: slide.direction]
            array = np.moveaxis(sums.scanned(sample, ufunc, rows)[..., :: slide.direction], -1, axis)
    plain = [slide._replace(size=1) if slide.direction else slide for slide in axes]
    positions, taps = zip(
        *((slice(None, None, each.stride), slice(None, None, each.dilation)) for each in plain), strict=True
    )
    windows = sliding_window_view(array, [slide.span for slide in plain])[positions + taps]
    dims, sizes = windows.shape[: len(axes)], windows.shape[len(axes) :]
    if math.prod(dims) < math.prod(sizes):
        return ufunc.accumulate(windows.reshape(*dims, -1), -1)[..., -1]
    return functools.reduce(ufunc, (windows[(..., *tap)] for tap in np.ndindex(sizes)))


def _sampled_windows(opcode: str, exact: Kernel, element: ElementType, axes: Sequence[Slide]) -> Kernel:
    terms = math.prod(slide.size for slide in axes)
    running = all(
        slide.direction or (slide.size == 1 and slide.positions == slide.extent and not any(slide.padding))
        for slide in axes
    )

    def reduce_window(array: Any) -> Any:
        sample = devices.sample()
        in_order = _windows_in_order(sample, MONOIDS[opcode], noise.stored(array, element), axes)
        if opcode == "add":
            return sums.accumulated(sample, exact, array, terms, element, in_order, running)
        run_up = functools.partial(_windows_in_order, sample, np.add, axes=axes) if running else None
        return sums.multiplied(sample, exact(array), terms, element, in_order, run_up)

    return reduce_window


def reduce_window_monoid(b: Lowering, opcode: str, x: Val, axes: Sequence[Slide], init: Val) -> Val:
    var = b.dense_wide(x)
    terms = math.prod(slide.size for slide in axes)
    accumulator = accumulator_of(b, opcode, x) if terms > 16 else var.dtype
    identity = b.constant(identity_of(opcode, var.dtype))
    var = pad(b, var, identity, [(0, 0, 0) if slide.direction else slide.padding for slide in axes])
    moving = [axis for axis, slide in enumerate(axes) if slide.size > 1 or slide.stride > 1]
    steps = [_slide_monoid(opcode, kernel_of(opcode, x.type), axis, axes[axis], accumulator) for axis in moving]

    def reduce_window(array: Any) -> Any:
        for step in steps:
            array = step(array)
        return array

    dims = tuple(slide.positions for slide in axes)
    if moving:
        kernel: Kernel = reduce_window
        if b.numerics.sampled and opcode in ("add", "multiply") and x.type.is_inexact:
            kernel, var = _sampled_windows(opcode, reduce_window, x.type, axes), b.varying(var)
        var = b.emit(kernel, [var], dims, accumulator, rows=moving[0])
    if opcode in ("add", "multiply"):
        return b.rounded(x.type, dims, b.elementwise(MONOIDS[opcode], [var, b.wide(init, var.dtype)], var.dtype))
    return arithmetic(b, opcode, Val(x.type, dims, b.cast(var, b.numerics.storage(x.type))), init)


def _scan_by_doubling(combine: Kernel, axis: int, direction: int) -> Kernel:
    def scan(*given: Any) -> Any:
        count = len(given) // 2
        totals = [np.moveaxis(np.array(array), axis, 0) for array in given[:count]]
        distance = 1
        while distance < len(totals[0]):
            combined = combine(*(each[:-distance] for each in totals), *(each[distance:] for each in totals))
            for total, part in zip(totals, [np.array(each) for each in combined], strict=True):
                total[slice(distance, None) if direction > 0 else slice(-distance)] = part
            distance *= 2
        return combine(*given[count:], *(np.moveaxis(total, 0, axis) for total in totals))

    return scan


def _scan_in_a_sample(combine: Kernel, axis: int, direction: int) -> Kernel:
    """Half of the samples go one element at a time, so that each result inherits the error of the one before."""
    by_doubling = _scan_by_doubling(combine, axis, direction)

    def scan(*given: Any) -> Any:
        if devices.sample().number % 2:
            return by_doubling(*given)
        count = len(given) // 2
        results = [np.moveaxis(np.array(array), axis, 0) for array in given[:count]]
        totals = given[count:]
        for position, _ in zip(range(len(results[0]))[::direction], devices.trips("of a window"), strict=False):
            elements = [result[position] for result in results]
            totals = combine(*totals, *elements) if direction > 0 else combine(*elements, *totals)
            for result, total in zip(results, totals, strict=True):
                result[position] = total
        return [np.moveaxis(result, 0, axis) for result in results]

    return scan


@rule("reduce-window")
def _reduce_window(b: Lowering, op: Op, *operands: Val) -> Tree:
    arrays, inits = split_operands(b, operands)
    axes = slides(op.proto.window, arrays[0].dims)
    dims = tuple(slide.positions for slide in axes)
    if 0 in dims or any(slide.size == 0 for slide in axes):
        return declared(b, op, [init._replace(dims=dims) for init in inits])
    if len(arrays) == 1 and (opcode := monoid_of(b.called(op), inits[0].type)):
        reduce = functools.partial(reduce_window_monoid, b, opcode, arrays[0], axes)
        return declared(b, op, [with_open_init(b, opcode, inits[0], math.prod(each.size for each in axes), reduce)])
    combine = vectorised(b, b.called(op), inits * 2)
    moving = [axis for axis, slide in enumerate(axes) if slide[1:] != (1, 1, 1, (0, 0, 0))]
    if len(moving) == 1 and axes[moving[0]].direction and axes[moving[0]].size > 16:
        kernel = (_scan_in_a_sample if b.numerics.sampled else _scan_by_doubling)(
            combine, moving[0], axes[moving[0]].direction
        )
    else:
        taps = _taps(axes)

        def kernel(*given: Any) -> list[Any]:
            totals = [np.full(dims, init) for init in given[len(arrays) :]]
            for windows, elements in _each_tap(taps):
                combined = combine(
                    *(each[windows] for each in totals), *(each[elements] for each in given[: len(arrays)])
                )
                for total, part in zip(totals, [np.array(each) for each in combined], strict=True):
                    total[windows] = part
            return totals

    inputs = [*map(b.dense, arrays), *(init.var for init in inits)]
    return declared(b, op, b.emit_vals(kernel, inputs, [ArrayShape(init.type, dims) for init in inits]))


@rule("select-and-scatter")
def _select_and_scatter(b: Lowering, op: Op, x: Val, source: Val, init: Val) -> Val:
    axes = slides(op.proto.window, x.dims)
    require(
        source.dims == tuple(slide.positions for slide in axes),
        "its source does not have one element for each window",
    )
    source, init = convert(b, source, op.type), convert(b, init, op.type)
    keeps = vectorised(b, b.called(op, 0), [x, x])
    scatter = vectorised(b, b.called(op, 1), [init, init])
    taps = _taps(axes)
    tap_type = np.min_scalar_type(math.prod(map(len, taps)))
    untouched = list(itertools.takewhile(lambda slide: slide[1:] == (1, 1, 1, (0, 0, 0)), axes))
    for axis in range(len(untouched)):
        taps[axis] = [(slice(None), slice(None))]

    def select_and_scatter(array: Any, values: Any, initial: Any) -> Any:
        indices = list(_each_tap(taps))
        best = np.zeros(values.shape, array.dtype)
        # The number of each window's chosen tap, counted from 1.
        chosen = np.zeros(values.shape, tap_type)
        for number, (windows, elements) in enumerate(indices, 1):
            candidates = np.array(array[elements])
            replaces = ~keeps(best[windows], candidates)[0] | (chosen[windows] == 0)
            best[windows] = scalar_math.select(replaces, candidates, best[windows])
            chosen[windows] = np.maximum(chosen[windows], replaces * tap_type.type(number))
        result = np.full(array.shape, initial)
        # Last tap first, so that each element receives its values in the order of the source.
        for number, (windows, elements) in reversed(list(enumerate(indices, 1))):
            current = np.array(result[elements])
            result[elements] = scalar_math.select(
                chosen[windows] == number, scatter(current, values[windows])[0], current
            )
        return result

    inputs = [b.dense(x), b.dense(source), init.var]
    dims: Dims = x.dims
    return Val(op.type, dims, b.emit(select_and_scatter, inputs, dims, init.var.dtype, rows=len(untouched)))
