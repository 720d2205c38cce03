"""Ops that move elements, and their forms that take sizes as operands."""

from collections.abc import Iterable, Sequence
from typing import Any

from xla_runner.errors import InputError
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import S32
from xla_runner.proto.xla_data_pb2 import GatherDimensionNumbers
from xla_runner.stablehlo.program import Op
from xla_runner.stablehlo.walking import Body, rule, short_name, structure
from xla_runner.stablehlo.writing import Value

# The opcode of each, and its field that holds HLO's `dimensions`.
_BY_DIMENSIONS = {
    "concatenate": ("concatenate", "dimension"),
    "get_dimension_size": ("get-dimension-size", "dimension"),
    "set_dimension_size": ("set-dimension-size", "dimension"),
    "reverse": ("reverse", "dimensions"),
    "transpose": ("transpose", "permutation"),
}
_PADDING = ("edge_padding_low", "edge_padding_high", "interior_padding")


def integers(stated: Any) -> list[int]:
    """StableHLO writes a list where MHLO writes a tensor."""
    return [stated] if isinstance(stated, int) else [int(each) for each in stated]


def _by_dimensions(b: Body, op: Op, *operands: Value) -> Value:
    opcode, field = _BY_DIMENSIONS[short_name(op)]
    return b.add(opcode, b.shape, operands, dimensions=integers(op.fields[field]))


for _name, (_, _field) in _BY_DIMENSIONS.items():
    rule(_name, _field)(_by_dimensions)


@rule("iota dynamic_iota", "iota_dimension", arithmetic=True)
def _iota(b: Body, op: Op, *_: Value) -> Value:
    _require_static(b, op)
    return b.add("iota", b.shape, dimensions=[op.fields["iota_dimension"]])


def _require_static(b: Body, op: Op) -> None:
    """The result's type then says all that the operand with its sizes could."""
    if b.array.dynamic and "dynamic" in op.name:
        raise InputError("a result of bounded size is not supported")


@rule("reshape")
def _reshape(b: Body, op: Op, x: Value) -> Value:
    return b.add("reshape", b.shape, [x])


@rule("dynamic_reshape")
def _dynamic_reshape(b: Body, op: Op, x: Value, sizes: Value) -> Value:
    if not b.array.dynamic:
        return _reshape(b, op, x)
    return b.add("dynamic-reshape", b.shape, [x, *_scalars(b, b.convert(sizes, S32))])


def _scalars(b: Body, vector: Value) -> list[Value]:
    one = ArrayShape(vector.array.type, (1,))
    picked = (_slice(b, one, vector, [at], [at + 1], [1]) for at in range(vector.dims[0]))
    return [b.reshape(each, ()) for each in picked]


@rule("broadcast_in_dim", "broadcast_dimensions")
@rule("dynamic_broadcast_in_dim", "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions")
def _broadcast_in_dim(b: Body, op: Op, x: Value, *_: Value) -> Value:
    _require_static(b, op)
    return b.broadcast(x, b.array.dims, integers(op.fields["broadcast_dimensions"]), b.array.dynamic)


@rule("broadcast", "broadcast_sizes")
def _broadcast(b: Body, op: Op, x: Value) -> Value:
    dims = b.array.dims
    return b.broadcast(x, dims, range(len(dims) - len(x.dims), len(dims)), b.array.dynamic)


def _slice(b: Body, shape: ArrayShape, x: Value, *bounds: Iterable[int]) -> Value:
    ranges = [
        {"start": start, "limit": limit, "stride": stride}
        for start, limit, stride in zip(*map(integers, bounds), strict=True)
    ]
    return b.add("slice", shape, [x], slice_dimensions=ranges)


@rule("slice", "start_indices limit_indices strides")
def _static_slice(b: Body, op: Op, x: Value) -> Value:
    return _slice(b, b.array, x, op.fields["start_indices"], op.fields["limit_indices"], op.fields["strides"])


@rule("dynamic_slice", "slice_sizes")
def _dynamic_slice(b: Body, op: Op, *operands: Value) -> Value:
    return b.add("dynamic-slice", b.shape, operands, dynamic_slice_sizes=integers(op.fields["slice_sizes"]))


@rule("real_dynamic_slice")
def _real_dynamic_slice(b: Body, op: Op, x: Value, starts: Value, *_: Value) -> Value:
    _require_static(b, op)
    strides = integers(b.known(op, 3))
    spans = tuple(max((size - 1) * stride + 1, 0) for size, stride in zip(b.array.dims, strides, strict=True))
    operands = [x, *_scalars(b, starts)]
    window = b.add("dynamic-slice", ArrayShape(b.array.type, spans), operands, dynamic_slice_sizes=spans)
    return _slice(b, b.array, window, [0] * len(spans), spans, strides)


@rule("dynamic_update_slice")
def _dynamic_update_slice(b: Body, op: Op, *operands: Value) -> Value:
    return b.add("dynamic-update-slice", b.shape, operands)


@rule("pad", " ".join(_PADDING))
@rule("dynamic_pad")
def _pad(b: Body, op: Op, x: Value, filler: Value, *given: Value) -> Value:
    amounts = [b.known(op, at) for at in (2, 3, 4)] if given else [op.fields[name] for name in _PADDING]
    by_axis = [dict(zip(_PADDING, each, strict=True)) for each in zip(*map(integers, amounts), strict=True)]
    return b.add("pad", b.shape, [x, filler], padding_config={"dimensions": by_axis})


@rule("gather", "dimension_numbers indices_are_sorted slice_sizes")
@rule("dynamic_gather", "dimension_numbers indices_are_sorted")
def _gather(b: Body, op: Op, x: Value, indices: Value, *given: Value) -> Value:
    return b.add(
        "gather",
        b.shape,
        [x, indices],
        gather_dimension_numbers=structure(op.fields["dimension_numbers"], GatherDimensionNumbers),
        gather_slice_sizes=integers(b.known(op, 2) if given else op.fields["slice_sizes"]),
        indices_are_sorted=op.fields.get("indices_are_sorted", False),
    )


@rule("torch_index_select", "batch_dims dim")
def _index_select(b: Body, op: Op, x: Value, indices: Value) -> Value:
    axis = op.fields["dim"] % len(x.dims)
    batch: Sequence[int] = range(op.fields["batch_dims"] % (len(indices.dims) + 1))
    picked = range(axis, axis + len(indices.dims) - len(batch))
    numbers = GatherDimensionNumbers(
        offset_dims=[at for at in range(len(batch), len(b.array.dims)) if at not in picked],
        collapsed_slice_dims=[axis],
        start_index_map=[axis],
        operand_batching_dims=batch,
        start_indices_batching_dims=batch,
        index_vector_dim=len(indices.dims),
    )
    sizes = [min(size, 1) if at == axis or at in batch else size for at, size in enumerate(x.dims)]
    return b.add("gather", b.shape, [x, indices], gather_dimension_numbers=numbers, gather_slice_sizes=sizes)


@rule("mhlo.copy", "cross_program_prefetch_index")
@rule("mhlo.domain", "kind entry_metadata exit_metadata")
def _copy(b: Body, op: Op, x: Value) -> Value:
    return b.add("copy", b.shape, [x])
