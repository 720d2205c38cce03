"""Ops that act on each element alone."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from xla_runner.hlo.module import Instruction
from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Kernel, Memory, Val, Var
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops import complex_math, scalar_math
from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import PRED, ElementType, make_complex
from xla_runner.rounding import behaviour, expansions
from xla_runner.rounding.expansions import Radius


class Arithmetic(NamedTuple):
    """An opcode's kernel for each kind of element; None where it has no meaning."""

    real: Kernel | None = None
    complex: Kernel | None = None
    integer: Kernel | None = None
    pred: Kernel | None = None


def _function(real: Kernel, on_complex: Kernel | None = None) -> Arithmetic:
    return Arithmetic(real, scalar_math.in_double(on_complex or real))


def _bitwise(kernel: Kernel) -> Arithmetic:
    return Arithmetic(integer=kernel, pred=kernel)


ARITHMETIC = {
    "add": Arithmetic(np.add, np.add, np.add, np.bitwise_or),
    "subtract": Arithmetic(np.subtract, np.subtract, np.subtract, np.bitwise_xor),
    "multiply": Arithmetic(np.multiply, np.multiply, np.multiply, np.bitwise_and),
    "divide": Arithmetic(np.divide, complex_math.divide, scalar_math.integer_divide),
    "remainder": Arithmetic(np.fmod, None, scalar_math.integer_remainder),
    "power": _function(np.power, complex_math.power)._replace(integer=scalar_math.integer_power),
    "maximum": Arithmetic(scalar_math.maximum, np.maximum, np.maximum, np.bitwise_or),
    "minimum": Arithmetic(scalar_math.minimum, np.minimum, np.minimum, np.bitwise_and),
    "negate": Arithmetic(np.negative, np.negative, np.negative),
    "sign": Arithmetic(scalar_math.sign, scalar_math.in_double(complex_math.sign), np.sign),
    "floor": Arithmetic(np.floor),
    "ceil": Arithmetic(np.ceil),
    "round-nearest-even": Arithmetic(np.rint),
    "round-nearest-afz": Arithmetic(scalar_math.round_half_away),
    "and": _bitwise(np.bitwise_and),
    "or": _bitwise(np.bitwise_or),
    "xor": _bitwise(np.bitwise_xor),
    "not": _bitwise(np.invert),
    # numpy treats over-wide and negative shifts as XLA does.
    "shift-left": Arithmetic(integer=np.left_shift),
    "sqrt": _function(np.sqrt),
    "rsqrt": _function(scalar_math.rsqrt, complex_math.rsqrt),
    "cbrt": _function(np.cbrt, complex_math.cbrt),
    "exponential": _function(np.exp),
    "exponential-minus-one": _function(np.expm1, complex_math.expm1),
    "exp2": _function(np.exp2, complex_math.exp2),
    "log": _function(np.log),
    "log2": _function(np.log2, complex_math.log2),
    "log-plus-one": _function(np.log1p, complex_math.log1p),
    "logistic": _function(scalar_math.logistic, complex_math.logistic),
    "erf": _function(scalar_math.erf),
    "sine": _function(np.sin),
    "cosine": _function(np.cos),
    "tan": _function(np.tan),
    "asin": _function(np.arcsin),
    "acos": _function(np.arccos),
    "atan2": _function(np.arctan2, complex_math.atan2),
    "sinh": _function(np.sinh),
    "cosh": _function(np.cosh),
    "tanh": _function(np.tanh),
    "asinh": _function(np.arcsinh),
    "acosh": _function(np.arccosh),
    "atanh": _function(np.arctanh),
}
# Integer ops whose kernel depends on the width of the type.
_BY_WIDTH = {
    "shift-right-logical": scalar_math.shift_right_logical,
    "shift-right-arithmetic": scalar_math.shift_right_arithmetic,
    "popcnt": scalar_math.population_count,
    "count-leading-zeros": scalar_math.count_leading_zeros,
    "mulhi": scalar_math.multiply_high,
}
_COMPARISONS = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}


def common_dims(operands: Sequence[Val]) -> Dims:
    dims = operands[0].dims
    for operand in operands[1:]:
        if operand.dims != dims:
            require(not (operand.dims and dims), "its operands differ in shape")
            dims = dims or operand.dims
    return dims


