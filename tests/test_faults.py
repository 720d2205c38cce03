"""Signals at random moments. KILL_COUNT sets how many; the default is quick."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import ADD, ENDLESS, SCRIPTS, array, command, write_record
from xla_runner.literals.formats import LiteralFile
from xla_runner.suites import manifest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds processes through /proc")
COUNT = int(os.environ.get("KILL_COUNT", "12"))


def processes_in(folder):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if int(entry.name) != os.getpid() and (entry / "cwd").readlink() == folder:
                found.append(int(entry.name))
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_record_and_a_golden_are_always_old_or_new(tmp_path):
    (tmp_path / "m.hlo").write_text(ADD.replace("[4]", "[200000]"))
    lines = [["run", "m.hlo", "--record=m.pb"], ["golden", "update", "."], ["golden", "update", ".", "--jobs=2"]]
    chooser, started = random.Random(0), time.monotonic()
    assert command(*lines[2], "--iterations=30", cwd=tmp_path).returncode == 0
    duration, interrupted = time.monotonic() - started, 0
    for number in range(COUNT):
        how = ("int", "kill", "term", "worker", "hup")[number % 5]
        words = [SCRIPTS / "xla-runner", *lines[number % 3], "--iterations=30", f"--seed={number}"]
        with subprocess.Popen(
            words,
            cwd=tmp_path,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "TMPDIR": str(tmp_path)},
        ) as process:
            wait_until(lambda: len(processes_in(tmp_path)) > 1 or process.poll() is not None)
            time.sleep(chooser.uniform(0, 0.8 * duration))
            if how == "worker":
                subprocess.run(
                    ["kill", "-9", *(str(pid) for pid in processes_in(tmp_path)[-1:] if pid != process.pid)],
                    capture_output=True,
                )
            else:
                process.send_signal(signal.Signals[f"SIG{how.upper()}"])
            assert "Traceback" not in process.communicate()[1]
        interrupted += process.returncode != 0
        wait_until(lambda: not processes_in(tmp_path))
        assert sum(each.result is not None for each in LiteralFile(tmp_path / "m.pb")) == 30
        assert manifest.read(tmp_path / "m.golden.toml").versions
        for partial in tmp_path.glob(".xla-runner-*") if how == "kill" else ():
            partial.unlink()
        assert sorted(os.listdir(tmp_path)) == ["m.golden.toml", "m.hlo", "m.pb"], how
    assert interrupted


@pytest.mark.parametrize(
    "words",
    [["--reference-platform=none"], ["--platform=exec:sh -c 'sleep 99' x", "--reference-platform=none"], ["--jobs=2"]],
)
def test_nothing_that_hangs_outlives_the_command(tmp_path, words):
    (tmp_path / "m.hlo").write_text(ENDLESS)
    with subprocess.Popen(
        [SCRIPTS / "xla-runner", "run", "m.hlo", *words], cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as process:
        wait_until(lambda: len(processes_in(tmp_path)) > 1)
        time.sleep(1.5)
        process.kill()
    wait_until(lambda: not processes_in(tmp_path))


def test_a_full_disk_leaves_the_old_record(tmp_path):
    (tmp_path / "m.hlo").write_text(ADD.replace("[4]", "[200000]"))
    write_record(tmp_path / "m.pb", ([array([1], "f32")],))
    old = (tmp_path / "m.pb").read_bytes()
    script = f"ulimit -f 100; {SCRIPTS}/xla-runner run m.hlo --record m.pb"
    finished = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (finished.returncode, "cannot write m.pb" in finished.stderr) == (2, True)
    assert ((tmp_path / "m.pb").read_bytes(), len(os.listdir(tmp_path))) == (old, 2)
