"""Special functions of f64 arrays. They are scipy's, mended where it loses digits or takes too long."""

from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from xla_runner.interpreter.ops.scalar_math import halves, patched

# Within this distance of its zeros at 1 and 2, lgamma is a Taylor series of so many terms.
_BESIDE_A_ZERO, _TAYLOR_TERMS = 0.25, 18
# Further down, no f64 is near enough to a pole to be near a zero.
_LGAMMA_HAS_ZEROS_FROM = -20
# A difference that is less than this share of its terms is worked out again with more digits. Such a share is the
# `cancelled` of the functions below. A narrower result can spare many more of f64's digits.
CANCELLED_FOR_F64, CANCELLED_FOR_F32 = 2.0**-6, 2.0**-22
# From here on, the rounding of x * x shows in scipy's erfc.
_ERFC_TAIL_FROM = 3.0
# From here on, three terms of the Bessel function's asymptotic series give all digits.
_BESSEL_FAR_FROM = 2e5
# After a huge first term scipy's zeta stops, however slowly the others fall.
_FIRST_TERM_APART_BELOW = 1e-6
# Closer to the ends of f64's range, the terms of a series overflow or underflow.
_SAFE = 1e280
# The natural logarithms of what surely rounds to zero, and to infinity.
_LOG_OF_ZERO, _LOG_OF_INFINITY = -750, 712


@cache
def _scipy() -> ModuleType:
    """It takes longer to import than a small check takes to run."""
    from scipy import special

    module: ModuleType = special
    return module


@cache
def _decimal() -> ModuleType:
    from xla_runner.interpreter.ops import decimal_math

    return decimal_math


def _tail_of_erfc(x: Any) -> Any:
    high, low = halves(x)
    return _scipy().erfcx(x) * np.exp(-low * (x + high)) * np.exp(-high * high)


def erfc(x: Any) -> Any:
    return patched(_scipy().erfc(x), (x > _ERFC_TAIL_FROM) & (x * x < -_LOG_OF_ZERO), _tail_of_erfc, x)


def erf_inv(x: Any) -> Any:
    return np.copysign(_scipy().erfinv(x), x)


def bessel_i1e(x: Any) -> Any:
    return np.copysign(_scipy().i1e(x), x)


def _far_bessel_i1e(z: Any) -> Any:
    side = np.copysign(1, z.real)
    z = z * side
    odd, even = 0.375 / z, 1 - (15 / 128) / z / z
    growing = np.exp(1j * z.imag) * (even - odd)
    fading = np.exp(-z.real) * np.exp(-z) * (even + odd) * np.copysign(1, z.imag)
    return side * (growing - 1j * fading) / (np.sqrt(z) * np.sqrt(2 * np.pi))


def complex_bessel_i1e(z: Any) -> Any:
    result = patched(_scipy().ive(1, z), np.abs(z) > _BESSEL_FAR_FROM, _far_bessel_i1e, z)
    return np.where(np.abs(z) < 1 / _BESSEL_FAR_FROM, z / 2 * (1 + z * z / 8) * np.exp(-np.abs(z.real)), result)


@cache
def _taylor_of_lgamma_at_two() -> Any:
    """From the highest power down."""
    powers = np.arange(_TAYLOR_TERMS, 1, -1.0)
    return np.array([*((-1) ** powers * _scipy().zetac(powers) / powers), 1 - np.euler_gamma, 0])


def _lgamma_beside_a_zero(x: Any) -> Any:
    zero = np.rint(x)
    offset = x - zero
    return np.polyval(_taylor_of_lgamma_at_two(), offset) - np.log1p(offset) * (zero == 1)


def lgamma(x: Any, cancelled: float) -> Any:
    # At -inf, C has +inf and scipy -inf.
    result = _scipy().gammaln(np.where(x == -np.inf, np.inf, x))
    distance = np.abs(np.abs(x - 1.5) - 0.5)
    result = patched(result, distance < _BESIDE_A_ZERO, _lgamma_beside_a_zero, x)
    result = patched(result, np.abs(x) < 1 / _SAFE, lambda tiny: -np.log(np.abs(tiny)), x)
    # Below zero it is a difference of terms of about the size of x.
    return patched(
        result,
        (np.abs(result) < -x * cancelled) & (x > _LGAMMA_HAS_ZEROS_FROM),
        lambda near: _decimal().lgamma(near),
        x,
    )


