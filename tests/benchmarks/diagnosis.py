"""`blame` and `reduce` on real miscompiles that are buried in a larger model."""

import csv
import time
from pathlib import Path

from tests.benchmarks.measuring import SHARED, arguments_of, command_seconds, heading, row
from tests.benchmarks.speed import scratch
from tests.burying import buried
from tests.helpers import command, reports
from xla_runner.checking.outcome import Outcome
from xla_runner.diagnosis.cases import save_case
from xla_runner.hlo import loading


def timed(*words):
    started = time.perf_counter()
    [report] = reports(command(*words, "--json"))
    return report, time.perf_counter() - started


def diagnosis():
    heading(
        "Buried miscompiles",
        "case",
        "in a loop",
        "instructions",
        "blamed",
        "passes",
        "blame over run",
        "reduced to",
        "reduce over run",
    )
    cases = csv.DictReader((SHARED / "miscompiles" / "cases.tsv").read_text().splitlines(), delimiter="\t")
    for name in (case["name"] for case in cases if case["verdict_on_jaxlib_0.10.2"] == "mismatch"):
        module = loading.load(path := SHARED / "miscompiles" / f"{name}.hlo")
        for in_loop in (False, True):
            folder = Path(scratch().name)
            # XLA gets this one right once another op uses its result.
            case = buried(module, arguments_of(path, module), in_loop, reverse=name != "inplace-shifted-update")
            text, inputs = save_case(folder, Outcome(*case, None, None))
            run = command_seconds("run", text, "--inputs", inputs, status=(0, 1))
            blame, blaming = timed("blame", text, "--inputs", inputs)
            if blame["verdict"] != "mismatch":
                row(name, in_loop, "XLA gets it right here")
                continue
            reduction, reducing = timed("reduce", text, "--inputs", inputs, "--output", folder / "reduced")
            command_seconds("run", folder / "reduced/module.hlo", "--inputs", folder / "reduced/module.pb", status=(1,))
            found = " ".join(blame["instructions"]), " ".join(blame["passes"])
            row(
                name,
                in_loop,
                reduction["instructions_before"],
                *found,
                blaming / run,
                reduction["instructions_after"],
                reducing / run,
            )
