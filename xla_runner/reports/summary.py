"""A Report for people to read."""

import io
from collections import Counter
from collections.abc import Sequence

from xla_runner.proto.report_pb2 import Blame, Number, Output, Place, Report
from xla_runner.reports import coverage, pieces
from xla_runner.reports.terminal import Terminal
from xla_runner.verdicts.phrases import output_name, percent
from xla_runner.verdicts.verdict import Verdict

STYLES = {
    Verdict.MATCH: "bold green",
    Verdict.ROUNDING: "bold green",
    Verdict.RAN: "bold cyan",
    Verdict.INCONCLUSIVE: "bold yellow",
    Verdict.MISMATCH: "bold red",
    Verdict.ERROR: "bold red",
}
# One fault in a training step makes most of its outputs mismatch, so only the first few come with their evidence.
_MOST_IN_FULL = 3
_MOST_OUTPUTS = 10
WORST_HEADER = ("index", "actual", "expected", "abs error", "rel error")
PLACE_HEADER = ("instruction", "opcode", "in", "source", "op")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def number_text(number: Number) -> str:
    real = getattr(number, number.WhichOneof("value") or "real")
    return f"({real}, {number.imaginary})" if number.HasField("imaginary") else str(real)


def worst_rows(output: Output) -> list[list[str]]:
    return [
        [
            str(list(each.index)),
            number_text(each.actual),
            number_text(each.expected),
            f"{each.abs_error:.3g}",
            f"{each.rel_error:.3g}",
        ]
        for each in output.worst
    ]


def finding(output: Output) -> str:
    """One sentence on an output."""
    if output.mismatches:
        part = 100 * output.mismatches / output.elements
        share = f"{output.mismatches:,} of {count(output.elements, 'element')} ({part:.3g}%) mismatch"
        return f"{share}; {output.reason}" if output.reason else share
    unchecked = f"; {output.unchecked:,} of {output.elements:,} could not be checked" if output.unchecked else ""
    error = f"largest error {output.max_abs_error:.3g}" if output.max_abs_error else "no difference"
    return (output.reason or error) + unchecked


def sensitivity(output: Output) -> str:
    scale, element = output.sensitivity.scale, output.sensitivity.element
    if not element:
        return "has no tolerance"
    one_element = f"one element off by {element:.2g}"
    return (
        f"would fail if {percent(scale)} off throughout, or with {one_element}"
        if scale < 1
        else f"would fail with {one_element}"
    )


def passing_bounds(output: Output) -> str:
    return " or ".join(f"abs {each.abs:g} with rel {each.rel:g}" for each in output.passing_bounds)


def f64_errors(report: Report, output: Output) -> str:
    actual, expected = output.actual_f64_error, output.expected_f64_error
    return f"furthest from the f64 answer: {report.platform} {actual:.3g}, {report.reference} {expected:.3g}"


def headline(report: Report) -> str:
    sides = report.platform if report.reference == "none" else f"{report.platform} against {report.reference}"
    iterations = count(report.iterations, "iteration")
    if report.failed_iterations and report.iterations > 1:
        iterations = f"{report.failed_iterations:,} of {iterations} failed"
    exercised = f", {coverage.share(report.coverage)}" if report.HasField("coverage") else ""
    return f"{sides}, {iterations}{exercised}, {report.seconds:.2f} s"


def label(report: Report) -> str:
    return report.status if report.status not in ("", "crash", "hang") else report.verdict


def totals(reports: Sequence[Report], noun: str = "module") -> str:
    counts = Counter(map(label, reports))
    return f"{count(len(reports), noun)}: " + ", ".join(f"{number:,} {name}" for name, number in counts.most_common())


def as_text(result: Report | Blame) -> str:
    text = io.StringIO()
    if isinstance(result, Blame):
        show_blame(Terminal(text), result)
    else:
        show(Terminal(text), result)
    return text.getvalue()


def show(terminal: Terminal, report: Report, detailed: bool = False, brief: bool = False) -> None:
    """`detailed` lists passing outputs too, each with its histogram. `brief` does not explain rounding."""
    details = f"  ({headline(report)})" if report.iterations else ""
    terminal.line((label(report), STYLES[Verdict(report.verdict)]), f"  {report.module}", (details, "dim"))
    if report.reason:
        terminal.line(f"  {report.reason}")
    if report.total_instructions:
        _show_pieces(terminal, report)
    shown = list(report.outputs) if detailed else _notable(report, brief)
    in_full = len(shown) if detailed else _MOST_IN_FULL
    most = max(in_full, _MOST_OUTPUTS) if report.verdict == Verdict.MISMATCH else in_full
    for position, output in enumerate(shown[:most]):
        iteration = f", iteration {output.iteration}" if report.iterations > 1 else ""
        terminal.line((f"  {output_name(output)}{iteration}: ", "bold"), finding(output))
        if position < in_full:
            _show_evidence(terminal, report, output, detailed)
    if len(shown) > most:
        terminal.line(f"  and {count(len(shown) - most, 'more output')}, of {len(report.outputs):,} in all")
    empty = [output_name(each) for each in report.outputs if each.nonfinite == each.elements > 0]
    if empty and report.verdict != Verdict.INCONCLUSIVE:
        terminal.line(
            ("  note: ", "yellow"),
            f"only NaN or infinity in {', '.join(empty[:3])}" + ", ..." * (len(empty) > 3),
        )
    coverage.show_gaps(terminal, report.coverage)
    for note in report.notes:
        terminal.line(("  note: ", "yellow"), note)
    if report.reproduce:
        terminal.line(("  reproduce: ", "dim"), report.reproduce)


