"""Giving a module the signature that PJRT can call: flat arrays of static size."""

from typing import Any

import numpy as np

from xla_runner.hlo import editing
from xla_runner.hlo.module import Instruction, Module, parameters, shape_of
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Dims, Shape, Value
from xla_runner.literals.types import S32, Array
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.xla_data_pb2 import OpSharding


def has_dynamic_parameters(module: Module) -> bool:
    return any(leaf.dynamic for leaf in shapes.leaves(module.parameter_shapes))


def flat_arguments(arguments: tuple[Value, ...], leaves: list[ArrayShape], physical: bool) -> list[Array]:
    """What a flattened module takes: a dynamic array is padded, and followed by its dynamic sizes."""
    arrays = []
    for array, leaf in zip(shapes.leaves(arguments), leaves, strict=True):
        stored = np.zeros(0, bool) if array is None else shapes.pad_to(array, leaf.dims)
        # Without the compiler's passes nothing converts a parameter to its declared layout.
        arrays.append(shapes.to_physical(stored, leaf).reshape(leaf.dims) if physical and leaf.order else stored)
        arrays += [np.array(array.shape[axis], np.int32) for axis in leaf.dynamic]
    return arrays


def flattened(module: Module) -> Module:
    """The same computation, with the instructions added that pack its parameters and unpack its result."""
    result_shape = module.result_shape
    flat_result = isinstance(result_shape, ArrayShape) or (
        len(result_shape) != 1 and all(isinstance(each, ArrayShape) for each in result_shape)
    )
    if flat_result and all(isinstance(each, ArrayShape) and not each.dynamic for each in module.parameter_shapes):
        return module
    proto = editing.copy_of(module)
    entry = editing.Editor(proto, editing.entry_of(proto))
    numbers: dict[tuple[int, Dims], int] = {}
    count = 0

    def parameter(shape: Shape) -> Instruction:
        nonlocal count
        count += 1
        return entry.add("parameter", shape, parameter_number=count - 1)

    def packed(shape: Shape, original: int, path: Dims) -> Instruction:
        if not isinstance(shape, ArrayShape):
            return entry.tuple([packed(each, original, (*path, at)) for at, each in enumerate(shape)])
        numbers[original, path] = count
        array = parameter(shape._replace(dynamic=()))
        for done, axis in enumerate(shape.dynamic, 1):
            operands = [array, parameter(ArrayShape(S32))]
            array = entry.add(
                "set-dimension-size",
                shape._replace(dynamic=shape.dynamic[:done]),
                operands,
                dimensions=[axis],
            )
        return array

    replaced = {each.id: packed(shape_of(each), each.parameter_number, ()).id for each in parameters(module.entry)}
    made = {each.parameter_number: each for each in entry.instructions if each.opcode == "parameter"}
    for original in parameters(module.entry):
        for position, (path, _) in enumerate(shapes.leaf_paths(shape_of(original))):
            _annotate_like(made[numbers[original.parameter_number, path]], original, path, position)
    prologue = [each.id for each in entry.instructions]
    for instruction in module.entry.instructions:
        if instruction.id not in replaced:
            kept = entry.keep(instruction)
            for ids in (kept.operand_ids, kept.control_predecessor_ids):
                ids[:] = [replaced.get(number, number) for number in ids]
    body_length = len(entry.instructions)
    root_id = replaced.get(module.entry.root_id, module.entry.root_id)
    result = next(each for each in entry.instructions if each.id == root_id)
    paths = [path for path, _ in shapes.leaf_paths(result_shape)]
    if not flat_result:
        leaves = [entry.element(result, path) for path in paths]
        whole, result = result, leaves[0] if len(leaves) == 1 else entry.tuple(leaves)
        if whole.HasField("sharding") and leaves:
            # A tuple's sharding lists its leaves, however they nest.
            result.sharding.CopyFrom(whole.sharding if len(leaves) > 1 else _leaf_sharding(whole, 0))
    if module.entry.id in proto.schedule.sequences:
        order = proto.schedule.sequences[module.entry.id].instruction_ids
        epilogue = [each.id for each in entry.instructions[body_length:]]
        order[:] = [*prologue, *(number for number in order if number not in replaced), *epilogue]
    entry.finish(result)
    _renumber_aliases(proto, numbers, paths)
    if has_dynamic_parameters(module):
        editing.forget_aliases(proto)
    return module.replace(proto=proto)


def _leaf_sharding(instruction: Instruction, position: int) -> OpSharding:
    return (
        instruction.sharding.tuple_shardings[position] if instruction.sharding.tuple_shardings else instruction.sharding
    )


def _annotate_like(parameter: Instruction, original: Instruction, path: Dims, position: int) -> None:
    """Give the parameter for one leaf of `original` its whole layout, tiles included, and its sharding."""
    declared = original.shape
    for step in path:
        declared = declared.tuple_shapes[step]
    if declared.HasField("layout"):
        parameter.shape.layout.CopyFrom(declared.layout)
    if original.HasField("sharding"):
        parameter.sharding.CopyFrom(_leaf_sharding(original, position))
    if not path:
        parameter.frontend_attributes.CopyFrom(original.frontend_attributes)


def _renumber_aliases(proto: HloModuleProto, numbers: dict[tuple[int, Dims], int], outputs: list[Dims]) -> None:
    for alias in proto.input_output_alias.entries:
        alias.output_shape_index[:] = [outputs.index(tuple(alias.output_shape_index))] if len(outputs) > 1 else []
    donors: list[Any] = [*proto.input_output_alias.entries, *proto.buffer_donor.entries]
    for donor in donors:
        donor.parameter_number = numbers[donor.parameter_number, tuple(donor.parameter_shape_index)]
        del donor.parameter_shape_index[:]


def stub_for(module: Module) -> HloModuleProto:
    """A module with the same flat signature, which the compiler's passes leave nothing to do on."""
    proto = HloModuleProto(name=module.proto.name, input_output_alias=module.proto.input_output_alias)
    entry = editing.Editor.new_entry(proto, "stub")
    for number, shape in enumerate(module.parameter_shapes):
        entry.add("parameter", shapes.row_major(shape), parameter_number=number)
    entry.finish(entry.add("custom-call", shapes.row_major(module.result_shape), custom_call_target="stub"))
    return proto
