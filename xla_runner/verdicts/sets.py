"""Outputs whose legal answers form a set: integers, predicates, tiny floats, and floats that no arithmetic rounded."""

import numpy as np

from xla_runner.literals.types import Array
from xla_runner.rounding.behaviour import INEXACT, Trait
from xla_runner.verdicts import choices, draws
from xla_runner.verdicts.evidence import Evidence, Finding, State
from xla_runner.verdicts.statistics import rms

# Of this many elements that can jump, one may do so in a way that no scout met.
_JUMPS_PER_SURPRISE = 200
# A claim that shares most of its elements with the reference is no guess.
_PLAIN_AGREEMENT = 0.75
_GUESSABLE_FROM = 8
# An answer that no evaluation met lies within this many times the widest range that any element was seen to have.
_BEYOND_THE_RANGE = 3
# Answers that differ by less than this share of their size, as counts do, agree although few are equal.
_CLOSE = 0.05
# With so many scouts, a costly module that plainly agrees needs no more.
_SCOUTS_IF_COSTLY = 14


def _keys(values: Array, evidence: Evidence) -> Array:
    """Integers that are equal where the values count as the same."""
    if values.dtype.kind != "f":
        return values
    if Trait.COMPUTED in evidence.traits:
        smallest_normal = np.finfo(evidence.element.component.compute).smallest_normal
        # A flushed value keeps its sign.
        values = np.where(np.abs(values) < smallest_normal, np.copysign(0, values), values)
    if Trait.ANY_ZERO in evidence.traits:
        values = values + 0
    return np.where(values == values, values, np.nan).view(f"i{values.dtype.itemsize}")


def _seen_once(keys: Array) -> Array:
    """For each evaluation and element, whether no other evaluation has that value there."""
    order = np.argsort(keys, 0)
    ordered = np.take_along_axis(keys, order, 0)
    differs = np.ones((len(keys) + 1, keys.shape[1]), bool)
    differs[1:-1] = ordered[1:] != ordered[:-1]
    alone = np.empty(keys.shape, bool)
    np.put_along_axis(alone, order, differs[1:] & differs[:-1], 0)
    return alone


