"""Many versions of one module as one graph, in which nodes that compute the same in the same way are one node.

Calls, fusions, tuples and copies dissolve, and names, order and most layouts do not count. So most passes leave the
outputs the very nodes that they were.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xla_runner.diagnosis.graphs import Graph, Node
from xla_runner.hlo import editing
from xla_runner.hlo.module import Instruction, Module, parameters, shape_of
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import ArrayShape, Shape
from xla_runner.literals.types import PRED, S32
from xla_runner.proto.hlo_pb2 import HloModuleProto

# An array's node, or nested tuples of them.
Tree: TypeAlias = Any

_NO_PART_OF_THE_MEANING = (
    *("name", "id", "shape", "operand_ids", "called_computation_ids", "control_predecessor_ids"),
    *("metadata", "sharding", "original_value", "statistics_viz"),
)
_READ_LAYOUTS = ("bitcast", "custom-call")
_HAND_ON = ("copy", "opt-barrier", "domain", "add-dependency", "reshape")
# The operands of these do not settle their value.
_HAVE_HIDDEN_STATE = (
    *("send", "recv", "infeed", "outfeed", "rng", "rng-get-and-update-state"),
    *("set-dimension-size", "dynamic-reshape"),
)
_TRIP_COUNT = re.compile(rb'"known_trip_count"\s*:\s*\{\s*(?:"n"\s*:\s*"?(\d{1,9})"?\s*)?\}')


def can_hold(module: Module) -> bool:
    """Whether each of the module's values follows from its operands and its declared shape."""
    signature = shapes.leaves((module.parameter_shapes, module.result_shape))
    return not (module.is_sharded or module.find(*_HAVE_HIDDEN_STATE) or any(leaf.dynamic for leaf in signature))


def has_trip_counts(module: Module) -> bool:
    return any(_TRIP_COUNT.search(loop.backend_config) for loop in module.find("while"))


@dataclass
class Version:
    """One module. Its arguments and outputs are the leaves of its signature."""

    # It has the module's device counts, and no instructions.
    shell: Module
    result_shape: Shape
    arguments: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    # By their instructions' names. A computation that is called twice has two nodes for each.
    labelled: dict[Hashable, list[Node]] = field(default_factory=dict)


class _Step(NamedTuple):
    opcode: str
    operation: Instruction
    label: str
    number: int
    declared: Shape
    shape: Shape
    operands: list[int]
    called: list[int]


class Terms:
    def __init__(self, heeds_trip_counts: bool = True) -> None:
        """Back ends take a loop's `known_trip_count` for granted, and never look at its condition."""
        self.heeds_trip_counts = heeds_trip_counts
        self._operations: dict[bytes, Instruction] = {}
        self._plain: dict[tuple[Any, ...], Instruction] = {}
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._graphs: dict[tuple[Node, ...], Graph] = {}

    def operation(self, bare: Instruction) -> Instruction:
        """The one copy of an opcode with its attributes."""
        key = bare.SerializeToString(deterministic=True)
        if key not in self._operations:
            self._operations[key] = Instruction.FromString(key)
            self._operations[key].name = bare.opcode
        return self._operations[key]

    def plain(self, opcode: str, **fields: Any) -> Instruction:
        key = opcode, *fields.items()
        if key not in self._plain:
            self._plain[key] = self.operation(Instruction(opcode=opcode, **fields))
        return self._plain[key]

    def node(
        self, operation: Instruction, shape: Shape, operands: Sequence[Node], called: Sequence[Graph] = ()
    ) -> Node:
        key = id(operation), shape, *operands, *called
        found = self._nodes.get(key)
        if found is None:
            found = self._nodes[key] = Node(operation, shape, operands, called)
        return found

    def packed(self, tree: Tree) -> Node:
        if type(tree) is not tuple:
            assert isinstance(tree, Node)
            return tree
        elements = list(map(self.packed, tree))
        return self.node(self.plain("tuple"), tuple(each.shape for each in elements), elements)

    def unpacked(self, node: Node) -> Tree:
        if isinstance(node.shape, ArrayShape):
            return node
        if node.opcode == "tuple":
            return tuple(map(self.unpacked, node.operands))
        return tuple(
            self.unpacked(self.node(self.plain("get-tuple-element", tuple_index=position), shape, [node]))
            for position, shape in enumerate(node.shape)
        )

    def graph(self, name: str, inputs: Sequence[Shape], result: Callable[..., Tree]) -> Graph:
        own = [self.node(self.plain("parameter", parameter_number=at), shape, []) for at, shape in enumerate(inputs)]
        root = self.packed(result(*map(self.unpacked, own)))
        return self._graphs.setdefault((root, *own), Graph(root, name, own))

    def version(self, module: Module) -> Version:
        shell = module.replace(proto=HloModuleProto(name=module.proto.name), literals=None)
        version = Version(shell, module.result_shape)
        inputs = shapes.row_major(module.parameter_shapes)
        # Negative numbers keep these apart from the parameters of other computations.
        version.arguments = [
            self.node(self.plain("parameter", parameter_number=-1 - position), leaf, [])
            for position, leaf in enumerate(shapes.leaves(inputs))
        ]
        expansion = _Expansion(self, module, version.labelled)
        version.outputs = shapes.leaves(expansion.call(module.entry.id, shapes.unflatten(inputs, version.arguments)))
        return version


