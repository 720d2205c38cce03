"""The loop over iterations that `run`, `replay`, `compare` and `run_hlo_module` share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias, TypeVar

from xla_runner.checking.outcome import Judgement, Outcome
from xla_runner.literals import formats
from xla_runner.proto.report_pb2 import Report
from xla_runner.verdicts.pooling import Pool

Judged = TypeVar("Judged", bound=Judgement)
# Called after each iteration with its number, the number of iterations, and its outcome.
Listener: TypeAlias = Callable[[int, int, Outcome], None]


def iterate(
    report: Report, count: int, judge: Callable[[int], Judged], *listeners: Callable[[int, int, Judged], None] | None
) -> None:
    """Add `count` iterations to `report`. Only one iteration's arrays are alive at a time."""
    pool = Pool(report)
    for number in range(count):
        judged = judge(number)
        report.notes.extend(note for note in judged.notes if note not in report.notes)
        pool.add(judged.verdict, judged.outputs)
        for listener in filter(None, listeners):
            listener(number, count, judged)
        del judged


@contextmanager
def recorder(path: Path | None) -> Iterator[Listener | None]:
    """A listener that writes each iteration to `path`, which changes only if the block ends well."""
    if path is None:
        yield None
        return
    with formats.recording(path) as keep:
        yield lambda _, __, outcome: keep(outcome.as_iteration())
