"""The reference's functions against mpmath, at points all over their domains."""

import math

import mpmath
import numpy as np
from mpmath import mp

from tests.function_calls import on_reference
from xla_runner.literals import types
from xla_runner.literals.types import make_complex


def _erf_inv(x):
    return mpmath.erfinv(x) if abs(x) <= 1 else mp.nan


def _erfc(x):
    # mpmath overflows on a huge argument.
    return mpmath.erfc(max(min(x, 100), -100))


def _lgamma(x):
    return mp.inf if x <= 0 and mpmath.isint(x) else mpmath.loggamma(x).real


def _digamma(x):
    if x > 0:
        return mpmath.digamma(x)
    return mp.nan if mpmath.isint(x) else mpmath.digamma(1 - x) - mp.pi * mpmath.cospi(x) / mpmath.sinpi(x)


def _zeta(power, offset):
    """By Euler and Maclaurin. mpmath's own is right to an absolute error only."""
    if offset <= 0 and mpmath.isint(offset):
        return mp.inf if power % 2 == 0 else mp.nan
    if offset < 0 and not mpmath.isint(power):
        return mp.nan
    if offset < 0:
        fraction = mpmath.frac(offset)
        sign = (-1) ** power
        return _zeta(power, fraction) + sign * _zeta(power, 1 - fraction) - sign * _zeta(power, 1 - offset)
    count = max(int(min(power, 200) + 30 - offset), 0) if offset < 1000 else 0
    start = offset + count
    total = mpmath.fsum((offset + k) ** -power for k in range(count))
    tail, factor = start / (power - 1) + 0.5, power / start
    for k in range(2, 40, 2):
        tail += mpmath.bernoulli(k) / mpmath.factorial(k) * factor
        factor *= (power + k - 1) * (power + k) / start**2
    return total + tail * start**-power


def _polygamma(order, x):
    return (-1) ** (order + 1) * mpmath.factorial(order) * _zeta(order + 1, x) if order else _digamma(x)


def _complex_atan2(y, x):
    return -1j * mpmath.log((x + 1j * y) / mpmath.sqrt(x * x + y * y))


def _asin_acos_kernel(z):
    return mp.mpc((mpmath.sqrt(1 - z) * mpmath.sqrt(1 + z)).real, abs(mpmath.asin(z).imag))


_BOTH = {
    **{
        name: getattr(mpmath, name)
        for name in ["sqrt", "log", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]
    },
    "exponential": mpmath.exp,
    "exponential-minus-one": mpmath.expm1,
    "exp2": lambda x: mpmath.exp(x * mp.ln2),
    "log2": lambda x: mpmath.log(x) / mp.ln2,
    "log-plus-one": lambda x: mpmath.log(1 + x),
    "logistic": lambda x: 1 / (1 + mpmath.exp(-x)),
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "sine": mpmath.sin,
    "cosine": mpmath.cos,
    "bessel_i1e": lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x.real)),
}
REAL = {
    **_BOTH,
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "erf": mpmath.erf,
    "erfc": _erfc,
    "erf_inv": _erf_inv,
    "lgamma": _lgamma,
    "digamma": _digamma,
    "atan2": mpmath.atan2,
    "power": lambda x, y: x**y if x > 0 or mpmath.isint(y) else mp.nan,
    "zeta": _zeta,
    "polygamma": _polygamma,
}
COMPLEX = {
    **_BOTH,
    "abs": abs,
    "sign": lambda z: z / abs(z),
    "cbrt": mpmath.cbrt,
    "square": lambda z: z * z,
    "_asin_acos_kernel": _asin_acos_kernel,
    "divide": lambda x, y: x / y,
    "atan2": _complex_atan2,
    "power": lambda x, y: mpmath.exp(y * mpmath.log(x)),
}
BINARY = ("atan2", "power", "zeta", "polygamma", "divide")
_ZEROS_OF_LGAMMA = [1, 2, -2.4570247382208006, -2.7476826467274127, -3.14358088834998, -3.955294284858598]
_ZEROS_OF_DIGAMMA = [1.4616321449683622, -0.5040830082644554, -1.5734984731623904, -2.6107208684441447]
_POLES = [-1, -2, -3, -10, -171]


