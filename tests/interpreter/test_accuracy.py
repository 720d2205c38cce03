"""The reference's functions over their whole domains."""

import cmath
import itertools
import math

import numpy as np
import pytest

from tests import precise
from tests.function_calls import on_reference
from tests.helpers import array, assert_same
from xla_runner.literals import types

INF, NAN = np.inf, np.nan
POINTS = {"f32": 100, "f64": 100, "c64": 60, "c128": 25}


@pytest.mark.parametrize(
    ("name", "element"),
    [*itertools.product(precise.REAL, ["f32", "f64"]), *itertools.product(precise.COMPLEX, ["c64", "c128"])],
)
def test_within_its_bound_of_mpmath(name, element):
    with np.errstate(all="ignore"):
        operands, errors = precise.errors(name, element, POINTS[element])
    assert len(errors) > POINTS[element] / 4
    assert errors.max() <= precise.bound(name, element), [each[errors.argmax()] for each in operands]


@pytest.mark.parametrize("name", sorted(precise.REAL.keys() - {"zeta", "polygamma"}))
def test_f32_is_near_f64_at_many_more_points(name):
    with np.errstate(all="ignore"):
        assert precise.errors_against_f64(name, 20_000).max() <= 4


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("zeta", [1.0004, 2e-16]),
        ("zeta", [39.0, -23.5]),
        ("polygamma", [150.0, -17.499468698898127]),
        ("polygamma", [200.0, 90.0]),
    ],
)
def test_series_whose_terms_mislead(name, operands):
    with precise.mp.workprec(160):
        expected = float(precise.exact(name, types.F64, operands)[0])
    assert on_reference(name, *operands) == pytest.approx(expected, rel=1e-13, abs=0)


HALF_PI = math.pi / 2
# At -infinity, -0, +0 and +infinity.
ENDS = {
    **dict.fromkeys(["sine", "tan", "asin", "atanh", "erf_inv"], (NAN, -0.0, 0, NAN)),
    **dict.fromkeys(["sinh", "asinh", "cbrt"], (-INF, -0.0, 0, INF)),
    **dict.fromkeys(["tanh", "erf"], (-1, -0.0, 0, 1)),
    **dict.fromkeys(["exponential", "exp2"], (0, 1, 1, INF)),
    **dict.fromkeys(["log", "log2"], (NAN, -INF, -INF, INF)),
    **dict.fromkeys(["sqrt", "log-plus-one"], (NAN, -0.0, 0, INF)),
    "rsqrt": (NAN, -INF, INF, 0),
    "exponential-minus-one": (-1, -0.0, 0, INF),
    "logistic": (0, 0.5, 0.5, 1),
    "cosine": (NAN, 1, 1, NAN),
    "cosh": (INF, 1, 1, INF),
    "acos": (NAN, HALF_PI, HALF_PI, NAN),
    "acosh": (NAN, NAN, NAN, INF),
    "atan": (-HALF_PI, -0.0, 0, HALF_PI),
    "erfc": (2, 1, 1, 0),
    "bessel_i1e": (-0.0, -0.0, 0, 0),
    "lgamma": (INF, INF, INF, INF),
    "digamma": (NAN, INF, -INF, INF),
}


@pytest.mark.parametrize("element", ["bf16", "f32", "f64"])
def test_real_functions_at_zeros_and_infinities(element):
    for name in precise.REAL.keys() - precise.BINARY:
        found = on_reference(name, array([-INF, -0.0, 0, INF, NAN], element))
        assert_same(found, array([*ENDS[name], NAN], element))


_IN_CMATH = {
    **{name: getattr(cmath, name) for name in precise.COMPLEX.keys() & set(dir(cmath))},
    **{"exponential": cmath.exp, "sine": cmath.sin, "cosine": cmath.cos},
    "exponential-minus-one": lambda z: cmath.exp(z) - 1,
    "exp2": lambda z: cmath.exp(complex(z.real * math.log(2), z.imag * math.log(2))),
    "log-plus-one": lambda z: cmath.log(complex(1 + z.real, z.imag)),
}


@pytest.mark.parametrize("name", sorted(_IN_CMATH))
def test_complex_functions_at_zeros_and_infinities(name):
    compared = 0
    for parts in itertools.product([-INF, -2, -0.0, 0.0, 2, INF], repeat=2):
        try:
            expected = _IN_CMATH[name](complex(*parts))
        except ValueError:
            continue
        # Where C leaves the signs open, the result is a zero of an infinite angle.
        signs_are_open = name.startswith(("exp", "tan")) and math.isinf(parts[0]) and math.isinf(parts[1])
        found = on_reference(name, np.complex64(complex(*parts)))
        for mine, theirs in ((found.real, expected.real), (found.imag, expected.imag)):
            assert mine == pytest.approx(theirs, rel=1e-6, nan_ok=True), parts
            assert (
                theirs != 0
                or signs_are_open
                or name == "exponential-minus-one"
                or np.signbit(mine) == np.signbit(theirs)
            ), parts
        compared += 1
    assert compared >= 24


@pytest.mark.parametrize("element", ["c64", "c128"])
def test_complex_division_with_infinities(element):
    big = float(np.finfo(array(0, element).dtype).max)
    cases = [
        (1 + 1j, complex(INF, INF), 0),
        (complex(big, big), complex(-INF, NAN), 0),
        (complex(INF, INF), 1j, complex(INF, -INF)),
        (complex(INF, NAN), 2 + 1j, complex(INF, -INF)),
        (1 - 1j, 0, complex(INF, -INF)),
        (complex(big, big), complex(big, big), 1),
        (complex(INF, 0), complex(INF, 0), complex(NAN, NAN)),
    ]
    x, y, expected = (array(each, element) for each in zip(*cases, strict=True))
    found = on_reference("divide", x, y)
    np.testing.assert_array_equal([found.real, found.imag], [expected.real, expected.imag])


@pytest.mark.parametrize("name", sorted({*precise.COMPLEX, *precise.REAL}))
def test_a_scalar_gives_what_an_array_gives(name):
    for element in ["f64"] * (name in precise.REAL) + ["c128"] * (name in precise.COMPLEX):
        with np.errstate(all="ignore"):
            operands = precise.points(name, types.BY_NAME[element], 8)
        whole = on_reference(name, *operands)
        alone = [on_reference(name, *each) for each in zip(*operands, strict=True)]
        np.testing.assert_allclose(alone, whole, rtol=1e-14)
