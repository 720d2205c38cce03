"""Arrays here are [batch, token, head, feature]. They are in f32, so that the least slip shows."""

import json

import numpy as np
import pytest

import xla_runner
from tests.helpers import array, evaluate, hlo
from tests.libraries.calls import WORKSPACE, assert_close, call, like, module, normal, slopes
from tests.verdicts.judge import Judge, changed
from xla_runner.interpreter.libraries import attention
from xla_runner.rounding.precision import Hardware

SCALE = 0.7
Q, K, V, GRADIENT = normal(2, 4, 4, 2), normal(2, 6, 2, 2), normal(2, 6, 2, 2, seed=1), normal(2, 4, 4, 2, seed=1)
ROW, COLUMN = np.ogrid[:4, :6]
LENGTHS = array([3, 4], "s32"), array([6, 2], "s32")
PADDING = (LENGTHS[0][:, None, None] > ROW) & (LENGTHS[1][:, None, None] > COLUMN)
# Row 0 holds two sequences with a gap between them, and row 1 holds one.
PACKED_LENGTHS = array([1, 2, 3, 0], "s32"), array([2, 3, 5, 0], "s32")
PACKED_STARTS = array([0, 2, 4, 8, 8], "s32"), array([0, 3, 7, 12, 12], "s32")
PACKING = np.zeros((2, 4, 6), bool)
PACKING[0, :1, :2] = PACKING[0, 2:, 3:] = PACKING[1, :3, 1:] = True


