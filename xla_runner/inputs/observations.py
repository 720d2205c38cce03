"""What one watched run of the reference saw, summed up for each flow of the module."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xla_runner.hlo.dataflow import EITHER, REARRANGING, CallPath, Dataflow, Flow, Loop
from xla_runner.hlo.module import Module, parameters, root
from xla_runner.interpreter.graph import Var
from xla_runner.interpreter.watching import Sightings, Watch, sample_of, stride_for
from xla_runner.literals.types import TOKEN, Array

# Magnitudes are kept to a range in which their squares, and ratios of those, are finite.
_LARGEST, _SMALLEST = 1e70, 1e-70
# A lowest value this far down stands for "masked", and says nothing about the size of the others.
_MASKS_FROM = -1e4
# In epsilons of the size that a sum of independent terms would have.
_NOISE_OF_A_SUM = 128
_KEEP_ZERO = REARRANGING | {"multiply", "divide", "negate", "convert"}


class Seen(NamedTuple):
    """Of the finite values. The parts of a complex number count as two, and a predicate is 0 or 1."""

    low: float
    high: float
    mean: float
    # The mean square, and the smallest magnitude.
    power: float
    least: float
    # Shares of all values.
    finite: float
    zeros: float
    values: int

    @property
    def is_uniform(self) -> bool:
        return self.values > 1 and self.low == self.high and self.finite == 1

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


# For a value that the reference never stores. Nothing is held against it.
_UNKNOWN = Seen(-1, 1, 0.5, 1, 0, 1, 0, 2)


class Places:
    """Where each flow can be seen in a lowered program."""

    def __init__(self, module: Module, graph: Dataflow, watch: Watch) -> None:
        self.graph, self.watch = graph, watch
        self.taps: dict[Flow, int] = {}
        self.constants: dict[Flow, Array] = {}
        in_body = {
            flow: (_body(loop), module.called(loop.instruction)[0]) for loop in graph.loops for flow in loop.state
        }
        for flow in graph.flows:
            site = flow.path, flow.instruction.id
            if flow in in_body:
                path, body = in_body[flow]
                site = path, parameters(body)[0].id
            variables = watch.values.get(site, ())
            if flow.position < len(variables) and (flow.leaves_a_loop or flow.opcode not in REARRANGING):
                self._place(flow, variables[flow.position])
        # The sums that can be told from their own rounding errors, with how many terms each has.
        self.sums = {
            flow: flow.operands[0].shape.size // flow.shape.size for flow in self.taps if _is_fine_sum(module, flow)
        }
        self.of_constants = dict(zip(self.constants, summaries(list(self.constants.values())), strict=True))

    def _place(self, flow: Flow, var: Var) -> None:
        if var in self.watch.taps:
            self.taps[flow] = self.watch.taps[var]
        elif var.scope is None and var.size and flow.shape.type is not TOKEN:
            self.constants[flow] = _joined([sample_of(var.constant, stride_for(var.size))])


def _is_fine_sum(module: Module, flow: Flow) -> bool:
    is_fine = (
        flow.opcode == "reduce"
        and flow.shape.size > 0
        and flow.shape.type.kind == "float"
        and flow.shape.type.bits >= 32
    )
    return is_fine and root(module.called(flow.instruction)[0]).opcode == "add"


def _body(loop: Loop) -> CallPath:
    return (*loop.path, loop.instruction.id, loop.instruction.called_computation_ids[0])


class Observations:
    def __init__(self, places: Places, sightings: Sequence[Sightings]) -> None:
        self._places = places
        samples: defaultdict[int, list[Any]] = defaultdict(list)
        self._counts: dict[int, tuple[int, int]] = {}
        for device in sightings:
            for tap, taken in device.samples.items():
                samples[tap] += taken
            for tap, counted in device.counts.items():
                self._count(tap, sum(each[0] for each in counted), sum(each[1] for each in counted))
            for tap in np.unique(np.flatnonzero(device.truths) // 2).tolist():
                self._count(tap, device.truths[2 * tap], device.truths[2 * tap + 1])
        self._samples = {tap: joined for tap, taken in samples.items() if len(joined := _joined(taken))}
        self.runs = self._executions([sum(each) for each in zip(*(device.runs for device in sightings), strict=True)])
        self.seen = self._of_flows(dict(zip(self._samples, summaries(list(self._samples.values())), strict=True)))

    def _count(self, tap: int, first: int, second: int) -> None:
        before = self._counts.get(tap, (0, 0))
        self._counts[tap] = before[0] + first, before[1] + second

    def _executions(self, by_gate: list[int]) -> defaultdict[CallPath, int]:
        """How often each expanded computation ran. A loop's gate also counts the test that ends it."""
        regions = self._places.watch.regions
        bodies = {_body(loop) for loop in self._places.graph.loops}
        runs: defaultdict[CallPath, int] = defaultdict(int)
        for path in sorted(regions, key=len):
            caller = path[:-2]
            if path in bodies:
                runs[path] = by_gate[regions[path]] - runs[caller]
            else:
                runs[path] = runs[caller] if path and regions[path] == regions[caller] else by_gate[regions[path]]
        return runs

    def _of_flows(self, by_tap: dict[int, Seen]) -> dict[Flow, Seen]:
        places = self._places
        seen = dict(places.of_constants)
        cancelled: set[Flow] = set()
        for flow in places.graph.flows:
            tap = places.taps.get(flow)
            if tap in by_tap:
                seen[flow] = by_tap[tap]
            elif tap in self._counts and any(self._counts[tap]):
                false, true = self._counts[tap]
                share = true / (false + true)
                seen[flow] = Seen(float(not false), float(bool(true)), share, share, 0, 1, 1 - share, false + true)
            elif flow not in seen:
                seen[flow] = seen[flow.operands[0]] if flow.opcode in REARRANGING else _UNKNOWN
            if self._cancels(flow, seen) or (
                cancelled and flow.opcode in _KEEP_ZERO and not cancelled.isdisjoint(flow.operands)
            ):
                # Its true value is zero. What rounding leaves of it differs between machines, and tests nothing.
                cancelled.add(flow)
                seen[flow] = Seen(0, 0, 0, 0, 0, 1, 1, seen[flow].values)
        return seen

    def _cancels(self, flow: Flow, seen: dict[Flow, Seen]) -> bool:
        terms = self._places.sums.get(flow)
        if not terms or seen[flow].finite < 1:
            return False
        return seen[flow].power < terms * seen[flow.operands[0]].power * (_NOISE_OF_A_SUM * flow.shape.type.eps) ** 2

    def sample(self, flow: Flow) -> Array:
        """Some of its finite values."""
        places = self._places
        while flow not in places.taps and flow not in places.constants and flow.opcode in (*REARRANGING, EITHER):
            flow = flow.operands[0]
        values = self._samples.get(places.taps.get(flow, -1), places.constants.get(flow, np.empty(0)))
        return values[np.isfinite(values)]

    def trips(self, loop: Loop) -> float:
        """On average, each time that the loop is reached."""
        return self.runs[_body(loop)] / max(self.runs[loop.path], 1)

    def branch_ran(self, branch: Flow, number: int) -> bool:
        instruction = branch.instruction
        return self.runs[*branch.path, instruction.id, instruction.called_computation_ids[number]] > 0

    def has_ties(self, compare: Flow) -> bool:
        counted = self._counted(compare, 0)
        return counted is None or counted[1] > 0

    def picked_shares(self, flow: Flow) -> tuple[float, ...]:
        """For each operand of a select, maximum, minimum or clamp, the share of the result that it gave."""
        if flow.opcode == "select":
            true = self.seen[flow.operands[0]].mean
            return 0, true, 1 - true
        if flow.opcode == "clamp":
            low, value, high = flow.operands
            below, above = self._order(flow, value, low, 1)[0], self._order(flow, value, high, 0)[1]
            return below, max(1 - below - above, 0), above
        less, greater = self._order(flow, flow.operands[0], flow.operands[1], 0)
        return (greater, less) if flow.opcode == "maximum" else (less, greater)

    def _order(self, flow: Flow, first: Flow, second: Flow, comparison: int) -> tuple[float, float]:
        """The shares of unequal elements in which an operand of the flow is less than another, and greater."""
        counted = self._counted(flow, comparison)
        if counted is None:
            mine: Any = self.sample(first)
            other: Any = self.sample(second)
            if len(mine) != len(other):
                mine, other = (
                    (mine, self.seen[second].mean) if len(mine) > len(other) else (self.seen[first].mean, other)
                )
            counted = int(np.count_nonzero(mine < other)), int(np.count_nonzero(mine > other))
        total = max(sum(counted), 1)
        return counted[0] / total, counted[1] / total

    def _counted(self, flow: Flow, comparison: int) -> tuple[int, int] | None:
        taps = self._places.watch.comparisons.get((flow.path, flow.instruction.id), ())
        return self._counts.get(taps[comparison]) if comparison < len(taps) else None


