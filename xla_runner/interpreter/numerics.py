"""How floating-point results are stored and rounded: as declared, or in another way that is legal."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from operator import methodcaller
from typing import Any, Literal

import numpy as np

from xla_runner.interpreter.graph import Kernel
from xla_runner.literals import types
from xla_runner.literals.types import F32, F64, Array, DType, ElementType, bits_of


class Accuracy(Enum):
    """How far a back end's result may be from the exact one."""

    EXACT = auto()
    # Correctly rounded, so exact where the exact result fits.
    ROUNDED = auto()
    # A few roundings, as when a division becomes a product with the reciprocal.
    CLOSE = auto()
    # A polynomial approximation.
    APPROXIMATE = auto()


class Noise:
    """Last-bit noise. It is a function of the value, so equal values stay equal, and of the sample."""

    def __init__(self, dot_operand_eps: float = 0.0) -> None:
        # The precision to which the back end rounds f32 operands of a default-precision product.
        self.dot_operand_eps = dot_operand_eps
        self.select(0)

    def select(self, sample: int) -> None:
        multiplier, direction = np.random.PCG64(sample).random_raw(2).tolist()
        self._multiplier = multiplier | 1
        self._direction = 1 if direction & 1 else -1

    def _uniform(self, values: Any, amplitude: float, low_bits: int = 64) -> Any:
        """Within ±amplitude; zero where the `low_bits` lowest bits are all zero."""
        width = 8 * values.dtype.itemsize
        bits = bits_of(values)
        multiplier = self._multiplier << max(width - low_bits, 0) & (1 << width) - 1
        uniform = (bits * bits.dtype.type(multiplier)).view(f"i{width // 8}").astype(values.dtype)
        uniform *= self._direction * amplitude * 2.0 ** (1 - width)
        return uniform

    def rounding(self, element: ElementType, accuracy: Accuracy) -> Kernel:
        """Perturbs a result of `element`, still in its compute type, by a few times its rounding error."""
        part = element.component
        narrow = part.bits < 32
        eps = part.eps if part.bits >= 16 else F32.eps
        amplitude = eps * (1.0 if narrow else 1.5)
        if accuracy is Accuracy.APPROXIMATE and not narrow:
            amplitude = eps * (96 if part is F64 else 6)
        # A result with this many trailing zero bits is taken to be exact, and so is left alone.
        spare_bits = {"f64": 24, "bf16": 16, "f16": 13}.get(part.name, 10)
        low_bits = spare_bits if accuracy is Accuracy.ROUNDED else 64

        def perturb(values: Any) -> Any:
            if values.dtype.kind == "c":
                # Both parts of a complex result carry an error relative to its modulus.
                return values + self.spread(values, np.abs(values) * (2 * amplitude))
            factor = self._uniform(values, amplitude, low_bits)
            factor += 1
            factor *= values
            return factor

        return perturb

    def spread(self, values: Any, radius: Any) -> Any:
        """An error of up to `radius` for each value, or none where that is not finite."""
        radius = np.where(np.isfinite(radius), radius, 0).astype(values.real.dtype)
        error = self._uniform(values.real + radius * 4096, 1.0) * radius
        if values.dtype.kind == "c":
            return error + 1j * self._uniform(values.imag - radius * 4096, 1.0) * radius
        return error

    def summation(self, kernel: Kernel, terms: int, eps: float, operand_eps: float) -> Kernel:
        """Adds to a sum, or sum of products, the error that another order of `terms` terms could bring."""
        # Back ends add narrow types in a tree, or in a wider type.
        growth = math.sqrt(terms if eps <= F32.eps else min(terms, 64))

        def reordered(*operands: Any) -> Any:
            total = kernel(*operands)
            magnitude = np.abs(kernel(*map(np.abs, operands)))
            if not operand_eps and all(map(_is_whole, operands)) and np.all(magnitude * eps <= 2):
                return total
            radius = np.abs(total) * (0.5 * eps * growth + 2 * operand_eps)
            radius += magnitude * (0.75 * eps + 3 * operand_eps / math.sqrt(terms))
            return (total + self.spread(total, radius)).astype(total.dtype, copy=False)

        return reordered

    def backward_error(self, kernel: Kernel, eps: float) -> Kernel:
        """For transforms and factorisations, which solve a nearby problem and then round."""

        def nearby(array: Any, axes: int) -> Any:
            if array.dtype.kind not in "fc" or not array.size:
                return array
            squares = np.square(np.abs(array), dtype=np.float64)
            typical = np.sqrt(np.mean(squares, tuple(range(array.ndim)[-axes:]), keepdims=True))
            radius = (np.abs(array) + typical) * (array != 0) * (3 * eps)
            return (array + self.spread(array, radius)).astype(array.dtype)

        return lambda *operands: [nearby(result, 1) for result in kernel(*(nearby(each, 1) for each in operands))]


