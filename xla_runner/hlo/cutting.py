"""Some instructions of one computation, cut out as a module of their own."""

from collections.abc import Iterable, Sequence

from xla_runner.hlo import editing
from xla_runner.hlo.module import Computation, Instruction, Module, source_line
from xla_runner.proto.hlo_pb2 import HloModuleProto

# These speak of the place in the whole module, and say nothing of what an instruction computes.
_OF_THE_WHOLE = ("control_predecessor_ids", "original_value", "sharding")


def callees(module: Module, instructions: Iterable[Instruction]) -> list[Computation]:
    """Every computation that they call, at any depth, callees first."""
    found: dict[int, Computation] = {}

    def visit(callers: Iterable[Instruction]) -> None:
        for number in (number for each in callers for number in each.called_computation_ids):
            if number not in found:
                visit(module.computations[number].instructions)
                found[number] = module.computations[number]

    visit(instructions)
    return list(found.values())


def cut(
    module: Module,
    computation: Computation,
    inputs: Sequence[Instruction],
    members: Sequence[Instruction],
    outputs: Sequence[Instruction],
) -> Module:
    """`inputs` become the parameters. `members` come after their operands, and several `outputs` form a tuple.

    Every instruction keeps its name. The work is in proportion to the piece, however large the module is.
    """
    proto = HloModuleProto(name=module.proto.name, frontend_attributes=module.proto.frontend_attributes)
    proto.computations.extend(callees(module, members))
    proto.entry_computation_id, proto.entry_computation_name = computation.id, computation.name
    editor = editing.Editor(proto, proto.computations.add(id=computation.id, name=computation.name))
    for number, each in enumerate(inputs):
        editor.keep(Instruction(opcode="parameter", name=each.name, id=each.id, shape=each.shape))
        editor.instructions[-1].parameter_number = number
    for each in members:
        kept = editor.keep(each)
        for name in _OF_THE_WHOLE:
            kept.ClearField(name)
    unused_id = max(each.id for each in editor.instructions) + 1
    editor.finish(outputs[0] if len(outputs) == 1 else editor.tuple(outputs, id=unused_id, name="piece_results"))
    _inline_source_lines(proto, module)
    if module.is_optimized:
        _schedule(proto, module)
    return Module(proto, module.name, replicas=module.replicas, partitions=module.partitions)


def _inline_source_lines(proto: HloModuleProto, whole: Module) -> None:
    """The table of stack frames may be far larger than the piece."""
    for computation in proto.computations:
        for each in computation.instructions:
            if each.metadata.stack_frame_id:
                file, _, line = source_line(whole, each).rpartition(":")
                each.metadata.stack_frame_id = 0
                if line.isdecimal():
                    each.metadata.source_file, each.metadata.source_line = file, int(line)


def _schedule(proto: HloModuleProto, whole: Module) -> None:
    """A schedule is what marks a module as optimised. Fusions have none."""
    fused = {
        number
        for computation in proto.computations
        for each in computation.instructions
        if each.opcode == "fusion"
        for number in each.called_computation_ids
    }
    for computation in proto.computations:
        order = [each.id for each in computation.instructions]
        if computation.id != proto.entry_computation_id and computation.id in whole.proto.schedule.sequences:
            order = list(whole.proto.schedule.sequences[computation.id].instruction_ids)
        if computation.id not in fused:
            proto.schedule.sequences[computation.id].instruction_ids[:] = order
