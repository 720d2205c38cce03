"""Errors that are legal although far beyond rounding: a near-tie that fell the other way, or another open choice."""

import math
from typing import NamedTuple

import numpy as np

from xla_runner.literals.types import Array
from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts.evidence import NOWHERE, Evidence, Scout
from xla_runner.verdicts.statistics import Errors, last_place, rms, thinned

# An evaluation may have jumped, or surely has, where it is this many of its own deviations from the exact answer.
_JUMP, _SURE_JUMP = 3.5, 5.0
# A claim is at an evaluation's value if it is within this many of that one's deviations.
_NEAR = 4.0
# Several jumps may add up to this many times the largest that was seen.
_JUMPS_ADD_UP = 3
# Clusters are tight if together they fill less than this share of their range, and are this many units apart.
_TIGHT, _UNITS_APART = 1 / 8, 32
# A cluster of fewer members may be wider than it looks, by this share of the range.
_CLUSTER_FROM, _UNSEEN_WIDTH = 4, 1 / 20
# Where very many elements jump, this share may have an answer that no evaluation met.
UNMET_SHARE = 1 / 50
_NOISE_KNOWN_FROM = 8


def members(evidence: Evidence, errors: Errors) -> tuple[Array, list[str]]:
    """The suspects that sit at a value to which an evaluation jumped, and the causes of those jumps."""
    suspects = errors.suspects
    claim, centre, exact = errors.claim[suspects], errors.centre[suspects], ~errors.moved[suspects]
    spacing = last_place(claim.astype(np.float64), evidence)
    deviation = errors.deviation[suspects] + spacing
    found, causes = np.zeros(len(suspects), bool), []

    def consider(cause: str, amplitude: int, values: Array, is_variant: bool) -> None:
        step, gap = np.abs(values[suspects] - centre), np.abs(values[suspects] - claim)
        noise = max(amplitude, 1) * deviation
        explains = (step > _SURE_JUMP * noise) & (gap <= _NEAR * noise) & (is_variant or evidence.may_jump)
        explains |= (gap <= spacing / 2) & is_variant
        # At a kink, as a ReLU has, an element stays exact until an error is large enough.
        at_a_kink = exact & (step > 0) & (np.abs(claim - centre) <= 2 * step)
        explains |= at_a_kink & ((gap <= spacing) | (not is_variant and not evidence.unfollowed))
        if (explains & ~found).any():
            causes.append(cause)
            found[explains] = True

    if len(suspects):
        for cause, values in evidence.variants:
            consider(cause, 1, values, is_variant=True)
        for amplitude, values in (*evidence.scouts, *(Scout(1, each) for each in evidence.extremes)):
            consider(evidence.cause_of_jumps, amplitude, values, is_variant=False)
    return suspects[found], causes


def widened(evidence: Evidence, smooth: Errors) -> Errors | None:
    """The errors against evaluations with jumps, if jumps like those seen can be behind the claim's."""
    if not evidence.may_jump or not evidence.scouts:
        return None
    legal, largest_jump, jumped_throughout = [evidence.declared], np.zeros(len(smooth.centre)), False
    for amplitude, values in (*(Scout(1, each) for each in evidence.samples), *evidence.scouts):
        steps = np.nan_to_num(values - smooth.centre, nan=0, posinf=0, neginf=0)
        z = np.abs(steps) / (smooth.pooled * max(amplitude, 1))
        np.maximum(largest_jump, np.abs(steps) * (z > _JUMP), out=largest_jump)
        jumped_throughout |= rms(np.minimum(z, 2 * _SURE_JUMP)) > 2
        # Where it did not jump, its amplified noise would only blunt the test.
        legal.append(values if (z > 2 * _SURE_JUMP).any() else smooth.centre + steps / max(amplitude, 1))
    sizes = np.abs(smooth.errors[smooth.suspects]).astype(np.float64)
    energy = np.minimum(sizes / smooth.pooled[smooth.suspects], 1e100) ** 2
    covered = sizes <= _JUMPS_ADD_UP * largest_jump[smooth.suspects]
    if energy @ covered > energy.sum() / 2 or (jumped_throughout and (covered.any() or not len(sizes))):
        return Errors(evidence, smooth.claim, smooth.centre, legal, wide=True)
    return None


def strays(evidence: Evidence, errors: Errors) -> Array:
    """Elements that are a visible step, of half their digits, away from every evaluation."""
    if not evidence.may_jump or Trait.STALLS in evidence.traits:
        return NOWHERE
    claim, visible = evidence.claim, math.sqrt(evidence.element.eps)
    least = visible * rms(thinned(errors.centre))
    if len(claim) >= _NOISE_KNOWN_FROM:
        least = max(least, _JUMP**2 * float(np.median(thinned(errors.pooled))))
    [found] = np.nonzero((np.abs(claim - errors.centre) > least) & np.isfinite(claim))
    for values in (*evidence.evaluations, *evidence.extremes):
        mine, theirs = claim[found], values[found]
        found = found[~(np.abs(mine - theirs) <= visible * np.maximum(np.abs(mine), np.abs(theirs)))]
    return found


class Clusters(NamedTuple):
    """For each of some elements: whether its evaluations form two or three tight clusters, and the claim is in one."""

    tight: Array
    inside: Array


def clusters(evidence: Evidence, errors: Errors, positions: Array) -> Clusters:
    values = np.array([each[positions] for each in (*evidence.evaluations, *evidence.extremes)], np.float64)
    ordered = np.sort(np.where(np.isfinite(values), values, errors.centre[positions]), 0)
    extent = ordered[-1] - ordered[0]
    widths = extent - np.sort(np.diff(ordered, axis=0), 0)[-2:].sum(0)
    spacing = last_place(np.abs(ordered).max(0), evidence)
    gaps = np.sort(np.abs(ordered - evidence.claim[positions]), 0)
    slack = np.where(gaps[_CLUSTER_FROM - 1] - gaps[0] > widths, _UNSEEN_WIDTH * extent, _NEAR * spacing)
    return Clusters((widths < _TIGHT * extent) & (extent > _UNITS_APART * spacing), gaps[0] <= 2 * widths + slack)


def holes(evidence: Evidence, errors: Errors, positions: Array) -> Array:
    """Those of `positions` that lie between, or beside, the few answers of a jump."""
    tight, inside = clusters(evidence, errors, positions)
    found: Array = positions[tight & ~inside]
    return found if len(found) > UNMET_SHARE * len(positions) else NOWHERE
