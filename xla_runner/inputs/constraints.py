"""What each input must be like for a module to do real work, found by walking back from its uses."""

from collections import defaultdict
from dataclasses import replace

from xla_runner.hlo.dataflow import EITHER, Dataflow, Flow, terms_of
from xla_runner.hlo.module import Module, root
from xla_runner.inputs import library_calls
from xla_runner.inputs.bounds import bounds_before, ensures, guards_by_flow, guards_of, index_limits, scatter_window
from xla_runner.inputs.needs import INF, Need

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
DOMAINS = {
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
# The longest index vector whose components get ranges of their own when a program slices it apart.
_MOST_COLUMNS = 8


class Constraints:
    def __init__(self, module: Module) -> None:
        self._module = module
        self.graph = graph = Dataflow(module)
        self.needs: defaultdict[Flow, Need] = defaultdict(Need)
        self._guards = guards_by_flow(graph)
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
        if opcode in DOMAINS and flow.shape.type.kind == "float":
            self._within(flow, operands[0], *DOMAINS[opcode])
        elif opcode in ("divide", "remainder") and flow.shape.type.is_integer:
            needs[operands[1]].take_over(Need(1, INF, strict=True))
        elif opcode in ("divide", "remainder"):
            if not ensures(self._guards[flow], operands[1], -INF, 0):
                self._within(flow, operands[1], 0, INF)
        elif opcode == "clamp" and flow.shape.type.kind == "float":
            # Limits that nearly meet would leave a step function, on which a deep network is chaotic.
            low, _, high = operands
            if high.origin.opcode == "parameter" and high.origin.shape.size == 1:
                needs[high].narrow(max(low.number or 0, 0) + 2, INF)
            if low.origin.opcode == "parameter" and low.origin.shape.size == 1:
                needs[low].narrow(-INF, min(high.number or 0, 0))
        elif opcode == "power" and flow.shape.type.is_integer:
            needs[operands[1]].take_over(Need(0, 5, strict=True))
        elif opcode == "power" and (operands[1].number is None or operands[1].number % 1):
            self._within(flow, operands[0], 0, INF)
        elif opcode.startswith("shift-"):
            needs[operands[1]].take_over(Need(0, flow.shape.type.bits - 1, strict=True))
        elif opcode in ("dynamic-slice", "dynamic-update-slice", "gather", "scatter"):
            for indices, lasts in index_limits(flow):
                self._index(flow, indices, lasts)
        elif opcode in ("reduce", "reduce-window", "select-and-scatter"):
            self._initial_values(flow)
        elif opcode in ("dot", "convolution", "ragged-dot"):
            self._weights(flow, terms_of(flow))
        elif opcode in ("set-dimension-size", "dynamic-reshape"):
            axes = instruction.dimensions or range(len(flow.shape.dims))
            for length, axis in zip(operands[1:], axes, strict=False):
                needs[length].narrow(min(1, flow.shape.dims[axis]), flow.shape.dims[axis])
                needs[length].steers = needs[length].strict = True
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
        elif opcode == "cholesky":
            needs[operands[0]].matrix = "definite"
        elif opcode == "triangular-solve":
            needs[operands[0]].matrix = needs[operands[0]].matrix or "regular"
            needs[operands[1]].stays_finite = True
        elif opcode == "custom-call":
            for operand, need in library_calls.demands(flow):
                needs[operand].take_over(need)
            if terms := library_calls.terms_of_call(flow):
                self._weights(flow, terms)

    def _within(self, flow: Flow, operand: Flow, low: float, high: float) -> None:
        """Ask for a domain, unless the op's result is used only where its operand is in it."""
        if not ensures(self._guards[flow], operand, low, high):
            self.needs[operand].narrow(low, high, closed=False)

    def _index(self, flow: Flow, indices: Flow, lasts: list[int]) -> None:
        instruction, need = flow.instruction, self.needs[indices]
        if flow.opcode.startswith("dynamic-") and not any(lasts):
            return
        need.starts = True
        need.is_sorted |= instruction.indices_are_sorted
        numbers = (
            instruction.gather_dimension_numbers if flow.opcode == "gather" else instruction.scatter_dimension_numbers
        )
        if flow.opcode == "scatter" and instruction.unique_indices:
            sizes, axes = scatter_window(flow), instruction.scatter_dimension_numbers.scatter_dims_to_operand_dims
            need.unique, need.spacing = len(axes), max((sizes[axis] for axis in axes), default=1)
        if indices.opcode == "concatenate" and len(indices.operands) == len(lasts):
            for component, last in zip(indices.operands, lasts, strict=True):
                self.needs[component].narrow(0, last)
        elif len(set(lasts)) > 1 and not need.is_promised:
            need.narrow(0, max(lasts))
            for position, last in enumerate(lasts):
                need.narrow_column((numbers.index_vector_dim - len(indices.shape.dims), position), 0, last)
        else:
            need.narrow(0, min(lasts, default=0))

    def _initial_values(self, flow: Flow) -> None:
        combiner = root(self._module.called(flow.instruction)[-1])
        if combiner.opcode in _IDENTITIES:
            self.needs[flow.operands[-1]].exactly = _IDENTITIES[combiner.opcode]

    def _weights(self, flow: Flow, terms: int) -> None:
        lhs, rhs = flow.operands[:2]
        for axis in flow.instruction.ragged_dot_dimension_numbers.lhs_ragged_dimensions:
            self.needs[flow.operands[2]].take_over(Need(total=lhs.shape.dims[axis], steers=True))
        self.needs[lhs].fan_in = 1 if rhs in self._stored else terms
        self.needs[rhs].fan_in = terms

    def _propagate(self, flow: Flow, need: Need) -> None:
        """What the users' needs mean for the op's operands."""
        opcode, operands, needs = flow.opcode, flow.operands, self.needs
        if sources := self._sources(flow):
            for source in sources:
                needs[source].take_over(self._handed_on(flow, source, need), closed=not source.shape.type.is_inexact)
            return
        need = need.for_all_columns()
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
            for operand, (low, high) in bounds_before(flow, need.low, need.high):
                needs[operand].narrow(low, high, closed=not operand.shape.type.is_inexact)
                needs[operand].strict |= need.strict
                needs[operand].starts |= need.starts
                if flow.shape.type.is_integer and opcode == "add":
                    needs[operand].take_over(Need(unique=need.unique, spacing=need.spacing, is_sorted=need.is_sorted))

    def _handed_on(self, flow: Flow, source: Flow, need: Need) -> Need:
        """The flow's need, as one of an operand whose elements it consists of."""
        if not need.is_bounded:
            return need
        dims, source_dims = flow.shape.dims, source.shape.dims
        keeps_columns = flow.opcode not in ("transpose", "reverse", "sort", "gather", "bitcast") and all(
            dims[axis:] == source_dims[axis:] for axis, _ in need.columns
        )
        if not keeps_columns or need.is_promised:
            need = need.for_all_columns()
        if flow.opcode == "select" and flow.shape.type.is_inexact:
            guards = guards_of(flow.operands[0], source is flow.operands[1])
            return need.without_bounds() if ensures(guards, source, need.low, need.high) else need
        if flow.opcode == "convert" and flow.shape.type.is_inexact and source.shape.type.is_integer:
            # The open bounds of a float, as the closed ones of an integer.
            low, high = need.low // 1 + 1, -(-need.high // 1) - 1
            return replace(need, low=low if need.low > -INF else -INF, high=high if need.high < INF else INF)
        cut = [axis for axis, size in enumerate(dims) if size < source_dims[axis]] if flow.opcode == "slice" else []
        is_column = len(cut) == 1 and dims[cut[0]] == 1 and source_dims[cut[0]] <= _MOST_COLUMNS
        if is_column and need.starts and not need.is_promised:
            need, column = need.for_all_columns(), (cut[0] - len(dims), flow.instruction.slice_dimensions[cut[0]].start)
            return replace(need.without_bounds(), columns={column: (need.low, need.high)})
        return need


def _is_annotation(flow: Flow) -> bool:
    name = flow.instruction.custom_call_target
    return name.startswith(("Sharding", "SPMD", "xla.sdy.", "annotate_", "AssumeGather", "LayoutConstraint"))
