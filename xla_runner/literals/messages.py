"""Protobuf messages as text or JSON, whose type the text does not state."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from google.protobuf.message import Message

from xla_runner.errors import InputError

Encoding: TypeAlias = Literal["binary", "text", "json"]

# XLA's text parser refuses a field that it does not know, so ours are written behind a comment sign.
_OUR_FIELD = r'(?:reference_)?recorded_on: "\w*"\r?$'
_FIRST_FIELD = re.compile(r'(?:\s|#.*+)*+\{?\s*"?([A-Za-z_]\w*)"?\s*[:{<]')


def encoding_for(path: Path) -> Encoding:
    suffixes: dict[str, Encoding] = {
        ".pbtxt": "text",
        ".textproto": "text",
        ".txtpb": "text",
        ".json": "json",
    }
    return suffixes.get(path.suffix, "binary")


def first_field(text: str) -> str | None:
    found = _FIRST_FIELD.match(text)
    return found[1] if found else None


def has_content(text: str) -> bool:
    return bool(re.sub(r"#.*|[\s{}]", "", text))


def parse(text: str, candidates: Sequence[type[Message]]) -> Message | None:
    """The first candidate that the text is. None if it does not even begin like one."""
    first = first_field(text)
    named = [
        each for each in candidates if any(first in (field.name, field.json_name) for field in each.DESCRIPTOR.fields)
    ]
    if not named:
        return None
    from google.protobuf import json_format, text_format

    failures = []
    for candidate in named:
        try:
            if text.lstrip().startswith("{"):
                return json_format.Parse(text, candidate())
            return text_format.Parse(_with_our_fields(text), candidate())
        except (
            json_format.ParseError,
            text_format.ParseError,
            RecursionError,
            ValueError,
            OverflowError,
        ) as error:
            failures.append(error)
    # The candidate that got furthest is the one that was meant.
    furthest = max(failures, key=lambda error: (getattr(error, "_line", 0) or 0, getattr(error, "_column", 0) or 0))
    raise InputError(re.sub(r"^(\d+):(\d+) : ", r"line \1, column \2: ", str(furthest).partition("\n")[0][:300]))


def _with_our_fields(text: str) -> str:
    return re.sub(rf"(?m)# (?={_OUR_FIELD})", "", text)


def render(serialized: bytes, kind: type[Message], encoding: Encoding) -> bytes:
    if encoding == "binary":
        return serialized
    from google.protobuf import json_format, text_format

    message = kind.FromString(serialized)
    if encoding == "text":
        text = text_format.MessageToString(message, use_short_repeated_primitives=True)
        return re.sub(rf"(?m)^( *)(?={_OUR_FIELD})", r"\1# ", text).encode()
    return json_format.MessageToJson(message, preserving_proto_field_name=True).encode() + b"\n"
