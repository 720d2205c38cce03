"""Products of floats that share a scale in each block of a row, as MXFP8 and NVFP4 do."""

from dataclasses import dataclass

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import configs
from xla_runner.interpreter.libraries.composing import (
    Calculator,
    matrix_product,
    results,
    stretched,
    swapped,
    transposed,
    workspace,
)
from xla_runner.interpreter.libraries.configs import Operands
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.movement import reshape, sliced
from xla_runner.literals.types import ElementType

# cuDNN takes scales in tiles of 4 x 32 rows and 4 columns, with the factor of 32 first.
_TILE_GROUPS, _TILE_ROWS, _TILE_COLUMNS = 4, 32, 4
_CUDNN_BLOCK_SIZES = {"f8e8m0fnu": 32, "f8e4m3fn": 16}


@dataclass
class BlockScaledDot:
    # Without it, the scales cover each row exactly.
    block_size: int = 0


def _config(op: Op) -> BlockScaledDot:
    # JAX adds a section that repeats what the shapes say, and that XLA does not read.
    return configs.from_json(BlockScaledDot, op, "block_scaled_dot_backend_config", ["scaled_dot_backend_config"])


def _repeated(b: Lowering, scales: Val, block_size: int) -> Val:
    blocks = stretched(b, reshape(b, scales, (*scales.dims, 1)), (*scales.dims, block_size))
    return reshape(b, blocks, (*scales.dims[:-1], scales.dims[-1] * block_size))


def _block_size(x: Val, blocks: int) -> int:
    require(blocks and x.dims[-1] % blocks == 0, "its scales do not divide its rows into blocks")
    return x.dims[-1] // blocks


def _dequantised(b: Lowering, x: Val, scales: Val, element: ElementType, block_size: int = 0) -> Val:
    """Scales beyond the operand are padding."""
    calculate = Calculator(b, element)
    factors = _repeated(b, convert(b, scales, calculate.type), block_size or _block_size(x, scales.dims[-1]))
    factors = sliced(b, factors, [slice(size) for size in x.dims])
    require(factors.dims == x.dims, "its scales do not cover its operand")
    return convert(b, calculate("multiply", x, factors), element)


def _product(b: Lowering, op: Op, lhs: Val, rhs: Val, operands: Operands) -> Tree:
    calculate = Calculator(b, op.leaves[0].type)
    product = matrix_product(b, calculate.type, lhs, swapped(b, rhs))
    if operands.remaining:
        product = calculate("multiply", product, reshape(b, operands.take("global scale"), ()))
    operands.finish()
    return results(b, op, [product])


@target("__op$dequantize")
def _dequantise(b: Lowering, op: Op, x: Val, scales: Val) -> Val:
    return _dequantised(b, x, scales, op.type)


@target("__op$quantize")
def _quantise(b: Lowering, op: Op, x: Val) -> Tree:
    quantised, scales = op.leaves
    calculate, block_size = Calculator(b, x.type), _block_size(x, scales.dims[-1])
    blocks = reshape(b, x, (*scales.dims, block_size))
    largest = calculate.reduced("maximum", calculate("maximum", blocks, calculate("negate", blocks)), [-1])
    largest_power_of_two = 2.0 ** (int(quantised.type.finfo.maxexp) - 1)
    factors = convert(b, calculate("divide", largest, largest_power_of_two), scales.type)
    values = convert(b, calculate("divide", blocks, factors), x.type)
    return results(b, op, [reshape(b, values, x.dims), reshape(b, factors, scales.dims)])


@target("__op$block_scaled_dot")
def _block_scaled_dot(b: Lowering, op: Op, lhs: Val, rhs: Val, lhs_scales: Val, *others: Val) -> Tree:
    block_size = _config(op).block_size
    operands = Operands(op, others)
    if others:
        rhs = _dequantised(b, rhs, operands.take("right scales"), op.type, block_size)
    return _product(b, op, _dequantised(b, lhs, lhs_scales, op.type, block_size), rhs, operands)


def _untiled(b: Lowering, scales: Val) -> Val:
    *batch, rows, columns = scales.dims
    tiles_down, tiles_across = rows // (_TILE_GROUPS * _TILE_ROWS), columns // _TILE_COLUMNS
    tiled = (batch[0] if batch else 1, tiles_down, tiles_across, _TILE_ROWS, _TILE_GROUPS, _TILE_COLUMNS)
    return reshape(b, transposed(b, reshape(b, scales, tiled), [0, 1, 4, 3, 2, 5]), scales.dims)


@target("__cudnn$blockScaledDot", scratch=workspace)
def _cudnn_dot(b: Lowering, op: Op, lhs: Val, rhs: Val, lhs_scales: Val, rhs_scales: Val, *others: Val) -> Tree:
    _config(op)
    configs.refuse(op, lhs_scales.type.name not in _CUDNN_BLOCK_SIZES, f"scales in {lhs_scales.type}")
    wide, block_size = Calculator(b, op.leaves[0].type).type, _CUDNN_BLOCK_SIZES[lhs_scales.type.name]
    lhs = _dequantised(b, lhs, _untiled(b, lhs_scales), wide, block_size)
    rhs = _dequantised(b, rhs, _untiled(b, rhs_scales), wide, block_size)
    return _product(b, op, lhs, rhs, Operands(op, others))
