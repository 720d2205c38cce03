"""Checking each distinct piece of a module once, and adding up the reports."""

import io
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xla_runner import limits
from xla_runner.checking import plugins
from xla_runner.checking.check import run_check
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.errors import RunnerError, located, printable
from xla_runner.hlo import loading, saving
from xla_runner.hlo.module import Module
from xla_runner.isolation import devices, pieces, sizing
from xla_runner.isolation.ranges import Range, Ranges, setting_for
from xla_runner.isolation.sizing import Allowance, Sized
from xla_runner.literals import formats
from xla_runner.literals.shapes import ArrayShape
from xla_runner.platforms import registry
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.report_pb2 import Bounds, Piece, Report
from xla_runner.verdicts.verdict import Verdict

# The reference, the target and the verdict each hold their own arrays, and the module and XLA need room too.
_SHARE_OF_MEMORY = 1 / 3
# A piece that cannot be made small enough still runs if it needs no more than this many times its share of the time.
_OVERRUN = 40
# Further sets of arguments are worth their time only for a piece that takes less than this many seconds.
_CHEAP = 0.01
_FAILED = (Verdict.MISMATCH, Verdict.ERROR)


class Failure(NamedTuple):
    """A piece as HLO text, and the arguments on which it fails as a record."""

    module: bytes
    record: bytes


@dataclass(frozen=True)
class Task:
    """One piece, as data that can go to another process or machine."""

    name: str
    serialized: bytes
    replicas: int
    partitions: int
    # For each parameter.
    ranges: Sequence[Range]
    allowance: Allowance
    fewer_devices: str = ""

    def run(self, options: Options, keep_failure: bool = False) -> tuple[Report, Failure | None]:
        """The report's one piece says how it was made to fit."""
        proto = HloModuleProto.FromString(self.serialized)
        module = Module(proto, self.name, replicas=self.replicas, partitions=self.partitions)
        sized = sizing.fitted(module, self.allowance, options.seed)
        failing: list[Outcome] = []

        def watch(_: int, __: int, outcome: Outcome) -> None:
            if keep_failure and outcome.verdict == Verdict.MISMATCH and not failing:
                failing.append(outcome)

        report = self._refusal(sized) or run_check(sized.module, self._options(options, sized), listener=watch)
        _settle(report, has_arguments=bool(self.ranges))
        changes = [*filter(None, [self.fewer_devices]), *sized.changes]
        report.pieces.add(sampled=bool(sized.sampling), shrunk=bool(changes))
        report.notes.extend([f"shrunk: {', '.join(changes)}"] if changes else [])
        report.notes.extend([f"sampled: {sized.sampling.description} positions"] if sized.sampling else [])
        return report, _failure(sized, failing[0]) if failing and report.verdict == Verdict.MISMATCH else None

    def _refusal(self, sized: Sized) -> Report | None:
        if self.allowance._replace(seconds=_OVERRUN * self.allowance.seconds).load_of_check(sized.module) <= 1:
            return None
        reason = "it cannot be made small enough for its share of the time or the memory; raise --budget"
        return Report(module=self.name, verdict=Verdict.INCONCLUSIVE, reason=reason)

    def _options(self, options: Options, sized: Sized) -> Options:
        generator = np.random.default_rng(options.seed)
        settings = {
            position: setting_for(known, shape, bool(sized.changes), generator)
            for position, (known, shape) in enumerate(zip(self.ranges, sized.module.parameter_shapes, strict=True))
            if isinstance(shape, ArrayShape)
        }
        is_cheap = not sized.sampling and sizing.seconds_for(sized.module) < _CHEAP
        return replace(
            options,
            isolate=False,
            pieces=(),
            executions=(),
            arguments={position: each for position, each in settings.items() if each is not None},
            iterations=options.iterations or (None if is_cheap else 1),
            correspondence=sized.sampling,
        )


def _settle(report: Report, has_arguments: bool) -> None:
    """What one side cannot run costs its own piece. NaN is no answer here, since nobody chose the arguments."""
    report.reason = report.reason.removeprefix(f"{report.module}: ")
    if report.verdict == Verdict.ERROR and not report.status:
        report.verdict = Verdict.INCONCLUSIVE
    compared = [each for each in report.outputs if each.elements and has_arguments]
    if Verdict(report.verdict).agrees and compared and all(each.nonfinite == each.elements for each in compared):
        report.verdict, report.reason = Verdict.INCONCLUSIVE, "its generated inputs leave only NaN or infinity"


def _failure(sized: Sized, outcome: Outcome) -> Failure:
    if sized.sampling:
        outcome = Outcome(sized.sampling.after, sized.sampling.arguments(outcome.arguments), None, None)
    record = io.BytesIO()
    formats.write(record, Path("failure.pb"), [outcome.as_iteration()])
    return Failure(saving.contents(outcome.module, Path("failure.hlo"), "module"), record.getvalue())


