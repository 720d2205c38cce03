import numpy as np
import pytest

import xla_runner
from tests.helpers import array, assert_same
from tests.libraries.calls import WORKSPACE, assert_close, call, like, normal

PLAIN = {"lhs_contracting_dimensions": ["1"], "rhs_contracting_dimensions": ["0"]}
A, B, C, BIAS = normal(4, 6), normal(6, 4), normal(4, 4), normal(4)
ACTIVATIONS = {
    "RELU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "SILU": lambda x: x / (1 + np.exp(-x)),
}


def gemm(**fields):
    return {"gemm_backend_config": {"alpha_real": 1, "dot_dimension_numbers": PLAIN, **fields}}


@pytest.mark.parametrize(
    "epilogue",
    ["DEFAULT", "BIAS", "RELU", "BIAS_RELU", "GELU", "GELU_AUX", "BIAS_GELU", "BIAS_GELU_AUX", "SILU", "BIAS_SILU"],
)
def test_every_epilogue(epilogue):
    steps = epilogue.split("_")
    before = 0.5 * A @ B - 2 * C + BIAS * ("BIAS" in steps)
    activation = next((ACTIVATIONS[step] for step in steps if step in ACTIVATIONS), lambda x: x)
    expected = [activation(before), before] if "AUX" in steps else [activation(before)]
    operands = [A, B, C, BIAS] if "BIAS" in steps else [A, B, C]
    config = gemm(alpha_real=0.5, beta=-2, epilogue=epilogue)
    *found, _ = call("__cublas$lt$matmul", operands, [*map(like, expected), WORKSPACE], config)
    for each, wanted in zip(found, expected, strict=True):
        assert_close(each, wanted)


def test_the_bias_follows_the_layout_and_may_be_shorter_than_padded_columns():
    assert_close(
        call("__cublas$lt$matmul", [A, B, BIAS], "f32[4,4]{0,1}", gemm(epilogue="BIAS")), A @ B + BIAS[:, None]
    )
    padded = call("__cublas$lt$matmul", [A, B, BIAS[:3]], "f32[4,4]", gemm(epilogue="BIAS"))
    assert_close(padded[:, :3], (A @ B + BIAS)[:, :3])


def test_complex_and_integer_products():
    x, y = normal(2, 3, element="c64"), normal(3, 2, element="c64")
    assert_close(call("__cublas$gemm", [x, y], "c64[2,2]", gemm(alpha_real=2, alpha_imag=-1)), (2 - 1j) * x @ y)
    large = np.full((1, 2049), 127, np.int8)
    assert_same(call("__cublas$gemm", [large, large.T], "s32[1,1]", gemm()), array([[127 * 127 * 2049]], "s32"))


@pytest.mark.parametrize("older", [False, True])
def test_an_fp8_result_is_scaled_and_saturates_after_its_maximum_is_taken(older):
    x, y = array([[1, 2], [-4, 0.5]], "f8e4m3fn"), array([[1, 0], [0, 8]], "f8e4m3fn")
    two, four, one, scale = array([2, 4, 1, 16], "f32")
    bias = array([0, 4], "bf16")
    others = [one, scale, bias] if older else [bias, scale]
    config = gemm(epilogue="BIAS", damax_output=True)
    found = call("__cublas$lt$matmul$f8", [x, y, two, four, *others], ["f8e4m3fn[2,2]", "f32[]", WORKSPACE], config)
    # Before the scale, it is [[8, 132], [-32, 36]].
    assert_same(found[:2], (array([[128, 448], [-448, 448]], "f8e4m3fn"), array(132, "f32")))


def test_an_fp8_product_scales_its_operands_but_not_its_matrix_bias():
    x, y = array(A, "f8e4m3fn"), array(B, "f8e5m2")
    found, _ = call("__cublas$lt$matmul$f8", [x, y, C, *array([3, 0.5], "f32")], [like(C), WORKSPACE], gemm(beta=1))
    assert_close(found, 1.5 * x.astype(float) @ y.astype(float) + C)


