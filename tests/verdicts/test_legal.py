"""What is legal passes, and the nearest thing to it that is not legal does not."""

import jax.numpy as jnp
import numpy as np
import pytest

import xla_runner
from tests import jax_programs, workloads
from tests.helpers import array, binary, hlo
from tests.verdicts.judge import Judge, changed, with_element

random = np.random.default_rng


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize(
    "name",
    [
        "biased_attention_gradient",
        "constant_chains",
        "cross_products",
        "cumulative_sums",
        "pooling",
        "routed_experts",
        "segment_statistics",
        "variance_by_moments",
    ],
)
def test_xla_raises_no_alarm(name, dtype):
    lowered, arguments = jax_programs.lowered(getattr(workloads, name), dtype)
    assert xla_runner.check(lowered.as_text(), inputs=[arguments]).verdict in ("match", "rounding")


def total(element, length, rows=3):
    return hlo(
        f"x = {element}[{rows},{length}] parameter(0) z = {element}[] constant(0) r = {element}[{rows}] reduce(x, z), dimensions={{1}}, to_apply=add",
        binary("add", element),
    )


def in_order(terms):
    return np.add.accumulate(terms, -1)[..., -1]


ORDERS = {
    "in order": in_order,
    "backwards": lambda terms: in_order(terms[..., ::-1]),
    "lanes": lambda terms: in_order(in_order(terms.reshape(*terms.shape[:-1], -1, 8).swapaxes(-1, -2))),
    "blocks": lambda terms: in_order(in_order(terms.reshape(*terms.shape[:-1], -1, 96))),
}
TERMS = {
    "equal": lambda length: np.full((3, length), [[0.1], [0.7], [1.3]]),
    "positive": lambda length: random(0).uniform(0, 1, (3, length)),
    "sorted": lambda length: np.sort(random(0).normal(size=(3, length))),
    "signed": lambda length: random(0).normal(size=(3, length)),
}


@pytest.mark.parametrize(("element", "length"), [("f32", 96 * 500), ("f16", 96 * 2), ("bf16", 96)])
@pytest.mark.parametrize("kind", TERMS)
def test_a_sum_may_be_taken_in_any_usual_order(element, length, kind):
    terms = array(TERMS[kind](length), element)
    judge = Judge(total(element, length), terms)
    assert {name for name, order in ORDERS.items() if judge.verdict(order(terms)) == "mismatch"} == set()


