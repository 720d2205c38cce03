"""A module as linked nodes that are easy to cut and rejoin. Entry parameters carry their values."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xla_runner.hlo import editing
from xla_runner.hlo.module import SOURCE_MARK, Computation, Instruction, Module, parameters, shape_of, source_line
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.platforms.base import Arguments
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.report_pb2 import Place

PLUMBING = ("parameter", "tuple", "get-tuple-element")


@dataclass(frozen=True, eq=False)
class Node:
    # The opcode, name and attributes. Its ids and its shape are not used.
    proto: Instruction
    shape: Shape
    operands: Sequence["Node"] = ()
    called: Sequence["Graph"] = ()
    # Where it stands in the user's module, if it does.
    place: Place | None = None
    # For a parameter of the entry: its value on each device.
    values: Sequence[Value] = ()

    @property
    def opcode(self) -> str:
        return self.proto.opcode

    def edited(self, **changes: Any) -> "Node":
        return replace(self, **changes)


@dataclass(frozen=True, eq=False)
class Graph:
    root: Node
    name: str = "main"
    # An entry that lists none has those that its root needs.
    parameters: Sequence[Node] = field(default_factory=list)

    def nodes(self) -> list[Node]:
        return in_order([*self.parameters, self.root])

    def graphs(self) -> list["Graph"]:
        """This graph and all that it calls, callees first."""
        found: dict[Graph, None] = {}

        def visit(graph: Graph) -> None:
            if graph not in found:
                for callee in (callee for node in graph.nodes() for callee in node.called):
                    visit(callee)
                found[graph] = None

        visit(self)
        return list(found)

    @property
    def size(self) -> int:
        return sum(len(graph.nodes()) for graph in self.graphs())


def in_order(roots: Iterable[Node], stops_at: Collection[Node] = ()) -> list[Node]:
    """Everything that `roots` need, depth first, so that related nodes are neighbours."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        node, operands = stack[-1]
        following = next((each for each in operands if each not in seen), None)
        if following:
            seen.add(following)
            stack.append((following, iter(() if following in stops_at else following.operands)))
        else:
            stack.pop()
            order += [node] if node else []
    return order


def tuple_of(elements: Sequence[Node]) -> Node:
    return Node(Instruction(opcode="tuple", name="tuple"), tuple(each.shape for each in elements), elements)


def element(node: Node, position: int) -> Node:
    if node.opcode == "tuple":
        return node.operands[position]
    assert not isinstance(node.shape, ArrayShape)
    return Node(
        Instruction(opcode="get-tuple-element", name="element", tuple_index=position), node.shape[position], [node]
    )


def arrays_of(node: Node) -> list[Node]:
    if isinstance(node.shape, ArrayShape):
        return [node]
    return [leaf for position in range(len(node.shape)) for leaf in arrays_of(element(node, position))]


def given(name: str, shape: Shape, values: Sequence[Value]) -> Node:
    """Parameters, one for each array, that hold `values`."""
    if isinstance(shape, ArrayShape):
        return Node(Instruction(opcode="parameter", name=name), shape, values=values)
    return tuple_of([given(name, part, [each[at] for each in values]) for at, part in enumerate(shape)])  # type: ignore[index]


def constant(name: str, value: Value) -> Node:
    return Node(Instruction(opcode="constant", name=name, literal=codec.to_proto(value)), shapes.shape_of(value))


def zeros(shape: ArrayShape) -> Node:
    zero = constant("zero", np.zeros((), shape.type.dtype))
    return Node(Instruction(opcode="broadcast", name="zeros"), shape, [zero]) if shape.dims else zero


def rewritten(graph: Graph, change: Callable[[Node, Node], Node]) -> Graph:
    """`change(old node, the node on its new operands)` gives each node's replacement."""
    new: dict[Node, Node] = {}
    for node in graph.nodes():
        operands = [new[each] for each in node.operands]
        if node.opcode == "get-tuple-element" and operands[0].opcode == "tuple":
            new[node] = operands[0].operands[node.proto.tuple_index]
        else:
            new[node] = change(node, node if operands == list(node.operands) else node.edited(operands=operands))
    return Graph(new[graph.root], graph.name, [new[each] for each in graph.parameters])


def rewritten_everywhere(graph: Graph, change: Callable[[Node, Node], Node]) -> Graph:
    """`rewritten`, in every graph that is called too."""
    new: dict[Graph, Graph] = {}

    def with_callees(old: Node, node: Node) -> Node:
        return change(old, node.edited(called=[new[each] for each in node.called]) if node.called else node)

    for each in graph.graphs():
        new[each] = rewritten(each, with_callees)
    return new[graph]


