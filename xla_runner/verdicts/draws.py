"""A result that follows from random numbers which the back end keeps to itself, against evaluations with others."""

import numpy as np

from xla_runner.literals.types import Array
from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts import thresholds
from xla_runner.verdicts.evidence import Evidence

# Fewer elements than this have no distribution to speak of.
_DISTRIBUTION_FROM = 64
# Moments are taken without the outer percent, which a heavy tail would rule.
_TRIM = 0.01
# A rare draw that no evaluation happened to meet may still fall on so many elements.
_RARE_ELEMENTS = 4
# The arguments show in the claim if it correlates with the evaluations' mean by this many standard errors.
_SHOWS_FROM = 8
_NAMES = ("mean", "mean square", "scale", "scatter", "tail")


def _rows(evidence: Evidence) -> Array:
    rows = np.array([evidence.claim, *(scout.values for scout in evidence.scouts)], np.float64)
    return np.where(np.isfinite(rows), rows, 0)


def objection(evidence: Evidence) -> str:
    """Which of the claim's moments is unlike that of the evaluations, if any."""
    rows = _rows(evidence)
    if rows.shape[1] < _DISTRIBUTION_FROM or len(rows) < 3:
        return ""
    rows = np.clip(rows, *np.quantile(rows[1:], [_TRIM, 1 - _TRIM]))
    rows /= max(np.abs(rows).max(), np.finfo(np.float64).tiny)
    # Each row is set against the mean of all others, so that the claim is treated as they are.
    others = (rows.sum(0) - rows) / (len(rows) - 1)
    rounding = 2 * evidence.element.eps if evidence.element.is_inexact else 0
    scatter = (rows - others) ** 2
    tail = scatter > 4 * scatter[1:].mean()
    for name, terms in zip(_NAMES, (rows, rows**2, rows * others, scatter, tail), strict=True):
        moments = terms.mean(1)
        allowed = thresholds.student(evidence.chance / len(_NAMES), len(rows) - 2) * 1.1 * moments[1:].std(ddof=1)
        allowed += rounding + 2 * _RARE_ELEMENTS / rows.shape[1]
        if abs(moments[0] - moments[1:].mean()) > allowed:
            return f"its {name} is not what rng's distribution gives"
    return ""


def says_enough(evidence: Evidence) -> bool:
    """Whether the distribution is all there is to the result, or shows the part that the arguments play in it."""
    rows = _rows(evidence)
    if rows.shape[1] < _DISTRIBUTION_FROM:
        return False
    if Trait.VARIES not in evidence.traits:
        return True
    claim, usual = rows[0] - rows[0].mean(), rows[1:].mean(0) - rows[1:].mean()
    least = min(0.5, _SHOWS_FROM / np.sqrt(len(claim)))
    return bool(claim @ usual > least * np.linalg.norm(claim) * np.linalg.norm(usual))


def far_outside(evidence: Evidence) -> Array:
    """Elements that lie several times the evaluations' range outside it, if there are more than a heavy tail gives."""
    claim, *_ = rows = _rows(evidence)
    ordered = np.sort(rows[1:], 0)
    low, high = (np.array([ordered[at], *evidence.extremes], np.float64) for at in (0, -1))
    low, high = np.fmin.reduce(low), np.fmax.reduce(high)
    reach = 3 * (high - low) + np.abs(high) * (4 * evidence.element.eps if evidence.element.is_inexact else 0)
    outside = np.flatnonzero((claim < low - reach) | (claim > high + reach))
    inner = ordered[-2] - ordered[1]
    stragglers = np.count_nonzero(
        (inner > 0) & (np.maximum(ordered[1] - ordered[0], ordered[-1] - ordered[-2]) > 3 * inner)
    )
    return outside if len(outside) > stragglers else outside[:0]
