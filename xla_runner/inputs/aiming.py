"""From a wish about a value inside the module to a change of the arguments, by walking back with what a run saw.

The walk is a guess, which the next run confirms or not. What it takes from a run is first rounded to a few bits, so
that the last bits of a product do not decide it.
"""

import math
from collections.abc import Callable, Collection, Iterable

from xla_runner.hlo.dataflow import EITHER, REARRANGING, Flow
from xla_runner.inputs.goals import Goals
from xla_runner.inputs.observations import Observations
from xla_runner.inputs.recipes import Change, Patch, Scale

# Their results consist of elements of the first operand.
_PICKS = REARRANGING | {"convert", "slice", "dynamic-slice", "gather", "pad", "sort", "reduce-precision", "real"}
_PRODUCTS = ("multiply", "dot", "convolution", "ragged-dot")
_NEARLY_SAME = ("floor", "ceil", "round-nearest-even", "round-nearest-afz", "sign", "sine", "erf", EITHER)
# Of the result, the power that gives the operand.
_ROOTS = {"sqrt": 2, "rsqrt": -2, "cbrt": 3}
_INVERSES: dict[str, Callable[[float], float]] = {
    "sqrt": lambda y: max(y, 0) ** 2,
    "rsqrt": lambda y: max(y, 1e-15) ** -2,
    "exponential": lambda y: math.log(max(y, 1e-30)),
    "exponential-minus-one": lambda y: math.log(max(y + 1, 1e-6)),
    "log": lambda y: math.exp(min(y, 80)),
    "log-plus-one": lambda y: math.expm1(min(y, 80)),
    "tanh": lambda y: math.atanh(min(max(y, -1 + 1e-7), 1 - 1e-7)),
    "logistic": lambda y: 2 * math.atanh(min(max(2 * y - 1, -1 + 1e-12), 1 - 1e-7)),
}
# How many flows one walk may visit.
_LONGEST_WALK = 64
_LARGEST_EXPONENT = 36
# The share of an array that gets one value, and the value where any would do.
_PLANTED, _PLAIN_VALUE = 0.125, 0.5
# With this many exceptions in a row on average, half of all rows have none.
_EXCEPTIONS_IN_A_ROW = 0.7


def coarse(value: float, bits: int = 2) -> float:
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 2**bits), exponent - bits)


def power_of_two(factor: float) -> float:
    """The nearest one. Scaling by it rounds nothing."""
    fraction, exponent = math.frexp(min(factor, 1e300))
    return math.ldexp(1, max(min(exponent - (fraction < math.sqrt(0.5)), _LARGEST_EXPONENT), -_LARGEST_EXPONENT))


def merged(changes: Iterable[Change]) -> Change:
    """All at once. Of two steps on one leaf the first stands, unless they are ranges that overlap."""
    result: Change = {}
    for leaf, step in (pair for change in changes for pair in change.items()):
        first = result.setdefault(leaf, step)
        if isinstance(first, Patch) and isinstance(step, Patch):
            low, high = max(first.low, step.low), min(first.high, step.high)
            result[leaf] = Patch(low, high, first.share) if low <= high else first
    return result


