"""A fault in words that point at the bug: where it is, and what it does there."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import Array
from xla_runner.verdicts import scales
from xla_runner.verdicts.evidence import NOWHERE, Evidence
from xla_runner.verdicts.phrases import percent, times
from xla_runner.verdicts.statistics import Errors, last_place

_MOST_SLICES_NAMED = 4
_FEW_SHARE = 1e-3
# The largest relative error that operands of each format give a product, and the smallest that is told from rounding.
_FORMATS = (("f32", 1e-9, 1e-6), ("TF32 or f16", 1e-5, 1e-3), ("bf16", 1e-3, 2e-2))
# Rounding toward zero loses 0.36 eps each time. This many eps may be a few dozen such losses in a row.
_TRUNCATIONS_UP_TO = 16


def _listed(numbers: Array, size: int) -> str:
    first, last = int(numbers[0]), int(numbers[-1])
    if len(numbers) > 2 and last - first + 1 == len(numbers):
        return f"{first} to {last}"
    names = ", ".join(map(str, numbers[:_MOST_SLICES_NAMED]))
    return names + f" and {len(numbers) - _MOST_SLICES_NAMED:,} more" * (len(numbers) > _MOST_SLICES_NAMED)


def _place(dims: Dims, origin: Dims, way: int, slices: Array, is_complex: bool) -> str:
    rank, plural = len(dims) - is_complex, "s" * (len(slices) > 1)
    if way >= len(dims):
        first = [int(at) + start for at, start in zip(np.unravel_index(slices[0], dims[:-1]), origin, strict=False)]
        return f"in row {first}" + f" and {len(slices) - 1:,} more" * (len(slices) > 1)
    if way == rank:
        return f"in the {('real', 'imaginary')[slices[0]]} parts"
    noun = "row" if way == 0 and rank == 2 else "position" if way < rank - 1 else "column" if rank == 2 else "channel"
    place = f"in {noun}{plural} {_listed(slices + origin[way], dims[way])}"
    if noun == "position":
        place += f" of axis {way}"
    at_edge = dims[way] > 4 and len(slices) <= 2 and set(slices.tolist()) <= {0, dims[way] - 1}
    return place + ", at the edge" * at_edge


class _Account(NamedTuple):
    """One way to tell the errors. The best leaves least to be said about each element."""

    cost: float
    words: str
    positions: Array


def _cost(z: Array) -> float:
    """Minus twice the log likelihood of normal errors, whose deviation is 1 or, if that fits better, more."""
    square = float(np.mean(z**2)) if len(z) else 0.0
    return len(z) * (square if square < 1 else 1 + math.log(square))


def _scaled(slope: float, evidence: Evidence, errors: Array, centre: Array, place: str) -> str:
    if abs(slope + 1) < 1e-3:
        return f"zero {place}"
    if abs(slope + 2) < 0.05:
        return f"of the wrong sign {place}"
    if slope < 0 and (np.abs(errors) <= last_place(centre, evidence)).all() and not (errors * centre > 0).any():
        return f"rounds toward zero {place}"
    if abs(slope) >= 1:
        return f"{slope + 1:.3g} times the right value {place}"
    words = f"{percent(abs(slope))} too {'large' if slope > 0 else 'small'} {place}"
    truncates = 0 < -slope < _TRUNCATIONS_UP_TO * evidence.element.eps and place == "throughout"
    return words + ", as when an op rounds toward zero" * truncates


def _noisy(z: Array, evidence: Evidence, errors: Array, centre: Array, place: str) -> str:
    words = f"{times(math.sqrt(np.mean(z**2)))} times the rounding error {place}"
    relative = float(np.median(np.abs(errors)) / max(np.median(np.abs(centre)), np.finfo(np.float64).tiny))
    coarse = [name for name, low, high in _FORMATS if max(low, 16 * evidence.element.eps) <= relative < high]
    return f"as coarse as {coarse[0]}: {words}" if coarse else words


def _regions(found: Errors, evidence: Evidence, z: Array) -> Iterator[tuple[Array, str, int]]:
    """Sets of positions that a fault may be confined to, each with its name and the number of slices in it."""
    everywhere = np.arange(len(z))
    # Beside a few wrong elements, a lean of the whole that legal evaluations share is no news.
    if found.patterns.whole_rejected or not 0 < len(found.suspects) < len(z) * _FEW_SHARE:
        yield everywhere, "throughout", 0
    for way, shape in enumerate(scales.slice_shapes(evidence.dims)):
        sizes = np.sqrt(scales.slice_sums(z**2, shape) / (shape[0] * shape[2]))
        rejected = next((slices for each, slices in found.patterns.rejected[1:] if each == shape), NOWHERE)
        standing_out = np.flatnonzero(sizes > max(3 * np.min(sizes), np.max(sizes) / 4, 2))
        for slices in (standing_out, rejected):
            if 0 < len(slices) < shape[1] and shape[0] * shape[2] > 1:
                place = _place(evidence.dims, evidence.origin, way, slices, evidence.element.kind == "complex")
                yield everywhere.reshape(shape)[:, slices].ravel(), place, len(slices)


def _fitted(z: Array, shape: Array) -> tuple[float, Array | None]:
    """The multiple of `shape` that is nearest to `z`, and what it leaves; None if it explains little of the excess."""
    factor = float(z @ shape / max(shape @ shape, np.finfo(np.float64).tiny))
    rest = z - factor * shape
    excess = max(float(z @ z) - 2 * len(z), 0)
    return factor, rest if float(z @ z - rest @ rest) > excess / 3 else None


def _accounts(found: Errors, evidence: Evidence, centre: Array) -> Iterator[_Account]:
    errors, deviation = found.errors.astype(np.float64), found.deviation.astype(np.float64)
    z = np.clip(errors / deviation, -1e100, 1e100)
    # Of naming one slice, or giving one number.
    price = 2 * math.log(len(z) + 1)
    for inside, place, named in _regions(found, evidence, z):
        outside, mine = _cost(np.delete(z, inside)) + named * price, z[inside]
        yield _Account(outside + _cost(mine), _noisy(mine, evidence, errors[inside], centre[inside], place), inside)
        slope, rest = _fitted(mine, centre[inside] / deviation[inside])
        if rest is not None:
            words = _scaled(slope, evidence, errors[inside], centre[inside], place)
            yield _Account(outside + _cost(rest) + price, words, inside)
        unit = np.min(deviation[inside])
        units, rest = _fitted(mine, unit / deviation[inside])
        if rest is not None:
            yield _Account(outside + _cost(rest) + price, f"off by {units * unit:+.2g} {place}", inside)
    if len(few := found.suspects):
        words = f"off by up to {times(np.abs(z[few]).max())} times the rounding error"
        if not found.moved[few].any():
            words = "wrong where no legal evaluation rounds at all"
        own = float(np.sum(1 + np.log(np.maximum(z[few] ** 2, 1)))) + (len(few) - 1) * price
        yield _Account(_cost(np.delete(z, few)) + own, words, few)


def describe(found: Errors, evidence: Evidence) -> tuple[str, Array]:
    """The simplest account of a rejected claim's errors, and the elements that it is about."""
    best = min(_accounts(found, evidence, found.centre), key=lambda account: account.cost)
    return best.words, best.positions[found.errors[best.positions] != 0]
