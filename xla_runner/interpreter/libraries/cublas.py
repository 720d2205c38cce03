"""What XLA:GPU hands to cuBLAS and hipBLAS: alpha * a @ b + beta * c with an epilogue, and triangular solves."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import activations, configs
from xla_runner.interpreter.libraries.composing import Calculator, applied, results, workspace
from xla_runner.interpreter.libraries.configs import Operands, refuse
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.dot import dot
from xla_runner.interpreter.ops.movement import broadcast, pad, reshape
from xla_runner.literals.shapes import ArrayShape
from xla_runner.proto.xla_data_pb2 import DotDimensionNumbers, PrecisionConfig, RaggedDotDimensionNumbers

# Each name lists its steps. AUX also returns the value before the activation.
Epilogue = Enum(
    "Epilogue",
    ["DEFAULT", "BIAS", "RELU", "BIAS_RELU", "GELU", "GELU_AUX", "BIAS_GELU", "BIAS_GELU_AUX", "SILU", "BIAS_SILU"],
    start=0,
)
Transpose = Enum("Transpose", ["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"], start=0)

_ACTIVATIONS = {"RELU": activations.relu, "GELU": activations.approximate_gelu, "SILU": activations.silu}
# They choose a kernel, or repeat what the shapes and the target say.
_TUNING = (
    *("selected_algorithm", "autotune_workspace_size", "grad_x", "grad_y"),
    *("lhs_stride", "rhs_stride", "scale_mode"),
)


@dataclass
class Gemm:
    """XLA's GemmBackendConfig."""

    dot_dimension_numbers: DotDimensionNumbers = field(default_factory=DotDimensionNumbers)
    precision_config: PrecisionConfig = field(default_factory=PrecisionConfig)
    alpha_real: float = 0
    alpha_imag: float = 0
    beta: float = 0
    epilogue: Epilogue = Epilogue.DEFAULT
    damax_output: bool = False

    def has(self, step: str) -> bool:
        return step in self.epilogue.name.split("_")


@dataclass
class GroupedGemm:
    gemm_backend_config: dict[str, Any]
    ragged_dot_dimension_numbers: RaggedDotDimensionNumbers


@dataclass
class TriangularSolve:
    transpose_a: Transpose
    left_side: bool = False
    lower: bool = False
    unit_diagonal: bool = False


def _gemm_config(op: Op) -> Gemm:
    return configs.from_json(Gemm, op, "gemm_backend_config", _TUNING)


def _along_minor_axis(b: Lowering, bias: Val, output: ArrayShape) -> Val:
    """cuBLAS adds its bias along the axis that is contiguous in memory."""
    if bias.dims in ((), (1,)):
        return reshape(b, bias, ())
    axis = [axis for axis in output.order or range(len(output.dims)) if output.dims[axis] > 1][-1]
    # XLA pads a product's columns but not always its bias, and then slices those columns off again.
    missing = output.dims[axis] - bias.dims[0]
    require(len(bias.dims) == 1 and missing >= 0, "its bias does not fit its result")
    padded = pad(b, b.dense(bias), b.scalar(bias.type, 0).var, [(0, missing, 0)])
    return broadcast(b, Val(bias.type, padded.shape, padded), output.dims, [axis])


def _with_epilogue(b: Lowering, op: Op, config: Gemm, product: Val, addend: Val | None, bias: Val | None) -> list[Val]:
    """The result before it is stored, and the auxiliary one if there is any."""
    calculate = Calculator(b, product.type)
    alpha = complex(config.alpha_real, config.alpha_imag) if product.type.kind == "complex" else config.alpha_real
    refuse(op, product.type.is_integer and (config.alpha_real % 1 or config.beta % 1), "fractions of integers")
    result = calculate.scaled(product, alpha)
    if addend:
        require(addend.dims == result.dims, "its matrix bias does not fit its result")
        result = calculate("add", result, calculate.scaled(addend, config.beta))
    if bias:
        result = calculate("add", result, _along_minor_axis(b, bias, op.leaves[0]))
    auxiliary = [result] if config.has("AUX") else []
    for name, activation in _ACTIVATIONS.items():
        if config.has(name):
            result = activation(calculate, result)
    return [result, *auxiliary]


