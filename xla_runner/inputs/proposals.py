"""For a goal that a run did not meet, the changes of the arguments that are likeliest to meet it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TypeAlias

from xla_runner.hlo.dataflow import Flow
from xla_runner.inputs.aiming import Aim, coarse, power_of_two, terms_in
from xla_runner.inputs.constraints import DOMAINS
from xla_runner.inputs.coverage import Reading
from xla_runner.inputs.goals import CLEAR_FROM, REQUIRED, SATURATING, Facet, Goal, Goals, near_threshold
from xla_runner.inputs.needs import INF, Need
from xla_runner.inputs.recipes import Change, Grid, Patch, Recipe, Scale, Step

# A way to a change, which is tried with each choice of operands.
Way: TypeAlias = Callable[[Aim], Change]

# Factors for all weights at once. The first makes up for a ReLU, and the fourth for a sigmoid.
_GAINS = (math.sqrt(2), 1.1875, 2.0, 4.0, 8.0)
_SMALLEST_FAN_IN = 4
# Dividing the lowest integer by -1 overflows.
_MILDEST_DIVISOR = 2
# As multiples of the largest value, and how many of its elements there are for each that is picked.
_TAIL, _IN_A_TAIL = (1, 4), 3
# Rounding to even and rounding away from zero differ here.
_HALFWAY = 2.5
_LONGEST_PATH = 400
_LEVELS_OF_A_GRID = 4


class Proposer:
    def __init__(self, goals: Goals, needs: dict[Flow, Need]) -> None:
        """`needs` holds the leaves of the arguments that may change."""
        self._goals, self._needs = goals, needs
        self._movable = goals.graph.depending_on(needs)
        self._weights = [leaf for leaf, need in needs.items() if need.fan_in >= _SMALLEST_FAN_IN]

    def recipes(self, goal: Goal, recipe: Recipe, reading: Reading) -> Iterator[Recipe]:
        """Variants of the recipe whose run gave the reading."""
        for way in self._ways(goal, reading):
            for other in (False, True):
                change = way(Aim(self._goals, reading.observations, self._movable, other))
                if goal.facet not in REQUIRED and goal.facet is not Facet.CLEAN:
                    change = {leaf: _mild(step, leaf) for leaf, step in change.items()}
                if change := self._allowed(change, decides_trips=goal.flow in self._goals.loops):
                    yield recipe.then(change)

    def guesses(self, recipe: Recipe) -> Iterator[Recipe]:
        """For when no walk leads anywhere."""
        floats = [leaf for leaf in self._needs if leaf.shape.type.is_inexact]
        data = [leaf for leaf in floats if leaf not in self._weights] or floats
        yield replace(recipe, draw=recipe.draw + 1)
        for leaves, factor in ((data, 8), (floats, 1 / 16), (floats, 8), (data, -1)):
            if change := self._allowed(dict.fromkeys(leaves, Scale(factor)), decides_trips=False):
                yield recipe.then(change)
        yield replace(recipe, draw=recipe.draw + 2)

    def _allowed(self, change: Change, decides_trips: bool) -> Change:
        steps = {leaf: _fitted(step, leaf, self._needs[leaf], decides_trips) for leaf, step in change.items()}
        return {leaf: step for leaf, step in steps.items() if step}

    def _ways(self, goal: Goal, reading: Reading) -> Iterable[Way]:
        flow, facet, which = goal
        operands, seen = flow.operands, reading.observations.seen
        if flow not in self._movable and flow not in self._goals.loops:
            return ()
        if facet in (Facet.FINITE, Facet.CLEAN):
            return self._ways_to_finite(flow, reading)
        if facet in (Facet.REACHES, Facet.CLEAR):
            return self._ways_to_reach(flow, reading)
        if facet in (Facet.TRUE, Facet.FALSE):
            return _ways_to_truth(flow, facet is Facet.TRUE) + self._ways_to_grow(flow)
        if facet in (Facet.TRIP, Facet.SECOND_TRIP, Facet.ODD_TRIPS):
            return _ways_to_trips(self._goals.loops[flow].proceeds, facet is not Facet.TRIP)
        if facet is Facet.BRANCH:
            selector = operands[0].origin
            if selector.shape.type.kind == "pred":
                return _ways_to_truth(selector, (which == 0) == (operands[0].shape.type.kind == "pred"))
            return [partial(Aim.into, flow=selector, low=which, high=which)]
        if facet is Facet.OPERAND:
            return _ways_to_wrap(flow, which, reading) + _ways_to_pick(flow, which) + self._ways_to_grow(flow)
        if facet in (Facet.NEGATIVE, Facet.POSITIVE):
            far = (coarse(seen[operands[0]].magnitude) or 1) * (1 if facet is Facet.POSITIVE else -1)
            return [lambda aim: aim.into(operands[0], min(far / 8, far), max(far / 8, far), _share(flow))]
        if facet in (Facet.LOW_INDEX, Facet.HIGH_INDEX):
            index, last = self._goals.start_of(flow) or (flow, 0)
            low, high = (0, last // 2) if facet is Facet.LOW_INDEX else (last // 2 + 1, last)
            return [lambda aim: aim.into(index, low, high, _share(index))]
        if facet is Facet.TIE:
            return [lambda aim: aim.ordered(operands[0], operands[1], 0, _share(flow))]
        if facet is Facet.NEGATIVE_DIVISOR:
            most = coarse(seen[operands[1]].magnitude)
            least = most / 4 if flow.shape.type.is_inexact else _MILDEST_DIVISOR
            return [lambda aim: aim.into(operands[1], -most, -least, _share(operands[1]))]
        if facet is Facet.NEAR:
            return _ways_to_band(*near_threshold(goal), reading)
        if facet is Facet.HALFWAY:
            return [lambda aim: aim.into(operands[0], _HALFWAY, _HALFWAY, _share(flow))]
        if facet is Facet.REPEATS:
            step = power_of_two(seen[operands[0]].magnitude / _LEVELS_OF_A_GRID)
            return [lambda aim: dict.fromkeys(aim.scaled(operands[0], 2), Grid(step))]
        if facet is Facet.TERM:
            return _ways_to_balance(operands[which], operands[1 - which], reading)
        return self._ways_to_vary(flow, reading)

    def _ways_to_vary(self, flow: Flow, reading: Reading) -> Iterator[Way]:
        seen, operand = reading.observations.seen, flow.operands[0]
        size, wanted = seen[operand].magnitude, self._goals.wide_enough(flow, seen)
        if self._goals.multiplies(flow) or flow.leaves_a_loop:
            yield from self._ways_to_keep_size(flow, reading)
        elif size and (sign := self._picks_extremes(flow)):
            # In a long row of few digits, the extremes are all the end of the range. A thin tail sets them apart.
            low, high = sorted(sign * power_of_two(size) * each for each in _TAIL)
            yield lambda aim: aim.into(operand, low, high, min(_IN_A_TAIL / terms_in(flow), 0.25))
        elif size and size < wanted:
            yield lambda aim: aim.scaled(operand, 4 * wanted / size)
            yield lambda aim: aim.into(operand, wanted, 4 * wanted, _share(flow))
        elif size and flow.opcode in SATURATING:
            yield lambda aim: aim.scaled(operand, 2 / size)
            yield lambda aim: aim.into(operand, -2, 2)
        elif (
            size
            and flow.shape.type.is_inexact
            and not any(seen[each].is_uniform for each in flow.operands if each in self._movable)
        ):
            # It is here that values which differed become the same: they underflow, or are swallowed.
            largest = max(seen[each].magnitude for each in flow.operands)
            yield lambda aim: aim.scaled(flow, max(largest, 1) / size if largest > size else 1 / size)

    def _picks_extremes(self, flow: Flow) -> int:
        """1 if it picks the largest of many values, -1 if the smallest, and else 0."""
        if flow.opcode == "topk" or flow.instruction.custom_call_target.endswith("TopK"):
            return -1 if flow.opcode == "topk" and not flow.instruction.largest else 1
        is_reduction = flow.opcode in ("reduce", "reduce-window")
        return {"maximum": 1, "minimum": -1}.get(self._goals.combiner(flow), 0) if is_reduction else 0

    def _ways_to_keep_size(self, flow: Flow, reading: Reading) -> Iterator[Way]:
        """For a long product, or a loop's state, that vanishes or overflows."""
        if not flow.leaves_a_loop:
            yield from _ways_to_near_one(flow.operands[0], terms_in(flow), reading)
            return
        [state] = flow.operands
        following = state.operands[1]
        if following.opcode == "multiply" and state in following.operands:
            [loop] = (each for each in self._goals.graph.loops if state in each.state)
            factors = following.operands[following.operands[0] is state]
            yield from _ways_to_near_one(factors, max(reading.observations.trips(loop), 1), reading)
        vanishes = reading.observations.seen[flow].finite == 1
        yield from (partial(self._with_gain, gain if vanishes else 1 / gain) for gain in _GAINS)

    def _ways_to_grow(self, flow: Flow) -> list[Way]:
        """Where layers share their weights, scaling one layer's enough would scale the last far too much."""
        is_limit = any(each.number for each in flow.origin.operands)
        return [partial(self._with_gain, gain) for gain in _GAINS[2:4] if is_limit]

    def _ways_to_finite(self, flow: Flow, reading: Reading) -> Iterator[Way]:
        seen, visited = reading.observations.seen, {flow}
        while spoiled := [
            each for each in flow.operands if seen[each].finite < 1 and each in self._movable and each not in visited
        ]:
            flow = min(spoiled, key=lambda each: seen[each].finite)
            visited.add(flow)
        culprit = flow
        for loop_result in (each for each in self._goals.graph.flows if each in visited and each.leaves_a_loop):
            yield from self._ways_to_keep_size(loop_result, reading)
        if culprit.opcode in DOMAINS or culprit.opcode in ("power", "divide"):
            low, high = DOMAINS.get(culprit.opcode, (0, INF))
            operand = culprit.operands[culprit.opcode == "divide"]
            bounds = (low + 0.25, low + 2) if high == INF else (low + 1 / 16, high - 1 / 16)
            yield lambda aim: aim.into(operand, *bounds)
            if high < INF:
                yield lambda aim: aim.scaled(operand, 0.5 / (seen[operand].magnitude or 1))
        elif self._goals.multiplies(culprit):
            yield from self._ways_to_keep_size(culprit, reading)
        elif culprit.operands:
            largest = max(culprit.operands, key=lambda each: seen[each].magnitude * (each in self._movable))
            yield lambda aim: aim.scaled(largest, 1 / max(seen[largest].magnitude, 4))
            for gain in (0.5, 0.125):
                yield partial(self._with_gain, gain)

    def _ways_to_reach(self, flow: Flow, reading: Reading) -> Iterator[Way]:
        """Find where most is lost on the strongest path to an output, and widen that place."""
        reach, seen = reading.reach, reading.observations.seen
        path = [flow]
        while path[-1] in reach.via and len(path) < _LONGEST_PATH and reach.visibility(path[-1]) < CLEAR_FROM:
            path.append(reach.via[path[-1]])
        visible = [min(reach.visibility(each), 1e30) for each in path]
        losses = [(before / after, at) for at, (before, after) in enumerate(pairwise(visible)) if after]
        if not losses:
            return
        kept, position = min(losses, key=lambda pair: (coarse(pair[0], 1), pair[1]))
        operand, user = path[position], path[position + 1]
        if user.opcode in ("add", "subtract") and kept < 0.25:
            yield from _ways_to_balance(operand, user.operands[user.operands[0] is operand], reading)
        elif user.opcode in SATURATING:
            yield lambda aim: aim.scaled(operand, 1 / (seen[operand].magnitude or 1))
        if self._weights and (kept or user.controls):
            yield from (partial(self._with_gain, gain) for gain in _GAINS)

    def _with_gain(self, gain: float, _: Aim) -> Change:
        return dict.fromkeys(self._weights, Scale(gain))


