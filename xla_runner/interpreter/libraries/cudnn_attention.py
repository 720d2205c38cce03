"""cuDNN's fused attention, as jax.nn.dot_product_attention calls it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import configs
from xla_runner.interpreter.libraries.attention import Attention, Inputs
from xla_runner.interpreter.libraries.attention_masks import Band, Sequences, places
from xla_runner.interpreter.libraries.composing import Calculator, results, stretched, transposed, workspace
from xla_runner.interpreter.libraries.configs import Operands, refuse
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.movement import reshape
from xla_runner.literals.shapes import Dims
from xla_runner.proto.xla_data_pb2 import DotDimensionNumbers

MaskType = Enum("MaskType", ["NO_MASK", "PADDING", "CAUSAL", "PADDING_CAUSAL", "ALIBI"], start=0)

# They choose a kernel, repeat what the shapes say, or are not read by XLA.
_UNREAD = ("algorithm", "intermediate_tensor_shape", "seed", "is_flash_attention", "force_deterministic")


@dataclass
class Config:
    """XLA's CudnnfMHABackendConfig. Its products only tell the axes of the operands apart."""

    fmha_scale: float = 0
    dropout_rate: float = 0
    mask_type: MaskType = MaskType.NO_MASK
    is_causal_mask: bool = False
    sliding_window_length: int = 0
    max_seg_per_batch: int = 0
    is_paged_attention: bool = False
    bmm1_dot_dimension_numbers: DotDimensionNumbers = field(default_factory=DotDimensionNumbers)
    bmm2_dot_dimension_numbers: DotDimensionNumbers = field(default_factory=DotDimensionNumbers)
    bmm1_grad_gemm1_dot_dimension_numbers: DotDimensionNumbers = field(default_factory=DotDimensionNumbers)
    bmm1_grad_gemm2_dot_dimension_numbers: DotDimensionNumbers = field(default_factory=DotDimensionNumbers)
    bmm2_grad_gemm1_dot_dimension_numbers: DotDimensionNumbers = field(default_factory=DotDimensionNumbers)
    bmm2_grad_gemm2_dot_dimension_numbers: DotDimensionNumbers = field(default_factory=DotDimensionNumbers)

    @property
    def is_causal(self) -> bool:
        return self.mask_type in (MaskType.CAUSAL, MaskType.PADDING_CAUSAL)

    @property
    def is_packed(self) -> bool:
        return self.max_seg_per_batch > 1

    @property
    def has_lengths(self) -> bool:
        is_padded = self.mask_type in (MaskType.PADDING, MaskType.PADDING_CAUSAL)
        return is_padded or self.is_packed or self.is_paged_attention

    @property
    def band(self) -> Band:
        before = self.sliding_window_length - 1 if self.sliding_window_length > 0 else None
        return Band(before, after=0 if self.is_causal else None)


def _config(op: Op) -> Config:
    config = configs.from_json(Config, op, "cudnn_fmha_backend_config", _UNREAD)
    refuse(op, config.dropout_rate, "dropout_rate")
    # XLA takes this mask and then applies none.
    refuse(op, config.mask_type is MaskType.ALIBI, "mask_type = ALIBI")
    refuse(op, config.is_causal_mask and not config.is_causal, "is_causal_mask but no causal mask_type")
    if op.proto.called_computation_ids:
        refuse(op, _has_bias(op) or config.is_packed, "a function of the scores beside a bias or packed sequences")
    refuse(op, config.is_packed and _has_bias(op), "both a bias and packed sequences")
    refuse(op, config.is_packed and config.is_paged_attention, "both pages and packed sequences")
    return config


def _has_bias(op: Op) -> bool:
    return "Bias" in op.proto.custom_call_target


def _ordered(b: Lowering, x: Val, batch: Sequence[int], summed: Sequence[int], *, sums_tokens: bool) -> Val:
    """[batch, head, token, feature], from an operand of a product that sums over its tokens or its features."""
    free = [axis for axis in range(len(x.dims)) if axis not in (*batch, *summed)]
    require((len(batch), len(summed), len(free)) == (2, 1, 1), "its dimension numbers are not those of attention")
    return transposed(b, x, [*batch, *summed, *free] if sums_tokens else [*batch, *free, *summed])


def _right_operand(b: Lowering, x: Val, numbers: DotDimensionNumbers, *, sums_tokens: bool) -> Val:
    return _ordered(b, x, numbers.rhs_batch_dimensions, numbers.rhs_contracting_dimensions, sums_tokens=sums_tokens)


def _sequences(b: Lowering, config: Config, operands: Operands, query: Val, key: Val) -> Sequences | None:
    def vector(what: str) -> Val:
        given = operands.take(what)
        return reshape(b, given, (math.prod(given.dims),))

    def starts(what: str, of: Val) -> Val:
        offsets, elements_per_token = vector(what), of.dims[1] * of.dims[3]
        return Calculator(b, offsets.type)("divide", offsets, elements_per_token)

    if not config.has_lengths:
        return None
    lengths = vector("query lengths"), vector("key lengths")
    count = query.dims[0] * max(config.max_seg_per_batch, 1)
    require(all(each.dims == (count,) for each in lengths), "it needs one length for each sequence")
    if not config.is_packed:
        return Sequences(*lengths)
    return Sequences(*lengths, starts("query offsets", query), starts("key offsets", key))


