"""Making a proto mean the same to every XLA release, and finding how many devices it needs."""

import re

from xla_runner import limits
from xla_runner.errors import InputError
from xla_runner.hlo import groups, sharding
from xla_runner.hlo.module import Computation, Instruction, Module, by_id, shape_of
from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import ArrayShape
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.xla_data_pb2 import TOKEN
from xla_runner.worker.mlir_names import PYTHON_CALLBACK

_UNSTABLE_TOP_K = re.compile(r"\btopk\(.*\bis_stable\s*=\s*false")


def normalise(proto: HloModuleProto, text: str | None = None) -> None:
    """Spell, in place, what releases spell differently in every way that one of them reads. `text` is its source."""
    _assume_stable_top_k(proto, text)
    for computation in proto.computations:
        instructions = None
        for each in computation.instructions:
            opcode = each.opcode
            if opcode == "compare":
                if each.comparison_type == "TOTALORDER":
                    each.comparison_order = "TOTAL"
                elif each.comparison_order == "TOTAL" and each.operand_ids:
                    instructions = instructions or by_id(computation)
                    operand = instructions[each.operand_ids[0]].shape.element_type
                    if types.from_number(operand).is_inexact:
                        each.comparison_type = "TOTALORDER"
            elif opcode == "parameter" and "\\'" in each.metadata.op_name:
                # JAX escapes the names of its arguments once more than XLA's parser undoes.
                each.metadata.op_name = each.metadata.op_name.replace("\\'", "'")
            if each.HasField("backend_config_payload"):
                payload = each.backend_config_payload
                if payload.HasField("id") and not 0 <= payload.id < len(proto.payloads):
                    raise InputError(f"{each.name}: its backend config is missing")
                each.backend_config = proto.payloads[payload.id] if payload.HasField("id") else payload.value
                each.ClearField("backend_config_payload")


def _assume_stable_top_k(proto: HloModuleProto, text: str | None) -> None:
    """Top-k was always stable before XLA had a field for it."""
    instructions = [each for computation in proto.computations for each in computation.instructions]
    top_ks = [each for each in instructions if each.opcode == "topk"]
    if not top_ks or (text and _UNSTABLE_TOP_K.search(text)):
        return
    if not any(each.is_stable for each in top_ks) and not any(each.comparison_order for each in instructions):
        for each in top_ks:
            each.is_stable = True


def drop_prints(proto: HloModuleProto) -> None:
    """Take out, in place, the Python callbacks that give no array which anything uses, as jax.debug.print's."""
    for computation in proto.computations:
        for call in computation.instructions:
            if call.custom_call_target and PYTHON_CALLBACK.fullmatch(call.custom_call_target):
                _drop_if_unneeded(call, computation)


def _drop_if_unneeded(call: Instruction, computation: Computation) -> None:
    instructions, shape = by_id(computation), shape_of(call)
    tokens = [number for number in call.operand_ids if instructions[number].shape.element_type == TOKEN]
    is_used = call.id == computation.root_id or any(call.id in each.operand_ids for each in instructions.values())
    # An ordered print hands its token on.
    if shape == ArrayShape(types.TOKEN):
        stand_in = Instruction(opcode="after-all", shape=call.shape, operand_ids=tokens)
    elif shape == (ArrayShape(types.TOKEN),) * len(tokens):
        stand_in = Instruction(opcode="tuple", shape=call.shape, operand_ids=tokens)
    elif shape == () or not is_used:
        stand_in = Instruction(opcode="tuple", shape=shapes.to_proto(()))
    else:
        return
    stand_in.name, stand_in.id = call.name, call.id
    call.CopyFrom(stand_in)


def with_device_counts(module: Module, replicas: int | None, partitions: int | None) -> Module:
    """Counts that are not given are the least that the shardings and collectives need."""
    assignment = module.proto.device_assignment
    least_replicas, least_partitions, least_devices = (
        assignment.replica_count,
        assignment.computation_count,
        1,
    )
    try:
        for collective in module.find(*groups.COLLECTIVES):
            count = 1 + max(map(max, groups.listed_groups(collective)), default=0)
            if collective.use_global_device_ids:
                least_devices = max(least_devices, count)
            elif groups.lists_replicas(collective):
                least_replicas = max(least_replicas, count)
            else:
                least_partitions = max(least_partitions, count)
    except (ValueError, IndexError, ZeroDivisionError, MemoryError):
        raise InputError(f"{collective.name}: its replica groups are not valid") from None
    if not partitions:
        shardings = (each.sharding for each in module.instructions() if each.HasField("sharding"))
        meshes = module.proto.frontend_attributes.map.get("xla.sdy.meshes", "")
        partitions = max(least_partitions, sharding.shardy_device_count(meshes), *map(sharding.device_count, shardings))
        partitions = max(partitions, -(-least_devices // max(replicas or least_replicas, 1)))
    module = module.replace(replicas=replicas or max(least_replicas, 1), partitions=partitions)
    if module.devices > limits.MAX_DEVICES:
        raise InputError(f"the module needs {module.devices} devices; the limit is {limits.MAX_DEVICES}")
    return module
