"""The protobuf wire format, for array data.

The protobuf library copies each repeated element through Python, quiets signalling NaNs and stops
at 2 GiB, so arrays are framed here and only their shapes go through it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from xla_runner.errors import InputError
from xla_runner.literals.types import Array, DType
from xla_runner.parallel import parallel_map, spans

# Pieces of a message, to be written one after another without being joined.
Chunks: TypeAlias = list[bytes | memoryview]

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
_VARINT_BLOCK = 1 << 16
_PADDED_FROM = 1 << 20
# Each step halves the groups of bits: (bits kept in place, bits moved, distance).
_SPREAD = (
    (0x000000000FFFFFFF, 0x00FFFFFFF0000000, 4),
    (0x00003FFF00003FFF, 0x0FFFC0000FFFC000, 2),
    (0x007F007F007F007F, 0x3F803F803F803F80, 1),
)
_CONTINUATION = np.array([int.from_bytes(b"\x80" * min(n - 1, 8), "little") for n in range(11)], np.uint64)
_PAYLOAD = np.array([int.from_bytes(b"\x7f" * min(n, 8), "little") for n in range(11)], np.uint64)


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    number = 0
    for count, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise InputError("the data is cut short or is not a binary protobuf")


def delimited(number: int, chunks: Chunks) -> Chunks:
    return [varint(number << 3 | DELIMITED) + varint(sum(map(len, chunks))), *chunks]


def fields(data: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """The number, wire type and payload of each field of a message."""
    position = 0
    while position < len(data):
        tag, start = read_varint(data, position)
        kind = tag & 7
        if kind == DELIMITED:
            length, start = read_varint(data, start)
            position = start + length
        elif kind == VARINT:
            position = read_varint(data, start)[1]
        else:
            position = start + (8 if kind == FIXED64 else 4)
        if tag < 8 or kind not in (VARINT, FIXED64, DELIMITED, FIXED32) or position > len(data):
            raise InputError("the data is cut short or is not a binary protobuf")
        yield tag >> 3, kind, data[start:position]


def _at_every_byte(buffer: Array, dtype: str) -> Array:
    """Overlapping words of `buffer`, one starting at each byte."""
    return np.ndarray((len(buffer) - np.dtype(dtype).itemsize + 1,), dtype, buffer, strides=(1,))


def pack_varints(values: Array, shortest: bool = True) -> Chunks:
    """Without `shortest`, a long array of 32-bit integers is written in a form that is several times quicker."""
    is_padded = not shortest and values.itemsize == 4 and len(values) >= _PADDED_FROM
    pack = _pack_padded if is_padded else _pack_block
    return parallel_map(lambda span: pack(values[span]), spans(len(values), _VARINT_BLOCK))


def _pack_padded(values: Array) -> bytes | memoryview:
    """All as long as the longest, and not sign-extended. Every parser skips the padding, and keeps 32 bits."""
    numbers = values.view(np.uint32)
    width = max(1, -(-int(numbers.max()).bit_length() // 7))
    packed = np.empty((len(numbers), width), np.uint8)
    for place in range(width):
        packed[:, place] = (numbers >> 7 * place).astype(np.uint8) | np.uint8(0x80 * (place < width - 1))
    return packed.ravel().data


def _unpack_padded(rows: Array) -> Array:
    numbers = rows[:, -1].astype(np.uint32)
    for place in reversed(range(rows.shape[1] - 1)):
        numbers <<= 7
        numbers |= rows[:, place].copy() & 0x7F
    return numbers


def _pack_block(values: Array) -> bytes | memoryview:
    # Negative numbers are sign-extended to 64 bits.
    numbers = values.astype(np.uint64)
    longest = max(1, -(-int(numbers.max()).bit_length() // 7))
    if longest == 1:
        return numbers.astype(np.uint8).data
    lengths = np.ones(len(numbers), np.uint8)
    for count in range(1, longest):
        lengths += (numbers >= 1 << 7 * count).view(np.uint8)
    words: Any = numbers
    for kept, moved, distance in _SPREAD[longest <= 4 :]:
        shifted = words & moved
        shifted <<= distance
        words = np.bitwise_or(words & kept, shifted, out=shifted)
    sizes = lengths.astype(np.intp)
    words |= _CONTINUATION.take(sizes)
    ends = np.cumsum(sizes)
    starts = ends - sizes
    packed = np.empty(ends[-1] + 10, np.uint8)
    # Words are stored in order, so each one overwrites the unused tail of the one before.
    if longest > 8:
        top = (numbers >> 56).astype(np.uint16)
        _at_every_byte(packed[8:], "<u2")[starts] = top | (top & 0x80) << 1
    _at_every_byte(packed, "<u8")[starts] = words
    return packed[: ends[-1]].data


def unpack_varints(data: memoryview, dtype: DType) -> Array:
    cuts = [0]
    while cuts[-1] < len(data):
        cuts.append(read_varint(data, min(cuts[-1] + 4 * _VARINT_BLOCK, len(data) - 1))[1])
    raw = np.frombuffer(data, np.uint8)
    blocks = [raw[start:stop] for start, stop in pairwise(cuts)]
    offsets = np.cumsum([0, *parallel_map(lambda block: np.count_nonzero(block < 0x80), blocks)])
    values = np.empty(offsets[-1], dtype)

    def unpack(position: int) -> None:
        values[offsets[position] : offsets[position + 1]] = _unpack_block(
            blocks[position], int(offsets[position + 1] - offsets[position]), dtype
        )

    parallel_map(unpack, range(len(blocks)))
    return values


def _unpack_block(block: Array, count: int, dtype: DType) -> Array:
    width, rest = divmod(len(block), count)
    if not rest and width == 1:
        return block
    if not rest and dtype.itemsize == 4 and width <= 10 and block[width - 1 :: width].max() < 0x80:
        return _unpack_padded(block.reshape(count, width))
    ends = np.flatnonzero(block < 0x80)
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    lengths = ends - starts
    lengths += 1
    longest = lengths.max()
    if longest > 10:
        raise InputError("an integer is longer than ten bytes")
    padded = np.concatenate([block, np.zeros(10, np.uint8)])
    # `take` first copies the overlapping words apart, and is still quicker than indexing them.
    words: Array = _at_every_byte(padded, "<u8" if longest > 4 else "<u4").take(starts)
    words &= _PAYLOAD.astype(words.dtype).take(lengths)
    for kept, moved, distance in reversed(_SPREAD[int(longest <= 4) :]):
        limit = np.iinfo(words.dtype).max
        shifted = words >> distance
        shifted &= moved & limit
        words &= kept & limit
        words |= shifted
    if dtype.itemsize == 8 and longest > 8:
        top = _at_every_byte(padded[8:], "<u2")[starts] & _PAYLOAD.take(np.maximum(lengths - 8, 0))
        words |= (top & 0x7F | top >> 1 & 0x80) << 56
    return words
