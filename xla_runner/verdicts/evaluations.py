"""Evaluating one module in legal ways. Each way is lowered when it is first needed, for the outputs in doubt."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

from xla_runner.errors import TimeLimitError
from xla_runner.hlo.module import Module
from xla_runner.interpreter.devices import Variation
from xla_runner.interpreter.numerics import Numerics
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import Array
from xla_runner.platforms.base import Arguments
from xla_runner.rounding.precision import Hardware

# The leaves of each device's result.
Results: TypeAlias = list[list[Array]]
DECLARED, EXACT, SAMPLED = Numerics(), Numerics("f64"), Numerics("sampled")
FLUSHED = Numerics(flush_subnormals=True)
# A run that takes less processor time than this is not worth lowering again for fewer outputs.
_WORTH_PRUNING = 0.1
# A varied run may take this many times the plain one, and five seconds more.
_PATIENCE = 100


def by_device(results: Sequence[Value]) -> Results:
    return [shapes.leaves(result) for result in results]


class Evaluator:
    def __init__(
        self, module: Module, timeout: float, hardware: Callable[[], Hardware], declared: Program | None = None
    ) -> None:
        """`hardware` may have to wait for the back end, so it is asked only when samples are needed."""
        self.module, self._timeout, self._hardware = module, timeout, hardware
        self._leaves = frozenset(range(len(shapes.leaves(module.result_shape))))
        self._programs = {DECLARED: (self._leaves, declared)} if declared else {}
        self._endless: Counter[Numerics] = Counter()

    @cached_property
    def has_narrower_floats(self) -> bool:
        """Whether a run in f64 can differ from the declared one."""
        numbers = {each.shape.element_type for each in self.module.instructions()}
        return any(
            each.is_inexact and each.component.bits < 64 and each.number in numbers for each in types.ARRAY_TYPES
        )

    @property
    def seconds(self) -> float:
        """The processor time of a plain run."""
        return min(filter(None, (program.latest_seconds for _, program in self._programs.values())), default=0.0)

    def _program(self, numerics: Numerics, wanted: Collection[int]) -> Program:
        covered, program = self._programs.get(numerics, (frozenset(), None))
        narrower = program and program.latest_seconds > _WORTH_PRUNING and len(wanted) <= len(covered) / 2
        if program is None or not covered.issuperset(wanted) or (narrower and numerics.sampled):
            lowered_as = replace(numerics, hardware=self._hardware()) if numerics.sampled else numerics
            program = Program(self.module, lowered_as, wanted=wanted)
            self._programs[numerics] = frozenset(wanted), program
        return program

    def run(
        self, numerics: Numerics, arguments: Arguments, wanted: Collection[int], variation: Variation | None = None
    ) -> Results:
        """Only the `wanted` leaves are sure to be there."""
        return by_device(self._program(numerics, wanted).run(arguments, self._timeout, variation=variation))

    def attempt(
        self, numerics: Numerics, arguments: Arguments, wanted: Collection[int], variation: Variation | None = None
    ) -> Results | None:
        """None where it does not end: a loop that waits for convergence may not, once rounding changes."""
        if self._endless[numerics] >= 2:
            return None
        slowest = max((program.latest_seconds for _, program in self._programs.values()), default=0.0)
        patience = min(self._timeout, 5 + _PATIENCE * slowest)
        try:
            return by_device(self._program(numerics, wanted).run(arguments, patience, variation=variation))
        except TimeLimitError:
            self._endless[numerics] += 1
            return None
