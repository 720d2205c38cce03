"""Showing reports, and writing them to files, as the output flags ask."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import click

from xla_runner import files, stages
from xla_runner.checking import overwriting
from xla_runner.checking.overwriting import Kind
from xla_runner.proto.report_pb2 import Blame, Report
from xla_runner.reports import as_json, pieces, summary
from xla_runner.reports.terminal import Terminal
from xla_runner.verdicts.verdict import Verdict, gravest


@dataclass
class Session:
    as_json: bool = False
    html: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None

    def __post_init__(self) -> None:
        self.out, self.err = Terminal(), Terminal(sys.stderr)
        self._doing = ""
        self._left_out = 0
        for path in filter(None, (self.html, self.junit, self.markdown)):
            if not path.parent.is_dir() or path.is_dir():
                raise click.UsageError(f"cannot write {path}: it is a folder, or its folder does not exist")

    @classmethod
    def taking(cls, flags: dict[str, Any]) -> Self:
        """Removes its own flags from `flags`, which leaves the library's options."""
        return cls(**{each.name: flags.pop(each.name) for each in fields(cls) if each.name in flags})

    def guard_outputs(self, inputs: Sequence[Path], record: Path | None = None) -> None:
        """Before any work, so that a refusal costs nothing."""
        outputs = {Kind.PAGE: self.html, Kind.JUNIT: self.junit, Kind.SUMMARY: self.markdown, Kind.RECORD: record}
        overwriting.guard_distinct(outputs.values())
        for kind, path in outputs.items():
            overwriting.guard(path, kind, inputs)

    @contextmanager
    def progress(self, text: str, in_logs: bool = False) -> Iterator[Callable[[str], None]]:
        """A way to say how long work is going: a spinner on a terminal, and with `in_logs` lines elsewhere."""
        self._doing = text

        def update(news: str) -> None:
            self._doing = news
            if in_logs and not self.err.interactive:
                self.err.line(news)

        with self.err.progress(lambda: stages.after(self._doing)):
            yield update

    def show(self, report: Report, *, brief: bool = False, detailed: bool = False) -> None:
        if report.verdict == Verdict.ERROR:
            self.err.line((f"{summary.label(report)}: ", "bold red"), report.reason)
        if self.as_json:
            print(as_json.to_json(report), flush=True)
        elif report.verdict != Verdict.ERROR or report.pieces:
            summary.show(self.out, report, detailed, brief)

    def finish(self, reports: Sequence[Report], blame: Blame | None = None) -> int:
        """Write the files that were asked for, and give the exit status."""
        if (len(reports) != 1 or self._left_out) and not self.as_json:
            left_out = f"; {self._left_out:,} more left out by --filter or --shard" if self._left_out else ""
            self.out.line((summary.totals(reports) + left_out, "bold"))
        self.write_files(reports, blame)
        return (Verdict(blame.verdict) if blame else gravest(report.verdict for report in reports)).exit_status

    def write_files(self, reports: Sequence[Report], blame: Blame | None = None) -> None:
        if self.html or self.junit or self.markdown:
            # Their XML and template libraries are slow to load.
            from xla_runner.reports import ci, page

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
