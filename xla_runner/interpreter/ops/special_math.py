"""Special functions of f64 arrays. They are scipy's, mended where it loses digits or takes too long."""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from xla_runner.interpreter.ops.scalar_math import patched

# Within this distance of its zeros at 1 and 2, lgamma is a Taylor series of so many terms.
_BESIDE_A_ZERO, _TAYLOR_TERMS = 0.25, 18


@cache
def _scipy() -> ModuleType:
    """It takes longer to import than a small check takes to run."""
    from scipy import special

    module: ModuleType = special
    return module


def erfc(x: Any) -> Any:
    return _scipy().erfc(x)


def erf_inv(x: Any) -> Any:
    return _scipy().erfinv(x)


def bessel_i1e(x: Any) -> Any:
    return _scipy().i1e(x)


def complex_bessel_i1e(z: Any) -> Any:
    return _scipy().ive(1, z)


@cache
def _taylor_of_lgamma_at_two() -> Any:
    """From the highest power down."""
    powers = np.arange(_TAYLOR_TERMS, 1, -1.0)
    return np.array([*((-1) ** powers * _scipy().zetac(powers) / powers), 1 - np.euler_gamma, 0])


def _lgamma_beside_a_zero(x: Any) -> Any:
    zero = np.rint(x)
    offset = x - zero
    return np.polyval(_taylor_of_lgamma_at_two(), offset) - np.log1p(offset) * (zero == 1)


def lgamma(x: Any) -> Any:
    # At -inf, C has +inf and scipy -inf.
    result = _scipy().gammaln(np.where(x == -np.inf, np.inf, x))
    distance = np.abs(np.abs(x - 1.5) - 0.5)
    return patched(result, distance < _BESIDE_A_ZERO, _lgamma_beside_a_zero, x)


def digamma(x: Any) -> Any:
    return _scipy().digamma(x)


def _zeta_of_negative_offset(power: Any, offset: Any) -> Any:
    """The terms on either side of zero are two series of positive offsets, less the end of the negative one."""
    series = _scipy().zeta
    is_even = power % 2 == 0
    to_the_right, to_the_left = offset - np.floor(offset), np.ceil(offset) - offset
    positive, negative, absent = series(power, to_the_right), series(power, to_the_left), series(power, 1 - offset)
    # Terms that overflow still cancel, or have the sign of the one nearest to zero.
    overflowed = np.where(to_the_right == to_the_left, 0, np.copysign(np.inf, to_the_left - to_the_right))
    difference = np.where(np.isinf(positive) & np.isinf(negative), overflowed, positive - negative)
    total = np.where(is_even, positive + (negative - absent), difference + absent)
    total = np.where(to_the_right == 0, np.where(is_even, np.inf, np.nan), total)
    return np.where(power == 1, np.inf, np.where(power % 1 == 0, total, np.nan))


def zeta(power: Any, offset: Any) -> Any:
    """Hurwitz's: the sum of (offset + k) ** -power. At a pole it is NaN, unless both sides agree."""
    # scipy would add the terms of a negative offset one by one.
    return patched(_scipy().zeta(power, np.abs(offset)), offset <= 0, _zeta_of_negative_offset, power, offset)


def _derivative_of_digamma(order: Any, x: Any) -> Any:
    sign = 2 * (order % 2) - 1
    return sign * _scipy().gamma(order + 1) * zeta(order + 1, x)


def polygamma(order: Any, x: Any) -> Any:
    result = np.full(np.broadcast(order, x).shape, np.nan)
    result = patched(result, order == 0, digamma, x)
    return patched(result, (order > 0) & (order % 1 == 0), _derivative_of_digamma, order, x)
