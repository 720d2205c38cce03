"""HloSnapshot and HloUnoptimizedSnapshot, plain or framed: a serialised module with its literals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from xla_runner.errors import InputError, located
from xla_runner.literals import codec, shapes, types, wire
from xla_runner.literals.records import Iteration, Literal, join_devices
from xla_runner.literals.shapes import ArrayShape, Value
from xla_runner.proto.hlo_pb2 import HloModuleProto, HloUnoptimizedSnapshot

# A record says where it was made only if that was not a CPU.
_ACCELERATORS = ("cuda", "gpu", "rocm", "tpu")


class Snapshot(NamedTuple):
    module: memoryview
    # None where the file holds only a module.
    literals: Iteration | None = None


def _by_number(data: memoryview) -> dict[int, list[memoryview]]:
    """The length-delimited fields of a message; none if it is no message."""
    found: dict[int, list[memoryview]] = {}
    try:
        for number, kind, payload in wire.fields(data):
            if kind == wire.DELIMITED:
                found.setdefault(number, []).append(payload)
    except InputError:
        return {}
    return found


def _is_module(data: memoryview) -> bool:
    computations = _by_number(data).get(HloModuleProto.COMPUTATIONS_FIELD_NUMBER)
    instructions = computations and _by_number(computations[0]).get(2)
    return bool(instructions and {1, 2, 3} <= _by_number(instructions[0]).keys())


def _inner(data: memoryview) -> memoryview:
    return _by_number(data).get(1, [memoryview(b"")])[0]


def read(data: memoryview) -> Snapshot | None:
    """The module in any of XLA's binary containers, which differ in how deep it lies; else None."""
    if _is_module(data):
        return Snapshot(data)
    outer, first = _by_number(data), _inner(data)
    if _is_module(first):
        # An HloProto, or an unoptimised snapshot.
        return Snapshot(first, _from_partitions([_decode(_by_number(each).get(1, [])) for each in outer.get(2, [])]))
    if _is_module(_inner(first)):
        result = next(iter(_decode(outer.get(3, [])[-1:], "result")), None)
        platform = str(outer.get(4, [memoryview(b"")])[-1], "ascii", "replace").lower()
        platform = platform if platform in _ACCELERATORS else ""
        return Snapshot(_inner(first), Iteration(_decode(outer.get(2, [])), result, recorded_on=platform))
    try:
        length, start = wire.read_varint(data, 0)
    except InputError:
        return None
    header = data[start : start + length]
    return _read_framed(header, data[start + length :]) if _is_module(_inner(header)) else None


def _decode(literals: Sequence[memoryview], role: str = "argument") -> list[Literal]:
    with located(f"a snapshot's {role}"):
        return [Literal.decode(each) for each in literals]


def _from_partitions(partitions: Sequence[Sequence[Literal]]) -> Iteration | None:
    if len({len(arguments) for arguments in partitions}) > 1:
        raise InputError("the snapshot's partitions have different numbers of arguments")
    joined = [join_devices([each.value for each in same], same[0].shape) for same in zip(*partitions, strict=True)]
    return Iteration(joined) if partitions else None


def _read_framed(header: memoryview, rest: memoryview) -> Snapshot:
    try:
        snapshot = HloUnoptimizedSnapshot.FromString(bytes(header))
    except DecodeError:
        raise InputError("the snapshot's header is damaged") from None
    partitions: list[list[Literal]] = []
    for partition in snapshot.partitions:
        partitions.append([])
        for descriptor in partition.arguments_descriptors:
            with located(f"the snapshot's argument {len(partitions[-1])}"):
                if descriptor.version or snapshot.version:
                    raise InputError("it is of a later version than 0")
                partitions[-1].append(_Frame(rest[: descriptor.argument_size_bytes]).literal())
            rest = rest[descriptor.argument_size_bytes :]
    return Snapshot(_inner(header), _from_partitions(partitions))


class _Frame:
    """One argument: its shape's length, its shape, and each array's sizes and elements."""

    def __init__(self, data: memoryview) -> None:
        self._data = data

    def _take(self, count: int) -> memoryview:
        if count > len(self._data):
            raise InputError("it is cut short")
        taken, self._data = self._data[:count], self._data[count:]
        return taken

    def literal(self) -> Literal:
        shape = shapes.from_bytes(bytes(self._take(int.from_bytes(self._take(8), "little"))))
        literal = Literal(shapes.map_tree(self._array, shape), shape)
        if self._data:
            raise InputError("it is longer than its shape")
        return literal

    def _array(self, shape: ArrayShape) -> Value:
        if shape.type is types.TOKEN:
            return None
        sizes = np.frombuffer(self._take(4 * len(shape.dims) if shape.dynamic else 0), "<i4")
        width = shape.type.bits
        # A byte holds only whole elements, the first in its low bits.
        per_byte = max(8 // width, 1)
        raw = np.frombuffer(self._take(-(-shape.nbytes // per_byte)), np.uint8)
        if per_byte > 1:
            shifted = raw[:, None] >> np.arange(0, 8, width, dtype=np.uint8)
            raw = shifted.ravel()[: shape.size] & np.uint8((1 << width) - 1)
        array = shapes.from_physical(types.from_bytes(raw.copy(), shape.type), shape)
        return codec.crop(array, sizes, shape) if shape.dynamic else array
