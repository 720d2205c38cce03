"""A module's ops, exactly as they were parsed, as plain data. stablehlo/program.py is the other end."""

from collections.abc import Callable, Hashable
from typing import Any

from jaxlib import _hlo
from jaxlib.mlir import ir

from xla_runner.worker import mlir_editing as editing
from xla_runner.worker import mlir_locations, mlir_values

_WITH_ELEMENTS = frozenset(editing.CONSTANTS)
_SHARDING = "mhlo.sharding"


class _Table(dict[Any, int]):
    """Numbers each distinct key, and describes it once."""

    def __init__(self, describe: Callable[[Any], Any]) -> None:
        self.rows: list[Any] = []
        self._describe = describe

    def __missing__(self, key: Hashable) -> int:
        self[key] = self.add(self._describe(key))
        return self[key]

    def add(self, row: Any) -> int:
        self.rows.append(row)
        return len(self.rows) - 1


def _attribute(name: str, value: Any) -> Any:
    if name == _SHARDING and isinstance(value, ir.StringAttr):
        return _sharding(value.value_bytes)
    return mlir_values.attribute(value)


def _sharding(stated: bytes) -> bytes | None:
    """A serialised OpSharding, which the attribute holds as such or as HLO text."""
    if not stated.startswith(b"{"):
        return stated or None
    serialized: bytes = _hlo.HloSharding.from_string(stated.decode()).to_proto().SerializeToString()
    return serialized


def _entries(attributes: Any) -> list[tuple[str, Any]]:
    return [(name, _attribute(name, value)) for name, value in attributes]


class _Describer:
    def __init__(self) -> None:
        self.types = _Table(mlir_values.type_of)
        self.attributes = _Table(_entries)
        self.origins = _Table(lambda key: mlir_locations.origin(ir.Location.from_attr(key)))
        # Values are numbered in the order of their definitions.
        self.value_types: list[int] = []
        self._numbers: dict[Any, int] = {}

    def _define(self, values: Any) -> list[int]:
        numbers = []
        for position in range(len(values)):
            value = values[position]
            numbers.append(len(self.value_types))
            self._numbers[value] = numbers[-1]
            self.value_types.append(self.types[value.type])
        return numbers

    def attributes_of(self, op: Any) -> int:
        attributes = op.attributes
        try:
            return self.attributes[tuple((name, attributes[name]) for name in editing.attribute_names(attributes))]
        except TypeError:
            return self.attributes.add(mlir_values.entries(attributes))

    def _op(self, op: Any) -> list[Any]:
        name, operands, regions = op.name, op.operands, op.regions
        if name in _WITH_ELEMENTS:
            others = [(key, op.attributes[key]) for key in editing.attribute_names(op.attributes) if key != "value"]
            attributes = self.attributes.add([("value", mlir_values.constant_value(op)), *_entries(others)])
        else:
            attributes = self.attributes_of(op)
        # Indexing is much quicker than iterating, which ends in a C++ exception.
        used = [self._numbers[operands[at]] for at in range(len(operands))]
        bodies = [self._region(name, regions[at]) for at in range(len(regions))]
        return [name, used, self._define(op.results), attributes, bodies, self.origins[op.location.attr]]

    def _region(self, owner: str, region: Any) -> list[Any]:
        if len(region.blocks) != 1:
            raise ValueError(f"a region of {owner} has {len(region.blocks)} blocks; only one is supported")
        block = region.blocks[0]
        first = len(self.value_types)
        arguments = self._define(block.arguments)
        origins = [self.origins[argument.location.attr] for argument in block.arguments]
        return [first, arguments, origins, [self._op(op) for op in editing.operations(block)]]

    def function(self, op: Any) -> list[Any]:
        self._numbers.clear()
        sides = (editing.value_attributes(op, side) for side in ("arg_attrs", "res_attrs"))
        attributes = [[self.attributes[tuple(each.items())] for each in side] for side in sides]
        return [self._region(op.name, op.regions[0]), *attributes]


def describe(module: Any, functions: dict[str, Any]) -> dict[str, Any]:
    describer = _Describer()
    meshes = [op for op in editing.operations(module.body) if op.name == "sdy.mesh"]
    return {
        "functions": [[name, *describer.function(op)] for name, op in functions.items()],
        "module": describer.attributes_of(module.operation),
        "meshes": [describer.attributes_of(op) for op in meshes],
        "value_types": describer.value_types,
        "types": describer.types.rows,
        "attributes": describer.attributes.rows,
        "origins": describer.origins.rows,
    }


def signature(main: Any) -> list[dict[str, Any]]:
    """The type, the name and the attributes of each argument."""
    return [
        {
            "type": mlir_values.type_of(argument.type),
            "name": mlir_locations.origin(argument.location).name,
            "constant": attributes["jax.global_constant"].value if "jax.global_constant" in attributes else "",
        }
        for argument, attributes in zip(
            editing.body(main).arguments, editing.value_attributes(main, "arg_attrs"), strict=True
        )
    ]
