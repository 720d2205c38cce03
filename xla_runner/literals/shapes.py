"""Shapes and values: arrays, tokens, and nested tuples of them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from xla_runner import limits
from xla_runner.errors import InputError
from xla_runner.literals import types
from xla_runner.literals.types import TOKEN, Array, ElementType
from xla_runner.proto.xla_data_pb2 import TUPLE, ShapeProto

Dims: TypeAlias = tuple[int, ...]


class ArrayShape(NamedTuple):
    """An array or a token. `dims` holds the bound of a dynamic dimension."""

    type: ElementType
    dims: Dims = ()
    # Axes from major to minor; None for row-major order.
    order: Dims | None = None
    dynamic: Dims = ()

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def nbytes(self) -> int:
        return self.size * self.type.dtype.itemsize

    def __str__(self) -> str:
        dims = (f"<={size}" if axis in self.dynamic else str(size) for axis, size in enumerate(self.dims))
        return f"{self.type.name}[{','.join(dims)}]"


# Trees are plain tuples. ArrayShape is a tuple subclass, so `type(x) is tuple` tells them apart.
Shape: TypeAlias = ArrayShape | tuple["Shape", ...]
# A token is None, and a dynamic array has its run-time size.
Value: TypeAlias = Array | tuple["Value", ...] | None


def leaves(tree: Any) -> list[Any]:
    if type(tree) is not tuple:
        return [tree]
    return [leaf for child in tree for leaf in leaves(child)]


def arrays(value: Value) -> list[Array]:
    """The leaves that are no tokens."""
    return [leaf for leaf in leaves(value) if leaf is not None]


def count_elements(shape: ShapeProto) -> int:
    """Straight from the proto, which may be changing, and which is slow to convert."""
    return sum(map(count_elements, shape.tuple_shapes)) if shape.tuple_shapes else math.prod(shape.dimensions)


def leaf_paths(tree: Any, path: Dims = ()) -> Iterator[tuple[Dims, Any]]:
    if type(tree) is not tuple:
        yield path, tree
        return
    for position, child in enumerate(tree):
        yield from leaf_paths(child, (*path, position))


def map_tree(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    if type(tree) is not tuple:
        return function(tree, *others)
    return tuple(map_tree(function, *children) for children in zip(tree, *others, strict=True))


def unflatten(structure: Any, items: Iterable[Any]) -> Any:
    remaining = iter(items)
    return map_tree(lambda _: next(remaining), structure)


def describe(shape: Shape) -> str:
    return str(shape) if isinstance(shape, ArrayShape) else f"({', '.join(map(describe, shape))})"


def from_proto(proto: ShapeProto) -> Shape:
    return from_bytes(proto.SerializeToString())


@lru_cache(maxsize=4096)
def from_bytes(serialized: bytes) -> Shape:
    try:
        return _convert(ShapeProto.FromString(serialized), 0)
    except DecodeError:
        raise InputError("a shape is not a valid ShapeProto") from None


def _convert(proto: ShapeProto, depth: int) -> Shape:
    if proto.element_type == TUPLE:
        if depth >= limits.MAX_TUPLE_DEPTH:
            raise InputError(f"tuples are nested more than {limits.MAX_TUPLE_DEPTH} deep")
        return tuple(_convert(child, depth + 1) for child in proto.tuple_shapes)
    element, dims = types.from_number(proto.element_type), tuple(proto.dimensions)
    if any(size < 0 for size in dims):
        raise InputError(f"a {element} array has a negative or unbounded dimension")
    if len(dims) > limits.MAX_RANK:
        raise InputError(f"an array has {len(dims)} dimensions; the limit is {limits.MAX_RANK}")
    if math.prod(filter(None, dims)) >= 1 << 58:
        raise InputError(f"{ArrayShape(element, dims)} is larger than any machine's memory")
    row_major = tuple(range(len(dims)))
    order = tuple(proto.layout.minor_to_major)[::-1] or row_major
    if tuple(sorted(order)) != row_major:
        raise InputError(f"layout {list(order[::-1])} does not fit {ArrayShape(element, dims)}")
    dynamic = tuple(axis for axis, flag in zip(row_major, proto.is_dynamic_dimension, strict=False) if flag)
    return ArrayShape(element, dims, None if order == row_major else order, dynamic)


def from_text(text: str) -> Shape:
    """An array's shape, written as in `f32[2,<=3]`."""
    found = re.fullmatch(r"\s*(\w+)\[((?:\s*(?:<=)?\d{1,18}\s*(?:,|(?=\])))*)\]\s*", text)
    if not found or found[1] not in types.BY_NAME:
        raise InputError(f"{text.strip()[:80]!r} is not a shape such as f32[2,3]")
    dims = re.findall(r"(<=)?(\d+)", found[2])
    return from_proto(
        ShapeProto(
            element_type=types.BY_NAME[found[1]].number,
            dimensions=[int(size) for _, size in dims],
            is_dynamic_dimension=[bool(bound) for bound, _ in dims],
        )
    )


