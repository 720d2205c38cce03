"""How a set of arguments departs from the usual one: a few exact steps on single arrays."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from xla_runner.hlo.dataflow import Flow
from xla_runner.inputs.generation import Stream, stored, uniform
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import Array, ElementType

# Elements are placed around a circle, each a golden angle from the last, so that every arc holds its fair share.
_FULL_TURN, _GOLDEN_TURN = 1 << 32, np.uint32(0x9E3779B9)


@dataclass(frozen=True)
class Scale:
    factor: float


@dataclass(frozen=True)
class Patch:
    """This share of the elements is drawn from another range."""

    low: float
    high: float
    share: float = 1.0


@dataclass(frozen=True)
class Grid:
    """The first half of the elements is rounded to multiples of the step, so that values repeat."""

    step: float


Step: TypeAlias = Scale | Patch | Grid
# Steps that are taken together, by the leaf of a parameter.
Change: TypeAlias = dict[Flow, Step]


@dataclass(frozen=True)
class Recipe:
    changes: tuple[frozenset[tuple[Flow, Step]], ...] = ()
    # Which of the seed's random streams it starts from.
    draw: int = 0
    # Small positive numbers, for a module that the usual ones leave with nothing finite.
    positive: bool = False
    # Edge cases that real programs meet, and that have one right answer.
    edge: Literal["starts out of range", "large integers"] | None = None

    def then(self, change: Change) -> "Recipe":
        return replace(self, changes=(*self.changes, frozenset(change.items())))

    def steps(self) -> dict[Flow, list[tuple[Step, float]]]:
        """For each leaf that changes, its steps, and how much of an array the changes before each have patched."""
        steps: dict[Flow, list[tuple[Step, float]]] = {}
        patched = 0.0
        for change in self.changes:
            for leaf, step in change:
                steps.setdefault(leaf, []).append((step, patched))
            patched += max((step.share for _, step in change if isinstance(step, Patch)), default=0)
        return steps


def applied(step: Step, array: Array, element: ElementType, values: Stream, start: float) -> Array:
    """A new array. Arrays of one size are patched in the same elements, if they have the same `start`."""
    if isinstance(step, Patch):
        drawn = _drawn(step, array, element, values)
        return drawn if step.share >= 1 else np.where(some_elements(array, step.share, start), drawn, array)
    if element.kind == "pred":
        return array
    wide = array.astype(element.compute if element.is_inexact else np.float64, order="C")
    if isinstance(step, Scale):
        wide *= step.factor
    else:
        first_half = wide.reshape(-1)[: max(wide.size // 2, min(wide.size, 16))]
        # Rounding up leaves no negative zero, and many elements at the top.
        first_half[...] = (np.ceil(first_half.real / step.step) + 0.0) * step.step
    if element.kind == "complex":
        return wide
    # Half of the largest 64-bit integer still converts back from a float.
    limit = element.highest if element.is_inexact or element.bits < 64 else element.highest // 2
    clipped = np.clip(wide if element.is_inexact else np.rint(wide), element.lowest, limit)
    return stored(np.asarray(clipped), element)


def some_elements(array: Array, share: float, start: float = 0) -> Array:
    """A mask of at least one element, spread evenly. It leaves out those that the share before `start` holds."""
    places = np.arange(array.size, dtype=np.uint32) * _GOLDEN_TURN - np.uint32(int(start % 1 * _FULL_TURN))
    last = max(int(share * _FULL_TURN) - 1, int(places.min(initial=_FULL_TURN - 1)))
    return (places <= last).reshape(array.shape)


def _drawn(patch: Patch, array: Array, element: ElementType, stream: Stream) -> Array:
    if patch.low == patch.high and element.is_inexact:
        return stored(np.full(array.shape, min(max(patch.low, element.lowest), element.highest)), element)
    return uniform(stream, ArrayShape(element, array.shape), patch.low, patch.high)
