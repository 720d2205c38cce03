from types import SimpleNamespace

import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD, FUSED, ROOT, array, assert_passes, binary, hlo, unary, write_record
from tests.verdicts.judge import Judge
from xla_runner.checking.options import Options
from xla_runner.checking.trial import Trial
from xla_runner.hlo import loading
from xla_runner.interpreter.ops import RULES
from xla_runner.rounding import behaviour
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts import comparison, judging
from xla_runner.verdicts.arbitration import Arbiter
from xla_runner.verdicts.comparison import Bounds
from xla_runner.verdicts.evaluations import Evaluator
from xla_runner.verdicts.verdict import gravest

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("element", "actual", "expected", "bounds", "passes"),
    [
        ("f32", 1.5, 1, (0.5, 0), True),
        ("f32", 1.5, 1, (0, 0.5), True),
        ("f32", 1.5, 1, (0.3, 0.3), False),
        ("f32", 1, 2, (0, 0.5), True),
        ("f32", 2, 1, (0, 0.5), False),
        ("f32", 1e-30, 0, (0, 1e9), False),
        ("f32", -0.0, 0.0, (0, 0), True),
        ("f32", NAN, -NAN, (0, 0), True),
        ("f32", NAN, 1, (1e30, 1e30), False),
        ("f32", 3e38, INF, (1e300, 1e300), False),
        ("f64", INF, INF, (0, 0), True),
        # The difference, 257, is rounded to bf16 first.
        ("bf16", 256, -1, (256, 0), True),
        ("f8e4m3fn", 256, -256, (1, 1), False),
        ("c64", 100 + 2j, 100 + 1j, (0, 0.1), False),
        ("s32", 1, 2, (9, 9), False),
        ("u64", 2**63 + 1, 2**63, (9, 9), False),
    ],
)
def test_explicit_bounds_are_xlas_rule(element, actual, expected, bounds, passes):
    difference = comparison.compare(array([actual], element), array([expected], element), Bounds(*bounds))
    assert (len(difference.failing) == 0) == passes


def test_a_mismatch_lists_the_worst_elements_and_bounds_that_pass():
    expected = np.linspace(0.001, 100, 300_000, dtype=np.float32).reshape(3, -1)
    actual = expected.copy()
    actual[0, 0], actual[2, 5] = 0.002, expected[2, 5] + 1
    [output] = judging.by_bounds([actual], [expected], Bounds(1e-6, 1e-6))
    assert (output.mismatches, [list(each.index) for each in output.worst]) == (2, [[0, 0], [2, 5]])
    assert (output.worst[0].actual.real, output.worst[0].expected.real) == (0.002, 0.001)
    assert len(output.passing_bounds) == 3
    for each in output.passing_bounds:
        assert not len(comparison.compare(actual, expected, Bounds(each.abs, each.rel)).failing)


def verdict(text, arguments, change):
    """The outputs and the verdict of a platform whose result is `change` of the reference's."""
    judge = Judge(text, *arguments or ())
    outputs = judge.outputs(change(judge.reference))
    return SimpleNamespace(outputs=outputs, verdict=gravest(each.verdict for each in outputs))


MATMUL = hlo(
    """x = {0}[1000,64] parameter(0)
    w = {0}[64,1000] parameter(1)
    y = {0}[1000,1000] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"""
)


def matmul(element):
    return MATMUL.replace("{0}[", f"{element}[").replace("{{", "{").replace("}}", "}")


@pytest.mark.parametrize(("element", "factor"), [("f32", 1.001), ("bf16", 1.2), ("f64", 1 + 1e-9)])
def test_one_wrong_value_in_a_million_is_caught(element, factor):
    def change(result):
        result = result.copy()
        result[123, np.argmax(result[123])] *= factor
        return result

    assert_passes(matmul(element))
    [output] = verdict(matmul(element), None, change).outputs
    assert (output.verdict, output.mismatches, output.worst[0].index[0]) == ("mismatch", 1, 123)


def test_zeros_for_a_tiny_result_are_caught():
    tiny = [array([1e-7, 2e-7, -3e-7, 1e-8], "f32")] * 2
    assert verdict(ADD, tiny, np.zeros_like).verdict == "mismatch"


def test_a_fused_multiply_add_is_rounding_and_the_report_says_how_far_each_side_is():
    module = hlo("a = f32[2] parameter(0) c = f32[2] parameter(1) p = f32[2] multiply(a, a) r = f32[2] subtract(p, c)")
    a = array([1.1, 2.3], "f32")
    fused = (a.astype(float) ** 2 - a * a).astype(np.float32)
    [output] = verdict(module, [a, a * a], lambda _: fused).outputs
    assert output.verdict == "rounding"
    assert output.actual_f64_error < 1e-12 < output.expected_f64_error
    assert verdict(module, [a, a * a], lambda _: fused + np.float32(1e-4)).verdict == "mismatch"


