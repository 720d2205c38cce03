"""What it takes for an instruction to count as exercised, and whether a run did that."""

import math
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import NamedTuple

import numpy as np

from xla_runner.hlo.dataflow import EITHER, REARRANGING, Dataflow, Flow
from xla_runner.hlo.module import Module, root
from xla_runner.inputs.bounds import index_limits
from xla_runner.inputs.observations import Observations, Seen
from xla_runner.inputs.reach import Reach
from xla_runner.literals import shapes
from xla_runner.literals.types import TOKEN


class Facet(Enum):
    """Each value says what is wrong while the goal is unmet. Of several, the first is the cause of the others."""

    RUNS = "never ran"
    FINITE = "gives only NaN or infinity"
    REACHES = "a change here reaches no output"
    TRIP = "its body never ran"
    BRANCH = "branch {} never ran"
    TRUE = "never true"
    FALSE = "never false"
    OPERAND = "never picks operand {}"
    NEGATIVE = "its operand is never negative"
    POSITIVE = "its operand is never positive"
    LOW_INDEX = "no index is in the lower half of its range"
    HIGH_INDEX = "no index is in the upper half of its range"
    VARIED = "its values are zero or all the same"
    RESPONDS = "it is saturated"
    # Steering tries for the rest too, but an instruction counts as exercised without them.
    CLEAN = "some of this output is NaN or infinite"
    CLEAR = "only a large change here shows"
    TERM = "its constant term hardly shows"
    SECOND_TRIP = "its body never ran twice"
    # Two trips that halve are one that quarters.
    ODD_TRIPS = "its body always ran an even number of times"
    TIE = "its operands are never equal"
    NEAR = "no value lies close to its constant"
    REPEATS = "the values that it orders all differ"
    HALFWAY = "it never rounds a half"
    NEGATIVE_DIVISOR = "it never divides by a negative number"
    WIDE = "its operand stays in a narrow range"

    # The default hashes the name, in Python.
    __hash__ = object.__hash__


REQUIRED = frozenset(list(Facet)[: list(Facet).index(Facet.CLEAN)])


class Goal(NamedTuple):
    flow: Flow
    facet: Facet
    # Which branch or operand.
    which: int = 0


# In units of the outputs' resolution: at this visibility, a fault of one percent is seen.
CLEAR_FROM = 256
_ROUNDINGS = ("round-nearest-even", "round-nearest-afz")
_STAIRS = (*_ROUNDINGS, "floor", "ceil")
_STEPS_OF_A_STAIR = 4
# Near zero, these are hard to tell from a straight line and from each other.
_CURVES = ("tanh", "logistic", "erf", "sine", "cosine", "exponential", "exponential-minus-one", "log-plus-one")
# The results at which they end up. In a softmax, the largest element always gives 1.
SATURATING = {
    "tanh": (-1, 1),
    "erf": (-1, 1),
    "logistic": (0, 1),
    "exponential": (0, 1),
    "exponential-minus-one": (-1,),
}
_NEARLY_SATURATED = 1e-4
_BENDS_FROM = 0.25
_EXACT = REARRANGING | {"slice", "dynamic-slice", "gather", "concatenate", "negate", "abs", "convert"}
_REPEATED_SHARE = 0.25
# A larger constant marks an overflow or a mask.
_LARGEST_THRESHOLD = 1e8


