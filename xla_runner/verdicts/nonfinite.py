"""NaN and infinity in an output of arithmetic. They have no distance from anything, so they are matched as a set."""

from typing import NamedTuple

import numpy as np

from xla_runner.literals.types import Array
from xla_runner.rounding import noise
from xla_runner.verdicts.evidence import NOWHERE, Evidence

# Among so many overflows, the evaluations meet each way in which one can end.
_ENDS_KNOWN_FROM = 8


class Finite(NamedTuple):
    """The claim and the exact answer, made equal and finite wherever the claim is not to be measured."""

    claim: Array
    centre: Array
    # Where no evaluation is NaN or infinite as the claim is, or finite as it is.
    offenders: Array


def set_aside(evidence: Evidence) -> Finite:
    if np.isfinite(evidence.claim.sum() + evidence.exact.sum()):
        return Finite(evidence.claim, evidence.exact, NOWHERE)
    part = evidence.element.component
    [special] = np.nonzero(~np.isfinite(evidence.claim) | ~np.isfinite(evidence.exact))
    claimed = evidence.claim[special]
    values = np.array([each[special] for each in (*evidence.evaluations, *evidence.extremes)], np.float64)
    stored, finite = noise.landed(values, part), np.isfinite(values)
    same = (stored == claimed) | (np.isnan(stored) & np.isnan(claimed))
    # Whether an overflow ends in NaN or in an infinity depends on where it happens.
    overflows_in_some = np.isfinite(stored).any(0) & ~np.isfinite(stored).all(0)
    if len(special) >= _ENDS_KNOWN_FROM:
        overflows_in_some &= np.isin(claimed, [end for end in (-np.inf, np.inf) if (stored == end).any()]) | (
            np.isnan(claimed) & np.isnan(stored).any()
        )
    legal = np.where(np.isfinite(claimed), finite.any(0), same.any(0) | overflows_in_some)
    if evidence.element.kind == "complex":
        # Which part of an overflowed number is NaN, infinite or finite depends on the formula.
        numbers = np.array([each.reshape(-1, 2)[special // 2] for each in (evidence.claim, *evidence.evaluations)])
        overflowed = ~np.isfinite(noise.landed(numbers, part)).all(2)
        legal |= overflowed[0] & overflowed[1:].any(0)
    first_finite = np.where(finite.any(0), values[finite.argmax(0), np.arange(len(special))], 0)
    claim, centre = evidence.claim.astype(np.float64), evidence.exact.copy()
    centre[special] = first_finite
    claim[special] = np.where(np.isfinite(claimed) & finite.any(0), claimed, first_finite)
    return Finite(claim, centre, special[~legal])