class Isolation:
    """A module's pieces as `tasks`, and their reports as one."""

    def __init__(self, source: loading.Source, options: Options, shard: tuple[int, int] | None = None, jobs: int = 1):
        self._started, self._options = time.perf_counter(), options
        plugins.load_all(options.plugins)
        for platform in {options.platform, options.reference_platform} - {"none"}:
            registry.find(platform)
        self._module = module = loading.load(source, options.reading)
        with located(module.name):
            every = pieces.of_module(module)
            chosen = pieces.chosen(every, options.pieces)
            self._pieces = chosen[shard[0] - 1 :: shard[1]] if shard else chosen
            self._left_out = len(every) - len(self._pieces)
            cut = [devices.for_one_machine(each.cut()) for each in self._pieces]
            ranges = Ranges(module)
        needs = [sizing.seconds_for(each) for each, _ in cut]
        share = sizing.share_of(options.budget, needs)
        self._share = share if math.isfinite(share) else options.budget
        allowance = Allowance(self._share, int(limits.memory_available() * _SHARE_OF_MEMORY / jobs))
        self.tasks = [
            Task(
                printable(f"{module.name}:{piece.name}"),
                alone.proto.SerializeToString(),
                alone.replicas,
                alone.partitions,
                [ranges.of(each) for each in piece.occurrences[0].inputs],
                allowance,
                fewer_devices,
            )
            for piece, (alone, fewer_devices) in zip(self._pieces, cut, strict=True)
        ]

    def _reproduction(self, piece: pieces.Piece) -> str:
        """With the piece's own share as the whole budget, it gets the same sizes."""
        alone = replace(self._options, pieces=[piece.name], budget=self._share + sizing.SECONDS_FOR_ANY_PIECE)
        return alone.command("run", self._module.path) if self._module.path else ""

    def report(self, reports: Iterable[Report]) -> Report:
        """From those of the tasks, in their order."""
        options, checked = self._options, set()
        total = Report(
            module=printable(self._module.name),
            platform=printable(options.platform),
            reference=printable(options.reference_platform),
            bounds=options.bounds and Bounds(**options.bounds._asdict()),
            seed=options.seed,
            total_instructions=pieces.count_instructions(self._module),
        )
        for piece, report in zip(self._pieces, reports, strict=True):
            described = report.pieces.pop() if report.pieces else Piece()
            report.reproduce = "" if Verdict(report.verdict).passes else self._reproduction(piece)
            described.MergeFrom(_described(piece, report))
            total.pieces.append(described)
            total.iterations += report.iterations
            total.failed_iterations += report.failed_iterations
            if Verdict(report.verdict).agrees or report.verdict == Verdict.MISMATCH:
                checked |= piece.stands_for
        total.checked_instructions = pieces.count_checked(self._module, checked)
        _conclude(total)
        total.notes.extend(self._notes())
        total.seconds = round(time.perf_counter() - self._started, 4)
        return total

    def _notes(self) -> list[str]:
        notes = list(self._module.notes)
        if self._left_out:
            notes.append(f"{self._left_out:,} more pieces were left out by --filter or --shard")
        if self._module.is_sharded:
            notes.append("its pieces were checked without their shardings, so XLA's partitioner was not")
        if self._options.executions or self._module.literals:
            notes.append("pieces run on generated arguments, so the recorded executions were not checked")
        return notes


def _described(piece: pieces.Piece, report: Report) -> Piece:
    return Piece(
        name=piece.name,
        instructions=[each.name for each in piece.instructions],
        opcodes=list(dict.fromkeys(each.custom_call_target or each.opcode for each in piece.instructions)),
        source=piece.source,
        verdict=report.verdict,
        occurrences=len(piece.occurrences),
        report=report,
    )


def _conclude(total: Report) -> None:
    """A wrong piece is the finding, whatever else crashed. If none could run, the cause is not the pieces'."""
    found = {each.verdict for each in total.pieces}
    in_order = (*_FAILED, Verdict.INCONCLUSIVE, Verdict.RAN, Verdict.ROUNDING, Verdict.MATCH)
    total.verdict = next((each for each in in_order if each in found), Verdict.INCONCLUSIVE)
    if not total.pieces:
        total.reason = "it has no piece to check"
    elif total.verdict == Verdict.ERROR:
        first = next(each for each in total.pieces if each.verdict == Verdict.ERROR)
        total.reason, total.status = f"{first.report.module}: {first.report.reason}", first.report.status


def failed(source: loading.Source, options: Options, error: RunnerError) -> Report:
    return Report(
        module=printable(loading.name_of(source)),
        platform=printable(options.platform),
        verdict=Verdict.ERROR,
        reason=str(error),
        status=error.status,
    )


def check_pieces(source: loading.Source, options: Options) -> Report:
    try:
        isolation = Isolation(source, options)
    except RunnerError as error:
        return failed(source, options, error)
    return isolation.report(task.run(options)[0] for task in isolation.tasks)
