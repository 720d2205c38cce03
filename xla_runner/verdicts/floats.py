"""Outputs of floating-point arithmetic: first as rounding alone, and then as rounding with jumps."""

import math
from functools import cached_property

import numpy as np

from xla_runner.literals.types import Array
from xla_runner.rounding import noise
from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts import draws, wording
from xla_runner.verdicts.evidence import NOWHERE, Evidence, Finding, State
from xla_runner.verdicts.statistics import Errors, last_place

# An evaluation has jumped where it is this many of its own deviations from the exact answer.
_JUMP, _SURE_JUMP = 3.5, 5.0
# A claim is at an evaluation's value if it is within this many of that one's deviations.
_NEAR = 4.0
# Errors of this many deviations throughout need no long confirming.
_GROSS = 30.0
_GROSS_FROM = 64
# One element needs so many evaluations to show that it does not simply err more than its neighbours.
_OUTLIERS_FROM = 8
# An error of this share of the answer is no agreement. A sum that can stall deserves a closer look sooner.
_FAR, _FAR_FOR_A_STALL = 0.25, 0.05
# An answer below this share of its noise is zero, as far as rounding can tell.
_PURE_NOISE = 1 / 30
# A few elements can agree by luck, so they must agree this closely.
_FEW, _BEYOND_LUCK = 8, 0.02
# From this much processor time for a plain run, a round of samples would take minutes.
_HUGE_SECONDS = 2.0
_JUMPED_FROM_EPS = 100
_LIKE_THE_REFERENCE = 4.0
_CLUSTER_FROM = 4
_CHAOTIC = "rounding alone can change it entirely"
_ROUNDING = "rounding, fused multiply-add or summation order"


def _rms(values: Array) -> float:
    largest = float(np.abs(values).max(initial=0))
    return largest * math.sqrt(np.mean(np.square(values / largest))) if 0 < largest < math.inf else largest