def _is_whole(array: Any) -> bool:
    # The first few elements nearly always settle it.
    return all(np.array_equal(part, np.rint(part)) for part in (np.asarray(array).flat[:16], array))


class Choices:
    """One way to settle what the specification leaves open, such as the order of tied keys."""

    def __init__(self) -> None:
        # What was open in the evaluations so far, in words.
        self.met: set[str] = set()
        self.select(0)

    def select(self, sample: int) -> None:
        self.sample = sample

    def generator(self, what: str, salt: int = 0) -> "np.random.Generator":
        self.met.add(what)
        return np.random.default_rng([self.sample, salt])


@dataclass(frozen=True)
class Numerics:
    # "excess" keeps 16-bit floats in f32, and "f64" keeps every float of 16 bits or more in f64.
    precision: Literal["declared", "excess", "f64"] = "declared"
    flush_subnormals: bool = False
    # Sums and products take their terms one at a time, in the declared type.
    sequential_reduce: bool = False
    noise: Noise | None = None
    choices: Choices | None = None

    def storage(self, element: ElementType) -> DType:
        # Smaller floats are the program's own quantisation, and no rounding error.
        if self.precision == "declared" or not element.is_inexact or element.bits < 16:
            return element.dtype
        return self.compute(element)

    def compute(self, element: ElementType) -> DType:
        if self.precision == "f64" and element.is_inexact:
            return np.promote_types(element.compute, np.float64)
        return element.compute


def flush_subnormals(values: Any) -> Any:
    if values.dtype.kind == "c":
        return make_complex(flush_subnormals(values.real), flush_subnormals(values.imag))
    return values * ~(np.abs(values) < np.finfo(values.dtype).smallest_normal)


def make_complex(real: Any, imaginary: Any) -> Array:
    joined = np.empty(np.broadcast(real, imaginary).shape, np.promote_types(real.dtype, np.complex64))
    joined.real, joined.imag = real, imaginary
    return joined


@cache
def cast(source: DType, target: DType) -> Kernel:
    """Converts with one rounding to nearest even; integers wrap."""
    narrow_float = types.from_dtype(target).kind == "float" and target.itemsize < 4
    if narrow_float and target != np.float16 and source.itemsize >= 4 and source != np.float32:
        return lambda values: _round_to_odd(values.astype(np.float64)).astype(target)
    wide_source, wide_target = types.from_dtype(source).compute, types.from_dtype(target).compute
    if source.itemsize == 1 and target.kind == "f" and types.from_dtype(source).kind == "float":
        with np.errstate(all="ignore"):
            table = np.arange(256, dtype=np.uint8).view(source).astype(wide_source).astype(target)
        return lambda values: table.take(bits_of(values))
    if wide_source not in (source, target) or (wide_target not in (source, target) and target != np.float16):
        # ml_dtypes converts only between its own types and numpy's.
        return lambda values: values.astype(wide_source, copy=False).astype(wide_target, copy=False).astype(target)
    return methodcaller("astype", target)


def _round_to_odd(values: Any) -> Any:
    """To f32 in such a way that rounding further gives what rounding once would."""
    nearest = values.astype(np.float32)
    inexact = (nearest != values) & (values == values)
    return ((bits_of(nearest) - (np.abs(nearest) > np.abs(values))) | inexact).view(np.float32)
