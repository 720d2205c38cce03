"""Running a composition on one tile of its operands at a time, so that its intermediates stay small."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from xla_runner.interpreter import devices
from xla_runner.interpreter.graph import Scope, Val
from xla_runner.interpreter.libraries.composing import Calculator
from xla_runner.interpreter.lowering import Lowering
from xla_runner.literals.shapes import ArrayShape, Dims

# Takes the operands by name.
Composition: TypeAlias = Callable[..., Sequence[Val]]


def _summed_to(calculate: Calculator, x: Val, dims: Dims) -> Val:
    return calculate.reduced("add", x, [axis for axis, size in enumerate(dims) if size != x.dims[axis]])


def over_tiles(
    b: Lowering,
    calculate: Calculator,
    composition: Composition,
    operands: Mapping[str, Val],
    result_dims: Sequence[Dims],
    grid: Dims,
) -> list[Val]:
    """A tile is one position of `grid`, the leading axes, which the composition must treat independently.

    All arrays have one rank. Along an axis of size 1, an operand is shared and a result is summed.
    """

    def of_tile(dims: Dims) -> Dims:
        return (1,) * len(grid) + dims[len(grid) :]

    def summed(tiles: Mapping[str, Val]) -> list[Val]:
        made = zip(composition(**tiles), result_dims, strict=True)
        return [_summed_to(calculate, each, of_tile(dims)) for each, dims in made]

    if not grid:
        return summed(operands)
    with b.nested(Scope()) as scope:
        tiles = {name: b.parameter(ArrayShape(each.type, of_tile(each.dims))) for name, each in operands.items()}
        on_tile = b.compile(scope, [b.dense(each) for each in summed(tiles)]).call
    dtype = b.numerics.storage(calculate.type)

    def each_tile(*arrays: Any) -> list[Any]:
        totals = [np.zeros(dims, dtype) for dims in result_dims]
        for position in np.ndindex(grid):
            devices.check_time()
            parts = on_tile(*(_tile(array, position) for array in arrays))
            for total, part in zip(totals, parts, strict=True):
                _tile(total, position)[...] += part
        return totals

    leaves = [ArrayShape(calculate.type, dims) for dims in result_dims]
    return b.emit_vals(each_tile, [b.dense(each) for each in operands.values()], leaves)


def _tile(array: Any, position: Sequence[int]) -> Any:
    starts = (at if size > 1 else 0 for at, size in zip(position, array.shape, strict=False))
    return array[tuple(slice(start, start + 1) for start in starts)]
