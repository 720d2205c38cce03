"""The error of transforms and factorisations in a sample. A stable one solves a nearby problem, and then rounds."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xla_runner.rounding.sample import Sample

# The QR algorithm takes two or three sweeps for each eigenvalue, and each sweep rotates an element four times.
_ROTATIONS_PER_ROW = 12


def transform_depth(length: int) -> float:
    """How many roundings an element of an FFT meets. Lengths with a large prime factor take three transforms."""
    return 3 * math.log2(length + 1)


def factorisation_depth(rows: int, iterative: bool = False) -> float:
    """A direct method updates an element once for each row, with a product and a sum, and scales it."""
    return rows * _ROTATIONS_PER_ROW if iterative else 2 * rows + 4


def _nearby(generator: "np.random.Generator", array: Any, error: float, keep_zeros: bool) -> Any:
    """Each element moves by up to `error` times its own size and the usual one of its row."""
    if array.dtype.kind not in "fc" or not array.size:
        return array
    sizes = np.atleast_1d(np.where(np.isfinite(array), np.abs(array), 0))
    usual = np.hypot.reduce(sizes, -1, keepdims=True) / math.sqrt(sizes.shape[-1])
    radius = (sizes + usual).reshape(array.shape) * error
    if keep_zeros:
        radius *= array != 0
    units = generator.uniform(-1, 1, array.shape)
    if array.dtype.kind == "c":
        units = units + 1j * generator.uniform(-1, 1, array.shape)
    return array + radius * units


def stable(
    sample: Sample, routine: Callable[..., list[Any]], operands: Sequence[Any], eps: float, depth: float, site: int
) -> Any:
    """`depth` roundings of up to half of `eps` add up as a random walk, half of them before and half after."""
    if not sample.amplitude:
        return routine(*operands)
    generator, error = sample.generator(site), sample.amplitude * eps / 2 * math.sqrt(depth / 2)
    results = routine(*(_nearby(generator, each, error, keep_zeros=True) for each in operands))
    return [_nearby(generator, each, error, keep_zeros=False) for each in results]
