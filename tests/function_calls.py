"""One elementwise function as a module: an opcode, or one of CHLO's."""

import numpy as np

from xla_runner.hlo.module import Module
from xla_runner.interpreter.ops.special import FUNCTIONS
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes, types
from xla_runner.proto.hlo_pb2 import HloModuleProto

CHLO_ONLY = {*FUNCTIONS, "square"}


def as_module(name, *operands):
    """It is built without XLA, which refuses some of these on complex numbers, or does not know them yet."""
    proto = HloModuleProto(name=name)
    computation = proto.computations.add(name="main", root_id=len(operands))
    for number, operand in enumerate(operands):
        declared = shapes.to_proto(shapes.shape_of(operand))
        computation.instructions.add(
            name=f"x{number}", id=number, opcode="parameter", parameter_number=number, shape=declared
        )
    element = types.from_dtype(operands[0].dtype)
    result = shapes.ArrayShape(element.component if name == "abs" else element, operands[0].shape)
    kind = {"opcode": "custom-call", "custom_call_target": f"chlo.{name}"} if name in CHLO_ONLY else {"opcode": name}
    computation.instructions.add(
        name="y", id=len(operands), operand_ids=range(len(operands)), shape=shapes.to_proto(result), **kind
    )
    return Module(proto, name)


def on_reference(name, *operands):
    operands = list(map(np.asarray, operands))
    return Program(as_module(name, *operands)).run([operands])[0]