def _share(flow: Flow) -> float:
    """Part of an array shows both sides in one run, and leaves room for other changes."""
    return 0.25 if flow.origin.shape.size > 1 else 1.0


def _ways_to_order(first: Flow, second: Flow, sign: int, share: float) -> list[Way]:
    return [lambda aim: aim.stretched(first, second, sign), lambda aim: aim.ordered(first, second, sign, share)]


def _ways_to_truth(predicate: Flow, wanted: bool) -> list[Way]:
    predicate, share = predicate.origin, _share(predicate)
    direction = predicate.instruction.comparison_direction
    if predicate.opcode == "compare" and direction not in ("EQ", "NE"):
        first, second = predicate.operands
        return _ways_to_order(first, second, 1 if direction.startswith("G") == wanted else -1, share)
    return [lambda aim: aim.truth(predicate, wanted, share)]


def _ways_to_wrap(flow: Flow, which: int, reading: Reading) -> list[Way]:
    """For select(i < 0, i + size, i): negative indices that come out as valid as the present ones."""
    if flow.opcode != "select" or not flow.shape.type.is_integer:
        return []
    wrapped, plain = flow.operands[which], flow.operands[3 - which]
    last = reading.observations.seen[plain].high
    return [lambda aim: aim.into(wrapped, 0, last, _share(flow))] if plain in wrapped.operands else []


