"""Recovering from a back end's result the choices that it made, so that the reference can make the same.

Two runs with tags in place of the open results show which of their elements reach the outputs unchanged.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xla_runner.interpreter.choices import TAG_IMAGINARY, Choices, Guide, Journal, Place, tag_bits
from xla_runner.interpreter.devices import Variation
from xla_runner.interpreter.ops.open_factors import OPEN_FACTORS
from xla_runner.literals.types import Array
from xla_runner.platforms.base import Arguments
from xla_runner.verdicts import comparison
from xla_runner.verdicts.evaluations import DECLARED, EXACT, Evaluator, Results

CHOOSING, CHOOSING_EXACTLY = replace(DECLARED, choosing=True), replace(EXACT, choosing=True)
# Tags of this many bits in all are unlikely to meet by chance.
_SIGNATURE_BITS = 46
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# The search for signs tries at most so many vectors.
_MOST_VECTORS = 512
# A distance, relative to the outputs' size, that is more than rounding.
_PLAIN_DISTANCE = 1e-3
_Guides = dict[Place, list[Guide | None]]


class Followed(NamedTuple):
    """The declared evaluation that is nearest to a back end's, and how to get others like it."""

    results: Results
    # For scouts, which choose at random where the back end's choice is unknown; and for all other runs.
    known: Choices
    settled: Choices
    # In words: what was open and could be followed, what could not, and what is wrong with the back end's choices.
    followed: str
    unfollowed: str
    objection: str
    doubt: str


def _signature(runs: Sequence[Array]) -> Array:
    """One number for each element, from its tags in several runs, whatever their signs. 0 where one is no tag."""
    signature, tagged = np.zeros(runs[0].size, np.uint64), np.ones(runs[0].size, bool)
    for values in runs:
        sizes = np.abs(comparison.widen(values).real.astype(np.float64).ravel())
        tagged &= (sizes >= 1) & (sizes < 2.0**32) & (sizes == np.rint(sizes))
        signature = (signature + np.where(tagged, sizes, 0).astype(np.uint64)) * _MIXER
    return signature * tagged


def _undone(values: Array, tags: Array, like: Array) -> Array:
    """`values` without the negation or the conjugation that their `tags` show."""
    values, tags = comparison.widen(values), comparison.widen(tags)
    values = np.where(tags.real < 0, -values, values) if values.dtype.kind in "ifc" else values
    if values.dtype.kind == "c":
        values = np.where(tags.imag * np.sign(tags.real) == -TAG_IMAGINARY, values.conj(), values)
    return (values if like.dtype.kind == "c" else values.real).astype(like.dtype)