def test_a_grouped_product():
    weights = normal(2, 6, 4)
    ragged = {
        "dot_dimension_numbers": {**PLAIN, "rhs_contracting_dimensions": ["1"]},
        "lhs_ragged_dimensions": ["0"],
        "rhs_group_dimensions": ["0"],
    }
    config = {"grouped_gemm_backend_config": {**gemm(epilogue="RELU"), "ragged_dot_dimension_numbers": ragged}}
    found, _ = call("__cublas$lt$groupedMatmul", [A, weights, array([1, 3], "s32")], [like(C), WORKSPACE], config)
    assert_close(found, np.maximum(np.concatenate([A[:1] @ weights[0], A[1:] @ weights[1]]), 0))


def test_block_scaled_products():
    x, y = normal(128, 128, element="f8e4m3fn"), normal(128, 128, element="f8e4m3fn", seed=1)
    scales = [array(2.0 ** np.rint(normal(128, 4, seed=seed)), "f8e8m0fnu") for seed in (0, 1)]
    left, right = (each.astype(float) * by.astype(float).repeat(32, 1) for each, by in zip((x, y), scales, strict=True))
    expected, from_jax = left @ right.T, {"scaled_dot_backend_config": {"dequantize_type": "F32"}}
    assert_close(call("__op$dequantize", [x, scales[0]], like(x)), left)
    assert_close(call("__op$block_scaled_dot", [x, y, *scales, np.float32(3)], like(x), from_jax), 3 * expected)
    config = gemm(dot_dimension_numbers={**PLAIN, "rhs_contracting_dimensions": ["1"]}, scale_mode=2)
    assert_close(call("__cublas$lt$matmul$mx", [x, y, *scales], [like(x), WORKSPACE], config)[0], expected)
    # Rows 0, 32, 64 and 96 come first, then rows 1, 33 and so on.
    tiled = [each[[row + 32 * group for row in range(32) for group in range(4)]] for each in scales]
    assert_close(call("__cudnn$blockScaledDot", [x, y, *tiled], [like(x), WORKSPACE])[0], expected)


def test_quantising_takes_each_blocks_largest_magnitude_to_the_largest_power_of_two():
    found = call("__op$quantize", [array([[1, -4, 512, 64]], "f32")], ["f8e4m3fn[1,4]", "f8e8m0fnu[1,2]"])
    assert_same(found, (array([[64, -256, 256, 32]], "f8e4m3fn"), array([[1 / 64, 2]], "f8e8m0fnu")))


def test_a_triangular_solve():
    a = C + 4 * np.eye(4, dtype=np.float32)
    config = {"left_side": True, "lower": True, "transpose_a": "TRANSPOSE", "unit_diagonal": False}
    assert_close(np.tril(a).T @ call("__cublas$triangularSolve", [a, A], [like(A), WORKSPACE], config)[0], A)


@pytest.mark.parametrize(
    ("operands", "config", "words"),
    [
        ([A, B], gemm(sparsity=2), "the config field sparsity"),
        ([A, B], gemm(epilogue="DRELU"), "epilogue = DRELU"),
        ([A, B], gemm(damax_output=True), "damax_output"),
        ([A, B], gemm(precision_config={"algorithm": "ALG_NEW"}), "ALG_NEW"),
        ([A, B, C], gemm(), "more operands"),
        ([A, B], gemm(beta=1), "lacks its matrix bias"),
        ([A, B], "alpha = 1", "not JSON"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(operands, config, words):
    with pytest.raises(xla_runner.RunnerError, match=words):
        call("__cublas$lt$matmul", operands, like(C), config)


def test_a_new_field_that_is_unset_asks_for_nothing():
    assert_close(call("__cublas$gemm", [A, B], like(C), gemm(sparsity=0, selected_algorithm="7")), A @ B)