def test_flushing_subnormals_is_rounding():
    module = hlo("x = f32[2] parameter(0) z = f32[2] constant({0, 0}) r = pred[2] compare(x, z), direction=GT")
    x = array([1e-40, 1], "f32")
    assert verdict(module, [x], lambda _: np.array([False, True])).verdict == "rounding"
    assert verdict(module, [x], lambda _: np.array([True, False])).verdict == "mismatch"


def test_an_index_may_differ_only_on_a_near_tie():
    module = hlo(
        "x = f32[2,3] parameter(0) y = f32[2,3] exponential(x) t = (f32[2,1], s32[2,1]) topk(y), k=1 i = s32[2,1] get-tuple-element(t), index=1"
    )
    x = array([[0.5, np.nextafter(np.float32(0.5), 1), 0], [0.5, 0.6, 0]], "f32")
    assert verdict(module, [x], lambda found: found ^ array([[1], [0]], "s32")).verdict == "rounding"
    assert verdict(module, [x], lambda found: found ^ array([[0], [1]], "s32")).verdict == "mismatch"


def test_a_sum_of_whole_numbers_is_exact_in_any_order():
    module = hlo(
        "x = f32[9999] parameter(0) z = f32[] constant(0) r = f32[] reduce(x, z), dimensions={0}, to_apply=add",
        binary("add"),
    )
    assert verdict(module, [np.full(9999, 37, np.float32)], lambda total: total + 1).verdict == "mismatch"


@pytest.mark.parametrize(
    ("stable", "payload", "expected"),
    [(False, [11, 10, 12], "rounding"), (False, [12, 11, 10], "mismatch"), (True, [11, 10, 12], "mismatch")],
)
def test_only_an_unstable_sort_may_swap_tied_keys(stable, payload, expected):
    module = hlo(
        f"k = s32[3] parameter(0) v = s32[3] parameter(1) r = (s32[3], s32[3]) sort(k, v), dimensions={{0}}, is_stable={str(stable).lower()}, to_apply=less",
        "less { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3) r = pred[] compare(a, b), direction=LT }",
    )
    arguments = [array([1, 1, 2], "s32"), array([10, 11, 12], "s32")]
    assert verdict(module, arguments, lambda result: (result[0], array(payload, "s32"))).verdict == expected


@pytest.mark.parametrize(("winner", "expected"), [(5, "rounding"), (6, "mismatch")])
def test_any_of_the_updates_to_one_element_may_win(winner, expected):
    module = hlo(
        """x = s32[2] constant({0, 0}) at = s32[2] constant({0, 0}) u = s32[2] parameter(0)
        r = s32[2] scatter(x, at, u), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=last""",
        "last { a = s32[] parameter(0) b = s32[] parameter(1) }",
    )
    assert verdict(module, [array([5, 7], "s32")], lambda _: array([winner, 0], "s32")).verdict == expected


@pytest.mark.parametrize(
    ("init", "total", "expected"), [(5, 10, "rounding"), (5, 20, "rounding"), (5, 999, "mismatch"), (0, 11, "mismatch")]
)
def test_an_initial_value_that_is_no_identity_may_count_any_number_of_times(init, total, expected):
    module = hlo(
        "x = s32[1] parameter(0) z = s32[] parameter(1) r = s32[] reduce(x, z), dimensions={0}, to_apply=add",
        binary("add", "s32"),
    )
    assert verdict(module, [array([10], "s32"), array(init, "s32")], lambda _: array(total, "s32")).verdict == expected


def test_an_eigenvector_may_have_either_sign_but_no_other_length():
    module = hlo(
        """a = f32[3,3] parameter(0)
        r = (f32[3,3], f32[3], s32[]) custom-call(a), custom_call_target="lapack_ssyevd_ffi", backend_config={mode = 86 : ui8, uplo = 76 : ui8}"""
    )
    assert verdict(module, None, lambda found: (found[0] * array([1, -1, 1], "f32"), *found[1:])).verdict == "rounding"
    assert (
        verdict(module, None, lambda found: (found[0] * array([1, -1.1, 1], "f32"), *found[1:])).verdict == "mismatch"
    )


@pytest.mark.parametrize(("found", "expected"), [([9, 7], "rounding"), ([9, 99], "mismatch")])
def test_an_approximate_top_k_may_miss_an_element(found, expected):
    module = hlo(
        """x = s32[10] iota(), iota_dimension=0 low = s32[] constant(0)
        r = (s32[2]) custom-call(x, low), custom_call_target="ApproxTopK", called_computations={more}""",
        "more { a = s32[] parameter(0) b = s32[] parameter(1) r = pred[] compare(a, b), direction=GT }",
    )
    assert verdict(module, None, lambda _: (array(found, "s32"),)).verdict == expected


def test_only_nan_is_inconclusive_unless_the_user_chose_the_inputs():
    module = hlo("x = f32[4] parameter(0) e = f32[4] exponential(x) n = f32[4] negate(e) r = f32[4] sqrt(n)")
    report = xla_runner.check(module)
    assert (report.verdict, "NaN" in report.reason) == ("inconclusive", True)
    assert xla_runner.check(module, inputs=[[np.ones(4, np.float32)]]).verdict == "match"


