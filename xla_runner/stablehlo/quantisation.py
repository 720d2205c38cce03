"""Quantised values are their stored integers, and go to and from real numbers as the specification defines."""

from collections.abc import Sequence

import numpy as np

from xla_runner.literals.shapes import ArrayShape, Shape
from xla_runner.literals.types import S32, S64, ElementType
from xla_runner.stablehlo.program import Quantisation, Type
from xla_runner.stablehlo.writing import Value, Writer


def expressed_shape(kind: Type) -> Shape:
    if kind.quantisation is None:
        return kind.shape
    assert isinstance(kind.shape, ArrayShape)
    return kind.shape._replace(type=kind.quantisation.expressed)


def _spread(b: Writer, numbers: Sequence[float], element: ElementType, like: Value, axis: int | None) -> Value:
    if axis is None:
        return b.filled(numbers[0], element, like.dims)
    return b.broadcast(b.constant(np.array(numbers).astype(element.dtype)), like.dims, [axis])


def dequantised(b: Writer, stored: Value, how: Quantisation | None) -> Value:
    if how is None:
        return stored
    # Wide enough that taking the zero point away cannot wrap.
    wide = b.convert(stored, S32 if stored.array.type.bits < S32.bits else S64)
    steps = b.add("subtract", wide.shape, [wide, _spread(b, how.zero_points, wide.array.type, wide, how.axis)])
    real = b.convert(steps, how.expressed)
    return b.add("multiply", real.shape, [real, _spread(b, how.scales, how.expressed, real, how.axis)])


def quantised(b: Writer, real: Value, kind: Type) -> Value:
    how = kind.quantisation
    if how is None:
        return real
    assert isinstance(kind.shape, ArrayShape)
    storage, real = kind.shape.type, b.convert(real, how.expressed)
    scales, zero_points = (_spread(b, each, how.expressed, real, how.axis) for each in (how.scales, how.zero_points))
    lowest = b.filled(storage.lowest if how.lowest is None else how.lowest, how.expressed, real.dims)
    highest = b.filled(storage.highest if how.highest is None else how.highest, how.expressed, real.dims)
    steps = b.add("add", real.shape, [b.add("divide", real.shape, [real, scales]), zero_points])
    clamped = b.add("clamp", real.shape, [lowest, steps, highest])
    return b.convert(b.add("round-nearest-even", real.shape, [clamped]), storage)


def converted(b: Writer, x: Value, source: Type, target: Type) -> Value:
    """`x` in the element type of `target`."""
    assert isinstance(target.shape, ArrayShape)
    if source.quantisation != target.quantisation:
        x = quantised(b, dequantised(b, x, source.quantisation), Type(target.shape, target.quantisation))
    return b.convert(x, target.shape.type)
