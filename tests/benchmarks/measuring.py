"""Clocks, memory readings and tables that the benchmarks share."""

import json
import math
import re
import subprocess
import time
from pathlib import Path

from tests.helpers import ROOT, SCRIPTS
from xla_runner.checking.inputs import Generator, arguments_from
from xla_runner.literals.formats import LiteralFile

SHARED = ROOT.parent / "shared"
MODELS = SHARED / "models"
PEER_LIMIT = 120
SCALE_MODELS = ("gemma3_1b_flax_call", "mobilenet_v2")


def timed_set():
    names = re.findall(r"^\| (\S+) \| (?:over )?[\d.]+ \|", (MODELS / "README.md").read_text(), re.MULTILINE)
    return [MODELS / f"{name}.hlo" for name in names]


def models():
    return [path for path in sorted(MODELS.glob("*.hlo")) if path.stem not in SCALE_MODELS]


def inputs_of(path):
    return path.with_suffix(".pb") if path.with_suffix(".pb").exists() else None


def arguments_of(path, module):
    return (
        arguments_from(LiteralFile(inputs_of(path))[0], module) if inputs_of(path) else Generator(module).arguments(0)
    )


def seconds(work, repeats=1):
    """The best time of `repeats` calls."""
    best = math.inf
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - started)
    return best


def command_seconds(*words, repeats=1, status=(0,), program="xla-runner"):
    def run():
        finished = subprocess.run([SCRIPTS / program, *map(str, words)], capture_output=True, text=True)
        assert finished.returncode in status, (words, finished.stdout, finished.stderr)

    return seconds(run, repeats)


def peer(*words, limit=PEER_LIMIT):
    """The peer's seconds by phase. A run that reaches the limit counts as the limit."""
    finished = subprocess.run(
        [SHARED / "peer" / "xla-peer", *map(str, words), f"--timeout={limit}"], capture_output=True, text=True
    )
    if finished.returncode in (142, -14):
        return {"interpreter_s": limit, "total_s": limit}
    assert finished.returncode in (0, 1), (words, finished.stderr[-500:])
    return json.loads(finished.stdout.splitlines()[-1])


def with_peak_memory(*words):
    """Seconds, the most resident bytes of the command's processes together, and what it printed."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen([SCRIPTS / "xla-runner", *map(str, words)], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            try:
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                peak = max(
                    peak,
                    sum(
                        int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096
                        for pid in (process.pid, *children)
                    ),
                )
            except OSError:
                pass
            time.sleep(0.02)
        return time.perf_counter() - started, peak, process.stdout.read()


def geometric_mean(numbers):
    return math.exp(sum(map(math.log, numbers)) / len(numbers))


def heading(title, *columns):
    print(f"\n## {title}\n")
    if columns:
        row(*columns)
        row(*["---"] * len(columns))


def row(*cells):
    texts = (
        f"{cell:,.0f}"
        if isinstance(cell, float) and cell >= 100
        else f"{cell:.3g}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)
