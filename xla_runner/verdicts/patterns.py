"""The pattern of an error, in a whole output and in each of its slices: its size, its slope and its mean.

Each statistic is taken of the claim and of every legal evaluation alike. So its threshold follows from the module,
where one rounding moves a whole row, and from theory, where errors are independent.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import Array
from xla_runner.verdicts import scales, thresholds

# A legal back end may be this many times as coarse as the model. `make bench ONLY=alarms` gives the real ratios.
SIZE_MARGIN = 2.0
# A mean below this many deviations is taken for the slight lean that real roundings have.
_NEGLIGIBLE_MEAN = 0.03
# How far below the model a back end's own error level may set its bounds.
LEAST_LEVEL = 1 / 16
_SLICES_FROM = 8
_CENTRED_FROM = 8
# A slice's own error level is known well enough from this many elements.
_LEVEL_FROM = 32
# The shape of the legal evaluations' tail is known well enough from this many.
TAIL_FROM = 40
# A slice's pooled variance counts as much as this many draws of its own.
PRIOR_DRAWS = 6


class Patterns(NamedTuple):
    # Every statistic is plainly within its noise.
    accepted: bool
    # For each way to slice, the whole first: the slices that no legal evaluation comes near.
    rejected: list[tuple[tuple[int, int, int], Array]]
    # The claim's root mean square error, in deviations.
    size: float
    smallest_scale: float

    @property
    def any_rejected(self) -> bool:
        return any(len(slices) for _, slices in self.rejected)

    @property
    def whole_rejected(self) -> bool:
        return bool(len(self.rejected[0][1]))


class Leeway(NamedTuple):
    # The whole may be this many times as coarse as the legal evaluations.
    margin: float
    # In eps.
    negligible_slope: float
    # How far below the model the claim's own error level may set its bounds.
    least_level: float
    # Some evaluations hold errors far beyond rounding.
    jumps: bool


def tail_bounds(legal: Array, deviations: float) -> tuple[Array, Array]:
    """Where a quarter of the evaluations crowd at an end of their range, as stalled sums do, nothing lies far beyond.

    The outer quarter of a normal sample is about 1.7 deviations wide, so these bounds seldom hold it back.
    """
    ordered, quarter = np.sort(legal, 0), len(legal) // 4
    reach = deviations**2 / 4
    low = ordered[0] - reach * (ordered[quarter] - ordered[0])
    high = ordered[-1] + reach * (ordered[-1] - ordered[-1 - quarter])
    return np.minimum(low, 0), np.maximum(high, 0)


def _shrunk_variance(squares: Array, count: int) -> Array:
    """Each slice's mean square over `count` draws, drawn toward that of all slices."""
    prior = min(PRIOR_DRAWS, (len(squares) - 1) / 4)
    result: Array = (squares + prior * squares.mean() / max(count, 1)) / max(count + prior, 1)
    return result


def _scatter(legal: Array, least: Any) -> Array:
    """How far a further evaluation is likely to be from the mean of these, for each slice."""
    count = len(legal)
    squares = np.sum((legal - legal.mean(0)) ** 2, 0)
    variance = np.maximum(_shrunk_variance(squares, count - 1), squares / max(count - 1, 1))
    result: Array = np.maximum(np.sqrt(variance * (1 + 1 / count)), least)
    return result


class _Linear:
    """A statistic that is a standard normal number where errors are independent."""

    def __init__(
        self, raw: Array, levels: Array, jumps: bool, legal_count: int, negligible: Any, chance: float
    ) -> None:
        values = raw / levels
        claim, legal = values[0], values[1 : 1 + legal_count]
        deviations = thresholds.normal(chance)
        low, high = values[1:].min(0, initial=0), values[1:].max(0, initial=0)
        squares = np.sum(legal**2, 0)
        self.among_slices = among_slices = (
            math.sqrt(float(squares.mean()) / legal_count) if len(claim) >= _SLICES_FROM else 0.0
        )
        # Slices that each move as one have had their deviation fitted to the evaluations, which hides some scatter.
        scatter = max(among_slices ** (1 + 1 / (1 + legal_count)), 1)
        margin = np.maximum(deviations * scatter + (high - low) / (1 + legal_count), negligible)
        self.accepted = (low - margin <= claim) & (claim <= high + margin)
        if not jumps:
            # A sum can lean as much as another order's and yet scatter less.
            self.accepted |= (raw[1:].min(0) <= raw[0]) & (raw[0] <= raw[1:].max(0))
        deviation = np.sqrt(np.maximum(np.maximum(_shrunk_variance(squares, legal_count), squares / legal_count), 1))
        furthest = thresholds.student(chance, legal_count) * deviation
        lowest, highest = -furthest, furthest
        if legal_count >= _CENTRED_FROM:
            # What all evaluations share is known, and no part of their scatter.
            middle = legal.mean(0)
            reach = thresholds.student(chance, legal_count - 1) * _scatter(legal, 1)
            lowest = np.maximum(lowest, np.minimum(middle, 0) - reach)
            highest = np.minimum(highest, np.maximum(middle, 0) + reach)
        if legal_count >= TAIL_FROM:
            tail_low, tail_high = tail_bounds(legal, deviations)
            lowest, highest = np.maximum(lowest, tail_low), np.minimum(highest, tail_high)
        self.rejected = ~self.accepted & ((claim < lowest) | (claim > highest))
        self.reach = np.maximum(high - low + margin, deviations * _scatter(values[: 1 + legal_count], 1))


