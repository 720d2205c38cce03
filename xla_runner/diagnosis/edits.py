"""Smaller graphs that a failure may survive. None of these decides whether it does."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

from xla_runner.diagnosis import graphs
from xla_runner.diagnosis.graphs import PLUMBING, Graph, Node
from xla_runner.hlo.module import Instruction
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import ArrayShape, Value
from xla_runner.literals.types import TOKEN
from xla_runner.proto.report_pb2 import Place

# The values, on each device, of some nodes of an entry graph.
Evaluate = Callable[[Sequence[Node]], Sequence[Sequence[Value]]]
_INSIDE_JAX = re.compile(r"(?:^|/)jax/_src/")


def changed(node: Node, **fields: object) -> Instruction:
    proto = Instruction()
    proto.CopyFrom(node.proto)
    for name in fields:
        proto.ClearField(name)
    proto.MergeFrom(Instruction(**fields))  # type: ignore[arg-type]
    return proto


def with_outputs(graph: Graph, outputs: Sequence[Node]) -> Graph:
    return Graph(outputs[0] if len(outputs) == 1 else graphs.tuple_of(outputs), graph.name)


def branch_taken(conditional: Node, selector: Value) -> int:
    choice, last = np.asarray(selector), len(conditional.called) - 1
    if choice.dtype == bool:
        return int(not choice)
    return int(choice) if 0 <= choice <= last else last


def _called_from(graph: Graph, caller: Place | None) -> Graph:
    """An op in one of a framework's own functions may have no line of the user's, but the call to it has."""

    def located(_: Node, node: Node) -> Node:
        if not node.place or not caller or (node.place.source and not _INSIDE_JAX.search(node.place.source)):
            return node
        place = Place()
        place.CopyFrom(node.place)
        place.source = caller.source
        return node.edited(place=place)

    return graphs.rewritten_everywhere(graph, located) if caller and caller.source else graph


def without_calls(graph: Graph) -> Graph:
    def inline(_: Node, node: Node) -> Node:
        # The body of a manually partitioned region must stay a call.
        plain = node.opcode == "call" and "manual_computation" not in node.called[0].name
        return graphs.inlined(_called_from(node.called[0], node.place), node.operands) if plain else node

    return graphs.rewritten_everywhere(graph, inline)


def cuttable(graph: Graph, constants_too: bool) -> list[Node]:
    """The nodes that may be replaced by their values. Many miscompiles need their constants to stay such."""
    fixed: set[Node] = set()
    for node in graph.nodes():
        spreads = node.opcode in ("broadcast", "iota") and fixed.issuperset(node.operands) and not constants_too
        if node.opcode == "constant" or spreads:
            fixed.add(node)
    return [node for node in graph.nodes() if node not in fixed and node.opcode not in PLUMBING]


def keeping(graph: Graph, kept: Collection[Node], cut: Collection[Node], evaluate: Evaluate) -> Graph:
    """The part that `kept` computes from the real values of `cut`. It returns what only the rest would use."""

    def producer(node: Node) -> Node:
        return producer(node.operands[0]) if node.opcode == "get-tuple-element" else node

    def unpacked(node: Node) -> list[Node]:
        return [each for operand in node.operands for each in unpacked(operand)] if node.opcode == "tuple" else [node]

    def used_by(users: Collection[Node]) -> dict[Node, None]:
        return {
            each: None
            for user in graph.nodes()
            if user in users
            for operand in user.operands
            for each in unpacked(operand)
        }

    inside = used_by(kept)
    ends = [*unpacked(graph.root), *(each for each in used_by(cut) if each not in inside)]
    outputs = [leaf for end in dict.fromkeys(ends) if producer(end) in kept for leaf in graphs.arrays_of(end)]
    boundary = list(dict.fromkeys(producer(each) for each in inside if producer(each) in cut))
    values = evaluate(boundary)
    replacements = {
        node: graphs.given(node.proto.name, node.shape, [each[at] for each in values])
        for at, node in enumerate(boundary)
    }
    return graphs.rewritten(with_outputs(graph, outputs), lambda old, node: replacements.get(old, node))


def replacing(graph: Graph, target: Node, replacement: Callable[[Node], Node]) -> Graph:
    return graphs.rewritten_everywhere(graph, lambda old, node: replacement(node) if old is target else node)


def _state_read(graph: Graph, needed: Sequence[Node]) -> set[int] | None:
    """The positions of a loop's state that `needed` reads; None if it takes the state whole."""
    nodes = graphs.in_order(needed)
    readers = [node for node in nodes if graph.parameters[0] in node.operands]
    if graph.parameters[0] in needed or any(node.opcode != "get-tuple-element" for node in readers):
        return None
    return {node.proto.tuple_index for node in readers}


def state_behind(loop: Node, wanted: set[int]) -> set[int] | None:
    """The positions that the loop's condition, and the positions `wanted`, depend on over any number of trips."""
    body, condition = loop.called
    live = _state_read(condition, [condition.root])
    if live is None or body.root.opcode != "tuple":
        return None
    live |= wanted
    while (read := _state_read(body, [body.root.operands[at] for at in live])) and not read <= live:
        live |= read
    return None if read is None else live


