"""Constants, and the ops that act on each element alone, CHLO's included."""

from typing import Any

import numpy as np

from xla_runner.errors import InputError
from xla_runner.literals.types import BY_NAME, PRED, Array, ElementType
from xla_runner.proto.xla_data_pb2 import ResultAccuracy
from xla_runner.stablehlo.program import Entries, Op
from xla_runner.stablehlo.walking import RULES, Body, rule, short_name
from xla_runner.stablehlo.writing import Value

# Their opcode is their name, with hyphens.
_PLAIN = """abs add and atan2 ceil complex convert count_leading_zeros divide floor fma imag is_finite
    maximum minimum multiply negate not or popcnt power real remainder round_nearest_afz round_nearest_even shift_left
    shift_right_arithmetic shift_right_logical sign subtract xor mhlo.stochastic_convert mhlo.mulhi chlo.mulhi"""
_FUNCTIONS = """cbrt cosine exp2 exponential exponential_minus_one log log2 log_plus_one logistic rsqrt sine sqrt tan
    tanh chlo.tan"""
_BEYOND_STABLEHLO = ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh")
# They have no opcode, so the reference has them as custom calls of the same name.
_CHLO_CALLS = """_asin_acos_kernel atan bessel_i1e conj digamma erf_inv erfc is_inf is_neg_inf is_pos_inf lgamma
    next_after polygamma square zeta"""
_BROADCASTING = """add and atan2 compare complex divide maximum minimum multiply next_after or polygamma power remainder
    select shift_left shift_right_arithmetic shift_right_logical subtract xor zeta"""
_BIT = BY_NAME["u1"]
_ORDERS: dict[str, dict[str, str]] = {
    **{kind: {} for kind in ("NOTYPE", "FLOAT", "SIGNED", "UNSIGNED")},
    # Each release of XLA reads one of these two.
    "TOTALORDER": {"comparison_type": "TOTALORDER", "comparison_order": "TOTAL"},
    "WEAKORDER": {"comparison_order": "WEAK"},
}


def _as_stored(value: Array, element: ElementType) -> Array:
    """The constant of a quantised type may be written with another signedness."""
    return value if value.dtype == element.dtype else value.astype(element.compute).astype(element.dtype)


@rule("constant chlo.constant arith.constant sdy.constant", "value")
def _constant(b: Body, op: Op) -> Value:
    b.walk.constants[op.results[0]] = op
    value = b.constant(_as_stored(op.fields["value"], b.array.type))
    return value if value.dims else b.broadcast(value, b.array.dims, ())


@rule("chlo.constant_like", "value")
def _constant_like(b: Body, op: Op, _: Value) -> Value:
    value = op.fields["value"]
    if isinstance(value, str):
        # MLIR prints it as `#complex.number<:f32 1.0, 2.0> : complex<f32>`.
        value = complex(*map(float, value.partition(" ")[2].partition(">")[0].split(",")))
    return b.filled(value, b.array.type, b.array.dims)


@rule(_PLAIN, arithmetic=True)
def _plain(b: Body, op: Op, *operands: Value) -> Value:
    return b.add(short_name(op).replace("_", "-"), b.shape, operands)


@rule("bitcast_convert")
def _bitcast_convert(b: Body, op: Op, x: Value) -> Value:
    # A predicate is one bit here, and a byte in HLO.
    source, target = (_BIT if each.type is PRED else each.type for each in (x.array, b.array))
    bits = b.add("bitcast-convert", b.array._replace(type=target), [b.convert(x, source)])
    return b.convert(bits, b.array.type)


@rule(_FUNCTIONS, "result_accuracy", arithmetic=True)
@rule(" ".join(f"mhlo.{name} chlo.{name}" for name in _BEYOND_STABLEHLO), "result_accuracy", arithmetic=True)
def _function(b: Body, op: Op, x: Value) -> Value:
    value = _plain(b, op, x)
    if accuracy := _accuracy(op.fields.get("result_accuracy")):
        b.instruction(value).result_accuracy.CopyFrom(accuracy)
    return value


def _accuracy(stated: Entries | None) -> ResultAccuracy | None:
    if stated is None:
        return None
    if stated["mode"] == "TOLERANCE":
        return ResultAccuracy(tolerance={name: stated[name] for name in ("atol", "rtol", "ulps")})
    return None if stated["mode"] == "DEFAULT" else ResultAccuracy(mode=stated["mode"])


@rule(" ".join(f"chlo.{name}" for name in _CHLO_CALLS.split()), arithmetic=True)
def _chlo_function(b: Body, op: Op, *operands: Value) -> Value:
    return b.custom_call(op.name, b.shape, operands, name=short_name(op))


@rule("uniform_quantize uniform_dequantize", arithmetic=True)
def _requantise(b: Body, op: Op, x: Value) -> Value:
    return b.convert(x, b.array.type)


@rule("reduce_precision", "exponent_bits mantissa_bits", arithmetic=True)
def _reduce_precision(b: Body, op: Op, x: Value) -> Value:
    bits = {name: op.fields[name] for name in ("exponent_bits", "mantissa_bits")}
    return b.add("reduce-precision", b.shape, [x], **bits)


@rule("compare", "comparison_direction compare_type", arithmetic=True)
def _compare(b: Body, op: Op, lhs: Value, rhs: Value) -> Value:
    kind = op.fields.get("compare_type", "NOTYPE")
    if kind not in _ORDERS:
        raise InputError(f"compare_type {kind} is not supported")
    direction = op.fields["comparison_direction"]
    return b.add("compare", b.shape, [lhs, rhs], comparison_direction=direction, **_ORDERS[kind])


@rule("select clamp", arithmetic=True)
def _with_scalar_operands(b: Body, op: Op, *operands: Value) -> Value:
    return _plain(b, op, *(each if each.dims else b.broadcast(each, b.array.dims, ()) for each in operands))


@rule(
    " ".join(f"chlo.broadcast_{name}" for name in _BROADCASTING.split()),
    "broadcast_dimensions comparison_direction compare_type",
    arithmetic=True,
)
def _broadcasting(b: Body, op: Op, *operands: Value) -> Any:
    dims, stated = b.array.dims, op.fields.get("broadcast_dimensions")

    def axes(x: Value) -> list[int]:
        # As in numpy, unless the op says where the axes of its smaller operand go.
        is_placed = stated is not None and len(stated) == len(x.dims) < len(dims)
        return np.asarray(stated).tolist() if is_placed else list(range(len(dims) - len(x.dims), len(dims)))

    name = short_name(op).removeprefix("broadcast_")
    name = f"stablehlo.{name}" if f"stablehlo.{name}" in RULES else f"chlo.{name}"
    return RULES[name].write(b, op._replace(name=name), *(b.broadcast(each, dims, axes(each)) for each in operands))
