"""Bounds on an op's operands: those that keep its result in a range, and those that a select already ensures."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from xla_runner.hlo.dataflow import CallPath, Dataflow, Flow
from xla_runner.inputs.needs import INF
from xla_runner.literals import shapes

# How many ops may lie between a guarded op and the value that its guard tests.
_GUARDED_DEPTH = 6


def index_limits(flow: Flow) -> list[tuple[Flow, list[int]]]:
    """The op's operands that hold starts, each with the last valid start for every component."""
    opcode, operands, instruction = flow.opcode, flow.operands, flow.instruction
    if opcode in ("dynamic-slice", "dynamic-update-slice"):
        sizes, starts = (
            (flow.shape.dims, operands[1:]) if opcode == "dynamic-slice" else (operands[1].shape.dims, operands[2:])
        )
        return [
            (start, [extent - size]) for start, extent, size in zip(starts, operands[0].shape.dims, sizes, strict=False)
        ]
    if opcode == "gather":
        indices, axes = operands[1], instruction.gather_dimension_numbers.start_index_map
        sizes = tuple(instruction.gather_slice_sizes)
    elif opcode == "scatter":
        indices, axes = operands[len(operands) // 2], instruction.scatter_dimension_numbers.scatter_dims_to_operand_dims
        sizes = scatter_window(flow)
    else:
        return []
    return [(indices, [operands[0].shape.dims[axis] - sizes[axis] for axis in axes])]


def scatter_window(flow: Flow) -> tuple[int, ...]:
    numbers = flow.instruction.scatter_dimension_numbers
    window = iter(flow.operands[-1].shape.dims[axis] for axis in numbers.update_window_dims)
    single = {*numbers.inserted_window_dims, *numbers.input_batching_dims}
    return tuple(1 if axis in single else next(window, 1) for axis in range(len(flow.shape.dims)))


def bounds_before(flow: Flow, low: float, high: float) -> list[tuple[Flow, tuple[float, float]]]:
    """Bounds on operands that keep the op's result within `low` and `high`."""
    opcode, operands = flow.opcode, flow.operands
    positive = low >= 0 and high == INF
    if opcode == "negate":
        return [(operands[0], (-high, -low))]
    if opcode in ("sqrt", "tanh", "floor", "ceil", "round-nearest-even", "round-nearest-afz"):
        return [(operands[0], (low, high))]
    if opcode in ("reduce", "reduce-window", "all-reduce") and positive:
        return [(operands[0], (0, INF))]
    if len(operands) != 2 or operands[0] is operands[1]:
        return []
    base = operands[0].number if opcode == "power" else None
    if base is not None and base > 0 and low <= 0 and high == 1:
        # As in Adam's 1 - beta ** step.
        return [(operands[1], (0, INF) if base < 1 else (-INF, 0))]
    for position, known in enumerate(operands):
        number, other = known.number, operands[1 - position]
        if known.origin.opcode == "iota" and opcode == "add":
            return [(other, (low, high - known.origin.shape.dims[known.origin.instruction.dimensions[0]] + 1))]
        if number is None:
            continue
        if not math.isfinite(number) or (opcode == "maximum" and number > low and high == INF):
            return []
        if opcode == "add":
            return [(other, (low - number, high - number))]
        if opcode == "subtract":
            return [(other, (low + number, high + number) if position else (number - high, number - low))]
        if number and (opcode == "multiply" or (opcode == "divide" and position)):
            factor = 1 / number if opcode == "multiply" else number
            return [(other, (min(low * factor, high * factor), max(low * factor, high * factor)))]
    if opcode in ("maximum", "minimum"):
        return [(operand, (low, high)) for operand in operands]
    if opcode == "add" and low >= 0:
        return [(operand, (low / 2, high / 2)) for operand in operands]
    if opcode in ("multiply", "divide") and positive:
        return [(operand, (min(low, 1) if flow.shape.type.is_integer else 0, INF)) for operand in operands]
    return []


class Guard(NamedTuple):
    """A value is used only where `subject` lies within these bounds."""

    subject: Flow
    low: float
    high: float


def guards_of(predicate: Flow, holds: bool) -> frozenset[Guard]:
    """What is known where the predicate is true, or false."""
    predicate = predicate.origin
    if predicate.opcode == "not":
        return guards_of(predicate.operands[0], not holds)
    if predicate.opcode == ("and" if holds else "or") and all(each.opcode == "compare" for each in predicate.operands):
        return guards_of(predicate.operands[0], holds) | guards_of(predicate.operands[1], holds)
    direction = predicate.instruction.comparison_direction
    if predicate.opcode != "compare" or direction in ("EQ", "NE"):
        return frozenset()
    larger, smaller = predicate.operands if direction.startswith("G") == holds else predicate.operands[::-1]
    if smaller.number is not None:
        return frozenset([Guard(larger, smaller.number, INF)])
    if larger.number is None:
        return frozenset()
    within = [Guard(smaller.operands[0], -larger.number, larger.number)] if smaller.opcode == "abs" else []
    return frozenset([Guard(smaller, -INF, larger.number), *within])


def ensures(guards: Iterable[Guard], flow: Flow, low: float, high: float) -> bool:
    """Whether the flow is within the bounds wherever the guards hold."""
    for _ in range(_GUARDED_DEPTH):
        if any(each.subject is flow and low <= each.low and each.high <= high for each in guards):
            return True
        before = bounds_before(flow, low, high)
        if len(before) != 1:
            break
        [(flow, (low, high))] = before
    return False


def guards_by_flow(graph: Dataflow) -> dict[Flow, frozenset[Guard]]:
    """The guards that hold at every use of each flow."""
    none: frozenset[Guard] = frozenset()
    in_branch: dict[CallPath, frozenset[Guard]] = {}
    for flow in graph.flows:
        if flow.opcode == "branch" and len(flow.instruction.called_computation_ids) == 2:
            [selector] = flow.operands
            for position, computation in enumerate(flow.instruction.called_computation_ids):
                # A predicate takes branch 0 when true, and a predicate converted to an index when false.
                holds = (position == 0) == (selector.shape.type.kind == "pred")
                in_branch[*flow.path, flow.instruction.id, computation] = guards_of(selector, holds)
    guards = dict.fromkeys(shapes.leaves(graph.result), none)
    for flow in reversed(graph.flows):
        own = guards[flow] = guards.get(flow, none) | in_branch.get(flow.path, none)
        for position, operand in enumerate(flow.operands):
            at_use = own if own and operand.shape.dims in ((), flow.shape.dims) else none
            if flow.opcode == "select" and position:
                at_use |= guards_of(flow.operands[0], position == 1)
            guards[operand] = guards[operand] & at_use if operand in guards else at_use
    return guards
