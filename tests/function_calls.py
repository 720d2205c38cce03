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


# The others have the same name in CHLO.
_IN_STABLEHLO = {
    *("atan2", "divide", "exponential", "exponential-minus-one", "log", "log-plus-one", "logistic", "power"),
    *("rsqrt", "sign", "sine", "cosine", "sqrt", "tan", "tanh"),
}
_MLIR_TYPES = {"c64": "complex<f32>", "c128": "complex<f64>", "f8e4m3fn": "f8E4M3FN", "f8e5m2": "f8E5M2"}


def as_mlir(name, *operands):
    element = types.from_dtype(operands[0].dtype).name
    tensor = f"tensor<{len(operands[0])}x{_MLIR_TYPES.get(element, element)}>"
    op = f"stablehlo.{name.replace('-', '_')}" if name in _IN_STABLEHLO else f"chlo.{name}"
    names = [f"%x{number}" for number in range(len(operands))]
    return f"""func.func @main({", ".join(f"{each}: {tensor}" for each in names)}) -> {tensor} {{
      %y = "{op}"({", ".join(names)}) : ({", ".join([tensor] * len(names))}) -> {tensor}
      return %y : {tensor}
    }}"""


REAL_EXPANSIONS = [
    *("lgamma", "digamma", "polygamma", "zeta", "erf_inv", "erfc", "erf", "bessel_i1e"),
    *("atan", "asin", "acos", "asinh", "acosh", "atanh", "sinh", "cosh"),
]
COMPLEX_EXPANSIONS = [
    *sorted(_IN_STABLEHLO),
    "atan",
    "asin",
    "acos",
    "asinh",
    "acosh",
    "atanh",
    "sinh",
    "cosh",
    "square",
]


def ordinary_operands(name, element_name, count, seed=0):
    """Of everyday sizes, with some whole numbers, and some near 1 or -1."""
    generator, element = np.random.default_rng(seed), types.BY_NAME[element_name]
    signs, sizes = generator.choice([-1, 1], count), 10 ** generator.uniform(-2, 1.5, (2, count))
    if element.kind == "complex":
        operands = sizes * np.exp(1j * generator.uniform(-np.pi, np.pi, sizes.shape))
        operands = [operands[0], operands[1] / 5] if name in ("atan2", "divide", "power") else operands[:1]
    else:
        near_one = signs * (1 + generator.choice([-1, 1], count) * 10 ** generator.uniform(-6, -1, count))
        kinds = [
            sizes[0],
            generator.uniform(-6, 6, count),
            generator.uniform(-1, 1, count),
            np.rint(sizes[0]),
            near_one,
        ]
        x, order = np.choose(generator.integers(0, len(kinds), count), kinds), generator.integers(0, 5, count)
        operands = {"polygamma": [order, x], "zeta": [order + 2 + (x > 0) * generator.uniform(-0.9, 0, count), x]}.get(
            name, [x]
        )
    return [each.astype(element.compute).astype(element.dtype) for each in operands]