class Recovery:
    def __init__(
        self,
        evaluator: Evaluator,
        arguments: Arguments,
        claims: Mapping[tuple[int, int], Array],
        wanted: Collection[int],
    ) -> None:
        """`claims` holds the back end's outputs that may show its choices, by device and leaf."""
        self._evaluator, self._arguments, self._claims, self._wanted = evaluator, arguments, claims, wanted

    def _run(self, choices: Choices) -> tuple[Results, Journal]:
        variation = Variation(choices=choices)
        return self._evaluator.run(CHOOSING, self._arguments, self._wanted, variation), variation.journal

    def _tagged_runs(self, journal: Journal) -> list[tuple[Results, Journal]]:
        whole = [each for entry in journal.entries.values() for each in entry.results if each is not None]
        bits = min((tag_bits(each.dtype) for each in whole if each.dtype.kind in "iu"), default=_SIGNATURE_BITS)
        runs = []
        for seed in range(max(math.ceil(_SIGNATURE_BITS / bits), 2)):
            variation = Variation(choices=Choices(tagging=seed))
            results = self._evaluator.attempt(CHOOSING_EXACTLY, self._arguments, self._wanted, variation)
            if results is None:
                return []
            runs.append((results, variation.journal))
        return runs

    def _views(self, runs: Sequence[Results]) -> Iterator[list[Array]]:
        """Each claim with the same output of each run. Imaginary parts may come from a real result of their own."""
        for (device, leaf), claim in self._claims.items():
            arrays = [claim, *(results[device][leaf] for results in runs)]
            if all(each.shape == claim.shape for each in arrays):
                yield arrays
                if claim.dtype.kind == "c":
                    yield [each.imag for each in arrays]

    def _guides(self, own: Results, journal: Journal) -> _Guides:
        runs = self._tagged_runs(journal)
        sources = [
            (place, position, values)
            for place, entry in journal.entries.items()
            for position, values in enumerate(entry.results)
            if values is not None and runs and all(_holds(tagged, place, position, values) for _, tagged in runs)
        ]
        if not sources:
            return {}
        signatures = np.concatenate(
            [_signature([_result(tagged, place, position) for _, tagged in runs]) for place, position, _ in sources]
        )
        order, starts = np.argsort(signatures), np.cumsum([0, *(values.size for *_, values in sources)])
        guides: _Guides = {}
        for claim, our_output, *outputs in self._views([own, *(results for results, _ in runs)]):
            found = _signature(outputs)
            origins = order[np.minimum(np.searchsorted(signatures, found, sorter=order), len(order) - 1)]
            [shown] = np.nonzero((signatures[origins] == found) & (found != 0))
            numbers = np.searchsorted(starts, origins[shown], "right") - 1
            for number in np.unique(numbers):
                place, position, values = sources[number]
                here = shown[numbers == number]
                there, tags = origins[here] - starts[number], outputs[0].ravel()[here]
                # Only if our own result came through unchanged can the back end's be read back.
                ours = _undone(our_output.ravel()[here], tags, values)
                if comparison.distance(comparison.parts(ours), comparison.parts(values.ravel()[there])).any():
                    continue
                results = guides.setdefault(place, [None] * len(journal.entries[place].results))
                guide = results[position] or Guide(values.copy(), np.zeros(values.shape, bool))
                guide.values.reshape(-1)[there] = _undone(claim.ravel()[here], tags, values)
                guide.known.reshape(-1)[there] = True
                results[position] = guide
        return guides

    def _distance(self, results: Results) -> float:
        total = 0.0
        for (device, leaf), claim in self._claims.items():
            if results[device][leaf].shape == claim.shape:
                gaps = comparison.distance(comparison.parts(claim), comparison.parts(results[device][leaf]))
                size = np.abs(np.nan_to_num(comparison.widen(claim))).sum(dtype=np.float64)
                total += float(gaps[np.isfinite(gaps)].sum() / (size or 1))
        return total

    def _search_signs(self, guides: _Guides, journal: Journal, results: Results) -> _Guides:
        """Vectors that reach the outputs only through arithmetic get the signs that bring those nearest."""
        signs: _Guides = {}
        vectors = []
        for place, entry in journal.entries.items():
            if entry.signed is not None and place not in guides:
                values: Any = entry.results[entry.signed]
                signs[place] = [None] * len(entry.results)
                signs[place][entry.signed] = Guide(values, np.ones(values.shape, bool))
                vectors += [
                    values[index[:-1]][:, index[-1]] for index in np.ndindex(*values.shape[:-2], values.shape[-1])
                ]
        best = self._distance(results)
        for vector in vectors if len(vectors) <= _MOST_VECTORS and best > _PLAIN_DISTANCE else ():
            vector *= -1
            distance = self._distance(self._run(Choices(guides | signs))[0])
            if distance < best - _PLAIN_DISTANCE / len(vectors):
                best = distance
            else:
                vector *= -1
        return signs

    def follow(self, searches: bool) -> Followed:
        results, journal = self._run(Choices())
        differs = any(
            not np.array_equal(claim, results[device][leaf]) for (device, leaf), claim in self._claims.items()
        )
        guides = self._guides(results, journal) if journal.entries and differs else {}
        if guides:
            results, journal = self._run(Choices(guides))
        if searches and differs and (signs := self._search_signs(guides, journal, results)):
            results, journal = self._run(Choices(guides | signs))
        # Other runs follow this one's factors. Left alone they would find other signs, and from a wrong guide, which
        # has no one nearest answer, they would scatter so widely that it passed.
        factors: _Guides = {
            place: [None if each is None else Guide(each, np.ones(each.shape, bool)) for each in entry.results]
            for place, entry in journal.entries.items()
            if entry.what == OPEN_FACTORS
        }
        known = guides | {place: _as_far_as(factors[place], guides[place]) for place in guides.keys() & factors.keys()}
        followed, unfollowed = (
            "; ".join(
                sorted(
                    {entry.what for place, entry in journal.entries.items() if _is_whole(guides.get(place)) == whole}
                )
            )
            for whole in (True, False)
        )
        objection, doubt = (next(iter(each.values()), "") for each in (journal.objections, journal.doubts))
        return Followed(results, Choices(known), Choices(guides | factors), followed, unfollowed, objection, doubt)


def _as_far_as(whole: Sequence[Guide | None], guides: Sequence[Guide | None]) -> list[Guide | None]:
    return [own and guide and Guide(own.values, guide.known) for own, guide in zip(whole, guides, strict=True)]


def _is_whole(guides: Sequence[Guide | None] | None) -> bool:
    return any(guide.known.all() for guide in guides or () if guide)


def _holds(journal: Journal, place: Place, position: int, like: Array) -> bool:
    result = journal.entries[place].results[position] if place in journal.entries else None
    return result is not None and result.shape == like.shape


def _result(journal: Journal, place: Place, position: int) -> Array:
    result = journal.entries[place].results[position]
    assert result is not None
    return result