def _joined(samples: Sequence[Any]) -> Array:
    if type(samples[0]) is tuple:
        joined = np.array(samples).ravel()
    else:
        joined = samples[0] if len(samples) == 1 else np.concatenate(samples)
    if joined.dtype.kind == "c":
        return joined.astype(np.complex128).view(np.float64)
    result: Array = joined.astype(np.float64)
    return result


def summaries(samples: Sequence[Array]) -> list[Seen]:
    """All at once, since a module has thousands of small samples. None may be empty."""
    if not samples:
        return []
    lengths = np.fromiter(map(len, samples), np.intp, len(samples))
    starts = np.cumsum(lengths) - lengths
    values = np.concatenate(samples)
    is_finite = np.isfinite(values)
    finite = np.add.reduceat(is_finite, starts, dtype=np.intp)
    values = np.where(is_finite, np.clip(values, -_LARGEST, _LARGEST), np.nan)
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    least = np.fmin.reduceat(np.abs(values), starts)
    zeros = np.add.reduceat(values == 0, starts, dtype=np.intp)
    is_masked = (low <= _MASKS_FROM) & (high > low)
    counted = (
        is_finite & (values != np.repeat(np.where(is_masked, low, np.nan), lengths)) if is_masked.any() else is_finite
    )
    values = np.where(counted, values, 0)
    count = np.maximum(np.add.reduceat(counted, starts, dtype=np.intp), 1)
    power = np.add.reduceat(values * values, starts) / count
    power = np.where(zeros < count, np.maximum(power, _SMALLEST**2), power)
    columns = low, high, np.add.reduceat(values, starts) / count, power, least, finite / lengths, zeros / lengths
    return list(map(Seen, *np.nan_to_num(columns).tolist(), lengths.tolist()))
