import hashlib

import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD
from tests.inputs.programs import DEEP, HALVING, RELU6, SLICE, SWITCH, module
from xla_runner.hlo import loading
from xla_runner.inputs.sets import ArgumentSets
from xla_runner.literals.formats import LiteralFile

X, Y = "x = f32[64] parameter(0)", "y = f32[64] parameter(1)"
SQUARE = module("x = s32[16] parameter(0) y = s32[16] multiply(x, x)")
# A module, and the edit of its text that plain random arguments do not show.
FAULTS = {
    "upper limit": (RELU6, "constant(6)", "constant(7)"),
    "first branch": (SWITCH, "negate(x)", "abs(x)"),
    "second branch": (SWITCH, "multiply(x, x)", "add(x, x)"),
    "third branch": (SWITCH, "add(x, x)", "multiply(x, x)"),
    "loop": (HALVING, "constant(0.5)", "constant(0.25)"),
    "first of many layers": (DEEP, "constant(1)", "constant(1.05)"),
    "conversion": (module(f"{X} h = f32[64] negate(x) r = s32[64] convert(h)"), "negate", "abs"),
    "equality": (module(f"{X} {Y} r = pred[64] compare(x, y), direction=GE"), "GE", "GT"),
    "threshold": (module(f"{X} c = f32[64] splat(700) r = pred[64] compare(x, c), direction=GT"), "700", "800"),
    "small threshold": (
        module(f"{X} a = f32[64] abs(x) c = f32[64] splat(1e-7) r = pred[64] compare(a, c), direction=LT"),
        "1e-7",
        "2e-7",
    ),
    "all of a row": (
        module(
            """x = f32[16,512] parameter(0) c = f32[16,512] splat(0) p = pred[16,512] compare(x, c), direction=GT
            yes = pred[] constant(true) r = pred[16] reduce(p, yes), dimensions={1}, to_apply=all"""
        ),
        "constant(0)",
        "constant(0.1)",
    ),
    "long product": (
        module(
            "x = f32[8,512] parameter(0) one = f32[] constant(1) r = f32[8] reduce(x, one), dimensions={1}, to_apply=multiply"
        ),
        "to_apply=multiply",
        "to_apply=multiply s = f32[8] add(r, r)",
    ),
    "small update": (
        module(
            "w = bf16[64] parameter(0) g = bf16[64] parameter(1) c = bf16[64] splat(1e-6) u = bf16[64] multiply(g, c) r = bf16[64] subtract(w, u)"
        ),
        "subtract",
        "add",
    ),
    "negative divisor": (module(f"{X} {Y} d = f32[64] copy(y) r = f32[64] divide(x, d)"), "copy", "abs"),
    "saturation": (module(f"{X} c = f32[64] splat(1e6) h = f32[64] multiply(x, c) r = f32[64] tanh(h)"), "1e6", "2e6"),
    "largest of a long row": (
        module(
            "x = bf16[50000] parameter(0) r = (bf16[10], s32[10]) topk(x), k=10, largest=true v = bf16[10] get-tuple-element(r), index=0 w = bf16[10] copy(v)"
        ),
        "copy(v)",
        "reverse(v), dimensions={0}",
    ),
    "halfway": (
        module(f"{X} c = f32[64] splat(0.25) q = f32[64] divide(x, c) r = f32[64] round-nearest-even(q)"),
        "even",
        "afz",
    ),
    "start counted from the end": (
        module(
            """x = f32[1000] parameter(0) i = s32[] parameter(1) zero = s32[] constant(0) size = s32[] constant(1000)
            negative = pred[] compare(i, zero), direction=LT wrapped = s32[] add(i, size)
            at = s32[] select(negative, wrapped, i) r = f32[900] dynamic-slice(x, at), dynamic_slice_sizes={900}"""
        ),
        "add(i, size)",
        "subtract(i, size)",
    ),
    "every 250th step": (
        module(
            """n = s32[] parameter(0) c = s32[] constant(250) z = s32[] constant(0) m = s32[] remainder(n, c)
            r = pred[] compare(m, z), direction=EQ"""
        ),
        "250",
        "251",
    ),
}


def against(right, wrong, **options):
    """The check of `right`, on a back end that runs `wrong`."""
    return xla_runner.check(wrong, reference_module=right, platform="interpreter", **options)


def sets_of(text, **options):
    return ArgumentSets.of(loading.load(text), **options)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_with_default_arguments(name):
    right, old, new = FAULTS[name]
    head, found, tail = right.rpartition(old)
    assert found
    assert against(right, head + new + tail).verdict == "mismatch"
    report = against(right, right)
    assert (report.verdict, report.coverage.share) == ("match", 1)


@pytest.mark.parametrize("text", [ADD, RELU6, FAULTS["threshold"][0], FAULTS["equality"][0]])
def test_one_set_is_enough_where_it_can_be(text):
    assert len(sets_of(text)) == 1


