"""The walk over one compilation's dumps: what each gives on the reference must be legal for the original module."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xla_runner import files
from xla_runner.checking.options import Options
from xla_runner.checking.signatures import Correspondence
from xla_runner.diagnosis import terms
from xla_runner.diagnosis.elided import MadeUpConstants, UnknownConstantError
from xla_runner.diagnosis.judge import Judge
from xla_runner.diagnosis.rewrites import Difference, Programs, Rewrite, Values
from xla_runner.diagnosis.stages import Stage
from xla_runner.diagnosis.terms import Terms, Version
from xla_runner.errors import RunnerError, TimeLimitError, printable
from xla_runner.hlo import editing, loading
from xla_runner.hlo.module import Module
from xla_runner.hlo.reading import Reading
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Output
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts import pooling
from xla_runner.verdicts.verdict import Verdict

# A wrong pass may make a loop endless. A right one may turn one op into a long loop.
_LEAST_PATIENCE, _PATIENCE_PER_SECOND = 30.0, 100
# Once a dump has not ended, those after it seldom do.
_SHRINKING_PATIENCE, _SHORTEST_PATIENCE = 0.25, 1.0


@dataclass
class Visit:
    """What is known of one stage."""

    stage: Stage
    # Why it cannot be evaluated.
    problem: str = ""
    # It computes just what the last stage that could be read does.
    is_unchanged: bool = False
    # Some arguments gave other values than in that stage, so it had to run to the end.
    ran_whole: bool = False
    correspondence: Correspondence | None = None
    # One of the two evaluates it.
    version: Version | None = None
    program: Program | None = None
    difference: Difference | None = None
    constants: MadeUpConstants | None = None
    # Each at its most telling, over the iterations so far.
    outputs: list[Output] = field(default_factory=list)

    def note(self, outputs: list[Output], iteration: int) -> None:
        """There are no `outputs` where the result is just the original's."""
        if not iteration:
            self.outputs = outputs
        elif outputs or self.outputs:
            self.outputs = pooling.most_telling(self.outputs or _matching(outputs), outputs or _matching(self.outputs))


@dataclass
class Witness:
    """Arguments on which a stage is wrong."""

    position: int
    arguments: Arguments
    outputs: list[Output]


