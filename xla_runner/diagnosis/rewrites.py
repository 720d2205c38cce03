"""Where two versions of a module differ, and the values of their nodes on one set of arguments."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from xla_runner.diagnosis import graphs
from xla_runner.diagnosis.graphs import Graph, Node
from xla_runner.diagnosis.terms import Terms, Version
from xla_runner.hlo.module import Instruction, Module
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments

# Results of these are kept whenever they are computed. The ops between them are quickly run again.
_COSTLY = (
    *("dot", "ragged-dot", "convolution", "custom-call", "fft", "cholesky", "triangular-solve", "sort", "topk"),
    *("reduce", "reduce-window", "select-and-scatter", "scatter", "while", "conditional", "scan", "rng-bit-generator"),
)
_MOST_KEPT_BYTES = 1 << 30
_MOST_COMPARED_BYTES = 1 << 28
_MOST_KEPT_PROGRAMS = 256
_PARAMETER = Instruction(opcode="parameter", name="given")


class Rewrite(NamedTuple):
    """Two nodes that should be equal. Both take the earlier version's values, so other rewrites do not disturb them."""

    before: Node
    after: Node
    # The later version's own node, for which `after` stands.
    origin: Node


class Difference:
    """If the two sides of each rewrite are identical, so are the outputs of the two versions.

    Labels only suggest which nodes belong together. Each suggestion becomes a rewrite, so a wrong one proves nothing.
    """

    def __init__(self, terms: Terms, before: Version, after: Version) -> None:
        # For each node of `after`, in order: the node that it is taken to equal, and itself on such operands.
        self.twins: dict[Node, Node] = {}
        self.restated: dict[Node, Node] = {}
        # What must hold for that. None stands for the outputs.
        self.needs: dict[Node | None, list[Rewrite]] = {}
        self.arguments = before.arguments
        self.old = old = {*before.arguments, *graphs.in_order(before.outputs)}
        namesakes = _namesakes(before, after, old)
        for node in graphs.in_order(after.outputs):
            if node in old:
                self.twins[node] = self.restated[node] = node
                continue
            restated = terms.node(node.proto, node.shape, [self.twins[each] for each in node.operands], node.called)
            twin = restated if restated in old else namesakes.get(node, restated)
            self.twins[node], self.restated[node] = twin, restated
            if twin is not restated:
                alike = does_the_same(twin, restated)
                whole = [Rewrite(twin, restated, node)]
                self.needs[node] = self._paired(twin.operands, node.operands) if alike else whole
        self.needs[None] = self._paired(before.outputs, after.outputs)
        self.rewrites = list(dict.fromkeys(each for needs in self.needs.values() for each in needs))

    def _paired(self, before: Sequence[Node], after: Sequence[Node]) -> list[Rewrite]:
        rewrites = []
        for first, second in zip(before, after, strict=True):
            if first.opcode == second.opcode == "tuple":
                rewrites += self._paired(first.operands, second.operands)
            elif first is not self.twins[second]:
                rewrites.append(Rewrite(first, self.twins[second], second))
        return rewrites


def does_the_same(first: Node, second: Node) -> bool:
    """To its operands, whichever they are."""
    return (
        first.proto is second.proto
        and list(first.called) == list(second.called)
        and [each.shape for each in first.operands] == [each.shape for each in second.operands]
    )


def _namesakes(before: Version, after: Version, old: Collection[Node]) -> dict[Node, Node]:
    found: dict[Node, Node] = {}
    for label, nodes in after.labelled.items():
        earlier = before.labelled.get(label, ())
        for twin, node in zip(earlier, nodes, strict=True) if len(earlier) == len(nodes) else ():
            if twin.shape == node.shape and twin in old:
                found.setdefault(node, twin)
    return found


def nbytes(node: Node) -> int:
    return sum(leaf.nbytes for leaf in shapes.leaves(node.shape))


def region(roots: Sequence[Node], border: Collection[Node]) -> tuple[list[Node], list[Node]]:
    """The nodes that compute `roots` from those of `border`, in order; and the part of the border that they read."""
    nodes = graphs.in_order(roots, stops_at=border)
    return [each for each in nodes if each not in border], [each for each in nodes if each in border]