def _finished(b: Lowering, op: Op, config: Gemm, product: Val, operands: Operands) -> Tree:
    refuse(op, config.damax_output, "damax_output")
    addend, bias = operands.take_if(config.beta, "matrix bias"), operands.take_if(config.has("BIAS"), "bias")
    operands.finish()
    return results(b, op, _with_epilogue(b, op, config, product, addend, bias))


def _accumulator(b: Lowering, op: Op) -> ArrayShape:
    return ArrayShape(Calculator(b, op.leaves[0].type).type)


@target("__cublas$gemm", "__cublas$lt$matmul", scratch=workspace)
def _gemm(b: Lowering, op: Op, lhs: Val, rhs: Val, *others: Val) -> Tree:
    config = _gemm_config(op)
    product = dot(b, _accumulator(b, op).type, lhs, rhs, config.dot_dimension_numbers, config.precision_config)
    return _finished(b, op, config, product, Operands(op, others))


@target("__cublas$lt$matmul$f8", scratch=workspace)
def _fp8_gemm(b: Lowering, op: Op, lhs: Val, rhs: Val, *others: Val) -> Tree:
    config, operands, output = _gemm_config(op), Operands(op, others), op.leaves[0].type
    calculate = Calculator(b, output)
    product = dot(b, calculate.type, lhs, rhs, config.dot_dimension_numbers, config.precision_config)
    addend = operands.take_if(config.beta, "matrix bias")
    for side in ("left", "right"):
        product = calculate("multiply", product, reshape(b, operands.take(f"{side} scale"), ()))
    output_scale = None
    if len(operands.remaining) == 2 + config.has("BIAS"):
        # Older versions of XLA always pass two more scales. The first is for a matrix bias in fp8, which has none.
        operands.take("scale of the matrix bias")
        output_scale = operands.take("output scale")
    bias = operands.take_if(config.has("BIAS"), "bias")
    is_quantised = output.bits == 8
    output_scale = output_scale or operands.take_if(is_quantised and operands.remaining, "output scale")
    operands.finish()
    refuse(op, config.has("AUX"), f"epilogue = {config.epilogue.name}")
    [result] = _with_epilogue(b, op, config, product, addend, bias)
    largest = [calculate.largest_magnitude(result)] if config.damax_output else []
    if output_scale and is_quantised:
        result = calculate("multiply", result, reshape(b, output_scale, ()))
    return results(b, op, [calculate.saturated(result, output), *largest])


@target("__cublas$lt$matmul$mx", scratch=workspace)
def _block_scaled_gemm(b: Lowering, op: Op, lhs: Val, rhs: Val, lhs_scale: Val, rhs_scale: Val) -> Tree:
    config = _gemm_config(op)
    fields = {"dot_dimension_numbers": config.dot_dimension_numbers, "precision_config": config.precision_config}
    product = applied(b, "scaled-dot", _accumulator(b, op), [lhs, rhs, lhs_scale, rhs_scale], **fields)
    return _finished(b, op, config, product, Operands(op, []))


@target("__cublas$lt$groupedMatmul", scratch=workspace)
def _grouped_gemm(b: Lowering, op: Op, lhs: Val, rhs: Val, sizes: Val, *others: Val) -> Tree:
    grouped = configs.from_json(GroupedGemm, op, "grouped_gemm_backend_config")
    config = configs.from_fields(Gemm, op, grouped.gemm_backend_config, _TUNING)
    product = applied(
        b,
        "ragged-dot",
        _accumulator(b, op),
        [lhs, rhs, sizes],
        ragged_dot_dimension_numbers=grouped.ragged_dot_dimension_numbers,
        precision_config=config.precision_config,
    )
    return _finished(b, op, config, product, Operands(op, others))


@target("__cublas$triangularSolve", scratch=workspace)
def _triangular_solve(b: Lowering, op: Op, a: Val, rhs: Val) -> Tree:
    config = configs.from_json(TriangularSolve, op)
    options = {**vars(config), "transpose_a": config.transpose_a.value}
    return results(b, op, [applied(b, "triangular-solve", op.leaves[0], [a, rhs], triangular_solve_options=options)])
