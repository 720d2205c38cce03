"""Clocks, memory readings and tables that the benchmarks share."""

import json
import math
import mmap
import os
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.helpers import ROOT, SCRIPTS
from xla_runner.checking.inputs import arguments_from
from xla_runner.inputs.generator import Generator
from xla_runner.literals.formats import LiteralFile

SHARED = ROOT.parent / "shared"
MODELS = SHARED / "models"
PEER_LIMIT = 120
# Fields of /proc/PID/stat.
_TICKS, _RESIDENT_PAGES = slice(13, 15), 23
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


class Usage(NamedTuple):
    """Of a command's processes together."""

    seconds: float
    processor_seconds: float
    peak_bytes: int
    printed: str


def usage_of(*words):
    started, peak, ticks = time.perf_counter(), 0, {}
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen([SCRIPTS / "xla-runner", *map(str, words)], stdout=output) as process,
    ):
        while process.poll() is None:
            with suppress(OSError):
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                stats = {pid: Path(f"/proc/{pid}/stat").read_text().split() for pid in (process.pid, *children)}
                peak = max(peak, sum(int(each[_RESIDENT_PAGES]) for each in stats.values()) * mmap.PAGESIZE)
                ticks |= {pid: sum(map(int, each[_TICKS])) for pid, each in stats.items()}
            time.sleep(0.05)
        output.seek(0)
        processor = sum(ticks.values()) / os.sysconf("SC_CLK_TCK")
        return Usage(time.perf_counter() - started, processor, peak, output.read())


def with_peak_memory(*words):
    used = usage_of(*words)
    return used.seconds, used.peak_bytes, used.printed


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