def _landmarks(name, part):
    """Zeros, poles, branch points, and where results leave the type's range."""
    if name in ("lgamma", "digamma"):
        return [*(_ZEROS_OF_LGAMMA if name == "lgamma" else _ZEROS_OF_DIGAMMA), *_POLES]
    ends = np.log([part.highest, float(part.finfo.smallest_normal), float(part.finfo.smallest_subnormal)])
    sizes = [1, 2, 0.5, *(np.pi / 2 * np.array([1, 2, 3, 4, 101, 1e4])), *np.abs(ends), *np.sqrt(np.abs(ends))]
    return [*sizes, *np.negative(sizes)]


def _reals(generator, name, part, count):
    """A quarter each: of any size, ordinary, smallish or largish, and at any distance from a landmark."""
    finfo, signs = part.finfo, generator.choice([-1, 1], count)
    anywhere = signs * 2.0 ** generator.uniform(finfo.minexp - finfo.nmant, finfo.maxexp - 1e-6, count)
    nearness = signs * 2.0 ** -generator.uniform(1, finfo.nmant + 3, count)
    beside = generator.choice(_landmarks(name, part), count) * (1 + nearness)
    kinds = [anywhere, generator.normal(0, 3, count), signs * 2.0 ** generator.uniform(-12, 8, count), beside]
    return np.choose(generator.integers(0, len(kinds), count), kinds).astype(part.dtype)


def _complexes(generator, name, part, count):
    """Some lie on an axis, which may be a branch cut; others on a curve along which a part of some result is zero."""
    x, y = (_reals(generator, name, part, count) for _ in "xy")
    zero = np.copysign(np.zeros_like(x), generator.normal(size=count).astype(x.dtype))
    angle = generator.choice([-3, 3], count) * 2.0 ** -generator.exponential(5, count)
    circle, level = np.exp(1j * angle), -np.log(np.abs(np.cos(angle))) + 1j * angle
    kinds = [make_complex(x, y)] * 6 + [make_complex(x, zero), make_complex(zero, y), make_complex(x, x)]
    kinds += [circle, np.expm1(1j * angle), level]
    return np.choose(generator.integers(0, len(kinds), count), kinds).astype(make_complex(x, y).dtype)


def points(name, element, count, seed=0):
    generator, part = np.random.default_rng(seed), element.component
    draw = _complexes if element.kind == "complex" else _reals
    first, second = (draw(generator, name, part, count) for _ in range(2))
    if name in ("zeta", "polygamma"):
        whole = np.floor(2.0 ** generator.uniform(0, 8, count))
        any_power = np.where(generator.random(count) < 0.5, whole + 1, 1 + 2.0 ** generator.uniform(-20, 8, count))
        first = (any_power if name == "zeta" else whole - 1).astype(part.dtype)
        second[::8] = generator.integers(-40, 0, len(second[::8])) + 0.5 + second[::8] % 2.0**-10
    elif name == "power" and element.kind == "complex":
        # With a larger exponent, the phase has more digits than any float.
        second = np.where(np.abs(second) < 2**12, second, generator.integers(-9, 10, count)).astype(second.dtype)
    elif name == "power":
        second[::4] = np.rint(second[::4])
    if name in BINARY:
        usable = (first != 0) & (second != 0)
        if name == "atan2" and element.kind == "complex":
            # With a zero in each operand, the limit depends on which is approached first.
            usable &= (first.real != 0) & (first.imag != 0) | (second.real != 0) & (second.imag != 0)
            # Beyond this, the distance from the cut is no f64.
            parts = np.abs([first.real, first.imag, second.real, second.imag]).astype(float)
            usable &= ((parts == 0) | (parts > parts.max(0) * 1e-150)).all(0)
        return [first[usable], second[usable]]
    return [first[first != 0]]


def _number(value, tiny):
    if isinstance(value, complex):
        return mp.mpc(_number(value.real, tiny), _number(value.imag, tiny))
    return mp.mpf(value) if value else math.copysign(1, value) * tiny


def _parts(function, values, element, tiny):
    """The result's real and imaginary parts, with `tiny` in place of each zero."""
    numbers = [_number(each, tiny) for each in values]
    exponents = [abs(mpmath.mag(part)) for each in numbers for part in (each.real, each.imag) if part]
    # A small part of a complex result may be the difference of two large numbers.
    extra = max(exponents) * {"c64": 3, "c128": 1}.get(element.name, function in _NEEDS_ALL_DIGITS)
    with mp.workprec(160 + extra):
        result = function(*numbers)
    if element.kind == "float" and result.imag:
        return mp.nan, mp.zero
    return result.real, result.imag


