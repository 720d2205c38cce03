"""Whether a claim that no test rejects was put to the test at all."""

import math

import numpy as np

from xla_runner.verdicts import jumps
from xla_runner.verdicts.evidence import Evidence
from xla_runner.verdicts.statistics import Errors, rms, thinned

# An error of this share of the answer is no agreement.
FAR = 0.25
# An answer below this share of its noise is zero, as far as rounding can tell.
_PURE_NOISE = 1 / 30
# Fewer elements than this can agree by luck, so they must agree this closely.
FEW, _BEYOND_LUCK = 8, 0.02
# Noise of more than this many eps is no longer the last few roundings of an offset.
_AMPLIFIED_EPS = 64
# A correlation counts from this size on, and from this many of its standard errors.
_LIKENESS, _LIKENESS_DEVIATIONS = 0.3, 6
_RESPONSE_UP_TO = 3


def is_far(evidence: Evidence, errors: Errors, share: float = FAR) -> bool:
    """Whether the claim is so far from the answer, for its size or for its variety, that it agrees in nothing."""
    moved = thinned(errors.moved)
    claim, centre = thinned(errors.claim)[moved], thinned(errors.centre)[moved]
    if not len(claim):
        return False
    error, noise, size = rms(claim - centre), rms(thinned(errors.deviation)[moved]), rms(centre)
    signal, variety = size, rms(centre - centre.mean())
    if len(claim) < FEW and noise > FAR * size:
        share = _BEYOND_LUCK
    elif len(claim) >= FEW and variety > _PURE_NOISE * noise and noise > _AMPLIFIED_EPS * evidence.element.eps * size:
        # Chaos about a large offset says no more than chaos about zero.
        signal = variety
    if error <= share * signal or size <= _PURE_NOISE * noise:
        return False
    for values in (evidence.declared, *(each for _, each in evidence.variants)):
        if rms(claim - thinned(values)[moved]) <= _BEYOND_LUCK * error:
            return False
    # Many elements show the answer through much noise.
    likeness = np.corrcoef(claim / size, centre / size)[0, 1] if len(claim) >= FEW else 0
    return not likeness > max(_LIKENESS, _LIKENESS_DEVIATIONS / math.sqrt(len(claim)))


def _responds(evidence: Evidence, errors: Errors) -> bool:
    """Whether the noise grows with the ops' errors, as cancellation does and chaos does not.

    A few elements may be small beside their noise by chance, and an f64 answer of zero comes out as noise itself.
    A fault would still stand out from it.
    """
    loud = [scout.values - errors.centre for scout in evidence.scouts if scout.amplitude > 2]
    if (len(errors.centre) > _RESPONSE_UP_TO and not evidence.is_widest) or not loud or not evidence.samples:
        return False
    return rms(np.array(loud)) > 2 * rms(np.array(evidence.samples) - errors.centre)


def is_vague(evidence: Evidence, errors: Errors) -> bool:
    """With all the evidence in. A claim that is far, but at one of the few answers of a jump, was put to the test."""
    if not is_far(evidence, errors) or _responds(evidence, errors):
        return False
    tight, inside = jumps.clusters(evidence, errors, np.flatnonzero(np.abs(errors.errors) > FAR * rms(errors.errors)))
    return not (tight & inside).all()
