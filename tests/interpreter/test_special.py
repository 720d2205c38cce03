"""CHLO's functions, which reach the reference as custom calls."""

import math

import numpy as np
import pytest

from tests.helpers import array, assert_same, evaluate, hlo, shape
from xla_runner.errors import RunnerError
from xla_runner.hlo import loading
from xla_runner.interpreter.ops import subcomputations
from xla_runner.literals import types

INF, NAN = np.inf, np.nan
FLOATS = [each.name for each in types.ARRAY_TYPES if each.kind == "float"]


def chlo(name, element, *operands, result=None):
    dims = np.shape(operands[0])
    lines = [f"x{at} = {shape(element, dims)} parameter({at})" for at in range(len(operands))]
    names = ", ".join(f"x{at}" for at in range(len(operands)))
    lines.append(f'y = {shape(result or element, dims)} custom-call({names}), custom_call_target="chlo.{name}"')
    return evaluate(hlo("\n".join(lines)), *(array(each, element) for each in operands))


@pytest.mark.parametrize("element", ["bf16", "f16", "f32", "f64"])
@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("atan", [[1, -0.0, -INF]], [math.pi / 4, -0.0, -math.pi / 2]),
        ("bessel_i1e", [[-1, 0, INF]], [-0.20791041534970845, 0, 0]),
        ("digamma", [[1, 0.0, -0.0, -2, INF]], [-np.euler_gamma, -INF, INF, NAN, INF]),
        ("erf_inv", [[0.5, -1, 1, 2]], [0.4769362762044699, -INF, INF, NAN]),
        ("erfc", [[1, -INF, INF]], [math.erfc(1), 2, 0]),
        ("lgamma", [[1, 2, 0.5, -3, -INF]], [0, 0, math.log(math.pi) / 2, INF, INF]),
        ("polygamma", [[0, 1, 1, 0.5, -1], [1, 1, -2, 1, 1]], [-np.euler_gamma, math.pi**2 / 6, INF, NAN, NAN]),
        ("square", [[-3, -0.0]], [9, 0]),
        ("zeta", [[2, 2, 1, 0.5], [1, -9.5, 3, 3]], [math.pi**2 / 6, 9.769687445030232, INF, NAN]),
        ("zeta", [[2, 3, 2.5], [-4, -4, -0.5]], [INF, NAN, NAN]),
    ],
)
def test_values(name, operands, expected, element):
    result = chlo(name, element, *operands).astype(float)
    np.testing.assert_allclose(result, expected, rtol=2 * types.BY_NAME[element].eps)
    np.testing.assert_array_equal(chlo(name, element, *(each[0] for each in operands)).astype(float), result[0])


def test_zeta_of_a_huge_negative_offset_adds_no_terms_one_by_one():
    np.testing.assert_allclose(chlo("zeta", "f64", [2], [0.5 - 2.0**50]), math.pi**2, rtol=1e-14)


@pytest.mark.parametrize("element", FLOATS)
def test_next_after_visits_neighbours(element):
    kind = types.BY_NAME[element]
    bits = np.arange(min(2**kind.bits, 256), dtype=f"u{kind.dtype.itemsize}") + (1 << kind.bits - 2) * (kind.bits > 8)
    values = bits.view(kind.dtype).astype(float)
    ladder = np.unique(values[np.isfinite(values)])
    np.testing.assert_array_equal(
        chlo("next_after", element, ladder[:-1], ladder[-1] + 0 * ladder[1:]).astype(float), ladder[1:]
    )
    np.testing.assert_array_equal(
        chlo("next_after", element, ladder[1:], ladder[0] + 0 * ladder[1:]).astype(float), ladder[:-1]
    )


@pytest.mark.parametrize("element", ["f8e5m2", "bf16", "f16", "f32", "f64"])
def test_next_after_at_the_ends(element):
    finfo = types.BY_NAME[element].finfo
    least, most = float(finfo.smallest_subnormal), float(finfo.max)
    result = chlo("next_after", element, [0.0, 0.0, -least, INF, most, 1, NAN], [-0.0, -1, 1, 0, INF, NAN, 1])
    assert_same(result, array([-0.0, -least, -0.0, most, INF, NAN, NAN], element))


def test_complex_functions():
    z = np.array([3 + 4j, -0.5 - 0.25j])
    assert_same(chlo("square", "c64", z), array(z * z, "c64"))
    assert_same(chlo("conj", "c64", z), array(z.conj(), "c64"))
    np.testing.assert_allclose(np.tan(chlo("atan", "c128", z)), z, rtol=1e-14)
    w = chlo("_asin_acos_kernel", "c128", z)
    np.testing.assert_allclose(np.arctan2(z.real, w.real) + 1j * np.sign(z.imag) * w.imag, np.arcsin(z), rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "expected"), [("is_inf", [1, 1, 0]), ("is_pos_inf", [1, 0, 0]), ("is_neg_inf", [0, 1, 0])]
)
def test_infinities(name, expected):
    assert_same(chlo(name, "bf16", [INF, -INF, NAN], result="pred"), array(expected, "pred"))


@pytest.mark.parametrize(("name", "element", "count"), [("lgamma", "c64", 1), ("erfc", "s32", 1), ("zeta", "f32", 1)])
def test_misuse_is_refused(name, element, count):
    with pytest.raises(RunnerError, match=f"not defined on {element}|number of operands"):
        chlo(name, element, *[[1]] * count)


def test_a_reducer_with_a_function_runs_on_whole_arrays():
    step = """step { a = f32[] parameter(0) b = f32[] parameter(1)
      g = f32[] custom-call(b), custom_call_target="chlo.lgamma" r = f32[] add(a, g) }"""
    reduce = hlo(
        "x = f32[2,2] parameter(0) z = f32[] constant(0) y = f32[2] reduce(x, z), dimensions={1}, to_apply=step", step
    )
    mapped = hlo("x = f32[2,2] parameter(0) y = f32[2,2] map(x, x), dimensions={0,1}, to_apply=step", step)
    x = array([[3, 4], [1, 5]], "f32")
    np.testing.assert_allclose(evaluate(reduce, x), np.log([12, 24]), rtol=1e-6)
    np.testing.assert_allclose(evaluate(mapped, x), x + np.log([[2, 6], [1, 24]]), rtol=1e-6)
    module = loading.load(reduce)
    assert subcomputations.is_elementwise(module, module.proto.computations[0])
