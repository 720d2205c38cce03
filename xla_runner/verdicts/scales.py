"""The usual size of each element's error, pooled from elements like it: of its magnitude, its row, its channel."""

import math
from typing import Any

import numpy as np

from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import Array

# E[log|z|] for a normal z.
_MEAN_LOG = -(np.euler_gamma + math.log(2)) / 2
# A binade's own errors outweigh the trend across binades from this many on.
_TREND_WEIGHT = 4.0
_SLICES_FROM = 4
# One rounding that a whole row shares can be small by luck, so a row's errors count as at least half the usual.
_LEAST_SLICE_EFFECT = -math.log(2)
# Errors beyond this many deviations are jumps, and say nothing about the usual size.
_CLIP = 4.0
_BINADES = 1 << 11


def binades(values: Array) -> Array:
    """The exponent field of each f64; 0 for a zero."""
    result: Array = (values.view(np.int64) >> 52) & (_BINADES - 1)
    return result


def slice_shapes(dims: Dims) -> list[tuple[int, int, int]]:
    """For each way to slice an array, its shape as (before, slices, after): by each axis, and into rows."""
    ways = [(math.prod(dims[:axis]), size, math.prod(dims[axis + 1 :])) for axis, size in enumerate(dims)]
    if sum(size > 1 for size in dims[:-1]) > 1:
        ways.append((1, math.prod(dims[:-1]), dims[-1]))
    return ways


def slice_sums(array: Array, shape: tuple[int, int, int]) -> Array:
    """The sum over each slice, for each flat array along the last axis."""
    before, count, after = shape
    rows = array.reshape(-1, after)
    # BLAS is several times quicker than `sum` on short rows.
    inner = (rows @ np.ones(after, array.dtype) if after > 1 else rows).reshape(*array.shape[:-1], before, count)
    result: Array = np.ones(before, array.dtype) @ inner
    return result


def _by_binade(logs: Array, weights: Array, binade: Array, with_trend: bool) -> Array:
    counts, sums = (np.bincount(binade, each, _BINADES) for each in (weights, logs))
    trend: Any = 0.0
    if with_trend:
        # Between an error that is the same for all, and one in proportion to the value.
        exponents, known = np.arange(1, _BINADES), max(counts[1:].sum(), 1)
        middle, level = exponents @ counts[1:] / known, sums[1:].sum() / known
        spread = (exponents - middle) ** 2 @ counts[1:]
        slope = np.clip((exponents - middle) @ sums[1:] / spread, 0, math.log(2)) if spread else math.log(2)
        at_zero = sums[0] / counts[0] if counts[0] else level
        trend = np.append(at_zero, level + slope * (exponents - middle)) if counts[1:].any() else at_zero
    effects: Array = ((sums + _TREND_WEIGHT * trend) / (counts + _TREND_WEIGHT)).astype(np.float32).take(binade)
    return effects


def _add_slice_effects(fit: Array, logs: Array, weights: Array, shapes: list[tuple[int, int, int]]) -> None:
    for shape in shapes:
        residuals = (logs - fit) * weights
        counts = np.maximum(slice_sums(weights, shape), 1)
        effects = slice_sums(residuals, shape) / counts
        within = max(float(residuals @ residuals) - float(effects**2 @ counts), 0) / max(counts.sum() - len(counts), 1)
        noise = within / counts
        # Slices keep the share of their differences that chance does not explain; one that stands out keeps more.
        kept = max(1 - float(noise.mean()) / max(float(np.mean(effects**2)), 1e-12), 0)
        shrunk = np.copysign(np.maximum(kept * np.abs(effects), np.abs(effects) - 3 * np.sqrt(noise)), effects)
        fit.reshape(shape)[...] += shrunk[:, None]


def pooled(errors: Array, binade: Array, least: Array, dims: Dims) -> Array:
    """A deviation for each element, from rows of flat `errors`. Zeros in those are exact, and stay out of the pool.

    The fit is to logarithms, so neither a jump nor a mask of -1e9 can swell what its neighbours are allowed.
    """
    moved = errors != 0
    counts = moved.sum(0, np.float32) if len(errors) > 1 else moved[0].astype(np.float32)
    weights = np.minimum(counts, 1)
    if not weights.any():
        return least
    sizes = np.abs(errors)
    logs = np.log(np.maximum(sizes, least / 8)).astype(np.float32, copy=False)
    logs *= moved
    logs = logs.sum(0) / np.maximum(counts, 1) if len(errors) > 1 else logs[0]
    fit = _by_binade(logs, weights, binade, with_trend=True)
    shapes = [each for each in slice_shapes(dims) if each[1] > 1 and each[0] * each[2] >= _SLICES_FROM]
    if shapes:
        lowest = fit + np.float32(_LEAST_SLICE_EFFECT)
        _add_slice_effects(fit, logs, weights, shapes)
        # Rows of different scales fill different binades, so each effect takes a second look.
        fit += _by_binade((logs - fit) * weights, weights, binade, with_trend=False)
        _add_slice_effects(fit, logs, weights, shapes)
        np.maximum(fit, lowest, out=fit)
    scale = np.maximum(np.exp(fit.astype(errors.dtype, copy=False) - errors.dtype.type(_MEAN_LOG)), least / 8)
    ratios = np.minimum(sizes / scale, _CLIP).ravel()
    scale *= math.sqrt(float(ratios @ ratios) / float(counts.sum(dtype=np.float64)))
    result: Array = np.maximum(scale, least, out=scale)
    return result
