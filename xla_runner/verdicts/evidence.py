"""A part of one output under examination, the legal evaluations of it, and what is found."""

from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import Array, ElementType
from xla_runner.rounding.behaviour import Trait

NOWHERE = np.zeros(0, np.intp)
# A module is cheap if a plain run takes less processor time than this.
CHEAP_SECONDS = 0.02
# An output is vague if this share of it is.
VAGUE_SHARE = 0.9
_LAST_REVIEW, _EARLIER_REVIEWS = 0.75, 6


class State(IntEnum):
    """From the mildest to the gravest."""

    LEGAL = auto()
    # Nothing speaks against it, but a wrong answer would have passed as well.
    VAGUE = auto()
    # More evidence is needed.
    DOUBTFUL = auto()
    ILLEGAL = auto()


@dataclass
class Finding:
    state: State
    reason: str = ""
    # Flat positions of the elements that are, or may be, at fault.
    offenders: Array = field(default_factory=lambda: NOWHERE)
    unchecked: int = 0
    # For a doubt: samples cannot lift it, but scouts may.
    needs_scouts: bool = False
    # For a pass: the smallest relative error of all elements, and absolute error of a typical one, that would fail.
    smallest_scale: float | None = None
    smallest_error: float | None = None


class Scout(NamedTuple):
    """An evaluation with amplified errors and random choices. It shows where a value can jump, and where to."""

    amplitude: int
    values: Array


@dataclass
class Evidence:
    """Arrays are flat. A complex element is two real ones, along a last axis of `dims`."""

    claim: Array
    element: ElementType
    dims: Dims
    # The index in the whole output at which this part starts.
    origin: Dims
    traits: Trait
    # The chance of a false alarm that this part may spend, over all its reviews.
    budget: float
    # The processor time of a plain evaluation.
    seconds: float
    # What was open in this run and could not be recovered from the result, in words.
    unfollowed: str

    declared: Array
    exact: Array
    # With errors of the real size.
    samples: list[Array] = field(default_factory=list)
    # Evaluations that are legal as they stand, by their cause.
    variants: list[tuple[str, Array]] = field(default_factory=list)
    scouts: list[Scout] = field(default_factory=list)
    # With every random number at an end of its range.
    extremes: list[Array] = field(default_factory=list)
    # The variants have all been tried; no more evidence of any kind will come.
    has_variants: bool = False
    complete: bool = False

    @property
    def cheap(self) -> bool:
        """Evaluations take so little time that every doubt is worth them."""
        return self.seconds < CHEAP_SECONDS

    @property
    def chance(self) -> float:
        """That of a false alarm in this review. The last one decides the close calls, so it gets the most."""
        return self.budget * (_LAST_REVIEW if self.complete else (1 - _LAST_REVIEW) / _EARLIER_REVIEWS)

    @property
    def evaluations(self) -> list[Array]:
        """All but the extremes."""
        variants, scouts = [each for _, each in self.variants], [each.values for each in self.scouts]
        return [self.declared, self.exact, *self.samples, *variants, *scouts]

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (*self.evaluations[2:], *self.extremes))

    @property
    def is_widest(self) -> bool:
        """The exact answer is no better than any other evaluation."""
        return self.element.component.bits == 64

    @property
    def may_jump(self) -> bool:
        return bool(self.traits & (Trait.JUMPS | Trait.OPEN))

    @property
    def cause_of_jumps(self) -> str:
        return f"what is left open: {self.unfollowed}" if self.unfollowed else "near-ties that rounding decides"

    @property
    def draws_unknown(self) -> bool:
        return Trait.DRAWN in self.traits and bool(self.unfollowed)