def test_the_number_of_iterations_is_kept_and_changes_no_set(tmp_path):
    records = []
    for count in (2, 7):
        report = xla_runner.check(SWITCH, platform="interpreter", iterations=count, record=tmp_path / f"{count}.pb")
        records.append(
            [[each.value.tobytes() for each in one.arguments] for one in LiteralFile(tmp_path / f"{count}.pb")]
        )
        assert report.iterations == len(records[-1]) == count
    assert records[1][:2] == records[0] and len({tuple(each) for each in records[1]}) == 7
    assert len({which for which, _ in records[1][:3]}) == 3


def test_a_record_holds_the_first_failing_set_or_else_the_first(tmp_path):
    assert against(SWITCH, SWITCH, record=tmp_path / "pass.pb").iterations == 3
    [kept] = LiteralFile(tmp_path / "pass.pb")
    first, _, last = (arguments[0][0] for arguments in sets_of(SWITCH))
    assert kept.arguments[0].value == first
    _, old, new = FAULTS[("first branch", "second branch", "third branch")[last]]
    wrong = SWITCH.replace(old, new)
    assert against(SWITCH, wrong, record=tmp_path / "fail.pb").verdict == "mismatch"
    [kept] = LiteralFile(tmp_path / "fail.pb")
    assert kept.arguments[0].value == last


def test_a_setting_is_never_altered(tmp_path):
    options = {"platform": "interpreter", "arguments": {"x": "-0.5..0.5"}, "iterations": 3}
    report = xla_runner.check(RELU6, record=tmp_path / "r.pb", **options)
    assert report.coverage.share == 1
    assert all(0.4 < np.abs(each.arguments[0].value).max() <= 0.5 for each in LiteralFile(tmp_path / "r.pb"))


def test_steered_sets_have_the_same_bits_everywhere():
    digest = hashlib.sha256()
    for text in (RELU6, HALVING, SLICE, SQUARE, DEEP, FAULTS["threshold"][0]):
        for [arguments] in sets_of(text, seed=3):
            digest.update(b"".join(each.tobytes() for each in arguments))
    assert digest.hexdigest()[:16] == "ecd07fcbdcfed43b"


def test_a_start_out_of_range_is_an_edge_case():
    # It wraps around where it should clamp.
    wrong = SLICE.replace(
        "y = f32[4] dynamic-slice(x, at)",
        "n = s32[] constant(9) m = s32[] remainder(at, n) y = f32[4] dynamic-slice(x, m)",
    )
    report = against(SLICE, wrong)
    assert report.verdict == "mismatch" and "only on edge cases (starts out of range)" in report.notes[-1]
    assert against(SLICE, wrong, edge_cases=False, iterations=12).verdict == "match"
    starts = [int(arguments[0][1]) for arguments in sets_of(SLICE)]
    assert min(starts) < 0 and max(starts) > 8


def test_a_large_integer_is_an_edge_case():
    wrong = module("x = s32[16] parameter(0) f = f32[16] convert(x) g = f32[16] multiply(f, f) y = s32[16] convert(g)")
    report = against(SQUARE, wrong)
    assert report.verdict == "mismatch" and "only on edge cases (large integers)" in report.notes[-1]
    assert against(SQUARE, wrong, edge_cases=False).verdict == "match"


@pytest.mark.parametrize("seed", range(6))
def test_a_tiny_array_gets_large_integers_until_one_overflows(seed):
    right = module("x = s32[] parameter(0) y = s32[] multiply(x, x) r = s32[] abs(y)")
    assert against(right, right.replace("abs(y)", "copy(y)"), seed=seed).verdict == "mismatch"


def test_a_plain_mismatch_is_not_called_an_edge_case():
    report = against(SQUARE, SQUARE.replace("s32[16] multiply", "s32[16] add"), iterations=3)
    assert (report.failed_iterations, list(report.notes)) == (3, [])


def test_default_sets_are_finite_and_keep_divisors_and_shifts_in_range():
    text = module(
        f"""{X} n = s32[64] parameter(1) d = s32[64] parameter(2) s = s32[64] parameter(3) zero = s32[64] splat(0)
        q = s32[64] divide(n, d) shifted = s32[64] shift-left(q, s) none = pred[64] compare(d, zero), direction=EQ
        finite = pred[64] is-finite(x) r = (s32[64], pred[64], pred[64]) tuple(shifted, none, finite)"""
    )
    for [(x, _, divisors, shifts)] in sets_of(text):
        assert np.isfinite(x).all() and not np.isin(divisors, (0, -1)).any() and 0 <= shifts.min() <= shifts.max() < 32


def test_a_large_module_gets_one_set_unless_much_of_it_is_missed():
    sets = sets_of(SLICE.replace("[12]", "[30000000]").replace("f32", "pred"))
    assert len(sets) == 1 and "starts out of range" in [sets.recipe(at).edge for at in range(3)]
    report = xla_runner.check(SWITCH.replace("[8]", "[6000000]"), platform="interpreter", abs_error_bound=0)
    assert report.iterations >= 2
