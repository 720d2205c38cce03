"""Elementwise kernels for which numpy has no ufunc with XLA's corner cases."""

from typing import Any

import numpy as np

from xla_runner.interpreter.graph import Kernel
from xla_runner.literals.types import any_of, bits_of


def _signed(x: Any) -> Any:
    return x.view(f"i{x.dtype.itemsize}")


def select(predicate: Any, on_true: Any, on_false: Any) -> Any:
    if predicate.size < 2048 or on_true.dtype.itemsize > 8:
        return np.where(predicate, on_true, on_false)
    # np.where branches on each element, which is ten times slower on an irregular predicate.
    otherwise = bits_of(on_false)
    chosen = (bits_of(on_true) ^ otherwise) * predicate
    chosen ^= otherwise
    return chosen.view(on_true.dtype)


def maximum(x: Any, y: Any) -> Any:
    """NaN wins, and +0 is above -0."""
    result = np.maximum(x, y)
    zero = result == 0
    return select(zero & (x == y), x + y, result) if any_of(zero) else result


def minimum(x: Any, y: Any) -> Any:
    result = np.minimum(x, y)
    zero = result == 0
    return select(zero & (x == y), -(-x - y), result) if any_of(zero) else result


def rectify(x: Any) -> Any:
    """The maximum with +0."""
    result = np.maximum(x, 0)
    result += 0
    return result


def sign(x: Any) -> Any:
    return np.copysign(np.sign(x), x)


def round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.copysign(np.abs(x - whole) >= 0.5, x)


def halves(x: Any) -> tuple[Any, Any]:
    """Two doubles that add up to x, each short enough for their products to be exact."""
    fraction, exponent = np.frexp(x)
    high = np.ldexp(np.rint(np.ldexp(fraction, 26)), exponent - 26)
    return high, x - high


def fused_multiply_add(x: Any, y: Any, z: Any) -> Any:
    """x * y + z with the product unrounded, to within the last bit."""
    if x.dtype != np.float64:
        return (x.astype(np.float64) * y + z).astype(x.dtype)
    (x_high, x_low), (y_high, y_low) = halves(x), halves(y)
    product = x * y
    total = product + z
    added = total - product
    lost = (x_high * y_high - product + x_high * y_low + x_low * y_high) + x_low * y_low
    lost = lost + ((product - (total - added)) + (z - added))
    return np.where(np.isfinite(lost) & (lost != 0), total + lost, total)


def rsqrt(x: Any) -> Any:
    return 1 / np.sqrt(x)


def logistic(x: Any) -> Any:
    decay = np.exp(-x)
    result = 1 / (1 + decay)
    # Just beyond where that overflows, the result is still subnormal.
    return (
        result
        if (decay.max(initial=0) if decay.ndim else decay) < np.inf
        else patched(result, decay == np.inf, np.exp, x)
    )


def erf(x: Any) -> Any:
    from scipy import special

    return special.erf(x)


def in_double(kernel: Kernel) -> Kernel:
    """Evaluates in f64 or c128, and rounds once. Libraries' functions in single precision lose several bits."""

    def doubled(*operands: Any) -> Any:
        dtype = operands[0].dtype
        double = np.promote_types(dtype, np.float64)
        return kernel(*(each.astype(double, copy=False) for each in operands)).astype(dtype, copy=False)

    return doubled


def patched(result: Any, where: Any, kernel: Kernel, *operands: Any) -> Any:
    """`result`, overwritten by a kernel that is evaluated only `where` it is wanted."""
    if not any_of(where):
        return result
    result = np.asarray(result)
    where = np.broadcast_to(where, result.shape)
    result[where] = kernel(*(np.broadcast_to(each, result.shape)[where] for each in operands))
    return result


def integer_divide(x: Any, y: Any) -> Any:
    """Rounds towards zero. Dividing by zero sets every bit."""
    return (x - np.fmod(x, y)) // y | -(y == 0).astype(x.dtype)


def divide_by_positive(x: Any, y: Any) -> Any:
    # numpy vectorises floor division by a scalar, but not fmod.
    return (x + (x >> 8 * x.dtype.itemsize - 1 & y - 1)) // y if x.dtype.kind == "i" else x // y


def integer_remainder(x: Any, y: Any) -> Any:
    return np.fmod(x, y) | x * (y == 0)


def remainder_by_positive(x: Any, y: Any) -> Any:
    return x - divide_by_positive(x, y) * y


def integer_power(base: Any, exponent: Any) -> Any:
    wrapped = np.power(bits_of(base), bits_of(exponent)).view(base.dtype)
    return wrapped * ((exponent >= 0) | (np.abs(base) == 1))


def multiply_high(bits: int) -> Kernel:
    def narrow(x: Any, y: Any) -> Any:
        wide = f"{x.dtype.kind}8"
        return (x.astype(wide) * y.astype(wide) >> bits).astype(x.dtype)

    def in_halves(x: Any, y: Any) -> Any:
        a, b = bits_of(x), bits_of(y)
        a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
        middle = a_high * b_low + (a_low * b_low >> 32)
        high = a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)
        return (high - b * (x < 0) - a * (y < 0)).view(x.dtype)

    return narrow if bits < 64 else in_halves


def _own_bits(x: Any, bits: int) -> Any:
    """As unsigned, without the sign extension that a sub-byte type gets in its compute type."""
    return bits_of(x) & (1 << bits) - 1 if bits < 8 else bits_of(x)


def shift_right_logical(bits: int) -> Kernel:
    return lambda x, count: (_own_bits(x, bits) >> bits_of(count)).view(x.dtype)


def shift_right_arithmetic(bits: int) -> Kernel:
    spare = -bits % 8
    return lambda x, count: (_signed(x << spare) >> spare >> _signed(count)).view(x.dtype)


def population_count(bits: int) -> Kernel:
    return lambda x: np.bitwise_count(_own_bits(x, bits)).astype(x.dtype)


def count_leading_zeros(bits: int) -> Kernel:
    def count(x: Any) -> Any:
        smeared = _own_bits(x, bits)
        for step in range((bits - 1).bit_length()):
            smeared = smeared | smeared >> (1 << step)
        return (bits - np.bitwise_count(smeared)).astype(x.dtype)

    return count


def total_order_key(x: Any) -> Any:
    """Signed integers that order like IEEE floats: -NaN, -inf, ..., -0, +0, ..., +inf, +NaN."""
    bits = _signed(x)
    width = 8 * bits.dtype.itemsize
    return bits ^ (bits >> width - 1 & (1 << width - 1) - 1)


def canonical(x: Any) -> Any:
    """Makes total order agree with `<`: one zero, and one NaN, which goes last."""
    return select(x != x, np.array(np.nan, x.dtype), x + 0)
