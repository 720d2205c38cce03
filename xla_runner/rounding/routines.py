"""The error of transforms and factorisations in a sample. A stable one solves a nearby problem, and then rounds."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xla_runner.rounding.sample import Sample

# The QR algorithm takes two or three sweeps for each eigenvalue, and each sweep rotates an element four times.
_ROTATIONS_PER_ROW = 12


class Stability(NamedTuple):
    """How a routine errs. Packed factors hold numbers of unrelated sizes side by side, so they never mix."""

    # How many roundings each element meets.
    depth: float
    # An element of an operand, or of a result, also errs by a share of the others in its row.
    mixes_operands: bool
    mixes_results: bool


def of_transform(length: int) -> Stability:
    """Lengths with a large prime factor take three FFTs."""
    return Stability(3 * math.log2(length + 1), mixes_operands=True, mixes_results=True)


def of_iteration(rows: int) -> Stability:
    return Stability(rows * _ROTATIONS_PER_ROW, mixes_operands=True, mixes_results=True)


def of_factoring(rows: int) -> Stability:
    """A direct method updates an element once for each row, with a product and a sum, and scales it."""
    return Stability(2 * rows + 4, mixes_operands=True, mixes_results=False)


def of_applying_factors(rows: int) -> Stability:
    return of_factoring(rows)._replace(mixes_operands=False, mixes_results=True)


def _nearby(generator: "np.random.Generator", array: Any, error: float, mixes: bool, keep_zeros: bool) -> Any:
    """Each element moves by up to `error` times its own size and the usual one of its row, or twice its own."""
    if array.dtype.kind not in "fc" or not array.size:
        return array
    sizes = np.atleast_1d(np.where(np.isfinite(array), np.abs(array), 0))
    usual = np.hypot.reduce(sizes, -1, keepdims=True) / math.sqrt(sizes.shape[-1]) if mixes else sizes
    radius = (sizes + usual).reshape(array.shape) * error
    if keep_zeros:
        radius *= array != 0
    units = generator.uniform(-1, 1, array.shape)
    if array.dtype.kind == "c":
        units = units + 1j * generator.uniform(-1, 1, array.shape)
    return array + radius * units


def stable(
    sample: Sample,
    routine: Callable[..., list[Any]],
    operands: Sequence[Any],
    eps: float,
    stability: Stability,
    site: int,
) -> Any:
    """Its roundings of up to half of `eps` add up as a random walk, half of them before and half after."""
    if not sample.amplitude:
        return routine(*operands)
    generator, error = sample.generator(site), sample.amplitude * eps / 2 * math.sqrt(stability.depth / 2)
    nearby = [_nearby(generator, each, error, stability.mixes_operands, keep_zeros=True) for each in operands]
    results = [_nearby(generator, each, error, stability.mixes_results, keep_zeros=False) for each in routine(*nearby)]
    if sample.landing and sample.coin(site):
        # Another order of the same steps takes an infinity from another, or multiplies it by zero.
        return [np.where(np.isinf(each), np.nan, each) if each.dtype.kind in "fc" else each for each in results]
    return results
