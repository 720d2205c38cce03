"""One claim's errors against those of legal evaluations: element by element, and by their pattern."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from xla_runner.literals.types import F32, Array
from xla_runner.rounding import noise
from xla_runner.rounding.behaviour import Accuracy, Trait
from xla_runner.verdicts import patterns, scales, thresholds
from xla_runner.verdicts.evidence import NOWHERE, Evidence

# An element is accepted outright up to this many times the deviation that normal errors pass in 1 of 100 outputs.
# Real errors have heavier tails than normal ones, because some elements' deviations differ from their neighbours'.
ELEMENT_MARGIN = 1.35
_USUAL_CHANCE = 0.01
# A slope of this many eps is a fifth of what rounding toward zero gives.
_NEGLIGIBLE_SLOPE = 1 / 14
# An f64 has no wider answer, so the one that it is measured from has leans of its own.
_NEGLIGIBLE_F64_SLOPE = 2.0
# Approximated functions can lean by a few of their units in the last place, and a long sum's terms too.
_NEGLIGIBLE_APPROXIMATE_SLOPE = 2.0
# Approximations err unevenly, so the usual error of one says less about its worst.
_LEAST_APPROXIMATE_LEVEL = 1 / 3
# The claim's own errors have a level and a tail from this many elements on.
_OWN_LEVEL_FROM = _TAIL_FROM = 1000
# The share of a typical element's deviation.
_MOSTLY_THE_LAST_ROUNDING = 0.4
_TAIL_FLATTENING = 1.25
# However heavy the tail, an element further out than this many deviations gets a closer look.
_LEAST_ACCEPTED, _MOST_ACCEPTED = 5.0, 11.0
# So many elements may err in a way of their own, of which the tail says nothing.
_UNUSUAL_ELEMENTS = 30
# The model of a dot's error takes no fused multiply-add, and no blocks.
_SUM_OVERSTATED = 1.25
# The reference's BLAS adds in blocks of a few hundred terms. A long sum in plain order errs at least this much more.
_IN_ORDER_OVER_BLOCKED = 2.0
# In a costly module, so few elements may err as the coarsest quarter does without a closer look, up to a point.
_ISOLATED_SHARE, _ISOLATED_DEVIATIONS = 1e-3, 64
_ISOLATED_AT_LEAST = 5
# A costly module has hundreds of outputs, of which some would otherwise be in doubt by chance.
_ACCEPTED_IF_COSTLY = 7.0
_THINNED = 1 << 15
_LARGEST_Z = 1e12
# The deviation of a uniform error, in units of the last place.
_UNIFORM = math.sqrt(1 / 12)
_EXPONENT_MASK = 0x7FF << 52


def rms(values: Array) -> float:
    largest = float(np.abs(values).max(initial=0))
    return largest * math.sqrt(np.mean(np.square(values / largest))) if 0 < largest < math.inf else largest


def thinned(values: Array) -> Array:
    """Some tens of thousands of elements. An odd step does not keep to one column of the usual shapes."""
    return values[:: len(values) // _THINNED | 1]


def last_place(values: Array, evidence: Evidence) -> Array:
    """The spacing of the declared type at each of these f64 values."""
    finfo = evidence.element.finfo
    powers = (values.view(np.int64) & _EXPONENT_MASK).view(np.float64)
    spacing: Array = np.clip(powers, float(finfo.smallest_normal), float(finfo.max)) * evidence.element.eps
    return spacing


class Errors:
    """The errors of `claim` and of the `legal` evaluations, the declared one first, against the finite `centre`.

    With `wide`, the legal ones include jumps, whose sizes are bounded by those seen and not by a deviation.
    """

    def __init__(
        self, evidence: Evidence, claim: Array, centre: Array, legal: Sequence[Array], wide: bool = False
    ) -> None:
        self._evidence, self._wide, self.count = evidence, wide, len(legal)
        self.claim, self.centre = claim, centre
        self._dtype: Any = np.dtype(np.float64 if evidence.is_widest else np.float32)
        variants = [values for _, values in evidence.variants]
        self._rows = np.empty((1 + len(legal) + len(variants), len(centre)), self._dtype)
        for row, values in zip(self._rows, [claim, *legal, *variants], strict=True):
            np.subtract(values, centre, out=row, casting="same_kind")
        if not np.isfinite(self._rows.sum()):
            # An evaluation that is not finite says nothing about finite values.
            self._rows[0] = np.nan_to_num(self._rows[0])
            self._rows[~np.isfinite(self._rows)] = 0
        self.errors, self._legal = self._rows[0], self._rows[1 : 1 + self.count]
        self._spacing = last_place(centre, evidence).astype(self._dtype)
        self._least = np.maximum(self._spacing * _UNIFORM, 16 * np.finfo(self._dtype).smallest_normal)
        self._binades = scales.binades(centre)
        self.moved: Array = np.asarray(self._legal.any(0))
        self.moved_count = int(np.count_nonzero(self.moved))
        self.pooled = self._pool(self._legal)
        squares = np.square(np.clip(self._legal / self.pooled, -_LARGEST_Z, _LARGEST_Z)).sum(0)
        prior = min(patterns.PRIOR_DRAWS, (self.moved_count - 1) / 4) if self.moved.any() else 1
        # In units of `pooled`: from the element's own errors, and with those drawn toward the pool.
        self._own = np.sqrt(squares / self.count)
        self._shrunk = np.maximum(np.sqrt((prior + squares) / (prior + self.count)), 1)
        self.deviation = self.pooled * self._shrunk

    def _pool(self, errors: Array) -> Array:
        return scales.pooled(errors, self._binades, self._least, self._evidence.dims)

    @property
    def _approximated(self) -> bool:
        return Trait.APPROXIMATED in self._evidence.traits

    @property
    def _least_level(self) -> float:
        if self._evidence.is_widest:
            return 1.0
        return _LEAST_APPROXIMATE_LEVEL if self._approximated else patterns.LEAST_LEVEL

    @property
    def _margin(self) -> float:
        """How many times as coarse as the legal evaluations the claim may be."""
        evidence = self._evidence
        if self.count > 1 or Trait.LONG_SUM not in evidence.traits or evidence.element.component.bits < F32.bits:
            return patterns.SIZE_MARGIN
        return patterns.SIZE_MARGIN * _IN_ORDER_OVER_BLOCKED

    @cached_property
    def _level(self) -> Any:
        """The claim's own error level about each element, as a share of the model's.

        One wrong element is judged among its neighbours, whatever order the back end chose for its sums.
        """
        if self._wide or self.moved_count < _OWN_LEVEL_FROM:
            return 1.0
        if self.count == 1:
            return min(max(self.patterns.size, 1), self._margin)
        own = np.maximum(self._pool(self._rows[:1]), self._pool(self._rows[1:2])) / self.pooled
        # Where the last rounding hides what came before it in most elements, they say nothing of the few that cancel.
        is_hidden = np.median(thinned((self._least / self.pooled)[self.moved])) > _MOSTLY_THE_LAST_ROUNDING
        level = np.clip(own, 1.0 if is_hidden else self._least_level, patterns.SIZE_MARGIN)
        # An element that errs far more than its neighbours has a cause of its own.
        return np.where(self._own > 2, np.maximum(level, 1), level)

    @cached_property
    def _soft(self) -> Array:
        """Elements that no evaluation moved, but that sit at a value from which others did move, as a ReLU's 0."""
        soft = np.zeros(len(self.moved), bool)
        [candidates] = np.nonzero(~self.moved & (self.errors != 0))
        if len(candidates) and self.moved.any():
            centre = self.centre
            kinks = centre[self.moved & ~noise.is_inexact(centre, self._evidence.element.finfo.nmant)]
            if (self.moved & (self._evidence.declared == 0)).any():
                kinks = np.append(kinks, 0)
            soft[candidates] = np.isin(centre[candidates], kinks)
        return soft

    def _allowance(self, deviations: float, deviation: Array) -> Array:
        evidence = self._evidence
        allowed = deviations * deviation
        # The last rounding is never more than half a unit, however many elements there are.
        last = self._spacing * _UNIFORM
        before_last = deviation * np.sqrt(np.maximum(1 - np.square(last / deviation), 0.1))
        # A small jump upstream is too rare to show in the deviation.
        slack = self._spacing if evidence.may_jump or evidence.is_widest else self._spacing / 2
        np.minimum(allowed, slack + deviations * before_last, out=allowed)
        if self._approximated and evidence.element.component.bits >= 32:
            largest = noise.largest_error(evidence.element.component, Accuracy.APPROXIMATE)
            np.maximum(allowed, self._spacing * largest, out=allowed)
        if self._wide:
            np.maximum(allowed, 2 * np.abs(self._legal).max(0), out=allowed)
        allowed *= self.moved | self._soft
        # A subnormal may be flushed.
        return allowed + np.finfo(evidence.element.component.compute).smallest_normal  # type: ignore[no-any-return]

    @cached_property
    def _usual_deviations(self) -> float:
        return ELEMENT_MARGIN * thresholds.normal(_USUAL_CHANCE / max(self.moved_count, 1))

    @cached_property
    def _tail(self) -> tuple[float, float] | None:
        """Where real errors, the claim's and the reference's, end, in deviations; and how far on each factor e rarer.

        It is read off the largest percent, without the largest tenth of those, which a few wrong elements would be.
        """
        count = self.moved_count
        if count < _TAIL_FROM:
            return None
        outer = max(count // 100, _TAIL_FROM // 10)
        z = np.abs(self._rows[:2]) * (self.moved / (self.deviation * self._level))
        largest = np.sort(np.partition(z, -outer)[:, -outer:])
        start, further = largest[:, 0], largest[:, -1 - outer // 10]
        rates = (further - start) / math.log(10)
        return float(np.max(start + rates * math.log(outer))), float(np.max(rates))

    @cached_property
    def accepted_up_to(self) -> Array:
        deviations = self._usual_deviations
        if self._tail:
            end, rate = self._tail
            deviations = min(max(end - rate * math.log(_USUAL_CHANCE / 10), _LEAST_ACCEPTED), _MOST_ACCEPTED)
        if not self._evidence.cheap and self.count == 1:
            deviations = max(deviations, _ACCEPTED_IF_COSTLY)
        return self._allowance(deviations, self.deviation * self._level)

    @property
    def _isolated_count(self) -> float:
        count = self.moved_count
        return max(_ISOLATED_SHARE * count, min(count / 20, _ISOLATED_AT_LEAST))

    @cached_property
    def _beyond(self) -> tuple[Array, Array]:
        """The elements beyond what is accepted, and which of them are excused as isolated."""
        beyond = np.flatnonzero(np.abs(self.errors) > self.accepted_up_to)
        if self._evidence.cheap or not 0 < len(beyond) <= self._isolated_count:
            return beyond, np.zeros(len(beyond), bool)
        furthest = _ISOLATED_DEVIATIONS * self.deviation[beyond]
        # What errs far more, as a rounded mask does, is no example.
        ordered = np.sort(thinned(self.deviation[self.moved]))
        coarse = ordered[np.searchsorted(ordered, furthest) * 3 // 4]
        allowed = np.minimum(_MOST_ACCEPTED * coarse, furthest)
        return beyond, np.abs(self.errors[beyond]) <= allowed * self.moved[beyond]

    @cached_property
    def suspects(self) -> Array:
        beyond, excused = self._beyond
        result: Array = beyond[~excused]
        return result

    @cached_property
    def outliers(self) -> Array:
        """Elements that no legal evaluation comes near, by the evidence so far."""
        chance = self._evidence.chance / 2 / len(self.errors)
        deviations = max(thresholds.student(chance, self.count), self._usual_deviations)
        if self._tail:
            end, rate = self._tail
            # The tail of a mixture of deviations flattens further out.
            extrapolated = end - _TAIL_FLATTENING * rate * math.log(self._evidence.chance / 2)
            unusual = thresholds.student(self._evidence.chance / 2 / _UNUSUAL_ELEMENTS, self.count)
            deviations = max(unusual, min(extrapolated, max(deviations, thresholds.of_a_sum(chance))))
        elif Trait.CONTRACTED in self._evidence.traits:
            deviations = max(deviations, thresholds.of_a_sum(chance) / _SUM_OVERSTATED)
        deviation = self.pooled * np.maximum(self._shrunk, self._own) * self._level
        beyond = np.abs(self.errors) > np.maximum(self._allowance(deviations, deviation), self.accepted_up_to)
        if self.count >= patterns.TAIL_FROM and Trait.STALLS in self._evidence.traits:
            low, high = patterns.tail_bounds(self._legal, thresholds.normal(chance))
            slack = 4 * self._spacing
            beyond |= (self.errors < low - slack) | (self.errors > high + slack)
        return np.flatnonzero(beyond) if beyond.any() else NOWHERE

    @cached_property
    def _standardised(self) -> tuple[Array, Array]:
        inverse = self.moved / self.deviation
        z = np.clip(self._rows * inverse, -_LARGEST_Z, _LARGEST_Z).astype(np.float32, copy=False)
        # A few far elements are judged as elements, and must not pass for a pattern in their slices.
        far = np.flatnonzero(np.abs(z[0]) > _MOST_ACCEPTED)
        if len(far) <= self._isolated_count:
            z[0, far] = np.copysign(_LEAST_ACCEPTED, z[0, far])
        # A variant's few large differences are matched one by one, and must not widen the pattern's bounds.
        np.clip(z[1 + self.count :], -10, 10, out=z[1 + self.count :])
        # The squares of an f64 in its own deviations would overflow f32.
        signal = (self.centre * inverse * self._evidence.element.eps).astype(np.float32)
        if self._evidence.is_widest:
            # Where such an answer is its own noise, any other evaluation seems to scale it.
            signal[np.abs(signal) < _MOST_ACCEPTED * self._evidence.element.eps] = 0
        return z, signal

    @cached_property
    def patterns(self) -> patterns.Patterns:
        evidence = self._evidence
        z, signal = self._standardised
        negligible = _NEGLIGIBLE_F64_SLOPE if evidence.is_widest else _NEGLIGIBLE_SLOPE
        if self._approximated:
            part = evidence.element.component
            largest = noise.largest_error(part, Accuracy.APPROXIMATE) if part.bits >= F32.bits else 0
            negligible = max(negligible, _NEGLIGIBLE_APPROXIMATE_SLOPE * largest)
        weights = self.moved.astype(np.float32)
        least_level = 1.0 if evidence.is_widest else 0.0 if self._wide else patterns.LEAST_LEVEL
        leeway = patterns.Leeway(self._margin, negligible, least_level, self._wide)
        found = patterns.examine(z, signal, weights, evidence.dims, self.count, evidence.chance / 2, leeway)
        return found._replace(smallest_scale=found.smallest_scale * evidence.element.eps)

    @property
    def accepted(self) -> bool:
        return self.patterns.accepted and not len(self.suspects)

    @property
    def rejected(self) -> bool:
        return self.patterns.any_rejected or bool(len(self.outliers))

    def sensitivity(self) -> tuple[float, float]:
        """The smallest relative error of all elements, and absolute error of a typical one, that would not pass."""
        moved = thinned(self.moved)
        if not moved.any():
            return 0.0, 0.0
        allowed, sizes = thinned(self.accepted_up_to)[moved], np.abs(thinned(self.centre)[moved])
        by_element = float(np.min(allowed / sizes, where=sizes > 0, initial=np.inf))
        scale = min(self.patterns.smallest_scale, by_element)
        if Trait.CONTRACTED in self._evidence.traits:
            # Samples, if it came to them, would allow a sum's order to lean.
            scale = max(scale, 2 * min(self._evidence.element.eps, F32.eps))
        return scale, float(np.median(allowed))
