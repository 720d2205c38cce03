"""What a check piece by piece found, for people to read."""

from collections import Counter

from xla_runner.proto.report_pb2 import Piece, Report
from xla_runner.verdicts.verdict import Verdict

_MOST_NAMED = 8


def totals(report: Report) -> list[str]:
    checked, total = report.checked_instructions, report.total_instructions
    # Rounded down, so that 100% means all.
    share = f" ({1000 * checked // total / 10:g}%)" if total else ""
    verdicts = Counter(each.verdict for each in report.pieces)
    counts = ", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.most_common())
    sampled, shrunk = (sum(getattr(each, how) for each in report.pieces) for how in ("sampled", "shrunk"))
    lines = [f"{checked:,} of {total:,} instructions checked{share}", f"distinct pieces: {counts or 'none'}"]
    return (
        [*lines, f"to fit the budget, {sampled:,} were sampled and {shrunk:,} shrunk"] if sampled or shrunk else lines
    )


def notable(report: Report) -> list[Piece]:
    """Those that did not pass, the wrong ones first."""
    failing = [each for each in report.pieces if not Verdict(each.verdict).passes]
    return sorted(failing, key=lambda each: each.verdict != Verdict.MISMATCH)


def description(piece: Piece) -> str:
    names = ", ".join(piece.instructions[:_MOST_NAMED])
    more = f" and {len(piece.instructions) - _MOST_NAMED:,} more" if len(piece.instructions) > _MOST_NAMED else ""
    times = f"; it occurs {piece.occurrences:,} times" if piece.occurrences > 1 else ""
    return f"{names}{more} ({', '.join(piece.opcodes)})" + f" at {piece.source}" * bool(piece.source) + times


def by_piece(report: Report) -> list[Report]:
    """A report for each piece, as JUnit and pages list them. One without pieces stands for itself."""
    reports = []
    for piece in report.pieces:
        reports.append(own := Report())
        own.CopyFrom(piece.report)
        own.notes.insert(0, description(piece))
    return reports or [report]