class Aim:
    """One walk. Where either of two operands would do, it takes that nearer to an argument, or with `other` not."""

    def __init__(self, goals: Goals, observations: Observations, movable: Collection[Flow], other: bool) -> None:
        self._goals, self._seen, self._movable, self._other = goals, observations.seen, movable, other
        self._steps_left = _LONGEST_WALK

    def _moving(self, flows: Iterable[Flow]) -> list[Flow]:
        return [each for each in dict.fromkeys(flows) if each in self._movable]

    def _one_of(self, flows: Iterable[Flow]) -> Flow | None:
        # Weights come second in a product, and scaling them keeps the signal's shape.
        ranked = self._moving(flows)[::-1]
        ranked.sort(key=lambda each: _source(each).opcode != "parameter")
        return ranked[-1 if self._other else 0] if ranked else None

    def _is_fixed(self, flow: Flow) -> bool:
        return self._goals.fixed_value(flow, self._seen) is not None

    def _typical(self, flow: Flow) -> float:
        """A constant exactly; else the mean, which is 0 for values that lie around it."""
        seen = self._seen[flow]
        if self._is_fixed(flow):
            return seen.low
        return coarse(seen.mean) if seen.mean**2 > seen.power / 3 else 0.0

    def scaled(self, start: Flow, factor: float) -> Change:
        """A change that makes the flow about `factor` times as large."""
        change: Change = {}
        waiting, visited = [(start, factor)], set()
        while waiting:
            flow, factor = waiting.pop()
            if flow in visited or flow not in self._movable or flow.shape.type.kind == "pred":
                continue
            visited.add(flow)
            if flow.opcode != "parameter":
                waiting += self._scaled_operands(flow, min(max(factor, 1e-40), 1e40))
            elif power_of_two(factor) != 1:
                change[flow] = Scale(power_of_two(factor))
        return change

    def _scaled_operands(self, flow: Flow, factor: float) -> list[tuple[Flow, float]]:
        opcode, operands = flow.opcode, flow.operands
        if opcode in _ROOTS:
            return [(operands[0], factor ** _ROOTS[opcode])]
        is_square = opcode in _PRODUCTS and _source(operands[0]) is _source(operands[1])
        if is_square or (opcode == "power" and operands[1].number == 2):
            return [(operands[0], math.sqrt(factor))]
        if opcode in _PRODUCTS or opcode == "divide":
            # A quotient is most often a normalisation, which scaling its numerator's sources would not change.
            chosen = self._one_of(operands[:2] if opcode in _PRODUCTS else operands[1::-1])
            return [(chosen, 1 / factor if opcode == "divide" and chosen is operands[1] else factor)] if chosen else []
        if opcode in _PICKS:
            return [(operands[0], factor)]
        return [(each, factor) for each in operands if each.shape.type.is_inexact == flow.shape.type.is_inexact]

    def into(self, flow: Flow, low: float, high: float, share: float = 1.0) -> Change:
        """A change that puts this share of the flow's elements between the bounds."""
        self._steps_left -= 1
        if flow not in self._movable or self._steps_left < 0 or not -1e37 < low <= high < 1e37:
            return {}
        opcode, operands = flow.opcode, flow.operands
        if opcode == "parameter":
            return {flow: Patch(low, high, share if flow.shape.size > 1 else 1)}
        if flow.shape.type.kind == "pred":
            return self.truth(flow, low + high > 0, share)
        if opcode == EITHER and flow.shape.type.is_integer and operands[0] not in self._movable and flow.controls:
            return self._counted_up_to(flow, low)
        if opcode in _PICKS or opcode in _NEARLY_SAME or opcode == "and":
            return self.into(self._one_of(operands[:1]) or operands[-1], low, high, share)
        if opcode in ("select", "maximum", "minimum", "concatenate", "clamp", "dynamic-update-slice"):
            sources = {"select": operands[1:], "clamp": operands[1:2], "dynamic-update-slice": operands[:2]}
            moving = self._moving(sources.get(opcode, operands))
            # Of an index and the same index wrapped around, the plain one.
            plain = [each for each in moving if not any(other in each.operands for other in moving)]
            return merged(self.into(each, low, high, share) for each in plain)
        if opcode == "negate":
            return self.into(operands[0], -high, -low, share)
        if opcode == "abs" or (opcode == "multiply" and operands[0] is operands[1]):
            return self._into_magnitude(flow, low, high, share)
        if opcode in _INVERSES:
            first, last = sorted(coarse(_INVERSES[opcode](bound), 16) for bound in (low, high))
            return self.into(operands[0], first, last, share)
        if opcode in ("reduce", "reduce-window"):
            return self._into_reduced(flow, low, high)
        return self._into_binary(flow, low, high, share) if len(operands) == 2 else {}

    def _counted_up_to(self, counter: Flow, value: float) -> Change:
        """A loop's counter gets to a value if its limit lies beyond that."""
        test = counter.controls[0]
        limits = self._moving(each for each in test.operands if each is not counter) if test.opcode == "compare" else []
        return self.into(limits[0], value + 3, value + 3) if limits else {}

    def _into_magnitude(self, flow: Flow, low: float, high: float, share: float) -> Change:
        if high < 0:
            return {}
        if flow.opcode == "multiply":
            low, high = math.sqrt(max(low, 0)), math.sqrt(high)
        bounds = (-high, high) if low <= 0 else (-high, -low) if self._other else (low, high)
        return self.into(flow.operands[0], *bounds, share)

    def _into_reduced(self, flow: Flow, low: float, high: float) -> Change:
        terms = terms_in(flow) if self._goals.combiner(flow) == "add" else 1
        if terms > 1 and flow.shape.type.is_integer and high < terms:
            # A count: so many ones among zeros.
            return self.into(flow.operands[0], 1, 1, high / terms) if high > 0 else self.into(flow.operands[0], 0, 0)
        return self.into(flow.operands[0], low / terms, high / terms)

    def _into_binary(self, flow: Flow, low: float, high: float, share: float) -> Change:
        opcode, (first, second) = flow.opcode, flow.operands
        chosen = (
            first
            if first in self._movable and opcode not in ("add", "subtract", "multiply")
            else self._one_of(flow.operands)
        )
        if chosen is None or first is second:
            return {}
        other = second if chosen is first else first
        value, seen = self._typical(other), self._seen[other]
        is_sum = opcode in ("add", "subtract")
        # Where the other operand would scatter the result too widely, it is held still.
        is_scattered = seen.high - seen.low > high - low if is_sum else not value or low == high
        holding = (
            self.into(other, value or float(not is_sum), value or float(not is_sum), share) if is_scattered else {}
        )
        value = value or float(bool(holding) and not is_sum)
        if opcode == "add":
            bounds = low - value, high - value
        elif opcode == "subtract":
            bounds = (low + value, high + value) if chosen is first else (value - high, value - low)
        elif not value or (chosen is second and opcode != "multiply" and (opcode != "divide" or low * high <= 0)):
            return {}
        elif opcode == "multiply":
            bounds = low / value, high / value
        elif opcode == "divide":
            bounds = (low * value, high * value) if chosen is first else (value / low, value / high)
        elif opcode == "remainder":
            bounds = low + math.copysign(value, low), high + math.copysign(value, low)
        elif opcode.startswith("shift-right") and 0 < value < _LARGEST_EXPONENT:
            bounds = low * 2**value, high * 2**value
        else:
            return {}
        return merged([self.into(chosen, min(bounds), max(bounds), share), holding])

    def truth(self, flow: Flow, wanted: bool, share: float = 1.0) -> Change:
        """A change that gives this share of a predicate's elements the `wanted` value."""
        self._steps_left -= 1
        opcode, operands = flow.opcode, flow.operands
        if flow not in self._movable or self._steps_left < 0:
            return {}
        if opcode == "parameter" or flow.shape.type.kind != "pred":
            return self.into(flow, float(wanted), float(wanted), share)
        if opcode == "compare":
            direction = flow.instruction.comparison_direction
            if direction in ("EQ", "NE"):
                return self.ordered(operands[0], operands[1], 0 if (direction == "EQ") == wanted else 1, share)
            return self.ordered(operands[0], operands[1], 1 if direction.startswith("G") == wanted else -1, share)
        if opcode == "not":
            return self.truth(operands[0], not wanted, share)
        if opcode in ("reduce", "reduce-window"):
            exceptions = _EXCEPTIONS_IN_A_ROW / terms_in(flow)
            if (self._goals.combiner(flow) in ("and", "minimum", "multiply")) != wanted:
                return self.truth(operands[0], wanted, exceptions if share < 1 else 0.5)
            return self.truth(operands[0], wanted, 1 - exceptions if share < 1 else 1)
        if opcode in ("and", "or", "select") and (opcode == "select" or (opcode == "and") == wanted):
            return merged(self.truth(each, wanted, share) for each in operands[opcode == "select" :])
        chosen = self._one_of(operands if opcode in ("and", "or", "xor") else operands[:1])
        return self.truth(chosen, wanted, share) if chosen else {}

    def ordered(self, first: Flow, second: Flow, sign: int, share: float = 1.0) -> Change:
        """A change after which `first - second` has this sign, in that share of the elements."""
        chosen = self._one_of([first, second])
        if chosen is None or first is second:
            return {}
        other, sign = (second, sign) if chosen is first else (first, -sign)
        if not sign:
            value = self._seen[other].low if self._is_fixed(other) else self._typical(other) or _PLAIN_VALUE
            value = value if chosen.shape.type.is_inexact else math.ceil(value)
            return merged(
                self.into(each, value, value, min(share, _PLANTED) if share <= 0.5 else share)
                for each in (chosen, other)
            )
        threshold = self.threshold(other, sign)
        width = abs(threshold) or coarse(self._seen[chosen].magnitude) or 1
        gap = 0 if chosen.shape.type.is_inexact else 1
        if threshold * sign < 0 and not gap and self._seen[chosen].low * self._seen[chosen].high >= 0:
            # Values that all have the threshold's sign may need to keep it.
            width *= 7 / 8
        bounds = threshold + sign * gap, threshold + sign * max(width, gap)
        return self.into(chosen, min(bounds), max(bounds), share)

    def threshold(self, flow: Flow, sign: int) -> float:
        """What a value must exceed, in the direction of `sign`, to exceed most of the flow."""
        seen = self._seen[flow]
        return seen.low if self._is_fixed(flow) else coarse(seen.high if sign > 0 else seen.low, 3)

    def stretched(self, first: Flow, second: Flow, sign: int) -> Change:
        """Like `ordered`, by scaling, which keeps the values' spread and works through products."""
        chosen = self._one_of([first, second])
        if chosen is None or first is second:
            return {}
        other, sign = (second, sign) if chosen is first else (first, -sign)
        seen = self._seen[chosen]
        threshold = (
            self._seen[other].low if self._is_fixed(other) else self._typical(other) or self.threshold(other, sign)
        )
        furthest = seen.high if threshold > 0 else seen.low
        if threshold * furthest <= 0:
            return {}
        # An array comes to lie on both sides of the threshold, and a lone value well beyond it.
        overshoot = 3 if threshold * sign > 0 else 1.5 if seen.least * 4 < seen.magnitude else 1 / 3
        return self.scaled(chosen, overshoot * threshold / furthest)


def _source(flow: Flow) -> Flow:
    while flow.opcode in _PICKS:
        flow = flow.operands[0]
    return flow


def terms_in(reduction: Flow) -> int:
    """How many elements each result combines."""
    if reduction.opcode == "reduce-window":
        return max(math.prod(each.size for each in reduction.instruction.window.dimensions), 1)
    return max(reduction.operands[0].shape.size // max(reduction.shape.size, 1), 1)
