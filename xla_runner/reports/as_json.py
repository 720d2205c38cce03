"""Messages as JSON: snake_case keys, and numbers as numbers, which protobuf's own mapping does not give."""

import json
import math
from typing import Any

from google.protobuf.message import Message

from xla_runner.proto.report_pb2 import Number


def plain(value: Any) -> Any:
    """A message as dictionaries and lists. A field that can be absent is left out when it is."""
    if isinstance(value, Number):
        real = plain(getattr(value, value.WhichOneof("value") or "real"))
        return [real, plain(value.imaginary)] if value.HasField("imaginary") else real
    if isinstance(value, Message):
        present = (each.name for each in value.DESCRIPTOR.fields if not each.has_presence or value.HasField(each.name))
        return {name: plain(getattr(value, name)) for name in present}
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, str | int | None):
        return value
    if hasattr(value, "keys"):
        return {key: plain(value[key]) for key in (value if isinstance(value, dict) else sorted(value))}
    return [plain(each) for each in value]


def to_json(value: Any, indent: int = -1) -> str:
    """One line for a negative indent."""
    return json.dumps(plain(value), indent=indent if indent >= 0 else None)
