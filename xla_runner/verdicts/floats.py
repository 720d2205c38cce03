"""Reviewing an output of floating-point arithmetic: first as rounding alone, and then as rounding with jumps."""

import numpy as np

from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts import agreement, choices, draws, jumps, nonfinite, wording
from xla_runner.verdicts.evidence import NOWHERE, VAGUE_SHARE, Evidence, Finding, State
from xla_runner.verdicts.statistics import Errors, rms, thinned

# Errors of this many deviations, in so many elements and such a share of them, need no long confirming.
_GROSS, _GROSS_FROM, _GROSS_SHARE = 30.0, 64, 0.01
# One element needs so many evaluations to show that it does not simply err more than its neighbours.
_OUTLIERS_FROM = 8
# Only many scouts can rule out a rare jump. A costly module makes do with these, or with two for a gross fault.
_SCOUTS_IF_COSTLY, _SCOUTS_IF_GROSS = 14, 2
# A sum that can stall has a wide range, so a claim this far from the total gets all the evidence.
_FAR_FOR_A_STALL = 0.05
# From this much processor time for a plain run, a round of samples takes minutes.
_HUGE_SECONDS = 2.0
# An error of this many eps throughout an f32 gradient comes of kinks.
_JUMPED_FROM_EPS = 100
_LIKE_THE_REFERENCE = 4.0
# Two scouts that made the same choices differ by no more than this.
_SCOUT_DEVIATIONS = 24
# An error is a plain scale if that leaves less than this share of it.
_LEFT_BY_A_SCALE = 0.5
_CHAOTIC = "rounding alone can change it entirely"
_ROUNDING = "rounding, fused multiply-add or summation order"


def review(evidence: Evidence) -> Finding:
    claim, centre, offenders = nonfinite.set_aside(evidence)
    if len(offenders):
        widespread = len(offenders) > len(claim) / 2 and len(evidence.scouts) >= _SCOUTS_IF_GROSS
        if not evidence.complete and (evidence.cheap or not widespread):
            return Finding(State.DOUBTFUL, offenders=offenders, needs_scouts=True)
        what = "finite" if np.isfinite(evidence.claim[offenders]).all() else "NaN or infinite"
        return Finding(State.ILLEGAL, f"{what} where the answer is not", offenders)
    legal = [evidence.declared, *evidence.samples]
    smooth = Errors(evidence, claim, centre, legal)
    members, causes = jumps.members(evidence, smooth)
    strangers = choices.not_rearranged(evidence)
    if strangers is not None and len(strangers):
        state = State.ILLEGAL if evidence.complete else State.DOUBTFUL
        return Finding(state, choices.NOT_REARRANGED, strangers, needs_scouts=True)
    unlisted = NOWHERE
    if evidence.complete and len(members) < len(smooth.suspects):
        unlisted = choices.open_ended(evidence, _SCOUT_DEVIATIONS * smooth.deviation)
    if len(members) or len(unlisted):
        members = np.union1d(members, unlisted)
        # They count as exact from here on, so that the others are judged as sharply as ever.
        claim = claim.astype(np.float64)
        claim[members] = centre[members]
        smooth = Errors(evidence, claim, centre, legal)
    finding = _Review(evidence, smooth, causes).finding()
    if finding.state is State.LEGAL and len(unlisted):
        finding.unchecked, finding.reason = len(unlisted), evidence.cause_of_jumps
        if strangers is None and len(unlisted) >= VAGUE_SHARE * len(claim):
            return Finding(State.VAGUE, f"it hangs on {evidence.unfollowed}", unchecked=len(unlisted))
    return finding


