"""Gathering evidence about a back end's outputs, a round at a time, until none is in doubt."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.interpreter.choices import Choices
from xla_runner.interpreter.devices import Variation
from xla_runner.interpreter.numerics import Numerics, cast
from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import Dims, Value
from xla_runner.literals.types import Array, ElementType
from xla_runner.parallel import parallel_products, spans
from xla_runner.platforms.base import Arguments
from xla_runner.rounding.behaviour import INEXACT, Trait
from xla_runner.rounding.sample import Sample
from xla_runner.verdicts import comparison, floats, lineage, sets
from xla_runner.verdicts.evaluations import DECLARED, EXACT, FLUSHED, SAMPLED, Evaluator, by_device
from xla_runner.verdicts.evidence import CHEAP_SECONDS, Evidence, Finding, Scout, State
from xla_runner.verdicts.recovery import Followed, Recovery

# The samples and the scouts that each round adds. The evidence is reviewed after each.
_ROUNDS = ((1, 0), (1, 2), (2, 4), (4, 8), (8, 10), (16, 8), (15, 0))
_SCOUT_AMPLITUDES = (4, 4, 2, 1)
_EXTREMES = 6
# A large output is examined in parts of at most this many elements, which bounds the memory that statistics take.
_PART = 1 << 19
_MOST_EVIDENCE_BYTES = 1 << 31
_IN_ORDER = "a sum taken one term at a time"
_MIXED = "excess precision, double rounding or folded constants"


@dataclass(eq=False)
class Claim:
    """One output of one side."""

    device: int
    leaf: int
    values: Array
    finding: Finding = field(default_factory=lambda: Finding(State.DOUBTFUL))
    # The answer in f64, where that was computed.
    exact: Array | None = None


@dataclass(eq=False)
class _Part:
    claim: Claim
    index: tuple[slice, ...]
    evidence: Evidence
    finding: Finding = field(default_factory=lambda: Finding(State.DOUBTFUL))

    def review(self) -> None:
        self.finding = (sets if _forms_a_set(self.evidence.element, self.evidence.traits) else floats).review(
            self.evidence
        )

    def taken(self, results: list[list[Array]]) -> Array | None:
        """This part of one evaluation; None if a dynamic size came out differently."""
        output = results[self.claim.device][self.claim.leaf]
        if output.shape != self.claim.values.shape:
            return None
        values = _flat(output, self.index, self.evidence.element, self.evidence.traits)
        # A view would keep the whole output alive.
        return values.copy() if values.size < output.size else values


def _forms_a_set(element: ElementType, traits: Trait) -> bool:
    return not element.is_inexact or element.bits < 16 or Trait.ROUNDED not in traits


def _flat(output: Array, index: tuple[slice, ...], element: ElementType, traits: Trait) -> Array:
    values = output[(*index, ...)]
    if _forms_a_set(element, traits) and values.dtype != element.dtype:
        values = np.asarray(cast(values.dtype, element.dtype)(values))
    return comparison.parts(comparison.widen(values)).ravel()


def _cuts(dims: Dims) -> list[tuple[slice, ...]]:
    depth = next((axis for axis in range(len(dims)) if math.prod(dims[axis + 1 :]) <= _PART), None)
    if depth is None:
        return [()]
    count = -(-dims[depth] // (_PART // math.prod(dims[depth + 1 :])))
    return list(
        itertools.product(*(spans(size, 1) for size in dims[:depth]), spans(dims[depth], -(-dims[depth] // count)))
    )


class Arbiter:
    """Judges results of one module."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator

    @cached_property
    def traits(self) -> list[Trait]:
        return lineage.of_outputs(self.evaluator.module)


