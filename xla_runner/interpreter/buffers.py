"""Deciding which variables may be overwritten, so that updates copy only when they must."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xla_runner.interpreter.graph import Memory, Node, Scope, Var, leave_loop

# Below this many bytes, allocating is quicker than passing `out`.
_REUSE_FROM = 1 << 12


def copy(array: Any) -> Any:
    return np.array(array, order="C")


def drop_dead(nodes: Sequence[Node], results: Sequence[Var]) -> list[Node]:
    needed, kept = set(results), []
    for node in reversed(nodes):
        if node.effect or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def just_in_time(nodes: Sequence[Node], lazy: Collection[Node]) -> list[Node]:
    """Move `lazy` nodes, and views of their results, to just before their first use."""
    waiting: dict[Var, Node] = {}
    placed: list[Node] = []

    def place(node: Node) -> None:
        for var in node.inputs:
            if var in waiting:
                place(waiting.pop(var))
        placed.append(node)

    for node in nodes:
        if node in lazy or (node.memory[:1] in ([Memory.VIEW], [Memory.WHOLE]) and node.inputs[0] in waiting):
            waiting[node.outputs[0]] = node
        else:
            place(node)
    return placed + list(waiting.values())


def postpone_updates(nodes: list[Node]) -> list[Node]:
    """Order a loop's body so that reads of a buffer come before the update that destroys it."""
    start = next(position for position, node in enumerate(nodes) if node.kernel is leave_loop) + 1
    updates_before: dict[Var, int] = {}
    ranks: dict[Node, int] = {}
    last_effect = 0
    for node in nodes[start:]:
        rank = max((updates_before.get(var, 0) for var in node.inputs), default=0)
        # An update comes after the other nodes of its depth, and before its users.
        rank = (rank + 1) | 1 if node.overwrites else rank + (rank & 1)
        if node.effect:
            rank = last_effect = max(rank, last_effect)
        ranks[node] = rank
        updates_before.update(dict.fromkeys(node.outputs, rank))
    return nodes[:start] + sorted(ranks, key=ranks.__getitem__)


class BufferPlan:
    """The nodes of a scope with the copies that they need, and what the function may promise.

    `donated` parameters may be overwritten. The results at `unshared` will share memory with nothing.
    """

    def __init__(self, scope: Scope, nodes: list[Node], results: Sequence[Var], donated: Collection[int]) -> None:
        self._scope = scope
        self.results = list(results)
        # The buffers that a variable may refer to, each named by the variable that made it.
        self._buffers: dict[Var, tuple[Var, ...]] = {}
        self._whole = whole_buffers(nodes)
        self._owned = {scope.parameters[position] for position in donated}
        self._last_use: dict[Var, int] = {}
        nodes = self._copy_small_views(nodes)
        for position, node in enumerate(nodes):
            self._track(position, node)
        for var in results:
            self._last_use.update(dict.fromkeys(self._buffers_of(var), len(nodes)))
        self.nodes: list[Node] = []
        for position, node in enumerate(nodes):
            self._place(position, node)

    def _buffers_of(self, var: Var) -> tuple[Var, ...]:
        return self._buffers.get(var) or (var,)

    def _copy_small_views(self, nodes: list[Node]) -> list[Node]:
        """A row that is read from a buffer must not keep the whole buffer from being updated."""
        whole = self._whole
        updated = {whole.get(node.inputs[at], node.inputs[at]) for node in nodes for at in node.overwrites}
        if not updated:
            return nodes
        placed = []
        for node in nodes:
            if node.memory and node.memory[0] is Memory.VIEW:
                source, output = node.inputs[0], node.outputs[0]
                if output.size * 4 <= source.size and whole.get(source, source) in updated:
                    view = Var(output.shape, output.dtype, self._scope)
                    placed.append(replace(node, outputs=[view]))
                    node = Node(copy, [view], [output], node.instruction, [Memory.FRESH])
            placed.append(node)
        return placed

    def _track(self, position: int, node: Node) -> None:
        for var in node.inputs:
            for buffer in self._buffers_of(var):
                self._last_use[buffer] = position
        for output, memory in zip(node.outputs, node.memory, strict=True):
            if memory is Memory.FRESH:
                self._owned.add(output)
            elif memory is Memory.SHARED:
                self._buffers[output] = (*{buffer for var in node.inputs for buffer in self._buffers_of(var)},)
            else:
                self._buffers[output] = self._buffers_of(node.inputs[memory if isinstance(memory, int) else 0])

    def _is_spent(self, var: Var, position: int) -> bool:
        buffer = self._whole.get(var, var)
        return buffer in self._owned and self._last_use[buffer] == position

    def _place(self, position: int, node: Node) -> None:
        if node.overwrites:
            readers = Counter(buffer for var in node.inputs for buffer in self._buffers_of(var))
            inputs = list(node.inputs)
            for at in node.overwrites:
                var = inputs[at]
                if not self._is_spent(var, position) or readers[self._whole.get(var, var)] > 1:
                    inputs[at] = self._copied(var, node)
            node = replace(node, inputs=inputs)
        elif isinstance(node.kernel, np.ufunc) and node.rows and node.outputs[0].nbytes >= _REUSE_FROM:
            output = node.outputs[0]
            # numpy itself guards against an `out` that overlaps another input.
            for var in node.inputs:
                if var.shape == output.shape and var.dtype == output.dtype and self._is_spent(var, position):
                    node = replace(node, reuses=var)
                    break
        self.nodes.append(node)

    def _copied(self, var: Var, user: Node | None) -> Var:
        duplicate = Var(var.shape, var.dtype, self._scope)
        self._owned.add(duplicate)
        self.nodes.append(Node(copy, [var], [duplicate], user.instruction if user else None, [Memory.FRESH]))
        return duplicate

    def fresh_results(self) -> list[int]:
        holders = Counter(buffer for var in self.results for buffer in self._buffers_of(var))
        buffers = [self._whole.get(var, var) for var in self.results]
        return [at for at, buffer in enumerate(buffers) if buffer in self._owned and holders[buffer] == 1]

    def unshare(self, positions: Collection[int]) -> None:
        for position in sorted(set(positions).difference(self.fresh_results())):
            self.results[position] = self._copied(self.results[position], None)


def whole_buffers(nodes: Sequence[Node]) -> dict[Var, Var]:
    """For each reshaped or transposed variable, the one whose memory it is."""
    whole: dict[Var, Var] = {}
    for node in nodes:
        if node.memory and node.memory[0] is Memory.WHOLE:
            whole[node.outputs[0]] = whole.get(node.inputs[0], node.inputs[0])
    return whole


def updated_parameters(scope: Scope) -> list[int]:
    """Positions of the parameters that some node would like to overwrite."""
    whole = whole_buffers(scope.nodes)
    targets = {whole.get(node.inputs[at], node.inputs[at]) for node in scope.nodes for at in node.overwrites}
    return [position for position, parameter in enumerate(scope.parameters) if parameter in targets]
