"""Whether one side's outputs are a legal evaluation of the module: a screen, open choices, and then samples."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.interpreter.devices import Variation
from xla_runner.interpreter.numerics import Numerics
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.rounding.behaviour import INEXACT, Trait
from xla_runner.verdicts import lineage, parts
from xla_runner.verdicts.evaluations import DECLARED, EXACT, Evaluator, Results, by_device
from xla_runner.verdicts.evidence import Finding, State
from xla_runner.verdicts.parts import Claim, Part
from xla_runner.verdicts.recovery import Followed, Recovery
from xla_runner.verdicts.rounds import Rounds

# With other signs or draws, the plain evaluations would differ from each other by more than rounding.
_NEVER_PLAIN = Trait.FACTORED | Trait.DRAWN
# The search for signs takes a run for each vector, so a run must take less processor time than this.
_SEARCH_UP_TO_SECONDS = 1.0


class Arbiter:
    """What all hearings of one module share."""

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
        self._plain: dict[Numerics, tuple[set[int], Results | None]] = {}
        if declared is not None:
            self._plain[DECLARED] = set(range(len(self.traits))), by_device(declared)

    def _plainly(self, numerics: Numerics, wanted: set[int]) -> Results | None:
        covered, results = self._plain.get(numerics, (set(), None))
        if not wanted <= covered:
            run = self._evaluator.run if numerics == DECLARED else self._evaluator.attempt
            results = run(numerics, self._arguments, wanted)
            self._plain[numerics] = wanted, results
        return results

    def _needing_f64(self, leaves: set[int]) -> set[int]:
        return {leaf for leaf in leaves if self.traits[leaf] & INEXACT and self._evaluator.has_narrower_floats}

    def prepare(self) -> None:
        """Get the exact answer now, while the back end is still at work."""
        declared = shapes.leaves(self._evaluator.module.result_shape)
        leaves = self._needing_f64({leaf for leaf, traits in enumerate(self.traits) if not traits & _NEVER_PLAIN})
        # An op at which the run stops is met again when the claims are settled.
        with suppress(RunnerError):
            if not all(parts.forms_a_set(declared[leaf].type, self.traits[leaf]) for leaf in leaves):
                self._plainly(EXACT, leaves)

    def settle(self, claims: Sequence[Claim]) -> None:
        """Give each of one side's claims its finding."""
        try:
            with np.errstate(all="ignore"):
                self._settle(claims)
        except RunnerError as error:
            if len(claims) == 1:
                claims[0].finding = _unarbitrated(claims[0], error)
                return
            # The other outputs may not need the op at which the interpreter stops.
            self.settle(claims[: len(claims) // 2])
            self.settle(claims[len(claims) // 2 :])

    def _settle(self, claims: Sequence[Claim]) -> None:
        chance = self._chance / len(claims)
        screened = self._screen([each for each in claims if not each.traits & _NEVER_PLAIN], chance, None)
        is_open = {each: None for each in claims if Trait.OPEN in each.traits}
        followed = None
        if any(each.traits & _NEVER_PLAIN for each in is_open) or self._chose_otherwise(screened):
            shown = {(each.device, each.leaf): each.values for each in is_open}
            recovery = Recovery(self._evaluator, self._arguments, shown, {each.leaf for each in claims})
            followed = recovery.follow(searches=self._evaluator.seconds < _SEARCH_UP_TO_SECONDS)
            screened = [part for part in screened if part.claim not in is_open]
            screened += self._screen(list(is_open), chance, followed)
        Rounds(self._evaluator, self._arguments, screened, followed).run()
        by_claim: dict[Claim, list[Part]] = {each: [] for each in claims}
        for part in screened:
            by_claim[part.claim].append(part)
        for claim, own in by_claim.items():
            claim.finding = parts.joined(claim, own)
            if followed and claim in is_open:
                _add_choices(claim, followed)

    @staticmethod
    def _chose_otherwise(screened: Sequence[Part]) -> bool:
        return any(part.in_doubt and Trait.OPEN in part.claim.traits for part in screened)

    def _screen(self, claims: Sequence[Claim], chance: float, followed: Followed | None) -> list[Part]:
        """A first review, by the declared evaluation and the exact one alone."""
        declared = followed.results if followed else self._plainly(DECLARED, {each.leaf for each in claims})
        if not claims or declared is None:
            return []
        own = {each: declared[each.device][each.leaf] for each in claims}
        # An answer from a set that equals the reference's needs no other evidence.
        measured = {each.leaf for each in claims if not (each.forms_a_set and shapes.identical(each.values, own[each]))}
        inexact, exact = self._needing_f64(measured), None
        if inexact and followed:
            variation = Variation(choices=followed.settled)
            exact = self._evaluator.attempt(replace(EXACT, choosing=True), self._arguments, inexact, variation)
        elif inexact:
            exact = self._plainly(EXACT, inexact)
        screened = []
        for claim in claims:
            if own[claim].shape != claim.values.shape:
                raise RunnerError(f"a result of {shapes.shape_of(own[claim])}")
            answer = exact[claim.device][claim.leaf] if exact and claim.leaf in inexact else None
            claim.exact = answer if answer is not None and answer.shape == claim.values.shape else None
            cuts = parts.cuts(claim.values.shape)
            circumstances = {
                "budget": chance / len(cuts),
                "seconds": self._evaluator.seconds,
                "unfollowed": followed.unfollowed if followed else "",
            }
            screened += [Part(claim, cut, own[claim], **circumstances) for cut in cuts]
        parts.review(screened)
        return screened


def _unarbitrated(claim: Claim, error: RunnerError) -> Finding:
    if claim.traits & (INEXACT | Trait.COMPUTED | Trait.OPEN):
        return Finding(State.VAGUE, f"rounding may explain the difference, but the interpreter stops at {error}")
    return Finding(State.ILLEGAL, "there is no rounding that could explain the difference")


def _add_choices(claim: Claim, followed: Followed) -> None:
    finding = claim.finding
    if followed.objection:
        finding.state, finding.reason = State.ILLEGAL, followed.objection
    elif finding.state is State.ILLEGAL and followed.doubt and Trait.FACTORED in claim.traits:
        finding.state, finding.reason = State.VAGUE, followed.doubt
    elif finding.state is State.ILLEGAL and followed.followed:
        finding.reason += f", whatever the choice of {followed.followed}"
    elif finding.state is State.LEGAL and followed.followed:
        finding.reason = f"what is left open: {followed.followed}"