_NEEDS_ALL_DIGITS = [REAL[name] for name in ("log-plus-one", "exp2", "bessel_i1e", "zeta", "polygamma")]


def exact(name, element, values):
    """Both parts, as mpmath's numbers or as floats. At a zero, it is the limit from the side of its sign."""
    function = (COMPLEX if element.kind == "complex" else REAL)[name]
    tiny = mp.ldexp(1, -4 * element.finfo.maxexp if element.bits == 64 else -1200)
    near = _parts(function, values, element, tiny)
    has_zero = any(
        part == 0 for each in values for part in ((each.real, each.imag) if element.kind == "complex" else [each])
    )
    if not has_zero:
        return near
    limits = []
    for first, second in zip(near, _parts(function, values, element, tiny**2), strict=True):
        sign = -1 if second < 0 else 1
        vanishes, grows = abs(second) < abs(first) / 1.5, abs(second) > max(abs(first) * 1.5, 1)
        limits.append(sign * 0.0 if vanishes else sign * math.inf if grows else second)
    return limits


def _units(found, wanted, size, part):
    """The error in units of the last place of `size`. Infinity is one unit beyond the largest number."""
    if mpmath.isnan(wanted) or math.isnan(found):
        return 0.0 if mpmath.isnan(wanted) and math.isnan(found) else math.inf
    finfo = part.finfo
    beyond = mp.ldexp(1, finfo.maxexp)
    found, wanted = (max(min(mp.mpf(each), beyond), -beyond) for each in (found, wanted))
    exponent = mpmath.frexp(min(max(size, float(finfo.smallest_normal)), part.highest))[1]
    return float(mp.ldexp(abs(found - wanted), finfo.nmant + 1 - exponent))


# Their parts have zeros along curves, where a small part keeps only the digits that the modulus gives it.
BY_MODULUS = ("atan2", "bessel_i1e", "exponential-minus-one", "power")


def errors(name, element_name, count, seed=0):
    """The points, and the reference's error at each in units of the last place: of each part, or of the modulus."""
    element = types.BY_NAME[element_name]
    by_modulus = element_name == "c128" or (element_name == "c64" and name in BY_MODULUS)
    operands = points(name, element, count, seed)
    results = on_reference(name, *operands).tolist()
    found = []
    with mp.workprec(160):
        for result, *values in zip(results, *(each.tolist() for each in operands), strict=True):
            wanted = exact(name, element, values)
            sizes = [abs(each) for each in wanted]
            sizes = [max(sizes)] * 2 if by_modulus else sizes
            pairs = zip((result.real, result.imag), wanted, sizes, strict=True)
            units = max(_units(mine, theirs, size, element.component) for mine, theirs, size in pairs)
            wrong_zero = (
                not by_modulus
                and len(values) == 1
                and any(
                    isinstance(theirs, float)
                    and mine == theirs == 0
                    and math.copysign(1, mine) != math.copysign(1, theirs)
                    for mine, theirs in zip((result.real, result.imag), wanted, strict=True)
                )
            )
            if (name, element_name) == ("power", "c128"):
                units /= float(1 + abs(values[1] * mpmath.log(values[0])))
            found.append(math.inf if wrong_zero else units)
    return operands, np.array(found)


def errors_against_f64(name, count):
    """Those of f32, whose common functions have kernels of their own."""
    operands = points(name, types.F32, count)
    found, wanted = on_reference(name, *operands), on_reference(name, *(each.astype(float) for each in operands))
    rounded = wanted.astype(np.float32)
    same = (found == rounded) | (np.isnan(found) & np.isnan(rounded))
    return np.where(same, 0, np.abs(found - wanted) / np.spacing(np.abs(rounded)))


# As docs/operations.md has them.
_F64_BOUNDS = {
    "erfc": 16,
    "bessel_i1e": 16,
    "erf_inv": 8,
    "lgamma": 256,
    "digamma": 256,
    "zeta": 1024,
    "polygamma": 1024,
}


def bound(name, element_name):
    if element_name == "c128":
        return 256 if name == "bessel_i1e" else 16
    return _F64_BOUNDS.get(name, 4) if element_name == "f64" else 4
