"""Faults just beyond the stated limits. These fail if a margin is doubled."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest

from tests import jax_programs, workloads
from tests.helpers import array, hlo
from tests.verdicts.judge import Judge, changed, rms, with_element
from xla_runner.rounding.precision import Hardware

TYPES = {"bf16": (jnp.bfloat16, 5e-3), "f16": (jnp.float16, 1e-3), "f32": (jnp.float32, 1e-5)}


@functools.cache
def model(name, element):
    lowered, arguments = jax_programs.lowered(getattr(workloads, name), TYPES[element][0])
    judge = Judge(lowered.as_text(), *arguments)
    return judge, judge.on_xla()


deep = pytest.mark.parametrize("name", ["residual_network", "plain_product"])
every_type = pytest.mark.parametrize("element", TYPES)


@deep
@every_type
def test_the_honest_result_passes_and_says_how_small_a_fault_it_would_catch(name, element):
    judge, honest = model(name, element)
    [output] = judge.outputs(honest)
    assert output.verdict in ("match", "rounding")
    assert 0 < output.sensitivity.scale < TYPES[element][1]
    assert 0 < output.sensitivity.element < 15 * rms(judge.reference.astype(float) - judge.exact)
    assert not judge.passes((judge.exact * (1 + 3 * output.sensitivity.scale)).astype(honest.dtype))


@deep
@every_type
@pytest.mark.parametrize(("sign", "words"), [(1, "too large throughout"), (-1, "too small throughout")])
def test_a_small_scale_is_caught_and_named(name, element, sign, words):
    judge, honest = model(name, element)
    assert words in judge.reason(changed(honest, lambda values: values * (1 + sign * TYPES[element][1])))


def test_a_scale_near_the_floor_is_caught():
    judge, _ = model("plain_product", "bf16")
    assert "% too large" in judge.reason((judge.exact * 1.0009).astype(judge.reference.dtype))


@deep
@every_type
def test_one_element_off_by_a_dozen_times_the_real_error_is_caught(name, element):
    judge, honest = model(name, element)
    sizes = np.abs(judge.exact)
    real = max(rms((each.astype(float) - judge.exact)[sizes > 0]) for each in (honest, judge.reference))
    index = np.unravel_index(np.argmin(np.abs(sizes - np.median(sizes[sizes > 0]))), sizes.shape)
    [output] = judge.outputs(with_element(honest, index, judge.exact[index] + (14 if element == "f32" else 10) * real))
    assert (output.verdict, output.mismatches, tuple(output.worst[0].index)) == ("mismatch", 1, index)


def test_three_times_the_rounding_error_throughout_is_caught():
    judge, honest = model("residual_network", "bf16")
    coarse = changed(honest, lambda values: judge.exact + 3 * (values - judge.exact) * (values != 0))
    assert "times the rounding error throughout" in judge.reason(coarse)


@pytest.mark.parametrize(
    ("index", "change", "words"),
    [
        (np.s_[..., 7], lambda values: values * 1.02, "2% too large in channel 7"),
        (np.s_[:, :, -1], lambda values: np.roll(values, 1, 1), "in position 17 of axis 2, at the edge"),
        (np.s_[1, 3, 4], lambda values: values * 0, "zero in row [1, 3, 4]"),
        (np.s_[...], np.negative, "of the wrong sign throughout"),
    ],
)
def test_the_report_says_where_the_fault_is(index, change, words):
    judge, honest = model("residual_network", "f16")
    assert words in judge.reason(with_element(honest, index, changed(honest[index], change)))


def test_a_small_offset_is_caught():
    judge, honest = model("plain_product", "f32")
    offset = rms(honest - judge.exact)
    assert "off by +" in judge.reason(changed(honest, lambda values: values + offset))


def product(element="f32", rows=100, extra=""):
    return hlo(
        f"""x = {element}[{rows},256] parameter(0) w = {element}[256,{rows}] parameter(1)
        y = f32[{rows},{rows}] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}{extra}"""
    )


def with_operands_cut(judge, dropped_bits):
    x, w = (
        (each.view(np.uint32) + (1 << dropped_bits - 1) >> dropped_bits << dropped_bits).view(np.float32)
        for each in judge.arguments[0]
    )
    return x @ w


@pytest.mark.parametrize(
    ("hardware", "extra", "tf32", "bf16"),
    [
        (Hardware.CPU, "", False, False),
        (Hardware.GPU, "", True, False),
        (Hardware.GPU, ", operand_precision={highest,highest}", False, False),
        (Hardware.TPU, "", True, True),
        (Hardware.TPU, ", operand_precision={high,high}", False, False),
        (Hardware.CPU, ", algorithm=dot_tf32_tf32_f32", True, False),
    ],
)
def test_declared_precision_widens_a_product_by_just_that_much(hardware, extra, tf32, bf16):
    judge = Judge(product(extra=extra), hardware=hardware)
    assert [judge.passes(with_operands_cut(judge, dropped)) for dropped in (13, 16)] == [tf32, bf16]


def test_tf32_on_a_cpu_is_named():
    judge = Judge(product())
    assert judge.reason(with_operands_cut(judge, 13)).startswith("as coarse as TF32")


def test_a_gpu_widens_nothing_but_its_products():
    judge = Judge(hlo("x = f32[999] parameter(0) y = f32[999] multiply(x, x)"), hardware=Hardware.GPU)
    assert not judge.passes(judge.reference.astype(np.float16).astype(np.float32))


@pytest.mark.parametrize(("precision", "passes"), [("DEFAULT", True), ("HIGHEST", False)])
def test_a_cublas_call_declares_its_precision_in_its_config(precision, passes):
    config = (
        '{"gemm_backend_config":{"alpha_real":1,"dot_dimension_numbers":{"lhs_contracting_dimensions":["1"],'
        f'"rhs_contracting_dimensions":["0"]}},"precision_config":{{"operand_precision":["{precision}","{precision}"]}}}}}}'
    )
    text = hlo(
        f"""x = f32[64,256] parameter(0) w = f32[256,64] parameter(1)
        y = f32[64,64] custom-call(x, w), custom_call_target="__cublas$gemm", backend_config={config}"""
    )
    judge = Judge(text, hardware=Hardware.GPU)
    assert judge.passes(with_operands_cut(judge, 13)) == passes


@pytest.mark.parametrize(("hardware", "passes"), [(Hardware.CPU, False), (Hardware.IREE, True)])
def test_a_product_accumulates_in_f32_unless_its_platform_says_otherwise(hardware, passes):
    judge = Judge(product("bf16", 40).replace("y = f32", "y = bf16"), hardware=hardware)
    x, w = judge.arguments[0]
    assert judge.passes(np.add.accumulate(x[:, :, None] * w, 1)[:, -1]) == passes


@pytest.mark.parametrize(("hardware", "passes"), [(Hardware.CPU, False), (Hardware.GPU, True)])
def test_fp8_products_may_accumulate_fast_on_a_gpu(hardware, passes):
    judge = Judge(
        product("f8e4m3fn", 40),
        *(
            array(np.random.default_rng(seed).normal(size=dims), "f8e4m3fn")
            for seed, dims in enumerate([(40, 256), (256, 40)])
        ),
        hardware=hardware,
    )
    x, w = (each.astype(np.float32) for each in judge.arguments[0])
    total = np.zeros((40, 40), np.float32)
    for start in range(0, 256, 32):
        total = ((total + x[:, start : start + 32] @ w[start : start + 32]).view(np.uint32) >> 10 << 10).view(
            np.float32
        )
    assert judge.passes(total) == passes


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_rounding_toward_zero_is_named(element):
    judge = Judge(
        hlo(f"x = {element}[5000] parameter(0) y = {element}[5000] parameter(1) r = {element}[5000] multiply(x, y)")
    )
    nearest = judge.reference
    bits = nearest.view(f"u{nearest.itemsize}") - (np.abs(nearest.astype(float)) > np.abs(judge.exact))
    assert judge.reason(bits.view(nearest.dtype)).startswith("rounds toward zero")


def test_a_scale_is_caught_in_a_gradient_whose_kinks_may_flip():
    judge, honest = model("relu_mlp_gradient", "f32")
    assert judge.passes(honest)
    assert "too large throughout" in judge.reason((changed(honest[0], lambda values: values * (1 + 1e-5)), *honest[1:]))


def test_an_f64_module_is_judged_by_samples():
    judge = Judge(product().replace("f32", "f64"))
    honest = judge.on_xla()
    assert judge.passes(honest)
    assert "too large throughout" in judge.reason(honest * (1 + 1e-14))


def chain_of_roundings(length):
    """Each element has the same normal error, made between 1 and 2 and then left beside a small value."""
    steps = " ".join(f"v{at + 1} = f32[{length}] multiply(v{at}, y)" for at in range(12))
    x, y = np.random.default_rng(0).uniform([[1.3], [1.001]], [[1.4], [1.01]], (2, length)).astype(np.float32)
    x[::2] *= -1
    parameters = " ".join(f"{name} = f32[{length}] parameter({at})" for at, name in enumerate(["v0", "y"]))
    judge = Judge(hlo(f"{parameters} {steps} r = f32[{length}] subtract(v12, v0)"), x, y)
    return judge, rms(judge.reference - judge.exact)


@pytest.mark.parametrize("length", [500, 20_000])
def test_one_element_nine_deviations_out_is_caught(length):
    judge, deviation = chain_of_roundings(length)
    assert not judge.passes(with_element(judge.reference, 7, judge.exact[7] + 9.5 * deviation))


def test_a_mean_of_a_twentieth_of_a_deviation_is_caught():
    judge, deviation = chain_of_roundings(400_000)
    assert not judge.passes(changed(judge.reference, lambda values: values + 0.055 * deviation))


@pytest.mark.parametrize("element", ["bf16", "f16"])
@pytest.mark.parametrize(("hardware", "passes"), [(Hardware.CPU, False), (Hardware.GPU, True)])
def test_only_a_gpu_may_round_the_terms_of_a_product_with_a_vector(element, hardware, passes):
    judge = Judge(
        hlo(
            f"a = {element}[256,512] parameter(0) b = {element}[512] parameter(1) "
            f"d = {element}[256] dot(a, b), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
        ),
        hardware=hardware,
    )
    matrix, vector = judge.arguments[0]
    result = (matrix * vector).astype(np.float32).sum(1).astype(matrix.dtype)
    assert judge.passes(result) == passes
    assert not judge.passes(changed(result, lambda values: values * 1.02))
