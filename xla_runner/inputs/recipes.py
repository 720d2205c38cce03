"""How a set of arguments departs from the usual one: a few exact steps on single arrays."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from xla_runner.hlo.dataflow import Flow
from xla_runner.inputs.generation import Stream, stored, uniform
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import Array, ElementType

_SHARE_BITS = 32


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

    def steps(self) -> dict[Flow, list[tuple[int, Step]]]:
        """For each leaf that changes, its steps with the numbers of their changes."""
        steps: dict[Flow, list[tuple[int, Step]]] = {}
        for number, change in enumerate(self.changes):
            for leaf, step in change:
                steps.setdefault(leaf, []).append((number, step))
        return steps


def applied(step: Step, array: Array, element: ElementType, values: Stream, places: Stream) -> Array:
    """A new array. Arrays of one size that get the same stream of `places` are patched in the same elements."""
    if isinstance(step, Patch):
        drawn = _drawn(step, array, element, values)
        return drawn if step.share >= 1 else np.where(some_elements(places, array, step.share), drawn, array)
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


def some_elements(stream: Stream, array: Array, share: float) -> Array:
    """A mask that holds at least one element."""
    words = stream.words(array.size, _SHARE_BITS // 8)
    threshold = max(int(share * 2**_SHARE_BITS), int(words.min(initial=2**_SHARE_BITS - 1)))
    return (words <= threshold).reshape(array.shape)


def _drawn(patch: Patch, array: Array, element: ElementType, stream: Stream) -> Array:
    if patch.low == patch.high and element.is_inexact:
        return stored(np.full(array.shape, min(max(patch.low, element.lowest), element.highest)), element)
    return uniform(stream, ArrayShape(element, array.shape), patch.low, patch.high)
