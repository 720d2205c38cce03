"""A result that follows from an order or a winner which the back end keeps to itself."""

import numpy as np

from xla_runner.literals.types import Array
from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts.evidence import NOWHERE, Evidence
from xla_runner.verdicts.statistics import last_place

NOT_REARRANGED = "every legal evaluation has the same values in some order, and these are others"
# Evaluations hold the same values if sorting brings them this much closer together.
_CLOSER_WHEN_SORTED = 1 / 100
# The claim may be this many times as far from an evaluation as rounding takes the others.
_ROUNDING_MARGIN = 4
# An element that took this many values only once has more that were not seen.
OPEN_ENDED_FROM = 3
# Those lie within this many times the range that was seen.
_BEYOND_THE_RANGE = 2


def _is_hidden(evidence: Evidence) -> bool:
    return bool(evidence.unfollowed and evidence.scouts) and not evidence.traits & (Trait.DRAWN | Trait.FACTORED)


def not_rearranged(evidence: Evidence) -> Array | None:
    """The elements of the claim that are not among the values which the choice rearranges. None if it does more."""
    if not _is_hidden(evidence) or evidence.element.kind == "complex":
        return None
    rows = [evidence.claim, *evidence.evaluations]
    values = np.nan_to_num(np.array(rows, np.float64)).reshape(len(rows), *evidence.dims)
    positions, scatter = np.arange(len(evidence.claim)).reshape(evidence.dims), np.ptp(values[1:], 0).mean()
    for axis in range(len(evidence.dims)):
        ordered = np.sort(values, axis + 1)
        spread = np.ptp(ordered[1:], 0)
        if spread.mean() < _CLOSER_WHEN_SORTED * scatter:
            if Trait.ROUNDED in evidence.traits and evidence.element.is_inexact:
                spread = spread.max(axis, keepdims=True) + last_place(ordered[1], evidence)
            wrong = np.abs(ordered[0] - ordered[1]) > _ROUNDING_MARGIN * spread
            return np.sort(np.take_along_axis(positions, np.argsort(values[0], axis), axis)[wrong])
    return None


def open_ended(evidence: Evidence, noise: Array) -> Array:
    """Elements to which the choice gives too many values to list, and at which the claim is among those seen.

    `noise` is how far rounding alone can move each element.
    """
    if not _is_hidden(evidence):
        return NOWHERE
    ordered = np.sort([scout.values for scout in evidence.scouts], 0)
    apart = np.pad(np.diff(ordered, axis=0) > noise, ((1, 1), (0, 0)), constant_values=True)
    seen_once = np.sum(apart[1:] & apart[:-1], 0)
    reach = _BEYOND_THE_RANGE * (ordered[-1] - ordered[0])
    among = (evidence.claim >= ordered[0] - reach) & (evidence.claim <= ordered[-1] + reach)
    return np.flatnonzero((seen_once >= OPEN_ENDED_FROM) & among)
