"""`reduce`: the smallest module with the same failure, saved as a bug report."""

import math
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
from xla_runner.diagnosis import cases, failures, slicing
from xla_runner.diagnosis.cuts import Cut
from xla_runner.diagnosis.failures import CommandFailure, Failure
from xla_runner.diagnosis.shrinking import OutOfTimeError, Shrinker
from xla_runner.errors import RunnerError, printable
from xla_runner.hlo import loading, round_trip
from xla_runner.hlo.module import Module
from xla_runner.reports import bug_report
from xla_runner.verdicts.verdict import Verdict


@dataclass(frozen=True)
class Reduction:
    module: str
    # That of the check, or mismatch where there was a failure to reduce.
    verdict: str
    # mismatch, crash, hang, compile error or test; empty when nothing fails, and then nothing is written.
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
    contents = cases.reduction_files(loaded, has_reference=chosen.reference_module is not None)
    cases.guard(folder, contents, [*filter(None, [loaded.path]), *chosen.files])
    failure: Failure | Cut | None
    if test:
        failure = CommandFailure(test, *failures.first_arguments(loaded, chosen), chosen)
    else:
        report, failure, _ = failures.find(loaded, chosen)
        if failure is None:
            return Reduction(printable(loaded.name), report.verdict, reason=report.reason)
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(failure, Cut):
        case = _Case("mismatch", failure.after, failure.outcome, reference=failure.before)
        case.symptom = f"{cases.MODULE} means something else than {cases.REFERENCE}."
    else:
        case = _shrunk(failure, started + (budget or math.inf), progress)
    return Reduction(
        module=printable(loaded.name),
        verdict=Verdict.MISMATCH,
        failure=case.kind,
        reason=case.symptom,
        output=printable(folder),
        instructions_before=sum(1 for _ in loaded.instructions()),
        instructions_after=sum(1 for _ in case.module.instructions()),
        attempts=case.attempts,
        stopped_by=case.stopped_by,
        reproduce=_save(folder, case, chosen, test),
        seconds=round(time.monotonic() - started, 4),
    )


@dataclass
class _Case:
    kind: str
    module: Module
    outcome: Outcome
    # The module that it should agree with, if that is another.
    reference: Module | None = None
    symptom: str = ""
    repeat: int = 1
    attempts: int = 0
    stopped_by: str = ""


def _shrunk(failure: Failure, deadline: float, progress: Callable[[str], None] | None) -> _Case:
    shrinker, stopped_by = Shrinker(failure, deadline, progress), ""
    piece = None
    try:
        shrinker.isolate()
        shrinker.simplify()
        piece = None if shrinker.improved else slicing.smallest(failure)
    except (OutOfTimeError, KeyboardInterrupt) as stop:
        stopped_by = "budget" if isinstance(stop, OutOfTimeError) else "interrupt"
    module, arguments = piece or shrinker.smallest()
    case = _Case(failure.kind, module, Outcome(module, arguments, None, None))
    case.repeat, case.attempts, case.stopped_by = failure.options.repeat, shrinker.attempts, stopped_by
    if isinstance(failure, CommandFailure):
        case.symptom = f"The test command exits with status {failure.status}."
    elif failure.kind == "hang":
        case.symptom = f"It is still running after {failure.options.timeout:g} s."
    else:
        try:
            case.outcome = failure.outcome(module, arguments)
        except RunnerError as error:
            case.symptom = str(error)
    return case


def _save(folder: Path, case: _Case, options: Options, test: str | None) -> str:
    """Gives the command that shows the failure again."""
    # What is still StableHLO fails only as that.
    name = cases.STABLEHLO if case.module.stablehlo and not case.reference else cases.MODULE
    module = cases.save_module(folder / name, case.module)
    if name == cases.MODULE and not case.reference and round_trip.holds_chlo(case.module):
        # XLA's own tools know CHLO's ops only as MLIR.
        module = cases.save_module(folder / cases.STABLEHLO, case.module)
    inputs = cases.save_record(folder / cases.RECORD, case.outcome)
    reference = case.reference and cases.save_module(folder / cases.REFERENCE, case.reference)
    rerun = replace(Options(), **{name: getattr(options, name) for name in _STILL_APPLY}, repeat=case.repeat)
    commands = [
        replace(rerun, inputs=inputs.name, reference_module=reference and reference.name).command("run", module.name)
    ]
    commands += [] if reference else [_upstream_command(options, case.outcome, module)]
    text = bug_report.render(case.kind, case.symptom, case.outcome, module.read_text(), commands, _facts(options, test))
    with files.replacing(folder / cases.REPORT) as file:
        file.write(printable(text).encode())
    return replace(rerun, inputs=inputs, reference_module=reference).command("run", module)


def _facts(options: Options, test: str | None) -> dict[str, str]:
    facts = {"platform": options.platform, "XLA flags": " ".join(_flags(options)) or "none"}
    facts |= {"test": test} if test else {}
    facts |= {name: version(name) for name in ("xla-runner", "jaxlib", "numpy")}
    facts |= {"Python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    return facts | ({"XLA_FLAGS": os.environ["XLA_FLAGS"]} if "XLA_FLAGS" in os.environ else {})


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


def _upstream_command(options: Options, outcome: Outcome, module: Path) -> str:
    words = [
        "run_hlo_module",
        f"--platform={'gpu' if options.platform.startswith('gpu') else 'cpu'}",
        "--input_literals_file=module.pb",
    ]
    if module.suffix == ".mlir":
        words.append("--input_format=stablehlo")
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
    return shlex.join([*words, *_flags(options), module.name])
