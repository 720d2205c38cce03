"""Sampling values while a program runs, so that coverage can be measured.

Taps ride on the nodes that would run anyway, so a watched program has the same schedule, buffers and results.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy as np

from xla_runner.hlo.dataflow import REARRANGING, CallPath
from xla_runner.hlo.module import Instruction
from xla_runner.interpreter.graph import Kernel, Node, Scope, Tree, Val, Var
from xla_runner.literals import shapes
from xla_runner.literals.types import TOKEN

_UNTAPPED = REARRANGING | {"tuple", "get-tuple-element", "call", "fusion", "opt-barrier", "domain", "add-dependency"}
# How many comparisons of two operands each op makes.
_COMPARISONS = {"compare": 1, "maximum": 1, "minimum": 1, "clamp": 2}
_SAMPLE_SIZE = 128
# A tap may get only one block of a large array, and must still see several of its elements.
_LONGEST_STRIDE = 4099
# The executions of a loop's body or a branch that are sampled. Odd gaps avoid always meeting the same parity.
_SAMPLED_RUNS = frozenset((1, 2, 3, 4, *(3 * 2**power + power % 2 for power in range(1, 48))))
# A result's node is among the last of its scope, even where it is shared with an earlier instruction.
_RECENT_NODES = 48


class TooLongError(Exception):
    """A loop made more trips than the run was given."""


class Sightings:
    """What one device saw in one run. Everything is indexed by the number of a tap or a gate."""

    __slots__ = ("counts", "due", "most_runs", "runs", "sampled_runs", "samples", "truths")

    def __init__(self, watch: "Watch", most_runs: float = math.inf, blind: bool = False) -> None:
        self.samples: defaultdict[int, list[Any]] = defaultdict(list)
        # For predicates, how many elements were false and true. For two operands, how many were less and greater.
        self.counts: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        # The same for scalar predicates, which are counted in every trip: two places for each tap.
        self.truths = [0] * (2 * len(watch.taps))
        self.runs = [0] * len(watch.gates)
        self.due = [False] * len(watch.gates)
        self.most_runs = most_runs
        self.sampled_runs = frozenset() if blind else _SAMPLED_RUNS


current: ContextVar[Sightings] = ContextVar("sightings")


def _enter(gate: int) -> Sightings:
    seen = current.get()
    count = seen.runs[gate] = seen.runs[gate] + 1
    seen.due[gate] = count in seen.sampled_runs
    if count > seen.most_runs:
        raise TooLongError
    return seen


@lru_cache(maxsize=1024)
def stride_for(size: int) -> int:
    """One that shares no factor with the size, and so visits all rows and columns."""
    stride = min(size // _SAMPLE_SIZE, _LONGEST_STRIDE) or 1
    while math.gcd(stride, size) > 1 and size:
        stride += 1
    return stride


def sample_of(array: Any, stride: int) -> Any:
    picked = array.flat[::stride]
    if stride > 1 and len(picked) and picked[0] == picked[-1] and (picked == picked[0]).all():
        # What matters in a sparse array lies between the samples.
        others = array[array != picked[0]]
        return np.concatenate([picked[:_SAMPLE_SIZE], others[:: len(others) // _SAMPLE_SIZE + 1]])
    return picked


def _take_sample(tap: int, stride: int, seen: Sightings, array: Any) -> None:
    seen.samples[tap].append(sample_of(array, stride))


def _take_scalar(tap: int, seen: Sightings, scalar: Any) -> None:
    seen.samples[tap].append((scalar.item(),))


def _count_truths(tap: int, seen: Sightings, array: Any) -> None:
    true = int(np.count_nonzero(array))
    seen.counts[tap].append((array.size - true, true))


def _count_ties(tap: int, seen: Sightings, first: Any, second: Any) -> None:
    _count_truths(tap, seen, first == second)


def _count_order(tap: int, seen: Sightings, first: Any, second: Any) -> None:
    seen.counts[tap].append((int(np.count_nonzero(first < second)), int(np.count_nonzero(first > second))))


@dataclass(slots=True, eq=False)
class TappedNode(Node):
    gate: int = 0
    # It gets the inputs, before the node can overwrite them.
    before: Kernel | None = None
    # By position of the output: a kernel that gets it, or the tap of a scalar predicate.
    after: Sequence[tuple[int, Kernel | int]] = ()


@dataclass(slots=True, eq=False)
class GateNode(TappedNode):
    """Begins a function: its kernel counts the execution, and its taps are on its inputs."""


_node_fields = attrgetter(*(each.name for each in fields(Node)))


class Watch:
    """Where the values of a module's instructions can be seen in its lowered program."""

    def __init__(self) -> None:
        # By call path and instruction: the variables of its leaves, and the taps on its comparisons, last first.
        self.values: dict[tuple[CallPath, int], list[Var]] = {}
        self.comparisons: dict[tuple[CallPath, int], list[int]] = {}
        self.taps: dict[Var | Node, int] = {}
        self.gates: dict[Scope, int] = {}
        # The gate of the function in which each expanded computation runs.
        self.regions: dict[CallPath, int] = {}

    def enter(self, path: CallPath, scope: Scope) -> None:
        self.regions[path] = self.gates.setdefault(scope, len(self.gates))

    def note(self, path: CallPath, instruction: Instruction, opcode: str, value: Tree) -> None:
        if opcode in _UNTAPPED:
            return
        vals = [value] if type(value) is Val else shapes.leaves(value)
        self.values[path, instruction.id] = [val.var for val in vals]
        for val in vals:
            if val.var.scope is not None and val.type is not TOKEN:
                self.taps.setdefault(val.var, len(self.taps))
        if opcode in _COMPARISONS:
            nodes = _comparing_nodes(value.var, opcode)
            self.comparisons[path, instruction.id] = [self.taps.setdefault(node, len(self.taps)) for node in nodes]

    def attach(self, scope: Scope) -> None:
        """Give the nodes of a finished scope their taps."""
        gate = self.gates.get(scope)
        if gate is None:
            return
        parameters = [var for var in scope.parameters if var in self.taps]
        entry = GateNode(partial(_enter, gate), parameters, [], None, [], effect=True, gate=gate)
        entry.after = self._taps_on(parameters)
        scope.nodes = [entry, *(self._tapped(node, gate) for node in scope.nodes)]

    def _tapped(self, node: Node, gate: int) -> Node:
        after, before = self._taps_on(node.outputs), None
        if node in self.taps:
            assert node.instruction
            before = partial(_count_ties if node.instruction.opcode == "compare" else _count_order, self.taps[node])
        if not after and not before:
            return node
        tapped = TappedNode(*_node_fields(node))
        tapped.gate, tapped.before, tapped.after = gate, before, after
        return tapped

    def _taps_on(self, variables: Sequence[Var]) -> list[tuple[int, Kernel | int]]:
        return [(position, self._tap_on(var)) for position, var in enumerate(variables) if var in self.taps]

    def _tap_on(self, var: Var) -> Kernel | int:
        tap = self.taps[var]
        if var.dtype.kind != "b":
            return partial(_take_sample, tap, stride_for(var.size)) if var.shape else partial(_take_scalar, tap)
        return partial(_count_truths, tap) if var.shape else tap


def _comparing_nodes(result: Var, opcode: str) -> list[Node]:
    """Those that take two operands on the way to `result`. A kernel that has its constant built in ends the search."""
    found: list[Node] = []
    while result.scope is not None and len(found) < _COMPARISONS[opcode]:
        recent = reversed(result.scope.nodes[-_RECENT_NODES:])
        node = next((each for each in recent if result in each.outputs), None)
        if node is None or node.instruction is None or node.instruction.opcode != opcode or node.unpacks:
            break
        if len(node.inputs) == 2:
            found.append(node)
        elif node.inputs[0].dtype == result.dtype:
            break
        result = node.inputs[0]
    return found
