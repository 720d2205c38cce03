"""`xla-runner watch`."""

import os
import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from xla_runner.api.recordings import Recording
from xla_runner.checking.options import Options
from xla_runner.errors import printable
from xla_runner.proto.report_pb2 import Report
from xla_runner.reports import summary
from xla_runner.suites.watching import WatchedProgram
from xla_runner.verdicts.verdict import Verdict, gravest

from . import flags
from .session import Session

_MEGABYTE = 1_000_000
# Blame takes far longer than a check, and one fault often shows in many programs.
_MOST_BLAMED = 3
_MOST_NAMED = 3
_EAGER = "(operations outside jit)"
_NOTHING_RAN = "the script ran no JAX program, so nothing was checked (Python's -I, -E and -S hide it from watch)"


def watch(command: tuple[str, ...], executions: int, max_disk: float, keep: Path | None, **options: Any) -> int:
    session = Session.taking(options)
    options = flags.given({**options, "detailed": bool(session.html)})
    session.guard_outputs([*map(Path, filter(os.path.exists, command)), *Options(**options).files])
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="xla-runner-", ignore_cleanup_errors=True) as folder:
        recording = Recording(Path(folder), executions, max_disk * _MEGABYTE)
        # With --json, standard output belongs to the JSON.
        status = recording.run(command, sys.stderr if session.as_json else None)
        reports = _Checks(session, options, keep).of(recording)
    if status or not reports:
        ending = (Verdict.ERROR, f"the script {_ending(status)}") if status else (Verdict.INCONCLUSIVE, _NOTHING_RAN)
        reports.append(_about_the_script(command, *ending))
        session.show(reports[-1])
    session.write_files(reports)
    return gravest(report.verdict for report in reports).exit_status


def _ending(status: int) -> str:
    return f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"


def _about_the_script(command: tuple[str, ...], verdict: Verdict, reason: str) -> Report:
    return Report(module=printable(shlex.join(command)), verdict=verdict, reason=printable(reason))


class _Checks:
    """Failures are shown as they are found, and everything in a table at the end."""

    def __init__(self, session: Session, options: dict[str, Any], keep: Path | None) -> None:
        self._session, self._options, self._keep = session, options, keep
        self._blamed = 0

    def of(self, recording: Recording) -> list[Report]:
        programs, skipped = recording.programs(), recording.skipped()
        by_function: dict[str, list[Report]] = {}
        for number, program in enumerate(programs, 1):
            name, watched = program.description.name, WatchedProgram(program, self._options)
            kept = program.executions
            skipped[name] += program.lost_executions
            with self._session.progress(f"checking {name} ({number} of {len(programs)})"):
                report = watched.check(self._keep)
            if report is None:
                skipped[name] += len(kept)
                continue
            self._show(watched, report)
            by_function.setdefault(_EAGER if program.is_part_of_jax else name, []).append(report)
        reports = [report for group in by_function.values() for report in group]
        if reports:
            self._show_table(by_function, skipped)
        for problem in recording.problems():
            reports.append(_about_the_script(("watch",), Verdict.ERROR, problem))
            self._session.show(reports[-1])
        return reports

    def _show(self, watched: WatchedProgram, report: Report) -> None:
        session, found = self._session, None
        if report.verdict == Verdict.MISMATCH:
            if self._blamed < _MOST_BLAMED:
                self._blamed += 1
                with session.progress(f"finding the fault in {report.module}"):
                    found = watched.blame(report)
            if not self._keep:
                report.notes.append("--keep DIR leaves the program and its arguments, for blame and reduce")
        if session.as_json or not Verdict(report.verdict).passes:
            session.show(report)
        if found and not session.as_json:
            summary.show_findings(session.out, found)

    def _show_table(self, by_function: dict[str, list[Report]], skipped: Counter[str]) -> None:
        terminal = self._session.err if self._session.as_json else self._session.out
        rows, checked, left = [], 0, skipped.total()
        for name, reports in sorted(by_function.items(), key=lambda pair: pair[0] == _EAGER):
            executions = sum(report.iterations for report in reports)
            own = {report.module for report in reports} - by_function.keys() if name == _EAGER else {name}
            not_checked = sum(skipped[each] for each in own)
            checked, left = checked + executions, left - not_checked
            verdict = gravest(report.verdict for report in reports)
            rows.append([verdict, name, f"{len(reports):,}", f"{executions:,}", f"{not_checked:,}"])
        if left:
            rows.append(["", "(others)", "", "", f"{left:,}"])
        terminal.table(("verdict", "function", "programs", "executions checked", "skipped"), rows)
        for note, names in _notes_of_passes(by_function).items():
            about = ", ".join(names) if len(names) <= _MOST_NAMED else summary.count(len(names), "function")
            terminal.line(("note: ", "yellow"), f"{about}: {note}")
        programs = summary.totals([report for reports in by_function.values() for report in reports], "program")
        terminal.line(
            (f"{programs}; {summary.count(checked, 'execution')} checked, {skipped.total():,} skipped", "bold")
        )


def _notes_of_passes(by_function: dict[str, list[Report]]) -> dict[str, dict[str, None]]:
    """What the table would hide, each thing once, with the functions that it is about."""
    notes: dict[str, dict[str, None]] = {}
    for name, reports in by_function.items():
        for report in (each for each in reports if Verdict(each.verdict).passes):
            is_partly_unchecked = any(output.unchecked for output in report.outputs)
            for note in (*report.notes, *["some elements could not be checked"] * is_partly_unchecked):
                notes.setdefault(note, {})[name] = None
    return notes