class Walker:
    """Takes one set of arguments at a time, and only ever goes as far as the first stage that was wrong."""

    def __init__(
        self,
        original: Module,
        stages: Sequence[Stage],
        options: Options,
        hardware: Hardware,
        constants: MadeUpConstants | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self.original, self.stages, self.options, self.hardware = original, stages, options, hardware
        self.visits: list[Visit] = []
        self.witness: Witness | None = None
        # The stage from which on constants are not known, if the walk has met one.
        self.lost_at: int | None = None
        self.iterations = 0
        # A count that the user's own module declares is not the work of a pass.
        self.heeds_trip_counts = not terms.has_trip_counts(original)
        self._progress = progress
        self._judge = Judge(original, options, hardware, max(len(stages), 1))
        self._terms, self._programs = Terms(self.heeds_trip_counts), Programs()
        self.start = Visit(Stage("", Path()), constants=constants or MadeUpConstants())
        self.start.correspondence = Correspondence(original, original)
        self.start.version = self._terms.version(original) if terms.can_hold(original) else None
        self._last_read, self._last_digest = self.start, b""
        self._last_whole = original
        self._patience = _LEAST_PATIENCE

    def allow_for(self, seconds: float) -> None:
        """The original has taken this long."""
        self._patience = _LEAST_PATIENCE + _PATIENCE_PER_SECOND * seconds

    def take(self, arguments: Arguments, expected: Sequence[Value] | None = None, iterations: int = 1) -> None:
        """`expected` is the original's result, and `iterations` is how many sets of arguments there are in all."""
        if expected is None:
            started = time.monotonic()
            expected = Program(self.original).run(arguments, self.options.timeout)
            self.allow_for(time.monotonic() - started)
        ruling = self._judge.on(arguments, expected, iterations)
        values = self._values(self.start, arguments)
        results, problem = expected, ""
        outputs: list[Output] = []
        for position in range(self.witness.position if self.witness else len(self.stages)):
            if position == self.lost_at:
                break
            visit = self._visit(position)
            if visit.correspondence is None:
                continue
            if visit.is_unchanged:
                visit.problem = problem
            elif not visit.problem:
                latest, values = self._results(visit, arguments, None if problem else values)
                if latest is not None and not shapes.identical(tuple(latest), tuple(results)):
                    results, outcome = latest, ruling(latest)
                    outputs = outcome.outputs
                    for output in outputs:
                        output.iteration = self.iterations
                    if outcome.verdict == Verdict.MISMATCH:
                        self.witness = Witness(position, arguments, outputs)
                        break
            problem = visit.problem
            if not problem:
                visit.note(outputs, self.iterations)
        self.iterations += 1

    def _values(self, visit: Visit, arguments: Arguments) -> Values | None:
        if visit.version is None or visit.correspondence is None:
            return None
        return Values(visit.version, visit.correspondence.arguments(arguments), self._timeout, self._programs)

    @property
    def _timeout(self) -> float:
        is_chosen = self.options.timeout != Options.timeout
        return self.options.timeout if is_chosen else min(self.options.timeout, self._patience)

    def _results(
        self, visit: Visit, arguments: Arguments, values: Values | None
    ) -> tuple[list[Value] | None, Values | None]:
        """None for the results of the stage before, or for a problem. `values` are that stage's."""
        assert visit.correspondence
        try:
            if visit.version is None:
                assert visit.program
                visit.ran_whole = True
                results = visit.program.run(visit.correspondence.arguments(arguments), self._timeout)
                return visit.correspondence.results(results), None
            differing = _differing(values, visit.difference) if values and visit.difference else None
            if differing is None:
                values = self._values(visit, arguments)
            elif not differing:
                return None, values
            assert values
            visit.ran_whole = True
            return visit.correspondence.results(values.results(visit.version)), values
        except RunnerError as error:
            visit.problem = self._reason(visit, error)
            if isinstance(error, TimeLimitError):
                self._patience = max(self._timeout * _SHRINKING_PATIENCE, _SHORTEST_PATIENCE)
            return None, None

    def _reason(self, visit: Visit, error: RunnerError) -> str:
        """The graph has no names, so a failure to lower it is repeated on the module."""
        if visit.version and not isinstance(error, TimeLimitError):
            try:
                Program(self.module_of(visit))
            except RunnerError as named:
                return str(named)
        return str(error)

    def _visit(self, position: int) -> Visit:
        if position == len(self.visits):
            visit = Visit(self.stages[position])
            self.visits.append(visit)
            if self._progress:
                self._progress(f"dump {position + 1:,} of {len(self.stages):,}: {visit.stage.step}")
            try:
                self._read(visit, self._last_read)
                self._last_read = visit
            except RunnerError as error:
                visit.correspondence = None
                visit.problem = str(error).removeprefix(f"{printable(visit.stage.path)}: ")
                self.lost_at = position if isinstance(error, UnknownConstantError) else None
        return self.visits[position]

    def _read(self, visit: Visit, previous: Visit) -> None:
        digest = hashlib.sha256(files.read(visit.stage.path)).digest()
        if digest == self._last_digest:
            visit.is_unchanged, visit.correspondence = True, previous.correspondence
            visit.version, visit.constants = previous.version, previous.constants
            return
        assert previous.constants and previous.correspondence
        module = self.load(visit.stage)
        visit.constants = previous.constants.carried_to(module)
        module = _still_partitioned(visit.constants.filled(module), previous.correspondence.after)
        if _signature(module) == _signature(previous.correspondence.after):
            visit.correspondence = previous.correspondence
        else:
            visit.correspondence = Correspondence(module, self._last_whole)
            module = visit.correspondence.after
        if not terms.can_hold(module):
            visit.program = Program(module)
        else:
            visit.version = _version(self._terms, module)
            if previous.version and visit.correspondence is previous.correspondence:
                visit.is_unchanged = visit.version.outputs == previous.version.outputs
                if not visit.is_unchanged and not visit.stage.is_conversion:
                    visit.difference = Difference(self._terms, previous.version, visit.version)
                previous.version.labelled = {}
        if module.is_sharded and module.parameter_shapes == self.original.parameter_shapes:
            # It says best how the partitioner is to cut the arguments and the result.
            self._last_whole = module if module.result_shape == self.original.result_shape else self._last_whole
        self._last_digest = digest

    def load(self, stage: Stage) -> Module:
        counts = Reading(replicas=self.original.replicas, partitions=self.original.partitions)
        return loading.load_unverified(stage.path, counts)

    def module_of(self, visit: Visit | None) -> Module:
        """Read again, since keeping every stage's constants would take much memory. None stands for the original."""
        if visit is None:
            return self.original
        assert visit.constants and visit.correspondence
        return _still_partitioned(visit.constants.filled(self.load(visit.stage)), visit.correspondence.after)


def _differing(values: Values, difference: Difference) -> set[Rewrite] | None:
    """Moves `values` on to the later version. None if an op fails, as it may where a name misleads."""
    try:
        differing = set(values.differing(difference.rewrites))
    except RunnerError:
        return None
    values.move_on(difference, differing)
    return differing


def _version(graph: Terms, module: Module) -> Version:
    try:
        return graph.version(module)
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError):
        # Nothing has verified it. The reference names the instruction.
        Program(module)
        raise RunnerError("an instruction does not fit its operands") from None


def _signature(module: Module) -> object:
    return shapes.row_major((module.parameter_shapes, module.result_shape)), module.is_sharded


def _still_partitioned(module: Module, earlier: Module) -> Module:
    """A text dump keeps the parameters' shardings, and has no field to say that they were applied."""
    if not module.is_sharded or not earlier.proto.HasField("spmd_output_sharding"):
        return module
    proto = editing.copy_of(module)
    proto.spmd_output_sharding.CopyFrom(earlier.proto.spmd_output_sharding)
    return module.replace(proto=proto)


def _matching(outputs: Sequence[Output]) -> list[Output]:
    return [Output(index=each.index, verdict=Verdict.MATCH) for each in outputs]
