"""`xla-runner blame` and `xla-runner reduce`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from xla_runner.checking.options import Options
from xla_runner.diagnosis.blame import blame as find_fault
from xla_runner.diagnosis.reduce import reduce as reduce_module
from xla_runner.reports import as_json, passes
from xla_runner.verdicts.verdict import Verdict

from . import flags
from .session import Session


def _files_named_in(options: dict[str, Any]) -> list[Path]:
    return Options(**flags.given({**options, "nonfinite": None})).files


def blame(module: Path, **options: Any) -> int:
    session = Session.taking(options)
    session.guard_outputs([module, *_files_named_in(options)], options["record"])
    with session.progress(f"checking {module}") as progress:
        found = find_fault(module, progress=progress, detailed=bool(session.html), **flags.given(options))
    if found.verdict == Verdict.ERROR:
        session.err.line(("error: ", "bold red"), found.report.reason)
    if session.as_json:
        print(as_json.to_json(found))
    elif found.verdict != Verdict.ERROR:
        passes.show_blame(session.out, found)
    return session.finish([found.report], found)


def reduce(module: Path, output: Path, **options: Any) -> int:
    session = Session.taking(options)
    with session.progress(f"checking {module}", in_logs=True) as progress:
        result = reduce_module(module, output, progress=progress, **flags.given(options))
    if result.verdict == Verdict.ERROR:
        session.err.line(("error: ", "bold red"), result.reason)
    if session.as_json:
        print(as_json.to_json(asdict(result)))
    elif result.failure:
        early = f", stopped by the {result.stopped_by}" * bool(result.stopped_by)
        sizes = f"{result.instructions_before:,} instructions reduced to {result.instructions_after:,}"
        session.out.line((result.failure, "bold red"), f"  {module}: {sizes} in {result.seconds:.1f} s{early}")
        session.out.line(f"  report: {output / 'report.md'}\n  reproduce: {result.reproduce}")
    elif result.verdict != Verdict.ERROR:
        session.out.line((result.verdict, "bold"), f"  {module}: there is no failure to reduce")
    return Verdict(result.verdict).exit_status
