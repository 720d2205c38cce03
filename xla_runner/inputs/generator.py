"""Seeded arguments for a module, of which single parameters may be set."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from xla_runner.errors import InputError, located
from xla_runner.hlo import editing
from xla_runner.hlo.dataflow import Dataflow, Flow
from xla_runner.hlo.module import SOURCE_MARK, Instruction, Module, parameters, shape_of
from xla_runner.inputs import edge_cases, generation, recipes
from xla_runner.inputs.constraints import Constraints
from xla_runner.inputs.generation import Stream
from xla_runner.inputs.needs import Need
from xla_runner.inputs.recipes import Recipe, Step
from xla_runner.inputs.settings import from_setting
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import TOKEN
from xla_runner.platforms.base import Arguments

# Elided constants do not follow --seed, so that a record replays.
_CONSTANTS_KEY = 0xE11DED
# These keep the streams of different uses apart. The chunks of a large array have smaller numbers.
_STEPS_KEY, _EDGES_KEY, _SPECIALS_KEY = range(1 << 30, (1 << 30) + 3)


def parameter_names(module: Module) -> list[set[str]]:
    """What each parameter may be called: its number, its name with or without XLA's suffix, its name in the source."""
    return [
        {
            str(each.parameter_number),
            each.name,
            re.sub(r"\.\d+$", "", each.name),
            each.metadata.op_name,
            _in_source(each),
        }
        - {""}
        for each in parameters(module.entry)
    ]


def _in_source(parameter: Instruction) -> str:
    """Such as params['w'], whose quotes JAX escapes in the HLO that it saves."""
    return parameter.metadata.op_name.partition(SOURCE_MARK)[0].replace("\\'", "'")


def position_of(module: Module, name: str) -> int:
    found = [position for position, names in enumerate(parameter_names(module)) if name in names]
    if len(found) != 1:
        known = ", ".join(_in_source(each) or each.name for each in parameters(module.entry)[:20]) or "none"
        raise InputError(f"{name!r} names {'several parameters' if found else 'no parameter'}; the module has: {known}")
    return found[0]


