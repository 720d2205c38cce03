"""Transformer Engine's fused attention. Its arrays are [batch, token, head, feature], and may be stacked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import configs
from xla_runner.interpreter.libraries.attention import Attention, Inputs
from xla_runner.interpreter.libraries.attention_masks import Band, Sequences
from xla_runner.interpreter.libraries.composing import Calculator, applied, results, swapped, workspace
from xla_runner.interpreter.libraries.configs import Operands, refuse
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.custom_calls import attributes, target
from xla_runner.interpreter.ops.movement import reshape, sliced
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import F32

# These have the names and numbers of fused_attn.h. Values that are left out are refused.
Layout = Enum(
    "Layout", {"BS3HD": 5, "BSHD_BS2HD": 7, "BSHD_BSHD_BSHD": 9, "T3HD": 10, "THD_T2HD": 12, "THD_THD_THD": 14}
)
BiasType = Enum("BiasType", {"NO_BIAS": 0, "POST_SCALE_BIAS": 2})
MaskType = Enum(
    "MaskType",
    ["NO_MASK", "PADDING", "CAUSAL", "PADDING_CAUSAL", "CAUSAL_BOTTOM_RIGHT", "PADDING_CAUSAL_BOTTOM_RIGHT"],
    start=0,
)
SoftmaxType = Enum("SoftmaxType", ["VANILLA", "OFF_BY_ONE", "LEARNABLE"], start=0)

# For each of the first three operands, how many of query, key and value it holds.
_STACKS = {
    **dict.fromkeys((Layout.BS3HD, Layout.T3HD), (3, 0, 0)),
    **dict.fromkeys((Layout.BSHD_BS2HD, Layout.THD_T2HD), (1, 2, 0)),
    **dict.fromkeys((Layout.BSHD_BSHD_BSHD, Layout.THD_THD_THD), (1, 1, 1)),
}
_UNREAD = ("deterministic", "is_training")
_UNBOUNDED = -1


@dataclass
class Config:
    input_batch: int
    q_max_seqlen: int
    kv_max_seqlen: int
    attn_heads: int
    num_gqa_groups: int
    scaling_factor: float
    qkv_layout: Layout
    mask_type: MaskType
    bias_type: BiasType
    bias_batch: int = 0
    bias_heads: int = 0
    # Older versions have one size for both.
    head_dim: int = 0
    qk_head_dim: int = 0
    v_head_dim: int = 0
    max_segments_per_seq: int = 1
    dropout_probability: float = 0
    window_size_left: int = _UNBOUNDED
    window_size_right: int = _UNBOUNDED
    bottom_right_diagonal: bool = False
    softmax_type: SoftmaxType = SoftmaxType.VANILLA

    @property
    def is_packed(self) -> bool:
        return self.qkv_layout.name.startswith("T")


class _Call:
    def __init__(self, b: Lowering, op: Op, operands: Sequence[Val]) -> None:
        self._b, self._op = b, op
        self.config = config = configs.from_attributes(Config, op, _UNREAD)
        refuse(op, config.dropout_probability, "dropout_probability")
        refuse(op, config.is_packed and config.bias_type is not BiasType.NO_BIAS, "both a bias and packed sequences")
        self.operands = Operands(op, operands)
        self._stacks = [self.operands.take(name) for name in ("query", "key", "value")]
        refuse(op, self._stacks[0].type.bits < 16, f"operands in {self._stacks[0].type}")
        self._bias = self.operands.take("bias")
        # Versions that know of sinks always pass one. In older ones the seed or the statistics come next.
        self.passes_sink = "softmax_type" in attributes(op.proto)
        self._sink = self.operands.take_if(self.passes_sink, "softmax offset")

    def by_head(self, x: Val, features: int) -> Val:
        """From [batch, query, head, feature]."""
        config = self.config
        dims = (config.input_batch, config.q_max_seqlen, config.attn_heads, features)
        return swapped(self._b, reshape(self._b, x, dims), 1, 2)

    def _unstacked(self) -> list[Val]:
        b, config = self._b, self.config
        of_queries = config.q_max_seqlen, config.attn_heads
        of_keys = config.kv_max_seqlen, config.num_gqa_groups
        features = [config.qk_head_dim or config.head_dim] * 2 + [config.v_head_dim or config.head_dim]
        parts = []
        for stack, count, (tokens, heads), size in zip(
            self._stacks, _STACKS[config.qkv_layout], (of_queries, of_keys, of_keys), features, strict=True
        ):
            for position in range(count):
                whole = reshape(b, stack, (config.input_batch, tokens, count, heads * size))
                part = sliced(b, whole, [slice(None), slice(None), slice(position, position + 1), slice(None)])
                parts.append(swapped(b, reshape(b, part, (config.input_batch, tokens, heads, size)), 1, 2))
        return parts

    def stacked(self, parts: Sequence[Val]) -> list[Val | None]:
        """Arrays like the query, key and value, laid out as the first three operands are."""
        b, remaining = self._b, [swapped(self._b, each, 1, 2) for each in parts]
        stacks: list[Val | None] = []
        for count in _STACKS[self.config.qkv_layout]:
            own, remaining = remaining[:count], remaining[count:]
            stacks.append(applied(b, "concatenate", ArrayShape(own[0].type), own, dimensions=[2]) if own else None)
        return stacks

    def _band(self) -> Band:
        config = self.config
        before, after = (
            None if size == _UNBOUNDED else size for size in (config.window_size_left, config.window_size_right)
        )
        if after is None and "CAUSAL" in config.mask_type.name:
            after = 0
        if "bottom_right_diagonal" in attributes(self._op.proto):
            return Band(before, after, config.bottom_right_diagonal)
        return Band(before, after, "BOTTOM_RIGHT" in config.mask_type.name)

    def _sequences(self) -> Sequences | None:
        """The operands after these only serve the partitioner."""
        b, config = self._b, self.config
        count = config.input_batch * (config.max_segments_per_seq if config.is_packed else 1)

        def vector(what: str) -> Val:
            given = self.operands.take(what)
            require(math.prod(given.dims) > count, f"its {what} are too few")
            return reshape(b, given, (math.prod(given.dims),))

        def lengths(totals: Val) -> Val:
            ends, starts = sliced(b, totals, [slice(1, count + 1)]), sliced(b, totals, [slice(count)])
            return Calculator(b, totals.type)("subtract", ends, starts)

        if "PADDING" not in config.mask_type.name:
            refuse(self._op, config.is_packed, "packed sequences but no padding mask")
            return None
        both = lengths(vector("cumulative query lengths")), lengths(vector("cumulative key lengths"))
        return (
            Sequences(*both, vector("query offsets"), vector("key offsets")) if config.is_packed else Sequences(*both)
        )

    def attention(self) -> Attention:
        """Takes the remaining operands."""
        b, config = self._b, self.config
        bias = sink = None
        if config.bias_type is not BiasType.NO_BIAS:
            dims = (config.bias_batch, config.bias_heads, config.q_max_seqlen, config.kv_max_seqlen)
            bias = reshape(b, self._bias, dims)
        if self._sink and config.softmax_type is not SoftmaxType.VANILLA:
            dims = (1, config.attn_heads, 1, 1)
            sink = reshape(b, self._sink, dims) if math.prod(self._sink.dims) else b.filled(F32, dims, 0)
        query, key, value = self._unstacked()
        inputs = Inputs(query, key, value, config.scaling_factor, self._band(), self._sequences(), bias, sink)
        return Attention(b, inputs)

    def require_statistics(self, dims: Sequence[int]) -> None:
        config = self.config
        axes = (config.attn_heads, config.q_max_seqlen)
        expected = (*(axes[::-1] if config.is_packed else axes), 1)
        refuse(self._op, tuple(dims[-3:]) != expected, f"softmax statistics of shape {list(dims)}")

    def finished(self, values: Sequence[Val | None]) -> Tree:
        """None stands for a result that the call leaves unwritten, or that means nothing."""
        b, op = self._b, self._op
        pairs = zip(values, op.leaves[: len(values)], strict=True)
        filled = [reshape(b, value, leaf.dims) if value and leaf.size else b.zeros(leaf) for value, leaf in pairs]
        return results(b, op, filled)


def _generator_state_and_workspace(op: Op) -> list[int]:
    return [2, *workspace(op)]


@target("te_fused_attn_forward_ffi", scratch=_generator_state_and_workspace)
def _forward(b: Lowering, op: Op, *operands: Val) -> Tree:
    call = _Call(b, op, operands)
    call.operands.take("seed")
    call.require_statistics(op.leaves[1].dims)
    output, statistics = call.attention().forward()
    statistics = swapped(b, statistics, 1, 2) if call.config.is_packed else statistics
    return call.finished([swapped(b, output, 1, 2), statistics, None])


@target("te_fused_attn_backward_ffi", scratch=workspace)
def _backward(b: Lowering, op: Op, *operands: Val) -> Tree:
    call = _Call(b, op, operands)
    config = call.config
    statistics, _, output, gradient = map(call.operands.take, ("statistics", "generator state", "output", "gradient"))
    call.require_statistics(statistics.dims)
    if config.is_packed:
        statistics = call.by_head(statistics, 1)
    else:
        statistics = reshape(b, statistics, (config.input_batch, config.attn_heads, config.q_max_seqlen, 1))
    output, gradient = (call.by_head(each, config.v_head_dim or config.head_dim) for each in (output, gradient))
    gradients = call.attention().backward(output, statistics, gradient)
    values = [*call.stacked([gradients.query, gradients.key, gradients.value]), gradients.bias]
    return call.finished([*values, gradients.sink] if call.passes_sink else values)
