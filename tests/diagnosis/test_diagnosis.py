import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import xla_runner
from tests.burying import buried
from tests.helpers import ADD, FUSED, SCRIPTS, binary, command, hlo, reports, write_files
from xla_runner.checking.outcome import Outcome
from xla_runner.diagnosis.cases import save_case
from xla_runner.hlo import loading
from xla_runner.inputs.generator import Generator

pytestmark = pytest.mark.usefixtures("here")
LOCATED = FUSED.replace(
    "(product, x)", '(product, x), metadata={op_name="jit(f)/sub" source_file="model.py" source_line=12}'
)


def bury(text, in_loop=False):
    module = loading.load(text)
    return save_case(Path(), Outcome(*buried(module, Generator(module).arguments(0), in_loop), None, None))


def opcodes(folder):
    return sorted(
        each.opcode for each in loading.load(Path(folder, "module.hlo")).instructions() if each.opcode != "parameter"
    )


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_buried_fault_that_needs_two_instructions_is_found_and_reduced(faulty, in_loop):
    module, inputs = bury(LOCATED, in_loop)
    finished = command("blame", module, "--inputs", inputs, "--platform", faulty, "--json")
    [blame] = reports(finished)
    assert (finished.returncode, blame["instructions"], blame["places"][1]["source"]) == (
        1,
        ["product", "rest"],
        "model.py:12",
    )
    reduction = xla_runner.reduce(module, "out", inputs=inputs, platform=faulty)
    assert reduction.instructions_before > 1000
    assert opcodes("out") == ["multiply", "subtract"]
    assert loading.load(Path("out/module.hlo")).signature == "(f32[1], f32[1]) -> f32[1]"
    assert command(*reduction.reproduce.split()[1:]).returncode == 1
    report = Path("out/report.md").read_text()
    assert all(each in report for each in ("jaxlib", "run_hlo_module --platform", "reference_result = f32[1]"))


BODY = "x = f32[4] parameter(0) y = f32[4] sine(x) product = f32[4] multiply(x, y) rest = f32[4] subtract(product, y)"


@pytest.mark.parametrize(
    "use",
    [
        "call(x), to_apply=inner",
        "fusion(x), kind=kLoop, calls=inner",
        "conditional(yes, x, x), true_computation=inner, false_computation=same",
    ],
)
def test_blame_looks_inside(faulty, use):
    module = hlo(
        f"x = f32[4] parameter(0) yes = pred[] constant(true) r = f32[4] {use} n = f32[4] negate(r)",
        f"inner {{ {BODY} }}",
        "same { x = f32[4] parameter(0) }",
    )
    assert xla_runner.blame(module, platform=faulty).instructions == ["product", "rest"]


def test_a_fault_that_shows_only_in_a_late_trip(faulty):
    state = "(s32[], f32[])"
    unpack = f"s = {state} parameter(0) i = s32[] get-tuple-element(s), index=0"
    module = hlo(
        f"x = f32[] parameter(0) zero = s32[] constant(0) t = {state} tuple(zero, x) w = {state} while(t), condition=more, body=step",
        f"more {{ {unpack} n = s32[] constant(30) go = pred[] compare(i, n), direction=LT }}",
        f"""step {{ {unpack} x = f32[] get-tuple-element(s), index=1 late = s32[] constant(20) one = s32[] constant(1)
          now = pred[] compare(i, late), direction=EQ bump = f32[] convert(now) unit = f32[] constant(1)
          product = f32[] multiply(x, unit) rest = f32[] subtract(product, bump) j = s32[] add(i, one) t = {state} tuple(j, rest) }}""",
    )
    assert xla_runner.blame(module, platform=faulty).instructions == ["product", "rest"]


@pytest.mark.parametrize(("opcode", "failure"), [("cbrt", "crash"), ("tan", "hang"), ("cosh", "mismatch")])
def test_crashes_hangs_and_races_are_reduced(faulty, opcode, failure):
    module = hlo(
        f"x = f32[6,8] parameter(0) a = f32[6,8] sine(x) b = f32[6,8] {opcode}(a) c = f32[6,8] add(b, x) d = f32[6,8] negate(c)"
    )
    reduction = xla_runner.reduce(module, "out", platform=faulty, timeout=0.1 if failure == "hang" else 9, repeat=2)
    assert (reduction.failure, opcodes("out")) == (failure, [opcode])


def test_a_test_command_decides_what_persists():
    module = hlo(
        "x = f32[8] parameter(0) a = f32[8] sine(x) z = f32[] constant(0) b = f32[] reduce(a, z), dimensions={0}, to_apply=add c = f32[] exponential(b)",
        binary("add"),
    )
    assert xla_runner.reduce(module, "out", test="grep -q sine").failure == "test"
    assert opcodes("out") == ["sine"]