class _Answers:
    """What the evaluations gave for each element, and how likely they are to have missed an answer."""

    def __init__(self, keys: Array, chosen_freely: bool) -> None:
        self._keys = keys
        self.unsettled = (keys != keys[0]).any(0)
        alone = _seen_once(keys[:, self.unsettled])
        self.open_ended = np.zeros(keys.shape[1], bool)
        self.open_ended[self.unsettled] = alone.sum(0) >= choices.OPEN_ENDED_FROM
        self._most_new = 2 * int(alone.sum(1).max()) + choices.OPEN_ENDED_FROM
        # A free choice surprises as often as each scout's would have, had that one been left out.
        surprising = alone & (alone.sum(0) <= choices.OPEN_ENDED_FROM)
        self._most_surprises = 2 * int(surprising.sum(1).max()) if chosen_freely else 0

    def new_in(self, claim: Array) -> Array:
        return np.flatnonzero(~(self._keys == claim).any(0))

    def offenders(self, new: Array) -> Array:
        surprises = new[~self.open_ended[new]]
        jumping = int(np.count_nonzero(self.unsettled))
        never_moved = np.count_nonzero(~self.unsettled[surprises])
        most_surprises = max(jumping // _JUMPS_PER_SURPRISE, self._most_surprises)
        if len(surprises) > most_surprises or never_moved > jumping // (10 * _JUMPS_PER_SURPRISE):
            return surprises
        return new if len(new) > self._most_new else new[:0]


def _out_of_reach(claimed: Array, values: Array, new: Array) -> Array:
    """Those of the `new` answers that are like none that a jump gives: far off, not finite, or alone in their sign."""
    mine, finite = claimed[new].astype(np.float64), np.isfinite(values)
    low: Array = values.astype(np.float64).min(0, where=finite, initial=np.inf)
    high: Array = values.astype(np.float64).max(0, where=finite, initial=-np.inf)
    reach = _BEYOND_THE_RANGE * float((high - low).max(initial=0))
    near = (mine >= low[new] - reach) & (mine <= high[new] + reach)
    alone_in_sign = (mine < 0) & (low[new] > 0) & (low.min() >= 0)
    result: Array = new[(~near | alone_in_sign) & finite[:, new].all(0)]
    return result


def _is_close(evidence: Evidence) -> bool:
    claim, exact = (np.nan_to_num(each.astype(np.float64)) for each in (evidence.claim, evidence.exact))
    return rms(claim - exact) < _CLOSE * rms(exact)


def _not_a_permutation(evidence: Evidence, claim: Array, keys: Array) -> Array:
    """Elements of a sort's positions that repeat another in their row, where no evaluation has any that do."""
    positions = np.arange(len(claim)).reshape(evidence.dims)
    for axis, size in enumerate(evidence.dims):
        ordered = np.sort(keys.reshape(-1, *evidence.dims), axis + 1)
        same_elements = (ordered == ordered[0]).all()
        if size > 1 and (same_elements or axis == len(evidence.dims) - 1) and np.diff(ordered, axis=axis + 1).all():
            order = np.argsort(claim.reshape(evidence.dims), axis)
            mine = np.take_along_axis(claim.reshape(evidence.dims), order, axis)
            wrong = (
                mine != ordered[0] if same_elements else np.diff(mine, axis=axis, prepend=mine.take([-1], axis)) == 0
            )
            if wrong.any():
                return np.sort(np.take_along_axis(positions, order, axis)[wrong])
    return positions.ravel()[:0]


def _cause(evidence: Evidence) -> str:
    if evidence.unfollowed or Trait.ROUNDED in evidence.traits:
        return evidence.cause_of_jumps
    return "excess precision, double rounding or flushed subnormals"


def _reason(evidence: Evidence, offenders: Array) -> str:
    claim, declared = evidence.claim[offenders], evidence.declared[offenders]
    if claim.dtype.kind == "f" and not claim.any() and not declared.any():
        return "zeros have the wrong sign"
    if evidence.traits & (Trait.ROUNDED | Trait.OPEN):
        return "no legal evaluation gives these values"
    if claim.dtype.kind == "f" and Trait.NARROWED in evidence.traits:
        step = np.abs(declared) - np.abs(claim)
        if np.isfinite(claim).all() and not np.isfinite(declared).any():
            return "saturates, where it should overflow"
        if ((step > 0) & (step <= np.abs(declared) * evidence.element.eps)).all():
            return "rounds toward zero, and not to the nearest value"
    return "there is one right answer, and this is not it"


def review(evidence: Evidence) -> Finding:
    claim, traits = _keys(evidence.claim, evidence), evidence.traits
    new = differing = np.flatnonzero(claim != _keys(evidence.declared, evidence))
    for values in (*evidence.evaluations[1:], *evidence.extremes):
        new = new[claim[new] != _keys(values[new], evidence)]
    if not len(differing):
        return Finding(State.LEGAL, smallest_scale=0, smallest_error=0)
    plainly_agrees = len(differing) <= (1 - _PLAIN_AGREEMENT) * len(claim) or len(claim) < _GUESSABLE_FROM
    permutes = Trait.PERMUTED in traits and len(differing) > 0 and (claim != _keys(evidence.exact, evidence)).any()
    jumps_freely = bool(traits & (Trait.ROUNDED | Trait.OPEN))
    if not len(new) and (plainly_agrees or not jumps_freely) and not evidence.draws_unknown and not permutes:
        return Finding(State.LEGAL, _cause(evidence), smallest_scale=0, smallest_error=0)
    has_one_answer = not traits & (INEXACT | Trait.OPEN)
    if has_one_answer and (evidence.has_variants or Trait.COMPUTED not in traits):
        return Finding(State.ILLEGAL, _reason(evidence, new), new)
    if not evidence.complete and (evidence.cheap or len(evidence.scouts) < 2 or evidence.draws_unknown):
        return Finding(State.DOUBTFUL, offenders=new, needs_scouts=True)
    seen = np.array([*evidence.evaluations, *evidence.extremes])
    keys = _keys(seen, evidence)
    answers = _Answers(keys, chosen_freely=bool(evidence.unfollowed))
    offenders = answers.offenders(new)
    if len(new) and not len(offenders):
        offenders = _out_of_reach(evidence.claim, seen, new)
    if not evidence.complete:
        # A costly module stops early where most elements are wrong although hardly any can jump.
        gross = len(new) > max(len(claim) / 2, 4 * int(answers.unsettled.sum()), _GUESSABLE_FROM)
        if gross:
            return Finding(State.ILLEGAL, _reason(evidence, new), new)
        if len(offenders) or not plainly_agrees or (len(new) and len(evidence.scouts) < _SCOUTS_IF_COSTLY):
            return Finding(State.DOUBTFUL, offenders=new, needs_scouts=True)
    if evidence.draws_unknown and (objection := draws.objection(evidence)):
        return Finding(State.ILLEGAL, objection, differing)
    if len(offenders):
        return Finding(State.ILLEGAL, _reason(evidence, offenders), offenders)
    if permutes and len(offenders := _not_a_permutation(evidence, claim, keys)):
        return Finding(State.ILLEGAL, "the positions are no permutation", offenders)
    strangers = choices.not_rearranged(evidence)
    if strangers is not None and len(strangers):
        return Finding(State.ILLEGAL, choices.NOT_REARRANGED, strangers)
    if evidence.draws_unknown and draws.says_enough(evidence):
        return Finding(State.LEGAL, _cause(evidence), unchecked=len(new))
    # The right values in the wrong places must not pass as well.
    decoy = np.roll(keys[0], len(claim) // 2 + 1)
    would_pass = (decoy != keys[0]).any() and not len(answers.offenders(answers.new_in(decoy)))
    guessable = len(new) == len(claim) or (would_pass and not plainly_agrees)
    if guessable and not _is_close(evidence):
        return Finding(State.VAGUE, _cause(evidence), unchecked=int(np.count_nonzero(answers.unsettled)))
    return Finding(State.LEGAL, _cause(evidence), unchecked=len(new), smallest_scale=0, smallest_error=0)