def _digamma_below_zero(x: Any, cancelled: float) -> Any:
    """By reflection. scipy multiplies by pi before it takes the distance to the nearest pole."""
    from_pole = x - np.rint(x)
    distance = np.abs(from_pole)
    cotangent = np.where(distance < 0.25, 1 / np.tan(np.pi * distance), np.tan(np.pi * (0.5 - distance)))
    mirrored = _scipy().digamma(1 - x)
    result = np.where(distance == 0, np.nan, mirrored - np.pi * np.copysign(cotangent, from_pole))
    return patched(result, np.abs(result) < np.maximum(mirrored, 1) * cancelled, _decimal().digamma, x)


def digamma(x: Any, cancelled: float) -> Any:
    return patched(_scipy().digamma(x), x < 0, partial(_digamma_below_zero, cancelled=cancelled), x)


def _with_first_term_apart(power: Any, offset: Any) -> Any:
    return offset**-power + _scipy().zeta(power, offset + 1)


def _series(power: Any, offset: Any, times_gamma: bool) -> Any:
    """The zeta function of a positive offset, times gamma(power) if that is asked for."""
    plain = _scipy().zeta(power, offset)
    plain = patched(plain, (offset < _FIRST_TERM_APART_BELOW) & (power > 1), _with_first_term_apart, power, offset)
    result = plain * _scipy().gamma(power) if times_gamma else plain

    def at_the_ends(power: Any, offset: Any) -> Any:
        log_size = np.log1p(offset / (power - 1)) - power * np.log(offset) + times_gamma * _scipy().gammaln(power)
        in_range = (log_size > _LOG_OF_ZERO) & (log_size < _LOG_OF_INFINITY)
        precise = _decimal().gamma_times_zeta if times_gamma else _decimal().zeta
        return patched(np.where(log_size > 0, np.inf, 0.0), in_range, precise, power, offset)

    is_defined = (power > 1) & (offset > 0) & np.isfinite(power + offset)
    result = patched(result, is_defined & ~((plain > 1 / _SAFE) & (result < _SAFE)), at_the_ends, power, offset)
    return np.where((np.maximum(power, offset) == np.inf) & (np.minimum(power, offset) > 1), 0, result)


def _series_from_below_zero(power: Any, offset: Any, cancelled: float, times_gamma: bool) -> Any:
    """The terms on either side of zero are two series of positive offsets, less the end of the negative one."""
    is_even = power % 2 == 0
    to_the_right, to_the_left = offset - np.floor(offset), np.ceil(offset) - offset
    positive, negative, absent = (_series(power, each, times_gamma) for each in (to_the_right, to_the_left, 1 - offset))
    # Terms that overflow still cancel, or have the sign of the one nearest to zero.
    overflowed = np.where(to_the_right == to_the_left, 0, np.copysign(np.inf, to_the_left - to_the_right))
    difference = np.where(np.isinf(positive) & np.isinf(negative), overflowed, positive - negative)
    total = np.where(np.isinf(positive + negative), np.inf, positive + (negative - absent))
    total = np.where(is_even, total, np.where(np.isinf(difference), difference, difference + absent))
    total = np.where(to_the_right == 0, np.where(is_even, np.inf, np.nan), total)
    total = np.where(power == 1, np.inf, np.where(power % 1 == 0, total, np.nan))
    # Terms that overflow may differ by less than the largest f64, if they are alike.
    may_fit = np.isinf(total) & ~is_even & (np.abs(to_the_right - to_the_left) * power < 4) & (power > 1)
    has_cancelled = (may_fit | (np.abs(total) < positive * cancelled)) & (to_the_right != to_the_left)
    return patched(total, has_cancelled, _decimal().gamma_times_zeta if times_gamma else _decimal().zeta, power, offset)


def zeta(power: Any, offset: Any, cancelled: float, times_gamma: bool = False) -> Any:
    """Hurwitz's: the sum of (offset + k) ** -power. At a pole it is NaN, unless both sides agree."""
    # scipy would add the terms of a negative offset one by one.
    from_below = partial(_series_from_below_zero, cancelled=cancelled, times_gamma=times_gamma)
    return patched(_series(power, np.abs(offset), times_gamma), offset <= 0, from_below, power, offset)


def _derivative_of_digamma(order: Any, x: Any, cancelled: float) -> Any:
    sign = 2 * (order % 2) - 1
    return sign * zeta(order + 1, x, cancelled, times_gamma=True)


def polygamma(order: Any, x: Any, cancelled: float) -> Any:
    result = np.full(np.broadcast(order, x).shape, np.nan)
    result = patched(result, order == 0, partial(digamma, cancelled=cancelled), x)
    return patched(
        result, (order > 0) & (order % 1 == 0), partial(_derivative_of_digamma, cancelled=cancelled), order, x
    )
