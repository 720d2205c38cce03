"""Stored arguments, fitted to a module."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.errors import InputError, located
from xla_runner.hlo import sharding
from xla_runner.hlo.module import Module, parameters
from xla_runner.inputs.generator import parameter_names
from xla_runner.literals import shapes
from xla_runner.literals.records import Iteration, split_devices
from xla_runner.literals.shapes import ArrayShape, Value
from xla_runner.platforms.base import Arguments


def arguments_from(iteration: Iteration, module: Module) -> Arguments:
    """The stored arguments, checked against the module, as one list for each device."""
    declared = module.parameter_shapes
    values = [literal.value for literal in iteration.arguments]
    if iteration.plain:
        values = _arranged(values, iteration.names, module)
    if len(values) != len(declared):
        raise InputError(f"it holds {len(values)} arguments, but the module takes {len(declared)}")
    by_parameter = []
    for position, (value, shape) in enumerate(zip(values, declared, strict=True)):
        with located(f"argument {position}"):
            by_parameter.append(split_devices(_joined(value, module, position), shape, module.devices))
    return [[values[device] for values in by_parameter] for device in range(module.devices)]


def _joined(value: Value, module: Module, position: int) -> Value:
    """A snapshot of a sharded program holds each partition's shard; the module takes the whole array."""
    shape = module.parameter_shapes[position]
    if not module.is_sharded or not isinstance(shape, ArrayShape) or value is None or shapes.fits(value, shape):
        return value
    shards: Any = value if isinstance(value, tuple) else (value,) * module.partitions
    tiling = sharding.from_gspmd(parameters(module.entry)[position].sharding, len(shape.dims))
    local = tiling.shard(np.broadcast_to(np.zeros((), shape.type.dtype), shape.dims), 0)
    if shapes.fits(shards, (shapes.shape_of(local),) * module.partitions):
        return tiling.assemble(shards, shape.dims, 0)
    return value


def _arranged(values: list[Value], names: Sequence[str], module: Module) -> list[Value]:
    """Plain values as arguments: by name where the names are the module's, else in order."""
    declared, known = module.parameter_shapes, parameter_names(module)
    matches = [[at for at, options in enumerate(known) if name in options or name == f"arr_{at}"] for name in names]
    if names and sorted(matches) == [[at] for at in range(len(declared))]:
        return [value for _, value in sorted(zip(matches, values, strict=True), key=lambda pair: pair[0])]
    if any(found and found != [at] for at, found in enumerate(matches)) and len(values) == len(declared):
        raise InputError(f"only some of its names ({', '.join(names)}) are the module's, so their order is ambiguous")
    return list(shapes.rebuilt(tuple(values), declared) or values)
