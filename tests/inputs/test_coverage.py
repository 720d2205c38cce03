import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD, array, assert_same, command, reports, write_files
from tests.inputs.programs import HALVING, RELU6, SLICE, SWITCH, module
from xla_runner.hlo import loading
from xla_runner.inputs.coverage import WatchedInterpreter
from xla_runner.inputs.generator import Generator
from xla_runner.interpreter.program import Program
from xla_runner.platforms.base import Settings


def gaps(text, *iterations):
    report = xla_runner.check(text, inputs=list(iterations), platform="interpreter", coverage=True)
    assert report.coverage.instructions - report.coverage.exercised == len(report.coverage.gaps)
    return {gap.place.instruction: gap.reason for gap in report.coverage.gaps}


def ramp(low, high, *dims, element="f32"):
    return array(np.linspace(low, high, np.prod(dims)).reshape(dims), element)


def test_a_limit_that_is_never_met():
    weights = np.eye(32, dtype=np.float32)
    assert gaps(RELU6, [ramp(-1, 1, 8, 32), weights]) == {"high": "never picks operand 1"}
    assert gaps(RELU6, [ramp(-9, 9, 8, 32), weights]) == {}
    dead = gaps(RELU6, [ramp(-2, -1, 8, 32), weights])
    assert (dead["h"], dead["low"]) == ("a change here reaches no output", "never picks operand 0")


def test_iterations_add_up():
    sets = [[np.int32(which), ramp(-1, 1, 8)] for which in range(3)]
    assert gaps(SWITCH, *sets[:2]) == {"y": "branch 2 never ran", "third": "never ran"}
    assert gaps(SWITCH, *sets) == {}


def test_a_loop_without_a_trip():
    found = gaps(HALVING, [ramp(-1, 1, 16)])
    assert (found["loop"], found["halved"]) == ("its body never ran", "never ran")
    assert gaps(HALVING, [ramp(-100, 100, 16)]) == {}


def test_indices_across_their_range():
    low, high = ([ramp(-1, 1, 12), np.int32(at)] for at in (1, 7))
    assert gaps(SLICE, low) == {"y": "no index is in the upper half of its range"}
    assert gaps(SLICE, low, high) == {}


@pytest.mark.parametrize(
    ("rest", "bad", "name", "reason"),
    [
        ("y = f32[64] sqrt(x)", (-2, -1), "y", "gives only NaN or infinity"),
        ("y = s32[64] convert(x)", (-0.9, 0.9), "y", "its values are zero or all the same"),
        ("y = f32[64] exponential(x)", (-900, -800), "y", "its values are zero or all the same"),
        ("y = f32[64] abs(x)", (1, 2), "y", "its operand is never negative"),
        ("n = f32[64] negate(x) y = f32[64] tanh(n)", (-90, 90), "n", "a change here reaches no output"),
        (
            "n = f32[64] negate(x) c = f32[64] splat(1) y = f32[64] add(n, c)",
            (0, 1e-9),
            "n",
            "a change here reaches no output",
        ),
        ("c = f32[64] splat(2) y = pred[64] compare(x, c), direction=GT", (-1, 1), "y", "never true"),
        (
            "a = f32[] constant(-2) b = f32[] constant(2) y = f32[64] clamp(a, x, b)",
            (-1, 3),
            "y",
            "never picks operand 0",
        ),
    ],
)
def test_each_way_to_miss(rest, bad, name, reason):
    text = module(f"x = f32[64] parameter(0) {rest}")
    values = ramp(*bad, 64)
    values[np.abs(values) < 20 * ("tanh" in rest)] = 20
    assert gaps(text, [values])[name] == reason
    assert gaps(text, [ramp(-3, 3, 64)]) == {}


def test_one_element_of_a_large_array_counts():
    text = module(
        """x = f32[600,1000] parameter(0) limit = f32[600,1000] splat(6) zero = f32[600,1000] splat(0)
        low = f32[600,1000] minimum(x, limit) is = pred[600,1000] compare(x, limit), direction=GT
        rare = f32[600,1000] select(is, x, zero) both = (f32[600,1000], f32[600,1000]) tuple(low, rare)"""
    )
    values = ramp(-1, 1, 600, 1000)
    assert set(gaps(text, [values])) == {"low", "is", "rare"}
    values[311, 17] = 7
    assert gaps(text, [values]) == {}


def test_a_branch_that_only_one_device_takes():
    text = SWITCH.replace("HloModule test", "HloModule test, replica_count=3").replace(
        "which = s32[] parameter(0) x = f32[8] parameter(1)",
        "id = u32[] replica-id() which = s32[] convert(id) x = f32[8] parameter(0)",
    )
    assert xla_runner.check(text, platform="interpreter").coverage.share == 1


@pytest.mark.parametrize("text", [RELU6.replace("[8,32]", "[20000,32]"), SWITCH, HALVING])
def test_watching_changes_no_result(text):
    loaded = loading.load(text)
    arguments = Generator(loaded, settings={"x": "-90..90"}).arguments(0)
    watched = WatchedInterpreter(loaded, Settings(), Generator(loaded))
    assert_same(watched.start(arguments)()[0], Program(loaded).run(arguments)[0])
    assert_same(watched.program.run(arguments)[0], Program(loaded).run(arguments)[0])


def test_another_reference_has_coverage_only_on_request():
    assert not xla_runner.check(ADD, reference_platform="cpu").HasField("coverage")
    assert xla_runner.check(ADD, reference_platform="cpu", coverage=True).coverage.share == 1


def test_the_command_gives_the_share_and_lists_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(m_hlo=RELU6)
    words = ["run", "m.hlo", "--platform=interpreter", "--arg=x=-1..1", "--arg=w=-0.1..0.1"]
    [report] = reports(command(*words, "--json", "--html=page.html"))
    assert (report["coverage"]["exercised"], report["coverage"]["instructions"]) == (2, 3)
    assert "net.py:7" in (tmp_path / "page.html").read_text()
    listed = command(*words, "--coverage").stdout
    assert "66% exercised" in listed and "never picks operand 1  net.py:7" in listed
