"""Precision advice: the instructions that add most of a result's distance from the answer in f64.

Each value is sampled in a rounded run and in an exact one. The result's error is then handed back through the graph.
An instruction keeps the part that its operands' errors do not explain: its own rounding, and what it magnifies, as a
subtraction of near equals does.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xla_runner.checking.outcome import Outcome
from xla_runner.diagnosis import edits, graphs
from xla_runner.diagnosis.graphs import Node
from xla_runner.hlo.dataflow import EITHER, Dataflow, Flow
from xla_runner.hlo.module import Instruction, Module
from xla_runner.interpreter import devices
from xla_runner.interpreter.devices import Variation
from xla_runner.interpreter.numerics import Numerics
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import Array
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import ErrorSource, Place
from xla_runner.rounding import behaviour
from xla_runner.rounding.behaviour import Accuracy
from xla_runner.rounding.precision import Hardware
from xla_runner.rounding.sample import Sample
from xla_runner.verdicts import comparison
from xla_runner.verdicts.evaluations import DECLARED, EXACT
from xla_runner.verdicts.verdict import Verdict

# By instruction and position in its result: some elements, from each of its last executions.
_Trace: TypeAlias = dict[tuple[str, int], deque[Array]]
_SAMPLED_ELEMENTS, _SAMPLED_TRIPS = 1024, 4
_MOST_NAMED, _LEAST_SHARE = 5, 0.02
# The median relative error of one rounding, in epsilons.
_TYPICAL_ROUNDING = 0.18
# A relative error may grow this much without the op being at fault, as it does in a square, or by chance.
_HARMLESS_GROWTH = 2.0
# Another way to round must come this many times closer to the back end's error to replace the declared one.
_BETTER_FIT = 2.0
_MOST_TRIPS_BACK, _NEGLIGIBLE = 200, 1e-3
# In these, absolute errors add up. In other ops, relative ones do.
_ADDITIVE = (
    *("add", "subtract", "maximum", "minimum", "clamp", "select", "concatenate", "pad", "dynamic-update-slice"),
    *("scatter", "complex", EITHER),
)
_SUMMING = ("reduce", "reduce-window", "dot", "convolution")
# They move their operands' elements, or else combine them with a computation.
_COMBINING = ("reduce", "reduce-window", "scatter", "select-and-scatter", "all-reduce", "reduce-scatter", "scan", "map")


class _Error(NamedTuple):
    """Medians, which masks and outliers leave alone."""

    absolute: float = 0.0
    magnitude: float = 0.0
    # The relative error of the elements that weigh most in a sum.
    of_the_largest: float = 0.0

    @property
    def relative(self) -> float:
        return self.absolute / self.magnitude if self.absolute else 0.0


def sources_of_error(outcome: Outcome, timeout: float) -> list[ErrorSource]:
    """Those of the source line that adds most come first. Raises RunnerError where the reference cannot run in f64."""
    module, arguments, places = _flattened(outcome)
    flows = Dataflow(module)
    exact, answer = _traced(module, arguments, timeout, EXACT)
    rounded = _most_like(outcome, answer, module, arguments, timeout)
    errors = {flow: _error_of(flow, rounded, exact) for flow in flows.flows}
    kept = _hand_back(flows, errors, _weights(outcome, shapes.leaves(flows.result), errors))
    shares: dict[str, float] = defaultdict(float)
    found = {}
    for flow, share in kept.items():
        if place := places.get(flow.instruction.name.partition("_")[0]):
            key = f"{place.instruction} {place.source}"
            shares[key] += share / sum(kept.values())
            found[key] = ErrorSource(place=place, type=flow.shape.type.name, share=round(shares[key], 4))
    by_line: dict[str, float] = defaultdict(float)
    for each in found.values():
        by_line[each.place.source or each.place.instruction] += each.share
    notable = sorted(found.values(), key=lambda each: -each.share)[:_MOST_NAMED]
    notable = [each for each in notable if each.share >= _LEAST_SHARE or each is notable[0]]
    return sorted(notable, key=lambda each: -by_line[each.place.source or each.place.instruction])


def _flattened(outcome: Outcome) -> tuple[Module, Arguments, dict[str, Place]]:
    """Each call gets instructions of its own, under new names."""
    places: dict[str, Place] = {}

    def renamed(_: Node, node: Node) -> Node:
        if node.place is None:
            return node
        name = f"n{len(places)}"
        places[name] = node.place
        return node.edited(proto=edits.changed(node, name=name))

    graph = edits.without_calls(graphs.from_module(outcome.module, outcome.arguments))
    return *graphs.to_module(graphs.rewritten_everywhere(graph, renamed), outcome.module), places


@cache
def _positions(size: int) -> Array:
    return np.sort(np.random.default_rng(0).integers(size, size=_SAMPLED_ELEMENTS))


def _sampled(array: Any) -> Array:
    few = array.flat[_positions(array.size)] if array.size > _SAMPLED_ELEMENTS else array.flatten()
    return np.asarray(few)


def _traced(
    module: Module, arguments: Arguments, timeout: float, numerics: Numerics, sample: Sample | None = None
) -> tuple[_Trace, list[Value]]:
    trace: _Trace = defaultdict(lambda: deque(maxlen=_SAMPLED_TRIPS))

    def observe(instruction: Instruction, value: Value) -> None:
        if instruction.opcode not in ("tuple", "get-tuple-element") and devices.current().number == 0:
            for position, leaf in enumerate(shapes.leaves(value)):
                if leaf is not None:
                    trace[instruction.name, position].append(_sampled(leaf))

    variation = Variation(sample) if sample else None
    return trace, Program(module, numerics, observer=observe).run(arguments, timeout, variation=variation)


def _most_like(outcome: Outcome, answer: list[Value], module: Module, arguments: Arguments, timeout: float) -> _Trace:
    """Of the legal ways to round, the one that ends as far from the answer as the back end does."""

    def distance(results: Sequence[Value] | None) -> float:
        pairs = zip(shapes.leaves((results or answer)[0]), shapes.leaves(answer[0]), strict=True)
        errors = [_measured(_sampled(mine), _sampled(exact)) for mine, exact in pairs if exact is not None]
        return math.hypot(*(each.relative for each in errors))

    trace, results = _traced(module, arguments, timeout, DECLARED)
    wanted, best = distance(outcome.result), distance(results)
    hardware = outcome.made_on[0]
    in_order = Numerics("sampled", hardware=Hardware.CPU), Sample(0, amplitude=0, landing=1, in_order=True)
    for numerics, sample in (in_order, (Numerics("sampled", hardware=hardware), Sample(1))):
        if best * _BETTER_FIT >= wanted:
            break
        other, results = _traced(module, arguments, timeout, numerics, sample)
        if (reached := distance(results)) > best * _BETTER_FIT and (not best or reached / wanted < wanted / best):
            trace, best = other, reached
    return trace


def _measured(rounded: Array, exact: Array) -> _Error:
    if rounded.shape != exact.shape:
        return _Error()
    if comparison.widen(exact).dtype.kind not in "fc":
        return _Error(float(np.mean(rounded != exact)) if exact.size else 0.0, 1.0)
    mine, theirs = (comparison.widen(each).astype(np.complex128) for each in (rounded, exact))
    mine, theirs = mine[np.isfinite(theirs)], theirs[np.isfinite(theirs)]
    is_lost = ~np.isfinite(mine)
    differences = np.abs(np.where(is_lost, 0, mine) - theirs)
    is_off = differences > 0
    if not is_off.any():
        return _Error(0.0, float(np.median(np.abs(theirs))) if theirs.size else 0.0)
    absolute = float(np.median(differences[is_off]))
    magnitude = max(float(np.median(np.abs(theirs[is_off]))), absolute)
    peak = max(np.abs(theirs).max(), differences.max())
    spread, size = (float(np.linalg.norm(each / peak)) for each in (differences, theirs))
    return _Error(
        max(absolute, magnitude * float(is_lost.mean())), magnitude, spread / max(size, spread) if spread else 0.0
    )


def _stands_for_another(flow: Flow) -> bool:
    return flow.opcode in (EITHER, "copy") and flow.instruction.opcode in ("while", "conditional")


def _error_of(flow: Flow, rounded: _Trace, exact: _Trace) -> _Error:
    seen = set()
    while _stands_for_another(flow):
        # A loop's state has the error of the last trip, and a conditional's result that of the branch that ran.
        seen.add(flow)
        unseen = [each for each in flow.operands if each not in seen]
        ran = [each for each in unseen if _stands_for_another(each) or (each.instruction.name, each.position) in exact]
        if not ran:
            return _Error()
        flow = ran[-1]
    key = flow.instruction.name, flow.position
    pairs = [
        pair for pair in zip(rounded.get(key, ()), exact.get(key, ()), strict=False) if pair[0].size == pair[1].size
    ]
    return _measured(*map(np.concatenate, zip(*pairs, strict=True))) if pairs else _Error()


def _weights(outcome: Outcome, outputs: Sequence[Flow], errors: dict[Flow, _Error]) -> Counter[Flow]:
    """Outputs that the verdict singles out count alike. Without any, each counts by its error."""
    paths = [path for path, _ in shapes.leaf_paths(outcome.module.result_shape)]
    noted = [outputs[paths.index(tuple(each.index))] for each in outcome.outputs if each.verdict != Verdict.MATCH]
    weights = {each: 1.0 for each in noted if errors[each].relative} or {
        each: errors[each].relative ** 2 for each in outputs
    }
    total = sum(weights.values())
    return Counter({each: weight / total for each, weight in weights.items() if weight})


def _rounding(flow: Flow) -> float:
    return _TYPICAL_ROUNDING * flow.shape.type.eps if flow.shape.type.is_inexact else 0.0


def _inherited(flow: Flow, errors: dict[Flow, _Error]) -> tuple[float, dict[Flow, float]]:
    """The relative error that the operands explain, and each one's share in it."""
    operands = {each: errors[each] for each in flow.operands}
    numbers = {each: error for each, error in operands.items() if each.shape.type.is_inexact}
    if flow.opcode in _SUMMING:
        parts = {each: max(error.relative, error.of_the_largest) for each, error in operands.items()}
        scale = 1.0
    elif flow.opcode in _ADDITIVE and any(error.absolute for error in numbers.values()):
        parts = {each: error.absolute for each, error in numbers.items()}
        scale = math.hypot(*(error.magnitude for error in numbers.values()))
    else:
        parts, scale = {each: error.relative for each, error in operands.items()}, 1.0
    total = math.hypot(*parts.values())
    return total / scale, {each: (part / total) ** 2 for each, part in parts.items() if part}


