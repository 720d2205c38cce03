"""The target runs a whole piece, and the reference only some of its rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xla_runner.hlo.dimensions import Arrays, Dimensions, Extent
from xla_runner.hlo.module import Module, parameters, root
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import Array
from xla_runner.platforms.base import Arguments

_TILES = (128, 64, 32, 16, 8)


class _Rows(NamedTuple):
    # The positions in the whole that the reference computes.
    sampled: Array
    # For each position in the whole, the reference's row that it is given.
    sources: Array


def _rows(size: int, count: int, generator: np.random.Generator) -> _Rows:
    """Both edges, and both sides of the first and last border of tiles. At least a quarter is random."""
    borders = [border for tile in _TILES for border in ((size - 1) // tile * tile, tile) if 0 < border < size]
    notable = dict.fromkeys([0, size - 1, *(position for border in borders for position in (border - 1, border))])
    preferred = [*list(notable)[: count * 3 // 4], *generator.permutation(size)[:count].tolist()]
    sampled = np.sort(list(dict.fromkeys(preferred))[:count])
    sources = generator.integers(count, size=size)
    sources[sampled] = np.arange(count)
    return _Rows(sampled, sources)


class Sampling:
    """Arguments and results have the form of `before`, in which some extents are smaller than in `after`."""

    def __init__(self, whole: Module, dimensions: Dimensions, sizes: Mapping[Extent, int], seed: int) -> None:
        self.after, self.before = whole, dimensions.resized()
        generator, entry = np.random.default_rng(seed), dimensions.working.entry
        self._rows = {
            extent: _rows(extent.unit, size, generator) for extent, size in sizes.items() if size < extent.unit
        }
        self._parameters = [axes for each in parameters(entry) for axes in dimensions.of(entry.id, each)]
        self._outputs = dimensions.of(entry.id, root(entry))

    @property
    def description(self) -> str:
        return ", ".join(f"{len(rows.sampled)} of {len(rows.sources)}" for rows in self._rows.values())

    def _taken(self, value: Value, arrays: Arrays, widens: bool) -> Value:
        leaves = shapes.leaves(value)
        for position, axes in enumerate(arrays):
            # Taking along the last axis is the slowest, so it is done while the array is small.
            for axis, size in reversed(list(enumerate(axes))) if widens else enumerate(axes):
                if rows := self._rows.get(size.extent):
                    leaves[position] = leaves[position].take(rows.sources if widens else rows.sampled, axis)
        taken: Value = shapes.unflatten(value, leaves)
        return taken

    def arguments(self, given: Arguments) -> Arguments:
        return [list(self._taken(tuple(each), self._parameters, widens=True) or ()) for each in given]

    def results(self, results: Sequence[Value]) -> list[Value]:
        return [self._taken(each, self._outputs, widens=False) for each in results]