def test_a_budget_or_an_interrupt_leaves_the_best_so_far(faulty):
    module, inputs = bury(FUSED)
    assert xla_runner.reduce(module, "budget", inputs=inputs, platform=faulty, budget=1e-3).stopped_by == "budget"
    words = [SCRIPTS / "xla-runner", "reduce", module, "--inputs", inputs, "--platform", faulty, "-o", "interrupt"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert "instructions after" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "stopped by the interrupt" in process.communicate()[0]
    for folder in ("budget", "interrupt"):
        assert (
            xla_runner.check(Path(folder, "module.hlo"), inputs=Path(folder, "module.pb"), platform=faulty).verdict
            == "mismatch"
        )


def test_nothing_wrong_is_status_0():
    write_files(add_hlo=ADD)
    assert command("blame", "add.hlo").returncode == command("reduce", "add.hlo", "-o", "out").returncode == 0
    assert not Path("out").exists()


def test_the_pass_that_changes_the_meaning_is_named():
    # Under zero bounds, XLA's legal rewrite of a division as a product counts as a fault.
    module = hlo(
        "x = f32[99] parameter(0) k = f32[] constant(3) ks = f32[99] broadcast(k), dimensions={} n = f32[99] negate(x) q = f32[99] divide(n, ks)"
    )
    blame = xla_runner.blame(module, abs_error_bound=0)
    assert (blame.first_wrong_pass, blame.passes[0], "q" in blame.instructions) == ("algsimp", "algsimp", True)


def test_a_flag_that_breaks_code_generation_is_named():
    module = hlo("x = f32[8] parameter(0) y = f32[8] parameter(1) r = f32[8] maximum(x, y)")
    x = np.array([np.nan, 1] * 4, np.float32)
    blame = xla_runner.blame(module, inputs=[[x, x[::-1]]], xla_flags={"xla_cpu_enable_fast_min_max": True})
    assert "without xla_cpu_enable_fast_min_max" in blame.cured_by_flags
    assert "code generation or the runtime" in blame.explanation


def test_where_nan_and_infinity_first_appear():
    module = hlo(
        """x = f32[2] parameter(0) mask = f32[2] constant({0, -inf}) masked = f32[2] add(x, mask) harmless = f32[2] exponential(masked)
        big = f32[2] exponential(x) bad = f32[2] subtract(big, big) r = f32[2] add(bad, harmless)"""
    )
    inputs = [[np.array([100, 1], np.float32)]]
    blame = xla_runner.blame(module, inputs=inputs)
    assert (blame.first_nan.instruction, blame.first_infinity.instruction, blame.instructions) == ("bad", "big", [])
    assert xla_runner.blame(module, inputs=inputs, nonfinite=True).verdict == "mismatch"


def test_a_compile_error_is_narrowed_down():
    module = hlo(
        "x = f32[8] parameter(0) a = f32[8] sine(x) "
        'b = f32[8] custom-call(a), custom_call_target="nowhere", api_version=API_VERSION_TYPED_FFI c = f32[8] add(b, x)'
    )
    blame = xla_runner.blame(module)
    assert (blame.verdict, blame.failure, blame.instructions) == ("mismatch", "compile error", ["b"])
    assert (xla_runner.reduce(module, "out").failure, opcodes("out")) == ("compile error", ["custom-call"])
    assert Path("out/report.md").read_text().startswith("# Compile error in")


@pytest.mark.parametrize("options", [{"platform": "nowhere"}, {"xla_flags": {"xla_no_such_flag": 1}}])
def test_a_platform_that_compiles_nothing_is_an_error_and_no_fault(options):
    assert xla_runner.blame(ADD, **options).verdict == "error"


def chain(middle, prefix):
    """Two chains share no name."""
    return hlo(
        f"x = f32[8] parameter(0) y = f32[8] parameter(1) {prefix}1 = f32[8] sine(x) {prefix}2 = f32[8] add({prefix}1, y) "
        f"{prefix}3 = f32[8] {middle}({prefix}2, y) {prefix}4 = f32[8] tanh({prefix}3) {prefix}5 = f32[8] add({prefix}4, x)"
    )


def test_the_difference_from_a_reference_module_is_blamed_and_reduced():
    write_files(before_hlo=chain("minimum", "a"), after_hlo=chain("maximum", "b"))
    blame = xla_runner.blame("after.hlo", reference_module="before.hlo")
    assert (blame.fault_in, blame.instructions) == ("rewrite", ["b3"])
    reduction = xla_runner.reduce("after.hlo", "out", reference_module="before.hlo")
    assert opcodes("out") == ["maximum"]
    assert command(*reduction.reproduce.split()[1:]).returncode == 1


def test_a_right_rewrite_that_the_platform_gets_wrong_is_the_platforms_fault(faulty):
    before = FUSED.replace("rest = f32[4] subtract(product, x)", "n = f32[4] negate(x) rest = f32[4] add(product, n)")
    blame = xla_runner.blame(FUSED, reference_module=before, platform=faulty)
    assert (blame.fault_in, blame.instructions) == ("", ["product", "rest"])


@pytest.mark.parametrize("name", ["report.md", "module.pb", "module.hlo"])
def test_reduce_replaces_only_its_own_kind_of_file(faulty, name):
    for _ in range(2):
        assert xla_runner.reduce(FUSED, "out", platform=faulty).failure == "mismatch"
    Path("out", name).write_text("my notes")
    with pytest.raises(xla_runner.RunnerError, match="is not replaced"):
        xla_runner.reduce(FUSED, "out", platform=faulty)
    assert Path("out", name).read_text() == "my notes"


def test_names_that_are_not_utf8_are_reported(faulty):
    name = os.fsdecode(b"caf\xe9")
    Path(f"{name}.hlo").write_text(FUSED)
    assert xla_runner.blame(Path(f"{name}.hlo"), platform=faulty).module == "caf\\xe9.hlo"
    assert xla_runner.reduce(Path(f"{name}.hlo"), name, platform=faulty).output == "caf\\xe9"