def test_one_good_output_does_not_cover_for_one_that_is_all_nan():
    module = hlo(
        "x = f32[4] parameter(0) e = f32[4] exponential(x) n = f32[4] negate(e) s = f32[4] sqrt(n) low = f32[] constant(-inf) r = (f32[4], f32[4], f32[]) tuple(e, s, low)"
    )
    report = xla_runner.check(module, iterations=2)
    assert [each.verdict for each in report.outputs] == ["match", "inconclusive", "match"]
    assert (report.verdict, report.reason.partition(":")[0]) == (
        "inconclusive",
        "output {1} f32[4] could not be checked",
    )


def test_an_output_counts_as_checked_if_any_iteration_checks_it():
    module = hlo(
        "x = f32[] parameter(0) s = f32[] sine(x) n = f32[] negate(s) a = f32[] log(s) b = f32[] log(n) r = (f32[], f32[]) tuple(a, b)"
    )
    report = xla_runner.check(module, iterations=12)
    assert report.verdict in ("match", "rounding") and report.outputs[0].iteration != report.outputs[1].iteration


def test_outputs_behind_an_unknown_call_are_inconclusive_and_the_others_are_judged():
    text = hlo(
        'x = f32[4] parameter(0) c = f32[4] custom-call(x), custom_call_target="vendor" d = f32[4] add(x, x) r = (f32[4], f32[4]) tuple(c, d)'
    )
    x = array([1, 2, 3, 4], "f32")
    with Trial(loading.load(text), Options(platform="interpreter", reference_platform="none")) as trial:
        trial.arbiter = Arbiter(Evaluator(trial.module, 5, lambda: Hardware.CPU))
        verdicts = [
            [each.verdict for each in trial.judged([[x]], [(x + 0.01, x + x + extra)], [(x, x + x)]).outputs]
            for extra in (0, 1)
        ]
    assert verdicts == [["inconclusive", "match"], ["inconclusive", "mismatch"]]


def test_every_opcode_declares_its_behaviour():
    assert {*RULES, "parameter"} == set(behaviour.OPCODES)


def test_a_stored_answer_must_be_legal_too(tmp_path):
    x = array([1, 2, 3, 4], "f32")
    write_record(tmp_path / "r.pb", ([x, x], x + x, x + x + np.float32(0.01)))
    report = xla_runner.replay(ADD, tmp_path / "r.pb")
    assert report.verdict == "mismatch"
    assert "the expected values" in report.outputs[0].reason


def test_repeat_catches_a_result_that_varies(faulty):
    assert xla_runner.check(unary("cosh"), platform=faulty).verdict == "match"
    for reference in ("interpreter", "none"):
        report = xla_runner.check(unary("cosh"), platform=faulty, reference_platform=reference, repeat=4)
        assert (report.verdict, "varies: 2 of 4" in report.notes[0]) == ("mismatch", True)


def test_a_failure_prints_a_command_that_reproduces_it(faulty, here):
    (here / "a b.hlo").write_text(FUSED)
    report = xla_runner.check(here / "a b.hlo", platform=faulty, seed=7, iterations=5)
    assert report.reproduce == f"xla-runner run '{here}/a b.hlo' --platform=faulty --iterations=1 --seed=7"


ELIDED = hlo(
    'k = f32[20] constant({...}), metadata={op_name="constant({...})"}\n x = f32[20] parameter(0)\n l = f32[20] log(k) r = f32[20] add(l, x)'
)


def test_elided_constants_are_seeded_when_comparing_and_refused_otherwise(tmp_path):
    report = assert_passes(ELIDED, record=tmp_path / "r.pb", seed=3)
    assert "elided" in report.notes[0] and report.outputs[0].nonfinite == 0
    assert xla_runner.replay(ELIDED, tmp_path / "r.pb").verdict in ("match", "rounding")
    assert "--xla_dump_large_constants" in xla_runner.check(ELIDED, reference_platform="none").reason
    with pytest.raises(xla_runner.RunnerError, match="--xla_dump_large_constants"):
        xla_runner.compile(ELIDED)


MISCOMPILES = sorted((ROOT.parent / "shared/miscompiles").glob("*.hlo"))


@pytest.mark.skipif(not MISCOMPILES, reason="the known miscompiles are not at hand")
def test_the_reference_gives_the_right_answer_to_known_miscompiles():
    for path in MISCOMPILES:
        assert xla_runner.replay(path, path.with_suffix(".pb"), platform="interpreter").verdict == "match", path


def test_a_product_may_underflow_before_it_meets_an_infinity():
    text = hlo(
        "x = f16[2,4] parameter(0) one = f16[] constant(1) y = f16[2] reduce(x, one), dimensions={1}, to_apply=f",
        binary("multiply", "f16", "f"),
    )
    arguments = [[array([[1e-4, 1e-4, 1e-4, INF], [1, 2, 3, 4]], "f16")]]
    with Trial(loading.load(text), Options()) as trial:
        verdicts = [
            trial.judged(arguments, [array([first, 24], "f16")], [array([INF, 24], "f16")]).verdict
            for first in (NAN, 1)
        ]
    assert verdicts == ["rounding", "mismatch"]
