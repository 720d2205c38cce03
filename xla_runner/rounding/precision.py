"""The precision that a product declares, or that its hardware gives it by default."""

from collections.abc import Sequence
from enum import Flag, auto
from typing import NamedTuple

from xla_runner.literals.types import F32, ElementType
from xla_runner.proto.xla_data_pb2 import PrecisionConfig

# Bits of mantissa. Three passes keep twice the digits of one, less the product of the two low halves.
_TF32, _F16, _BF16, _SINGLE = 10, 10, 7, 23
_TF32_IN_3_PASSES, _BF16_IN_3_PASSES, _BF16_IN_6_PASSES, _FP8_IN_3_PASSES = 20, 14, 22, 6
# Hopper's tensor cores keep 14 significant bits while they add fp8 products.
_FAST_FP8_ACCUMULATOR = 13


class Hardware(Flag):
    """Whose defaults apply. A check between two kinds allows both."""

    CPU = 0
    GPU = auto()
    TPU = auto()
    # Its CPU kernels accumulate a product in the type of the result, however narrow.
    IREE = auto()


class Precision(NamedTuple):
    """In bits of mantissa."""

    # What the operands are cut to, if they are.
    operands: int | None
    accumulator: int
    # The accumulator drops bits where it should round them.
    truncates: bool = False
    # The type to which each term is rounded before it is added, if that is narrower.
    terms: ElementType | None = None


_ALGORITHMS = {
    PrecisionConfig.ALG_DOT_ANY_F8_ANY_F8_F32_FAST_ACCUM: Precision(None, _FAST_FP8_ACCUMULATOR, truncates=True),
    PrecisionConfig.ALG_DOT_F16_F16_F16: Precision(_F16, _F16),
    PrecisionConfig.ALG_DOT_F16_F16_F32: Precision(_F16, _SINGLE),
    PrecisionConfig.ALG_DOT_BF16_BF16_BF16: Precision(_BF16, _BF16),
    PrecisionConfig.ALG_DOT_BF16_BF16_F32: Precision(_BF16, _SINGLE),
    PrecisionConfig.ALG_DOT_BF16_BF16_F32_X3: Precision(_BF16_IN_3_PASSES, _SINGLE),
    PrecisionConfig.ALG_DOT_BF16_BF16_F32_X6: Precision(_BF16_IN_6_PASSES, _SINGLE),
    PrecisionConfig.ALG_DOT_BF16_BF16_F32_X9: Precision(_SINGLE, _SINGLE),
    PrecisionConfig.ALG_DOT_BF16_BF16_FP8X3: Precision(_FP8_IN_3_PASSES, _SINGLE),
    PrecisionConfig.ALG_DOT_BF16_BF16_FP8X4: Precision(_BF16, _SINGLE),
    PrecisionConfig.ALG_DOT_TF32_TF32_F32: Precision(_TF32, _SINGLE),
    PrecisionConfig.ALG_DOT_TF32_TF32_F32_X3: Precision(_TF32_IN_3_PASSES, _SINGLE),
    PrecisionConfig.ALG_DOT_F32_F32_F32: Precision(_SINGLE, _SINGLE),
}
_TPU_PASSES = {
    PrecisionConfig.DEFAULT: _BF16,
    PrecisionConfig.HIGH: _BF16_IN_3_PASSES,
    PrecisionConfig.HIGHEST: _BF16_IN_6_PASSES,
}


def with_a_vector(declared: Precision, config: PrecisionConfig, hardware: Hardware, result: ElementType) -> Precision:
    """XLA:GPU turns such a dot into a multiplication in the result's type, and a sum in f32."""
    rounds_terms = Hardware.GPU in hardware and not config.algorithm and result.bits <= 16
    return declared._replace(terms=result) if rounds_terms else declared


def of_product(
    config: PrecisionConfig, hardware: Hardware, operands: Sequence[ElementType], result: ElementType
) -> Precision:
    if config.algorithm in _ALGORITHMS:
        return _ALGORITHMS[config.algorithm]
    accumulator = max(result.finfo.nmant, _SINGLE)
    if Hardware.IREE in hardware and result.bits == 16:
        return Precision(None, result.finfo.nmant)
    asked = max(config.operand_precision, default=PrecisionConfig.DEFAULT)
    on_tensor_cores = Hardware.GPU in hardware and asked != PrecisionConfig.HIGHEST
    if config.algorithm:
        return Precision(None, accumulator)
    if on_tensor_cores and all(each.kind == "float" and each.bits <= 8 for each in operands):
        return _ALGORITHMS[PrecisionConfig.ALG_DOT_ANY_F8_ANY_F8_F32_FAST_ACCUM]
    cuts = []
    if any(each.is_inexact and each.component is F32 for each in operands) and accumulator == _SINGLE:
        if on_tensor_cores:
            cuts.append(_TF32)
        if Hardware.TPU in hardware:
            cuts.append(_TPU_PASSES.get(asked, _BF16))
    return Precision(min(cuts, default=None), accumulator)
