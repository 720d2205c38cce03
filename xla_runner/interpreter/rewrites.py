"""In a sample, the errors that come of a compiler's rewrites across ops: folded constants and fused products."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import Builder
from xla_runner.interpreter.graph import Var
from xla_runner.literals.types import ElementType
from xla_runner.rounding import noise

# What an op does with its second operand, as `combine(x, invert(operand))`.
_AS_MONOID: dict[str, tuple[np.ufunc, np.ufunc]] = {
    "add": (np.add, np.positive),
    "subtract": (np.add, np.negative),
    "multiply": (np.multiply, np.positive),
    "divide": (np.multiply, np.reciprocal),
}


class _Step(NamedTuple):
    """A value is `combine(x, operand)`, where the operand is shared among the elements."""

    combine: np.ufunc
    operand: Var
    # The operand stands in the module as it is: it is no reciprocal, and may not have been merged itself.
    plain: bool
    # A scalar by which the value was multiplied since. A compiler sees through it if it is 1.
    factor: Var | None = None


class Rewrites:
    def __init__(self, b: Builder) -> None:
        self._b = b
        self._products: set[Var] = set()
        self._shared: dict[Var, _Step] = {}
        self._scaled: dict[Var, _Step] = {}

    def moved(self, sources: Sequence[Var], result: Var) -> None:
        """A compiler sees through data movement."""
        if not self._products.isdisjoint(sources):
            self._products.add(result)
        if sources and sources[0] in self._shared and not self._shared[sources[0]].operand.shape:
            self._shared[result] = self._shared[sources[0]]

    def _shared_operand(self, opcode: str, inputs: Sequence[Var]) -> int | None:
        for position in (1, 0) if opcode in ("add", "multiply") else (1,):
            mine, other = inputs[position], inputs[1 - position]
            if mine.scope is None or mine.size < other.size:
                return position
        return None

    def _earlier(self, combine: np.ufunc, value: Var, operand: Var) -> _Step | None:
        """The step that made `value`, if `operand` can be merged with its own."""
        step = self._scaled.get(value) if combine is np.add and value in self._scaled else self._shared.get(value)
        fits = step and (step.operand.shape == operand.shape or () in (step.operand.shape, operand.shape))
        return step if step and fits and step.combine is combine else None

    def folded(self, opcode: str, inputs: list[Var], element: ElementType) -> list[Var]:
        """The operands of an op, such that it gives what a compiler gets by merging constants.

        `x / c` may become `x * (1 / c)`, and `(x * c) * d` may become `x * (c * d)`. The new constant is rounded.
        """
        position = self._shared_operand(opcode, inputs) if opcode in _AS_MONOID and element.kind == "float" else None
        if position is None:
            return inputs
        b, operand, site = self._b, inputs[position], self._b.site
        combine, invert = _AS_MONOID[opcode]
        earlier = self._earlier(combine, inputs[1 - position], operand)
        if earlier is None and opcode != "divide":
            return inputs
        undo = np.subtract if combine is np.add else np.divide
        # One rounding has one outcome. Several can come in many orders, so their error is drawn.
        # So is that of an f64, which has no wider type to show it.
        is_widest = element.bits == 64
        rounds_once = not is_widest and (earlier is None or (earlier.plain and opcode != "divide"))

        def merged(value: Any, before: Any, factor: Any) -> Any:
            sample, exact = devices.sample(), combine(before, invert(value))
            constant = exact
            if rounds_once and sample.coin(site):
                constant = noise.landed(exact, element)
            elif not rounds_once and sample.amplitude:
                constant = noise.shifted(sample, exact, element.finfo.nmant, doublings=int(opcode == "divide"))
            changed = invert(undo(constant, before))
            # A small term may vanish in the merged constant, but a factor may not.
            possible = np.isfinite(changed) & ((changed != 0) | (combine is np.add))
            possible &= noise.landed(factor, element) == 1
            return np.where(possible & ((constant != exact) | (is_widest and sample.coin(site))), changed, value)

        one = b.constant(np.ones((), operand.dtype))
        before, factor = (earlier.operand, earlier.factor or one) if earlier else (one, one)
        rewritten = b.elementwise(merged, [b.varying(operand), before, factor], operand.dtype)
        return [rewritten if at == position else each for at, each in enumerate(inputs)]

    def fused(self, opcode: str, inputs: Sequence[Var], total: Var, element: ElementType) -> Var:
        """The result of an op, where an operand that cancels the other may have reached it unrounded."""
        if opcode not in ("add", "subtract") or not element.is_inexact:
            return total
        fuses = not self._products.isdisjoint(inputs)
        if not fuses and element.bits >= 32:
            return total

        def with_residue(result: Any, operand: Any) -> Any:
            sample = devices.sample()
            # Excess precision can do so to any narrow value, but seldom does, so only scouts show it.
            return noise.with_residue(sample, result, operand, element) if fuses or sample.landing else +result

        return self._b.elementwise(with_residue, [self._b.varying(total), inputs[0]], total.dtype)

    def made(self, opcode: str, inputs: Sequence[Var], result: Var) -> None:
        if opcode in ("multiply", "divide"):
            self._products.add(result)
        if opcode in _AS_MONOID and result.dtype.kind == "f":
            position = self._shared_operand(opcode, inputs)
            if position is not None:
                combine, invert = _AS_MONOID[opcode]
                operand = inputs[position]
                plain = opcode != "divide" and not self._earlier(combine, inputs[1 - position], operand)
                self._shared[result] = _Step(combine, self._b.elementwise(invert, [operand], operand.dtype), plain)
                shift = self._earlier(np.add, inputs[1 - position], operand)
                if opcode == "multiply" and shift and not shift.factor and not operand.shape:
                    self._scaled[result] = shift._replace(factor=operand)
            elif opcode == "subtract" and self._shared_operand("add", inputs) == 0:
                self._shared[result] = _Step(np.add, inputs[0], plain=True)
