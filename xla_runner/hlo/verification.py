"""Checking a module before anything runs it. XLA's parser checks no shapes."""

import re

import numpy as np

from xla_runner import limits
from xla_runner.errors import CrashError, InputError, RunnerError
from xla_runner.hlo import editing
from xla_runner.hlo.module import Module, parameters, shape_of
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.worker import client
from xla_runner.worker.launch import WorkerKind

_PREAMBLE = re.compile(r"^(?:during context \[.*?\]: |RET_CHECK failure \(\S+\) |[A-Z_]{5,}: )+")


def check_structure(proto: HloModuleProto) -> None:
    """Refuse what no walk over the module could survive: dangling references, cycles, huge arrays."""
    depths: dict[int, int] = {}
    expanded: dict[int, int] = {}
    for computation in proto.computations:
        defined: set[int] = set()
        depth, size = 0, len(computation.instructions)
        for instruction in computation.instructions:
            if instruction.id in defined or not defined.issuperset(instruction.operand_ids):
                raise InputError(f"{instruction.name}: its id is taken, or an operand is not defined before it")
            defined.add(instruction.id)
            for number in instruction.called_computation_ids:
                if number not in depths:
                    raise InputError(f"{instruction.name}: it calls a computation that is not defined before it")
                depth, size = max(depth, depths[number] + 1), size + expanded[number]
        if computation.root_id not in defined or computation.id in depths:
            raise InputError(f"computation {computation.name} has no root, or its id is taken")
        numbers = [parameter.parameter_number for parameter in parameters(computation)]
        if numbers != list(range(len(numbers))):
            raise InputError(f"the parameters of {computation.name} are not numbered 0, 1, 2, ...")
        if depth > limits.MAX_CALL_DEPTH:
            raise InputError(f"computations are nested more than {limits.MAX_CALL_DEPTH} deep")
        if size > limits.MAX_INSTRUCTIONS:
            raise InputError(f"it has over {limits.MAX_INSTRUCTIONS:,} instructions once its calls are expanded")
        depths[computation.id], expanded[computation.id] = depth, size
    if proto.entry_computation_id not in depths:
        raise InputError("the module has no entry computation")


def verify(module: Module) -> Module:
    """Run XLA's verifier. The result is the module, with a note if the verifier crashed."""
    try:
        client.call(
            "verify",
            "verifying the module",
            WorkerKind(devices=module.devices),
            module=_behind_unused_call(module).SerializeToString(),
            replicas=module.replicas,
            partitions=module.partitions,
        )
    except CrashError as crash:
        return module.replace(notes=(*module.notes, f"{crash}, so only the reference checked its shapes"))
    except RunnerError as error:
        if type(error) is not RunnerError or "is not supported: its private API" in str(error):
            raise
        raise InputError(f"invalid module: {_PREAMBLE.sub('', str(error))}") from None
    return module


def _behind_unused_call(module: Module) -> HloModuleProto:
    """The verifier sees all of this module, and the compiler drops all of it right afterwards."""
    proto = editing.copy_of(module)
    editing.forget_aliases(proto)
    proto.ClearField("schedule")
    entry = editing.Editor.new_entry(proto, "verification.entry")
    operands = [
        entry.add("custom-call", shape_of(parameter), custom_call_target="argument")
        for parameter in parameters(module.entry)
    ]
    entry.add("call", module.result_shape, operands, called_computation_ids=[module.entry.id])
    entry.finish(entry.constant(np.zeros((), np.float32)))
    return proto