def widened(b: Builder, operands: Sequence[Val], element: ElementType) -> list[Var]:
    """The operands in one compute type. Floating-point types may be mixed; others must be `element`."""
    dtype = b.numerics.compute(element)
    for operand in operands:
        if operand.type is not element:
            require(operand.type.kind == element.kind == "float", f"it mixes {operand.type} and {element}")
            dtype = np.promote_types(dtype, b.numerics.compute(operand.type))
    return [b.wide(operand, dtype) for operand in operands]


@cache
def kernel_of(opcode: str, element: ElementType) -> Kernel:
    if (opcode, element.kind) in (("shift-right-logical", "unsigned"), ("shift-right-arithmetic", "signed")):
        return np.right_shift
    if opcode in _BY_WIDTH:
        kernel = _BY_WIDTH[opcode](element.bits) if element.is_integer else None
    else:
        entry = ARITHMETIC[opcode]
        kernels = {"float": entry.real, "complex": entry.complex, "pred": entry.pred, "token": None}
        kernel = kernels.get(element.kind, entry.integer)
    require(kernel, f"{opcode} is not defined on {element}")
    assert kernel
    return kernel


def _specialised(opcode: str, inputs: list[Var]) -> tuple[Kernel, list[Var]] | None:
    """A quicker kernel with the same results, where a constant operand rules out the corner cases."""
    if opcode in ("maximum", "minimum") and inputs[0].dtype.kind == "f":
        for known, other in (inputs, inputs[::-1]):
            if known.scope is None and not known.shape:
                if known.constant != 0:
                    return getattr(np, opcode), inputs
                if opcode == "maximum" and not np.signbit(known.constant):
                    return scalar_math.rectify, [other]
    if opcode in ("divide", "remainder") and inputs[1].dtype.kind in "iu":
        divisor = inputs[1]
        if divisor.scope is None and not divisor.shape and divisor.constant > 0:
            return (
                scalar_math.divide_by_positive if opcode == "divide" else scalar_math.remainder_by_positive,
                inputs,
            )
    return None


def with_error(b: Builder, result: Var, inputs: Sequence[Var], radius: Radius | None) -> Var:
    """A function's result, with the error that a sample gives it within `radius`."""
    if not radius or not b.numerics.sampled:
        return result
    site = b.site

    def perturbed(values: Any, *operands: Any) -> Any:
        return expansions.perturbed(devices.sample(), values, radius(values, *operands), site)

    return b.elementwise(perturbed, [b.varying(result), *inputs], result.dtype)


def arithmetic(
    b: Lowering, opcode: str, *operands: Val, element: ElementType | None = None, tolerated: Radius | None = None
) -> Val:
    element = element or operands[0].type
    kernel = kernel_of(opcode, element)
    require(len(operands) == (2 if opcode in _BINARY else 1), "it has the wrong number of operands")
    inputs = widened(b, operands, element)
    kernel, inputs = _specialised(opcode, inputs) or (kernel, inputs)
    rewrites = b.rewrites if element.is_inexact else None
    of_operand, accuracy = behaviour.accuracies(opcode, element, b.numerics.hardware)
    if of_operand:
        inputs = [b.rounded(element, (), inputs[0], of_operand).var]
    result = b.elementwise(kernel, rewrites.folded(opcode, inputs, element) if rewrites else inputs, inputs[0].dtype)
    if rewrites:
        result = rewrites.fused(opcode, inputs, result, element)
        result = with_error(b, result, inputs, expansions.radius_of(opcode, element))
        result = with_error(b, result, inputs, tolerated)
    value = b.rounded(element, common_dims(operands), result, accuracy)
    if rewrites:
        rewrites.made(opcode, inputs, value.var)
    return value


_BINARY = {
    *("add", "subtract", "multiply", "divide", "remainder", "power", "maximum", "minimum", "atan2", "mulhi"),
    *("and", "or", "xor", "shift-left", "shift-right-logical", "shift-right-arithmetic"),
}


@rule(*ARITHMETIC, *_BY_WIDTH, elementwise=True)
def _arithmetic(b: Lowering, op: Op, *operands: Val) -> Val:
    tolerated = None
    if b.numerics.sampled and op.proto.result_accuracy.HasField("tolerance"):
        tolerated = expansions.radius_of_tolerance(op.proto.result_accuracy.tolerance, op.type)
    return arithmetic(b, op.proto.opcode, *operands, element=op.type, tolerated=tolerated)