class _Review:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._claim, self._centre = evidence, evidence.claim, evidence.exact
        self._causes = [_ROUNDING]
        self._jumps = evidence.cause_of_jumps
        self._not_finite = NOWHERE
        if not np.isfinite(self._claim.sum() + self._centre.sum()):
            self._set_aside_nonfinite()
        self._smooth = self._errors()

    def _errors(self) -> Errors:
        return Errors(self._evidence, self._claim, self._centre, [self._evidence.declared, *self._evidence.samples])

    def _set_aside_nonfinite(self) -> None:
        """Matches NaN and infinity as a set, and leaves a claim and a centre that are finite."""
        evidence = self._evidence
        [special] = np.nonzero(~np.isfinite(self._claim) | ~np.isfinite(self._centre))
        claim = self._claim[special]
        values = np.array([each[special] for each in (*evidence.evaluations, *evidence.extremes)], np.float64)
        stored = noise.landed(values, evidence.element.component)
        finite = np.isfinite(values)
        same = (stored == claim) | (np.isnan(stored) & np.isnan(claim))
        # Which of NaN and the infinities an overflow ends in depends on where it happens, and on the formula.
        fickle = (np.isfinite(stored).any(0) | (evidence.element.kind == "complex")) & ~np.isfinite(stored).all(0)
        legal = np.where(np.isfinite(claim), finite.any(0), same.any(0) | fickle)
        if evidence.element.kind == "complex":
            pairs = np.array([each.reshape(-1, 2)[special // 2] for each in (self._claim, *evidence.evaluations)])
            overflowed = ~np.isfinite(noise.landed(pairs, evidence.element.component)).all(2)
            legal |= overflowed[0] & overflowed[1:].any(0)
        self._not_finite = special[~legal]
        first_finite = np.where(finite.any(0), values[finite.argmax(0), np.arange(len(special))], 0)
        self._claim, self._centre = self._claim.astype(np.float64), self._centre.copy()
        self._centre[special] = first_finite
        self._claim[special] = np.where(np.isfinite(claim) & finite.any(0), claim, first_finite)

    def _set_aside_members(self) -> None:
        """Elements that sit at a value to which an evaluation jumped count as exact from here on."""
        evidence, smooth = self._evidence, self._smooth
        suspects = smooth.suspects
        jumps = self._jumps
        others = [(cause, 1, values) for cause, values in evidence.variants]
        others += [(jumps, scout.amplitude, scout.values) for scout in evidence.scouts]
        others += [(jumps, 1, values) for values in evidence.extremes]
        if not others or not len(suspects):
            return
        claim, centre, moved = self._claim[suspects], self._centre[suspects], smooth.moved[suspects]
        deviation, spacing = smooth.deviation[suspects], last_place(claim.astype(np.float64), evidence)
        members = np.zeros(len(suspects), bool)
        for cause, amplitude, values in others:
            step, gap = np.abs(values[suspects] - centre), np.abs(values[suspects] - claim)
            noise_there = max(amplitude, 1) * (deviation + spacing)
            jumped = step > _SURE_JUMP * noise_there
            if cause is jumps and not evidence.may_jump:
                jumped[:] = False
            found = jumped & (gap <= _NEAR * noise_there)
            # At a kink, as a ReLU has, an element stays exact until an error is large enough.
            found |= (
                ~moved
                & (step > 0)
                & (np.abs(claim - centre) <= 2 * step)
                & ((gap <= spacing) | (cause is jumps and not evidence.unfollowed))
            )
            found |= gap <= spacing / 2 if cause is not jumps else False
            if (found & ~members).any() and cause not in self._causes:
                self._causes.append(cause)
            members |= found
        if members.any():
            self._claim = self._claim.astype(np.float64)
            self._claim[suspects[members]] = centre[members]
            self._smooth = self._errors()

    @cached_property
    def _wide(self) -> Errors | None:
        """The errors against evaluations with jumps, if jumps like those seen can be behind the claim's."""
        evidence, smooth = self._evidence, self._smooth
        if not evidence.may_jump or not evidence.scouts:
            return None
        legal, envelope, jumped_throughout = [evidence.declared], np.zeros(len(self._centre)), False
        for amplitude, values in (*((1, each) for each in evidence.samples), *evidence.scouts):
            steps, amplitude = np.nan_to_num(values - self._centre, nan=0, posinf=0, neginf=0), max(amplitude, 1)
            z = np.abs(steps) / (smooth.pooled * amplitude)
            np.maximum(envelope, np.abs(steps) * (z > _JUMP), out=envelope)
            jumped_throughout |= np.mean(np.minimum(z, 10) ** 2) > 4
            # Where it did not jump, its amplified noise would only blunt the test.
            legal.append(values if (z > 2 * _SURE_JUMP).any() else self._centre + steps / amplitude)
        suspects = smooth.suspects
        energy = np.square(np.minimum(np.abs(smooth.errors[suspects]) / smooth.pooled[suspects], 1e15), dtype=float)
        covered = np.abs(smooth.errors[suspects]) <= 3 * envelope[suspects]
        if energy @ covered > energy.sum() / 2 or (jumped_throughout and (covered.any() or not len(suspects))):
            return Errors(evidence, self._claim, self._centre, legal, wide=True)
        return None

    @cached_property
    def _strays(self) -> Array:
        """Elements that are a visible step away from every evaluation, in an output that can jump."""
        evidence = self._evidence
        if not evidence.may_jump or Trait.STALLS in evidence.traits:
            return NOWHERE
        claim = evidence.claim
        visible = math.sqrt(evidence.element.eps)
        step = len(claim) // 4096 | 1
        usual = max(
            visible * _rms(self._centre[::step]),
            0 if len(claim) < _FEW else _JUMP * float(np.median(self._smooth.pooled[::step])) * _JUMP,
        )
        [strays] = np.nonzero(np.abs(claim - self._centre) > usual)
        for values in (*evidence.evaluations, *evidence.extremes):
            near = np.abs(claim[strays] - values[strays]) <= visible * np.maximum(
                np.abs(claim[strays]), np.abs(values[strays])
            )
            strays = strays[~near]
        return strays[np.isfinite(claim[strays])]

    def _clusters(self, positions: Array) -> tuple[Array, Array]:
        """Whether the evaluations of each element form at most three tight clusters, and the claim is in one."""
        evidence = self._evidence
        values = np.array([each[positions] for each in (*evidence.evaluations, *evidence.extremes)], np.float64)
        ordered = np.sort(np.where(np.isfinite(values), values, self._centre[positions]), 0)
        extent = ordered[-1] - ordered[0]
        widths = extent - np.sort(np.diff(ordered, axis=0), 0)[-2:].sum(0)
        spacing = last_place(np.abs(ordered).max(0), evidence)
        clustered = (widths < extent / 8) & (extent > 32 * spacing)
        gaps = np.sort(np.abs(ordered - evidence.claim[positions]), 0)
        # A cluster of few members may be wider than it looks.
        slack = np.where(gaps[_CLUSTER_FROM - 1] - gaps[0] > widths, extent / 20, _NEAR * spacing)
        return clustered, gaps[0] <= 2 * widths + slack

    def _holes(self) -> Array:
        """Elements that lie between the answers of a jump."""
        clustered, inside = self._clusters(self._strays)
        holes = self._strays[clustered & ~inside]
        # Where very many elements jump, some will have an answer that no evaluation met.
        return holes if len(holes) > len(self._strays) / 50 else NOWHERE

    def _distance(self, share: float) -> bool:
        """Whether the claim is so far from the answer, for its size or for its variety, that it agrees in nothing."""
        evidence, smooth = self._evidence, self._smooth
        step = len(self._centre) // 65536 | 1
        moved = smooth.moved[::step]
        claim, centre = self._claim[::step][moved], self._centre[::step][moved]
        if not len(claim):
            return False
        error, usual = _rms(claim - centre), _rms(smooth.deviation[::step][moved])
        size, variety = _rms(centre), _rms(centre - centre.mean())
        if len(claim) < _FEW and usual > _FAR * size:
            share = _BEYOND_LUCK
        signal = (
            variety
            if len(claim) >= _FEW and variety > _PURE_NOISE * usual and usual > 64 * evidence.element.eps * size
            else size
        )
        if error <= share * signal or size <= _PURE_NOISE * usual:
            return False
        for values in (evidence.declared, *(each for _, each in evidence.variants)):
            if _rms(claim - values[::step][moved]) <= _BEYOND_LUCK * error:
                return False
        # Many elements show the answer through much noise.
        likeness = np.corrcoef(claim / size, centre / size)[0, 1] if len(claim) >= _FEW else 0
        return not likeness > max(0.3, 6 / math.sqrt(len(claim)))

    def _responds(self) -> bool:
        """Whether a few elements' errors grow with the errors of the ops, so that a fault would stand out from them."""
        evidence = self._evidence
        if len(self._centre) >= 4:
            return False
        loud = [scout.values - self._centre for scout in evidence.scouts if scout.amplitude >= 4]
        return bool(loud) and _rms(np.array(loud)) > 2 * _rms(np.array(evidence.samples) - self._centre)

    def _legal(self, errors: Errors) -> Finding:
        """A claim that nothing speaks against. It passes if it was also put to the test."""
        evidence = self._evidence
        if not evidence.complete:
            share = _FAR_FOR_A_STALL if Trait.STALLS in evidence.traits and evidence.cheap else _FAR
            far = self._distance(share)
            if far and not evidence.cheap and len(self._centre) >= _FEW and Trait.STALLS not in evidence.traits:
                return Finding(State.VAGUE, _CHAOTIC, unchecked=int(errors.moved.sum()))
            if far or (evidence.cheap and len(self._strays)):
                return Finding(State.DOUBTFUL)
        elif len(holes := self._holes()):
            return Finding(State.ILLEGAL, "between the answers that a near-tie allows", holes)
        elif self._distance(_FAR) and not self._responds():
            clustered, inside = self._clusters(np.flatnonzero(np.abs(errors.errors) > _FAR * _rms(errors.errors)))
            if not (clustered & inside).all():
                return Finding(State.VAGUE, _CHAOTIC, unchecked=int(errors.moved.sum()))
        jumped = errors is not self._smooth or self._jumps in self._causes
        if jumped and Trait.FACTORED in evidence.traits and evidence.unfollowed:
            if not evidence.complete:
                return Finding(State.DOUBTFUL)
            # Each element may have a sign that some evaluation has, and yet no evaluation has them all.
            return Finding(State.VAGUE, f"it hangs on {evidence.unfollowed}", unchecked=len(self._centre))
        if errors is not self._smooth:
            self._causes.append(
                f"what is left open: {evidence.unfollowed}"
                if evidence.unfollowed
                else "near-ties that rounding decides"
            )
        scale, error = errors.sensitivity()
        return Finding(
            State.LEGAL, ", or ".join(dict.fromkeys(self._causes)), smallest_scale=scale, smallest_error=error
        )

    def _as_the_reference_errs(self) -> Finding | None:
        """Spares a huge module its samples, where its only errors are those of f32 and of kinks in a gradient.

        Such a module always has kinks that rounding decides, so the reference's own run shows what they can do.
        """
        evidence, smooth = self._evidence, self._smooth
        if (
            evidence.seconds < _HUGE_SECONDS
            or Trait.COARSE in evidence.traits
            or not smooth.moved[smooth.suspects].all()
        ):
            return None
        own, theirs = np.nan_to_num(evidence.declared - self._centre), smooth.errors.astype(np.float64)
        jumped = Trait.JUMPS in evidence.traits and _rms(own) > _JUMPED_FROM_EPS * evidence.element.eps * _rms(
            self._centre
        )
        largest, size = _LIKE_THE_REFERENCE * float(np.abs(own).max()), _rms(self._centre)
        alike = _rms(theirs) <= _LIKE_THE_REFERENCE * _rms(own) and np.abs(theirs).max() <= largest
        if not alike or not size or not (jumped or smooth.patterns.size < _LIKE_THE_REFERENCE):
            return None
        along = abs(float(np.mean(theirs * (self._centre / size))))
        if (len(theirs) >= _GROSS_FROM and along > _rms(theirs) / 2) or self._distance(_FAR):
            return None
        cause = "near-ties that rounding decides" if jumped else _ROUNDING
        return Finding(State.LEGAL, cause, smallest_scale=_rms(own) / size, smallest_error=largest)

    def _of_unknown_draws(self) -> Finding:
        evidence = self._evidence
        if not evidence.complete:
            return Finding(State.DOUBTFUL, needs_scouts=True)
        if objection := draws.objection(evidence):
            return Finding(State.ILLEGAL, objection, np.flatnonzero(evidence.claim != evidence.declared))
        if self._smooth.accepted:
            return self._legal(self._smooth)
        suspects = self._smooth.suspects
        clustered, inside = self._clusters(suspects)
        if np.count_nonzero(clustered & ~inside) > len(suspects) / 50 or not len(suspects):
            return self._illegal(self._smooth)
        if len(outside := draws.far_outside(evidence)):
            return Finding(State.ILLEGAL, "far from what any draws of rng give", outside)
        if draws.says_enough(evidence):
            return Finding(State.LEGAL, "other draws of rng; they have the right distribution", unchecked=len(suspects))
        return Finding(State.VAGUE, f"it hangs on {evidence.unfollowed}", unchecked=len(suspects))

    def _illegal(self, errors: Errors) -> Finding:
        return Finding(State.ILLEGAL, *wording.describe(errors, self._evidence, self._centre))

    def _is_confirmed(self, errors: Errors) -> bool:
        """Whether the evidence so far is enough to call the claim wrong."""
        evidence = self._evidence
        if evidence.complete:
            return errors.rejected
        moved = np.count_nonzero(errors.moved)
        gross = errors.patterns.size > _GROSS and len(errors.suspects) > max(_GROSS_FROM, moved / 100)
        if evidence.may_jump:
            # Only many scouts can rule out a rare jump. A costly module makes do with a few where the fault is gross.
            return (
                not evidence.cheap
                and len(evidence.scouts) >= 2
                and (gross or (len(evidence.scouts) >= 14 and errors.rejected))
            )
        if gross and not evidence.cheap:
            return True
        if not evidence.has_variants:
            return False
        outliers = errors.outliers[errors.moved[errors.outliers]]
        by_pattern = any(len(slices) for _, slices in errors.patterns.rejected)
        unmoved = len(errors.outliers) - len(outliers)
        many_exact = unmoved > max(_GROSS_FROM, np.count_nonzero(~errors.moved) / 10) and len(evidence.scouts) >= 2
        return gross or by_pattern or many_exact or (len(outliers) > 0 and errors.count >= _OUTLIERS_FROM)

    def finding(self) -> Finding:
        evidence = self._evidence
        self._set_aside_members()
        if len(self._not_finite):
            widespread = (
                len(self._not_finite) > len(self._claim) / 2 and not evidence.cheap and len(evidence.scouts) >= 2
            )
            if evidence.complete or widespread:
                claim = evidence.claim[self._not_finite]
                reason = (
                    "finite where the answer is not"
                    if np.isfinite(claim).all()
                    else "NaN or infinite where the answer is not"
                )
                return Finding(State.ILLEGAL, reason, self._not_finite)
            return Finding(State.DOUBTFUL, offenders=self._not_finite, needs_scouts=True)
        if evidence.draws_unknown:
            return self._of_unknown_draws()
        smooth = self._smooth
        stalled = evidence.complete and Trait.STALLS in evidence.traits and smooth.rejected
        if smooth.accepted and not stalled:
            return self._legal(smooth)
        if not evidence.samples and (finding := self._as_the_reference_errs()):
            return finding
        if not evidence.samples:
            return Finding(State.DOUBTFUL, offenders=smooth.suspects)
        if evidence.complete and not smooth.rejected:
            return self._legal(smooth)
        errors = self._wide or smooth
        if errors.accepted and not (stalled and errors.rejected):
            return self._legal(errors)
        if self._is_confirmed(errors):
            return self._illegal(smooth if smooth.rejected or errors is smooth else errors)
        if evidence.complete:
            return self._legal(errors)
        needs_scouts = evidence.may_jump or not smooth.moved[smooth.suspects].all()
        return Finding(State.DOUBTFUL, offenders=smooth.suspects, needs_scouts=needs_scouts)


def review(evidence: Evidence) -> Finding:
    return _Review(evidence).finding()
