"""The matrix products that XLA:GPU hands to cuBLAS: alpha * a @ b + beta * c, then an epilogue."""

import json
import math
from typing import Any

import numpy as np

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops import scalar_math
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.dot import dot
from xla_runner.interpreter.ops.elementwise import arithmetic
from xla_runner.interpreter.ops.movement import broadcast, reshape
from xla_runner.literals import shapes, types
from xla_runner.proto.xla_data_pb2 import DotDimensionNumbers, PrecisionConfig
from xla_runner.rounding.behaviour import Accuracy


def _gelu(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


_ACTIVATIONS = {"RELU": scalar_math.rectify, "GELU": _gelu, "SILU": lambda x: x * scalar_math.logistic(x)}


@target("__cublas$gemm", "__cublas$lt$matmul", "__cublas$lt$matmul$f8")
def _gemm(b: Lowering, op: Op, lhs: Val, rhs: Val, *others: Val) -> Tree:
    config = json.loads(op.proto.backend_config)
    config = config.get("gemm_backend_config", config)
    numbers = DotDimensionNumbers(**{name: map(int, axes) for name, axes in config["dot_dimension_numbers"].items()})
    epilogue, beta = config.get("epilogue", "DEFAULT").split("_"), float(config.get("beta", 0))
    output, rest = op.leaves[0], list(others)
    wide = types.from_dtype(output.type.compute)

    def combine(opcode: str, x: Val, y: Val) -> Val:
        return arithmetic(b, opcode, x, convert(b, y if y.dims == x.dims else reshape(b, y, ()), wide))

    result = dot(b, wide, lhs, rhs, numbers, PrecisionConfig(**config.get("precision_config", {})))
    alpha = float(config.get("alpha_real", 0)) + (
        1j * float(config.get("alpha_imag", 0)) if wide.kind == "complex" else 0
    )
    result = combine("multiply", result, b.scalar(wide, alpha))
    addend = rest.pop(0) if beta else None
    scaled = op.proto.custom_call_target.endswith("$f8")
    for _ in range(2 * scaled):
        result = combine("multiply", result, rest.pop(0))
    if addend:
        result = combine("add", result, combine("multiply", convert(b, addend, wide), b.scalar(wide, beta)))
    if "BIAS" in epilogue:
        minor = (output.order or range(len(output.dims)))[-1]
        result = combine("add", result, broadcast(b, rest.pop(0), result.dims, [minor]))
    auxiliary = [convert(b, result, output.type)] if "AUX" in epilogue else []
    for name in _ACTIVATIONS.keys() & epilogue:
        activated = b.elementwise(_ACTIVATIONS[name], [result.var], result.var.dtype)
        result = b.rounded(wide, result.dims, activated, Accuracy.APPROXIMATE)
    require(not rest and not config.get("damax_output"), "scaling of the output is not supported")
    results = [convert(b, result, output.type), *auxiliary]
    # What follows is scratch space.
    results += [b.zeros(leaf) for leaf in op.leaves[len(results) :]]
    return shapes.unflatten(op.shape, results)
