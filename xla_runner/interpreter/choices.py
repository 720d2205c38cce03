"""How one run settles what the specification leaves open: as usual, at random, or as a back end did."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from xla_runner.literals.types import Array, make_complex

# A journal keeps results up to so many elements in all. Later choices are made, but cannot be recovered.
_JOURNAL_LIMIT = 1 << 26
# Whole numbers below this survive a conversion to f32.
_TAG_BITS = 23
# The imaginary part of a complex tag. Its sign shows a conjugation.
TAG_IMAGINARY = 0.25


class Place(NamedTuple):
    """One execution of one instruction."""

    instruction: int
    device: int
    occurrence: int


class Guide(NamedTuple):
    """What is known of a result that a back end got."""

    values: Array
    known: Array


@dataclass(frozen=True)
class Choices:
    # For each place, a guide or None for each result. The op takes the legal answer that is nearest to them.
    guides: Mapping[Place, Sequence[Guide | None]] = field(default_factory=dict)
    # Without a guide, it takes its usual answer, or with a seed a random one.
    seed: int | None = None
    # Random numbers are all as low, or all as high, as they can be.
    extreme: bool = False
    # With this seed, open results are replaced by tags, which show where in the module's result they go.
    tagging: int | None = None


class Entry(NamedTuple):
    what: str
    # None for a result that is not open.
    results: list[Array | None]
    # The result whose columns each have a sign of their own.
    signed: int | None


@dataclass
class Journal:
    """What was open in one run, and what its guides were found to be."""

    entries: dict[Place, Entry] = field(default_factory=dict)
    # Guides that are no legal answer, in words.
    objections: dict[Place, str] = field(default_factory=dict)
    # Guides that may be legal, but say too little to be followed.
    doubts: dict[Place, str] = field(default_factory=dict)
    occurrences: Counter[tuple[int, int]] = field(default_factory=Counter)
    room: int = _JOURNAL_LIMIT


def tag_bits(dtype: np.dtype[Any]) -> int:
    """How many bits a tag has in an array of `dtype`; 0 if the type is too small for tags."""
    if dtype.kind in "iu":
        return min(8 * dtype.itemsize - 1, _TAG_BITS)
    return _TAG_BITS if dtype in (np.float64, np.complex128) else 0


class Choice:
    """One open answer, while its op runs."""

    def __init__(self, choices: Choices, journal: Journal, instruction: int, device: int) -> None:
        self._choices, self._journal = choices, journal
        self._place = Place(instruction, device, journal.occurrences[instruction, device])
        journal.occurrences[instruction, device] += 1
        self.seed, self.extreme = choices.seed, choices.extreme

    def generator(self, seed: int | None) -> "np.random.Generator":
        return np.random.default_rng([0 if seed is None else 1 + seed, *(each % (1 << 64) for each in self._place)])

    def guide(self, position: int, like: Any) -> Guide | None:
        guides = self._choices.guides.get(self._place)
        guide = guides[position] if guides else None
        return guide if guide and guide.values.shape == like.shape else None

    def object(self, objection: str) -> None:
        if objection:
            self._journal.objections[self._place] = objection

    def repeats(self, what: str, values: Any) -> bool:
        """Whether an earlier open answer of this kind on this device was the same."""
        earlier = (entry for place, entry in self._journal.entries.items() if place.device == self._place.device)
        return any(each.what == what and np.array_equal(each.results[0], values) for each in earlier)  # type: ignore[arg-type]

    def doubt(self, doubt: str) -> None:
        self._journal.doubts[self._place] = doubt

    def made(
        self, what: str, results: Sequence[Any], positions: Collection[int] | None = None, signed: int | None = None
    ) -> list[Any]:
        """Note that the results at `positions`, by default all, were open. Gives the results to go on with."""
        positions = range(len(results)) if positions is None else positions
        results, journal = list(results), self._journal
        journal.room -= sum(results[at].size for at in positions)
        if journal.room < 0:
            positions = ()
        if self._choices.tagging is not None:
            generator = self.generator(self._choices.tagging)
            for at in positions:
                results[at] = _tags(generator, results[at])
        kept = [np.array(each) if at in positions else None for at, each in enumerate(results)]
        journal.entries[self._place] = Entry(what, kept, signed if positions else None)
        return results


def _tags(generator: "np.random.Generator", like: Any) -> Any:
    bits = tag_bits(like.dtype)
    if not bits:
        return like
    tags = np.asarray(generator.integers(1, 1 << bits, like.shape))
    if like.dtype.kind == "c":
        return make_complex(tags.astype(np.float64), np.float64(TAG_IMAGINARY))
    return tags.astype(like.dtype)