def _ways_to_pick(flow: Flow, which: int) -> list[Way]:
    operands = flow.operands
    if flow.opcode == "select":
        return _ways_to_truth(operands[0], which == 1)
    if flow.opcode != "clamp":
        sign = 1 if flow.opcode == "maximum" else -1
        return _ways_to_order(operands[which], operands[1 - which], sign, _share(flow))
    low, value, high = operands
    if which != 1:
        return _ways_to_order(value, operands[which], which - 1, _share(flow))
    return [
        lambda aim: aim.into(value, aim.threshold(low, 1), aim.threshold(high, -1), _share(flow)),
        lambda aim: aim.stretched(value, high, -1),
    ]


def _ways_to_trips(proceeds: Flow, several: bool) -> Iterator[Way]:
    if not several:
        yield from _ways_to_truth(proceeds, True)
    direction = proceeds.instruction.comparison_direction
    if proceeds.opcode == "compare":
        larger, smaller = proceeds.operands[:: -1 if direction.startswith("L") else 1]
        if larger.shape.type.is_integer:
            yield lambda aim: aim.into(larger, 3, 3)
        for factor in (2, 4):
            yield partial(Aim.scaled, start=larger, factor=factor)
            yield partial(Aim.scaled, start=smaller, factor=1 / factor)


