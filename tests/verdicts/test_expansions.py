"""A formula that loses some digits passes, and one that keeps none does not."""

import numpy as np
import pytest

import xla_runner
from tests import special_programs
from tests.function_calls import as_mlir, as_module, ordinary_operands
from tests.helpers import array, assert_passes, hlo
from tests.verdicts.judge import Judge, changed, with_element

LOSSY = {
    "f32": ["lgamma", "digamma", "polygamma", "zeta", "erf_inv", "erfc", "bessel_i1e", "sinh"],
    "f64": ["lgamma", "digamma", "zeta", "erf_inv"],
    "f16": ["lgamma"],
    "f8e4m3fn": ["asinh"],
    "c64": ["sine", "sinh", "exponential-minus-one", "atan2", "power", "logistic"],
}


@pytest.mark.parametrize(("element", "name"), [(element, name) for element, names in LOSSY.items() for name in names])
def test_xla_passes_at_ordinary_arguments_and_a_scale_does_not(element, name):
    operands = ordinary_operands(name, element, 500)
    result = xla_runner.compile(as_mlir(name, *operands)).run(*operands)
    judge = Judge(as_module(name, *operands), *operands)
    assert judge.passes(result)
    scale = {"f8e4m3fn": 2, "f16": 1.01, "f64": 1 + 1e-11}.get(element, 1 + 5e-5)
    with np.errstate(all="ignore"):
        assert judge.verdict(result * array(scale, element)) == "mismatch"


@pytest.mark.parametrize(
    ("name", "element", "operands", "wrong"),
    [
        ("zeta", "f64", [[2, 2], [3, -8.5]], 6.79),
        ("polygamma", "f32", [[1, 1], [3, -20.5]], -0.05),
        ("lgamma", "f32", [[3, 1.001]], 0),
        ("digamma", "f32", [[3, -1.9999]], 0),
        ("erf_inv", "f32", [[0.5, 1e-20]], 0),
        ("erfc", "f32", [[0.5, 8]], 0),
        ("sine", "c64", [[1, 1e-9j]], 0),
        ("atan2", "c64", [[1, 1e-9], [1, 1j + 1]], 1e-8),
    ],
)
def test_an_answer_with_no_correct_digit_is_a_mismatch(name, element, operands, wrong):
    operands = [array(each, element) for each in operands]
    judge = Judge(as_module(name, *operands), *operands)
    assert judge.verdict(with_element(judge.reference, 1, wrong)) == "mismatch"


@pytest.mark.parametrize("name", ["acos", "digamma"])
def test_iree_passes_at_ordinary_arguments(name):
    pytest.importorskip("iree.compiler")
    operands = ordinary_operands(name, "f32", 500)
    assert_passes(as_mlir(name, *operands), inputs=[operands], platform="iree")


def test_digamma_of_zero_is_an_infinity_or_nan():
    x = array([0, 1, 2], "f32")
    judge = Judge(as_module("digamma", x), x)
    verdicts = [judge.passes(with_element(judge.reference, 0, each)) for each in (-np.inf, np.nan, np.inf, 0)]
    assert verdicts == [True, True, False, False]


@pytest.mark.parametrize(
    ("accuracy", "passes"), [("", False), (", result_accuracy={tolerance={atol=0,rtol=0.001,ulps=0}}", True)]
)
def test_an_op_may_err_as_far_as_its_result_accuracy_says(accuracy, passes):
    judge = Judge(hlo(f"x = f32[200] parameter(0) y = f32[200] exponential(x){accuracy}"))
    assert judge.passes(changed(judge.reference, lambda y: y * (1 + 0.0009 * np.cos(np.arange(200))))) == passes
    assert not judge.passes(changed(judge.reference, lambda y: y * 1.02))


def test_a_saturated_tanh_hides_nothing_behind_it():
    module = hlo(
        """x = bf16[256] parameter(0) t = bf16[256] tanh(x) one = bf16[] constant(1) ones = bf16[256] broadcast(one), dimensions={}
        rest = bf16[256] subtract(ones, t) square = bf16[256] multiply(x, x) slope = bf16[256] multiply(rest, square)
        y = bf16[256] add(slope, ones)"""
    )
    judge = Judge(module, array(np.linspace(9, 15, 256), "bf16"))
    assert judge.passes(judge.on_xla())
    assert judge.verdict(with_element(judge.reference, 100, 1.1)) == "mismatch"


@pytest.mark.parametrize("name", ["poisson.pmf", "betaln", "random.normal"])
def test_jax_programs_that_are_built_on_expansions_pass(name):
    text, arguments = special_programs.lowered(name, np.float32)
    assert_passes(text, inputs=[arguments])


def test_an_infinite_weight_that_meets_only_padding_gives_nan_or_a_rounded_sum():
    module = hlo(
        """x = f32[1,2,2] parameter(0) k = f32[2,1,3] parameter(1)
        y = f32[1,1,1] convolution(x, k), window={size=3 pad=0_1}, dim_labels=bf0_io0->bf0"""
    )
    judge = Judge(
        module, array([[[0.9, 0.7], [0.3, 0.11]]], "f32"), array([[[0.7, -0.8, np.inf]], [[-0.2, 0.1, 1]]], "f32")
    )
    passes = [judge.passes(changed(judge.reference, lambda y, by=by: y + by)) for by in (3e-8, np.nan, 1e-4)]
    assert passes == [True, True, False]
