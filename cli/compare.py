"""`xla-runner compare`."""

from pathlib import Path
from typing import Any

from xla_runner.checking import stored
from xla_runner.verdicts.verdict import Verdict

from .session import Session


def compare(actual: Path, expected: Path | None, **options: Any) -> int:
    session = Session.taking(options)
    session.guard_outputs([actual, *filter(None, [expected])])
    reports = stored.compare(actual, expected, **options)
    for report in reports:
        session.show(report, detailed=len(reports) == 1 or report.verdict == Verdict.MISMATCH)
    return session.finish(reports)
