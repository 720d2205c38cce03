"""Complex functions in c128 that numpy lacks, or in which it loses digits, range or the sign of a zero."""

import decimal
from functools import cache
from typing import Any

import numpy as np

from xla_runner.interpreter.ops.scalar_math import halves, patched
from xla_runner.literals.types import make_complex

# Between this and its reciprocal, no step of a plain formula overflows or underflows.
_MODERATE = 2.0**500
# numpy takes a whole power below this by multiplying, which can overflow on the way.
_MULTIPLIED_BELOW = 100
# A piece of a constant has so few bits that its product with half of a double is exact.
_PIECE_BITS = 26
# Enough to leave 64 bits after the point in a product with the largest double.
_LN2_PIECES = 42


def _larger_part(z: Any) -> Any:
    return np.maximum(np.abs(z.real), np.abs(z.imag))


def _shifted(z: Any, exponent: Any) -> Any:
    return make_complex(np.ldexp(z.real, exponent), np.ldexp(z.imag, exponent))


def _normalised(z: Any) -> tuple[Any, Any]:
    """As `frexp`, for both parts at once."""
    exponent = np.frexp(_larger_part(z))[1]
    return _shifted(z, -exponent), exponent


def _times(z: Any, factor: Any) -> Any:
    """A part that is zero stays so, whatever the real factor."""
    return make_complex(*(np.where(part == 0, part, part * factor) for part in (z.real, z.imag)))


def _direction(z: Any) -> Any:
    """1, -1 or 0 for each part of an infinite number."""
    return make_complex(np.copysign(np.isinf(z.real), z.real), np.copysign(np.isinf(z.imag), z.imag))


def _extreme_quotient(x: Any, y: Any) -> Any:
    """Infinities are as in Annex G of the C standard."""
    (top, top_exponent), (bottom, bottom_exponent) = _normalised(x), _normalised(y)
    quotient = _shifted(top / bottom, top_exponent - bottom_exponent)
    for applies, product, factor in (
        (np.isinf(x) & np.isfinite(y) & (y != 0), _direction(x) * bottom.conj(), np.inf),
        (np.isfinite(x) & np.isinf(y), top * _direction(y).conj(), 0.0),
    ):
        quotient = np.where(applies, make_complex(product.real * factor, product.imag * factor), quotient)
    return quotient


def _is_moderate(z: Any) -> Any:
    size = np.abs(z)
    return (size < _MODERATE) & (size > 1 / _MODERATE)


def divide(x: Any, y: Any) -> Any:
    """In the type of its operands."""
    if x.dtype == np.complex64:
        quotient = np.divide(x, y, dtype=np.complex128)
        return patched(quotient, np.isnan(quotient), _extreme_quotient, x, y).astype(x.dtype)
    return patched(x / y, ~(_is_moderate(y) & (_is_moderate(x) | (x == 0))), _extreme_quotient, x, y)


def sign(z: Any) -> Any:
    near_one = _normalised(z)[0]
    modulus = np.abs(near_one)
    return np.where(modulus == 0, z, make_complex(near_one.real / modulus, near_one.imag / modulus))


def square(z: Any) -> Any:
    x, y = z.real, z.imag
    on_a_diagonal = (np.abs(x) == np.abs(y)) & np.isfinite(x)
    return make_complex(np.where(on_a_diagonal, 0, (x - y) * (x + y)), 2 * (x * y))


def rsqrt(z: Any) -> Any:
    root = np.sqrt(z)
    modulus = np.abs(root)
    result = make_complex(root.real / modulus / modulus, -root.imag / modulus / modulus)
    at_infinity = make_complex(np.zeros_like(modulus), np.copysign(0, -z.imag))
    return np.where(modulus == 0, complex(np.inf, np.nan), np.where(np.isinf(z), at_infinity, result))


def cbrt(z: Any) -> Any:
    thirds = np.frexp(_larger_part(z))[1] // 3
    modulus, angle = np.ldexp(np.cbrt(np.abs(_shifted(z, -3 * thirds))), thirds), np.angle(z) / 3
    return _times(make_complex(np.cos(angle), np.sin(angle)), modulus)


def log1p(z: Any) -> Any:
    x, y = z.real, z.imag
    near_zero = make_complex(0.5 * np.log1p(2 * x + y * y + x * x), np.arctan2(y, 1 + x))
    return np.where(np.abs(z) < 0.5, near_zero, np.log(make_complex(1 + x, y)))


def log2(z: Any) -> Any:
    return _times(np.log(z), np.log2(np.e))


