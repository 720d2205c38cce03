"""Making and changing instructions in a copy of a module's proto."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xla_runner.hlo.module import Computation, Instruction, Module, parameters, root
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import Shape, Value
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.xla_data_pb2 import ProgramShapeProto

_OF_A_CUSTOM_CALL = (
    "custom_call_target",
    "custom_call_api_version",
    "feature_group_count",
    "batch_group_count",
    "precision_config",
)


def copy_of(module: Module) -> HloModuleProto:
    proto = HloModuleProto()
    proto.CopyFrom(module.proto)
    return proto


def entry_of(proto: HloModuleProto) -> Computation:
    return next(each for each in proto.computations if each.id == proto.entry_computation_id)


class Editor:
    """Builds the instruction list of one computation; `finish` stores it."""

    def __init__(self, proto: HloModuleProto, computation: Computation) -> None:
        self.proto = proto
        self.computation = computation
        self.instructions: list[Instruction] = []
        # XLA keeps the computation's id in the upper half of an instruction's.
        self._next_id = max((each.id + 1 for each in computation.instructions), default=computation.id << 32)

    @classmethod
    def new_entry(cls, proto: HloModuleProto, name: str) -> "Editor":
        number = max((computation.id + 1 for computation in proto.computations), default=0)
        proto.entry_computation_id, proto.entry_computation_name = number, name
        return cls(proto, proto.computations.add(id=number, name=name))

    def keep(self, instruction: Instruction) -> Instruction:
        kept = Instruction()
        kept.CopyFrom(instruction)
        self.instructions.append(kept)
        return kept

    def add(self, opcode: str, shape: Shape, operands: Iterable[Instruction] = (), **fields: Any) -> Instruction:
        fields.setdefault("name", f"{opcode}.c{self.computation.id}.{self._next_id % (1 << 32)}")
        fields.setdefault("id", self._next_id)
        self._next_id += 1
        operand_ids = [operand.id for operand in operands]
        self.instructions.append(
            Instruction(opcode=opcode, shape=shapes.to_proto(shape), operand_ids=operand_ids, **fields)
        )
        return self.instructions[-1]

    def constant(self, value: Value, shape: Shape | None = None, **fields: Any) -> Instruction:
        shape = shapes.shape_of(value) if shape is None else shape
        return self.add("constant", shape, literal=codec.to_proto(value, shape), **fields)

    def tuple(self, elements: Sequence[Instruction], **fields: Any) -> Instruction:
        return self.add("tuple", (*(shapes.from_proto(each.shape) for each in elements),), elements, **fields)

    def element(self, operand: Instruction, path: Iterable[int]) -> Instruction:
        for position in path:
            shape = shapes.from_proto(operand.shape.tuple_shapes[position])
            operand = self.add("get-tuple-element", shape, [operand], tuple_index=position)
        return operand

    def finish(self, result: Instruction) -> None:
        computation = self.computation
        computation.root_id = result.id
        del computation.instructions[:]
        computation.instructions.extend(self.instructions)
        declare_signature(self.proto, computation)


def declare_signature(proto: HloModuleProto, computation: Computation) -> None:
    inputs = parameters(computation)
    signature = ProgramShapeProto(
        parameters=[parameter.shape for parameter in inputs],
        parameter_names=[parameter.name for parameter in inputs],
        result=root(computation).shape,
    )
    computation.program_shape.CopyFrom(signature)
    if computation.id == proto.entry_computation_id:
        proto.host_program_shape.CopyFrom(signature)


def forget_aliases(proto: HloModuleProto) -> None:
    proto.ClearField("input_output_alias")
    proto.ClearField("buffer_donor")


def with_constants(module: Module, values: Mapping[str, Value]) -> Module:
    """The module with each named instruction, which has no operands, turned into a constant."""
    proto = copy_of(module)
    for computation in proto.computations:
        for each in computation.instructions:
            if each.name in values:
                literal = codec.to_proto(values[each.name], shapes.from_proto(each.shape))
                each.opcode = "constant"
                for name in _OF_A_CUSTOM_CALL:
                    each.ClearField(name)
                each.literal.CopyFrom(literal)
    return module.replace(proto=proto)


def drop_unused_computations(proto: HloModuleProto) -> None:
    used = {proto.entry_computation_id}
    for position in reversed(range(len(proto.computations))):
        computation = proto.computations[position]
        if computation.id in used:
            used.update(number for each in computation.instructions for number in each.called_computation_ids)
        else:
            if computation.id in proto.schedule.sequences:
                del proto.schedule.sequences[computation.id]
            del proto.computations[position]


def with_entry(module: Module, computation_id: int) -> Module:
    """The module that consists of one of its computations."""
    proto = copy_of(module)
    forget_aliases(proto)
    proto.entry_computation_id = computation_id
    proto.entry_computation_name = entry_of(proto).name
    entry_of(proto).is_fusion_computation = False
    declare_signature(proto, entry_of(proto))
    drop_unused_computations(proto)
    return module.replace(proto=proto, literals=None)
