"""`xla-runner passes`."""

from pathlib import Path
from typing import Any

import click

from xla_runner.verdicts.verdict import Verdict

from . import flags
from .session import Session


@click.command()
@click.argument("source", type=flags.PATH, metavar="DUMP|MODULE")
@flags.target
@click.option(
    "--target",
    metavar="GPU",
    help="Compile for a100, h100, b200 or a dump's gpu_target_config file, with no card.",
)
@click.option("--keep", type=flags.PATH, metavar="DIR", help="Leave the module's dump in this new folder.")
@click.option(
    "-k",
    "--filter",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Only the dump's modules whose name holds this.",
)
@flags.combined(flags.inputs, flags.generation, flags.bounds, flags.reading)
@click.option(
    "--output",
    "-o",
    type=flags.PATH,
    metavar="DIR",
    help="Write the wrong change as before.hlo, after.hlo and inputs.pb.",
)
@flags.as_json
def passes(source: Path, **options: Any) -> int:
    """Name the first of the compiler's passes that changes what a module means.

    DUMP is a folder that --xla_dump_hlo_pass_re wrote, for any back end. A MODULE is compiled first. Exits with 1 for
    a wrong pass, and with 3 if none is wrong but a dump could not be evaluated.

    \b
    Example:
      xla-runner passes model.hlo --platform gpu --target h100
    """
    from xla_runner.diagnosis import passes as library
    from xla_runner.reports import as_json
    from xla_runner.reports import passes as rendering

    session = Session.taking(options)
    with session.progress(f"reading {source}") as progress:
        report = library.passes(source, patterns=session.patterns, progress=progress, **flags.given(options))
    errors = [report.reason, *(each.explanation for each in report.walks if each.verdict == Verdict.ERROR)]
    for reason in filter(None, errors):
        session.err.line(("error: ", "bold red"), reason)
    if session.as_json:
        print(as_json.to_json(report))
    else:
        rendering.show(session.out, report)
    return Verdict(report.verdict).exit_status
