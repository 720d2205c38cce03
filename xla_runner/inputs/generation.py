"""Seeded arrays that meet a Need.

Only PCG64's raw output and exactly rounded arithmetic are used, so a seed gives the same values on
every machine and with every numpy.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from xla_runner.inputs.needs import INF, Need
from xla_runner.literals import types
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import Array, ElementType
from xla_runner.parallel import parallel_map, spans

_CHUNK = 1 << 18


class Stream:
    """Random bits that depend only on `key`."""

    def __init__(self, key: Sequence[int]) -> None:
        self.key = tuple(key)
        self._bits = np.random.PCG64(self.key)

    def words(self, count: int, size: int = 8) -> Array:
        raw = self._bits.random_raw(-(-count * size // 8))
        return raw.view(f"<u{size}")[:count]

    def below(self, limit: int, count: int) -> Array:
        words = self.words(count)
        return words % np.uint64(limit) if limit < 1 << 64 else words

    def choice(self, limit: int) -> int:
        return int(self.below(limit, 1)[0])

    def fractions(self, count: int) -> Array:
        return (self.words(count) >> 11) * 2.0**-53

    def filled(self, shape: ArrayShape, make: Callable[["Stream", int], Array]) -> Array:
        """`make(stream, count)` for each chunk of a large array, on all cores."""
        if shape.size <= _CHUNK:
            return make(self, shape.size).reshape(shape.dims)
        result = np.empty(shape.size, shape.type.dtype)

        def fill(span: slice) -> None:
            result[span] = make(Stream([*self.key, 1 + span.start // _CHUNK]), span.stop - span.start)

        parallel_map(fill, spans(shape.size, _CHUNK))
        return result.reshape(shape.dims)


def stored(values: Array, element: ElementType) -> Array:
    return values.astype(element.compute, copy=False).astype(element.dtype, copy=False)


def uniform(stream: Stream, shape: ArrayShape, low: float, high: float) -> Array:
    """Floats from `low` up to `high`; integers from `low` to `high` inclusive."""
    element = shape.type
    if not element.is_inexact:
        first, last = max(math.ceil(low), element.lowest), min(math.floor(high), element.highest)
        first = min(first, element.highest)
        offset = np.uint64(first % (1 << 64))
        return stream.filled(
            shape, lambda part, count: stored(part.below(max(last - first, 0) + 1, count) + offset, element)
        )
    if element.kind == "complex":
        both = uniform(stream, ArrayShape(element.component, (shape.size, 2)), low, high)
        return both.view(element.dtype).reshape(shape.dims)
    size = max(element.dtype.itemsize, 2)
    low, high = max(low, element.lowest), min(high, element.highest)

    def scaled(words: Array) -> Array:
        return stored((words + 0.5) * ((high - low) * 2.0 ** (-8 * size)) + low, element)

    convert: Callable[[Array], Array] = scaled
    if size == 2 and shape.size > 1 << 17:
        convert = scaled(np.arange(1 << 16)).take
    return stream.filled(shape, lambda part, count: convert(part.words(count, size)))


def normal(stream: Stream, shape: ArrayShape, mean: float, deviation: float) -> Array:
    """The sum of twelve uniform numbers, which needs no logarithm."""

    def make(part: Stream, count: int) -> Array:
        total = part.words(12 * count, 4).reshape(12, count).sum(0, np.uint64)
        values = (total * 2.0**-32 - 6) * deviation + mean
        element = shape.type
        return stored(
            values if element.is_inexact else np.clip(np.rint(values), element.lowest, element.highest),
            element,
        )

    return stream.filled(shape, make)


def _float_range(need: Need, positive: bool) -> tuple[float, float]:
    """The range that suits the value's role, moved inside its bounds."""
    reach = math.sqrt(3 / need.fan_in) if need.fan_in > 3 else 0.25 if need.role == "bias" else 1.0
    low, high = (0.5, 1.5) if need.role == "gain" and not need.fan_in else (-reach, reach)
    if positive:
        low, high = high / 4, high / 2
    if need.low > -INF and need.high < INF:
        margin = (need.high - need.low) / 20
        return need.low + margin, need.high - margin
    if low < need.low + 0.05:
        # A variance is only asked to exceed minus epsilon.
        start = need.low if need.low < -0.05 else max(need.low, 0)
        return (start + 0.5, start + 1.5) if start >= 0 else (start + 0.05, max(high, start + 1))
    if high > need.high - 0.05:
        return (need.high - 1.5, need.high - 0.5) if need.high <= 0 else (min(low, need.high - 1), need.high - 0.05)
    return low, high