class _Expansion:
    """One module on its way into the graph."""

    def __init__(self, terms: Terms, module: Module, labelled: dict[Hashable, list[Node]]) -> None:
        self._terms, self._module, self._labelled = terms, module, labelled
        self._callees: dict[int, Graph] = {}
        self._row_major: dict[Shape, Shape] = {}
        self._steps = {
            computation.id: list(map(self._step, computation.instructions))
            for computation in editing.copy_of(module).computations
        }

    def _step(self, instruction: Instruction) -> _Step:
        declared = shape_of(instruction)
        if declared not in self._row_major:
            self._row_major[declared] = shapes.row_major(declared)
        links = instruction.operand_ids[:], instruction.called_computation_ids[:]
        label, number, opcode = instruction.name, instruction.id, instruction.opcode
        for name in _NO_PART_OF_THE_MEANING:
            instruction.ClearField(name)
        operation = self._terms.operation(instruction)
        return _Step(opcode, operation, label, number, declared, self._row_major[declared], *links)

    def call(self, computation: int, arguments: Sequence[Tree]) -> Tree:
        values: dict[int, Tree] = {}
        declared: dict[int, Shape] = {}
        for step in self._steps[computation]:
            operands = [values[number] for number in step.operands]
            declared[step.number] = step.declared
            if step.opcode == "parameter":
                value = arguments[step.operation.parameter_number]
                if type(value) is not tuple:
                    self._labelled.setdefault(step.label, []).append(value)
            elif step.opcode == "tuple":
                value = tuple(operands)
            elif step.opcode == "get-tuple-element":
                value = operands[0][step.operation.tuple_index]
            elif step.opcode in ("call", "fusion"):
                value = self.call(step.called[0], operands)
            elif _may_hand_on(step) and _logical_shape(operands[0]) == step.shape:
                value = operands[0]
            else:
                value = self._computed(step, operands, [declared[number] for number in step.operands])
            values[step.number] = value
        return values[self._module.computations[computation].root_id]

    def _callee(self, number: int) -> Graph:
        if number not in self._callees:
            computation = self._module.computations[number]
            inputs = [shapes.row_major(shape_of(each)) for each in parameters(computation)]
            self._callees[number] = self._terms.graph(computation.name, inputs, lambda *own: self.call(number, own))
        return self._callees[number]

    def _computed(self, step: _Step, operands: Sequence[Tree], layouts: Sequence[Shape]) -> Tree:
        terms, operation, shape = self._terms, step.operation, step.shape
        inputs = list(map(terms.packed, operands))
        if step.opcode == "while":
            return self._loop(step, operands[0])
        if step.opcode == "bitcast" and _only_reshapes(layouts[0], step.declared):
            operation = terms.plain("reshape")
        elif step.opcode in _READ_LAYOUTS:
            shape = step.declared
            inputs = [
                each if each.shape == layout else terms.node(terms.plain("copy"), layout, [each])
                for each, layout in zip(inputs, layouts, strict=True)
            ]
        node = terms.node(operation, shape, inputs, list(map(self._callee, step.called)))
        self._labelled.setdefault(step.label, []).append(node)
        return terms.unpacked(node)

    def _loop(self, step: _Step, initial: Tree) -> Tree:
        terms = self._terms
        known = _TRIP_COUNT.search(step.operation.backend_config) if terms.heeds_trip_counts else None
        is_counted = known is not None and type(initial) is tuple
        if known and is_counted:
            loop = self._counted_loop(step, initial, int(known[1] or 0))
        else:
            called = list(map(self._callee, step.called))
            loop = terms.node(terms.plain("while"), step.shape, [terms.packed(initial)], called)
        self._labelled.setdefault(step.label, []).append(loop)
        return terms.unpacked(loop)[:-1] if is_counted else terms.unpacked(loop)

    def _counted_loop(self, step: _Step, initial: Tree, trips: int) -> Node:
        """The loop with a counter at the end of its state, which alone decides when it ends."""
        terms, counter = self._terms, ArrayShape(S32)
        shape: Any = (*step.shape, counter)

        def number(value: int) -> Node:
            constant = Instruction(opcode="constant", literal=codec.to_proto(np.array(value, np.int32)))
            return terms.node(terms.operation(constant), counter, [])

        def advance(state: Tree) -> Tree:
            following = terms.node(terms.plain("add"), counter, [state[-1], number(1)])
            return (*self.call(step.called[0], [state[:-1]]), following)

        def goes_on(state: Tree) -> Tree:
            less = terms.plain("compare", comparison_direction="LT")
            return terms.node(less, ArrayShape(PRED), [state[-1], number(trips)])

        called = [terms.graph("body", [shape], advance), terms.graph("known_trip_count", [shape], goes_on)]
        return terms.node(terms.plain("while"), shape, [terms.packed((*initial, number(0)))], called)


def _may_hand_on(step: _Step) -> bool:
    """Whether it gives its operand back, if the shapes are the same."""
    return step.opcode in _HAND_ON or (step.opcode == "broadcast" and not step.operation.dimensions)


def _logical_shape(tree: Tree) -> Shape:
    shape: Shape = shapes.map_tree(lambda node: node.shape._replace(order=None), tree)
    return shape


def _only_reshapes(source: Any, result: Any) -> bool:
    return bool(source.type is result.type and source.order is result.order is None and source.size == result.size)
