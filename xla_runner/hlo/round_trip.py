"""A module as StableHLO, for the back ends that take nothing else: the user's own, or else its HLO converted."""

import re
from collections.abc import Sequence
from typing import Any

from xla_runner.hlo import curing, editing, flattening, normalising
from xla_runner.hlo.module import SOURCE_MARK, Module, source_line
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.worker import client, launch
from xla_runner.worker.launch import WorkerKind

_SHARDY = re.compile(rb"sdy\.")
_MHLO_OP = re.compile(rb'= "?mhlo\.')


def uses_shardy(module: Module) -> bool:
    if module.stablehlo:
        return bool(_SHARDY.search(module.stablehlo))
    return "xla.sdy.meshes" in module.proto.frontend_attributes.map or any(
        call.custom_call_target.startswith("xla.sdy.") for call in module.find("custom-call")
    )


def holds_chlo(module: Module) -> bool:
    """Whether its HLO has custom calls that stand for CHLO's ops, which only the reference knows."""
    return any(call.custom_call_target.startswith("chlo.") for call in module.find("custom-call"))


def prepared(module: Module) -> Module:
    """Changed so that it survives the conversion, in no way that affects what is computed."""
    module = module.replace(stablehlo=None)
    shardy = uses_shardy(module)
    if module.proto.input_output_alias.entries or module.proto.buffer_donor.entries:
        # The conversion flattens tuples, but not the aliases into them.
        module = flattening.flattened(module)
    proto = editing.copy_of(module)
    curing.cure(proto, module)
    for computation in proto.computations:
        for each in computation.instructions:
            if shardy:
                # A GSPMD sharding beside Shardy's own makes XLA switch Shardy off.
                each.ClearField("sharding")
            # Of the metadata, only the op's name comes through.
            if source := source_line(module, each):
                each.metadata.op_name = f"{each.metadata.op_name or each.name}{SOURCE_MARK}{source}"
    return module.replace(proto=proto)


def losses(module: Module, compiler: str = "XLA") -> list[str]:
    """A note on what the conversion drops that could matter to the compiler, if anything."""
    if module.stablehlo:
        return []
    declared = module.proto.host_program_shape
    signature = shapes.leaves(tuple(map(shapes.from_proto, (*declared.parameters, declared.result))))
    lost = ["the entry's layouts"] if any(leaf.order for leaf in signature) else []
    instructions = list(module.instructions())
    if any(each.backend_config and each.opcode not in ("custom-call", "fusion") for each in instructions):
        lost.append("backend configs")
    if any(each.control_predecessor_ids for each in instructions):
        lost.append("control dependencies")
    return [f"{compiler} was given this module as StableHLO, without {' or '.join(lost)}"] if lost else []


def program(module: Module, flat: bool = True) -> dict[str, Any]:
    """What the worker makes StableHLO of. With `flat` it takes and gives only arrays, as a runtime needs."""
    if module.stablehlo:
        return {"code": module.stablehlo, "is_hlo": False, "may_be_nested": flat and _may_be_nested(module)}
    if flat and flattening.has_dynamic_parameters(module):
        module = flattening.flattened(module)
    return {"code": prepared(module).proto.SerializeToString(), "is_hlo": True, "may_be_nested": False}


def _may_be_nested(module: Module) -> bool:
    assert module.stablehlo
    # In HLO several results look the same as one tuple of them.
    has_tuples = b"tuple<" in module.stablehlo or not all(
        isinstance(each, ArrayShape) for each in module.parameter_shapes
    )
    return has_tuples or flattening.has_dynamic_parameters(module)


def for_another_compiler(module: Module, flat: bool = False, version: Sequence[int] | None = None) -> bytes:
    """StableHLO and CHLO with no MHLO: text, or with `version` a portable artifact that is no newer."""
    given = program(module, flat)
    if module.stablehlo and not (version or given["may_be_nested"] or _MHLO_OP.search(module.stablehlo)):
        return module.stablehlo
    activity = "converting the module to StableHLO"
    counts = {"replicas": module.replicas, "partitions": module.partitions} if module.devices > 1 else {}
    return bytes(client.call("for_another_compiler", activity, **given, counts=counts, newest_readable=version))


def as_converted(module: Module, kind: WorkerKind = launch.DEFAULT, timeout: float = DEFAULT_TIMEOUT) -> Module:
    """The HLO that XLA makes of the module's StableHLO, with a flat signature. It is not verified."""
    converted = client.call("convert", "converting the module", kind, timeout, program=program(module))
    proto = HloModuleProto.FromString(converted)
    normalising.normalise(proto)
    return module.replace(proto=proto, literals=None)


def as_hlo(module: Module) -> Module:
    """HLO that XLA knows. Our reading of StableHLO is for the reference alone."""
    return as_converted(module) if module.stablehlo or holds_chlo(module) else module
