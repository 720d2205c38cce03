"""What every op that adds many terms shares: exact integer products, and the freedom to reorder."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xla_runner.interpreter.builder import Builder
from xla_runner.interpreter.graph import Kernel, Val
from xla_runner.interpreter.lowering import Op
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.literals.types import F32, DType, ElementType
from xla_runner.proto.xla_data_pb2 import PrecisionConfig

# The precision to which an explicit algorithm lets a back end round operands.
_OPERAND_EPS = {
    PrecisionConfig.ALG_DOT_F16_F16_F16: 2.0**-9,
    PrecisionConfig.ALG_DOT_F16_F16_F32: 2.0**-10,
    PrecisionConfig.ALG_DOT_BF16_BF16_BF16: 2.0**-6,
    PrecisionConfig.ALG_DOT_BF16_BF16_F32: 2.0**-7,
    PrecisionConfig.ALG_DOT_BF16_BF16_F32_X3: 2.0**-15,
    PrecisionConfig.ALG_DOT_TF32_TF32_F32: 2.0**-10,
    PrecisionConfig.ALG_DOT_TF32_TF32_F32_X3: 2.0**-21,
    PrecisionConfig.ALG_DOT_F32_F32_F32: 2.0**-23,
}


def reorderable(b: Builder, kernel: Kernel, accumulator: ElementType, terms: int, operand_eps: float = 0.0) -> Kernel:
    """`kernel`, a sum of `terms` terms, with noise for their order where that is asked for."""
    if b.numerics.noise is None or not accumulator.is_inexact or not terms:
        return kernel
    return b.numerics.noise.summation(kernel, terms, accumulator.eps, operand_eps)


def product_operands(b: Builder, op: Op, operands: Sequence[Val]) -> tuple[list[Val], DType]:
    """The operands of a dot or a convolution, and the type in which to multiply them."""
    dtype = b.numerics.compute(op.type)
    if not op.type.is_inexact:
        return [convert(b, each, op.type) if each.type.is_inexact else each for each in operands], dtype
    for each in operands:
        if each.type.is_inexact:
            dtype = np.promote_types(dtype, b.numerics.compute(each.type))
    return list(operands), dtype


def product_kernel(b: Builder, op: Op, operands: Sequence[Val], dtype: DType, terms: int) -> Callable[[Kernel], Kernel]:
    """Adapts a bilinear kernel for floats to `dtype`, and to the noise that is asked for."""
    if dtype.kind in "biu":
        return lambda kernel: _on_integers(kernel, terms, dtype)
    noise, config = b.numerics.noise, op.proto.precision_config
    operand_eps = _OPERAND_EPS.get(config.algorithm, 0.0)
    if noise and not config.algorithm and PrecisionConfig.HIGHEST not in config.operand_precision:
        operand_eps = noise.dot_operand_eps * any(each.type.component is F32 for each in operands)
    if op.type.bits < 32 and not operand_eps:
        # Rounding to so few bits dwarfs what the order of an f32 sum can change.
        return lambda kernel: kernel
    return lambda kernel: reorderable(b, kernel, op.type if op.type.bits >= 32 else F32, terms, operand_eps)


def _on_integers(kernel: Kernel, terms: int, dtype: DType) -> Kernel:
    """numpy multiplies integer matrices without BLAS, so they go through floats that hold them exactly."""
    limb_bits = (53 - terms.bit_length()) // 2
    width = 8 * dtype.itemsize

    def limbs(array: Any) -> list[Any]:
        bits = array.view(f"u{dtype.itemsize}").astype(np.uint64)
        return [(bits >> shift & (1 << limb_bits) - 1).astype(np.float64) for shift in range(0, width, limb_bits)]

    def exact(lhs: Any, rhs: Any) -> Any:
        bound = terms
        for array in (lhs, rhs):
            bound *= max(int(array.max(initial=0)), -int(array.min(initial=0)), 1)
        if bound <= 1 << 53:
            floats = np.float32 if bound <= 1 << 24 else np.float64
            return kernel(lhs.astype(floats), rhs.astype(floats)).astype(np.int64).astype(dtype)
        total: Any = 0
        right_limbs = limbs(rhs)
        for position, left in enumerate(limbs(lhs)):
            for offset, right in enumerate(right_limbs[: len(right_limbs) - position]):
                total = total + (kernel(left, right).astype(np.uint64) << (position + offset) * limb_bits)
        return total.astype(dtype)

    return exact
