"""The loop over iterations that `run`, `replay`, `compare` and `run_hlo_module` share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias, TypeVar

from xla_runner.checking.outcome import Judgement, Outcome
from xla_runner.literals import formats
from xla_runner.proto.report_pb2 import Report
from xla_runner.verdicts.pooling import Pool
from xla_runner.verdicts.verdict import Verdict

Judged = TypeVar("Judged", bound=Judgement)
# Called after each iteration with its number, the number of iterations, and its outcome.
Listener: TypeAlias = Callable[[int, int, Outcome], None]


def iterate(
    report: Report,
    count: int,
    judge: Callable[[int], Judged],
    *listeners: Callable[[int, int, Judged], None] | None,
    until_mismatch: bool = False,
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
        if until_mismatch and report.failed_iterations:
            break


@contextmanager
def recorder(path: Path | None, only_one: bool = False) -> Iterator[Listener | None]:
    """A listener that writes each iteration to `path`, which changes only if the block ends well.

    With `only_one`, it writes the first that mismatches, or else the first.
    """
    if path is None:
        yield None
        return
    with formats.recording(path) as keep:
        if not only_one:
            yield lambda _, __, outcome: keep(outcome.as_iteration())
            return
        chosen: list[Outcome] = []

        def choose(_: int, __: int, outcome: Outcome) -> None:
            if not chosen or (outcome.verdict == Verdict.MISMATCH != chosen[0].verdict):
                chosen[:] = [outcome]

        yield choose
        for outcome in chosen:
            keep(outcome.as_iteration())