def to_proto(shape: Shape) -> ShapeProto:
    if not isinstance(shape, ArrayShape):
        return ShapeProto(element_type=TUPLE, tuple_shapes=map(to_proto, shape))
    axes = range(len(shape.dims))
    proto = ShapeProto(
        element_type=shape.type.number,
        dimensions=shape.dims,
        is_dynamic_dimension=[axis in shape.dynamic for axis in axes],
    )
    if shape.type is not TOKEN:
        proto.layout.minor_to_major.extend(reversed(shape.order or axes))
        proto.layout.tail_padding_alignment_in_elements = 1
    return proto


def shape_of(value: Value) -> Shape:
    if isinstance(value, tuple):
        return tuple(map(shape_of, value))
    return ArrayShape(TOKEN) if value is None else ArrayShape(types.from_dtype(value.dtype), value.shape)


def zeros(shape: Shape) -> Value:
    if not isinstance(shape, ArrayShape):
        return tuple(map(zeros, shape))
    return None if shape.type is TOKEN else np.zeros(shape.dims, shape.type.dtype)


def row_major(shape: Shape) -> Shape:
    plain: Shape = map_tree(lambda leaf: leaf._replace(order=None), shape)
    return plain


def fits(value: Value, shape: Shape) -> bool:
    """Whether `value` has the structure, element types and dimensions of `shape`."""
    if not isinstance(shape, ArrayShape):
        return isinstance(value, tuple) and len(value) == len(shape) and all(map(fits, value, shape))
    if shape.type is TOKEN or not isinstance(value, np.ndarray):
        return shape.type is TOKEN and value is None
    if value.dtype != shape.type.dtype or value.ndim != len(shape.dims):
        return False
    return value.shape == shape.dims or all(
        size == bound or (size < bound and axis in shape.dynamic)
        for axis, (size, bound) in enumerate(zip(value.shape, shape.dims, strict=True))
    )


def corner(dims: Iterable[int]) -> tuple[Any, ...]:
    """The index of the first `dims` elements along each axis."""
    return (*map(slice, dims), ...)


def pad_to(array: Array, dims: Dims) -> Array:
    """A dynamic array filled up to its bounds with zero bits."""
    if array.shape == dims:
        return array
    padded = np.zeros(dims, array.dtype)
    padded[corner(array.shape)] = array
    return padded


def to_physical(array: Array, shape: ArrayShape) -> Array:
    """The elements as one flat array, in the order of the layout."""
    return np.ravel(array if shape.order is None else array.transpose(shape.order))


def from_physical(flat: Array, shape: ArrayShape) -> Array:
    if shape.order is None:
        return flat.reshape(shape.dims)
    return flat.reshape([shape.dims[axis] for axis in shape.order]).transpose(np.argsort(shape.order))


def identical(first: Value, second: Value) -> bool:
    """Whether two values have the same structure, types, sizes and bits."""
    if first is second:
        return True
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(identical, first, second))
    if not isinstance(first, np.ndarray) or not isinstance(second, np.ndarray):
        return False
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return False
    return np.array_equal(np.ravel(first).view(np.uint8), np.ravel(second).view(np.uint8))


def rebuilt(value: Value, shape: Shape) -> Value:
    """Arrays from a format that has no tuples or tokens, in the structure of `shape`, if their number fits."""
    given = arrays(value)
    wanted = leaves(shape)
    if len(given) != sum(leaf.type is not TOKEN for leaf in wanted):
        return value
    remaining = iter(given)
    result: Value = unflatten(shape, (None if leaf.type is TOKEN else next(remaining) for leaf in wanted))
    return result
