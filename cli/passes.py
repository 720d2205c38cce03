"""`xla-runner passes`."""

from pathlib import Path
from typing import Any

from xla_runner.diagnosis import passes as library
from xla_runner.reports import as_json
from xla_runner.reports import passes as rendering
from xla_runner.verdicts.verdict import Verdict

from . import flags
from .session import Session


def passes(source: Path, patterns: tuple[str, ...], **options: Any) -> int:
    session = Session.taking(options)
    with session.progress(f"reading {source}") as progress:
        report = library.passes(source, patterns=patterns, progress=progress, **flags.given(options))
    errors = [report.reason, *(each.explanation for each in report.walks if each.verdict == Verdict.ERROR)]
    for reason in filter(None, errors):
        session.err.line(("error: ", "bold red"), reason)
    if session.as_json:
        print(as_json.to_json(report))
    else:
        rendering.show(session.out, report)
    return Verdict(report.verdict).exit_status