def _ways_to_band(flow: Flow, low: float, high: float, reading: Reading) -> Iterator[Way]:
    yield lambda aim: aim.into(flow, low, high, _share(flow) / 2 if _share(flow) < 1 else 1)
    spread = math.sqrt(reading.observations.seen[flow].power)
    if spread and flow.shape.type.is_inexact:
        yield lambda aim: aim.scaled(flow, abs(high) / spread)


def _ways_to_balance(small: Flow, large: Flow, reading: Reading) -> list[Way]:
    """For two terms of a sum."""
    seen = reading.observations.seen
    if not seen[small].power or not seen[large].power:
        return []
    ratio = math.sqrt(seen[large].power / seen[small].power) / 2
    return [lambda aim: aim.scaled(small, ratio), lambda aim: aim.scaled(large, 1 / ratio)]


def _ways_to_near_one(factors: Flow, count: float, reading: Reading) -> list[Way]:
    """So many factors, whose product is to neither vanish nor overflow."""
    if factors.shape.type.is_integer:
        return [lambda aim: aim.into(factors, 1, 1, max(1 - 4 / count, 0.5))]
    width, size = power_of_two(min(2 / math.sqrt(count), 0.5)), math.sqrt(reading.observations.seen[factors].power)
    return [lambda aim: aim.into(factors, 1 - width, 1 + width), lambda aim: aim.scaled(factors, 1.5 / (size or 1))]


def _mild(step: Step, leaf: Flow) -> Step:
    """A finer point is not worth all of an array's usual values."""
    return replace(step, share=min(step.share, _share(leaf))) if isinstance(step, Patch) else step


def _fitted(step: Step, leaf: Flow, need: Need, decides_trips: bool) -> Step | None:
    """The step as far as the leaf's need allows it. Most bounds are only cautious, and a run will tell."""
    if need.is_promised:
        return step if need.matrix and isinstance(step, Scale) and step.factor > 0 else None
    if leaf.shape.type.is_inexact:
        # A loop that waits for convergence may end on the reference and not on a back end.
        return step if decides_trips or not need.steers else None
    if not isinstance(step, Patch):
        is_free = need.high == INF or need.steers
        return step if is_free and not need.columns and not need.strict else None
    element, need = leaf.shape.type, need.for_all_columns()
    low, high = max(math.ceil(step.low), element.lowest), min(math.floor(step.high), element.highest)
    is_negative_divisor = (need.low, need.high) == (1, INF) and high <= -_MILDEST_DIVISOR
    if need.strict and not is_negative_divisor:
        low, high = max(low, need.low), min(high, need.high)
    return Patch(low, high, step.share) if low <= high else None
