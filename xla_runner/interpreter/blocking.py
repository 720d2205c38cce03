"""Running chains of row-wise nodes block by block: in cache, on all cores, with no large temporaries.

Every node still computes and rounds exactly what it would alone.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xla_runner.interpreter import codegen
from xla_runner.interpreter.graph import UNIT_AXES, Function, Memory, Node, Scope, Var
from xla_runner.literals.shapes import Dims
from xla_runner.parallel import BLOCK, parallel_map, spans

_BLOCK_FROM = 2 * BLOCK


def _long_axes(var: Var) -> Dims:
    return tuple(axis for axis, size in enumerate(var.shape) if size != 1)


def _common_prefix(first: Sequence[int], second: Sequence[int]) -> Dims:
    return tuple(a for a, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


class _Chain:
    """Nodes whose outputs all begin, axes of size 1 aside, with the extents `rows`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.made: set[Var] = set()
        self.rows: Dims = ()
        self.largest = 0

    def add(self, node: Node) -> bool:
        if not node.rows:
            return False
        [output] = node.outputs
        inside = [var for var in node.inputs if var in self.made]
        largest = max(output.size, *(var.size for var in node.inputs))
        if not inside and (largest < _BLOCK_FROM or node.rows == UNIT_AXES):
            return False
        axes = _long_axes(output)
        if node.rows != UNIT_AXES:
            axes = tuple(axis for axis in axes if axis < node.rows)
            for var in inside:
                axes = _common_prefix(axes, _long_axes(var))
        rows = tuple(output.shape[axis] for axis in axes)
        if self.nodes:
            rows = _common_prefix(rows, self.rows)
        largest = max(largest, self.largest)
        # Joining must not leave rows too long for the cache, unless they already were.
        too_long = self.nodes and rows != self.rows and largest > 4 * BLOCK * math.prod(rows)
        if not rows or 0 in rows or too_long:
            return False
        self.nodes.append(node)
        self.made.add(output)
        self.rows, self.largest = rows, largest
        return True

    def blocks(self) -> list[tuple[slice, ...]]:
        weight = self.largest
        for depth, extent in enumerate(self.rows):
            weight = max(weight // extent, 1)
            if weight <= BLOCK or depth == len(self.rows) - 1:
                break
        count = -(-extent // max(BLOCK // weight, 1))
        outer = [spans(size, 1) for size in self.rows[:depth]]
        return list(itertools.product(*outer, spans(extent, -(-extent // count))))


def block_chains(nodes: list[Node], results: Sequence[Var]) -> list[Node]:
    if not any(var.size >= _BLOCK_FROM for node in nodes if node.rows for var in (*node.inputs, *node.outputs)):
        return nodes
    uses = Counter([*(var for node in nodes for var in node.inputs), *results])
    placed: list[Node] = []
    chain = _Chain()
    for node in nodes:
        if chain.add(node):
            continue
        successor = _Chain()
        starts = successor.add(node)
        # Nodes that have nothing to do with the chain go before it, and leave it open.
        if starts or node.effect or node.overwrites or not chain.made.isdisjoint(node.inputs):
            placed += _fuse(chain, uses)
            chain = successor
        if not starts:
            placed.append(node)
    return placed + _fuse(chain, uses)


def _fuse(chain: _Chain, uses: Counter[Var]) -> list[Node]:
    if not chain.nodes:
        return []
    blocks = chain.blocks()
    depth = len(blocks[0])
    scope = Scope()
    inner: dict[Var, Var] = {}
    cut: dict[tuple[Var, Dims], Var] = {}

    def block_of(var: Var, axes: Dims) -> Var:
        shape = list(var.shape)
        for axis, span in zip(axes, blocks[0], strict=False):
            shape[axis] = min(shape[axis], span.stop)
        return Var(tuple(shape), var.dtype, scope)

    def operand(var: Var, axes: Dims) -> Var:
        if var in inner:
            return inner[var]
        if var.scope is None and not var.shape:
            return var
        key = var, axes if var.shape else ()
        if key not in cut:
            cut[key] = block_of(*key)
        return cut[key]

    for node in chain.nodes:
        [output] = node.outputs
        axes = _long_axes(output)[:depth]
        inputs = [operand(var, axes) for var in node.inputs]
        inner[output] = block_of(output, axes)
        scope.nodes.append(replace(node, inputs=inputs, outputs=[inner[output]]))
    scope.parameters = list(cut.values())
    uses_inside = Counter(var for node in chain.nodes for var in node.inputs)
    outputs = [var for var in inner if uses[var] > uses_inside[var]]
    function = codegen.generate(scope, scope.nodes, [inner[var] for var in outputs])
    kernel = _Blocked(function, list(cut), [(var, _long_axes(var)[:depth]) for var in outputs], blocks)
    memory = [Memory.FRESH] * len(outputs)
    instruction = chain.nodes[-1].instruction
    return [Node(kernel, [var for var, _ in cut], outputs, instruction, memory, unpacks=True, bodies=[function])]


class _Blocked:
    __name__ = "blocked"

    def __init__(
        self,
        function: Function,
        inputs: list[tuple[Var, Dims]],
        outputs: list[tuple[Var, Dims]],
        blocks: list[tuple[slice, ...]],
    ) -> None:
        self._call = function.call
        self._outputs = [var for var, _ in outputs]
        self._blocks = blocks
        self._inputs = [self._pattern(*each) for each in inputs]
        self._targets = [self._pattern(*each) for each in outputs]

    @staticmethod
    def _pattern(var: Var, axes: Dims) -> list[int]:
        """For each leading axis, which slice of a block cuts it; -1 for none."""
        count = axes[-1] + 1 if axes else 0
        return [axes.index(axis) if axis in axes and var.shape[axis] > 1 else -1 for axis in range(count)]

    def __call__(self, *inputs: Any) -> list[Any]:
        outputs = [np.empty(var.shape, var.dtype) for var in self._outputs]

        def run(block: tuple[slice, ...]) -> None:
            cuts = (*block, slice(None))
            parts = [
                array[tuple([cuts[at] for at in pattern])] for array, pattern in zip(inputs, self._inputs, strict=True)
            ]
            for output, pattern, part in zip(outputs, self._targets, self._call(*parts), strict=True):
                output[tuple([cuts[at] for at in pattern])] = part

        parallel_map(run, self._blocks)
        return outputs
