"""Both sides compiled, and the outcome of running them on some arguments."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from xla_runner import limits
from xla_runner.checking import fitting
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.signatures import Correspondence
from xla_runner.errors import located
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms import registry
from xla_runner.platforms.base import Arguments, Executable, Pending
from xla_runner.rounding.precision import Hardware
from xla_runner.stages import stage
from xla_runner.verdicts import judging
from xla_runner.verdicts.thresholds import FALSE_ALARMS
from xla_runner.verdicts.verdict import Verdict

if TYPE_CHECKING:
    from xla_runner.checking.opaque import Borrowing
    from xla_runner.checking.scratch import Scratch
    from xla_runner.verdicts.arbitration import Arbiter, Hearing

# The f64 run takes twice the reference's memory. Above this much, it waits until the back end has freed its own.
_OVERLAP_UP_TO_BYTES = 2 << 30


class Trial:
    """Compiles once for any number of runs. Leaving its `with` block abandons unfinished work.

    `module` is the one that says what is legal, and whose form arguments and results have.
    """

    def __init__(
        self, module: Module, options: Options, iterations: int = 1, reference_module: Module | None = None
    ) -> None:
        """`iterations` is how many runs share the budget of false alarms. It may be changed before the first."""
        self.options = options
        self.iterations = iterations
        self._correspondence = options.correspondence
        self._borrowing: Borrowing | None = None
        self._other_arbiters: dict[Hardware, Arbiter] = {}
        self.reference: Executable | None = None
        on_target = self.module = module
        if reference_module is not None:
            self._correspondence = Correspondence(module, reference_module)
        if self._correspondence:
            on_target, self.module = self._correspondence.after, self._correspondence.before
        fitting.require_room_for_values(self.module)
        if options.reference_platform != "none":
            registry.find(options.reference_platform)
        compile_on_target = partial(registry.compile_on, options.platform, settings=options.settings)
        self.target = compile_on_target(on_target)
        # The module as the reference gets it.
        self.evaluated = self._with_borrowed_kernels(compile_on_target)
        if options.reference_platform != "none":
            self.reference = registry.compile_on(options.reference_platform, self.evaluated, options.reference_settings)
        with ExitStack() as unless_it_fits:
            unless_it_fits.enter_context(self)
            fitting.require_room_for_a_run(self.module, self.reference or self.target)
            unless_it_fits.pop_all()

    def _with_borrowed_kernels(self, compile_on_target: Callable[[Module], Executable]) -> Module:
        can_borrow = self.options.reference_platform == "interpreter" and self.options.platform != "interpreter"
        if not can_borrow or not self.module.find("custom-call"):
            return self.module
        from xla_runner.checking import opaque

        if not any(map(opaque.is_opaque, self.module.find("custom-call"))):
            return self.module
        with located(self.options.platform):
            self.target.wait_until_compiled()
            self._borrowing = opaque.Borrowing(self.module, compile_on_target)
            self._borrowing.wait_until_compiled()
        return self._borrowing.module

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in (self.target, self.reference, self._borrowing):
            if each:
                each.close()

    @property
    def notes(self) -> list[str]:
        """What a report should say about how the module reaches each side."""
        of_sides = [note for side in (self.target, self.reference) if side for note in side.notes]
        of_sides += self._scratch.notes if self._scratch else []
        return list(dict.fromkeys(of_sides + ([self._borrowing.note] if self._borrowing else [])))

    def run(
        self,
        arguments: Arguments,
        stored: Sequence[Value] | None = None,
        measures: bool = False,
        stored_on: Hardware = Hardware.CPU,
    ) -> Outcome:
        """Compare with the reference platform, or else with the `stored` answer.

        With `measures`, even outputs that equal the interpreter's say how small a fault would have been caught.
        """
        pending = self._start_target(arguments)
        if self._borrowing:
            # The target must be free to answer the reference, and its own failure is the one to report.
            pending = partial(list, pending())
        expected = (
            self._start(self.reference, self.options.reference_platform, arguments)() if self.reference else stored
        )
        hearing = None
        if measures and self._interprets and self.options.bounds is None:
            hearing = self._hearing(self.arbiter, arguments, expected)
            if limits.memory_used() < _OVERLAP_UP_TO_BYTES:
                with stage("evaluating in f64"):
                    hearing.prepare()
        result = pending()
        made_on = self.target.hardware, self.reference.hardware if self.reference else stored_on
        outcome = self.judged(arguments, result, expected, hearing is not None, hearing, made_on)
        outcome = self._repeated(outcome) if self.options.repeat > 1 else outcome
        if self.module.checks and stored is None:
            from xla_runner.checking import expectations

            return expectations.with_checks(outcome, self.judged, self.options.detailed)
        return outcome

    def _start_target(self, arguments: Arguments) -> Pending:
        correspondence = self._correspondence
        if correspondence is None:
            return self._start(self.target, self.options.platform, arguments)
        pending = self._start(self.target, self.options.platform, correspondence.arguments(arguments))
        return lambda: correspondence.results(pending())

    def _start(self, executable: Executable, platform: str, arguments: Arguments) -> Pending:
        with located(platform):
            pending = executable.start(arguments)

        def wait() -> list[Value]:
            with located(platform), stage(f"running on {platform}"):
                return pending()

        return wait

    @property
    def _interprets(self) -> bool:
        return self.reference is not None and self.reference.interpreted is not None

    @stage("judging")
    def judged(
        self,
        arguments: Arguments,
        result: Sequence[Value],
        expected: Sequence[Value] | None,
        measures: bool = False,
        hearing: "Hearing | None" = None,
        made_on: tuple[Hardware, Hardware] | None = None,
    ) -> Outcome:
        """Each side may have the precision of the hardware that it was `made_on`, by default the target's."""
        outcome, options = Outcome(self.module, arguments, result, expected), self.options
        outcome.made_on = made_on or (self.target.hardware, self.target.hardware)
        if expected is None:
            return outcome
        if self._scratch:
            result = self._scratch.blanked(result, expected)
        if options.bounds or (not measures and shapes.identical(tuple(result), tuple(expected))):
            outcome.conclude(judging.by_bounds(result, expected, options.bounds, options.detailed))
        else:
            from xla_runner.verdicts import ruling

            of_result, of_expected = outcome.made_on
            hearings = {"actual": hearing or self._hearing(self._arbiter_for(of_result), arguments, expected)}
            if not self._interprets:
                hearings["expected"] = (
                    hearings["actual"]
                    if of_expected is of_result
                    else self._hearing(self._arbiter_for(of_expected), arguments, expected)
                )
            outcome.conclude(ruling.by_arbitration(result, expected, hearings, measures, options.detailed))
        if self._borrowing:
            self._borrowing.disown(outcome.outputs)
            outcome.conclude(outcome.outputs)
        if self._scratch:
            outcome.conclude(self._scratch.left_out(outcome.outputs))
        return outcome

    @cached_property
    def _scratch(self) -> "Scratch | None":
        if not self.module.find("custom-call"):
            return None
        from xla_runner.checking.scratch import Scratch

        return Scratch(self.module)

    def _hearing(self, arbiter: "Arbiter", arguments: Arguments, expected: Sequence[Value] | None) -> "Hearing":
        from xla_runner.verdicts.arbitration import Hearing

        chance = FALSE_ALARMS / self.iterations / self.options.repeat
        return Hearing(arbiter, arguments, chance, expected if self._interprets else None)

    @cached_property
    def arbiter(self) -> "Arbiter":
        """For results of the target."""
        return self._new_arbiter(lambda: self.target.hardware)

    def _arbiter_for(self, hardware: Hardware) -> "Arbiter":
        if hardware is self.target.hardware:
            return self.arbiter
        if hardware not in self._other_arbiters:
            self._other_arbiters[hardware] = self._new_arbiter(lambda: hardware)
        return self._other_arbiters[hardware]

    def _new_arbiter(self, hardware: Callable[[], Hardware]) -> "Arbiter":
        from xla_runner.verdicts.arbitration import Arbiter
        from xla_runner.verdicts.evaluations import Evaluator

        of_this_module = (self.reference, None if self._correspondence else self.target)
        declared = next((each.interpreted for each in of_this_module if each and each.interpreted), None)
        return Arbiter(Evaluator(self.evaluated, self.options.timeout, hardware, declared))

    def _repeated(self, first: Outcome) -> Outcome:
        """The gravest outcome of running the same executable again and again."""
        gravest, varied = first, 0
        made_on = first.made_on if first.expected else None
        for _ in range(self.options.repeat - 1):
            result = self._start_target(first.arguments)()
            if shapes.identical(tuple(result), tuple(first.result or ())):
                continue
            varied += 1
            if gravest.verdict != Verdict.MISMATCH:
                outcome = self.judged(first.arguments, result, first.expected or first.result, made_on=made_on)
                gravest = max(gravest, outcome, key=lambda each: each.verdict.rank)
        gravest.varies = bool(varied)
        if varied:
            gravest.notes.append(
                f"the result varies: {varied} of {self.options.repeat} runs on the same inputs differ from the first"
            )
        return gravest
