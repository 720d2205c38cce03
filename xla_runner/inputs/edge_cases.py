"""Values that find bugs, mixed into generated arrays. What the module was promised still holds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.inputs.generation import Stream, stored, uniform
from xla_runner.inputs.needs import INF, Need
from xla_runner.inputs.recipes import some_elements
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import Array, ElementType

_SPECIAL_FLOATS = (0.0, -0.0, 1.0, -1.0, np.nan, np.inf, -np.inf, np.nan)
# How far beyond its range a start goes, so that two of them seldom cancel.
_FURTHEST_BEYOND = 3


def can_start_outside(element: ElementType, need: Need) -> bool:
    return element.is_integer and need.starts and not (need.is_promised or need.steers or need.strict)


def can_be_large(element: ElementType, need: Need) -> bool:
    """Other integers already span their type, or have a range for a reason."""
    is_free = not (need.is_promised or need.steers or need.starts) and need.high == INF
    return is_free and element.is_integer and element.bits > 8 and (element.kind == "signed" or need.is_bounded)


def with_starts_outside(stream: Stream, array: Array, element: ElementType, need: Need, turn: int) -> Array:
    """Half of the starts, below their range and above it by turns. A lone one goes above on even turns."""
    need = need.for_all_columns() if need.high == INF else need
    first, last = (int(bound) if math.isfinite(bound) else 0 for bound in (need.low, need.high))
    distances = 1 + stream.below(_FURTHEST_BEYOND, array.size).astype(np.int64)
    is_above = (np.arange(array.size) // 2 + turn) % 2 == 0
    # JAX counts a negative index from the end, so some must lie before even that.
    below = first - distances - (last + 1) * (stream.below(2, array.size) == 0) * (array.size > 1)
    outside = np.where(is_above, last + distances, below if element.lowest < 0 else 2 * last + distances)
    outside = np.clip(outside, max(element.lowest, -(2**62)), min(element.highest, 2**62))
    changed = array.copy().reshape(-1)
    changed[::2] = stored(outside, element)[::2]
    return changed.reshape(array.shape)


def with_large_integers(stream: Stream, array: Array, element: ElementType, need: Need) -> Array:
    """Most from the whole type, and some at its ends or too long for the mantissa of a float."""
    lowest = max(need.low, element.lowest)
    large = uniform(stream, ArrayShape(element, array.shape), lowest, element.highest)
    marks = [element.highest, element.lowest, element.highest - 1, *(2**bits + 1 for bits in (8, 16, 24, 32, 53))]
    table = stored(np.array([each for each in marks if lowest <= each <= element.highest], element.compute), element)
    if array.size > 1:
        marked = table[stream.below(len(table), array.size)].reshape(array.shape)
        large = np.where(some_elements(array, 1 / 8, start=1 / 2), marked, large)
    return np.where(some_elements(array, 7 / 8), large, array)


def with_special_values(
    stream: Stream, array: Array, element: ElementType, need: Need, constants: Sequence[float]
) -> Array:
    """Some elements replaced by special values, extreme magnitudes, or the module's `constants` and neighbours."""
    is_left_alone = need.is_promised or need.steers or need.stays_finite
    if is_left_alone or element.kind == "pred" or not array.size or stream.choice(3) == 0:
        return array
    part = element.component
    # One kind at a time, since a NaN would hide what the others do.
    kind = stream.choice(4)
    if kind == 0 and constants:
        table = _neighbours(constants, part)
    elif not part.is_inexact:
        table = _special_integers(part, need)
    else:
        table = stored(np.array(_extremes(part) if kind == 1 else _SPECIAL_FLOATS, part.compute), part)
    changed = array.copy()
    parts = changed.reshape(-1).view(part.dtype)
    count = max(1, (parts.size // 2, parts.size // 16, 1)[stream.choice(3)])
    parts[stream.below(parts.size, count)] = table[stream.below(len(table), count)]
    return changed


def _special_integers(element: ElementType, need: Need) -> Array:
    beyond = [] if need.high == INF else [need.high + 1, need.high + 2, 2 * need.high + 1, need.high]
    specials = [0, -1, 1, -2, element.lowest, element.highest, *map(int, beyond)]
    return _integers(specials, element)


def _integers(numbers: Sequence[int], element: ElementType) -> Array:
    fitting = [each for each in numbers if element.lowest <= each <= element.highest] or [0]
    return stored(np.array(fitting, element.compute), element)


def _extremes(element: ElementType) -> list[float]:
    """The ends of the normal range, and magnitudes whose squares leave it or which have no fraction left."""
    highest, smallest = element.highest, float(element.finfo.smallest_normal)
    magnitudes = [highest, 2 * math.sqrt(highest), min(2 / element.eps, highest), element.eps / 4]
    magnitudes += [math.sqrt(smallest) / 2, smallest]
    return [sign * each for each in magnitudes for sign in (1, -1)]


def _neighbours(constants: Sequence[float], element: ElementType) -> Array:
    if not element.is_inexact:
        return _integers([int(each) + step for each in constants for step in (-1, 0, 1)], element)
    exact: Any = stored(np.clip(constants, element.lowest, element.highest), element)
    ends = stored(np.array([element.lowest, element.highest]), element)
    # The neighbours of zero are subnormal, and back ends may flush those.
    nonzero = exact[exact != 0]
    return np.concatenate([exact, np.nextafter(nonzero, ends[:1]), np.nextafter(nonzero, ends[1:])])