def integer_range(need: Need, element: ElementType) -> tuple[float, float]:
    if (need.low, need.high) == (-INF, INF) and (element.kind != "signed" or element.bits <= 8):
        return element.lowest, element.highest
    low = need.low if need.low > -INF else min(-100, need.high - 100)
    return low, need.high if need.high < INF else max(100, low + 100)


def _indices(stream: Stream, shape: ArrayShape, need: Need) -> Array:
    """Index vectors that all differ, as far as their range allows."""
    low, high = (int(bound) for bound in integer_range(need, shape.type))
    span = (min(high, shape.type.highest) - max(low, 0)) // need.spacing + 1
    width = need.unique if shape.dims[-1:] == (need.unique,) else 1
    count, space = shape.size // width, min(max(span, 1) ** width, 1 << 62)
    distinct = min(count, space)
    chosen = np.sort(stream.below(space - distinct + 1, distinct)).astype(np.int64) + np.arange(distinct)
    if not need.is_sorted:
        chosen = chosen[np.argsort(stream.words(distinct), kind="stable")]
    digits = [np.resize(chosen, count) // span**power % max(span, 1) for power in reversed(range(width))]
    return stored(np.stack(digits, -1) * need.spacing + max(low, 0), shape.type).reshape(shape.dims)


def _matrices(stream: Stream, shape: ArrayShape, definite: bool) -> Array:
    """A dominant diagonal keeps a matrix well conditioned, and a symmetric one positive definite."""
    size = shape.dims[-1]
    values = uniform(stream, shape, -1 / size, 1 / size).astype(shape.type.compute)
    if definite:
        values = (values + np.swapaxes(values, -1, -2).conj()) / 2
    return stored(values + 2 * np.eye(size), shape.type)


def generate(stream: Stream, shape: ArrayShape, need: Need, positive: bool = False) -> Array:
    element = shape.type
    if need.columns and (need.is_promised or shape.dynamic or element.is_inexact):
        need = need.for_all_columns()
    if shape.dynamic:
        dims = (
            1 + stream.choice(size) if axis in shape.dynamic and size else size for axis, size in enumerate(shape.dims)
        )
        shape = ArrayShape(element, tuple(dims))
    if need.exactly is not None:
        value = need.exactly
        if not element.is_inexact:
            value = (
                element.highest
                if value == -1 and element.kind != "signed"
                else max(min(value, element.highest), element.lowest)
            )
        elif element.bits < 16:
            value = max(min(value, element.highest), element.lowest)
        return stored(np.full(shape.dims, value, element.compute), element)
    if element.is_inexact:
        if need.matrix and len(shape.dims) >= 2 and shape.dims[-1] == shape.dims[-2] > 0:
            return _matrices(stream, shape, need.matrix == "definite")
        return uniform(stream, shape, *_float_range(need, positive))
    if need.total is not None and shape.dims and shape.size:
        ends = np.sort(uniform(stream, shape, 0, need.total).astype(np.int64))
        ends[..., -1] = min(need.total, element.highest)
        return stored(np.diff(ends, prepend=0), element)
    if need.unique and shape.size:
        return _indices(stream, shape, need)
    low, high = integer_range(need, element)
    values = uniform(stream, shape, max(low, 1) if positive and need.low == -INF and high >= 1 else low, high)
    for (axis, position), (first, last) in need.columns.items():
        bounds = Need(max(first, need.low), min(last, need.high))
        column = np.moveaxis(values, axis, 0)[position : position + 1]
        column[...] = uniform(stream, ArrayShape(element, column.shape), *integer_range(bounds, element))
    if not need.is_sorted:
        return values
    ascending = np.sort(values, None)
    if need.spans_its_range and shape.size:
        ascending[[0, -1]] = max(low, element.lowest), min(high, element.highest)
    return ascending.reshape(shape.dims)


def over_all_exponents(stream: Stream, array: Array) -> Array:
    """Floats with the signs of `array`, spread evenly over the exponents of their type. Other types stay."""
    element = types.from_dtype(array.dtype)
    if element.kind != "float":
        return array
    lowest, count = int(element.finfo.minexp), int(element.finfo.maxexp - 1 - element.finfo.minexp)
    magnitudes = np.ldexp(1 + stream.fractions(array.size), stream.below(count, array.size).astype(np.int32) + lowest)
    return stored(np.copysign(magnitudes, array.ravel().astype(np.float64)), element).reshape(array.shape)
