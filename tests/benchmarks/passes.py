"""`passes` on real models and on the corpus. GPU_PLATFORM names the plugin, and EVERY=N takes each Nth module."""

import os
import resource
import tempfile
from collections import Counter
from pathlib import Path

import xla_runner
from tests.benchmarks.measuring import SHARED, heading, inputs_of, models, row
from tests.conformance import cases
from tests.helpers import command, reports
from xla_runner.errors import RunnerError
from xla_runner.hlo import loading
from xla_runner.inputs.generator import Generator
from xla_runner.platforms import dumping
from xla_runner.platforms.base import Settings

TARGETS = {"cpu": ("cpu", None), "h100": (os.environ.get("GPU_PLATFORM", "gpu"), "h100")}
EVERY = int(os.environ.get("EVERY", "1"))


def processor_seconds(*words):
    """Of the command and its workers, with its report."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    [report] = reports(command(*words, "--json"))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return report, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def walks(paths=None):
    columns = "verdict", "dumps", "unchanged", "in part", "whole", "not evaluated", "run, s", "walk over run"
    heading("Walks over per-pass dumps", "model", "target", *columns)
    for path in paths or models()[::EVERY]:
        module = Generator(loading.load(path)).with_constants()
        if module.is_optimized:
            continue
        inputs = ["--inputs", inputs_of(path)] if inputs_of(path) else []
        _, run = processor_seconds("run", path, *inputs)
        for name, (platform, target) in TARGETS.items():
            with tempfile.TemporaryDirectory() as folder:
                try:
                    dumping.dump_passes(module, platform, Settings(), Path(folder), target)
                except RunnerError as error:
                    row(path.stem, name, f"it does not compile: {str(error)[:150]}")
                    continue
                report, walking = processor_seconds("passes", folder, *inputs)
            walk = report["walks"][0]
            counts = [walk[each] for each in ("dumps", "unchanged", "compared_in_part", "compared_whole")]
            verdict = walk["verdict"] if walk["verdict"] in ("match", "rounding") else walk["explanation"]
            reasons = {each["reason"][:150] for each in walk["unevaluated"]}
            row(
                path.stem,
                name,
                verdict,
                *counts,
                " ".join([str(len(walk["unevaluated"])), *reasons]),
                run,
                walking / run,
            )


def corpus_walks(offset=0):
    heading("Wrong passes in the corpus, with edge cases", "module", "target", "verdict", "pass", "explanation")
    totals = Counter()
    for number, (case, module, _) in enumerate(cases(SHARED / "corpus")):
        for name, (platform, target) in TARGETS.items() if number % EVERY == offset else ():
            report = xla_runner.passes(module, platform=platform, target=target, edge_cases=True, iterations=3)
            totals[name, report.verdict] += 1
            if report.verdict not in ("match", "rounding"):
                reasons = [each.reason for walk in report.walks for each in walk.unevaluated[:1]]
                why = report.reason or " ".join([report.walks[0].explanation, *reasons])
                row(case["name"], name, report.verdict, report.first_wrong_pass, why.partition("\n")[0][-250:])
    for (name, verdict), count in sorted(totals.items()):
        row("all", name, verdict, "", count)