class Goals:
    def __init__(self, module: Module, graph: Dataflow) -> None:
        self._module, self.graph = module, graph
        self.varying = graph.depending_on(shapes.leaves(tuple(graph.parameters)))
        self.loops = {graph.flows[loop.span.start]: loop for loop in graph.loops if loop.span}
        self._outputs = set(shapes.leaves(graph.result))
        # Those beyond running and reaching an output, which all flows here must do.
        self.of_flow = {flow: list(self._special(flow)) for flow in graph.flows if self._counts(flow)}

    def _counts(self, flow: Flow) -> bool:
        if flow in self.loops or flow.opcode == "branch":
            return flow.position == 0
        if flow.leaves_a_loop:
            return flow.shape.type.is_inexact and flow.shape.size > 0
        is_data = flow.opcode in ("parameter", "constant", "copy", EITHER) or flow.number is not None
        return not is_data and flow.shape.type is not TOKEN and flow.shape.size > 0 and flow not in self.graph.elided

    def _special(self, flow: Flow) -> Iterator[Goal]:
        opcode, operands, element = flow.opcode, flow.operands, flow.shape.type
        if flow in self.loops:
            yield Goal(flow, Facet.TRIP)
            if self.loops[flow].proceeds in self.varying:
                yield from (Goal(flow, Facet.SECOND_TRIP), Goal(flow, Facet.ODD_TRIPS))
            return
        if opcode == "branch":
            yield from (Goal(flow, Facet.BRANCH, at) for at in range(len(flow.instruction.called_computation_ids)))
            return
        if flow not in self.varying or (opcode in REARRANGING and not flow.leaves_a_loop):
            return
        if element.is_inexact:
            yield Goal(flow, Facet.FINITE)
        yield from (Goal(flow, facet) for facet in self._facets(flow))
        if opcode == "select" and operands[0] in self.varying:
            yield from (Goal(flow, Facet.OPERAND, at) for at in (1, 2))
        elif opcode in ("maximum", "minimum", "clamp") and element.kind != "pred":
            # A limit at the end of the type's range, such as minus infinity, is not meant to be picked.
            limits = [at for at, each in enumerate(operands) if element.lowest < (each.number or 0.5) < element.highest]
            yield from (Goal(flow, Facet.OPERAND, at) for at in limits)
        elif _is_ordered(flow) and any(0 < abs(each.number or 0) < _LARGEST_THRESHOLD for each in operands):
            yield from (Goal(flow, Facet.NEAR, side) for side in (0, 1))
        elif opcode in ("add", "subtract") and element.is_inexact:
            terms = [at for at, each in enumerate(operands) if each.number and math.isfinite(each.number)]
            yield from (Goal(flow, Facet.TERM, at) for at in terms)

    def _facets(self, flow: Flow) -> Iterator[Facet]:
        opcode, operands, element = flow.opcode, flow.operands, flow.shape.type
        yield from (Facet.TRUE, Facet.FALSE) if element.kind == "pred" else (Facet.VARIED,)
        if opcode in ("abs", "sign") and operands[0].shape.type.kind in ("float", "signed"):
            yield from (Facet.NEGATIVE, Facet.POSITIVE)
        if self.start_of(flow):
            yield from (Facet.LOW_INDEX, Facet.HIGH_INDEX)
        if _is_ordered(flow):
            if all(self._is_exact(each) for each in operands):
                yield Facet.TIE
        elif self._breaks_ties(flow) and self._is_exact(operands[0]):
            yield Facet.REPEATS
        elif opcode in _ROUNDINGS and self._is_exact(operands[0]):
            yield Facet.HALFWAY
        if opcode in SATURATING and element.kind == "float" and flow.shape.size > 1:
            yield Facet.RESPONDS
        if (
            opcode in ("divide", "remainder")
            and element.kind in ("float", "signed")
            and operands[1].origin.opcode == "parameter"
        ):
            yield Facet.NEGATIVE_DIVISOR
        if _needs_width(flow):
            yield Facet.WIDE

    def start_of(self, flow: Flow) -> tuple[Flow, int] | None:
        """Of the op's indices that follow the arguments, the one with the most room, and its last valid value."""
        starts = [(index, max(lasts)) for index, lasts in index_limits(flow) if index in self.varying and any(lasts)]
        return max(starts, key=lambda pair: pair[1], default=None)

    def _is_exact(self, flow: Flow) -> bool:
        """Whether it is fixed, or an argument that no arithmetic has rounded. Ties elsewhere are near-ties."""
        while flow in self.varying and flow.opcode != "parameter":
            if flow.opcode not in _EXACT and flow.shape.type.is_inexact and not _only_shifts_exponents(flow):
                return False
            if flow.opcode == EITHER:
                return True
            flow = next((each for each in flow.operands if each in self.varying), flow.operands[0])
        return True

    def _breaks_ties(self, flow: Flow) -> bool:
        """Whether the result shows which of equal values came first, and has one right answer then."""
        if flow.opcode == "sort":
            return flow.position == 1 and flow.instruction.is_stable
        is_top_k = flow.opcode == "topk" or flow.instruction.custom_call_target == "TopK"
        return flow.opcode == "select-and-scatter" or (
            flow.position == 1 and flow.shape.type.is_integer and (is_top_k or flow.opcode == "reduce")
        )

    def multiplies(self, flow: Flow) -> bool:
        return flow.opcode in ("reduce", "reduce-window") and self.combiner(flow) == "multiply"

    def combiner(self, reduction: Flow) -> str:
        return root(self._module.called(reduction.instruction)[-1]).opcode

    def unmet(self, observations: Observations, reach: Reach) -> set[Goal]:
        """What an instruction does counts only in a run in which it reaches an output."""
        missing: set[Goal] = set()
        for flow, special in self.of_flow.items():
            ran = observations.runs[flow.path] > 0
            # What a loop or a branch does is judged by the instructions in it.
            is_control = flow in self.loops or flow.opcode == "branch"
            visibility = 0 if not ran else math.inf if is_control else reach.visibility(flow)
            if visibility < CLEAR_FROM:
                missing.add(Goal(flow, Facet.CLEAR))
            if visibility < 1:
                missing.update(special, [Goal(flow, Facet.REACHES)], [] if ran else [Goal(flow, Facet.RUNS)])
                if ran and observations.seen[flow].finite:
                    missing.discard(Goal(flow, Facet.FINITE))
            else:
                missing.update(goal for goal in special if not self._is_met(goal, observations, visibility))
        spoiled = (flow for flow in self._outputs if flow in self.varying and observations.seen[flow].finite < 1)
        return missing.union(Goal(flow, Facet.CLEAN) for flow in spoiled)

    def _is_met(self, goal: Goal, observations: Observations, visibility: float) -> bool:
        flow, facet, which = goal
        result = observations.seen[flow]
        if facet is Facet.FINITE:
            return result.finite > 0
        if facet is Facet.VARIED:
            if self.multiplies(flow) and result.zeros > 0.5:
                return False
            if result.values == 1 or flow.shape.size == 1:
                return result.finite > 0 and (result.power > 0 or not flow.shape.type.is_inexact)
            return result.low < result.high or (result.finite > 0 and result.finite < 1)
        if facet in (Facet.TRUE, Facet.FALSE):
            return result.high > 0 if facet is Facet.TRUE else result.low < 1
        if facet is Facet.OPERAND:
            return observations.picked_shares(flow)[which] > 0
        if facet is Facet.TERM:
            term = abs(flow.operands[which].number or 0)
            return not result.power or visibility * term >= CLEAR_FROM * math.sqrt(result.power)
        if facet in (Facet.TRIP, Facet.SECOND_TRIP):
            return observations.trips(self.loops[flow]) > (facet is Facet.SECOND_TRIP)
        if facet is Facet.ODD_TRIPS:
            return observations.trips(self.loops[flow]) % 2 > 0
        if facet is Facet.BRANCH:
            return observations.branch_ran(flow, which)
        if facet is Facet.RESPONDS:
            distances = np.abs(observations.sample(flow)[:, None] - SATURATING[flow.opcode])
            return bool((distances > np.abs(SATURATING[flow.opcode]) * _NEARLY_SATURATED).all(1).any())
        if facet is Facet.NEGATIVE_DIVISOR:
            return observations.seen[flow.operands[1]].low < 0
        if facet is Facet.TIE:
            return observations.has_ties(flow)
        if facet in (Facet.LOW_INDEX, Facet.HIGH_INDEX):
            index, last = self.start_of(flow) or (flow, 0)
            indices = observations.seen[index]
            return indices.low <= last / 2 if facet is Facet.LOW_INDEX else indices.high > last / 2
        return self._operand_suits(goal, observations)

    def _operand_suits(self, goal: Goal, observations: Observations) -> bool:
        operand = goal.flow.operands[0]
        seen = observations.seen[operand]
        if goal.facet is Facet.NEGATIVE:
            return seen.low < 0
        if goal.facet is Facet.POSITIVE:
            return seen.high > 0
        if goal.facet is Facet.WIDE:
            return seen.magnitude >= self.wide_enough(goal.flow, observations.seen)
        if goal.facet is Facet.NEAR:
            operand, low, high = near_threshold(goal)
            sample = observations.sample(operand)
            return bool(((low <= sample) & (sample <= high)).any())
        sample = observations.sample(operand)
        if goal.facet is Facet.HALFWAY:
            return bool((sample % 1 == 0.5).any())
        return len(np.unique(sample)) <= (1 - _REPEATED_SHARE) * len(sample)

    def fixed_value(self, flow: Flow, seen: Mapping[Flow, Seen]) -> float | None:
        """That of every element, if the arguments have no part in it."""
        values = seen[flow]
        return values.low if flow not in self.varying and values.low == values.high and values.finite == 1 else None

    def wide_enough(self, flow: Flow, seen: Mapping[Flow, Seen]) -> float:
        """The magnitude of its operand at which an op shows what it does; 0 if any will do."""
        opcode = flow.opcode
        if not _needs_width(flow):
            return 0
        if len(flow.operands) == 1:
            return _BENDS_FROM if opcode in _CURVES else _STEPS_OF_A_STAIR
        step = abs(self.fixed_value(flow.operands[1], seen) or 0)
        if opcode in ("remainder", "divide"):
            return 2 * step
        return 2.0 ** (step + 1) if step < flow.shape.type.bits - 2 else 0