class _Review:
    def __init__(self, evidence: Evidence, smooth: Errors, causes: list[str]) -> None:
        self._evidence, self._smooth, self._causes = evidence, smooth, [_ROUNDING, *causes]

    def finding(self) -> Finding:
        evidence, smooth = self._evidence, self._smooth
        if evidence.draws_unknown:
            return self._of_unknown_draws()
        if self._passes(smooth):
            return self._legal(smooth)
        if not evidence.samples and not evidence.complete:
            return self._as_the_reference_errs() or Finding(State.DOUBTFUL, offenders=smooth.suspects)
        errors = jumps.widened(evidence, smooth) or smooth
        if errors is not smooth and self._passes(errors):
            self._causes.append(evidence.cause_of_jumps)
            return self._legal(errors)
        if evidence.complete or self._is_confirmed(errors):
            return self._illegal(smooth if smooth.rejected else errors)
        needs_scouts = evidence.may_jump or not smooth.moved[smooth.suspects].all()
        return Finding(State.DOUBTFUL, offenders=smooth.suspects, needs_scouts=needs_scouts)

    def _passes(self, errors: Errors) -> bool:
        """While more evidence can come, only a plain pass is one. After that, whatever is not rejected is."""
        return not errors.rejected if self._evidence.complete else errors.accepted

    def _illegal(self, errors: Errors) -> Finding:
        return Finding(State.ILLEGAL, *wording.describe(errors, self._evidence))

    def _legal(self, errors: Errors) -> Finding:
        """A claim that nothing speaks against. It passes if it was also put to the test."""
        evidence, smooth = self._evidence, self._smooth
        chaotic = Finding(State.VAGUE, _CHAOTIC, unchecked=int(errors.moved.sum()))
        # Each element may have a sign that some evaluation has, and yet no evaluation has them all.
        hangs_on_signs = (
            Trait.FACTORED in evidence.traits and evidence.unfollowed and evidence.cause_of_jumps in self._causes
        )
        if not evidence.complete:
            stalls = Trait.STALLS in evidence.traits
            far = agreement.is_far(evidence, smooth, _FAR_FOR_A_STALL if stalls and evidence.cheap else agreement.FAR)
            if far and not evidence.cheap and not stalls and len(smooth.centre) >= agreement.FEW:
                return chaotic
            if far or hangs_on_signs or (evidence.cheap and len(jumps.strays(evidence, smooth))):
                return Finding(State.DOUBTFUL)
        elif len(holes := jumps.holes(evidence, smooth, jumps.strays(evidence, smooth))):
            return Finding(State.ILLEGAL, "it is none of the answers that a near-tie allows", holes)
        elif agreement.is_vague(evidence, smooth):
            return chaotic
        elif hangs_on_signs:
            return Finding(State.VAGUE, f"it hangs on {evidence.unfollowed}", unchecked=len(smooth.centre))
        scale, error = errors.sensitivity()
        causes = ", or ".join(dict.fromkeys(self._causes))
        return Finding(State.LEGAL, causes, smallest_scale=scale, smallest_error=error)

    def _is_confirmed(self, errors: Errors) -> bool:
        """Whether the evidence so far is enough to call the claim wrong."""
        evidence, scouts = self._evidence, len(self._evidence.scouts)
        widespread = len(errors.suspects) > max(_GROSS_FROM, _GROSS_SHARE * errors.moved_count)
        gross = errors.patterns.size > _GROSS and widespread
        if evidence.may_jump:
            plain = gross or (errors.patterns.whole_rejected and self._is_a_scale())
            enough = (plain and scouts >= _SCOUTS_IF_GROSS) or (scouts >= _SCOUTS_IF_COSTLY and errors.rejected)
            return enough and not evidence.cheap and not evidence.unfollowed
        if not evidence.has_variants:
            return gross and not evidence.cheap
        rounded = np.count_nonzero(errors.moved[errors.outliers])
        exact = len(errors.outliers) - rounded
        # At a kink, a few elements that look exact may not be.
        many_exact = exact > max(_GROSS_FROM, (len(errors.moved) - errors.moved_count) / 10)
        return bool(
            gross
            or errors.patterns.any_rejected
            or (many_exact and scouts >= _SCOUTS_IF_GROSS)
            or (rounded and errors.count >= _OUTLIERS_FROM)
        )

    def _is_a_scale(self) -> bool:
        """No jump scales many elements alike without any evaluation showing it."""
        errors, centre = thinned(self._smooth.errors).astype(np.float64), thinned(self._smooth.centre)
        signal = centre / (rms(centre) or 1)
        left = rms(errors - signal * np.mean(errors * signal))
        return len(errors) >= _GROSS_FROM and left < _LEFT_BY_A_SCALE * rms(errors)

    def _as_the_reference_errs(self) -> Finding | None:
        """Spares a huge module its samples, where its only errors are those of f32 and of kinks in a gradient.

        Such a module always has kinks that rounding decides, so the reference's own run shows what they can do.
        """
        evidence, smooth = self._evidence, self._smooth
        only_rounded_differ = smooth.moved[smooth.suspects].all()
        if evidence.seconds < _HUGE_SECONDS or Trait.COARSE in evidence.traits or not only_rounded_differ:
            return None
        own, theirs = np.nan_to_num(evidence.declared - smooth.centre), smooth.errors.astype(np.float64)
        size, largest = rms(smooth.centre), _LIKE_THE_REFERENCE * float(np.abs(own).max())
        jumped = Trait.JUMPS in evidence.traits and rms(own) > _JUMPED_FROM_EPS * evidence.element.eps * size
        alike = rms(theirs) <= _LIKE_THE_REFERENCE * rms(own) and np.abs(theirs).max() <= largest
        if not alike or not size or not (jumped or smooth.patterns.size < _LIKE_THE_REFERENCE):
            return None
        is_a_scale = len(theirs) >= _GROSS_FROM and abs(np.mean(theirs * (smooth.centre / size))) > rms(theirs) / 2
        if is_a_scale or agreement.is_far(evidence, smooth):
            return None
        cause = evidence.cause_of_jumps if jumped else _ROUNDING
        return Finding(State.LEGAL, cause, smallest_scale=rms(own) / size, smallest_error=largest)

    def _of_unknown_draws(self) -> Finding:
        evidence, smooth = self._evidence, self._smooth
        if not evidence.complete:
            return Finding(State.DOUBTFUL, needs_scouts=True)
        if objection := draws.objection(evidence):
            return Finding(State.ILLEGAL, objection, np.flatnonzero(evidence.claim != evidence.declared))
        if self._passes(smooth):
            return self._legal(smooth)
        if not len(smooth.suspects) or len(jumps.holes(evidence, smooth, smooth.suspects)):
            return self._illegal(smooth)
        if len(outside := draws.far_outside(evidence)):
            return Finding(State.ILLEGAL, "far from what any draws of rng give", outside)
        if draws.says_enough(evidence):
            return Finding(State.LEGAL, "other draws of rng, of the right distribution", unchecked=len(smooth.suspects))
        return Finding(State.VAGUE, f"it hangs on {evidence.unfollowed}", unchecked=len(smooth.suspects))
