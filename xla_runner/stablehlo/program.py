"""An MLIR module as the worker describes it: functions of ops, with their types, attributes and origins."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from xla_runner.errors import InputError
from xla_runner.literals import types
from xla_runner.literals.shapes import ArrayShape, Shape
from xla_runner.literals.types import ElementType

# XLA writes these on any op, without a dialect's prefix. They are about layouts, which change no value.
_LAYOUT_NOTES = ("xla_shape", "result_layout", "is_cross_program_prefetch")
_NOT_IN_A_NAME = re.compile(r"[^\w.-]|^(?=[\d.-])", re.ASCII)


class Entries(dict[str, Any]):
    """A dictionary attribute, or the fields of a structure."""

    # As MLIR prints it.
    text = ""

    @cached_property
    def own(self) -> frozenset[str]:
        """The names that are an op's own fields. The others are some dialect's annotations."""
        return frozenset(name for name in self if "." not in name and name[:1] != "_" and name not in _LAYOUT_NOTES)


def attribute(described: Any) -> Any:
    if isinstance(described, list):
        return [attribute(each) for each in described]
    if not isinstance(described, dict):
        return described
    found = _entries(described["entries"])
    found.text = described["text"]
    return found


def _entries(pairs: Sequence[tuple[str, Any]]) -> Entries:
    return Entries((name, attribute(value)) for name, value in pairs)


class Quantisation(NamedTuple):
    expressed: ElementType
    scales: Sequence[float]
    zero_points: Sequence[int]
    # Of the stored integers. None is the limit of their type.
    lowest: int | None
    highest: int | None
    # The axis along which there is a scale for each position.
    axis: int | None


class Type(NamedTuple):
    # That of the stored integers, if it is quantised.
    shape: Shape
    quantisation: Quantisation | None = None


def _type(described: Mapping[str, Any]) -> Type:
    if "elements" in described:
        return Type(tuple(_type(each).shape for each in described["elements"]))
    if described.get("unbounded"):
        raise InputError("it has a dimension whose size depends on the data, and has no bound")
    if "text" in described or described["element"] not in types.BY_NAME:
        raise InputError(f"type {described.get('text') or described['element']} is not supported")
    dims, dynamic = tuple(described["dims"]), tuple(described.get("dynamic", ()))
    shape = ArrayShape(types.BY_NAME[described["element"]], dims, dynamic=dynamic)
    if stated := described.get("quantisation"):
        if stated["expressed"] not in types.BY_NAME:
            raise InputError(f"type {stated['expressed']} is not supported")
        return Type(shape, Quantisation(**{**stated, "expressed": types.BY_NAME[stated["expressed"]]}))
    return Type(shape)


def hlo_name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name)


class Origin(NamedTuple):
    name: str = ""
    kind: str = ""
    file: str = ""
    line: int = 0


class Op(NamedTuple):
    """Operands and results are the numbers of values."""

    name: str
    operands: Sequence[int]
    results: Sequence[int]
    fields: Entries
    regions: Sequence["Region"]
    origin: Origin


@dataclass(frozen=True)
class Region:
    # Values with lower numbers are defined outside it.
    first_value: int
    arguments: Sequence[int]
    origins: Sequence[Origin]
    # The last one returns the results.
    ops: Sequence[Op]

    @cached_property
    def captures(self) -> list[int]:
        """The values from outside that it uses."""

        def used() -> Iterator[int]:
            for op in self.ops:
                yield from op.operands
                for region in op.regions:
                    yield from region.captures

        return list(dict.fromkeys(value for value in used() if value < self.first_value))


class Function(NamedTuple):
    body: Region
    argument_attributes: Sequence[Entries]
    result_attributes: Sequence[Entries]


class Program:
    def __init__(self, described: Mapping[str, Any], file: str) -> None:
        """`file` holds the MLIR. It is the origin of ops that name no other."""
        kinds = [_type(each) for each in described["types"]]
        self._attributes = [_entries(each) for each in described["attributes"]]
        self._origins = [
            Origin(name, kind, file if place == "-" else place, line)
            for name, kind, place, line in described["origins"]
        ]
        # By the number of a value.
        self.types = [kinds[number] for number in described["value_types"]]
        self.is_quantised = any(kind.quantisation for kind in kinds)
        self.attributes = self._attributes[described["module"]]
        meshes = (self._attributes[number] for number in described["meshes"])
        self.meshes: dict[str, Entries] = {mesh["sym_name"]: mesh["mesh"] for mesh in meshes}
        self.functions = {
            name: Function(self._region(*body), *([self._attributes[number] for number in side] for side in sides))
            for name, body, *sides in described["functions"]
        }

    def _region(self, first: int, arguments: list[int], origins: list[int], described: list[Any]) -> Region:
        ops = [
            Op(name, used, made, self._attributes[fields], [self._region(*each) for each in regions], self._origins[at])
            for name, used, made, fields, regions, at in described
        ]
        return Region(first, arguments, [self._origins[at] for at in origins], ops)
