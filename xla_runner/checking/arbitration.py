"""Whether a difference is within what legal evaluations of this module, on these inputs, can give."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from xla_runner.checking.evidence import Dispute
from xla_runner.errors import TimeLimitError
from xla_runner.hlo.module import Module
from xla_runner.interpreter.numerics import Choices, Noise, Numerics
from xla_runner.interpreter.program import Program
from xla_runner.literals import types
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments

# Sampling goes on while this many samples halve the number of unexplained elements.
_PATIENCE = 8
_MOST_SAMPLES = 96


class Arbiter:
    """Evaluates one module in legal ways. Each way is lowered when it is first needed."""

    def __init__(
        self, module: Module, timeout: float, dot_operand_eps: float = 0.0, declared: Program | None = None
    ) -> None:
        self._module, self._timeout = module, timeout
        self._noise, self._choices = Noise(dot_operand_eps), Choices()
        self._programs = {Numerics(): declared} if declared else {}
        numbers = {each.shape.element_type for each in module.instructions()}
        self._floats = {each for each in types.ARRAY_TYPES if each.number in numbers and each.is_inexact}

    def _program(self, numerics: Numerics) -> Program:
        if numerics not in self._programs:
            self._programs[numerics] = Program(self._module, numerics)
        return self._programs[numerics]

    def settle(self, disputes: Sequence[Dispute], arguments: Arguments, declared: Sequence[Value] | None) -> None:
        """Gather evidence until every element is explained, or more evidence has stopped helping.

        `declared` is the interpreter's own result, if it is already known.
        """

        def remaining() -> int:
            return sum(len(dispute.unexplained) for dispute in disputes)

        def weigh(results: Sequence[Value], kind: str, cause: str) -> None:
            for dispute in disputes:
                if len(dispute.unexplained) or kind == "f64":
                    with np.errstate(all="ignore"):
                        dispute.consider(results, kind, cause)

        weigh(declared or self._program(Numerics()).run(arguments, self._timeout), "base", "")
        history = [remaining()]
        patience = min(self._timeout, 5 + 30 * self._program(Numerics()).latest_seconds)
        endless: Counter[Numerics] = Counter()
        for step in self._evaluations():
            if step is None:
                history.append(remaining())
                if len(history) > _PATIENCE and 2 * history[-1] > history[-1 - _PATIENCE]:
                    return
                continue
            numerics, kind, cause = step
            if not remaining() and kind != "f64":
                return
            try:
                if endless[numerics] < 2:
                    weigh(self._program(numerics).run(arguments, patience), kind, cause)
            except TimeLimitError:
                # A loop that waits for convergence may never end when rounding changes; that is no evidence.
                endless[numerics] += 1

    def _evaluations(self) -> Iterator[tuple[Numerics, str, str] | None]:
        """The likeliest explanations first. None ends a round of samples."""
        open_answers = self._program(Numerics()).open_answers
        if any(each.component.bits < 64 for each in self._floats):
            yield Numerics("f64"), "f64", "wider arithmetic"
        for sample in range(_MOST_SAMPLES if self._floats or open_answers else 0):
            if self._floats:
                self._noise.select(sample)
                yield Numerics(noise=self._noise), "noise", "rounding, fused multiply-add or summation order"
            if open_answers:
                self._choices.select(sample)
                yield (
                    Numerics(choices=self._choices),
                    "open",
                    f"what is left open: {'; '.join(sorted(open_answers))}",
                )
            if sample == 5 and self._floats:
                if any(each.bits == 16 for each in self._floats):
                    yield Numerics("excess"), "legal", "excess precision"
                    yield Numerics("excess", flush_subnormals=True), "legal", "flushed subnormals"
                yield Numerics(flush_subnormals=True), "legal", "flushed subnormals"
                if self._module.find("reduce"):
                    yield Numerics(sequential_reduce=True), "legal", "reducing one term at a time"
            yield None
