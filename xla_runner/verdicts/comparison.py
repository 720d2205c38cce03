"""Comparing two arrays under XLA's Near rule. Everything here is pure, and returns data."""

from typing import Any, NamedTuple

import numpy as np

from xla_runner.literals import types
from xla_runner.literals.types import Array, ElementType
from xla_runner.parallel import parallel_map, spans

# Cutting both factors loses up to two units of each term. Twice that holds for the worst element of millions.
_PRODUCT_UNITS = 4
_SCALE_SAMPLE = 4096


class Bounds(NamedTuple):
    """An element fails only if its error exceeds both."""

    abs: float
    rel: float


class Difference(NamedTuple):
    # Flat positions, in row-major order, of the elements that fail.
    failing: Array
    max_abs_error: float
    # Elements that are NaN, or the same infinity, on both sides.
    nonfinite: int


def parts(array: Array) -> Array:
    """The elements as rows of real numbers: two for a complex element, else one."""
    flat = np.ravel(array)
    return flat.view(flat.real.dtype).reshape(len(flat), 2) if flat.dtype.kind == "c" else flat[:, None]


def widen(array: Array) -> Array:
    """In a type that numpy computes with natively, and without loss."""
    return array.astype(types.from_dtype(array.dtype).compute, copy=False)


def distance(first: Array, second: Array) -> Array:
    """|first - second| in f64: 0 for two NaNs or equal infinities, and infinite for any other non-finite pair."""
    first, second = widen(first), widen(second)
    with np.errstate(all="ignore"):
        if first.dtype.kind != "f":
            gap: Array = np.maximum(first, second).astype(np.uint64) - np.minimum(first, second).astype(np.uint64)
            return gap.astype(np.float64)
        gap = np.abs(first.astype(np.float64) - second)
    unordered = np.isnan(gap)
    if unordered.any():
        gap[unordered] = np.where((first == second) | (np.isnan(first) & np.isnan(second)), 0, np.inf)[unordered]
    return gap


def errors(actual: Array, expected: Array) -> tuple[Array, Array]:
    """Absolute and relative error of real elements, as XLA computes them."""
    absolute = distance(actual, expected)
    with np.errstate(all="ignore"):
        if types.from_dtype(actual.dtype).kind == "float":
            # XLA subtracts in the element type. Where that gives NaN, as fp8 can, it would let the element pass.
            rounded = widen(np.abs(widen(actual) - widen(expected)).astype(actual.dtype)).astype(np.float64)
            absolute = np.where(np.isnan(rounded) | (absolute == 0), absolute, rounded)
        relative = np.where(np.isfinite(absolute), absolute / np.abs(widen(expected).astype(np.float64)), np.inf)
    return absolute, np.where(absolute == 0, 0, relative)


