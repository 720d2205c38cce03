import os
import pty
import subprocess
from pathlib import Path

import click
import numpy as np
import pytest
from xla_runner.cli import main

from tests.helpers import ADD, ENDLESS, FUSED, SCRIPTS, array, command, hlo, reports, unary, write_files, write_record
from xla_runner.literals.formats import LiteralFile

pytestmark = pytest.mark.usefixtures("here")
X = array([1, 2, 3, 4], "f32")
ONLY_NAN = hlo("x = f32[4] parameter(0) e = f32[4] exponential(x) n = f32[4] negate(e) r = f32[4] sqrt(n)")


def test_run_records_and_replay_checks():
    write_files(add_hlo=ADD)
    finished = command("run", "add.hlo", "--iterations=3", "--record=add.pb")
    assert (finished.returncode, finished.stderr, finished.stdout.split()[:2]) == (0, "", ["match", "add.hlo"])
    iterations = list(LiteralFile(Path("add.pb")))
    assert len(iterations) == 3
    for each in iterations:
        assert (each.arguments[0].value + each.arguments[1].value == each.result.value).all()
        assert (each.result.value == each.reference_result.value).all()
    assert reports(command("replay", "add.hlo", "add.pb", "--json"))[0]["iterations"] == 3
    write_record("wrong.pb", ([X, X], X + X), ([X, X], X))
    finished = command("replay", "add.hlo", "wrong.pb")
    assert finished.returncode == 1
    assert "iteration 1: 4 of 4 elements" in finished.stdout and "bounds that would pass" in finished.stdout


@pytest.mark.parametrize(
    ("names", "status"),
    [("good", 0), ("good nan", 3), ("nan wrong good", 1), ("wrong broken nan", 2)],
)
def test_exit_status_over_many_modules(faulty, names, status):
    write_files(good_hlo=ADD, nan_hlo=ONLY_NAN, wrong_hlo=FUSED, broken_hlo="HloModule")
    finished = command("run", *(f"{name}.hlo" for name in names.split()), "--platform", faulty, "--json")
    verdicts = {"good": "match", "nan": "inconclusive", "wrong": "mismatch", "broken": "error"}
    assert [each["verdict"] for each in reports(finished)] == [verdicts[name] for name in names.split()]
    assert (finished.returncode, bool(finished.stderr)) == (status, status == 2)


def test_a_mismatch_is_recorded_and_an_error_leaves_the_old_record(faulty):
    write_files(wrong_hlo=FUSED, crash_hlo=unary("cbrt"))
    assert command("run", "wrong.hlo", "--platform", faulty, "--record=r.pb").returncode == 1
    before = Path("r.pb").read_bytes()
    assert command("compare", "r.pb").returncode == 1
    assert command("run", "crash.hlo", "--platform", faulty, "--record=r.pb").returncode == 2
    assert Path("r.pb").read_bytes() == before and len(os.listdir()) == 3


def test_a_crash_or_a_hang_in_xla_costs_one_module():
    write_files(
        crash_hlo=hlo("p = (f32[]) parameter(0) x = f32[] get-tuple-element(p), index=99999999"),
        hang_hlo=ENDLESS,
        add_hlo=ADD,
    )
    found = reports(
        command("run", "crash.hlo", "hang.hlo", "add.hlo", "--reference-platform=none", "--timeout=0.5", "--json")
    )
    assert [each["verdict"] for each in found] == ["error", "error", "ran"]
    assert found[1]["status"] == "hang"


def test_print_shows_values_and_leaves_json_alone():
    write_files(add_hlo=ADD)
    words = "run", "add.hlo", "--arg", "x=[1,2,3,4]", "--arg", "y=0.5", "--print"
    assert "result:\nf32[4] {1.5, 2.5, 3.5, 4.5}" in command(*words).stdout
    assert len(reports(command(*words, "--json"))) == 1


