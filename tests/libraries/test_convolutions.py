import math

import numpy as np
import pytest

import xla_runner
from tests.helpers import array, assert_same
from tests.libraries.calls import WORKSPACE, assert_close, call, like, normal, slopes


def convolved(x, weights, stride=1, low=0, high=0, dilation=1, groups=1, reverses=False):
    """[batch, position, feature] and [output, tap, input], by the definition."""
    x = np.pad(x.astype(float), [(0, 0), (low, high), (0, 0)])
    outputs, taps, inputs = weights.shape
    positions = (x.shape[1] - (taps - 1) * dilation - 1) // stride + 1
    result = np.zeros((len(x), positions, outputs))
    for position, output, tap in np.ndindex(positions, outputs, taps):
        first = output // (outputs // groups) * inputs
        window = x[:, position * stride + tap * dilation, first : first + inputs]
        result[:, position, output] += window @ weights[output, -1 - tap if reverses else tap].astype(float)
    return result


def labels(stride=1, low=0, high=0, dilation=1, groups=1, reverses=False, taps=3):
    window = f"size={taps} stride={stride} pad={low}_{high} rhs_dilate={dilation} rhs_reversal={int(reverses)}"
    return f"window={{{window}}}, dim_labels=b0f_o0i->b0f, feature_group_count={groups}"


def config(**fields):
    return {"cudnn_conv_backend_config": {"conv_result_scale": 1, **fields}}


@pytest.mark.parametrize(
    "geometry",
    [{}, {"stride": 3, "low": 1, "high": 2}, {"dilation": 2, "stride": 2, "low": 5}, {"groups": 2, "reverses": True}],
    ids=str,
)
def test_forward_and_both_gradients(geometry):
    x, weights = normal(2, 8, 4), normal(6, 3, 4 // geometry.get("groups", 1))
    output = convolved(x, weights, **geometry)
    gradient = normal(*output.shape)
    for name, operands, expected in [
        ("Forward", [x, weights], output),
        ("BackwardInput", [gradient, weights], slopes(lambda each: convolved(each, weights, **geometry), x, gradient)),
        ("BackwardFilter", [x, gradient], slopes(lambda each: convolved(x, each, **geometry), weights, gradient)),
    ]:
        results = [like(expected), WORKSPACE]
        found, _ = call(f"__cudnn$conv{name}", operands, results, config(), labels(**geometry))
        assert_close(found, expected)


X, WEIGHTS, BIAS, SIDE = normal(2, 6, 4), normal(4, 3, 4), normal(4), normal(2, 4, 4)


def fused(operands, element="f32", **fields):
    results = [like(SIDE, element), WORKSPACE]
    return call("__cudnn$convBiasActivationForward", operands, results, config(**fields), labels())[0]


@pytest.mark.parametrize(
    ("mode", "activation"),
    [
        ("kNone", lambda x: x),
        ("kRelu", lambda x: np.maximum(x, 0)),
        ("2", lambda x: np.maximum(x, 0)),
        ("kRelu6", lambda x: np.clip(x, 0, 6)),
        ("kElu", lambda x: np.where(x > 0, x, np.expm1(x))),
        ("kLeakyRelu", lambda x: np.where(x > 0, x, x / 4)),
        ("kSigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("kTanh", np.tanh),
        ("kGeluExact", np.vectorize(lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2))))),
    ],
)
def test_bias_side_input_and_activation(mode, activation):
    fields = {"conv_result_scale": 2, "side_input_scale": -3, "activation_mode": mode, "leakyrelu_alpha": 0.25}
    expected = activation(2 * convolved(X, WEIGHTS) - 3 * SIDE + BIAS)
    assert_close(fused([X, WEIGHTS, BIAS, SIDE], **fields), expected)


