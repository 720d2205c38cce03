"""How strongly a change in each flow shows in the outputs, estimated from what a run saw.

Each op multiplies the mean square of a small change in an operand by a gain: 1 for a sum, the share of elements that
pass a ReLU, the squared slope of a tanh. Gains multiply along a path, and the strongest path to an output counts.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from xla_runner.hlo.dataflow import EITHER, REARRANGING, Dataflow, Flow, Loop
from xla_runner.inputs.observations import Observations
from xla_runner.literals import shapes
from xla_runner.literals.types import Array, ElementType

# What a change of 1 in a flow's mean square does to the outputs, in squares of their resolution.
Weights: TypeAlias = dict[Flow, float]

# They hand their operands' values on unchanged, as far as they use them.
_PASSING = REARRANGING | {
    *("slice", "concatenate", "pad", "dynamic-slice", "dynamic-update-slice", "gather", "scatter", "sort"),
    *("negate", "abs", "real", "imag", "complex", EITHER),
}
_STEPS = {"compare", "convert", "is-finite", "sign", "floor", "ceil", "round-nearest-even", "round-nearest-afz"}
_INTEGER_STEPS = {"divide", "multiply", "reduce", "reduce-window", "shift-right-logical", "shift-right-arithmetic"}
_EFFECTS = ("outfeed", "send")
# From the result, the op's slope.
_SLOPES: dict[str, Callable[[Array], Array]] = {
    "tanh": lambda y: 1 - y * y,
    "logistic": lambda y: y * (1 - y),
    # Near enough: it is flat where tanh is.
    "erf": lambda y: 1 - y * y,
    "exponential-minus-one": lambda y: np.minimum(1 + y, 1e70),
}
# A choice that few elements make still shows fully in those.
_LEAST_SHARE = 1 / 16
# So many trips of a loop are followed. The trend of the last two is continued for the others.
_FOLLOWED_TRIPS = 4
_MOST_GROWTH = 1e12
# It keeps weights finite.
_HEAVIEST = 1e290


def resolution(element: ElementType) -> float:
    """The relative change of an output that can just be seen. Rounding to 16 bits shows a fraction of a step."""
    if not element.is_inexact:
        return 2.0**-21
    return element.eps * (4 if element.component.bits >= 32 else 1 / 32)


class Reach:
    def __init__(self, graph: Dataflow, observations: Observations) -> None:
        self._graph, self._observations, self._seen = graph, observations, observations.seen
        # Integers are exact, so their size does not matter.
        self._power = {flow: seen.power if flow.shape.type.is_inexact else 1.0 for flow, seen in self._seen.items()}
        self._gains: dict[Flow, Sequence[float]] = {}
        self._loops = {loop.span.stop: loop for loop in graph.loops if loop.span}
        # The user through which each flow shows most.
        self.via: dict[Flow, Flow] = {}
        self._weights: Weights = {}
        effects = [operand for flow in graph.flows if flow.opcode in _EFFECTS for operand in flow.operands]
        for output in (*shapes.leaves(graph.result), *effects):
            self._weights[output] = resolution(output.shape.type) ** -2 / (self._power[output] or 1)
        # A different index or decision changes an output by about its own size, and magnifies nothing.
        self._of_a_decision = (
            min((resolution(each.shape.type) for each in shapes.leaves(graph.result)), default=1) ** -2
        )
        self._sweep(range(len(graph.flows)), self._weights)

    def visibility(self, flow: Flow) -> float:
        """How many times the outputs' resolution they change, if the flow changes by its own size."""
        weight = self._weights.get(flow, 0)
        return math.sqrt(weight * self._power[flow]) if self._power[flow] else math.inf if weight else 0

    def _sweep(self, span: range, weights: Weights, inside: Loop | None = None) -> None:
        flows, position = self._graph.flows, span.stop
        state = set(inside.state) if inside else ()
        while position > span.start:
            loop = self._loops.get(position)
            if loop and loop is not inside:
                self._around(loop, weights)
                position = loop.span.start
                continue
            position -= 1
            flow = flows[position]
            weight = weights.get(flow)
            if weight is None or flow in state:
                continue
            if not flow.shape.type.is_inexact:
                weight = min(weight, self._of_a_decision)
            if flow not in self._gains:
                self._gains[flow] = self._gains_of(flow)
            for operand, gain in zip((*flow.operands, *flow.controls), self._gains[flow], strict=True):
                through = min(weight * gain, _HEAVIEST)
                if through > weights.get(operand, -1):
                    weights[operand] = through
                    if weights is self._weights or operand not in self.via:
                        self.via[operand] = flow

    def _around(self, loop: Loop, weights: Weights) -> None:
        """Carry the weights of a loop's results back through its trips, to its operands."""
        trips = math.ceil(self._observations.trips(loop))
        # What the body does not change leaves the loop as it came, whatever the number of trips.
        unchanged = [flow for flow in self._graph.flows[loop.span.start : loop.span.stop] if flow in weights]
        carried = [{flow: weights.get(flow, 0.0) for flow in loop.state}]
        deciding = max((weight * (self._power[flow] or 1) for flow, weight in carried[0].items()), default=0.0)
        for _ in range(max(min(trips, _FOLLOWED_TRIPS), 1)):
            in_trip = {flow: weights[flow] for flow in unchanged if flow not in carried[0]}
            in_trip[loop.proceeds] = max(deciding, in_trip.get(loop.proceeds, 0))
            for flow, weight in carried[-1].items():
                handed = flow.operands[1] if trips else flow
                in_trip[handed] = max(weight, in_trip.get(handed, 0))
            self._sweep(loop.span, in_trip, loop)
            carried.append({flow: in_trip.get(flow, 0.0) for flow in loop.state})
            for flow, weight in in_trip.items():
                weights[flow] = max(weight, weights.get(flow, 0))
            if carried[-1] == carried[-2]:
                break
        for flow, weight in carried[-1].items():
            if len(carried) > _FOLLOWED_TRIPS and weight and carried[-3][flow]:
                trend = (math.log(weight) - math.log(carried[-3][flow])) / 2
                weight *= math.exp(min(trend * (trips - _FOLLOWED_TRIPS), math.log(_MOST_GROWTH)))
            first, weight = flow.operands[0], min(weight, _HEAVIEST)
            if weight > weights.get(first, -1):
                weights[first], self.via[first] = weight, flow

    def _gains_of(self, flow: Flow) -> Sequence[float]:
        """One for each operand, then for each control."""
        opcode, operands, result = flow.opcode, flow.operands, self._seen[flow]
        sources = [*operands, *flow.controls]
        is_inexact = flow.shape.type.is_inexact
        is_step = opcode in _STEPS or (not is_inexact and opcode in _INTEGER_STEPS)
        if not result.finite or not self._observations.runs[flow.path]:
            return [0.0] * len(sources)
        if flow.leaves_a_loop and is_inexact and not result.power and self._seen[operands[0]].power:
            # The loop's values have underflowed.
            return [0.0]
        if opcode == "divide" and (exponential := _of_a_sigmoid(flow)) and self._power[exponential]:
            # Taken one by one, its three ops seem much steeper than they are together.
            slopes = _SLOPES["logistic"](self._observations.sample(flow))
            return [self._in_proportion(flow, operands[0]), float(np.square(slopes).mean()) / self._power[exponential]]
        if is_step and result.is_uniform:
            return [float(self._seen[each].is_uniform) and self._in_proportion(flow, each) for each in sources]
        if opcode in _PASSING or (opcode in ("add", "subtract") and not is_inexact):
            return [1.0 if self._are_alike(flow, each) else self._in_proportion(flow, each) for each in sources]
        if opcode in ("add", "subtract"):
            swallowed = (result.least * flow.shape.type.eps / 8) ** 2
            return [float(not 0 < self._power[each] < swallowed) for each in operands]
        if opcode in ("select", "maximum", "minimum", "clamp"):
            shares = self._observations.picked_shares(flow)
            gains = [_chosen(share) for share in shares] if any(shares) else [1.0] * len(shares)
            return [self._in_proportion(flow, operands[0]), *gains[1:]] if opcode == "select" else gains
        if opcode in ("and", "or") and flow.shape.type.kind == "pred":
            return [float(self._seen[other].mean != (opcode == "or")) for other in operands[::-1]]
        if flow.shape.type.kind == "float" and (slope := self._mean_square_slope(flow)) is not None:
            return [slope]
        return [self._in_proportion(flow, each) for each in sources]

    def _mean_square_slope(self, flow: Flow) -> float | None:
        if flow.opcode in _SLOPES:
            slopes = _SLOPES[flow.opcode](self._observations.sample(flow))
            return float(np.square(slopes).mean()) if len(slopes) else None
        if flow.opcode == "exponential":
            return self._power[flow]
        if flow.opcode == "log":
            return 1 / (self._power[flow.operands[0]] or 1)
        return 0.5 if flow.opcode in ("sine", "cosine") else None

    @staticmethod
    def _are_alike(flow: Flow, source: Flow) -> bool:
        """Whether the source gives the flow its values, and is not an index or a choice."""
        return flow.shape.type.is_inexact == source.shape.type.is_inexact

    def _in_proportion(self, flow: Flow, source: Flow) -> float:
        """The gain of an op, such as a product, whose result changes by the same share as its operand."""
        return self._power[flow] / self._power[source] if self._power[source] else 1.0


def _of_a_sigmoid(quotient: Flow) -> Flow | None:
    """The exponential in 1 / (1 + exp(x))."""
    one, total = quotient.operands
    if one.number != 1 or total.opcode != "add" or not any(each.number == 1 for each in total.operands):
        return None
    return next(
        (each for each in total.operands if each.opcode == "exponential" and each.shape.type.kind == "float"), None
    )


def _chosen(share: float) -> float:
    return max(share, _LEAST_SHARE) if share > 0 else 0.0