def expm1(z: Any) -> Any:
    # numpy's own overflows early, and takes inf * sin(0) on the real axis.
    return patched(np.expm1(z), ~(np.abs(z.real) < 1), lambda far: np.exp(far) - 1, z)


@cache
def _pieces_of_ln2() -> list[int]:
    bits = _PIECE_BITS * _LN2_PIECES
    with decimal.localcontext(decimal.Context(prec=bits // 3)):
        digits = int(decimal.Decimal(2).ln() * 2**bits)
    return [digits >> shift & (1 << _PIECE_BITS) - 1 for shift in range(bits - _PIECE_BITS, -1, -_PIECE_BITS)]


def exp2(z: Any) -> Any:
    """The angle is a sum of exact products, since rounding a large one would lose whole turns."""
    turned, parts = np.ones_like(z), halves(z.imag / 2)
    magnitude = np.frexp(np.max(np.abs(z.imag), initial=1, where=np.isfinite(z.imag)))[1]
    for place, piece in enumerate(_pieces_of_ln2()[: magnitude // _PIECE_BITS + 4], 1):
        for part in parts:
            turned = turned * np.exp(1j * (np.ldexp(part, 1 - _PIECE_BITS * place) * piece))
    turned = np.where((z.real == -np.inf) & np.isnan(turned), 0, turned)
    turned = np.where(z.imag == 0, make_complex(np.ones_like(z.real), z.imag), turned)
    # In two steps, since a part may be finite where the modulus is not.
    root = np.exp2(z.real / 2)
    return _times(_times(turned, root), root)


def logistic(z: Any) -> Any:
    """In terms that neither overflow nor cancel beside the poles."""
    x, y = z.real, z.imag
    decay, rest, twice_squared_cosine = np.exp(-np.abs(x)), -np.expm1(-np.abs(x)), 2 * np.cos(y / 2) ** 2
    denominator = rest * rest + 2 * decay * twice_squared_cosine
    on_the_left = decay * np.where(decay < 0.5, decay + np.cos(y), twice_squared_cosine - rest)
    real = np.where(x < 0, on_the_left, rest + decay * twice_squared_cosine)
    return make_complex(real / denominator, decay * np.sin(y) / denominator)


def atan2(y: Any, x: Any) -> Any:
    """-i log((x + iy) / sqrt(x^2 + y^2)), which differs from atan(y / x) by half turns."""
    exponent = np.frexp(np.maximum(_larger_part(x), _larger_part(y)))[1]
    y, x = _shifted(y, -exponent), _shifted(x, -exponent)
    ahead, behind = make_complex(x.real - y.imag, x.imag + y.real), make_complex(x.real + y.imag, x.imag - y.real)
    root = np.sqrt(make_complex((ahead * behind).real, 2 * (x.real * x.imag + y.real * y.imag)))
    plain = -1j * np.log(divide(ahead, root))
    # The logarithm has too few digits where it is small.
    ratio = np.arctan(np.where(np.abs(y) > np.abs(x), -x / y, y / x))
    quarter_turns = np.rint((plain.real - ratio.real) / (np.pi / 2))
    # Beside the cut, only the ratio knows which side this is.
    quarter_turns = np.where(
        (np.abs(quarter_turns) == 2) & (ratio.real * quarter_turns > 0), -quarter_turns, quarter_turns
    )
    return np.where(np.abs(plain.imag) < 0.5, ratio + quarter_turns * (np.pi / 2), plain)


def _small_whole_power(base: Any, exponent: Any) -> Any:
    near_one, shift = _normalised(base)
    return _shifted(np.power(near_one, exponent), shift * exponent.real.astype(shift.dtype))


def power(base: Any, exponent: Any) -> Any:
    result = np.power(base, exponent)
    multiplied = (exponent == np.rint(exponent.real)) & (np.abs(exponent.real) < _MULTIPLIED_BELOW)
    result = patched(result, multiplied & ~_is_moderate(result), _small_whole_power, base, exponent)
    real_infinity = (base == np.inf) & (exponent.imag == 0) & (exponent.real == exponent.real)
    result = np.where(real_infinity, np.where(exponent.real > 0, base, 0), result)
    return np.where((base == 1) | (exponent == 0), 1, result)


def asin_acos_kernel(z: Any) -> Any:
    """The w for which asin(z) is atan2(z.real, w.real) + sign(z.imag) * w.imag * i."""
    below, above = np.sqrt(make_complex(1 - z.real, -z.imag)), np.sqrt(make_complex(1 + z.real, z.imag))
    return make_complex(below.real * above.real - below.imag * above.imag, np.abs(np.arcsin(z).imag))
