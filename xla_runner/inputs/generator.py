"""Seeded arguments for a module, of which single parameters may be set."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from xla_runner.errors import InputError, located
from xla_runner.hlo import editing
from xla_runner.hlo.dataflow import Flow
from xla_runner.hlo.module import Module, parameters, shape_of
from xla_runner.inputs import generation
from xla_runner.inputs.constraints import Constraints, Need
from xla_runner.inputs.generation import Stream
from xla_runner.literals import coercion, inline, shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import split_devices
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.literals.types import TOKEN
from xla_runner.platforms.base import Arguments

_DISTRIBUTION = re.compile(r"(uniform|normal)\s*\(([^,]+),([^,]+)\)|()(\S+?)\s*\.\.\s*(\S+)")
# Elided constants do not follow --seed, so that a record replays.
_CONSTANTS_KEY = 0xE11DED


def parameter_names(module: Module) -> list[set[str]]:
    """What each parameter may be called: its number, its name with or without XLA's suffix, its name in the source."""
    return [
        {str(each.parameter_number), each.name, re.sub(r"\.\d+$", "", each.name), each.metadata.op_name} - {""}
        for each in parameters(module.entry)
    ]


def position_of(module: Module, name: str) -> int:
    found = [position for position, names in enumerate(parameter_names(module)) if name in names]
    if len(found) != 1:
        known = ", ".join(each.name for each in parameters(module.entry)[:20]) or "none"
        raise InputError(f"{name!r} names {'several parameters' if found else 'no parameter'}; the module has: {known}")
    return found[0]


class Generator:
    """Seeded arguments for one module."""

    def __init__(
        self,
        module: Module,
        seed: int = 0,
        edge_cases: bool = False,
        settings: Mapping[Any, Any] | None = None,
    ) -> None:
        self._module, self._seed, self._edge_cases = module, seed, edge_cases
        self._settings = {position_of(module, str(name)): setting for name, setting in (settings or {}).items()}
        # Small positive numbers: the second try, when the first leaves nothing to compare.
        self.positive = False

    @cached_property
    def _constraints(self) -> Constraints:
        try:
            return Constraints(self._module)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"invalid module: an instruction does not fit its operands ({error})") from error

    def _leaf(self, flow: Flow, key: Sequence[int], edge_cases: bool) -> Value:
        if flow.shape.type is TOKEN:
            return None
        stream, need = Stream(key), self._constraints.needs.get(flow) or Need()
        array = generation.generate(stream, flow.shape, need, self.positive)
        return generation.with_edge_cases(stream, array, flow.shape.type, need) if edge_cases else array

    @property
    def elided_steer_loops(self) -> bool:
        needs = self._constraints.needs
        return any(flow in needs and needs[flow].steers for flow in self._constraints.graph.elided)

    def with_constants(self) -> Module:
        """The module with made-up values for its elided constants."""
        if not self._module.elided:
            return self._module
        flows = {(flow.instruction.name, flow.position): flow for flow in self._constraints.graph.elided}
        values = {}
        for number, each in enumerate(self._module.elided):
            leaves = [
                self._leaf(
                    flows.get((each.name, at)) or Flow("constant", each, leaf, []),
                    [_CONSTANTS_KEY, number, at],
                    False,
                )
                for at, leaf in enumerate(shapes.leaves(shape_of(each)))
            ]
            values[each.name] = shapes.unflatten(shape_of(each), leaves)
        return editing.with_constants(self._module, values)

    def arguments(self, iteration: int, given: Arguments | None = None) -> Arguments:
        """Parameters without a setting are taken from `given`, or else generated."""
        module = self._module
        if given is not None and not self._settings:
            return given
        # The partitions of a sharded program share their arguments.
        step = module.partitions if module.is_sharded else 1
        distinct = [
            [
                self._argument(position, [self._seed, iteration, device], given)
                for position in range(len(module.parameter_shapes))
            ]
            for device in range(0, module.devices, step)
        ]
        return [distinct[device // step] for device in range(module.devices)]

    def _argument(self, position: int, key: list[int], given: Arguments | None) -> Value:
        shape = self._module.parameter_shapes[position]
        if position in self._settings:
            with located(f"parameter {position}"):
                return _from_setting(self._settings[position], shape, Stream([*key, position]))
        if given is not None:
            return given[key[-1]][position]
        flows = shapes.leaves(self._constraints.graph.parameters[position])
        result: Value = shapes.unflatten(
            shape, (self._leaf(flow, [*key, position, flow.position], self._edge_cases) for flow in flows)
        )
        return result


def _from_setting(setting: Any, shape: Shape, stream: Stream) -> Value:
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