@pytest.mark.parametrize(
    "line",
    [
        "run missing.hlo",
        "run add.hlo --inputs add.hlo",
        "run add.hlo --inputs short.pb",
        "run add.hlo --record add.hlo",
        "run add.hlo --record no/folder.pb",
        "run add.hlo --record /dev/full",
        "run add.hlo --abs-error-bound=nan",
        "run add.hlo --timeout=0",
        "run add.hlo --shard 3/2",
        "run empty",
        "replay add.hlo",
        "replay add.hlo short.pb",
        "show short.pb --select result",
        "convert add.hlo add.exe",
        "compare short.pb",
        "plan short.pb",
    ],
)
def test_bad_input_gets_a_message_and_status_2(line):
    write_files(add_hlo=ADD)
    write_record("short.pb", ([X],))
    Path("empty").mkdir()
    finished = command(*line.split())
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "rror: " in finished.stderr and "Traceback" not in finished.stderr
    assert Path("add.hlo").read_text() == ADD


def test_compare_pairs_files_and_folders():
    np.savez("a.npz", first=X, second=-X)
    np.savez("b.npz", second=-X, first=X + np.float32(0.01))
    finished = command("compare", "a.npz", "b.npz")
    assert finished.returncode == 1 and "rel error up to" in finished.stdout
    assert command("compare", "a.npz", "b.npz", "--abs-error-bound=0.02").returncode == 0
    for folder, task in (("one", 0), ("two", 1)):
        Path(folder).mkdir()
        Path(f"{folder}/out.task_{task}.device_0.literal_0.txt").write_text("f32[2] {1, 2}")
    assert command("compare", "one", "two").returncode == 0
    Path("two/out.task_1.device_1.literal_0.txt").write_text("f32[2] {1, 2}")
    assert [each["verdict"] for each in reports(command("compare", "one", "two", "--json"))] == ["match", "mismatch"]


def test_show_and_convert():
    write_files(add_hlo=ADD)
    write_record("r.pb", ([X, X], (X, array([[1, np.nan]], "bf16"))))
    assert reports(command("show", "add.hlo", "--json"))[0]["opcodes"] == {"parameter": 2, "add": 1}
    [shown] = reports(command("show", "r.pb", "--select", "result.1[0]", "--values", "--json"))
    assert (shown["values"], shown["nans"], shown["max"]) == ([1, "nan"], 1, 1)
    assert command("show", "r.pb", "--select=arguments.0[1:3]", "--values").stdout == "f32[2] {2, 3}\n"
    command("convert", "r.pb", "r.json.gz")
    command("convert", "r.json.gz", "x.npy", "--select=result.0")
    assert (np.load("x.npy") == X).all()
    command("convert", "add.hlo", "add.mlir")
    assert "stablehlo.add" in Path("add.mlir").read_text()


def on_a_terminal(*words, **environment):
    leader, follower = pty.openpty()
    subprocess.run(
        [SCRIPTS / "xla-runner", *words],
        stdout=follower,
        env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment},
        check=False,
    )
    os.close(follower)
    with open(leader, "rb", buffering=0) as screen:
        return screen.read(4096).decode()


def test_a_terminal_gets_colour_and_names_stay_text():
    name = "a\x1b]0;title\x07[red].hlo"
    Path(name).write_text(ADD)
    assert "\x1b[1;32mmatch" in on_a_terminal("run", name)
    assert "\x1b[1;32m" not in on_a_terminal("run", name, NO_COLOR="1")
    for shown in (on_a_terminal("run", name, COLUMNS="30"), command("run", name).stdout):
        assert r"a\x1b]0;title\x07[red].hlo" in shown and "\x1b]" not in shown


def test_a_closed_pipe_is_quiet():
    write_record("big.pb", ([np.zeros(200_000, np.int32)],))
    script = f"{SCRIPTS}/xla-runner show big.pb --values | head -c1; exit ${{PIPESTATUS[0]}}"
    finished = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (141, "")


def test_every_help_has_an_example_and_loads_no_heavy_library():
    pending = [main.command]
    while pending:
        each = pending.pop()
        assert "Example:\n" in each.get_help(click.Context(each)), each.name
        pending += getattr(each, "commands", {}).values()
    imported = command("run", "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "click" in imported and not any(name in imported for name in ("numpy", "ml_dtypes", "jaxlib", "protobuf"))


def test_shell_completion():
    environment = {
        **os.environ,
        "_XLA_RUNNER_COMPLETE": "bash_complete",
        "COMP_WORDS": "xla-runner run --iso",
        "COMP_CWORD": "2",
    }
    assert command(env=environment).stdout == "plain,--isolate\n"
