"""Checking any number of modules, or of pieces, here or in other processes."""

import sys
from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from xla_runner import stages
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.errors import RunnerError, printable
from xla_runner.hlo.finding import Found
from xla_runner.literals import printing, selection
from xla_runner.proto.report_pb2 import Report
from xla_runner.suites import cases
from xla_runner.suites.cases import Case, Result

from .session import Session


@dataclass
class Suite(Session):
    print_values: bool = False
    failures: Path | None = None
    patterns: Sequence[str] = ()
    shard: tuple[int, int] | None = None
    jobs: int | None = None
    case_timeout: float | None = None
    scheduler: str | None = None
    # Which iteration is under way, for the spinner.
    _iteration = ""

    def run(self, action: Any, modules: Sequence[Found], options: dict[str, Any]) -> int:
        isolates = options.get("isolate", False)
        # Piece by piece, the filter and the shard choose among pieces.
        chosen = list(modules) if isolates else cases.chosen(modules, self.patterns, self.shard)
        self._left_out = len(modules) - len(chosen)
        options = {**options, "detailed": True} if self.html else options
        inputs = Options(**{name: value for name, value in options.items() if name != "expected_failure"}).files
        inputs += [path for each in modules for path in (each.path, *each.executions)]
        self.guard_outputs(inputs, options.get("record"))
        if "record" in options and (len(chosen) > 1 or self.scheduler):
            raise click.UsageError("--record holds the iterations of one module, checked on this machine")
        work = [cases.Case(action, each, options, bool(self.failures)) for each in chosen]
        reports = []
        checked = (self._by_piece(case, inputs) for case in work) if isolates else self._reports(work, inputs)
        with closing(checked):
            for report in checked:
                self.show(report, brief=len(work) > 1)
                reports.append(report)
        return self.finish(reports)

    def _reports(self, work: Sequence[Case], inputs: Sequence[Path]) -> Generator[Report, None, None]:
        with closing(self._results(work)) as results:
            for number, case in enumerate(work, 1):
                self._doing = f"{case.module}" + f" ({number} of {len(work)})" * (len(work) > 1)
                with nullcontext() if self.print_values else self.err.progress(self._state):
                    result = next(results)
                if result.failing_record and self.failures:
                    *piece, record = map(printable, cases.save_failure(self.failures, case.module, result, inputs))
                    note = (
                        f"it is saved as {piece[0]}, and its failing arguments as"
                        if piece
                        else "its failing iteration is in"
                    )
                    result.report.notes.append(f"{note} {record}")
                yield result.report

    def _state(self) -> str:
        return stages.after(self._doing + self._iteration)

    def _by_piece(self, whole: Case, inputs: Sequence[Path]) -> Report:
        from xla_runner.isolation import running

        if whole.found.problem:
            return whole.run().report
        options, notes = whole.settled()
        options = replace(options, pieces=self.patterns)
        try:
            with self.progress(f"cutting {whole.module}"):
                isolation = running.Isolation(whole.module, options, self.shard, self.jobs or 1)
        except RunnerError as error:
            return running.failed(whole.module, options, error)
        report = isolation.report(self._reports([replace(whole, task=task) for task in isolation.tasks], inputs))
        report.notes.extend(notes)
        return report

    def _results(self, work: Sequence[Case]) -> Generator[Result, None, None]:
        if not (self.scheduler or self.case_timeout or (self.jobs or 1) > 1):
            return (case.run(self._after_iteration) for case in work)
        if self.print_values or any(case.module.name.partition("#")[0] == "-" for case in work):
            raise click.UsageError(
                "--print and standard input cannot be used with --jobs, --case-timeout or --scheduler"
            )
        if self.scheduler:
            from xla_runner.suites.cluster import run_on_cluster

            return run_on_cluster(work, self.scheduler, self.case_timeout)
        from xla_runner.suites.jobs import run_in_jobs

        return run_in_jobs(work, self.jobs or 1, self.case_timeout)

    def _after_iteration(self, number: int, count: int, outcome: Outcome) -> None:
        self._iteration = f", iteration {number + 2} of {count}" * (number + 1 < count)
        if self.print_values:
            # Standard output belongs to the JSON.
            stream = sys.stderr if self.as_json else sys.stdout
            for name, literal in selection.named(outcome.as_iteration()).items():
                print(f"iteration {number}, {name}:\n{printing.to_string(*literal)}", file=stream)
