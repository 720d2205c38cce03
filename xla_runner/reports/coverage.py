"""How much of a module its arguments exercised, in words."""

from xla_runner.proto.report_pb2 import Coverage
from xla_runner.reports.terminal import Terminal

GAP_HEADER = ("instruction", "opcode", "why", "source", "op")


def share(coverage: Coverage) -> str:
    """Rounded down, so that 100% means all."""
    percent = 100 * coverage.exercised // coverage.instructions if coverage.instructions else 100
    return f"{percent}% exercised"


def missing(coverage: Coverage) -> str:
    return f"{coverage.instructions - coverage.exercised:,} of {coverage.instructions:,} instructions not exercised"


def gap_rows(coverage: Coverage) -> list[list[str]]:
    return [
        [gap.place.instruction, gap.place.opcode, gap.reason, gap.place.source, gap.place.op_name]
        for gap in coverage.gaps
    ]


def show_gaps(terminal: Terminal, coverage: Coverage) -> None:
    if coverage.gaps and coverage.gaps_requested:
        terminal.line((f"  {missing(coverage)}:", "bold"))
        terminal.table(GAP_HEADER, gap_rows(coverage), indent=4)
