"""Checking any number of modules and showing the reports, as the output and suite flags ask."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from xla_runner.reports.terminal import Terminal
from xla_runner.verdicts.verdict import Verdict, gravest

if TYPE_CHECKING:
    from xla_runner.checking.outcome import Outcome
    from xla_runner.hlo.finding import Found
    from xla_runner.proto.report_pb2 import Blame, Report
    from xla_runner.suites.cases import Case, Result


@dataclass
class Session:
    as_json: bool = False
    print_values: bool = False
    html: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None
    failures: Path | None = None
    patterns: Sequence[str] = ()
    shard: tuple[int, int] | None = None
    jobs: int | None = None
    case_timeout: float | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        self.out, self.err = Terminal(), Terminal(sys.stderr)
        self._doing = self._iteration = ""
        self._left_out = 0
        for path in filter(None, (self.html, self.junit, self.markdown)):
            if not path.parent.is_dir() or path.is_dir():
                raise click.UsageError(f"cannot write {path}: it is a folder, or its folder does not exist")

    @classmethod
    def taking(cls, flags: dict[str, Any]) -> "Session":
        """Removes its own flags from `flags`, which leaves the library's options."""
        return cls(**{each.name: flags.pop(each.name) for each in fields(cls) if each.name in flags})

    def guard_outputs(self, inputs: Sequence[Path], record: Path | None = None) -> None:
        """Before any work, so that a refusal costs nothing."""
        from xla_runner.checking import overwriting
        from xla_runner.checking.overwriting import Kind

        outputs = {Kind.PAGE: self.html, Kind.JUNIT: self.junit, Kind.SUMMARY: self.markdown, Kind.RECORD: record}
        overwriting.guard_distinct(outputs.values())
        for kind, path in outputs.items():
            overwriting.guard(path, kind, inputs)

    def run(self, action: Any, modules: Sequence["Found"], options: dict[str, Any]) -> int:
        from xla_runner.checking.options import Options
        from xla_runner.suites import cases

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

    def _reports(self, work: Sequence["Case"], inputs: Sequence[Path]) -> Generator["Report", None, None]:
        from xla_runner.errors import printable
        from xla_runner.suites import cases

        with closing(self._results(work)) as results:
            for number, case in enumerate(work, 1):
                self._doing = f"{case.module}" + f" ({number} of {len(work)})" * (len(work) > 1)
                with (
                    self.err.progress(lambda: self._doing + self._iteration) if not self.print_values else nullcontext()
                ):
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

    def _by_piece(self, whole: "Case", inputs: Sequence[Path]) -> "Report":
        from xla_runner.errors import RunnerError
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

    def _results(self, work: Sequence["Case"]) -> Generator["Result", None, None]:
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

    def _after_iteration(self, number: int, count: int, outcome: "Outcome") -> None:
        self._iteration = f", iteration {number + 2} of {count}" * (number + 1 < count)
        if self.print_values:
            from xla_runner.literals import printing, selection

            # Standard output belongs to the JSON.
            stream = sys.stderr if self.as_json else sys.stdout
            for name, literal in selection.named(outcome.as_iteration()).items():
                print(f"iteration {number}, {name}:\n{printing.to_string(*literal)}", file=stream)

    @contextmanager
    def progress(self, text: str, in_logs: bool = False) -> Iterator[Callable[[str], None]]:
        """A way to say how long work is going: a spinner on a terminal, and with `in_logs` lines elsewhere."""
        self._doing = text

        def update(news: str) -> None:
            self._doing = news
            if in_logs and not self.err.interactive:
                self.err.line(news)

        with self.err.progress(lambda: self._doing):
            yield update

    def show(self, report: "Report", *, brief: bool = False, detailed: bool = False) -> None:
        from xla_runner.reports import as_json, summary

        if report.verdict == Verdict.ERROR:
            self.err.line((f"{summary.label(report)}: ", "bold red"), report.reason)
        if self.as_json:
            print(as_json.to_json(report), flush=True)
        elif report.verdict != Verdict.ERROR or report.pieces:
            summary.show(self.out, report, detailed, brief)

    def finish(self, reports: Sequence["Report"], blame: "Blame | None" = None) -> int:
        """Write the files that were asked for, and give the exit status."""
        from xla_runner.reports import summary

        if (len(reports) != 1 or self._left_out) and not self.as_json:
            left_out = f"; {self._left_out:,} more left out by --filter or --shard" if self._left_out else ""
            self.out.line((summary.totals(reports) + left_out, "bold"))
        self.write_files(reports, blame)
        return (Verdict(blame.verdict) if blame else gravest(report.verdict for report in reports)).exit_status

    def write_files(self, reports: Sequence["Report"], blame: "Blame | None" = None) -> None:
        if self.html or self.junit or self.markdown:
            from xla_runner import files
            from xla_runner.reports import ci, page, pieces

            reports = [each for report in reports for each in pieces.by_piece(report)]
            renderers: list[tuple[Path | None, Callable[[], bytes]]] = [
                (self.html, lambda: page.render(reports, blame)),
                (self.junit, lambda: ci.junit(reports)),
                (self.markdown, lambda: ci.markdown(reports).encode()),
            ]
            for path, render in renderers:
                if path:
                    with files.replacing(path) as file:
                        file.write(render())
