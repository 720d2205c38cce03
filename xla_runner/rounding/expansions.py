"""The error of functions that compilers expand into formulas which lose more than a few units in the last place.

Each has a radius, from the result and the operands, that follows from where its usual formula cancels or magnifies
a rounding. It comes on top of the error of any approximation. `make bench ONLY=expansions` measures XLA's own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from xla_runner.literals.types import F32, ElementType
from xla_runner.proto.xla_data_pb2 import ResultAccuracy
from xla_runner.rounding import noise
from xla_runner.rounding.sample import Sample

# From an op's result and its operands to the largest error of each element.
Radius: TypeAlias = Callable[..., Any]

# Lanczos's formula adds terms of about this size, even where the sum is zero.
_LANCZOS_TERMS = 8
# In units of the last place: a series or a long polynomial, whose roundings add up.
_SERIES = 6
# A formula that cancels may lose all but this share of its result. With more, no digit would be left.
_ONE_DIGIT = 2.0**-5
# The zeta function takes so many terms one by one, and the rest from an asymptotic series of this degree.
_ZETA_TERMS, _ZETA_DEGREE = 9, 25
# A sum is off by so many of its terms when those that are subnormal are flushed.
_FLUSHED_TERMS = 32
# The error of a formula is smooth, so elements share this part of it.
_LEAN = 0.5


def _special() -> Any:
    from scipy import special

    return special


def _lgamma(working: ElementType, y: Any, x: Any) -> Any:
    reflected = np.abs(_special().gammaln(1 + np.abs(x))) * (x < 0.5)
    return working.eps * (_LANCZOS_TERMS + 2 * np.abs(y) + 2 * reflected)


def _digamma(working: ElementType, y: Any, x: Any) -> Any:
    return working.eps * (_LANCZOS_TERMS / 2 + np.abs(y) + 2 * np.log1p(np.abs(x)))


def _zeta(working: ElementType, y: Any, power: Any, offset: Any, factor: Any = 1.0) -> Any:
    """`factor` is one that `y` has been multiplied by."""
    # Below zero, the terms of an odd power cancel.
    nearest_term = np.where(offset < 0, np.abs(offset - np.rint(offset)) ** -power, 0)
    rounding = working.eps * (_SERIES * np.abs(y) + 2 * _SERIES * nearest_term * factor)
    start = np.maximum(offset + _ZETA_TERMS, 0)
    log_of_rest = _special().gammaln(power + _ZETA_DEGREE) - _special().gammaln(power) - power * np.log(start)
    left_out = 2 * factor * np.exp(log_of_rest - _ZETA_DEGREE * np.log(2 * np.pi * start))
    flushed = _FLUSHED_TERMS * float(working.finfo.smallest_normal) * factor
    return rounding + np.fmin(left_out, _ONE_DIGIT * np.abs(y)) + flushed


def _polygamma(working: ElementType, y: Any, order: Any, x: Any) -> Any:
    """The factorial is the exponential of an lgamma."""
    log_factorial = _special().gammaln(order + 1)
    of_series = _zeta(working, y, order + 1, x, np.exp(log_factorial))
    of_factorial = np.abs(y) * _lgamma(working, log_factorial, order + 1)
    return np.where(order == 0, _digamma(working, y, x), of_series + of_factorial)


def _erf_inv(working: ElementType, y: Any, x: Any) -> Any:
    """It starts from 1 - x * x, and rounds the product first."""
    lost = np.minimum((1 - np.abs(x)) ** 2, working.eps * x * x / 2)
    return _SERIES * working.eps * np.abs(y) + lost * np.exp(y * y) / np.maximum(2 * np.abs(x), working.eps)


def _erfc(working: ElementType, y: Any, x: Any) -> Any:
    """It has a factor exp(-x * x), and rounds the product first."""
    return working.eps * y * (_SERIES / 2 + np.maximum(x, 0) ** 2 / 2)


def _series(working: ElementType, y: Any, x: Any) -> Any:
    return _SERIES * working.eps * np.abs(y)


def _halved_exponential(working: ElementType, y: Any, x: Any) -> Any:
    """It halves by adding log(1/2) to the exponent."""
    return working.eps * np.abs(y) * np.abs(x.real) / 2


def _shifted_logarithm(working: ElementType, y: Any, x: Any) -> Any:
    """For a large x it is log(x) + log(2), a sum that rounds the same way throughout a binade."""
    return working.eps * np.abs(y) * (np.abs(x) > np.sqrt(working.highest)) / 2


def _step_by_step(working: ElementType, y: Any, x: Any) -> Any:
    return working.eps * np.abs(y) / 2


def _cancelling(working: ElementType, y: Any, *_: Any, terms: Any = 1) -> Any:
    """A difference of terms near 1, or the logarithm of a ratio near 1."""
    return np.minimum(2 * working.eps * terms, _ONE_DIGIT * np.abs(y))


def _complex_sinh(working: ElementType, y: Any, x: Any) -> Any:
    return _cancelling(working, y) + _halved_exponential(working, y, x)


def _complex_logistic(working: ElementType, y: Any, x: Any) -> Any:
    return _cancelling(working, y, terms=np.abs(y) ** 2)


def _complex_atan2(working: ElementType, angle: Any, y: Any, x: Any) -> Any:
    return _cancelling(working, angle, terms=(np.abs(x) ** 2 + np.abs(y) ** 2) / np.abs(x * x + y * y))


def _complex_power(working: ElementType, y: Any, base: Any, exponent: Any) -> Any:
    return _cancelling(working, y, terms=np.abs(y * exponent) * (1 + np.abs(np.log(base))) / 2)


def _exp2(working: ElementType, y: Any, x: Any) -> Any:
    """It is exp(x * log(2))."""
    return _cancelling(working, y, terms=np.abs(y * x) / 4)


_REAL: dict[str, Radius] = {
    "acosh": _shifted_logarithm,
    "asinh": _shifted_logarithm,
    "bessel_i1e": _series,
    "cosh": _halved_exponential,
    "digamma": _digamma,
    "erf_inv": _erf_inv,
    "erfc": _erfc,
    "exp2": _exp2,
    "lgamma": _lgamma,
    "polygamma": _polygamma,
    "sinh": _halved_exponential,
    "zeta": _zeta,
}
_COMPLEX: dict[str, Radius] = {
    **dict.fromkeys(("cosine", "exponential-minus-one", "sine"), _cancelling),
    "atan2": _complex_atan2,
    "cosh": _complex_sinh,
    "exp2": _exp2,
    "logistic": _complex_logistic,
    "power": _complex_power,
    "sinh": _complex_sinh,
}
# Each step of their formulas is rounded to the declared type, however narrow.
_NEVER_WIDENED = ("acos", "acosh", "asin", "asinh", "atanh")


def radius_of(function: str, element: ElementType) -> Radius | None:
    if element.bits < 16 and function in _NEVER_WIDENED:
        return partial(_step_by_step, element)
    radius = (_COMPLEX if element.kind == "complex" else _REAL).get(function)
    working = element.component if element.bits >= 32 or function in _NEVER_WIDENED else F32
    return partial(radius, working) if radius else None


def radius_of_tolerance(tolerance: ResultAccuracy.Tolerance, element: ElementType) -> Radius:
    """What an op's `result_accuracy` allows."""
    absolute, relative = tolerance.atol, max(tolerance.rtol, tolerance.ulps * element.eps)
    return lambda y, *_: np.maximum(absolute, relative * np.abs(y))


def perturbed(sample: Sample, values: Any, radius: Any, site: int) -> Any:
    radius = np.where(np.isfinite(radius), radius, 0)
    # Some samples lean toward one side, and others toward or away from zero.
    direction = np.sign(values) if sample.fraction(site, purpose=2) < 0.5 else 1
    lean = _LEAN * sample.amplitude * (2 * sample.fraction(site, purpose=3) - 1)
    error = noise.jitter(sample, values, radius) + lean * radius * direction
    return np.where(np.isfinite(error) & (error != 0), values + error, values)


def undefined_at_zero(sample: Sample, values: Any, x: Any, site: int) -> Any:
    """At its pole, digamma is the infinity that the zero's sign chooses, or NaN as at its other poles."""
    return np.where((x == 0) & np.isinf(values) & bool(sample.landing and sample.coin(site)), np.nan, values)
