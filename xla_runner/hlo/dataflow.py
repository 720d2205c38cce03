"""A module as one graph of arrays, with calls expanded and tuples dissolved."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from xla_runner.hlo.module import ELIDED, Computation, Instruction, Module, parameters, shape_of
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import ArrayShape

# The opcode of a value that is one of its operands: a loop's state, or a branch's result.
EITHER = "either"
# Their results hold all of an operand's values and no others.
REARRANGING = frozenset(("broadcast", "reshape", "transpose", "bitcast", "reverse", "copy"))
# The ops whose computations become part of the graph.
EXPANDED = ("call", "fusion", "conditional", "while")
# How a computation is reached from the entry: the ids of each calling instruction and of what it calls.
CallPath: TypeAlias = tuple[int, ...]


@dataclass(eq=False)
class Flow:
    opcode: str
    instruction: Instruction
    shape: ArrayShape
    operands: list["Flow"]
    # Which of the instruction's results this is.
    position: int = 0
    # For a loop's state or a branch's result, the value that decides which operand it is.
    controls: list["Flow"] = field(default_factory=list)
    path: CallPath = ()

    @cached_property
    def origin(self) -> "Flow":
        """What this is a broadcast, reshaped or converted copy of."""
        flow = self
        while flow.opcode in ("broadcast", "reshape", "convert", "copy", "bitcast", "transpose"):
            flow = flow.operands[0]
        return flow

    @property
    def leaves_a_loop(self) -> bool:
        """Whether this is a part of a loop's state after the last trip."""
        return (
            self.opcode == "copy"
            and self.operands[0].instruction is self.instruction
            and self.operands[0].opcode == EITHER
        )

    @cached_property
    def number(self) -> float | None:
        """The value of every element, if that is a real constant."""
        origin = self.origin
        if origin.opcode != "constant" or origin.shape.size != 1 or origin.shape.type.kind in ("complex", "token"):
            return None
        if origin is not self:
            return origin.number
        return float(shapes.leaves(codec.from_proto(origin.instruction.literal))[origin.position].item())


@dataclass(eq=False)
class Loop:
    # Its part of the graph's flows: the state, then the condition and the body.
    span: range
    # The leaves of the state that change. Their operands are the first value and the following one.
    state: list[Flow]
    proceeds: Flow
    instruction: Instruction
    path: CallPath


def terms_of(product: Flow) -> int:
    """How many terms each sum of a dot or a convolution has."""
    instruction, (lhs, rhs, *_) = product.instruction, product.operands
    if product.opcode == "convolution":
        outputs = rhs.shape.dims[instruction.convolution_dimension_numbers.kernel_output_feature_dimension]
        return rhs.shape.size // max(outputs, 1)
    holder = instruction.ragged_dot_dimension_numbers if product.opcode == "ragged-dot" else instruction
    return math.prod(lhs.shape.dims[axis] for axis in holder.dot_dimension_numbers.lhs_contracting_dimensions)


class Dataflow:
    def __init__(self, module: Module) -> None:
        self._module = module
        # Operands come before their users, but for the edges that close a loop.
        self.flows: list[Flow] = []
        # Inner loops come before those around them.
        self.loops: list[Loop] = []
        self._path: CallPath = ()
        # By instruction name; for a computation that is called several times, the last call's.
        self.values: dict[str, Any] = {}
        self.elided: list[Flow] = []
        self.parameters = [self._new("parameter", each, []) for each in parameters(module.entry)]
        self.result = self._expand(module.entry, self.parameters)

    @property
    def conditions(self) -> list[Flow]:
        """The values that keep loops going."""
        return [loop.proceeds for loop in self.loops]

    def depending_on(self, sources: Iterable[Flow]) -> set[Flow]:
        """The sources, and every flow that they can change."""
        found = set(sources)
        while True:
            count = len(found)
            for flow in self.flows:
                if not (found.isdisjoint(flow.operands) and found.isdisjoint(flow.controls)):
                    found.add(flow)
            if not self.loops or count == len(found):
                return found

    def _new(self, opcode: str, instruction: Instruction, operands: list[Flow]) -> Any:
        shape = shape_of(instruction)
        made = [
            Flow(opcode, instruction, leaf, operands, at, [], self._path)
            for at, leaf in enumerate(shapes.leaves(shape))
        ]
        self.flows += made
        return made[0] if isinstance(shape, ArrayShape) else shapes.unflatten(shape, made)

    def _either(self, instruction: Instruction, *choices: Any) -> Any:
        first = len(self.flows)

        def leaf(*flows: Flow) -> Flow:
            position = len(self.flows) - first
            self.flows.append(Flow(EITHER, instruction, flows[0].shape, list(flows), position, [], self._path))
            return self.flows[-1]

        return shapes.map_tree(leaf, *choices)

    def _call(self, caller: Instruction, computation: Computation, arguments: Sequence[Any]) -> Any:
        outer, self._path = self._path, (*self._path, caller.id, computation.id)
        result = self._expand(computation, arguments)
        self._path = outer
        return result

    def _expand(self, computation: Computation, arguments: Sequence[Any]) -> Any:
        values: dict[int, Any] = {}
        for each in computation.instructions:
            opcode, operands = each.opcode, [values[number] for number in each.operand_ids]
            if opcode == "parameter":
                value = arguments[each.parameter_number]
            elif opcode == "tuple":
                value = tuple(operands)
            elif opcode == "get-tuple-element":
                value = operands[0][each.tuple_index]
            elif opcode in ("copy", "opt-barrier", "domain", "add-dependency"):
                value = operands[0]
            elif opcode in ("call", "fusion"):
                value = self._call(each, self._module.called(each)[0], operands)
            elif opcode == "conditional":
                self._new("branch", each, operands[:1])
                branches = zip(self._module.called(each), operands[1:], strict=True)
                value = self._either(each, *(self._call(each, branch, [operand]) for branch, operand in branches))
                for flow in shapes.leaves(value):
                    flow.controls.append(operands[0])
            elif opcode == "while":
                value = self._loop(each, operands[0])
            else:
                value = self._new(opcode, each, shapes.leaves(tuple(operands)))
                if opcode == "custom-call" and each.custom_call_target == ELIDED:
                    self.elided += shapes.leaves(value)
            values[each.id] = self.values[each.name] = value
        return values[computation.root_id]

    def _loop(self, loop: Instruction, initial: Any) -> Any:
        body, condition = self._module.called(loop)
        first = len(self.flows)
        state = self._either(loop, initial)
        proceeds = self._call(loop, condition, [state])
        for flow, following in zip(shapes.leaves(state), shapes.leaves(self._call(loop, body, [state])), strict=True):
            if following is flow:
                flow.opcode = "copy"
            else:
                flow.operands.append(following)
                flow.controls.append(proceeds)
        changing = [flow for flow in shapes.leaves(state) if flow.opcode == EITHER]
        self.loops.append(Loop(range(first, len(self.flows)), changing, proceeds, loop, self._path))

        def final(flow: Flow) -> Flow:
            """The state after the last trip, whose values may be far from those of the others."""
            if flow.opcode != EITHER:
                return flow
            self.flows.append(Flow("copy", loop, flow.shape, [flow], flow.position, [], self._path))
            return self.flows[-1]

        return shapes.map_tree(final, state)
