"""A walk over per-pass dumps, and all that `blame` finds, for people to read."""

import io
from itertools import groupby

from xla_runner.proto.report_pb2 import Blame, Change, Passes, Walk
from xla_runner.reports import summary
from xla_runner.reports.terminal import Terminal, harmless
from xla_runner.verdicts.phrases import output_name
from xla_runner.verdicts.verdict import Verdict

_MOST_LINES = 40
_MOST_OUTPUTS = 3
_MOST_REASONS = 10


def as_text(report: Passes) -> str:
    text = io.StringIO()
    show(Terminal(text), report)
    errors = [report.reason, *(each.explanation for each in report.walks if each.verdict == Verdict.ERROR)]
    return "\n".join([*text.getvalue().splitlines(), *(f"error: {harmless(each)}" for each in errors if each)])


def show(terminal: Terminal, report: Passes) -> None:
    for walk in report.walks:
        _show_walk(terminal, walk, brief=len(report.walks) > 1)
    if len(report.walks) > 1:
        culprit = f"; the first wrong pass is {report.first_wrong_pass}" * bool(report.first_wrong_pass)
        terminal.line((f"{summary.count(len(report.walks), 'module')}: {report.verdict}{culprit}", "bold"))


def _show_walk(terminal: Terminal, walk: Walk, brief: bool) -> None:
    counts = (
        f"{summary.count(walk.dumps, 'dump')}: {walk.unchanged:,} unchanged, {walk.compared_in_part:,} compared in "
        f"part, {walk.compared_whole:,} whole; {summary.count(walk.iterations, 'iteration')}"
    )
    verdict = Verdict(walk.verdict)
    terminal.line((verdict, summary.STYLES[verdict]), f"  {walk.module}", (f"  ({counts})", "dim"))
    if verdict != Verdict.ERROR and not (brief and verdict.passes):
        terminal.line(f"  {walk.explanation}")
    if walk.first_wrong_dump:
        terminal.line(("  dump: ", "dim"), walk.first_wrong_dump)
    for output in walk.outputs[:_MOST_OUTPUTS]:
        terminal.line((f"  {output_name(output)}: ", "bold"), summary.finding(output))
    show_details(terminal, walk)
    for note in walk.notes:
        terminal.line(("  note: ", "yellow"), note)


def show_details(terminal: Terminal, walk: Walk) -> None:
    """The change that is at fault, and the dumps that could not be evaluated."""
    if walk.HasField("change"):
        _show_change(terminal, walk.change)
    runs = [list(alike) for _, alike in groupby(walk.unevaluated, key=lambda each: each.reason)]
    for first, *rest in runs[:_MOST_REASONS]:
        others = f" and {len(rest):,} more" * bool(rest)
        terminal.line(("  not evaluated: ", "yellow"), f"{first.path}{others}: {first.reason}")
    if len(runs) > _MOST_REASONS:
        terminal.line(f"  and {sum(map(len, runs[_MOST_REASONS:])):,} more; --json lists them all")


def show_blame(terminal: Terminal, blame: Blame) -> None:
    summary.show_blame(terminal, blame)
    show_details(terminal, blame.walk)


def _show_change(terminal: Terminal, change: Change) -> None:
    for title, text in (("before", change.before), ("after", change.after)):
        lines = [line.partition(", metadata={")[0] for line in text.splitlines()[1:] if line.strip()]
        terminal.line((f"  {title}:", "bold"))
        for line in lines if len(lines) <= _MOST_LINES else []:
            terminal.line(f"    {line}")
        if len(lines) > _MOST_LINES:
            terminal.line(f"    {len(lines):,} lines, which --json holds")
    if sources := list(dict.fromkeys(each.source for each in change.places if each.source)):
        terminal.line(("  source: ", "bold"), ", ".join(sources[:_MOST_REASONS]))
    terminal.line(("  these values tell them apart; `result` is after, and `reference_result` before:", "bold"))
    for line in (line for value in change.values for line in value.splitlines()):
        terminal.line(f"    {line}")
    for output in change.outputs[:1]:
        terminal.table(summary.WORST_HEADER, summary.worst_rows(output), indent=4)
    if change.reproduce:
        terminal.line(("  reproduce: ", "dim"), change.reproduce)