class Generator:
    """Seeded arguments for one module, from its constraints alone or by a recipe. It never runs the module."""

    def __init__(
        self,
        module: Module,
        seed: int = 0,
        edge_cases: bool = False,
        settings: Mapping[Any, Any] | None = None,
    ) -> None:
        self._module, self._seed, self.mixes_special_values = module, seed, edge_cases
        self._settings = {position_of(module, str(name)): setting for name, setting in (settings or {}).items()}

    @cached_property
    def _constraints(self) -> Constraints:
        try:
            return Constraints(self._module)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"invalid module: an instruction does not fit its operands ({error})") from error

    @property
    def graph(self) -> Dataflow:
        return self._constraints.graph

    def _need(self, flow: Flow) -> Need:
        return self._constraints.needs.get(flow) or Need()

    @cached_property
    def free_leaves(self) -> dict[Flow, Need]:
        """The arrays among the parameters that have no setting."""
        free = [each for position, each in enumerate(self.graph.parameters) if position not in self._settings]
        leaves = shapes.leaves(tuple(free))
        return {leaf: self._need(leaf) for leaf in leaves if leaf.shape.type is not TOKEN and leaf.shape.size}

    @property
    def elided_steer_loops(self) -> bool:
        return any(self._need(flow).steers for flow in self.graph.elided)

    def with_constants(self) -> Module:
        """The module with made-up values for its elided constants."""
        if not self._module.elided:
            return self._module
        flows = {(flow.instruction.name, flow.position): flow for flow in self.graph.elided}
        values = {}
        for number, each in enumerate(self._module.elided):
            leaves = [
                self._usual(
                    flows.get((each.name, at)) or Flow("constant", each, leaf, []), [_CONSTANTS_KEY, number, at]
                )
                for at, leaf in enumerate(shapes.leaves(shape_of(each)))
            ]
            values[each.name] = shapes.unflatten(shape_of(each), leaves)
        return editing.with_constants(self._module, values)

    def arguments(
        self, which: int | Recipe = 0, given: Arguments | None = None, like: Arguments | None = None
    ) -> Arguments:
        """Those of a recipe, or the usual ones of an iteration. Parameters without a setting may be `given`.

        `like` holds those of the default recipe, to spare drawing them again.
        """
        if given is not None and not self._settings:
            return given
        recipe = which if isinstance(which, Recipe) else Recipe(draw=which)
        if recipe.draw or recipe.positive:
            like = None
        steps = recipe.steps()

        def argument(device: int, position: int) -> Value:
            shape, key = self._module.parameter_shapes[position], [self._seed, recipe.draw, device, position]
            if position in self._settings and like:
                return like[device][position]
            if position in self._settings:
                with located(f"parameter {position}"):
                    return from_setting(self._settings[position], shape, Stream(key))
            if given is not None:
                return given[device][position]

            def leaf(flow: Flow, *drawn: Value) -> Value:
                own_key = [*key, flow.position]
                usual = drawn[0] if drawn else self._usual(flow, own_key, recipe.positive)
                return self._changed(flow, usual, steps.get(flow, ()), recipe, own_key)

            drawn = [like[device][position]] if like else []
            result: Value = shapes.map_tree(leaf, self.graph.parameters[position], *drawn)
            return result

        arguments = self._on_devices(argument)
        return self.with_special_values(arguments, which) if isinstance(which, int) and given is None else arguments

    def _on_devices(self, argument: Callable[[int, int], Value]) -> Arguments:
        module = self._module
        # The partitions of a sharded program share their arguments.
        step = module.partitions if module.is_sharded else 1
        positions = range(len(module.parameter_shapes))
        distinct = [[argument(device, at) for at in positions] for device in range(0, module.devices, step)]
        return [distinct[device // step] for device in range(module.devices)]

    def _usual(self, flow: Flow, key: Sequence[int], positive: bool = False) -> Value:
        if flow.shape.type is TOKEN:
            return None
        return generation.generate(Stream(key), flow.shape, self._need(flow), positive)

    def _changed(
        self, leaf: Flow, array: Any, steps: Sequence[tuple[Step, float]], recipe: Recipe, key: list[int]
    ) -> Value:
        if not (steps or recipe.edge) or leaf not in self.free_leaves:
            result: Value = array
            return result
        element, need = leaf.shape.type, self._need(leaf)
        with np.errstate(all="ignore"):
            for number, (step, start) in enumerate(steps):
                array = recipes.applied(step, array, element, Stream([*key, _STEPS_KEY, number]), start)
        if recipe.edge == "starts out of range" and edge_cases.can_start_outside(element, need):
            turn = self._start_numbers[leaf] + recipe.draw
            return edge_cases.with_starts_outside(Stream([*key, _EDGES_KEY]), array, element, need, turn)
        if recipe.edge == "large integers" and edge_cases.can_be_large(element, need):
            return edge_cases.with_large_integers(Stream([*key, _EDGES_KEY]), array, element, need)
        return np.asarray(array)

    @cached_property
    def _start_numbers(self) -> dict[Flow, int]:
        starts = [leaf for leaf, need in self.free_leaves.items() if need.starts]
        return {leaf: number for number, leaf in enumerate(starts)}

    def with_special_values(self, arguments: Arguments, iteration: int) -> Arguments:
        """With `edge_cases`, NaN and its kin mixed into the generated ones among the arguments."""
        if not self.mixes_special_values:
            return arguments

        def mixed(device: int, position: int) -> Value:
            def leaf(flow: Flow, array: Any) -> Any:
                if flow not in self.free_leaves:
                    return array
                stream = Stream([self._seed, iteration, device, position, flow.position, _SPECIALS_KEY])
                with np.errstate(all="ignore"):
                    return edge_cases.with_special_values(
                        stream, array, flow.shape.type, self._need(flow), self._numbers
                    )

            result: Value = shapes.map_tree(leaf, self.graph.parameters[position], arguments[device][position])
            return result

        return self._on_devices(mixed)

    @cached_property
    def _numbers(self) -> list[float]:
        """The module's finite scalar constants."""
        numbers = (flow.number for flow in self.graph.flows if flow.opcode == "constant")
        return sorted({each for each in numbers if each is not None and math.isfinite(each)})