def _show_pieces(terminal: Terminal, report: Report) -> None:
    for line in pieces.totals(report):
        terminal.line(f"  {line}")
    notable = pieces.notable(report)
    for piece in notable[:_MOST_OUTPUTS]:
        terminal.line()
        show(terminal, piece.report, brief=True)
        terminal.line(("  instructions: ", "dim"), pieces.description(piece))
    if len(notable) > _MOST_OUTPUTS:
        terminal.line(f"and {count(len(notable) - _MOST_OUTPUTS, 'more piece')}; --json lists them all")


def _notable(report: Report, brief: bool) -> list[Output]:
    """The outputs behind the verdict. Those of a pass come with the least sharply checked first."""
    if not Verdict(report.verdict).agrees:
        return [each for each in report.outputs if each.verdict == Verdict.MISMATCH]
    shown = [
        each
        for each in report.outputs
        if each.unchecked or (not brief and (each.verdict == Verdict.ROUNDING or each.HasField("sensitivity")))
    ]
    return sorted(shown, key=lambda each: (each.unchecked, each.sensitivity.scale), reverse=True)


def _show_evidence(terminal: Terminal, report: Report, output: Output, detailed: bool) -> None:
    if output.HasField("sensitivity"):
        terminal.line((f"    {sensitivity(output)}", "dim"))
    if output.worst:
        terminal.table(WORST_HEADER, worst_rows(output), indent=4)
    if output.HasField("actual_f64_error") and (output.actual_f64_error or output.expected_f64_error):
        terminal.line(f"    {f64_errors(report, output)}")
    if detailed and output.max_abs_error and output.histogram:
        largest = max(each.count for each in output.histogram)
        rows = [
            [f"{each.rel_error:g}", f"{each.count:,}", "#" * -(-30 * each.count // largest)]
            for each in output.histogram
        ]
        terminal.table(("rel error up to", "elements", ""), rows, indent=4)
    if output.passing_bounds and output.max_abs_error:
        terminal.line(f"    bounds that would pass: {passing_bounds(output)}")


def place_row(place: Place) -> list[str]:
    return [place.instruction, place.opcode, place.computation, place.source, place.op_name]


def blame_findings(blame: Blame) -> list[str]:
    """The conclusions of `blame`, one sentence each."""
    lines = [blame.explanation]
    if blame.cured_by_disabling:
        lines.append(f"Disabling any one of these passes cures it: {', '.join(blame.cured_by_disabling)}.")
    if blame.cured_by_flags:
        lines.append(f"Any one of these flags cures it: {', '.join(blame.cured_by_flags)}.")
    for what, place in (("NaN", blame.first_nan), ("infinity", blame.first_infinity)):
        if place.instruction:
            source = f", {place.source}" * bool(place.source)
            lines.append(
                f"The first {what} appears at {place.instruction} ({place.opcode} in {place.computation}{source})."
            )
    return list(filter(None, lines))


def blame_tables(blame: Blame) -> list[tuple[str, Sequence[str], list[list[str]]]]:
    """The title, the header and the rows of each."""
    advice = [[f"{each.share:.0%}", each.type, *place_row(each.place)] for each in blame.advice]
    tables: list[tuple[str, Sequence[str], list[list[str]]]] = [
        ("at fault", PLACE_HEADER, [place_row(place) for place in blame.places]),
        ("rounding error comes from", ("share", "type", *PLACE_HEADER), advice),
    ]
    return [(title, header, rows) for title, header, rows in tables if rows]


def show_blame(terminal: Terminal, blame: Blame) -> None:
    show(terminal, blame.report)
    show_findings(terminal, blame)


def show_findings(terminal: Terminal, blame: Blame) -> None:
    for title, header, rows in blame_tables(blame):
        terminal.line((f"{title}:", "bold"))
        terminal.table(header, rows, indent=2)
    for line in blame_findings(blame):
        terminal.line(line)
