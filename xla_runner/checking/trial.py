"""One module compiled on both sides, and the outcome of running it on some arguments."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

from xla_runner import limits
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.errors import located
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms import registry
from xla_runner.platforms.base import Arguments, Executable, Pending
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts import judging
from xla_runner.verdicts.thresholds import FALSE_ALARMS
from xla_runner.verdicts.verdict import Verdict

if TYPE_CHECKING:
    from xla_runner.verdicts.arbitration import Arbiter, Hearing

# The f64 run takes twice the reference's memory. Above this much, it waits until the back end has freed its own.
_OVERLAP_UP_TO_BYTES = 2 << 30


class Trial:
    """Compiles once for any number of runs. Leaving its `with` block abandons unfinished work."""

    def __init__(self, module: Module, options: Options, iterations: int = 1) -> None:
        """`iterations` is how many runs share the budget of false alarms."""
        self.module, self.options = module, options
        self._chance = FALSE_ALARMS / iterations / options.repeat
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

    def run(self, arguments: Arguments, stored: Sequence[Value] | None = None, measures: bool = False) -> Outcome:
        """Compare with the reference platform, or else with the `stored` answer.

        With `measures`, even outputs that equal the interpreter's say how small a fault would have been caught.
        """
        pending = self._start(self.target, self.options.platform, arguments)
        expected = (
            self._start(self.reference, self.options.reference_platform, arguments)() if self.reference else stored
        )
        hearing = None
        if measures and self._interprets and self.options.bounds is None:
            hearing = self._hearing(arguments, expected)
            if limits.memory_used() < _OVERLAP_UP_TO_BYTES:
                hearing.prepare()
        outcome = self.judged(arguments, pending(), expected, hearing is not None, hearing)
        return self._repeated(outcome) if self.options.repeat > 1 else outcome

    def _start(self, executable: Executable, platform: str, arguments: Arguments) -> Pending:
        with located(platform):
            pending = executable.start(arguments)

        def wait() -> list[Value]:
            with located(platform):
                return pending()

        return wait

    @property
    def _interprets(self) -> bool:
        return self.reference is not None and self.reference.interpreted is not None

    def judged(
        self,
        arguments: Arguments,
        result: Sequence[Value],
        expected: Sequence[Value] | None,
        measures: bool = False,
        hearing: "Hearing | None" = None,
    ) -> Outcome:
        outcome, options = Outcome(self.module, arguments, result, expected), self.options
        if expected is None:
            return outcome
        if options.bounds or (not measures and shapes.identical(tuple(result), tuple(expected))):
            outcome.conclude(judging.by_bounds(result, expected, options.bounds, options.detailed))
            return outcome
        from xla_runner.verdicts import ruling

        sides = ["actual"] if self._interprets else ["actual", "expected"]
        hearing = hearing or self._hearing(arguments, expected)
        outcome.conclude(ruling.by_arbitration(result, expected, hearing, sides, measures, options.detailed))
        return outcome

    def _hearing(self, arguments: Arguments, expected: Sequence[Value] | None) -> "Hearing":
        from xla_runner.verdicts.arbitration import Hearing

        return Hearing(self.arbiter, arguments, self._chance, expected if self._interprets else None)

    @cached_property
    def arbiter(self) -> "Arbiter":
        from xla_runner.verdicts.arbitration import Arbiter
        from xla_runner.verdicts.evaluations import Evaluator

        sides = list(filter(None, (self.reference, self.target)))
        declared = next((each.interpreted for each in sides if each.interpreted), None)

        def hardware() -> Hardware:
            return sides[0].hardware | sides[-1].hardware

        return Arbiter(Evaluator(self.module, self.options.timeout, hardware, declared))

    def _repeated(self, first: Outcome) -> Outcome:
        """The gravest outcome of running the same executable again and again."""
        gravest, varied = first, 0
        for _ in range(self.options.repeat - 1):
            result = self._start(self.target, self.options.platform, first.arguments)()
            if shapes.identical(tuple(result), tuple(first.result or ())):
                continue
            varied += 1
            if gravest.verdict != Verdict.MISMATCH:
                outcome = self.judged(first.arguments, result, first.expected or first.result)
                gravest = max(gravest, outcome, key=lambda each: each.verdict.rank)
        gravest.varies = bool(varied)
        if varied:
            gravest.notes.append(
                f"the result varies: {varied} of {self.options.repeat} runs on the same inputs differ from the first"
            )
        return gravest
