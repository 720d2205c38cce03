"""LiteralProto to and from numpy, bit for bit."""

from collections import defaultdict
from functools import lru_cache

import numpy as np

from xla_runner.errors import InputError
from xla_runner.literals import shapes, types, wire
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.literals.types import ARRAY_TYPES, TOKEN, Array
from xla_runner.parallel import parallel_map, spans
from xla_runner.proto.xla_data_pb2 import LiteralProto

_SHAPE = LiteralProto.SHAPE_FIELD_NUMBER
_CHILDREN = LiteralProto.TUPLE_LITERALS_FIELD_NUMBER
_DYNAMIC_SIZES = LiteralProto.DYNAMIC_SIZES_FIELD_NUMBER
_DATA = {element: LiteralProto.DESCRIPTOR.fields_by_name[f"{element}s"].number for element in ARRAY_TYPES}
_VARINT_TYPES = ("s32", "s64", "u32", "u64")


@lru_cache(maxsize=1024)
def _shape_field(shape: Shape) -> bytes:
    return b"".join(wire.delimited(_SHAPE, [shapes.to_proto(shape).SerializeToString()]))


def encode(value: Value, shape: Shape | None = None, *, canonical: bool = True) -> wire.Chunks:
    """A serialised LiteralProto. `shape` gives the layout and the bounds of dynamic dimensions.

    If it is `canonical`, it has the very bytes that protobuf would write.
    """
    if shape is None:
        shape = shapes.shape_of(value)
    chunks: wire.Chunks = [_shape_field(shape)]
    if isinstance(value, tuple):
        assert not isinstance(shape, ArrayShape)
        for child, child_shape in zip(value, shape, strict=True):
            chunks += wire.delimited(_CHILDREN, encode(child, child_shape, canonical=canonical))
    elif value is not None:
        assert isinstance(shape, ArrayShape)
        if shape.size:
            chunks += wire.delimited(_DATA[shape.type], _encode_elements(value, shape, canonical))
        if shape.dynamic:
            chunks += wire.delimited(_DYNAMIC_SIZES, [wire.varint(size) for size in value.shape])
    return chunks


def _encode_elements(array: Array, shape: ArrayShape, canonical: bool) -> wire.Chunks:
    flat = shapes.to_physical(shapes.pad_to(array, shape.dims), shape)
    if shape.type.name in _VARINT_TYPES:
        return wire.pack_varints(flat, shortest=canonical)
    raw = flat.view(np.uint8)
    return [(raw & (1 << shape.type.bits) - 1 if shape.type.bits < 8 else raw).data]


def decode(data: memoryview) -> tuple[Value, Shape]:
    """The value and the shape in a serialised LiteralProto."""
    # A repeated field may come in several pieces, or one element at a time: both concatenate.
    parts: defaultdict[int, list[memoryview]] = defaultdict(list)
    for number, _, payload in wire.fields(data):
        parts[number].append(payload)
    if _SHAPE not in parts:
        raise InputError("a literal has no shape")
    shape = shapes.from_bytes(b"".join(parts[_SHAPE]))
    if not isinstance(shape, ArrayShape):
        if len(parts[_CHILDREN]) != len(shape):
            raise InputError(f"a literal of shape {shapes.describe(shape)} has {len(parts[_CHILDREN])} elements")
        return tuple(map(_decode_child, parts[_CHILDREN], shape)), shape
    if shape.type is TOKEN:
        return None, shape
    array = shapes.from_physical(_decode_elements(_join(parts[_DATA[shape.type]]), shape), shape)
    if shape.dynamic:
        array = crop(array, wire.unpack_varints(_join(parts[_DYNAMIC_SIZES]), np.dtype("i4")), shape)
    return array, shape


def _decode_child(data: memoryview, expected: Shape) -> Value:
    # Checked before descending, so that the nesting limit on the parent's shape bounds the recursion.
    own = b"".join(payload for number, _, payload in wire.fields(data) if number == _SHAPE)
    if own and (found := shapes.describe(shapes.from_bytes(own))) != shapes.describe(expected):
        raise InputError(f"a tuple declares an element {shapes.describe(expected)} but holds {found}")
    return decode(data)[0]


def crop(array: Array, sizes: Array, shape: ArrayShape) -> Array:
    """The live part of a dynamic array that is stored up to its bounds."""
    if len(sizes) != len(shape.dims) or not all(0 <= sizes[a] <= shape.dims[a] for a in shape.dynamic):
        raise InputError(f"dynamic sizes {sizes.tolist()} do not fit {shape}")
    live = (sizes[axis] if axis in shape.dynamic else bound for axis, bound in enumerate(shape.dims))
    return np.asarray(array[shapes.corner(live)])


def _join(pieces: list[memoryview]) -> memoryview:
    return pieces[0] if len(pieces) == 1 else memoryview(b"".join(pieces))


def _decode_elements(data: memoryview, shape: ArrayShape) -> Array:
    element = shape.type
    if element.name in _VARINT_TYPES:
        flat = wire.unpack_varints(data, element.dtype)
        if len(flat) == shape.size:
            return flat
        raise InputError(f"a literal of shape {shape} holds {len(flat)} elements, not {shape.size}")
    if len(data) != shape.nbytes:
        count = len(data) / element.dtype.itemsize
        raise InputError(f"a literal of shape {shape} holds {count:.15g} elements, not {shape.size}")
    raw = np.frombuffer(data, np.uint8)
    if element.bits < 8:
        return types.from_bytes(raw, element)
    # The copy aligns the elements and lets go of the file.
    copy = np.empty(len(raw), np.uint8)
    parallel_map(lambda span: np.copyto(copy[span], raw[span]), spans(len(raw), 1 << 24))
    return copy.view(element.dtype)


def to_proto(value: Value, shape: Shape | None = None) -> LiteralProto:
    return LiteralProto.FromString(b"".join(encode(value, shape)))


def from_proto(literal: LiteralProto) -> Value:
    return decode(memoryview(literal.SerializeToString()))[0]