def attended(query, key, value, bias=0, sink=-np.inf, *, visible=True, modify=lambda scores: scores):
    """The output and the softmax's denominators, by the definition."""
    key, value = (each.astype(float).repeat(query.shape[2] // each.shape[2], 2) for each in (key, value))
    weights = np.exp(modify(SCALE * np.einsum("bqhd,bkhd->bhqk", query.astype(float), key)) + bias)
    weights *= np.broadcast_to(visible, weights[:, 0].shape)[:, None]
    total = weights.sum(-1, keepdims=True) + np.exp(sink)
    total[total == 0] = 1
    return np.einsum("bhqk,bkhd->bqhd", weights / total, value), total[..., 0]


def gradients(inputs, visible):
    def along(at):
        return lambda each: attended(*inputs[:at], each, *inputs[at + 1 :], visible=visible)[0]

    return [slopes(along(at), each, GRADIENT) for at, each in enumerate(inputs)]


def by_head(x):
    return x.swapaxes(1, 2)


def cudnn_config(heads_first=False, **fields):
    head, token = ("1", "2") if heads_first else ("2", "1")

    def numbers(summed):
        return {
            **{f"{side}_batch_dimensions": ["0", head] for side in ("lhs", "rhs")},
            **{f"{side}_contracting_dimensions": [summed] for side in ("lhs", "rhs")},
        }

    products = {"bmm1": "3", "bmm2_grad_gemm2": "3"}
    products |= dict.fromkeys(["bmm2", "bmm1_grad_gemm1", "bmm1_grad_gemm2", "bmm2_grad_gemm1"], token)
    dots = {f"{name}_dot_dimension_numbers": numbers(summed) for name, summed in products.items()}
    return {"cudnn_fmha_backend_config": {"fmha_scale": SCALE, "max_seg_per_batch": 1, **dots, **fields}}


# JAX counts offsets in elements.
OFFSETS = [np.append(starts, 0).astype(np.int32) * size for starts, size in zip(PACKED_STARTS, (8, 4), strict=True)]
CUDNN_CASES = {
    "plain": ({}, [], [], True),
    "heads first": ({"heads_first": True, "mask_type": "CAUSAL"}, [], [], COLUMN <= ROW),
    "window": ({"mask_type": "CAUSAL", "sliding_window_length": 2}, [], [], (COLUMN <= ROW) & (COLUMN > ROW - 2)),
    "padding": ({"mask_type": "PADDING"}, [], LENGTHS, PADDING),
    "shared bias": ({"mask_type": "PADDING_CAUSAL"}, [normal(1, 4, 4, 6)], LENGTHS, PADDING & (COLUMN <= ROW)),
    "bias of all heads": ({}, [normal(2, 1, 4, 6)], [], True),
    "packed": ({"max_seg_per_batch": 2}, [], [*PACKED_LENGTHS, *OFFSETS], PACKING),
}


@pytest.mark.parametrize("case", CUDNN_CASES)
def test_cudnn(case, monkeypatch):
    fields, bias, sequences, visible = CUDNN_CASES[case]
    config, laid_out = cudnn_config(**fields), by_head if "heads_first" in fields else np.asarray
    target = "__cudnn$fmhaScaleBiasSoftmax" if bias else "__cudnn$fmhaSoftmax"
    inputs, rows = [laid_out(each) for each in (Q, K, V)], 2 * fields.get("max_seg_per_batch", 1)
    expected, totals = attended(Q, K, V, *bias, visible=visible)
    of_query, of_key, of_value, *of_bias = gradients([Q, K, V, *bias], visible)
    wanted = [by_head(of_query), by_head(of_key), by_head(of_value), *of_bias]
    monkeypatch.setattr(attention, "_FEWEST_QUERIES", 2)
    # All at once, a key head at a time, and two queries at a time.
    for tile in (1000, 48, 12):
        monkeypatch.setattr(attention, "_TILE", tile)
        results = [like(by_head(Q)), f"f32[{rows},4,4]", WORKSPACE]
        output, statistics, _ = call(target, [*inputs, *bias, *sequences], results, config)
        assert_close(output, by_head(expected))
        if case == "packed":
            assert_close(statistics[1, :, :2], np.log(totals[0, :, 2:]))
        else:
            assert_close(statistics, np.log(totals))
        operands = [*inputs, statistics, laid_out(GRADIENT), *bias, laid_out(by_head(output)), *sequences]
        *found, _ = call(target + "Backward", operands, [*map(like, wanted), WORKSPACE], config)
        for each, right in zip(found, wanted, strict=True):
            assert_close(each, right)


def test_a_function_of_the_scores():
    scores, config = "f32[2,4,4,6]", json.dumps(cudnn_config(mask_type="CAUSAL"))
    text = hlo(
        f"""q = {like(Q)} parameter(0) k = {like(K)} parameter(1) v = {like(V)} parameter(2)
        g = {like(Q)} parameter(3) gains = {scores} parameter(4)
        forward = ({like(Q)}, f32[2,4,4], u8[0]) custom-call(q, k, v, gains), custom_call_target="__cudnn$fmhaSoftmax",
          called_computations={{wave}}, backend_config={config}
        by_head = get-tuple-element(forward), index=0
        statistics = get-tuple-element(forward), index=1
        output = {like(Q)} transpose(by_head), dimensions={{0,2,1,3}}
        backward = ({like(Q)}, f32[2,2,6,2], f32[2,2,6,2], u8[0]) custom-call(q, k, v, statistics, g, output, gains),
          custom_call_target="__cudnn$fmhaSoftmaxBackward", called_computations={{slope}}, backend_config={config}
        both = tuple(output, backward)""",
        f"wave {{ x = {scores} parameter(0) gains = {scores} parameter(1) s = sine(x) y = multiply(s, gains) }}",
        f"""slope {{ g = {scores} parameter(0) x = {scores} parameter(1) gains = {scores} parameter(2)
        c = cosine(x) d = multiply(c, gains) y = multiply(d, g) }}""",
    )
    gains = normal(2, 4, 4, 6)

    def expected(query):
        return attended(query, K, V, visible=COLUMN <= ROW, modify=lambda each: np.sin(each) * gains)[0]

    output, (of_query, *_) = evaluate(text, Q, K, V, GRADIENT, gains)
    assert_close(output, expected(Q))
    assert_close(by_head(of_query), slopes(expected, Q, GRADIENT))


def test_paged_keys_and_values():
    order = np.array([4, 0, 5, 2, 1, 3])
    pages = [each.reshape(6, 2, 2, 2)[np.argsort(order)] for each in (K, V)]
    table = order.astype(np.int32).reshape(2, 1, 3, 1)
    config = cudnn_config(is_paged_attention=True)
    found, _ = call("__cudnn$fmhaSoftmax", [Q, *pages, *LENGTHS, table, table], [like(by_head(Q)), WORKSPACE], config)
    assert_close(found, by_head(attended(Q, K, V, visible=PADDING)[0]))


@pytest.mark.parametrize("fields", [{"dropout_rate": 0.1}, {"mask_type": "ALIBI"}, {"soft_cap": 30}], ids=str)
def test_cudnn_refuses_by_name(fields):
    with pytest.raises(xla_runner.RunnerError, match=next(iter(fields))):
        call("__cudnn$fmhaSoftmax", [Q, K, V], [like(by_head(Q)), WORKSPACE], cudnn_config(**fields))


def test_an_honest_bf16_result_passes_and_small_faults_do_not():
    inputs = [normal(1, 64, 4, 32, element="bf16", seed=seed) for seed in range(3)]
    text = module("__cudnn$fmhaSoftmax", inputs, ["bf16[1,4,64,32]", WORKSPACE], cudnn_config(mask_type="CAUSAL"))
    judge = Judge(text, *inputs, hardware=Hardware.GPU)

    def result(visible):
        return array(by_head(attended(*inputs, visible=visible)[0]), "bf16")

    causal, workspace = np.tri(64, dtype=bool), np.full(16, 9, np.uint8)
    assert judge.passes((result(causal), workspace))
    assert not judge.passes((changed(result(causal), lambda values: values * 1.005), workspace))
    # The last eight queries do not see their own keys.
    causal[range(56, 64), range(56, 64)] = False
    assert not judge.passes((result(causal), workspace))


def engine_config(**fields):
    sizes = {"input_batch": 2, "q_max_seqlen": 4, "kv_max_seqlen": 6, "attn_heads": 4, "num_gqa_groups": 2}
    usual = {"qk_head_dim": 2, "v_head_dim": 2, "qkv_layout": 9, "mask_type": 0, "bias_type": 0}
    fields = {**sizes, **usual, "scaling_factor": SCALE, "is_training": "true", **fields}
    return ", ".join(f"{name} = {value}" for name, value in fields.items())


def cumulative(lengths):
    return [np.cumsum([0, *each], dtype=np.int32) for each in lengths]


NOTHING, STATE = np.zeros(0, np.float32), np.zeros((2, 4), np.uint32)
DIAGONAL_FROM_THE_END = ROW + (LENGTHS[1] - LENGTHS[0])[:, None, None]
ENGINE_CASES = {
    "lengths are ignored without padding": ({"mask_type": 2}, COLUMN <= ROW),
    "stacked keys and values": ({"qkv_layout": 7, "mask_type": 3}, PADDING & (COLUMN <= ROW)),
    "window": ({"window_size_left": 1, "window_size_right": 2}, (COLUMN >= ROW - 1) & (COLUMN <= ROW + 2)),
    "from the end": ({"mask_type": 5}, PADDING & (COLUMN <= DIAGONAL_FROM_THE_END)),
    "bias": ({"bias_type": 2, "bias_batch": 1, "bias_heads": 4}, True),
    "sink": ({"softmax_type": 2, "bias_type": 2, "bias_batch": 1, "bias_heads": 4, "mask_type": 1}, PADDING),
    "packed": ({"qkv_layout": 14, "mask_type": 1, "max_segments_per_seq": 2}, PACKING),
}


@pytest.mark.parametrize("case", ENGINE_CASES)
def test_transformer_engine(case):
    fields, visible = ENGINE_CASES[case]
    config, is_packed = engine_config(**fields), case == "packed"
    extras = [normal(1, 4, 4, 6), normal(1, 4, 1, 1)][: ("bias_type" in fields) + ("softmax_type" in fields)]

    def as_passed(query, key, value, bias=NOTHING, *sink):
        stacks = [np.stack([key, value], 2), NOTHING] if fields.get("qkv_layout") == 7 else [key, value]
        return [query, *stacks, bias, *sink]

    inputs = as_passed(Q, K, V, *extras)
    sequences = [*cumulative(PACKED_LENGTHS), *PACKED_STARTS] if is_packed else [*cumulative(LENGTHS), NOTHING, NOTHING]
    expected, totals = attended(Q, K, V, *extras, visible=visible)
    logarithms = np.log(by_head(totals) if is_packed else totals)[..., None]
    results = [like(Q), like(logarithms), "u32[2,4]", WORKSPACE]
    output, statistics, *_ = call("te_fused_attn_forward_ffi", [*inputs, STATE[0], *sequences], results, config)
    assert_close(output, expected)
    assert_close(statistics, logarithms)
    wanted = as_passed(*gradients([Q, K, V, *extras], visible))
    operands = [*inputs, statistics, STATE, output, GRADIENT, *sequences]
    *found, _ = call("te_fused_attn_backward_ffi", operands, [*map(like, wanted), WORKSPACE], config)
    for each, right in zip(found, wanted, strict=True):
        if right.size:
            assert_close(each, right)


def engine_forward(stacks, results=("f32[2,4,4,2]", "f32[2,4,4,1]"), **fields):
    operands = [*stacks, NOTHING, STATE[0], *cumulative(LENGTHS), NOTHING, NOTHING]
    return call("te_fused_attn_forward_ffi", operands, [*results, "u32[2,4]", WORKSPACE], engine_config(**fields))[0]


def test_transformer_engine_with_all_three_stacked():
    stack = normal(2, 4, 3, 4, 2)
    found = engine_forward([stack, NOTHING, NOTHING], qkv_layout=5, kv_max_seqlen=4, num_gqa_groups=4)
    assert_close(found, attended(*np.moveaxis(stack, 2, 0))[0])


@pytest.mark.parametrize("fields", [{"dropout_probability": 0.5}, {"bias_type": 1}, {"qkv_layout": 4}], ids=str)
def test_transformer_engine_refuses_by_name(fields):
    with pytest.raises(xla_runner.RunnerError, match=next(iter(fields))):
        engine_forward([Q, K, V], **fields)
