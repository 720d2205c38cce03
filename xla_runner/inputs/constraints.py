"""What each input must be like for a module to do real work, found by walking back from its uses."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from xla_runner.hlo.dataflow import EITHER, Dataflow, Flow, terms_of
from xla_runner.hlo.module import Module, root

INF = math.inf
_MOVES = {
    *(
        "broadcast",
        "reshape",
        "transpose",
        "bitcast",
        "copy",
        "convert",
        "reduce-precision",
        "reverse",
        "slice",
    ),
    *("concatenate", "all-gather", "all-to-all", "collective-permute", EITHER),
}
# These hand on elements of their first operand.
_PICKS = {"dynamic-slice", "gather", "pad", "set-dimension-size", "dynamic-reshape"}
_DOMAINS = {
    "log": (0, INF),
    "log2": (0, INF),
    "sqrt": (0, INF),
    "rsqrt": (0, INF),
    "log-plus-one": (-1, INF),
    "acosh": (1, INF),
    "asin": (-1, 1),
    "acos": (-1, 1),
    "atanh": (-1, 1),
}
_IDENTITIES = {"add": 0, "or": 0, "xor": 0, "multiply": 1, "and": -1, "maximum": -INF, "minimum": INF}
MOST_TRIPS = 8


@dataclass
class Need:
    """Float bounds are open and integer bounds are closed."""

    low: float = -INF
    high: float = INF
    # The one value that it must have, such as the identity of a reduction.
    exactly: float | None = None
    # It decides how long a loop runs, or an array's size, so edge cases must leave it alone.
    steers: bool = False
    is_sorted: bool = False
    # Index vectors of this length must all differ, by multiples of `spacing`.
    unique: int = 0
    spacing: int = 1
    # Its elements must add up to at most this.
    total: int | None = None
    # As a weight, the number of terms in each sum that it enters.
    fan_in: int = 0
    role: Literal["gain", "bias"] | None = None
    # Square matrices that must be positive definite, or at least far from singular.
    matrix: Literal["definite", "regular"] | None = None

    def narrow(self, low: float, high: float) -> None:
        """Of two demands that exclude each other, the earlier one stands."""
        low, high = max(self.low, low), min(self.high, high)
        if low <= high:
            self.low, self.high = low, high

    def take_over(self, other: "Need") -> None:
        self.narrow(other.low, other.high)
        self.steers |= other.steers
        self.is_sorted |= other.is_sorted
        self.exactly = self.exactly if other.exactly is None else other.exactly
        self.unique, self.spacing = other.unique or self.unique, max(self.spacing, other.spacing)
        self.total = self.total if other.total is None else other.total
        # Flows are visited last to first, so the forward pass's use of a weight counts.
        self.fan_in = other.fan_in or self.fan_in
        self.matrix = self.matrix or other.matrix
        self.role = "gain" if "gain" in (self.role, other.role) else self.role or other.role


class Constraints:
    def __init__(self, module: Module) -> None:
        self._module = module
        self.graph = graph = Dataflow(module)
        self.needs: defaultdict[Flow, Need] = defaultdict(Need)
        self._stored: set[Flow] = set()
        for flow in graph.flows:
            if (
                flow.opcode == "parameter"
                or flow in graph.elided
                or any(each in self._stored for each in self._sources(flow))
            ):
                self._stored.add(flow)
        for condition in graph.conditions:
            self.needs[condition].steers = True
        # The second pass carries needs around loops.
        for _ in range(2 if graph.conditions else 1):
            for flow in reversed(graph.flows):
                self._demand(flow)
                if flow in self.needs:
                    self._propagate(flow, self.needs[flow])

    @staticmethod
    def _sources(flow: Flow) -> list[Flow]:
        """The operands whose elements the flow consists of."""
        opcode, operands = flow.opcode, flow.operands
        if opcode in _MOVES:
            return operands
        if opcode == "select":
            # JAX wraps a negative index as select(i < 0, i + size, i).
            return [each for each in operands[1:] if not any(other in each.operands for other in operands[1:])]
        if opcode in ("dynamic-update-slice", "clamp"):
            return operands[:2] if opcode != "clamp" else operands[1:2]
        if opcode == "sort" or (opcode == "custom-call" and _is_annotation(flow)):
            return operands[flow.position :][:1]
        return operands[:1] if opcode in _PICKS else []

    def _demand(self, flow: Flow) -> None:
        """What the op itself asks of its operands."""
        opcode, operands, instruction, needs = flow.opcode, flow.operands, flow.instruction, self.needs
        if opcode in _DOMAINS and flow.shape.type.kind == "float":
            needs[operands[0]].narrow(*_DOMAINS[opcode])
        elif opcode in ("divide", "remainder"):
            needs[operands[1]].narrow(int(flow.shape.type.is_integer), INF)
        elif opcode == "clamp" and flow.shape.type.kind == "float":
            # Limits that nearly meet would leave a step function, on which a deep network is chaotic.
            low, _, high = operands
            if high.origin.opcode == "parameter" and high.origin.shape.size == 1:
                needs[high].narrow(max(low.number or 0, 0) + 2, INF)
            if low.origin.opcode == "parameter" and low.origin.shape.size == 1:
                needs[low].narrow(-INF, min(high.number or 0, 0))
        elif opcode == "power" and flow.shape.type.is_integer:
            needs[operands[1]].narrow(0, 5)
        elif opcode == "power" and (operands[1].number is None or operands[1].number % 1):
            needs[operands[0]].narrow(0, INF)
        elif opcode.startswith("shift-"):
            needs[operands[1]].narrow(0, flow.shape.type.bits - 1)
        elif opcode in ("dynamic-slice", "dynamic-update-slice"):
            sliced = opcode == "dynamic-slice"
            sizes = flow.shape.dims if sliced else operands[1].shape.dims
            for start, extent, size in zip(operands[1 if sliced else 2 :], operands[0].shape.dims, sizes, strict=False):
                if size < extent:
                    needs[start].narrow(0, extent - size)
        elif opcode == "gather":
            numbers = instruction.gather_dimension_numbers
            self._index(flow, operands[1], numbers.start_index_map[:], instruction.gather_slice_sizes[:])
        elif opcode == "scatter":
            self._scatter_index(flow)
        elif opcode in ("reduce", "reduce-window", "select-and-scatter"):
            self._initial_values(flow)
        elif opcode in ("dot", "convolution", "ragged-dot"):
            self._weights(flow)
        elif opcode in ("set-dimension-size", "dynamic-reshape"):
            axes = instruction.dimensions or range(len(flow.shape.dims))
            for length, axis in zip(operands[1:], axes, strict=False):
                needs[length].narrow(min(1, flow.shape.dims[axis]), flow.shape.dims[axis])
                needs[length].steers = True
                needs[length].exactly = flow.shape.dims[axis] if opcode == "dynamic-reshape" else None
        elif opcode == "branch":
            needs[operands[0]].narrow(0, len(instruction.called_computation_ids) - 1)
        elif opcode == "compare":
            for counter, other in (operands, operands[::-1]):
                if counter.origin.opcode == "iota" and other.shape.type.is_integer:
                    needs[other].narrow(0, counter.origin.shape.dims[counter.origin.instruction.dimensions[0]] - 1)
        elif opcode in ("multiply", "add", "subtract") and flow.shape.type.is_inexact:
            for operand in operands:
                if operand.origin.shape.size < flow.shape.size and operand.number is None:
                    needs[operand].take_over(Need(role="gain" if opcode == "multiply" else "bias"))
        elif opcode in ("batch-norm-inference", "batch-norm-training", "batch-norm-grad"):
            needs[operands[1]].role = "gain"
            if opcode != "batch-norm-training":
                needs[operands[4 if opcode == "batch-norm-inference" else 3]].narrow(0, INF)
        elif opcode == "cholesky" or "potrf" in instruction.custom_call_target:
            needs[operands[0]].matrix = "definite"
        elif opcode == "triangular-solve" or instruction.custom_call_target[8:] in ("trsm_ffi", "getrf_ffi"):
            needs[operands[0]].matrix = needs[operands[0]].matrix or "regular"

    def _index(self, flow: Flow, indices: Flow, axes: list[int], sizes: list[int]) -> Need:
        need = self.needs[indices]
        lasts = [flow.operands[0].shape.dims[axis] - sizes[axis] for axis in axes]
        if indices.opcode == "concatenate" and len(indices.operands) == len(lasts):
            for component, last in zip(indices.operands, lasts, strict=True):
                self.needs[component].narrow(0, last)
        else:
            need.narrow(0, min(lasts, default=0))
        need.is_sorted |= flow.instruction.indices_are_sorted
        return need

    def _scatter_index(self, flow: Flow) -> None:
        numbers, count = flow.instruction.scatter_dimension_numbers, len(flow.operands) // 2
        window = iter(flow.operands[-1].shape.dims[axis] for axis in numbers.update_window_dims)
        single = {*numbers.inserted_window_dims, *numbers.input_batching_dims}
        sizes = [1 if axis in single else next(window, 1) for axis in range(len(flow.shape.dims))]
        axes = numbers.scatter_dims_to_operand_dims[:]
        need = self._index(flow, flow.operands[count], axes, sizes)
        if flow.instruction.unique_indices:
            need.unique, need.spacing = len(axes), max((sizes[axis] for axis in axes), default=1)

    def _initial_values(self, flow: Flow) -> None:
        combiner = root(self._module.called(flow.instruction)[-1])
        if combiner.opcode in _IDENTITIES:
            self.needs[flow.operands[-1]].exactly = _IDENTITIES[combiner.opcode]

    def _weights(self, flow: Flow) -> None:
        lhs, rhs = flow.operands[:2]
        terms = terms_of(flow)
        for axis in flow.instruction.ragged_dot_dimension_numbers.lhs_ragged_dimensions:
            self.needs[flow.operands[2]].take_over(Need(total=lhs.shape.dims[axis], steers=True))
        self.needs[lhs].fan_in = 1 if rhs in self._stored else terms
        self.needs[rhs].fan_in = terms

    def _propagate(self, flow: Flow, need: Need) -> None:
        """What the users' needs mean for the op's operands."""
        opcode, operands, needs = flow.opcode, flow.operands, self.needs
        if sources := self._sources(flow):
            for source in sources:
                needs[source].take_over(need)
            return
        if need.steers:
            for operand in operands:
                needs[operand].steers = True
                if opcode == "compare" and flow.shape.size == 1:
                    needs[operand].narrow(*((1, MOST_TRIPS) if operand.shape.type.is_integer else (0, INF)))
        if (
            need.role
            and opcode in ("multiply", "add", "subtract", "negate")
            and (need.role == "bias" or opcode == "multiply")
        ):
            for operand in operands:
                needs[operand].take_over(Need(role=need.role))
        if need.matrix and opcode in ("add", "divide", "multiply", "select"):
            for operand in operands:
                needs[operand].matrix = need.matrix
        if (need.low, need.high) != (-INF, INF):
            for operand, (low, high) in _bounds_before(flow, need.low, need.high):
                needs[operand].narrow(low, high)
                if flow.shape.type.is_integer and opcode == "add":
                    needs[operand].take_over(Need(unique=need.unique, spacing=need.spacing, is_sorted=need.is_sorted))


def _is_annotation(flow: Flow) -> bool:
    name = flow.instruction.custom_call_target
    return name.startswith(("Sharding", "SPMD", "xla.sdy.", "annotate_", "AssumeGather", "LayoutConstraint"))


def _bounds_before(flow: Flow, low: float, high: float) -> list[tuple[Flow, tuple[float, float]]]:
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
