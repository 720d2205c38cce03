"""Whether results that the reference got from other modules are legal for one module."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeAlias

from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.trial import Trial
from xla_runner.hlo.module import Module
from xla_runner.interpreter.devices import Variation
from xla_runner.interpreter.numerics import Numerics
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.rounding.precision import Hardware
from xla_runner.rounding.sample import Sample
from xla_runner.verdicts.arbitration import Arbiter, Hearing
from xla_runner.verdicts.evaluations import Evaluator, Results
from xla_runner.verdicts.thresholds import FALSE_ALARMS
from xla_runner.verdicts.verdict import Verdict

# Gives the outcome for one result on each device.
Ruling: TypeAlias = Callable[[Sequence[Value]], Outcome]
_MOST_REMEMBERED_BYTES = 1 << 29


def on_the_reference(options: Options) -> Options:
    """With the interpreter on both sides."""
    both = {"platform": "interpreter", "reference_platform": "interpreter"}
    no_flags: dict[str, dict[str, object]] = {"xla_flags": {}, "reference_xla_flags": {}}
    return replace(options, **both, **no_flags, reference_module=None, repeat=1, record=None)  # type: ignore[arg-type]


def first_wrong_leaf(outcome: Outcome) -> int:
    paths = [path for path, _ in shapes.leaf_paths(outcome.module.result_shape)]
    return next(paths.index(tuple(each.index)) for each in outcome.outputs if each.verdict == Verdict.MISMATCH)


class _Remembering(Evaluator):
    """Many results are judged on the same arguments, and all by the same samples."""

    _runs: dict[tuple[Numerics, Sample | None], tuple[set[int], Results]]
    _room: int

    def forget(self) -> None:
        self._runs, self._room = {}, _MOST_REMEMBERED_BYTES

    def attempt(
        self, numerics: Numerics, arguments: Arguments, wanted: Collection[int], variation: Variation | None = None
    ) -> Results | None:
        if numerics.choosing:
            return super().attempt(numerics, arguments, wanted, variation)
        key = numerics, variation.sample if variation else None
        covered, known = self._runs.get(key, (set(), None))
        if known is not None and covered.issuperset(wanted):
            return known
        results = super().attempt(numerics, arguments, wanted, variation)
        size = sum(getattr(leaf, "nbytes", 0) for leaves in results or () for leaf in leaves)
        if results is not None and size <= self._room:
            self._runs[key] = set(wanted), results
            self._room -= size
        return results


class Judge:
    def __init__(self, module: Module, options: Options, hardware: Hardware, results: int = 1) -> None:
        """`results` is how many share the budget of false alarms on each set of arguments."""
        self._trial, self._hardware = Trial(module, on_the_reference(options)), hardware
        self._chance = FALSE_ALARMS / results
        self._evaluator = _Remembering(module, options.timeout, lambda: hardware)
        self._arbiter = Arbiter(self._evaluator)

    def on(self, arguments: Arguments, expected: Sequence[Value] | None = None, iterations: int = 1) -> Ruling:
        """It ends the ruling before."""
        answer = self._trial.target.start(arguments)() if expected is None else expected
        self._evaluator.forget()
        hearing = Hearing(self._arbiter, arguments, self._chance / iterations, answer)
        made_on = self._hardware, Hardware.CPU
        return lambda result: self._trial.judged(arguments, result, answer, hearing=hearing, made_on=made_on)