def tight_bounds(expected: Array) -> Bounds:
    """A few units in the last place of each element, or of the output's smaller elements."""
    element = types.from_dtype(expected.dtype)
    if not element.is_inexact or element.bits < 16 or not expected.size:
        return Bounds(0.0, 0.0)
    rel = element.eps * (1 if element.bits == 16 else 8)
    sample = np.abs(widen(np.ravel(expected)[:: expected.size // _SCALE_SAMPLE + 1]))
    sample = sample[np.isfinite(sample)]
    sample.sort()
    return Bounds(rel * float(sample[len(sample) // 10]) if len(sample) else 0.0, rel)


def product_bounds(expected: Array, mantissa_bits: int) -> Bounds:
    """For sums of products whose factors were cut. Cancellation leaves a small element the error of a typical one."""
    rel = _PRODUCT_UNITS * 2.0**-mantissa_bits
    sizes = np.abs(expected[np.isfinite(expected)]).astype(np.float64)
    return Bounds(rel * float(np.sqrt(np.mean(sizes**2))) if sizes.size else 0.0, rel)


def compare(actual: Array, expected: Array, bounds: Bounds) -> Difference:
    """Integers and predicates must be equal, whatever the bounds."""
    element = types.from_dtype(expected.dtype)
    left, right = parts(actual), parts(expected)
    with np.errstate(all="ignore"):
        blocks = parallel_map(
            lambda span: _compare_block(left[span], right[span], element, bounds, span.start),
            spans(len(left)),
        )
    if len(blocks) == 1:
        return blocks[0]
    failing = np.concatenate([np.zeros(0, np.intp), *(block.failing for block in blocks)])
    return Difference(
        failing,
        max((block.max_abs_error for block in blocks), default=0.0),
        sum(block.nonfinite for block in blocks),
    )


_NONE = np.zeros(0, np.intp)


def _compare_block(actual: Array, expected: Array, element: ElementType, bounds: Bounds, start: int) -> Difference:
    left, right = widen(actual).ravel(), widen(expected).ravel()
    if not element.is_inexact:
        failing = np.flatnonzero(left != right)
        return Difference(failing + start, float(distance(left[failing], right[failing]).max(initial=0)), 0)
    gap = left - right
    largest = float(np.abs(gap, out=gap).max())
    # A quick test in the compute type, a little stricter than the rule, leaves few elements for the exact one.
    margin = max(1 - 4 * element.eps, 0)
    if largest == 0 or largest < bounds.abs * margin:
        return Difference(_NONE, largest, 0)
    allowed = np.abs(right)
    allowed *= bounds.rel * margin
    suspects = np.flatnonzero(~(gap < np.maximum(allowed, bounds.abs * margin, out=allowed)) & (gap != 0))
    absolute, relative = errors(actual.ravel()[suspects], expected.ravel()[suspects])
    fails = ((absolute > bounds.abs) & (relative > bounds.rel)) | ((absolute == np.inf) & ~np.isfinite(gap[suspects]))
    width = actual.shape[1]
    nonfinite = 0
    if not largest < np.inf:
        nonfinite = len(_elements(suspects[absolute == 0], width))
        largest = max(float(absolute.max(initial=0)), float(gap.max(initial=0, where=np.isfinite(gap))))
    return Difference(_elements(suspects[fails], width) + start, largest, nonfinite)


def _elements(positions: Array, width: int) -> Array:
    return positions if width == 1 else np.unique(positions // width)


def worst(actual: Array, expected: Array, positions: Array, count: int) -> list[tuple[int, float, float]]:
    """Position, absolute and relative error of the `count` elements among `positions` that are furthest off."""
    absolute, relative = (each.max(axis=1) for each in errors(parts(actual)[positions], parts(expected)[positions]))
    cut = np.partition(relative, -count)[-count] if len(positions) > count else 0
    candidates = np.flatnonzero(relative >= cut)
    order = candidates[np.lexsort((-absolute[candidates], -relative[candidates]))[:count]]
    return [(int(positions[at]), float(absolute[at]), float(relative[at])) for at in order]


# Every number of one significant figure that an error can round up to.
_LADDER = np.array([0.0, *(float(f"{digit}e{power}") for power in range(-320, 308) for digit in range(1, 10)), np.inf])


def error_profile(actual: Array, expected: Array) -> tuple[Array, Array]:
    """For each step of the ladder of relative errors, how many parts it holds and their largest absolute error."""
    left, right = parts(actual).ravel(), parts(expected).ravel()
    counts, largest = np.zeros(len(_LADDER), np.int64), np.zeros(len(_LADDER))
    for span in spans(len(left), 1 << 20):
        absolute, relative = errors(left[span], right[span])
        differing = absolute > 0
        steps = np.searchsorted(_LADDER, relative[differing])
        counts += np.bincount(steps, minlength=len(_LADDER))
        counts[0] += len(absolute) - len(steps)
        np.maximum.at(largest, steps, absolute[differing])
    return counts, largest


def histogram(counts: Array) -> list[tuple[float, int]]:
    """How many parts have a relative error up to each power of ten. The first limit is 0."""
    limits = [0.0, *(float(f"1e{power}") for power in range(-16, 2)), np.inf]
    cumulative = np.cumsum(counts)[np.searchsorted(_LADDER, limits)]
    return [(limit, int(count)) for limit, count in zip(limits, np.diff(cumulative, prepend=0), strict=True) if count]


def passing_bounds(largest: Array, most: int = 4) -> list[Bounds]:
    """Pairs of bounds, none of which can be lowered, from the one with the least `rel` to that with the least `abs`."""
    if largest.max() == np.inf:
        return []
    beyond = np.append(np.maximum.accumulate(largest[::-1])[::-1][1:], 0)
    needed: Any = _LADDER[np.searchsorted(_LADDER, beyond[:-1])]
    steps = np.flatnonzero(np.diff(needed, prepend=np.inf) < 0)
    chosen = steps[np.unique(np.linspace(0, len(steps) - 1, most).round().astype(int))] if len(steps) else []
    return [Bounds(float(needed[step]), float(_LADDER[step])) for step in chosen]