def _can_add_error(flow: Flow) -> bool:
    element = flow.shape.type
    if flow.opcode == EITHER:
        return False
    if not element.is_inexact or flow.opcode in (*_COMBINING, "reduce-precision"):
        return True
    if flow.opcode == "convert":
        return behaviour.loses_digits(flow.operands[0].shape.type, element)
    return behaviour.of_opcode(flow.opcode, element).accuracy > Accuracy.EXACT


def _added(flow: Flow, relative: float, explained: float, coarsest: float) -> float:
    """An instruction's own part in its error. `coarsest` is the largest rounding on the way to it."""
    if not relative or not _can_add_error(flow):
        return 0.0
    if not explained:
        return 1.0
    rounded = _rounding(flow) ** 2 / max(_rounding(flow) ** 2 + explained**2, relative**2)
    growth = relative / (_HARMLESS_GROWTH * explained)
    if growth <= 1:
        return rounded
    # Growths multiply, so each is weighed by its part in all the digits that are lost.
    all_growth = max(relative / (_HARMLESS_GROWTH * coarsest), growth) if coarsest else growth
    return max(rounded, (1 - growth**-2) * math.log(growth) / math.log(all_growth))


def _hand_back(flows: Dataflow, errors: dict[Flow, _Error], waiting: Counter[Flow]) -> dict[Flow, float]:
    kept: dict[Flow, float] = defaultdict(float)
    splits: dict[Flow, tuple[float, dict[Flow, float]]] = {}
    coarsest: dict[Flow, float] = defaultdict(float)
    for flow in flows.flows:
        explained, shares = _inherited(flow, errors)
        coarsest[flow] = max(_rounding(flow), coarsest[max(shares, key=shares.__getitem__)] if shares else 0.0)
        splits[flow] = _added(flow, errors[flow].relative, explained, coarsest[flow]), shares
    for _ in range(_MOST_TRIPS_BACK):
        for flow in reversed(flows.flows):
            if share := waiting.pop(flow, 0):
                added, operands = splits[flow]
                if added:
                    kept[flow] += share * added
                waiting.update({each: share * (1 - added) * part for each, part in operands.items()})
        if sum(waiting.values()) < _NEGLIGIBLE:
            break
    return kept