def _from_pages(b: Lowering, pages: Val, table: Val) -> Val:
    """`table` is [batch, 1, page, 1]. Its entries beyond a sequence's length may be anything."""
    (_, heads, page_size, features), (batch, _, count, _) = pages.dims, table.dims
    dims = (batch, heads, count * page_size, features)

    def from_pages(stored: Any, numbers: Any) -> Any:
        return stored.take(numbers.reshape(batch, count), axis=0, mode="clip").swapaxes(1, 2).reshape(dims)

    return Val(pages.type, dims, b.emit(from_pages, [b.dense(pages), b.dense(table)], dims, pages.var.dtype))


def _moved_statistics(b: Lowering, x: Val, dims: Dims, sequences: Sequences, *, unpacks: bool) -> Val:
    """cuDNN gives each packed sequence's statistics a row of their own."""
    assert sequences.query_starts
    batch, _, tokens = x.dims if unpacks else dims

    def move(source: Any, lengths: Any, starts: Any) -> Any:
        result = np.zeros(dims, source.dtype)
        for number, (row, first, length) in enumerate(places(lengths, starts, batch, tokens)):
            alone, packed = np.s_[number, :, :length], np.s_[row, :, first : first + length]
            result[alone if unpacks else packed] = source[packed if unpacks else alone]
        return result

    inputs = [b.dense(each) for each in (x, sequences.query_lengths, sequences.query_starts)]
    return Val(x.type, dims, b.emit(move, inputs, dims, x.var.dtype))


def _function_of_scores(b: Lowering, op: Op, last_arguments: Sequence[Val]) -> Callable[..., Val]:
    def function(*scores: Val) -> Val:
        result: Val = b.call(b.called(op), [*scores, *last_arguments])
        return result

    return function


def _forward_call(b: Lowering, backward: Op) -> Op:
    """Only that names the function of the scores. XLA also finds it as the maker of the statistics."""
    statistics = b.operand(backward, 3)
    maker = b.operand(statistics, 0) if statistics.proto.opcode == "get-tuple-element" else statistics
    is_attention = maker.proto.custom_call_target.startswith("__cudnn$fmha")
    refuse(backward, not is_attention, "a function of the scores, apart from its forward call")
    return maker


@target("__cudnn$fmhaSoftmax", "__cudnn$fmhaScaleBiasSoftmax", scratch=workspace)
def _forward(b: Lowering, op: Op, query: Val, key: Val, value: Val, *others: Val) -> Tree:
    config, operands = _config(op), Operands(op, others)
    first, second = config.bmm1_dot_dimension_numbers, config.bmm2_dot_dimension_numbers
    query = _ordered(b, query, first.lhs_batch_dimensions, first.lhs_contracting_dimensions, sums_tokens=False)
    key, value = _right_operand(b, key, first, sums_tokens=False), _right_operand(b, value, second, sums_tokens=True)
    bias = operands.take_if(_has_bias(op), "bias")
    sequences = _sequences(b, config, operands, query, key)
    if config.is_paged_attention:
        key, value = (_from_pages(b, each, operands.take("page table")) for each in (key, value))
    inputs = Inputs(query, key, value, config.fmha_scale, config.band, sequences, bias)
    if op.proto.called_computation_ids:
        inputs = inputs._replace(modifier=_function_of_scores(b, op, operands.remaining))
    else:
        operands.finish()
    output, statistics = Attention(b, inputs).forward()
    if len(op.leaves) - len(workspace(op)) == 1:
        return results(b, op, [output])
    statistics = reshape(b, statistics, query.dims[:3])
    if sequences and config.is_packed:
        statistics = _moved_statistics(b, statistics, op.leaves[1].dims, sequences, unpacks=True)
    return results(b, op, [output, statistics])


@target("__cudnn$fmhaSoftmaxBackward", "__cudnn$fmhaScaleBiasSoftmaxBackward", scratch=workspace)
def _backward(b: Lowering, op: Op, query: Val, key: Val, value: Val, statistics: Val, *others: Val) -> Tree:
    config, operands = _config(op), Operands(op, others)
    refuse(op, config.is_paged_attention, "is_paged_attention")
    query = _right_operand(b, query, config.bmm1_grad_gemm1_dot_dimension_numbers, sums_tokens=True)
    key = _right_operand(b, key, config.bmm1_grad_gemm2_dot_dimension_numbers, sums_tokens=True)
    value = _right_operand(b, value, config.bmm2_grad_gemm2_dot_dimension_numbers, sums_tokens=False)
    gradient, bias, output = operands.take("gradient"), operands.take_if(_has_bias(op), "bias"), operands.take("output")
    gradient, output = (
        _right_operand(b, each, config.bmm2_grad_gemm1_dot_dimension_numbers, sums_tokens=True)
        for each in (gradient, output)
    )
    sequences = _sequences(b, config, operands, query, key)
    if sequences and config.is_packed:
        statistics = _moved_statistics(b, statistics, query.dims[:3], sequences, unpacks=False)
    wanted = op.leaves[: len(op.leaves) - len(workspace(op))]
    if bias and len(wanted) > 3:
        # Heads or rows that share a bias may each be given its gradient.
        bias = stretched(b, bias, wanted[3].dims)
    inputs = Inputs(query, key, value, config.fmha_scale, config.band, sequences, bias)
    if op.proto.called_computation_ids:
        inputs = inputs._replace(
            modifier=_function_of_scores(b, _forward_call(b, op), operands.remaining),
            modifier_gradient=_function_of_scores(b, op, operands.remaining),
        )
    else:
        operands.finish()
    gradients = Attention(b, inputs).backward(output, reshape(b, statistics, (*query.dims[:3], 1)), gradient)
    return results(b, op, [each for each in gradients if each][: max(len(wanted), 3)])