def test_configs_as_people_write_them():
    text = 'activationMode: "kRelu", conv_result_scale: 2, algorithm: {"tuning_knobs": {"2": "0",}},'
    extra = labels() + ', backend_config="{' + text.replace('"', '\\"') + '}"'
    found, _ = call("__cudnn$convBiasActivationForward", [X, WEIGHTS, BIAS], [like(SIDE), WORKSPACE], extra=extra)
    assert_close(found, np.maximum(2 * convolved(X, WEIGHTS) + BIAS, 0))
    found, _ = call("__cudnn$convForward", [X, WEIGHTS], [like(SIDE), WORKSPACE], extra=labels())
    assert_close(found, convolved(X, WEIGHTS))


def test_an_integer_result_rounds_to_even_and_saturates():
    x, weights = array(X * 9, "s8"), array(WEIGHTS * 5, "s8")
    exact = convolved(x, weights) / 2 + [0, 0, 100, -100]
    assert exact.max() > 127 and exact.min() < -128 and (exact % 1).any()
    found = fused([x, weights, array([0, 0, 100, -100], "f32")], "s8", conv_result_scale=0.5)
    assert_same(found, array(np.clip(np.rint(exact), -128, 127), "s8"))


def test_vectorised_features():
    x, weights = array(normal(2, 6, 8) * 9, "s8"), array(normal(8, 3, 8) * 5, "s8")
    operands = [each.reshape(*each.shape[:2], 2, 4).transpose(0, 2, 1, 3) for each in (x, weights)]
    extra = "window={size=3}, dim_labels=bf0?_oi0?->bf0?"
    found, _ = call("__cudnn$convForward", operands, ["f32[2,2,4,4]", WORKSPACE], config(), extra)
    assert_close(found.transpose(0, 2, 1, 3).reshape(2, 4, 8), convolved(x, weights), 0)


def test_a_graph_of_steps_in_fp8():
    x, weights = array(X, "f8e4m3fn"), array(WEIGHTS, "f8e4m3fn")
    graph = "1:[f32]conv();2:[f32]scale(1);3:[f32]add(2);4:[f32]relu(3);6:[f32]amax(4);5:[f8e4m3fn]invscale(4);"
    operands, results = [x, weights, np.float32(2), SIDE, np.float32(1 / 64)], [like(SIDE, "f8e4m3fn"), "f32[]"]
    found, largest, _ = call(
        "__cudnn$convForwardGraph", operands, [*results, WORKSPACE], config(serialized_graph=graph), labels()
    )
    expected = np.maximum(2 * convolved(x, weights) + SIDE, 0)
    assert expected.max() * 64 > 448
    assert_close(largest, expected.max())
    assert_same(found, array(np.minimum(expected * 64, 448), "f8e4m3fn"))


@pytest.mark.parametrize("fields", [{"activation_mode": "kBandPass"}, {"reordered_int8_nchw_vect": True}], ids=str)
def test_what_is_not_understood_is_refused_by_name(fields):
    with pytest.raises(xla_runner.RunnerError, match=next(iter(fields))):
        fused([X, WEIGHTS, BIAS], **fields)


def test_layer_normalisation_and_its_gradient():
    def normalised(x, scale, bias):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.1) * scale + bias

    def norm(kind, operands, results):
        settings = {"cudnn_norm_backend_config": {"epsilon": 0.1, "kind": kind}}
        return call("__cudnn$norm", operands, [*results, WORKSPACE], settings)[:-1]

    x, gradient = normal(3, 5, 1, 1), normal(3, 5, 1, 1, seed=1)
    scale, bias = normal(1, 5, 1, 1), normal(1, 5, 1, 1, seed=1)
    assert_close(norm("LAYER_FWD_INFER", [x, scale, bias], [like(x)])[0], normalised(x, scale, bias))
    _, mean, factor = norm("LAYER_FWD_TRAIN", [x, scale, bias], [like(x), "f32[3,1,1,1]", "f32[3,1,1,1]"])
    found = norm("LAYER_BWD", [x, scale, gradient, mean, factor], [like(x), like(scale), like(bias)])
    assert_close(found[0], slopes(lambda each: normalised(each, scale, bias), x, gradient))
    assert_close(found[1], slopes(lambda each: normalised(x, each, bias), scale, gradient))
    assert_close(found[2], gradient.sum(0, keepdims=True))