class Hearing:
    """The evaluations of a module on one set of arguments."""

    def __init__(self, arbiter: Arbiter, arguments: Arguments, chance: float, declared: Sequence[Value] | None) -> None:
        """`chance` is that of a false alarm. `declared` is the interpreter's own result, if it is known."""
        self.traits, self._evaluator = arbiter.traits, arbiter.evaluator
        self._arguments, self._chance = arguments, chance
        self._plain: dict[Numerics, tuple[set[int], list[list[Array]] | None]] = {}
        if declared is not None:
            self._plain[DECLARED] = set(range(len(self.traits))), by_device(declared)

    def _plainly(self, numerics: Numerics, wanted: set[int]) -> list[list[Array]] | None:
        covered, results = self._plain.get(numerics, (set(), None))
        if not wanted <= covered:
            run = self._evaluator.run if numerics == DECLARED else self._evaluator.attempt
            results = run(numerics, self._arguments, wanted)
            self._plain[numerics] = wanted, results
        return results

    def _needing_f64(self, leaves: set[int]) -> set[int]:
        narrow = self._evaluator.has_narrower_floats
        return {leaf for leaf in leaves if narrow and self.traits[leaf] & INEXACT}

    def prepare(self) -> None:
        """Get the exact answer now, while the back end is still at work."""
        leaves = {
            leaf
            for leaf, traits in enumerate(self.traits)
            if Trait.FACTORED not in traits and Trait.DRAWN not in traits
        }
        element_types = [leaf.type for leaf in shapes.leaves(self._evaluator.module.result_shape)]
        wanted = {
            leaf for leaf in self._needing_f64(leaves) if not _forms_a_set(element_types[leaf], self.traits[leaf])
        }
        # An op at which the run stops is met again when the claims are settled.
        with suppress(RunnerError):
            if wanted:
                self._plainly(EXACT, self._needing_f64(leaves))

    def settle(self, claims: Sequence[Claim]) -> None:
        """Give each of one side's claims its finding."""
        try:
            self._settle(claims)
        except RunnerError as error:
            if len(claims) == 1:
                claims[0].finding = self._unarbitrated(claims[0], error)
                return
            # The other outputs may not need the op at which the interpreter stops.
            self.settle(claims[: len(claims) // 2])
            self.settle(claims[len(claims) // 2 :])

    def _unarbitrated(self, claim: Claim, error: RunnerError) -> Finding:
        if self.traits[claim.leaf] & (INEXACT | Trait.COMPUTED | Trait.OPEN):
            return Finding(State.VAGUE, f"rounding may explain the difference, but the interpreter stops at {error}")
        return Finding(State.ILLEGAL, "there is no rounding that could explain the difference")

    def _settle(self, claims: Sequence[Claim]) -> None:
        chance = self._chance / len(claims)
        # Other signs or draws would make the plain evaluations differ from each other, so those are never used.
        plain = [each for each in claims if not self.traits[each.leaf] & (Trait.FACTORED | Trait.DRAWN)]
        parts = self._screen(plain, chance, None) if plain else []
        doubted = {part.claim for part in parts if part.finding.state is State.DOUBTFUL}
        is_open = [each for each in claims if Trait.OPEN in self.traits[each.leaf]]
        followed = None
        if any(each in doubted or each not in plain for each in is_open):
            wanted = {each.leaf for each in claims}
            shown = {(each.device, each.leaf): each.values for each in is_open}
            followed = Recovery(self._evaluator, self._arguments, shown, wanted).follow(
                searches=self._evaluator.seconds < 1
            )
            parts = [part for part in parts if part.claim not in is_open] + self._screen(is_open, chance, followed)
        waiting = [part for part in parts if part.finding.state is State.DOUBTFUL]
        while waiting and not self._may_stop(parts):
            waiting = self._gather(waiting, parts, followed)
        for claim in claims:
            claim.finding = _joined(claim, [part for part in parts if part.claim is claim])
            if followed and claim in is_open:
                _add_choices(claim, followed, self.traits[claim.leaf])

    @property
    def _cheap(self) -> bool:
        return self._evaluator.seconds < CHEAP_SECONDS

    def _may_stop(self, parts: Sequence[_Part]) -> bool:
        """Once a costly module has a mismatch, more evidence could not change its verdict."""
        return not self._cheap and any(part.finding.state is State.ILLEGAL for part in parts)

    def _screen(self, claims: Sequence[Claim], chance: float, followed: Followed | None) -> list[_Part]:
        """A first review, by the declared evaluation and the exact one alone."""
        leaves = {each.leaf for each in claims}
        declared = followed.results if followed else self._plainly(DECLARED, leaves)
        assert declared is not None
        inexact = self._needing_f64(
            {
                each.leaf
                for each in claims
                if not _forms_a_set(types.from_dtype(each.values.dtype), self.traits[each.leaf])
                or not shapes.identical(each.values, declared[each.device][each.leaf])
            }
        )
        exact = None
        if inexact and followed:
            variation = Variation(choices=followed.settled)
            exact = self._evaluator.attempt(replace(EXACT, choosing=True), self._arguments, inexact, variation)
        elif inexact:
            exact = self._plainly(EXACT, inexact)
        parts = []
        for claim in claims:
            own = declared[claim.device][claim.leaf]
            if own.shape != claim.values.shape:
                raise RunnerError(f"a result of {shapes.shape_of(own)}")
            claim.exact = exact[claim.device][claim.leaf] if exact and claim.leaf in inexact else None
            if claim.exact is not None and claim.exact.shape != own.shape:
                claim.exact = None
            parts += self._parts(claim, own, chance, followed.unfollowed if followed else "")
        _review(parts)
        return parts

    def _parts(self, claim: Claim, declared: Array, chance: float, unfollowed: str) -> Iterator[_Part]:
        element, traits = types.from_dtype(claim.values.dtype), self.traits[claim.leaf]
        cuts = _cuts(claim.values.shape)
        for index in cuts:
            values, own = (_flat(each, index, element, traits) for each in (claim.values, declared))
            exact = own if claim.exact is None else _flat(claim.exact, index, element, traits)
            dims = claim.values[(*index, ...)].shape
            evidence = Evidence(
                claim=values,
                element=element,
                dims=(*dims, 2) if element.kind == "complex" else dims,
                origin=(*(cut.start for cut in index), *[0] * (len(dims) - len(index))),
                traits=traits,
                budget=chance / len(cuts),
                seconds=self._evaluator.seconds,
                unfollowed=unfollowed,
                declared=own,
                exact=exact if _forms_a_set(element, traits) else exact.astype(np.float64, copy=False),
            )
            yield _Part(claim, index, evidence)

    def _gather(self, parts: list[_Part], everyone: Sequence[_Part], followed: Followed | None) -> list[_Part]:
        """Run the rounds for `parts`. Gives those for whose evidence there was no room."""
        numerics = replace(SAMPLED, choosing=followed is not None)
        known, settled = (followed.known, followed.settled) if followed else (Choices(), Choices())
        postponed: list[_Part] = []

        def evaluate(
            takers: Sequence[_Part], numerics: Numerics, sample: Sample, choices: Choices
        ) -> Iterator[tuple[Evidence, Array]]:
            wanted = {part.claim.leaf for part in (parts if numerics.sampled else takers)}
            results = takers and self._evaluator.attempt(numerics, self._arguments, wanted, Variation(sample, choices))
            for part in takers if results else ():
                if (values := part.taken(results)) is not None:
                    yield part.evidence, values

        samples = scouts = 0
        scouted: dict[_Part, int] = dict.fromkeys(parts, 0)
        for number, (more_samples, more_scouts) in enumerate(_ROUNDS):
            last = number == len(_ROUNDS) - 1
            rounding = [part for part in parts if Trait.ROUNDED in part.evidence.traits]
            for sample in range(samples, samples + more_samples):
                varied = Sample(sample, flushes=sample % 4 == 0, in_order=sample == 0)
                for evidence, values in evaluate(rounding, numerics, varied, settled):
                    evidence.samples.append(values)
            samples, scouts = samples + more_samples, scouts + more_scouts
            if number == (0 if self._cheap else 1):
                for cause, takers, own_numerics, varied in self._variants(parts, numerics):
                    for evidence, values in evaluate(takers, own_numerics, varied, settled):
                        evidence.variants.append((cause, values))
                for seed in range(_EXTREMES):
                    takers = [part for part in parts if part.evidence.draws_unknown]
                    for evidence, values in evaluate(
                        takers, numerics, Sample(0, 0), replace(known, seed=seed, extreme=True)
                    ):
                        evidence.extremes.append(values)
                for part in parts:
                    part.evidence.has_variants = True
            scouting = [part for part in parts if last or part.finding.needs_scouts or part.evidence.may_jump]
            for scout in range(min((scouted[part] for part in scouting), default=scouts), scouts):
                for rounds in (True, False):
                    takers = [
                        part
                        for part in scouting
                        if scouted[part] <= scout and (Trait.ROUNDED in part.evidence.traits) == rounds
                    ]
                    amplitude = _SCOUT_AMPLITUDES[scout % len(_SCOUT_AMPLITUDES)] if rounds else 0
                    varied = Sample(1000 + scout, amplitude, landing=(1, 0.5, 0.5)[scout % 3], flushes=scout % 5 == 4)
                    for evidence, values in evaluate(takers, numerics, varied, replace(known, seed=scout)):
                        evidence.scouts.append(Scout(amplitude, values))
            for part in scouting:
                scouted[part] = scouts
            for part in parts:
                part.evidence.complete = last
            _review(parts)
            for part in parts:
                if part.finding.state is not State.DOUBTFUL:
                    part.evidence = _forgotten(part.evidence)
            failed = {part.claim for part in everyone if part.finding.state is State.ILLEGAL}
            parts = [part for part in parts if part.finding.state is State.DOUBTFUL and part.claim not in failed]
            if self._may_stop(everyone):
                return []
            while len(parts) > 1 and 2 * sum(part.evidence.nbytes for part in parts) > _MOST_EVIDENCE_BYTES:
                postponed.append(parts.pop())
                postponed[-1].evidence = _forgotten(postponed[-1].evidence)
            if not parts:
                break
        return postponed

    def _variants(
        self, parts: Sequence[_Part], sampled: Numerics
    ) -> Iterator[tuple[str, list[_Part], Numerics, Sample]]:
        """Evaluations that are legal as they stand, each with its cause and the parts that it may explain."""

        def having(traits: Trait) -> list[_Part]:
            return [part for part in parts if part.evidence.traits & traits]

        yield "flushed subnormals", having(Trait.COMPUTED), replace(FLUSHED, choosing=sampled.choosing), Sample(0)
        yield _IN_ORDER, having(Trait.ROUNDED | Trait.OPEN), sampled, Sample(0, 0, landing=1, in_order=True)
        if self._cheap:
            for number in range(1, 5):
                yield _MIXED, having(INEXACT), sampled, Sample(number, 0, landing=0.5, in_order=number % 2 == 0)


def _review(parts: Sequence[_Part]) -> None:
    with np.errstate(all="ignore"):
        if sum(len(part.evidence.claim) for part in parts) > _PART // 4:
            parallel_products(_Part.review, parts)
        else:
            for part in parts:
                part.review()


def _forgotten(evidence: Evidence) -> Evidence:
    return replace(evidence, samples=[], variants=[], scouts=[], extremes=[], has_variants=False, complete=False)


def _joined(claim: Claim, parts: Sequence[_Part]) -> Finding:
    """The finding of a whole output. Positions and counts are of its elements, complex or not."""
    width = 2 if claim.values.dtype.kind == "c" else 1
    order = (State.LEGAL, State.VAGUE, State.DOUBTFUL, State.ILLEGAL)
    finding = replace(max((part.finding for part in parts), key=lambda each: order.index(each.state)))
    starts = np.cumsum([0, *(len(part.evidence.claim) for part in parts)])
    offenders = np.concatenate([part.finding.offenders + start for part, start in zip(parts, starts, strict=False)])
    finding.offenders = offenders if width == 1 else np.unique(offenders // width)
    finding.unchecked = sum(part.finding.unchecked for part in parts) // width
    if finding.state is State.VAGUE and finding.unchecked < 0.9 * claim.values.size and len(parts) > 1:
        finding.state = State.LEGAL
    if finding.state is State.DOUBTFUL:
        finding.state, finding.reason = State.VAGUE, "it was still in doubt when another output was found to mismatch"
    return finding


def _add_choices(claim: Claim, followed: Followed, traits: Trait) -> None:
    finding = claim.finding
    if followed.objection:
        finding.state, finding.reason = State.ILLEGAL, followed.objection
    elif finding.state is State.ILLEGAL and followed.doubt and Trait.FACTORED in traits:
        finding.state, finding.reason = State.VAGUE, followed.doubt
    elif finding.state is State.ILLEGAL and followed.followed:
        finding.reason += f", whatever the choice of {followed.followed}"
    elif finding.state is State.LEGAL and followed.followed:
        finding.reason = f"what is left open: {followed.followed}"
