"""One module compiled on both sides, and the outcome of running it on some arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

from xla_runner.checking import judging
from xla_runner.checking.evidence import Dispute
from xla_runner.checking.options import Options
from xla_runner.errors import RunnerError, located
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.literals.records import Iteration, join_devices
from xla_runner.literals.shapes import Value
from xla_runner.platforms import registry
from xla_runner.platforms.base import Arguments, Executable, Pending
from xla_runner.proto.report_pb2 import Output

if TYPE_CHECKING:
    from xla_runner.checking.arbitration import Arbiter


@dataclass
class Outcome:
    """One iteration. Arguments and results hold one entry for each device."""

    module: Module
    arguments: Arguments
    result: Sequence[Value] | None
    expected: Sequence[Value] | None
    outputs: list[Output] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verdict: str = "ran"
    # Repeated runs gave different results.
    varies: bool = False

    def as_iteration(self) -> Iteration:
        module = self.module
        by_parameter = zip(zip(*self.arguments, strict=True), module.parameter_shapes, strict=True)
        result, expected = (
            join_devices(each, module.result_shape) if each else None for each in (self.result, self.expected)
        )
        return Iteration([join_devices(values, shape) for values, shape in by_parameter], result, expected)


class Trial:
    """Compiles once for any number of runs. Leaving its `with` block abandons unfinished work."""

    def __init__(self, module: Module, options: Options) -> None:
        self.module, self.options = module, options
        self.reference: Executable | None = None
        if options.reference_platform != "none":
            registry.find(options.reference_platform)
        self.target = registry.compile_on(options.platform, module, options.settings)
        if options.reference_platform != "none":
            self.reference = registry.compile_on(options.reference_platform, module, options.reference_settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for executable in filter(None, (self.target, self.reference)):
            executable.close()

    def run(self, arguments: Arguments, stored: Sequence[Value] | None = None) -> Outcome:
        """Compare with the reference platform, or else with the `stored` answer."""
        pending = self._start(self.target, self.options.platform, arguments)
        expected = (
            self._start(self.reference, self.options.reference_platform, arguments)() if self.reference else stored
        )
        outcome = self.judged(arguments, pending(), expected)
        return self._repeated(outcome) if self.options.repeat > 1 else outcome

    def _start(self, executable: Executable, platform: str, arguments: Arguments) -> Pending:
        with located(platform):
            pending = executable.start(arguments)

        def wait() -> list[Value]:
            with located(platform):
                return pending()

        return wait

    def judged(self, arguments: Arguments, result: Sequence[Value], expected: Sequence[Value] | None) -> Outcome:
        outcome = Outcome(self.module, arguments, result, expected)
        if expected is None:
            return outcome
        declared = expected if self.options.reference_platform == "interpreter" else None

        def arbitrate(disputes: list[Dispute]) -> None:
            try:
                self._arbiter.settle(disputes, arguments, declared)
            except RunnerError as error:
                outcome.notes.append(f"rounding could not be ruled out, since the interpreter stops at {error}")

        outcome.outputs = judging.judge(result, expected, self.options.bounds, arbitrate, self.options.detailed)
        outcome.verdict = judging.gravest(output.verdict for output in outcome.outputs)
        return outcome

    @cached_property
    def _arbiter(self) -> "Arbiter":
        from xla_runner.checking.arbitration import Arbiter
        from xla_runner.platforms.interpreter import InterpreterExecutable

        sides = list(filter(None, (self.target, self.reference)))
        declared = next((each.program for each in sides if isinstance(each, InterpreterExecutable)), None)
        return Arbiter(self.module, self.options.timeout, max(each.dot_operand_eps for each in sides), declared)

    def _repeated(self, first: Outcome) -> Outcome:
        """The gravest outcome of running the same executable again and again."""
        gravest, varied = first, 0
        for _ in range(self.options.repeat - 1):
            result = self._start(self.target, self.options.platform, first.arguments)()
            if shapes.identical(tuple(result), tuple(first.result or ())):
                continue
            varied += 1
            if gravest.verdict != "mismatch":
                outcome = self.judged(first.arguments, result, first.expected or first.result)
                gravest = max(gravest, outcome, key=lambda each: judging.VERDICTS.index(each.verdict))
        gravest.varies = bool(varied)
        if varied:
            gravest.notes.append(
                f"the result varies: {varied} of {self.options.repeat} runs on the same inputs differ from the first"
            )
        return gravest
