"""The error of one op in a sample. Values arrive and leave in f64, whatever their declared type.

A result is rounded to a grid that has the spacing of its declared type, but is shifted at random in each cell. So the
error has the size and the shape of the real one: equal values stay equal, close values get close errors, and a value
that the type can hold is left alone. Unlike the real error, it differs from sample to sample.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xla_runner.literals.types import BY_NAME, F32, F64, ElementType, any_of, make_complex
from xla_runner.rounding.behaviour import Accuracy
from xla_runner.rounding.sample import Sample

Change: TypeAlias = Callable[[Any], Any]

_F16, _BF16 = BY_NAME["f16"], BY_NAME["bf16"]
_F64_MANTISSA_BITS, _BITS = 52, np.dtype(np.int64)
# With no wider type to show that an f64 result is exact, this many zero bits at its end must do.
_ZEROS_OF_AN_EXACT_F64 = 24
# The largest error in half units in the last place, as a power of two. `make bench ONLY=functions` measures
# the back ends' own in f32. In f64, XLA's log1p is off by 128 units just above 1 - sqrt(2).
_APPROXIMATION_DOUBLINGS = {F64: 9, F32: 3}
_COARSE_DOUBLINGS = 7
# An approximation can lean one way over a whole range of arguments, by this share of its largest error.
_APPROXIMATION_LEAN = 0.125
# A saturated tanh is all but 1, and a full rounding error would swamp 1 - tanh. Holding errors to this many times
# the distance from the nearest value of the type takes 3% off their usual size.
_TIMES_THE_DISTANCE = 8


def _spare_bits(mantissa_bits: int) -> int:
    return _F64_MANTISSA_BITS - mantissa_bits


def _to_spare_bits(mantissa_bits: int) -> np.int64:
    """The shift to the left that leaves only the bits for which the declared type has no room."""
    return np.int64(64 - (_spare_bits(mantissa_bits) or _ZEROS_OF_AN_EXACT_F64))


def is_inexact(values: Any, mantissa_bits: int) -> Any:
    """Where a real value has more digits than `mantissa_bits` hold."""
    return (values.view(_BITS) << _to_spare_bits(mantissa_bits)) != 0


def _shifter(sample: Sample, mantissa_bits: int, doublings: int, last_step: bool = False) -> Callable[..., Any]:
    """Adds errors of up to half a unit of the declared type times 2**doublings, in units of f64's last place.

    If a 16-bit op rounds only in its `last_step`, a value that is very near to one of the type errs as little.
    """
    spare, to_spare, multiplier = _spare_bits(mantissa_bits), _to_spare_bits(mantissa_bits), sample.multiplier
    # One unit is the least that an f64 can move.
    to_steps = 64 - max(spare, 1) - doublings - (sample.amplitude.bit_length() - 1)
    double, f32_error = F64.dtype, 1 << _spare_bits(F32.finfo.nmant) + _APPROXIMATION_DOUBLINGS[F32]

    def shift(values: Any, where: Any = None) -> Any:
        bits = values.view(_BITS)
        cell = bits >> spare
        steps = cell * multiplier
        if spare:
            # With a phase that is linear in the cell, results would lie on a regular grid, and beat with the next op's.
            steps *= cell
            steps += bits
            steps <<= to_spare
        steps >>= to_steps
        if not spare:
            steps |= 1
        if last_step:
            distance = abs(bits << to_spare >> to_spare)
            most = (_TIMES_THE_DISTANCE * distance + f32_error) * sample.amplitude
            steps = np.maximum(np.minimum(steps, most), -most)
        steps *= (bits << to_spare) != 0 if where is None else where
        return (bits - steps).view(double)

    return shift


def shifted(sample: Sample, values: Any, mantissa_bits: int, doublings: int = 0, where: Any = None) -> Any:
    """Real values with their rounding error. By default only those that need rounding get one."""
    return _shifter(sample, mantissa_bits, doublings)(values, where)


def jitter(sample: Sample, values: Any, radius: Any) -> Any:
    """An error of up to `radius` for each value, times the amplitude. It is equal where both are equal."""
    radius = np.asarray(radius, np.float64)
    if not np.isfinite(radius.sum()):
        radius = np.where(np.isfinite(radius), radius, 0)

    def uniform(key: Any) -> Any:
        bits = key.view(np.int64)
        hashed = (bits ^ (bits >> 32)) * sample.multiplier
        return hashed * (radius * (sample.amplitude * 2.0**-63))

    # The radius tells apart results that cancel to the same value.
    offset = radius * 2.0**12
    if values.dtype.kind == "c":
        return make_complex(uniform(values.real + offset), uniform(values.imag - offset))
    return uniform(values + offset)


def _doublings(part: ElementType, accuracy: Accuracy) -> int:
    if part.bits < 32:
        return int(accuracy is Accuracy.COMPOSED)
    if accuracy is Accuracy.COARSE:
        return _COARSE_DOUBLINGS
    return _APPROXIMATION_DOUBLINGS[part] if accuracy >= Accuracy.APPROXIMATE else int(accuracy is Accuracy.CLOSE)


def largest_error(part: ElementType, accuracy: Accuracy) -> float:
    """In units of the last place."""
    return float(2 ** _doublings(part, accuracy) / 2)


def _carrier(element: ElementType) -> ElementType:
    """The type in which a result is made. Back ends have no arithmetic on 8 bits or fewer."""
    if element.bits >= 16:
        return element.component
    return _F16 if element.highest <= _F16.highest else F32


def _perturber(sample: Sample, element: ElementType, accuracy: Accuracy) -> Change:
    part, is_complex = _carrier(element), element.kind == "complex"
    if accuracy is Accuracy.ANGLE:
        return lambda values: values + jitter(sample, values, 2 * F32.eps * (np.abs(values) + np.pi / 2))
    last_step = part.bits == 16 and accuracy in (Accuracy.ROUNDED, Accuracy.APPROXIMATE)
    shift = _shifter(sample, part.finfo.nmant, _doublings(part, accuracy), last_step)
    if accuracy is Accuracy.ROUNDED or part.bits < 32:
        return partial(_by_parts, shift) if is_complex else shift
    relative = part.eps * largest_error(part, accuracy)
    lean = _APPROXIMATION_LEAN * relative * (2 * sample.fraction(0) - 1) if accuracy >= Accuracy.APPROXIMATE else 0

    def real(values: Any) -> Any:
        result = shift(values, (abs(values) < np.inf) & (values != 0))
        return result * (1 + lean) if lean else result

    def complex_(values: Any) -> Any:
        # Both parts carry an error relative to the modulus.
        result = values + jitter(sample, values, np.abs(values) * relative)
        return _by_parts(lambda each: each * (1 + lean), result) if lean else result

    return complex_ if is_complex else real


def _by_parts(change: Any, values: Any) -> Any:
    if values.dtype.kind == "c":
        return make_complex(change(values.real), change(values.imag))
    return change(values)


def stored(values: Any, element: ElementType) -> Any:
    """In the declared type, by way of its compute type."""
    return values.astype(element.compute).astype(element.dtype, copy=False)


def landed(values: Any, element: ElementType) -> Any:
    """Really rounded to the declared type, and in f64 again."""
    return stored(values, element).astype(element.compute, copy=False).astype(values.dtype)


def flushed(values: Any, smallest_normal: float) -> Any:
    return _by_parts(lambda part: part * (abs(part) >= smallest_normal), values)


class Result(NamedTuple):
    """What an op says about one of its results."""

    element: ElementType
    accuracy: Accuracy
    site: int
    # A conversion that many elements use. Its error moves them all together, and a back end has only two ways to
    # it, so samples keep to those: rounded, or not at all.
    shared: bool
    # No back end leaves it unrounded.
    quantises: bool


def _with_other_nans(values: Any) -> Any:
    return np.where(values == values, values, -values)


def _with_f16_underflow(values: Any) -> Any:
    underflows = abs(values) < _F16.finfo.smallest_normal
    return np.where(underflows, landed(values, _F16), values) if any_of(underflows) else values


def _changes(sample: Sample, result: Result) -> Iterator[Change]:
    element, accuracy, site, shared, quantises = result
    lands = sample.lands(site)
    if shared:
        lands = lands or (not sample.landing and sample.coin(site))
    if sample.amplitude and not shared:
        yield _perturber(sample, element, accuracy)
    else:
        # The other changes may give their argument back, and the result must be new memory.
        yield np.positive
    if element.bits < 16:
        lands = lands or quantises or not sample.landing
        if lands and sample.landing and sample.coin(site):
            yield partial(landed, element=_carrier(element) if sample.number % 4 else _BF16)
    if lands:
        yield partial(landed, element=element)
        if element.kind == "float" and sample.landing and sample.coin(site):
            # A NaN that an op makes has either sign.
            yield _with_other_nans
    elif element is _F16:
        yield _with_f16_underflow
    if sample.flushes:
        yield partial(flushed, smallest_normal=float(np.finfo(element.compute).smallest_normal))


def rounder(result: Result, current: Callable[[], Sample]) -> Change:
    """Rounds as the `current` sample has it. That is decided once for each sample, however often a loop comes by."""
    decided: tuple[Sample | None, list[Change]] = None, []

    def with_error(values: Any) -> Any:
        nonlocal decided
        sample, (decided_for, changes) = current(), decided
        if sample is not decided_for:
            changes = list(_changes(sample, result))
            decided = sample, changes
        for change in changes:
            values = change(values)
        return values

    return with_error


def with_residue(sample: Sample, total: Any, operand: Any, element: ElementType) -> Any:
    """Where two rounded values cancel exactly, a back end may have left one of them unrounded."""
    cancels = total == 0
    if not sample.amplitude or not any_of(cancels):
        return +total
    residue = jitter(sample, operand, np.abs(operand) * (element.eps / 2))
    return np.where(cancels & is_inexact(operand.real, element.finfo.nmant), residue, total)
