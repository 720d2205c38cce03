"""The error that the order of its terms gives a sum in a sample: in order, in lanes, in blocks or as a tree.

Where the terms are at hand they are really added in such an order, which shows stalls and the lean of equal terms.
Elsewhere the error is that of a random walk. A sum that is exact in every order gets none.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xla_runner.literals.types import BY_NAME, F32, F64, ElementType
from xla_runner.parallel import blockwise
from xla_runner.rounding import noise
from xla_runner.rounding.precision import Precision
from xla_runner.rounding.sample import Sample

# One rounding's root mean square error, over eps times the value: 1/sqrt(12) of a unit, averaged over a binade.
_ROUNDING = math.sqrt(1 / 12) * math.sqrt(3 / (8 * math.log(2)))
# The mean square of a product of two normal numbers, over its squared mean magnitude.
_PEAKEDNESS = (math.pi / 2) ** 2
# A uniform error has this radius for each unit of its deviation.
_RADIUS = math.sqrt(3)
# A random walk stands for a sum's error only while that is small beside the sum.
_LARGEST_WALK = 0.15
# Likewise, a real error is amplified only while it stays below this share of the sum's usual size.
_LARGEST_AMPLIFIED = 0.05
# A few elements nearly always show that a sum is not exact.
_GLANCE = 16
# So many sums of a product are really taken, to see whether its terms lean. Chance alone gives up to _CHANCE_LEAN.
PROBES = 16
_CHANCE_LEAN, _CHANCE_SLOPE = 1.5, 3.0
_LEANS_FROM_TERMS = 8
# Terms that are equal round alike. Each time that they repeat adds about this share of a random walk's variance.
_LEAN_OF_REPEATS = 0.5
_SPARSE = 0.25
# Compilers cut a running sum into blocks of these lengths. The first is XLA:CPU's.
_SCAN_BLOCKS = (16, 32, 2, 128, 4, 8)
_ACCUMULATORS = {BY_NAME[name].finfo.nmant: BY_NAME[name] for name in ("bf16", "f16", "f32", "f64")}
# A tensor core adds this many products at a time.
_TENSOR_CORE_DEPTH = 32


def _some(array: Any) -> Any:
    """About a thousand elements from all over an array."""
    return np.asarray(array).flat[np.arange(0, np.size(array), np.size(array) // 1024 | 1)]


def _quantum(array: Any) -> float:
    """The largest power of two that divides every finite element."""
    values = np.ravel(array)
    values = np.concatenate([values.real, values.imag]) if values.dtype.kind == "c" else values
    fractions, exponents = np.frexp(values[np.isfinite(values) & (values != 0)])
    digits = np.ldexp(fractions, 53).astype(np.int64)
    return float(np.ldexp(digits & -digits, exponents - 53).min(initial=np.inf))


def _is_exact(factors: Sequence[Any], magnitude: Any, mantissa_bits: int) -> Any:
    """Where every partial sum, in any order, is a multiple of the terms' quantum that the accumulator holds."""
    room = 2.0 ** (mantissa_bits + 1)
    some = _some(magnitude)
    least = np.min(some, where=some > 0, initial=np.inf)
    if least > room * math.prod(
        _quantum(_some(each)[:: max(min(np.size(each), 1024) // _GLANCE, 1)]) for each in factors
    ):
        return np.False_
    return magnitude <= room * math.prod(map(_quantum, factors))


def _walk(total: Any, magnitude: Any, terms: Any, mantissa_bits: int) -> Any:
    """The deviation of a sum that is taken in order.

    Each partial sum is rounded. They run straight from 0 to the total, which has a mean square of total² / 3, and
    stray from that line as a Brownian bridge does, by a sixth of the terms' squares. The two add as a hypotenuse,
    which is taken to within 8% by a formula that is quick and cannot overflow.
    """
    straight = np.abs(total) * np.sqrt(np.maximum(terms - 1, 0) / 3)
    straying = magnitude * (math.sqrt(_PEAKEDNESS / 6) * (terms > 1))
    return _ROUNDING * 2.0**-mantissa_bits * (np.maximum(straight, straying) + 0.4 * np.minimum(straight, straying))


def _in_order(ufunc: np.ufunc, terms: Any) -> Any:
    return ufunc.accumulate(terms, -1)[..., -1]


def _in_groups(ufunc: np.ufunc, terms: Any, width: int, lanes: bool) -> Any:
    """In blocks of `width` neighbours, or in `width` lanes; then the partial results in order."""
    count = terms.shape[-1] // width
    grouped = terms[..., : count * width].reshape(*terms.shape[:-1], count, width)
    partial = _in_order(ufunc, grouped.swapaxes(-1, -2) if lanes else grouped)
    return _in_order(ufunc, np.concatenate([partial, terms[..., count * width :]], -1))


def _in_some_order(sample: Sample, ufunc: np.ufunc, terms: Any, site: int) -> Any:
    length = terms.shape[-1]
    if sample.in_order:
        return _in_order(ufunc, terms)
    generator = sample.generator(site)
    if sample.number % 2 == 0 or length < 4:
        # As large an error as the plain order has, but another one.
        return _in_order(ufunc, np.roll(terms, generator.integers(length), -1))
    width = 1 << int(generator.integers(1, length.bit_length() - 1))
    return _in_groups(ufunc, terms, width, lanes=generator.random() < 0.5)


def scans_in_blocks(sample: Sample) -> bool:
    return not sample.in_order and sample.number % 4 == 3


def scanned(sample: Sample, ufunc: np.ufunc, terms: Any) -> Any:
    """The running sums or products along the last axis: in order, or in blocks that each get those before them."""
    length, width = terms.shape[-1], _SCAN_BLOCKS[sample.number // 4 % len(_SCAN_BLOCKS)]
    if not scans_in_blocks(sample) or length <= width:
        return ufunc.accumulate(terms, -1)
    rows = terms.shape[:-1]
    filler = np.full((*rows, -length % width), ufunc.identity, terms.dtype)
    blocks = ufunc.accumulate(np.concatenate([terms, filler], -1).reshape(*rows, -1, width), -1)
    blocks[..., 1:, :] = ufunc(blocks[..., 1:, :], scanned(sample, ufunc, blocks[..., :-1, -1])[..., None])
    return blocks.reshape(*rows, -1)[..., :length]


def _amplified(sample: Sample, error: Any, usual: Any) -> Any:
    if sample.amplitude <= 1:
        return error
    return np.where(np.abs(error) * sample.amplitude < _LARGEST_AMPLIFIED * usual, error * sample.amplitude, error)


def _share_of_lean(sample: Sample) -> float:
    """Half of the samples lean as the plain order does. Blocks lean less, and now and then the other way."""
    return 1.0 if sample.number % 2 == 0 else 1.25 * sample.fraction(0) - 0.25


def reduced(sample: Sample, ufunc: np.ufunc, terms: Any, element: ElementType, site: int) -> Any:
    """The sum or the product along the last axis of `terms`, which is not empty."""
    length = terms.shape[-1]
    declared = noise.stored(terms, element)
    taken = _in_some_order(sample, ufunc, declared, site).astype(element.compute).astype(terms.dtype)
    if not sample.amplitude:
        return taken
    total = ufunc.reduce(terms, -1)
    error = taken - ufunc.reduce(declared.astype(element.compute, copy=False), -1, terms.dtype)
    if ufunc is np.add:
        magnitude = np.abs(terms).sum(-1)
        usual = np.abs(taken) + magnitude / math.sqrt(length)
        rounds = ~_is_exact([terms], magnitude, element.finfo.nmant) & (np.count_nonzero(terms, axis=-1) > 1)
    else:
        usual, rounds = np.abs(taken), length > 1
    result = total + _amplified(sample, error, usual)
    # The last few additions, so that no sum looks exact by luck.
    result += noise.jitter(sample, result, usual * rounds * (element.eps / 2))
    return np.where(np.isfinite(error), result, taken)


def accumulated(
    sample: Sample,
    add_up: Callable[[Any], Any],
    terms: Any,
    counts: Any,
    element: ElementType,
    in_order: Any,
    running: bool = False,
) -> Any:
    """Sums that share their terms, as windows and scatters do.

    `add_up` takes an array like `terms` to the sums, of `counts` terms each. `in_order` holds them as they come out
    of the declared type, one term at a time. `running` sums each continue the one before, and inherit its error;
    for those, it holds what `scanned` gives.
    """
    in_order = in_order.astype(element.compute).astype(terms.dtype)
    if not sample.amplitude:
        return in_order
    total, magnitude = add_up(terms), add_up(np.abs(terms)).real
    if element.component is F64:
        total = add_up(terms.astype(np.promote_types(terms.dtype, np.longdouble)))
        error, total = (in_order - total).astype(terms.dtype), total.astype(terms.dtype)
    else:
        error = in_order - add_up(noise.landed(terms, element))
    usual = np.abs(in_order) + magnitude / np.sqrt(np.maximum(counts, 1))
    share = 1.0 if running and scans_in_blocks(sample) else _share_of_lean(sample)
    result = total + _amplified(sample, error, usual) * share
    deviation = np.minimum(_walk(in_order, magnitude, counts, element.finfo.nmant), _LARGEST_WALK * usual)
    rounds = ~_is_exact([terms], magnitude, element.finfo.nmant)
    if running:
        step = _RADIUS * _ROUNDING * element.eps * np.abs(in_order) * (rounds & (terms != 0))
        result = result + add_up(noise.jitter(sample, result, step))
    else:
        result = result + noise.jitter(sample, result, _RADIUS * deviation * rounds)
    return np.where(np.isfinite(error), result, in_order)


def multiplied(
    sample: Sample, total: Any, counts: Any, element: ElementType, in_order: Any, run_up: Callable[[Any], Any] | None
) -> Any:
    """Products that share their terms. Each multiplication adds a relative error of its own.

    Running products inherit those before them, which `run_up` adds up.
    """
    in_order = in_order.astype(element.compute).astype(total.dtype)
    chosen = total if sample.number % 4 == 1 and sample.amplitude else in_order
    if run_up:
        return chosen * (1 + run_up(noise.jitter(sample, total, _RADIUS * _ROUNDING * element.eps)))
    deviation = _ROUNDING * element.eps * np.sqrt(np.maximum(counts - 1, 0))
    return chosen + noise.jitter(sample, chosen, _RADIUS * np.minimum(deviation, _LARGEST_WALK) * np.abs(chosen))


def _repeats(terms: Any) -> float:
    """How often a term that is not zero occurs among them, on average."""
    _, counts = np.unique(terms[terms != 0], return_counts=True)
    return float(counts @ counts / max(counts.sum(), 1))


def _lean(probes: Any, mantissa_bits: int) -> tuple[float, float]:
    """What real orders do to these rows of terms, where equal terms all round one way and small ones are lost.

    Gives their error as a multiple of a random walk's, and the share of the total that the plain order adds to all.
    """
    accumulator = _ACCUMULATORS.get(mantissa_bits, F32)
    terms = noise.stored(np.concatenate([probes.real, probes.imag]) if np.iscomplexobj(probes) else probes, accumulator)
    length, wide = terms.shape[-1], terms.astype(accumulator.compute).astype(np.longdouble)
    total = wide.sum(-1)
    deviation = _walk(total, np.abs(wide).sum(-1), length, accumulator.finfo.nmant)
    orders = [_in_order(np.add, terms), _in_groups(np.add, terms, min(8, length), lanes=True)]
    errors = np.array(orders).astype(accumulator.compute) - total
    ratios, along = (np.nan_to_num(each / deviation, nan=0, posinf=0, neginf=0) for each in (errors, total))
    # These two orders may be lucky where others are not.
    lean = max(float(np.sqrt(np.mean(ratios**2, 1)).max()), math.sqrt(_LEAN_OF_REPEATS * _repeats(wide[0])))
    energy = max(float(along @ along), 1)
    slope = float(ratios[0] @ along) / energy
    # In 16 bits the plain order nearly always leans, if by less than so few sums can prove.
    significant = accumulator.bits == 16 or abs(slope) * math.sqrt(energy) > _CHANCE_SLOPE
    return lean if lean > _CHANCE_LEAN else 1.0, slope if significant else 0.0


def _cut(sample: Sample, operand: Any, mantissa_bits: int, site: int) -> Any:
    """An operand as tensor cores read it. Some kernels round it first, and others let them drop its last bits."""
    if operand.dtype.kind == "c":
        return _cut(sample, operand.real, mantissa_bits, site) + 1j * _cut(sample, operand.imag, mantissa_bits, site)
    if sample.number % 4 == 1:
        dropped = F64.finfo.nmant - mantissa_bits
        return (operand.view(np.int64) >> dropped << dropped).view(np.float64)
    return noise.shifted(sample, operand, mantissa_bits)


def product(
    sample: Sample,
    bilinear: Callable[[Any, Any], Any],
    probe: Callable[[Any, Any, "np.random.Generator"], Any],
    operands: Sequence[Any],
    terms: int,
    precision: Precision,
    site: int,
) -> Any:
    """A dot or a convolution, with `terms` terms in each sum. `probe` gives the terms of PROBES of them."""
    if not sample.amplitude or not terms or not all(each.size for each in operands):
        return bilinear(*operands)
    if precision.operands is not None:
        operands = [_cut(sample, each, precision.operands, site) for each in operands]
    total = bilinear(*operands)
    # A rough magnitude will do, and f32 is twice as quick.
    rough = F32.dtype if precision.accumulator <= F32.finfo.nmant else F64.dtype
    magnitude = bilinear(*(blockwise(np.abs, [each], rough) for each in operands))
    if np.isinf(magnitude.max(initial=0)):
        magnitude = bilinear(*map(np.abs, operands))
    counts: Any = terms
    if any(np.mean(_some(each) != 0) <= _SPARSE for each in operands):
        # Zeros add nothing, so a product with a one-hot matrix only moves data.
        counts = bilinear(*((each != 0).astype(rough) for each in operands))
    lean, slope = 1.0, 0.0
    if terms >= _LEANS_FROM_TERMS:
        lean, slope = _lean(probe(operands[0], operands[1], sample.generator(site)), precision.accumulator)
    if precision.truncates and sample.coin(site):
        # Each step drops half a unit of a partial sum that is half the total, on average.
        slope = -(2.0**-precision.accumulator) / 4 * max(terms / _TENSOR_CORE_DEPTH, 1)
    # Where terms lean, they may do so alike in every sum.
    shared_lean = (lean - 1) * float(_walk(1.0, 0.0, terms, precision.accumulator)) * (2 * sample.fraction(site) - 1)
    gain = 1 + slope * _share_of_lean(sample) + shared_lean

    def with_error(total: Any, magnitude: Any, counts: Any, exact: Any) -> Any:
        radius = _walk(total, magnitude, counts, precision.accumulator) * (_RADIUS * lean)
        result, exact = total * gain + noise.jitter(sample, total, radius), exact | (counts <= 1)
        return np.where(exact, total, result) if np.any(exact) else result

    exact = _is_exact(operands, magnitude, precision.accumulator)
    result = blockwise(with_error, [total, magnitude, counts, exact], total.dtype)
    if precision.terms:
        squares = bilinear(*map(np.square, operands))
        result = result + noise.jitter(sample, total, _of_rounded_terms(squares, counts, precision.terms) * _RADIUS)
    return _at_the_ends_of_the_range(sample, result, magnitude, terms, np.finfo(rough))


def _of_rounded_terms(squares: Any, counts: Any, element: ElementType) -> Any:
    """The deviation of a sum whose terms were each rounded to `element`. A single term is rounded anyway."""
    # On average, the spacing at a value is this share of the value times epsilon.
    spacing = element.eps * math.sqrt(3 / (8 * math.log(2)))
    variance = (squares * spacing**2 + counts * float(element.finfo.smallest_subnormal) ** 2) / 12
    return np.sqrt(variance) * ((counts > 1) & (squares > 0))


def _at_the_ends_of_the_range(sample: Sample, total: Any, magnitude: Any, terms: int, finfo: Any) -> Any:
    """Products that are subnormal may be flushed, and a partial sum may overflow where the total does not."""
    some = _some(magnitude)
    if ((some > 0) & (some < terms * finfo.smallest_normal / finfo.eps)).any():
        lost = np.minimum(magnitude, terms * finfo.smallest_normal).astype(np.float64)
        total = total + noise.jitter(sample, total, lost * (_RADIUS / math.sqrt(terms)))
        if sample.flushes:
            total = total * (1 - lost / np.maximum(magnitude, finfo.smallest_subnormal))
    if sample.landing and sample.amplitude > 2 and magnitude.max(initial=0) > finfo.max:
        overflowed = (np.nan, np.inf, -np.inf)[sample.number % 3]
        total = np.where((magnitude > finfo.max) & np.isfinite(total), overflowed, total)
    return total