@rule("fma", elementwise=True)
def _fma(b: Lowering, op: Op, x: Val, y: Val, z: Val) -> Val:
    require(op.type.kind == "float", f"fma is not implemented on {op.type}")
    inputs = widened(b, [x, y, z], op.type)
    result = b.elementwise(scalar_math.fused_multiply_add, inputs, inputs[0].dtype)
    return b.rounded(op.type, common_dims([x, y, z]), result)


@rule("abs", elementwise=True)
def _abs(b: Lowering, op: Op, x: Val) -> Val:
    result = b.elementwise(np.absolute, [b.wide(x)], b.numerics.compute(x.type.component))
    return b.rounded(op.type, x.dims, result, behaviour.of_opcode("abs", x.type).accuracy)


@rule("real", "imag", elementwise=True)
def _part(b: Lowering, op: Op, x: Val) -> Val:
    real = op.proto.opcode == "real"
    if x.type.kind != "complex":
        return x if real else b.scalar(x.type, 0)._replace(dims=x.dims)
    part = x.type.component
    return Val(
        part,
        x.dims,
        b.elementwise(np.real if real else np.imag, [x.var], b.numerics.storage(part), Memory.VIEW),
    )


@rule("complex", elementwise=True)
def _complex(b: Lowering, op: Op, real: Val, imaginary: Val) -> Val:
    parts = [b.cast(each.var, b.numerics.storage(op.type.component)) for each in (real, imaginary)]
    return Val(
        op.type,
        common_dims([real, imaginary]),
        b.elementwise(make_complex, parts, b.numerics.storage(op.type)),
    )


@rule("is-finite", elementwise=True)
def _is_finite(b: Lowering, op: Op, x: Val) -> Val:
    return Val(PRED, x.dims, b.elementwise(np.isfinite, [b.wide(x)], PRED.dtype))


@rule("clamp", elementwise=True)
def _clamp(b: Lowering, op: Op, low: Val, x: Val, high: Val) -> Val:
    return arithmetic(b, "minimum", arithmetic(b, "maximum", x, low, element=op.type), high)


def total_order(b: Builder, var: Var) -> Var:
    """Integers that compare as the floats in `var` do under total order."""
    if var.dtype.itemsize == 1:
        # These have no common encoding, but each value has its own in f32.
        var = b.cast(var, np.dtype(np.float32))
    return b.elementwise(scalar_math.total_order_key, [var], np.dtype(f"i{var.dtype.itemsize}"))


def order_of(compare: Instruction) -> str:
    """How it orders floats. WEAK has one zero and one NaN, which is the largest."""
    if compare.comparison_order == "WEAK":
        return "WEAK"
    return "TOTAL" if compare.comparison_type == "TOTALORDER" else "PARTIAL"


@rule("compare", elementwise=True)
def _compare(b: Lowering, op: Op, x: Val, y: Val) -> Val:
    order = order_of(op.proto) if x.type.kind == "float" else "PARTIAL"
    inputs = [x.var, y.var] if order == "TOTAL" and x.type is y.type else widened(b, [x, y], x.type)
    if order == "WEAK":
        inputs = [b.elementwise(scalar_math.canonical, [var], var.dtype) for var in inputs]
    if order != "PARTIAL":
        inputs = [total_order(b, var) for var in inputs]
    kernel = _COMPARISONS[op.proto.comparison_direction]
    return Val(PRED, common_dims([x, y]), b.elementwise(kernel, inputs, PRED.dtype))


def _choose(predicate: Any, on_true: Any, on_false: Any) -> Any:
    return on_true if predicate else on_false


@rule("select", elementwise=True)
def _select(b: Lowering, op: Op, predicate: Val, on_true: Val, on_false: Val) -> Val:
    require(predicate.type is PRED, "its first operand must be pred")
    for choice in (on_true, on_false):
        require(
            choice.type is op.type or choice.type.kind == op.type.kind == "float",
            "its operands differ in type",
        )
    dtype = b.numerics.storage(op.type)
    inputs = [predicate.var, b.cast(on_true.var, dtype), b.cast(on_false.var, dtype)]
    dims = common_dims([predicate, on_true, on_false])
    shape = inputs[1].shape
    if not predicate.var.shape and not b.scope.vectorised and shape == inputs[2].shape:
        return Val(op.type, dims, b.emit(_choose, inputs, shape, dtype, Memory.SHARED))
    return Val(op.type, dims, b.elementwise(scalar_math.select, inputs, dtype))
