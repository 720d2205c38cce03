"""How floating-point results are stored and rounded: as declared, in f64, or as a sample has it."""

from dataclasses import dataclass
from functools import cache
from operator import methodcaller
from typing import Any, Literal

import numpy as np

from xla_runner.interpreter.graph import Kernel
from xla_runner.literals import types
from xla_runner.literals.types import DType, ElementType, bits_of
from xla_runner.rounding import noise
from xla_runner.rounding.precision import Hardware


@dataclass(frozen=True)
class Numerics:
    # "f64" gives the exact answer. "sampled" computes in f64 too, and adds the errors of the sample that `run` gets.
    precision: Literal["declared", "f64", "sampled"] = "declared"
    flush_subnormals: bool = False
    # Ops with an open answer consult the choices that `run` gets.
    choosing: bool = False
    hardware: Hardware = Hardware.CPU

    @property
    def sampled(self) -> bool:
        return self.precision == "sampled"

    def storage(self, element: ElementType) -> DType:
        # Floats of 8 bits or fewer are the program's own quantisation, and so part of the exact answer.
        if self.precision == "declared" or not element.is_inexact or (element.bits < 16 and not self.sampled):
            return element.dtype
        return self.compute(element)

    def compute(self, element: ElementType) -> DType:
        if self.precision != "declared" and element.is_inexact:
            return np.promote_types(element.compute, np.float64)
        return element.compute


def flush_subnormals(values: Any) -> Any:
    return noise.flushed(values, np.finfo(values.dtype).smallest_normal)


@cache
def cast(source: DType, target: DType) -> Kernel:
    """Converts with one rounding to nearest even; integers wrap."""
    narrow_float = types.from_dtype(target).kind == "float" and target.itemsize < 4
    if narrow_float and target != np.float16 and source.itemsize >= 4 and source != np.float32:
        from_single = cast(np.dtype(np.float32), target)
        return lambda values: from_single(_round_to_odd(values.astype(np.float64)))
    if narrow_float and target.itemsize == 1 and source == np.float32:
        return _by_table(target)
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


def _by_table(target: DType) -> Kernel:
    """From f32 to 8 bits or fewer, for which only the upper half counts, and whether the lower one is zero."""
    upper_halves = np.arange(1 << 16, dtype=np.uint32) << 16
    with np.errstate(all="ignore"):
        table = upper_halves.view(np.float32).astype(target)

    def look_up(values: Any) -> Any:
        bits = bits_of(values)
        return table.take((bits | (bits & 0xFFFF) + 0xFFFF) >> 16)

    return look_up
