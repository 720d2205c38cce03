"""Gathering evidence about the parts in doubt, a round at a time, until none is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xla_runner.interpreter.choices import Choices
from xla_runner.interpreter.devices import Variation
from xla_runner.interpreter.numerics import Numerics
from xla_runner.literals.types import Array
from xla_runner.platforms.base import Arguments
from xla_runner.rounding.behaviour import INEXACT, Trait
from xla_runner.rounding.sample import Sample
from xla_runner.verdicts import parts
from xla_runner.verdicts.evaluations import FLUSHED, SAMPLED, Evaluator
from xla_runner.verdicts.evidence import CHEAP_SECONDS, Evidence, Scout, State
from xla_runner.verdicts.parts import Part
from xla_runner.verdicts.recovery import Followed

# How many samples and scouts there are after each round. The evidence doubles, so reviewing it stays cheap.
_ROUNDS = ((1, 0), (2, 2), (4, 6), (8, 14), (16, 24), (32, 32), (47, 32))
# These cycles have no common factor, so scouts meet every combination.
_SCOUT_AMPLITUDES, _SCOUT_LANDINGS, _SCOUTS_PER_FLUSH = (4, 4, 2, 1), (1, 0.5, 0.5), 5
_FIRST_SCOUT = 1000
_SAMPLES_PER_FLUSH = 4
_MIXED_VARIANTS, _EXTREMES = 4, 6
_MOST_EVIDENCE_BYTES = 1 << 31


class Rounds:
    def __init__(
        self, evaluator: Evaluator, arguments: Arguments, everyone: Sequence[Part], followed: Followed | None
    ) -> None:
        self._evaluator, self._arguments, self._everyone = evaluator, arguments, everyone
        self._cheap = evaluator.seconds < CHEAP_SECONDS
        self._sampled = replace(SAMPLED, choosing=followed is not None)
        self._known, self._settled = (followed.known, followed.settled) if followed else (Choices(), Choices())
        self._active: list[Part] = []

    def run(self) -> None:
        waiting = self._still_in_doubt(self._everyone)
        while waiting:
            waiting = self._still_in_doubt(self._settle(waiting))

    def _still_in_doubt(self, candidates: Sequence[Part]) -> list[Part]:
        failed = {part.claim for part in self._everyone if part.finding.state is State.ILLEGAL}
        if failed and not self._cheap:
            # More evidence could not change the module's verdict.
            return []
        return [part for part in candidates if part.in_doubt and part.claim not in failed]

    def _settle(self, doubted: list[Part]) -> list[Part]:
        """Gives the parts for whose evidence there was no room."""
        self._active, postponed = doubted, []
        scouted, sampled = dict.fromkeys(doubted, 0), 0
        for number, (samples, scouts) in enumerate(_ROUNDS):
            last = number == len(_ROUNDS) - 1
            self._add_samples(range(sampled, samples))
            sampled = samples
            if number == (0 if self._cheap else 1):
                self._add_variants()
            scouting = [part for part in self._active if last or part.finding.needs_scouts or part.evidence.may_jump]
            for scout in range(scouts):
                self._add_scout(scout, [part for part in scouting if scouted[part] <= scout])
            scouted |= dict.fromkeys(scouting, scouts)
            for part in self._active:
                part.evidence.complete = last
            parts.review(self._active)
            remaining = self._still_in_doubt(self._active)
            while len(remaining) > 1 and 2 * sum(part.evidence.nbytes for part in remaining) > _MOST_EVIDENCE_BYTES:
                postponed.append(remaining.pop())
            for part in set(self._active).difference(remaining):
                part.forget()
            self._active = remaining
            if not remaining:
                break
        return postponed

    def _having(self, traits: Trait) -> list[Part]:
        return [part for part in self._active if part.evidence.traits & traits]

    def _evaluate(
        self, takers: Sequence[Part], numerics: Numerics, sample: Sample, choices: Choices
    ) -> Iterator[tuple[Evidence, Array]]:
        if not takers:
            return
        # Asking for the same outputs each time spares the evaluator another lowering.
        wanted = {part.claim.leaf for part in self._active}
        results = self._evaluator.attempt(numerics, self._arguments, wanted, Variation(sample, choices))
        for part in takers:
            if results is not None and (values := part.taken(results)) is not None:
                yield part.evidence, values

    def _add_samples(self, numbers: range) -> None:
        for number in numbers:
            sample = Sample(number, flushes=number % _SAMPLES_PER_FLUSH == 0, in_order=number == 0)
            for evidence, values in self._evaluate(self._having(Trait.ROUNDED), self._sampled, sample, self._settled):
                evidence.samples.append(values)

    def _add_scout(self, number: int, scouting: Sequence[Part]) -> None:
        landing = _SCOUT_LANDINGS[number % len(_SCOUT_LANDINGS)]
        for rounds in (True, False):
            # What no arithmetic rounds has only the answers that are legal as they stand.
            amplitude = _SCOUT_AMPLITUDES[number % len(_SCOUT_AMPLITUDES)] if rounds else 0
            takers = [part for part in scouting if (Trait.ROUNDED in part.evidence.traits) == rounds]
            sample = Sample(_FIRST_SCOUT + number, amplitude, landing, flushes=(number + 1) % _SCOUTS_PER_FLUSH == 0)
            for evidence, values in self._evaluate(takers, self._sampled, sample, replace(self._known, seed=number)):
                evidence.scouts.append(Scout(amplitude, values))

    def _add_variants(self) -> None:
        flushed = replace(FLUSHED, choosing=self._sampled.choosing)
        in_order = Sample(0, amplitude=0, landing=1, in_order=True)
        variants = [
            ("flushed subnormals", Trait.COMPUTED, flushed, Sample(0)),
            ("a sum taken one term at a time", Trait.ROUNDED | Trait.OPEN, self._sampled, in_order),
        ]
        for number in range(1, 1 + _MIXED_VARIANTS) if self._cheap else ():
            mixed = Sample(number, amplitude=0, landing=0.5, in_order=number % 2 == 0)
            variants.append(("excess precision, double rounding or folded constants", INEXACT, self._sampled, mixed))
        for cause, traits, numerics, sample in variants:
            for evidence, values in self._evaluate(self._having(traits), numerics, sample, self._settled):
                evidence.variants.append((cause, values))
        drawing = [part for part in self._active if part.evidence.draws_unknown]
        for seed in range(_EXTREMES):
            extreme = replace(self._known, seed=seed, extreme=True)
            for evidence, values in self._evaluate(drawing, self._sampled, Sample(0, amplitude=0), extreme):
                evidence.extremes.append(values)
        for part in self._active:
            part.evidence.has_variants = True
