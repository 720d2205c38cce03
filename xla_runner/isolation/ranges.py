"""What the rest of a model tells of the values that reach a piece: a mask is a mask, and a variance is positive."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from xla_runner.hlo.dataflow import EITHER, Dataflow, Flow
from xla_runner.hlo.module import Instruction, Module
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import PRED, Array

_MOST_CHOICES = 4
# Positive floats of unknown size stay clear of 0, where a logarithm or a quotient would be ill-conditioned.
_POSITIVE = (0.1, 1.0)
# Their elements are those of their first operand.
_MOVES = (
    *("all-gather", "all-to-all", "bitcast", "broadcast", "collective-permute", "copy", "dynamic-slice", "gather"),
    *("reduce-precision", "reshape", "reverse", "slice", "transpose"),
)
# For each op that only chooses, the operands from which it does.
_CHOOSES = {"concatenate": slice(None), "dynamic-update-slice": slice(2), "pad": slice(2), "select": slice(1, 3)}
_ARITHMETIC = {name: getattr(np, name) for name in ("add", "subtract", "multiply", "maximum", "minimum")}


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    # All the values that it can have, if they are few.
    choices: frozenset[float] = frozenset()

    @classmethod
    def among(cls, numbers: Sequence[float], exhaustive: bool = True) -> "Range":
        if any(map(math.isnan, numbers)):
            return cls()
        is_few = exhaustive and len(set(numbers)) <= _MOST_CHOICES
        return cls(min(numbers), max(numbers), frozenset(numbers if is_few else ()))

    @property
    def corners(self) -> Sequence[float]:
        return sorted(self.choices) or (self.low, self.high)


_ANY, _NOT_NEGATIVE = Range(), Range(0)
_OF_FUNCTIONS = {
    **dict.fromkeys(("abs", "exponential", "rsqrt", "sqrt"), _NOT_NEGATIVE),
    **dict.fromkeys(("cosine", "erf", "sine", "tanh"), Range(-1, 1)),
    "logistic": Range(0, 1),
}


class Ranges:
    def __init__(self, module: Module) -> None:
        self._module, self._graph = module, Dataflow(module)
        self._known: dict[Flow, Range] = {}
        with np.errstate(all="ignore"):
            for flow in self._graph.flows:
                self._known[flow] = self._of_flow(flow, [self._known.get(each, _ANY) for each in flow.operands])

    def of(self, instruction: Instruction) -> Range:
        flow = self._graph.values.get(instruction.name)
        return self._known[flow] if isinstance(flow, Flow) else _ANY

    def _of_flow(self, flow: Flow, operands: list[Range]) -> Range:
        opcode, element = flow.opcode, flow.shape.type
        if element is PRED:
            return Range.among([0, 1])
        if opcode == "constant":
            return _ANY if flow.number is None else Range.among([flow.number])
        if opcode == "iota":
            return Range(0, flow.shape.dims[flow.instruction.dimensions[0]] - 1)
        if opcode in _MOVES or flow.instruction.custom_call_target == "Sharding":
            return operands[0] if flow.operands[0].shape.type is element else _ANY
        if opcode == "convert":
            return operands[0] if element.is_inexact or not flow.operands[0].shape.type.is_inexact else _ANY
        if opcode == EITHER and (counted := _of_counter(flow, operands[0])):
            return counted
        if opcode in _CHOOSES or opcode == EITHER:
            sources = operands[_CHOOSES.get(opcode, slice(None))]
            return Range.among([n for each in sources for n in each.corners], all(each.choices for each in sources))
        if opcode == "sort":
            return operands[flow.position]
        if (opcode == "topk" or flow.instruction.custom_call_target == "TopK") and flow.position == 1:
            return Range(0, flow.operands[0].shape.dims[-1] - 1)
        if opcode == "clamp":
            return Range(operands[0].low, operands[2].high)
        return self._of_arithmetic(flow, operands) if element.kind != "complex" else _ANY

    def _of_arithmetic(self, flow: Flow, operands: list[Range]) -> Range:
        opcode = flow.opcode
        if opcode == "multiply" and flow.operands[0] is flow.operands[1] and flow.shape.type.is_inexact:
            return _NOT_NEGATIVE
        keeps_sign = opcode in ("add", "divide", "dot", "multiply", "power") or self._only_adds(flow)
        is_positive = keeps_sign and flow.shape.type.is_inexact and all(each.low >= 0 for each in operands)
        if opcode in _ARITHMETIC:
            numbers = [float(_ARITHMETIC[opcode](*pair)) for pair in product(*(each.corners for each in operands))]
            found = Range.among(numbers, all(each.choices for each in operands))
            return _NOT_NEGATIVE if found == _ANY and is_positive else found
        return _NOT_NEGATIVE if is_positive else _OF_FUNCTIONS.get(opcode, _ANY)

    def _only_adds(self, flow: Flow) -> bool:
        if flow.opcode not in ("all-reduce", "reduce", "reduce-scatter", "reduce-window"):
            return False
        [reducer] = self._module.called(flow.instruction)
        return {each.opcode for each in reducer.instructions} <= {"parameter", "add", "maximum", "convert"}


def _of_counter(state: Flow, initial: Range) -> Range | None:
    """A loop's state that runs up to a constant."""
    condition = next(iter(state.controls), None)
    if not condition or condition.opcode != "compare" or condition.instruction.comparison_direction != "LT":
        return None
    counter, limit = condition.operands
    return Range(initial.low, limit.number - 1) if counter is state and limit.number is not None else None


def setting_for(known: Range, shape: ArrayShape, is_shrunk: bool, generator: np.random.Generator) -> str | Array | None:
    """As `--arg` takes it. None leaves the values to what the piece itself needs."""
    element = shape.type
    fits = element.kind != "complex" and element is not PRED and known.low < known.high
    # A position in the whole may lie outside a shrunk piece.
    if not fits or (element.is_integer and not (element.lowest <= known.low and known.high <= element.highest)):
        return None
    if known.choices:
        choices = np.array(sorted(known.choices)).astype(element.dtype)
        return np.asarray(choices[generator.integers(len(choices), size=shape.dims, dtype=np.uint8)])
    if element.is_integer:
        return None if is_shrunk else f"{int(known.low)}..{int(known.high)}"
    if known.low < 0:
        return None
    span = min(known.high - known.low, 1)
    return "..".join(repr(known.low + span * each) for each in _POSITIVE)
