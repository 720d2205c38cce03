"""`xla-runner blame` and `xla-runner reduce`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from xla_runner.verdicts.verdict import Verdict

from . import flags
from .session import Session


def _files_named_in(options: dict[str, Any]) -> list[Path]:
    from xla_runner.checking.options import Options

    return Options(**flags.given({**options, "nonfinite": None})).files


@click.command()
@click.argument("module", type=flags.PATH)
@flags.checking
@click.option("--record", type=flags.PATH, metavar="FILE", help="Write each iteration's arguments and results.")
@click.option(
    "--nonfinite", is_flag=True, help="Count NaN or infinity in the result as a fault, even if both sides agree."
)
@flags.combined(flags.html, flags.as_json)
def blame(module: Path, **options: Any) -> int:
    """Name the instructions, and the compiler pass, behind a mismatch, a crash, a hang or a compile error.

    Exits with 1 when it finds a fault. Without one, it says where the rounding error comes from.

    \b
    Example:
      xla-runner blame model.hlo --inputs model.pb --html blame.html
    """
    from xla_runner.diagnosis import blame as library
    from xla_runner.reports import as_json, passes

    session = Session.taking(options)
    session.guard_outputs([module, *_files_named_in(options)], options["record"])
    with session.progress(f"checking {module}") as progress:
        found = library.blame(module, progress=progress, detailed=bool(session.html), **flags.given(options))
    if found.verdict == Verdict.ERROR:
        session.err.line(("error: ", "bold red"), found.report.reason)
    if session.as_json:
        print(as_json.to_json(found))
    elif found.verdict != Verdict.ERROR:
        passes.show_blame(session.out, found)
    return session.finish([found.report], found)


@click.command()
@click.argument("module", type=flags.PATH)
@flags.output_folder("module.hlo, module.pb and report.md")
@click.option(
    "--test",
    metavar="COMMAND",
    help="Keep this command's exit status instead. It gets the module's path, or {module} and {inputs}.",
)
@click.option(
    "--budget", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Stop then, and keep the best so far."
)
@flags.combined(flags.checking, flags.as_json)
def reduce(module: Path, output: Path, **options: Any) -> int:
    """Shrink a module while its mismatch, crash, hang or compile error persists, and write a bug report.

    Exits with 1 when there was a failure to reduce.

    \b
    Example:
      xla-runner reduce model.hlo --inputs model.pb --output bug/
    """
    from xla_runner.diagnosis import reduce as library
    from xla_runner.reports import as_json

    session = Session.taking(options)
    with session.progress(f"checking {module}", in_logs=True) as progress:
        result = library.reduce(module, output, progress=progress, **flags.given(options))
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