@pytest.mark.parametrize("kind", TERMS)
def test_so_may_that_of_a_dot(kind):
    x = array(TERMS[kind](96 * 100), "f32")
    w = np.full((96 * 100, 2), 0.3, np.float32)
    judge = Judge(
        hlo(
            "x = f32[3,9600] parameter(0) w = f32[9600,2] parameter(1) r = f32[3,2] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        ),
        x,
        w,
    )
    assert {name for name, order in ORDERS.items() if not judge.passes(order(x[:, None] * w.T))} == set()
    assert not judge.passes(judge.reference + np.float32(2e-3) * np.abs(x).sum(1, keepdims=True))


def test_so_may_that_of_a_scatter():
    text = hlo(
        """x = bf16[4] parameter(0) at = s32[3000] parameter(1) u = bf16[3000] parameter(2)
        r = bf16[4] scatter(x, at, u), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add""",
        binary("add", "bf16"),
    )
    judge = Judge(text, array([0, 0, 0, 5], "bf16"), array(np.arange(3000) % 3, "s32"), array(np.ones(3000), "bf16"))
    verdicts = [
        judge.verdict(array(each, "bf16"))
        for each in ([256, 256, 256, 5], [1000, 1000, 1000, 5], [1000, -900, 1000, 5], [256, 256, 256, 5.03])
    ]
    assert verdicts == ["match", "rounding", "mismatch", "mismatch"]


@pytest.mark.parametrize(
    ("value", "verdicts"),
    [
        (2048, ["rounding"]),
        (7000, ["rounding", "inconclusive"]),
        (0, ["mismatch"]),
        (-500, ["mismatch"]),
        (60000, ["mismatch"]),
    ],
)
def test_a_sum_that_stalls_lies_between_the_stall_and_the_total(value, verdicts):
    judge = Judge(total("f16", 20000), array(random(0).uniform(0.6, 0.9, (3, 20000)), "f16"))
    assert judge.verdict(array([value] * 3, "f16")) in verdicts


def test_a_sum_that_is_exact_in_every_order_has_one_answer():
    judge = Judge(total("f16", 500), array(random(0).integers(-3, 4, (3, 500)) / 4, "f16"))
    assert not judge.passes(changed(judge.reference, lambda values: values + np.array([0, 0.25, 0])))


def test_so_has_a_product_with_a_one_hot_matrix():
    text = hlo(
        "x = f32[50,40] parameter(0) w = f32[40,30] parameter(1) r = f32[50,30] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    )
    judge = Judge(
        text,
        np.eye(40, dtype=np.float32)[random(0).integers(40, size=50)],
        array(random(0).normal(size=(40, 30)), "f32"),
    )
    assert not judge.passes(with_element(judge.reference, (3, 4), np.nextafter(judge.reference[3, 4], 9)))


@pytest.mark.parametrize(
    "body",
    [
        "r = f32[8,8] transpose(x), dimensions={1,0}",
        "n = f32[8,8] negate(x) r = f32[8,8] maximum(x, n)",
        "r = f32[8,8] floor(x)",
        "s = f32[8,8] multiply(x, x) both = f32[16,8] concatenate(x, s), dimensions={0} r = f32[12,8] slice(both), slice={[0:12], [0:8]}",
    ],
)
def test_what_is_not_rounded_gets_no_tolerance(body):
    judge = Judge(hlo(f"x = f32[8,8] parameter(0) {body}"), array(random(0).normal(size=(8, 8)) * 9 + 20, "f32"))
    assert not judge.passes(with_element(judge.reference, (2, 3), np.nextafter(judge.reference[2, 3], 99)))


@pytest.mark.parametrize(
    ("op", "passes"), [("copy(x)", False), ("abs(x)", False), ("maximum(x, x)", True), ("add(x, x)", True)]
)
def test_the_sign_of_zero_counts_only_for_movement_and_sign_ops(op, passes):
    judge = Judge(hlo(f"x = f32[2] parameter(0) r = f32[2] {op}"), array([-0.0, 1], "f32"))
    assert judge.passes(judge.reference * array([-1, 1], "f32")) == passes


@pytest.mark.parametrize(("op", "passes"), [("copy(x)", False), ("maximum(x, x)", True), ("add(x, x)", True)])
def test_only_arithmetic_may_flush_a_subnormal(op, passes):
    judge = Judge(hlo(f"x = f32[2] parameter(0) r = f32[2] {op}"), array([1e-40, 1], "f32"))
    assert judge.passes(with_element(judge.reference, 0, 0)) == passes


def test_a_flushed_subnormal_may_have_large_effects():
    judge = Judge(hlo("x = f32[2] parameter(0) s = f32[2] multiply(x, x) r = f32[2] log(s)"), array([1e-20, 2], "f32"))
    assert [judge.passes(with_element(judge.reference, at, -np.inf)) for at in (0, 1)] == [True, False]


def test_any_nan_is_as_good_as_another():
    judge = Judge(hlo("x = f32[2] parameter(0) r = f32[2] copy(x)"), array([np.nan, 1], "f32"))
    assert judge.passes(np.array([0xFFC00123, 0x3F800000], np.uint32).view(np.float32))


def test_a_conversion_may_round_twice_but_no_other_way():
    judge = Judge(
        hlo("x = f64[2] parameter(0) r = bf16[2] convert(x)"),
        np.array([1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-8 + 2.0**-20]),
    )
    up = 1 + 2.0**-7
    assert [judge.passes(array(each, "bf16")) for each in ([up, up], [1, up], [up, 1])] == [True, True, False]


def test_a_round_trip_may_keep_excess_precision_but_nothing_between():
    judge = Judge(hlo("x = f32[50] parameter(0) n = bf16[50] convert(x) r = f32[50] convert(n)"))
    [x] = judge.arguments[0]
    assert [judge.passes(each) for each in (x, (x + judge.reference) / 2)] == [True, False]


def test_a_select_on_a_near_tie_has_two_answers_and_none_between():
    text = hlo(
        """x = f32[] parameter(0) y = f32[] parameter(1) e = f32[] exponential(x) p = pred[] compare(e, y), direction=GT
        ten = f32[] constant(10) low = f32[] multiply(x, ten) high = f32[] multiply(low, ten) r = f32[] select(p, low, high)"""
    )
    judge = Judge(text, array(0.7, "f32"), np.exp(array(0.7, "f32"))[...])
    assert [judge.passes(array(each, "f32")) for each in (7, 70, 30, 7.5, 90)] == [True, True, False, False, False]


def test_a_loop_may_leave_one_trip_apart_on_a_near_tie():
    text = hlo(
        "x = f32[] parameter(0) n = s32[] constant(0) start = (f32[], s32[]) tuple(x, n) end = (f32[], s32[]) while(start), condition=below, body=step",
        "below { s = (f32[], s32[]) parameter(0) x = f32[] get-tuple-element(s), index=0 one = f32[] constant(1) r = pred[] compare(x, one), direction=LT }",
        """step { s = (f32[], s32[]) parameter(0) x = f32[] get-tuple-element(s), index=0 n = s32[] get-tuple-element(s), index=1
        d = f32[] constant(0.1) y = f32[] add(x, d) one = s32[] constant(1) m = s32[] add(n, one) r = (f32[], s32[]) tuple(y, m) }""",
    )
    judge = Judge(text, array(0, "f32"))
    results = [(1, 10), (1.1, 11), (1.05, 10), (1.2, 12)]
    assert [judge.passes((array(x, "f32"), array(n, "s32"))) for x, n in results] == [True, True, False, False]


def test_positions_sorted_by_computed_keys_must_be_a_permutation():
    text = hlo(
        """x = bf16[200] parameter(0) k = bf16[200] exponential(x) i = s32[200] iota(), iota_dimension=0
        s = (bf16[200], s32[200]) sort(k, i), dimensions={0}, is_stable=true, to_apply=less r = s32[200] get-tuple-element(s), index=1""",
        "less { a = bf16[] parameter(0) b = bf16[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3) r = pred[] compare(a, b), direction=LT }",
    )
    judge = Judge(text)
    [at, *_] = np.flatnonzero(judge.reference != judge.exact)
    assert judge.passes(judge.exact)
    assert judge.reason(with_element(judge.reference, at, judge.exact[at])) == "the positions are no permutation"


def test_a_gradient_that_is_pure_noise_is_checked_against_its_noise():
    lowered, arguments = jax_programs.lowered(workloads.biased_attention_gradient)
    judge = Judge(lowered.as_text(), *arguments)
    honest = judge.on_xla()
    assert np.abs(judge.exact[4]).max() < 1e-12 and judge.passes(honest)
    assert judge.verdict((*honest[:4], honest[4] * 100, honest[5])) == "mismatch"


def test_a_chaotic_output_is_named_and_the_one_beside_it_is_judged():
    def logistic_map(x):
        import jax

        return 2 * x, jax.lax.fori_loop(0, 150, lambda _, y: 3.9 * y * (1 - y), x) + 50

    lowered, arguments = jax_programs.lowered(
        lambda dtype: (logistic_map, [random(0).uniform(0.1, 0.9, 40).astype(dtype)])
    )
    judge = Judge(lowered.as_text(), *arguments)
    outputs = judge.outputs((judge.reference[0], np.full(40, 50.6, np.float32)))
    assert [each.verdict for each in outputs] == ["match", "inconclusive"]
    assert judge.verdict((judge.reference[0], np.full(40, 70, np.float32))) == "mismatch"
