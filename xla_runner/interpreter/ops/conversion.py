"""Ops that change the type, the precision or the interpretation of bits."""

import math
from functools import cache
from typing import Any

import numpy as np

from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Kernel, Memory, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops.elementwise import common_dims
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import F64, PRED, DType, ElementType, bits_of
from xla_runner.rounding.behaviour import Accuracy, loses_digits


@cache
def _saturate(target: ElementType, source: DType) -> Kernel:
    low = source.type(target.lowest)
    beyond = source.type(target.highest + 1)
    high = np.nextafter(beyond, source.type(0))

    def saturate(x: Any) -> Any:
        inside = np.minimum(np.maximum(x, low), high)
        # NaN becomes 0. The largest integers are no floats, so they are set afterwards.
        whole = inside.astype(target.compute) * (x == x)
        return whole | (x >= beyond) * target.compute.type(target.highest)

    return saturate


def convert(b: Builder, x: Val, target: ElementType) -> Val:
    source = x.type
    if source is target:
        return x
    if source.kind == "complex" and target.kind != "complex":
        part = source.component
        return convert(
            b,
            Val(part, x.dims, b.elementwise(np.real, [x.var], b.numerics.storage(part), Memory.VIEW)),
            target,
        )
    if target is PRED:
        wide = b.wide(x)
        return Val(
            PRED,
            x.dims,
            b.elementwise(np.not_equal, [wide, b.constant(np.zeros((), wide.dtype))], PRED.dtype),
        )
    if source.kind == "float" and target.is_integer:
        wide = b.wide(x)
        return b.rounded(target, x.dims, b.elementwise(_saturate(target, wide.dtype), [wide], target.compute))
    accuracy = Accuracy.ROUNDED if target.is_inexact and loses_digits(source, target) else Accuracy.EXACT
    return b.rounded(target, x.dims, b.wide(x), accuracy, converted=True)


@rule("convert", elementwise=True)
def _convert(b: Lowering, op: Op, x: Val) -> Val:
    return convert(b, x, op.type)


@rule("stochastic-convert", elementwise=True)
def _stochastic_convert(b: Lowering, op: Op, x: Val, random: Val) -> Val:
    target, width = op.type, random.type.bits
    require(x.type.kind == "float" and random.type.kind == "unsigned", "it takes floats and unsigned random bits")

    def round_randomly(values: Any, bits: Any) -> Any:
        magnitude = np.abs(values)
        step = 1.0
        if not target.is_integer:
            exponent = np.maximum(np.frexp(magnitude)[1] - 1, target.finfo.minexp)
            step = np.ldexp(target.eps, exponent)
        below = np.floor(magnitude / step)
        threshold = np.ldexp(np.nan_to_num(magnitude / step - below), width).astype(np.uint64)
        return np.copysign((below + (bits < threshold)) * step, values)

    rounded = b.elementwise(round_randomly, [b.wide(x, F64.dtype), b.wide(random)], F64.dtype)
    return convert(b, Val(F64, common_dims([x, random]), rounded), target)


@rule("reduce-precision", elementwise=True)
def _reduce_precision(b: Lowering, op: Op, x: Val) -> Val:
    exponent_bits, mantissa_bits = op.proto.exponent_bits, op.proto.mantissa_bits
    wide = b.wide(x)
    dropped = np.finfo(wide.dtype).nmant - mantissa_bits
    bias = (1 << exponent_bits - 1) - 1
    limits_range = exponent_bits < x.type.finfo.nexp

    def reduce(values: Any) -> Any:
        result = values
        if dropped > 0 and mantissa_bits < x.type.finfo.nmant:
            bits = bits_of(values)
            half_to_even = (bits >> dropped & 1) + ((1 << dropped - 1) - 1)
            result = (bits + half_to_even >> dropped << dropped).view(values.dtype)
        if limits_range:
            magnitude = np.abs(result)
            result = np.where(magnitude >= 2.0 ** (bias + 1), np.copysign(np.inf, result), result)
            result = np.where(magnitude < 2.0 ** (1 - bias), result * 0, result)
        # With no mantissa bits there is no encoding for NaN.
        return np.where(values == values, result, values if mantissa_bits else np.inf)

    return b.rounded(x.type, x.dims, b.elementwise(reduce, [wide], wide.dtype), Accuracy.EXACT)


def _width(element: ElementType) -> int:
    return 8 if element is PRED else element.bits


def _reinterpret(flat: Any, source: ElementType, target: ElementType) -> Any:
    """A flat array's bits as another type. The first element holds the lowest bits."""
    raw = flat.view(np.uint8)
    if min(_width(source), _width(target)) < 8:
        bits = np.unpackbits(raw[:, None], axis=1, count=min(_width(source), 8), bitorder="little")
        raw = np.packbits(bits.reshape(-1, min(_width(target), 8)), axis=1, bitorder="little").ravel()
    return raw != 0 if target is PRED else raw.view(target.dtype)


def _bitcast(b: Builder, x: Val, source: ArrayShape, target: ArrayShape) -> Val:
    require(
        math.prod(x.dims) * _width(x.type) == target.size * _width(target.type),
        "it changes the number of bits",
    )

    def bitcast(array: Any) -> Any:
        flat = shapes.to_physical(array, source)
        return shapes.from_physical(flat if x.type is target.type else _reinterpret(flat, x.type, target.type), target)

    stored = b.dense(x) if x.type is target.type else b.cast(b.dense(x), x.type.dtype)
    dtype = stored.dtype if x.type is target.type else target.type.dtype
    result = b.emit(bitcast, [stored], target.dims, dtype, Memory.VIEW)
    return Val(target.type, target.dims, b.cast(result, b.numerics.storage(target.type)))


@rule("bitcast-convert", elementwise=True)
def _bitcast_convert(b: Lowering, op: Op, x: Val) -> Val:
    if x.type is op.type:
        return x
    if x.type.bits != op.type.bits or op.type.bits < 8:
        dims = x.dims if x.type.bits == op.type.bits else op.dims
        if not b.scope.vectorised:
            return _bitcast(b, x, ArrayShape(x.type, x.dims), ArrayShape(op.type, dims))
    dtype = op.type.dtype
    result = b.elementwise(lambda array: array.view(dtype), [b.cast(x.var, x.type.dtype)], dtype, Memory.VIEW)
    return Val(op.type, x.dims, b.cast(result, b.numerics.storage(op.type)))


@rule("bitcast")
def _layout_bitcast(b: Lowering, op: Op, x: Val) -> Val:
    source = b.operand(op, 0).shape
    assert isinstance(source, ArrayShape) and isinstance(op.shape, ArrayShape)
    if not source.dims and not op.dims and x.type.bits == op.type.bits:
        return _bitcast_convert(b, op, x)
    if x.type is op.type and source.order is None and op.shape.order is None:
        return Val(x.type, op.dims, b.reshape(b.dense(x), op.dims))
    return _bitcast(b, x, source, op.shape)