def _sizes(sizes: Array, counts: Array, legal_count: int, chance: float, margin: float) -> tuple[Array, Array]:
    """Where the claim's root mean square is accepted, and where it is rejected. `counts` is of independent errors."""
    claim, legal = sizes[0], sizes[1 : 1 + legal_count]
    by_chance = 1 / np.sqrt(2 * counts)
    usual = np.maximum(legal.mean(0), 1)
    accepted = claim <= np.maximum(margin * usual * (1 + thresholds.normal(chance) * by_chance), sizes[1:].max(0))
    like_the_others = usual + thresholds.student(chance, legal_count - 1) * _scatter(legal, by_chance)
    # At worst, a single random number scales the whole slice.
    as_one_number = thresholds.student(chance, legal_count) * usual
    return accepted, ~accepted & (claim > np.minimum(like_the_others, as_one_number))


def examine(
    z: Array, signal: Array, weights: Array, dims: Dims, legal_count: int, chance: float, leeway: Leeway
) -> Patterns:
    """`z` has flat rows of errors in deviations: the claim's, the declared evaluation's, the other `legal_count - 1`
    random ones', then those of any variants. `signal` is the exact answer in deviations, and 0 where `weights` is.
    """
    margin, negligible_slope, least_level, jumps = leeway
    ways = [(1, 1, z.shape[1])]
    ways += [each for each in scales.slice_shapes(dims) if each[1] > 1 and each[0] * each[2] >= _SLICES_FROM]
    terms = z * z, z * signal, z, signal * signal, weights
    coarseness = 1.0
    accepted, rejected, size, smallest_scale = True, [], 0.0, math.inf
    for shape in ways:
        squares, along, sums, energy, counts = (scales.slice_sums(each, shape).astype(np.float64) for each in terms)
        # Half goes to the whole output. Of each share, half goes to the slope.
        share = chance / 8 if shape is ways[0] else chance / (8 * (len(ways) - 1) * shape[1])
        tested, counts, norm = counts >= _SLICES_FROM, np.maximum(counts, 1), np.sqrt(np.maximum(energy, 1e-30))
        slopes, means = along / norm, sums / np.sqrt(counts)
        # A back end that rounds less than the model allows must also lean less, so each counts in its own noise.
        levels = np.sqrt(np.maximum(squares - slopes**2, 0) / counts)
        lowest = np.clip(levels[1], max(least_level if shape is ways[0] else math.sqrt(least_level), 1e-9), 1)
        if shape is ways[0] and tested[0]:
            # Likewise a claim that is coarser than the model, within the margin, may lean more.
            coarseness = float(np.clip(levels[0, 0], 1, margin))
        levels = np.where(counts >= _LEVEL_FROM, np.clip(levels, lowest, 1), 1)
        levels[0] *= coarseness
        slope = _Linear(slopes, levels, jumps, legal_count, negligible_slope * norm / levels[0], 2 * share)
        # A negligible slope shows in the mean too, where most values have one sign.
        negligible_mean = np.maximum(_NEGLIGIBLE_MEAN * np.sqrt(counts), negligible_slope * norm / levels[0])
        mean = _Linear(means, levels, jumps, legal_count, negligible_mean, share)
        independent = np.maximum(counts / max(slope.among_slices, mean.among_slices, 1) ** 2, 1)
        size_accepted, size_rejected = _sizes(np.sqrt(squares / counts), independent, legal_count, share, margin)
        accepted &= bool(((slope.accepted & mean.accepted & size_accepted) | ~tested).all())
        rejected.append((shape, np.flatnonzero((slope.rejected | mean.rejected | size_rejected) & tested)))
        if shape is ways[0]:
            size = math.sqrt(squares[0, 0] / counts[0])
            # A slice is set against the rest of the claim, where that is coarser than the model.
            margin = SIZE_MARGIN * min(max(size / 1.5, 1), margin / SIZE_MARGIN)
            smallest_scale = float(slope.reach[0] * levels[0, 0] / norm[0]) if tested[0] else math.inf
    return Patterns(accepted, rejected, size, smallest_scale)
