"""The gamma family in decimal arithmetic, for the few elements at which f64 has too few digits or too little range."""

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from xla_runner.interpreter import devices
from xla_runner.interpreter.graph import Kernel

# Beside a zero, 17 digits or a few more cancel, and 17 must be left.
_CONTEXT = decimal.Context(prec=42, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[])
# From this argument on, so many terms of an asymptotic series give all digits.
_ASYMPTOTIC_FROM, _TERMS = 30, 18


def _on_arrays(function: Callable[..., Decimal]) -> Kernel:
    def kernel(*operands: Any) -> Any:
        distinct, places = np.unique(np.stack(operands, 1), axis=0, return_inverse=True)
        results = []
        with decimal.localcontext(_CONTEXT):
            for row in distinct.tolist():
                devices.check_time()
                results.append(float(function(*map(Decimal, row))))
        return np.array(results)[places.ravel()]

    return kernel


@cache
def _bernoulli() -> list[tuple[int, Decimal]]:
    """The even indices from 2 on, each with its number."""
    numbers = [Fraction(1)]
    for n in range(1, 2 * _TERMS + 1):
        numbers.append(-sum((math.comb(n + 1, k) * each for k, each in enumerate(numbers)), Fraction()) / (n + 1))
    return [(n, Decimal(numbers[n].numerator) / numbers[n].denominator) for n in range(2, len(numbers), 2)]


def _stirling(x: Decimal) -> Decimal:
    """lgamma, but for a constant."""
    product = Decimal(1)
    while x < _ASYMPTOTIC_FROM:
        product, x = product * x, x + 1
    series = sum(number / (n * (n - 1) * x ** (n - 1)) for n, number in _bernoulli())
    return (x - Decimal("0.5")) * x.ln() - x + series - abs(product).ln()


@cache
def _stirling_at_one() -> Decimal:
    return _stirling(Decimal(1))


def _lgamma(x: Decimal) -> Decimal:
    """For an x that is not far below zero."""
    return _stirling(x) - _stirling_at_one()


def _digamma(x: Decimal) -> Decimal:
    if x < -_ASYMPTOTIC_FROM:
        fraction = x - math.floor(x)
        return _digamma(1 - x) + _digamma(fraction) - _digamma(1 - fraction)
    passed = Decimal(0)
    while x < _ASYMPTOTIC_FROM:
        passed, x = passed + 1 / x, x + 1
    return x.ln() - 1 / (2 * x) - sum(number / (n * x**n) for n, number in _bernoulli()) - passed


def _zeta(power: Decimal, offset: Decimal) -> Decimal:
    if offset < 0:
        fraction = offset - math.floor(offset)
        return _zeta(power, fraction) + (-1) ** power * (_zeta(power, 1 - fraction) - _zeta(power, 1 - offset))
    total = Decimal(0)
    while offset < power + _ASYMPTOTIC_FROM:
        term = offset**-power
        if total + term == total:
            return total
        total, offset = total + term, offset + 1
    # The rest is by Euler and Maclaurin.
    rest, factor = offset / (power - 1) + Decimal("0.5"), power / (2 * offset)
    for n, number in _bernoulli():
        rest += number * factor
        factor *= (power + n - 1) * (power + n) / ((n + 1) * (n + 2) * offset * offset)
    return total + rest * offset**-power


lgamma, digamma, zeta = _on_arrays(_lgamma), _on_arrays(_digamma), _on_arrays(_zeta)
gamma_times_zeta = _on_arrays(lambda power, offset: _lgamma(power).exp() * _zeta(power, offset))
