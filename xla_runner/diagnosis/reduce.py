"""`reduce`: the smallest module with the same failure, saved as a bug report."""

import os
import platform
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from xla_runner import files
from xla_runner.checking import plugins
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.diagnosis import failures, graphs
from xla_runner.diagnosis.failures import CommandFailure, Failure
from xla_runner.diagnosis.shrinking import OutOfTimeError, Shrinker
from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo import loading
from xla_runner.reports import bug_report
from xla_runner.verdicts.verdict import Verdict


@dataclass(frozen=True)
class Reduction:
    module: str
    # That of the check, or mismatch where there was a failure to reduce.
    verdict: str
    # mismatch, crash, hang or test; empty when nothing fails, and then nothing is written.
    failure: str = ""
    reason: str = ""
    output: str = ""
    instructions_before: int = 0
    instructions_after: int = 0
    attempts: int = 0
    # What ended the search early: budget or interrupt.
    stopped_by: str = ""
    reproduce: str = ""
    seconds: float = 0.0


def reduce(
    module: loading.Source,
    output: "os.PathLike[str] | str",
    *,
    test: str | None = None,
    budget: float | None = None,
    progress: Callable[[str], None] | None = None,
    **options: Any,
) -> Reduction:
    """Write module.hlo, module.pb and report.md to the folder `output`. The keywords are those of `check`.

    With `test`, the failure is that this command exits as it does on the original module.
    """
    started, chosen, folder = time.monotonic(), Options(**options), Path(output)
    plugins.load_all(chosen.plugins)
    loaded = loading.load(module, chosen.reading)
    sources = [Path(each).resolve() for each in (loaded.path, chosen.inputs) if isinstance(each, str | os.PathLike)]
    if any((folder / name).resolve() in sources for name in ("module.hlo", "module.pb")):
        raise InputError(f"{folder} holds the files that are being reduced; choose another output folder")
    failure: Failure | None
    if test:
        failure = CommandFailure(test, *failures.first_arguments(loaded, chosen), chosen)
    else:
        report, failure, _ = failures.find(loaded, chosen)
        if failure is None:
            return Reduction(loaded.name, report.verdict, reason=report.reason)
    folder.mkdir(parents=True, exist_ok=True)
    shrinker, stopped_by = Shrinker(failure, started + (budget or float("inf")), progress), ""
    try:
        shrinker.isolate()
        shrinker.simplify()
    except (OutOfTimeError, KeyboardInterrupt) as stop:
        stopped_by = "budget" if isinstance(stop, OutOfTimeError) else "interrupt"
    smallest = (
        graphs.to_module(shrinker.best, failure.module) if shrinker.improved else (failure.module, failure.arguments)
    )
    outcome, symptom = Outcome(*smallest, None, None), ""
    if isinstance(failure, CommandFailure):
        symptom = f"The test command exits with status {failure.status}."
    elif failure.kind == "hang":
        symptom = f"It is still running after {failure.options.timeout:g} s."
    else:
        try:
            outcome = failure.outcome(*smallest)
        except RunnerError as error:
            symptom = str(error)
    text, inputs = failures.save_case(folder, outcome)
    rerun = replace(Options(), **{name: getattr(chosen, name) for name in _STILL_APPLY}, repeat=failure.options.repeat)
    commands = [replace(rerun, inputs=inputs.name).command("run", text.name), _upstream_command(chosen, outcome)]
    versions = {name: version(name) for name in ("xla-runner", "jaxlib", "numpy")}
    versions |= {"Python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    facts = {
        "platform": chosen.platform,
        "XLA flags": " ".join(_flags(chosen)) or "none",
        **({"test": test} if test else {}),
        **versions,
    }
    if "XLA_FLAGS" in os.environ:
        facts["XLA_FLAGS"] = os.environ["XLA_FLAGS"]
    with files.replacing(folder / "report.md") as file:
        file.write(bug_report.render(failure.kind, symptom, outcome, text.read_text(), commands, facts).encode())
    sizes = (sum(1 for _ in each.instructions()) for each in (loaded, outcome.module))
    reproduce = replace(rerun, inputs=inputs).command("run", text)
    seconds = round(time.monotonic() - started, 4)
    return Reduction(
        loaded.name,
        Verdict.MISMATCH,
        failure.kind,
        symptom,
        str(folder),
        next(sizes),
        next(sizes),
        shrinker.attempts,
        stopped_by,
        reproduce,
        seconds,
    )


_STILL_APPLY = (
    "platform",
    "reference_platform",
    "xla_flags",
    "reference_xla_flags",
    "abs_error_bound",
    "rel_error_bound",
    "timeout",
    "plugins",
)


def _flags(options: Options) -> list[str]:
    return [f"--{name}={value}" for name, value in options.settings.xla_flags.items()]


def _upstream_command(options: Options, outcome: Outcome) -> str:
    words = [
        "run_hlo_module",
        f"--platform={'gpu' if options.platform.startswith('gpu') else 'cpu'}",
        "--input_literals_file=module.pb",
    ]
    if outcome.module.is_optimized:
        words.append("--run_test_hlo_passes=false")
    failing = [each for each in outcome.outputs if each.worst]
    if options.bounds:
        words += [f"--abs_error_bound={options.bounds.abs:g}", f"--rel_error_bound={options.bounds.rel:g}"]
    elif failing and min(worst := (failing[0].worst[0].abs_error, failing[0].worst[0].rel_error)) <= 1e-3:
        # Upstream's default bounds would let this one through.
        words += [
            f"--{kind}_error_bound={min(error / 2, 1e-3):.3g}"
            for kind, error in zip(("abs", "rel"), worst, strict=True)
        ]
    return shlex.join([*words, *_flags(options), "module.hlo"])
