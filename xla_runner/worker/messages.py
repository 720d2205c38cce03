"""What a worker and its client send each other: a JSON header, then raw buffers."""

import json
import socket
import struct
from typing import Any

import ml_dtypes  # noqa: F401 (registers the dtype names that headers use)
import numpy as np

_LENGTH = struct.Struct("<Q")
# XLA:CPU uses a buffer in place, without a copy, when it is aligned like this.
_ALIGNMENT = 64
_JOIN_BELOW = 1 << 16


def send(connection: socket.socket, message: Any) -> None:
    """Send JSON data in which bytes and arrays may stand anywhere."""
    buffers: list[memoryview] = []

    def set_aside(item: Any) -> dict[str, Any]:
        if isinstance(item, bytes):
            buffers.append(memoryview(item))
            return {"$bytes": len(item)}
        buffers.append(np.ravel(item).view(np.uint8).data)
        return {"$array": item.dtype.type.__name__, "shape": item.shape}

    header = json.dumps(message, default=set_aside).encode()
    pieces: list[bytes | memoryview] = [_LENGTH.pack(len(header)) + header, *buffers]
    for piece in [b"".join(pieces)] if sum(map(len, pieces)) < _JOIN_BELOW else pieces:
        connection.sendall(piece)


def receive(connection: socket.socket) -> Any:
    """The next message. Raises EOFError when the other side has gone."""

    def fill(buffer: Any) -> Any:
        view = memoryview(buffer)
        while view:
            count = connection.recv_into(view, 0, socket.MSG_WAITALL)
            if not count:
                raise EOFError
            view = view[count:]
        return buffer

    def take_up(item: dict[str, Any]) -> Any:
        if "$bytes" in item:
            return bytes(fill(bytearray(item["$bytes"])))
        if "$array" not in item:
            return item
        dtype = np.dtype(item["$array"])
        size = dtype.itemsize
        for extent in item["shape"]:
            size *= extent
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % _ALIGNMENT if size >= _JOIN_BELOW else 0
        return fill(raw[start : start + size]).view(dtype).reshape(item["shape"])

    (length,) = _LENGTH.unpack(fill(bytearray(_LENGTH.size)))
    return json.loads(fill(bytearray(length)), object_hook=take_up)