def inlined(graph: Graph, arguments: Sequence[Node]) -> Node:
    bound = dict(zip(graph.parameters, arguments, strict=True))
    return rewritten(graph, lambda old, node: bound.get(old) or node.edited()).root


def place_of(module: Module, computation: Computation, instruction: Instruction) -> Place:
    return Place(
        instruction=instruction.name,
        computation=computation.name,
        # Our reading of StableHLO holds CHLO's ops as custom calls.
        opcode=instruction.custom_call_target
        if instruction.custom_call_target.startswith("chlo.")
        else instruction.opcode,
        source=source_line(module, instruction),
        op_name=instruction.metadata.op_name.partition(SOURCE_MARK)[0],
    )


def places_in(graph: Graph) -> list[Place]:
    """Of the instructions that compute something, each once."""
    found = []
    for node in graph.nodes():
        if node.opcode in ("while", "conditional", "fusion", "call"):
            found += [place for each in node.called for place in places_in(each)]
        if node.place and node.opcode not in (*PLUMBING, "constant"):
            found.append(node.place)
    return list({place.instruction: place for place in found}.values())


def from_module(module: Module, arguments: Arguments) -> Graph:
    graphs: dict[int, Graph] = {}
    for computation in module.proto.computations:
        nodes: dict[int, Node] = {}
        for each in computation.instructions:
            operands, called = (
                [nodes[at] for at in each.operand_ids],
                [graphs[at] for at in each.called_computation_ids],
            )
            nodes[each.id] = Node(each, shape_of(each), operands, called, place_of(module, computation, each))
        graphs[computation.id] = Graph(
            nodes[computation.root_id], computation.name, [nodes[each.id] for each in parameters(computation)]
        )
    entry = graphs[module.entry.id]
    bound = [
        node.edited(values=values) if isinstance(node.shape, ArrayShape) else given(node.proto.name, node.shape, values)
        for node, values in zip(entry.parameters, zip(*arguments, strict=True), strict=True)
    ]
    return Graph(inlined(entry, bound), entry.name)


def to_module(entry: Graph, original: Module) -> tuple[Module, Arguments]:
    """A module with the settings of `original`, and its arguments."""
    proto = HloModuleProto(name=original.proto.name, frontend_attributes=original.proto.frontend_attributes)
    names: set[str] = set()
    counts: dict[str, int] = {}

    def unique(name: str) -> str:
        candidate = name
        while candidate in names:
            counts[name] = counts.get(name, 0) + 1
            candidate = f"{name}_{counts[name]}"
        names.add(candidate)
        return candidate

    def emit(graph: Graph, inputs: Sequence[Node], fused: bool) -> int:
        nodes = graph.nodes()
        # XLA wants each fusion, loop and branch to have a computation of its own.
        called = {
            node: [emit(each, each.parameters, node.opcode == "fusion") for each in node.called]
            for node in nodes
            if node.called
        }
        editor = editing.Editor.new_entry(proto, unique(graph.name))
        editor.computation.is_fusion_computation = fused
        numbers, ids = (
            {node: at for at, node in enumerate(inputs)},
            {node: editor.computation.id << 32 | at for at, node in enumerate(nodes)},
        )
        # The user's instructions keep their names where they can.
        own = {node: unique(node.proto.name) for node in sorted(nodes, key=lambda node: node.opcode in PLUMBING)}
        for node in nodes:
            each = editor.keep(node.proto)
            each.name, each.id, each.parameter_number = own[node], ids[node], numbers.get(node, 0)
            each.operand_ids[:], each.called_computation_ids[:] = (
                [ids[at] for at in node.operands],
                called.get(node, []),
            )
            each.shape.CopyFrom(shapes.to_proto(node.shape))
            for dropped in ("control_predecessor_ids", "original_value", "metadata"):
                each.ClearField(dropped)
            if node.place and node.place.source.rpartition(":")[2].isdecimal():
                file, _, line = node.place.source.rpartition(":")
                each.metadata.source_file, each.metadata.source_line, each.metadata.op_name = (
                    file,
                    int(line),
                    node.place.op_name,
                )
        editor.finish(editor.instructions[nodes.index(graph.root)])
        if original.is_optimized and not fused:
            proto.schedule.sequences[editor.computation.id].instruction_ids[:] = ids.values()
        return editor.computation.id

    inputs = entry.parameters or [node for node in entry.nodes() if node.opcode == "parameter"]
    emit(entry, inputs, False)
    arguments = [[node.values[device] for node in inputs] for device in range(original.devices)]
    return original.replace(proto=proto, literals=None, notes=()), arguments