def rebuilt(inside: Sequence[Node], inputs: Mapping[Node, Node]) -> dict[Node, Node]:
    """The nodes of a region, on other inputs."""
    new = dict(inputs)
    for node in inside:
        new[node] = Node(node.proto, node.shape, [new[each] for each in node.operands], node.called)
    return new


class Programs:
    """Regions lowered for the reference. The next set of arguments needs the same ones."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Any, ...], Program] = {}

    def of(self, shell: Module, inside: Sequence[Node], given: Sequence[Node], outputs: Sequence[Node]) -> Program:
        key = tuple(given), tuple(outputs), shell.devices
        if program := self._kept.get(key):
            return program
        inputs = {node: Node(_PARAMETER, node.shape, values=[None] * shell.devices) for node in given}
        new = rebuilt(inside, inputs)
        graph = Graph(graphs.tuple_of([new[each] for each in outputs]), parameters=list(inputs.values()))
        program = Program(graphs.to_module(graph, shell)[0])
        if len(self._kept) < _MOST_KEPT_PROGRAMS:
            self._kept[key] = program
        return program


class Values:
    """Each node is computed from the nearest ones that are known. A value has one entry for each device."""

    def __init__(
        self, version: Version, arguments: Arguments, timeout: float, programs: Programs | None = None
    ) -> None:
        self._shell, self._timeout, self._programs = version.shell, timeout, programs or Programs()
        by_leaf = zip(*(shapes.leaves(tuple(each)) for each in arguments), strict=True)
        self._arguments: dict[Node, tuple[Value, ...]] = dict(zip(version.arguments, by_leaf, strict=True))
        self._known = dict(self._arguments)

    def of(self, nodes: Sequence[Node]) -> list[tuple[Value, ...]]:
        inside, given = region(nodes, self._known)
        if not inside:
            return [self._known[each] for each in nodes]
        room = _MOST_KEPT_BYTES // self._shell.devices
        room -= sum(nbytes(each) for each in self._known if each not in self._arguments)
        wanted = dict.fromkeys(each for each in nodes if each not in self._known)
        kept: dict[Node, None] = {}
        for node in (*(each for each in inside if each.opcode in _COSTLY), *wanted):
            if node not in kept and nbytes(node) <= room:
                kept[node] = None
                room -= nbytes(node)
        outputs = list(wanted | kept)
        arguments = [[self._known[each][device] for each in given] for device in range(self._shell.devices)]
        results: list[Any] = self._programs.of(self._shell, inside, given, outputs).run(arguments, self._timeout)
        found = dict(zip(outputs, zip(*results, strict=True), strict=True))
        self._known.update((each, found[each]) for each in kept)
        return [found[each] if each in found else self._known[each] for each in nodes]

    def assume(self, node: Node, value: tuple[Value, ...]) -> None:
        self._known[node] = value

    def results(self, version: Version) -> list[Value]:
        by_output = self.of(version.outputs)
        return [
            shapes.unflatten(version.result_shape, [each[device] for each in by_output])
            for device in range(self._shell.devices)
        ]

    def differing(self, rewrites: Sequence[Rewrite]) -> list[Rewrite]:
        found = []
        for batch in _batches(rewrites):
            values = self.of([node for rewrite in batch for node in (rewrite.before, rewrite.after)])
            sides = zip(batch, values[::2], values[1::2], strict=True)
            found += [rewrite for rewrite, before, after in sides if not shapes.identical(before, after)]
        return found

    def move_on(self, difference: Difference, differing: Collection[Rewrite]) -> None:
        """Forget the earlier version, but for the values that the later one is known to share."""
        known = dict(self._arguments)
        # The nodes whose values may no longer be their twins'.
        moved: set[Node] = set()
        for node, twin in difference.twins.items():
            if not moved.isdisjoint(node.operands):
                moved.add(node)
                continue
            if any(each in differing for each in difference.needs.get(node, ())):
                moved.add(node)
            for source in (difference.restated[node], *([] if node in moved else [twin])):
                if source in self._known:
                    known[node] = self._known[source]
        self._known = known


def _batches(rewrites: Sequence[Rewrite]) -> Iterator[list[Rewrite]]:
    batch: list[Rewrite] = []
    size = 0
    for rewrite in rewrites:
        if batch and size + 2 * nbytes(rewrite.before) > _MOST_COMPARED_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(rewrite)
        size += 2 * nbytes(rewrite.before)
    if batch:
        yield batch
