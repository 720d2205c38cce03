"""Elementwise functions that have no opcode. They reach the reference as custom calls, most of them from CHLO."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Kernel, Tree, Val
from xla_runner.interpreter.lowering import ELEMENTWISE_TARGETS, Lowering, Op, SomeRule
from xla_runner.interpreter.numerics import cast
from xla_runner.interpreter.ops import complex_math, scalar_math, special_math
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.elementwise import arithmetic, common_dims, widened, with_error
from xla_runner.literals import shapes
from xla_runner.literals.types import F64, PRED, ElementType
from xla_runner.rounding import behaviour, expansions
from xla_runner.rounding.behaviour import Accuracy


class Function(NamedTuple):
    """Kernels in double precision."""

    real: Kernel | None
    complex: Kernel | None = None
    operands: int = 1
    # The kernel must be told from where on a cancellation matters.
    cancels: bool = False


FUNCTIONS = {
    "atan": Function(np.arctan, np.arctan),
    "bessel_i1e": Function(special_math.bessel_i1e, special_math.complex_bessel_i1e),
    "digamma": Function(special_math.digamma, cancels=True),
    "erf_inv": Function(special_math.erf_inv),
    "erfc": Function(special_math.erfc),
    "lgamma": Function(special_math.lgamma, cancels=True),
    "polygamma": Function(special_math.polygamma, operands=2, cancels=True),
    "zeta": Function(special_math.zeta, operands=2, cancels=True),
    "_asin_acos_kernel": Function(None, complex_math.asin_acos_kernel),
}
_FUNCTION_OF_TARGET = {
    **{f"chlo.{name}": name for name in FUNCTIONS},
    **{f"{maker}_{name}_ffi": name for maker in ("cpu", "cu", "hip") for name in ("lgamma", "digamma")},
}
_INFINITY_TESTS: dict[str, Kernel] = {
    "chlo.is_inf": np.isinf,
    "chlo.is_pos_inf": np.isposinf,
    "chlo.is_neg_inf": np.isneginf,
}
_complex_square = scalar_math.in_double(complex_math.square)


def _elementwise_target(*names: str) -> Callable[[SomeRule], SomeRule]:
    ELEMENTWISE_TARGETS.update(names)
    return target(*names)


@cache
def _kernel_of(name: str, element: ElementType) -> Kernel:
    kernel = {"float": FUNCTIONS[name].real, "complex": FUNCTIONS[name].complex}.get(element.kind)
    require(kernel, f"{name} is not defined on {element}")
    assert kernel
    if FUNCTIONS[name].cancels:
        share = special_math.CANCELLED_FOR_F64 if element is F64 else special_math.CANCELLED_FOR_F32
        kernel = partial(kernel, cancelled=share)
    return scalar_math.in_double(kernel)


@_elementwise_target(*_FUNCTION_OF_TARGET)
def _function(b: Lowering, op: Op, *operands: Val) -> Tree:
    name = _FUNCTION_OF_TARGET[op.proto.custom_call_target]
    require(len(operands) == FUNCTIONS[name].operands, "it has the wrong number of operands")
    element = operands[0].type
    inputs = widened(b, operands, element)
    of_operand, accuracy = behaviour.accuracies(name, element, b.numerics.hardware)
    if of_operand:
        inputs[-1] = b.rounded(element, (), inputs[-1], of_operand).var
    result = b.elementwise(_kernel_of(name, element), inputs, inputs[0].dtype)
    result = with_error(b, result, inputs, expansions.radius_of(name, element))
    if b.numerics.sampled and name in ("digamma", "polygamma"):
        site = b.site
        result = b.elementwise(
            lambda values, x: expansions.undefined_at_zero(devices.sample(), values, x, site),
            [result, inputs[-1]],
            result.dtype,
        )
    return shapes.unflatten(op.shape, [b.rounded(element, common_dims(operands), result, accuracy)])


@_elementwise_target("chlo.square")
def _square(b: Lowering, op: Op, x: Val) -> Val:
    if x.type.kind != "complex":
        return arithmetic(b, "multiply", x, x)
    wide = b.wide(x)
    return b.rounded(x.type, x.dims, b.elementwise(_complex_square, [wide], wide.dtype), Accuracy.CLOSE)


@_elementwise_target("chlo.conj")
def _conjugate(b: Lowering, op: Op, x: Val) -> Val:
    if x.type.kind != "complex":
        return x
    return Val(x.type, x.dims, b.elementwise(np.conjugate, [x.var], x.var.dtype))


@_elementwise_target(*_INFINITY_TESTS)
def _is_infinite(b: Lowering, op: Op, x: Val) -> Val:
    require(x.type.kind == "float", f"it is not defined on {x.type}")
    return Val(PRED, x.dims, b.elementwise(_INFINITY_TESTS[op.proto.custom_call_target], [b.wide(x)], PRED.dtype))


@cache
def _stepper(element: ElementType) -> Kernel:
    def next_after(start: Any, toward: Any) -> Any:
        to_declared = cast(start.dtype, element.dtype)
        own, goal = to_declared(start), to_declared(toward)
        stepped = np.nextafter(own, goal).astype(element.compute).astype(start.dtype)
        # Excess precision is kept, so that the distance from `start` is still one step.
        excess = start - own.astype(element.compute)
        stepped = np.where(np.isfinite(excess) & (excess != 0), stepped + excess, stepped)
        return np.where(start == toward, toward, stepped)

    return next_after


@_elementwise_target("chlo.next_after")
def _next_after(b: Lowering, op: Op, start: Val, toward: Val) -> Val:
    require(start.type.kind == "float", f"next_after is not defined on {start.type}")
    inputs = widened(b, [start, toward], start.type)
    result = b.elementwise(_stepper(start.type), inputs, inputs[0].dtype)
    return b.rounded(start.type, common_dims([start, toward]), result, Accuracy.EXACT)
