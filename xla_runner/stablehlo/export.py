"""The envelope that `jax.export` serialises: a flatbuffer around a function's MLIR, and perhaps its gradient's."""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

from flatbuffers import number_types, table

from xla_runner.errors import InputError
from xla_runner.worker.mlir_names import BYTECODE


class _Exported(IntEnum):
    """The numbers of the fields in JAX's schema."""

    IN_AVALS = 3
    PLATFORMS = 9
    MLIR_MODULE = 13
    KEPT_ARGUMENTS = 15
    UNIQUE_AVALS = 19
    IN_AVAL_INDICES = 22


class _AbstractValue(IntEnum):
    SHAPE = 1
    DTYPE = 2


# MLIR's name for each of the schema's types, in the order of their numbers.
_ELEMENTS = (
    *("i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f16", "f32", "f64", "complex<f32>"),
    *("complex<f64>", "bf16", "i4", "ui4", "f8E4M3B11FNUZ", "f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "i1"),
    *("f8E4M3", "f8E3M4", "f8E8M0FNU", "f4E2M1FN"),
)
# A random key is stored as this many words.
_KEY_WORDS = {27: 2, 28: 4, 29: 4}
_OFFSET = 4


class Argument(NamedTuple):
    # Empty for a type that is newer than we are.
    element: str
    # Each a number, or an expression in dimension variables.
    dims: tuple[str, ...]


class Export(NamedTuple):
    mlir: bytes
    platforms: list[str]
    arguments: list[Argument]
    # The positions of the arguments that the MLIR takes. It has dropped those that it does not use.
    kept: list[int]


class _Table:
    def __init__(self, data: Any, pointer: int) -> None:
        self._data, self._table = data, table.Table(data, 0)
        self._table.Pos = self._table.Indirect(pointer)

    def _slot(self, field: int) -> int:
        slot: int = self._table.Offset(4 + 2 * field)
        return slot

    def byte(self, field: int) -> int:
        slot = self._slot(field)
        return int(self._table.Get(number_types.Uint8Flags, self._table.Pos + slot)) if slot else 0

    def numbers(self, field: int, flags: Any) -> Any:
        slot = self._slot(field)
        return self._table.GetVectorAsNumpy(flags, slot) if slot else []

    def _pointers(self, field: int) -> range:
        if not (slot := self._slot(field)):
            return range(0)
        start, count = self._table.Vector(slot), self._table.VectorLen(slot)
        if start + count * _OFFSET > len(self._data):
            raise ValueError
        return range(start, start + count * _OFFSET, _OFFSET)

    def strings(self, field: int) -> list[str]:
        return [self._table.String(pointer).decode() for pointer in self._pointers(field)]

    def tables(self, field: int) -> "list[_Table]":
        return [_Table(self._data, pointer) for pointer in self._pointers(field)]


def _argument(value: _Table) -> Argument:
    dims, number = tuple(value.strings(_AbstractValue.SHAPE)), value.byte(_AbstractValue.DTYPE)
    if number in _KEY_WORDS:
        return Argument("ui32", (*dims, str(_KEY_WORDS[number])))
    return Argument(_ELEMENTS[number] if number < len(_ELEMENTS) else "", dims)


def read(data: memoryview) -> Export:
    try:
        exported = _Table(data, 0)
        mlir = bytes(exported.numbers(_Exported.MLIR_MODULE, number_types.Uint8Flags))
        if not mlir.startswith(BYTECODE):
            raise ValueError
        # Newer releases store each distinct type once.
        distinct = exported.tables(_Exported.UNIQUE_AVALS)
        indices = exported.numbers(_Exported.IN_AVAL_INDICES, number_types.Uint32Flags)
        values = [distinct[index] for index in indices] or exported.tables(_Exported.IN_AVALS)
        kept = [int(each) for each in exported.numbers(_Exported.KEPT_ARGUMENTS, number_types.Uint16Flags)]
        return Export(mlir, exported.strings(_Exported.PLATFORMS), list(map(_argument, values)), kept)
    except (struct.error, IndexError, TypeError, ValueError):
        raise InputError("it is not a module in any known format, or it is cut short") from None
