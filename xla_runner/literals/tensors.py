"""The runner protocol's scalars and tensors, to and from numpy."""

from collections.abc import Iterable, Sequence

import numpy as np
from google.protobuf.message import DecodeError
from numpy.lib.stride_tricks import as_strided

from xla_runner import limits
from xla_runner.errors import InputError, located
from xla_runner.literals import shapes, types, wire
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import Array
from xla_runner.proto.runner_pb2 import ArgumentProto, ArgumentsProto, ScalarProto, TensorProto
from xla_runner.proto.xla_data_pb2 import ShapeProto


def decode(data: memoryview) -> list[tuple[Array, bool]]:
    """Each value of an ArgumentsProto or a ResultsProto, which are alike on the wire, and whether it is inout."""
    values: list[tuple[Array, bool]] = []
    for number, _, payload in wire.fields(data):
        with located(f"value {len(values)}"):
            if number != ArgumentsProto.ARGUMENTS_FIELD_NUMBER:
                raise InputError(f"field {number} does not belong in a list of arguments or results")
            try:
                item = ArgumentProto.FromString(bytes(payload))
            except DecodeError:
                raise InputError("it is not a valid scalar or tensor") from None
            values.append(
                (_tensor(item.tensor) if item.HasField("tensor") else _scalar(item.scalar), item.tensor.inout)
            )
    return values


def _scalar(scalar: ScalarProto) -> Array:
    if scalar.WhichOneof("value") is None:
        raise InputError("it holds neither a scalar nor a tensor")
    return np.array(scalar.i32, np.int32) if scalar.HasField("i32") else np.array(scalar.i64, np.int64)


def _tensor(tensor: TensorProto) -> Array:
    shape = shapes.from_proto(ShapeProto(element_type=tensor.dtype, dimensions=tensor.sizes))
    if not isinstance(shape, ArrayShape) or shape.type is types.TOKEN:
        raise InputError("a tensor cannot be a tuple or a token")
    contents, strides, itemsize = tensor.contents, tensor.strides[:], shape.type.dtype.itemsize
    raw = np.frombuffer(contents, np.uint8, len(contents) // itemsize * itemsize)
    flat = types.from_bytes(raw, shape.type)
    if strides and len(strides) != len(shape.dims):
        raise InputError(f"a tensor of shape {shape} has {len(strides)} strides")
    dense = len(contents) == shape.nbytes and not tensor.offset
    if not shape.size or (dense and not (itemsize > 1 and _permutes(shape.dims, strides))):
        # Upstream's client sends numpy's byte strides with contents that it has made dense.
        return flat[: shape.size].reshape(shape.dims)
    strides = strides or [int(np.prod(shape.dims[axis + 1 :])) for axis in range(len(shape.dims))]
    reaches = [(size - 1) * stride for size, stride in zip(shape.dims, strides, strict=True)]
    first, last = (tensor.offset + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
    if first < 0 or last >= len(flat) or len(contents) % itemsize:
        raise InputError(f"a tensor of shape {shape} reaches outside its {len(contents)} bytes of contents")
    limits.require_memory(shape.nbytes, f"a tensor of shape {shape}")
    steps = [stride * itemsize * (size > 1) for size, stride in zip(shape.dims, strides, strict=True)]
    return np.array(as_strided(flat[tensor.offset :], shape.dims, steps), order="C")


def _permutes(dims: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether `strides`, counted in elements, visit each element of dense contents once."""
    expected = 1
    for stride, size in sorted((stride, size) for stride, size in zip(strides, dims, strict=False) if size > 1):
        if stride != expected:
            return False
        expected *= size
    return bool(strides)


def encode(arrays: Iterable[Array]) -> wire.Chunks:
    chunks: wire.Chunks = []
    for array in arrays:
        header = TensorProto(dtype=types.from_dtype(array.dtype).number, sizes=array.shape).SerializeToString()
        contents = wire.delimited(TensorProto.CONTENTS_FIELD_NUMBER, [np.ravel(array).view(np.uint8).data])
        tensor = wire.delimited(ArgumentProto.TENSOR_FIELD_NUMBER, [header, *contents])
        chunks += wire.delimited(ArgumentsProto.ARGUMENTS_FIELD_NUMBER, tensor)
    return chunks