def without_dead_state(graph: Graph, spare: int | None = None) -> Graph:
    """Loops carry only what is used after them, and position `spare`."""
    used: dict[Node, set[int] | None] = {}
    for each in graph.graphs():
        for node in each.nodes():
            for loop in (operand for operand in node.operands if operand.opcode == "while"):
                known = used.setdefault(loop, set())
                used[loop] = (
                    known | {node.proto.tuple_index}
                    if known is not None and node.opcode == "get-tuple-element"
                    else None
                )
        used[each.root] = None

    def prune(old: Node, loop: Node) -> Node:
        wanted = used.get(old)
        if wanted and spare is not None and spare < len(loop.shape):
            wanted = wanted | {spare}
        live = sorted(state_behind(loop, wanted) or ()) if wanted and old.opcode == "while" else []
        if not live or len(live) == len(loop.shape):
            return loop
        shape = tuple(graphs.element(loop, at).shape for at in live)

        def spread(state: Node) -> Node:
            # Nothing reads the other positions, so anything may stand there.
            return graphs.tuple_of(
                [graphs.element(state, live.index(at) if at in live else 0) for at in range(len(loop.shape))]
            )

        def narrowed(inner: Graph, root: Node) -> Graph:
            state = inner.parameters[0].edited(shape=shape)
            return Graph(graphs.inlined(Graph(root, parameters=inner.parameters), [spread(state)]), inner.name, [state])

        body, condition = loop.called
        called = [
            narrowed(body, graphs.tuple_of([body.root.operands[at] for at in live])),
            narrowed(condition, condition.root),
        ]
        start = graphs.tuple_of([graphs.element(loop.operands[0], at) for at in live])
        return spread(
            loop.edited(proto=changed(loop, backend_config=b""), shape=shape, operands=[start], called=called)
        )

    return graphs.rewritten_everywhere(graph, prune)


def inner_nodes(graph: Graph) -> list[Node]:
    """Arrays computed inside loops, branches and fusions, apart from those that keep a loop finite."""
    found: dict[Node, None] = {}
    for node in (node for each in graph.graphs() for node in each.nodes()):
        protected: set[Node] = set()
        if node.opcode == "while":
            body = node.called[0]
            counters = state_behind(node, set())
            protected.update(
                graphs.in_order([body.root] if counters is None else [body.root.operands[at] for at in counters])
            )
        bodies = (
            node.called[:1]
            if node.opcode == "while"
            else node.called
            if node.opcode in ("conditional", "fusion", "call")
            else []
        )
        for inner in (inner for body in bodies for inner in body.nodes() if inner not in protected):
            plain = isinstance(inner.shape, ArrayShape) and inner.shape.type is not TOKEN and not inner.shape.dynamic
            reads_state = inner.opcode == "get-tuple-element" and inner.operands[0].opcode == "parameter"
            if plain and inner.place and inner.opcode not in ("parameter", "constant") and not reads_state:
                found[inner] = None
    return list(found)


def bypassing(graph: Graph, removed: Collection[Node]) -> Graph:
    """Each removed node gives way to an operand of its shape, or else to zeros."""

    def bypass(old: Node, node: Node) -> Node:
        if old not in removed:
            return node
        assert isinstance(node.shape, ArrayShape)
        return next((operand for operand in node.operands if operand.shape == node.shape), None) or graphs.zeros(
            node.shape
        )

    return graphs.rewritten_everywhere(graph, bypass)


def trip_limits(graph: Graph) -> list[Node]:
    """Integer constants that loop conditions compare with."""
    loops = [node for each in graph.graphs() for node in each.nodes() if node.opcode == "while"]
    constants = [node for loop in loops for node in loop.called[1].nodes() if node.opcode == "constant"]
    return [
        node
        for node in constants
        if isinstance(node.shape, ArrayShape) and node.shape.type.is_integer and not node.shape.dims
    ]


def with_limit(graph: Graph, limit: Node, value: Value) -> Graph:
    def edit(old: Node, node: Node) -> Node:
        if old is limit:
            return node.edited(proto=changed(node, literal=codec.to_proto(value)))
        # An optimised loop carries its trip count as well.
        return node.edited(proto=changed(node, backend_config=b"")) if node.opcode == "while" else node

    return graphs.rewritten_everywhere(graph, edit)


def extents(graph: Graph) -> list[int]:
    leaves = (leaf for each in graph.graphs() for node in each.nodes() for leaf in shapes.leaves(node.shape))
    return sorted({size for leaf in leaves for size in leaf.dims if size > 1}, reverse=True)


def resized(graph: Graph, old: int, new: int) -> Graph:
    """Every dimension of size `old` gets size `new`. The result may well be no valid module."""

    def swapped(sizes: Sequence[int]) -> tuple[int, ...]:
        return tuple(new if size == old else size for size in sizes)

    def cropped(value: Value) -> Value:
        result: Value = shapes.map_tree(
            lambda leaf: leaf if leaf is None else leaf[shapes.corner(swapped(leaf.shape))], value
        )
        return result

    def resize(_: Node, node: Node) -> Node:
        shape = shapes.map_tree(lambda leaf: leaf._replace(dims=swapped(leaf.dims)), node.shape)
        proto = changed(node)
        for sizes in (proto.dynamic_slice_sizes, proto.gather_slice_sizes, proto.fft_length):
            sizes[:] = swapped(sizes)
        for part in proto.slice_dimensions:
            part.limit = part.start + new if part.limit - part.start == old else part.limit
        if node.opcode == "constant":
            proto.literal.CopyFrom(codec.to_proto(cropped(codec.from_proto(proto.literal)), shape))
        return node.edited(proto=proto, shape=shape, values=[cropped(each) for each in node.values])

    return graphs.rewritten_everywhere(graph, resize)