def _only_shifts_exponents(flow: Flow) -> bool:
    factors = {"multiply": flow.operands, "divide": flow.operands[1:]}.get(flow.opcode, [])
    return any(abs(math.frexp(each.number or 0)[0]) == 0.5 for each in factors)


def _is_ordered(flow: Flow) -> bool:
    return flow.opcode == "compare" and flow.instruction.comparison_direction not in ("EQ", "NE")


def _needs_width(flow: Flow) -> bool:
    opcode, element = flow.opcode, flow.shape.type
    if element.is_integer:
        is_truncation = opcode == "convert" and flow.operands[0].shape.type.is_inexact
        return is_truncation or opcode in ("remainder", "divide") or opcode.startswith("shift-right")
    return element.kind == "float" and opcode in (*_CURVES, *_STAIRS, "remainder")


def near_threshold(goal: Goal) -> tuple[Flow, float, float]:
    """What a comparison holds against a constant, and a band just below the constant, or for 1 just above."""
    first, second = goal.flow.operands
    operand, threshold = (first, second.number) if second.number else (second, first.number)
    assert threshold
    sign = 1 if goal.which else -1
    steps = (abs(threshold) / 64, abs(threshold) / 8) if operand.shape.type.is_inexact else (1, 1)
    low, high = sorted(threshold + sign * step for step in steps)
    return operand, low, high
