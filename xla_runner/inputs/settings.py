"""The value that a user sets for one parameter."""

import re
from pathlib import Path
from typing import Any

from xla_runner.errors import InputError
from xla_runner.inputs import generation
from xla_runner.inputs.generation import Stream
from xla_runner.literals import coercion, inline, shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import split_devices
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.literals.types import TOKEN

_DISTRIBUTION = re.compile(r"(uniform|normal)\s*\(([^,]+),([^,]+)\)|()(\S+?)\s*\.\.\s*(\S+)")


def from_setting(setting: Any, shape: Shape, stream: Stream) -> Value:
    """An array, `@FILE`, `LOW..HIGH`, `uniform(LOW, HIGH)`, `normal(MEAN, DEVIATION)`, or a value written out."""
    if isinstance(setting, Path) or (isinstance(setting, str) and setting.startswith("@")):
        stored = LiteralFile(setting if isinstance(setting, Path) else Path(setting[1:]).expanduser())[0]
        if not stored.plain or stored.answer is None:
            raise InputError("the file holds whole iterations; pass it as --inputs")
        setting = shapes.rebuilt(stored.answer.value, shape)
    if isinstance(setting, tuple) or hasattr(setting, "dtype"):
        return split_devices(coercion.as_value(setting, shape), shape, 1)[0]
    found = _DISTRIBUTION.fullmatch(str(setting).strip())
    if not found:
        return inline.parse(str(setting), shape)
    name, *words = (part for part in found.groups() if part is not None)
    first, second = (inline.number(word.strip()) for word in words)
    if not all(isinstance(each, int | float) and abs(each) < 1e300 for each in (first, second)) or second < (
        0 if name == "normal" else first
    ):
        raise InputError(f"{setting} is not a valid range or distribution")

    def draw(leaf: ArrayShape) -> Value:
        if leaf.type is TOKEN:
            return None
        if name != "normal" and (first > leaf.type.highest or second < leaf.type.lowest):
            raise InputError(f"{setting} holds no {leaf.type}")
        return (generation.normal if name == "normal" else generation.uniform)(stream, leaf, first, second)

    result: Value = shapes.map_tree(draw, shape)
    return result
