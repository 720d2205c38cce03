"""XLA's element types, and how numpy stores and computes each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from xla_runner.errors import InputError
from xla_runner.proto.xla_data_pb2 import PrimitiveType

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Kind: TypeAlias = Literal["pred", "signed", "unsigned", "float", "complex", "token"]


@dataclass(frozen=True, eq=False)
class ElementType:
    name: str
    kind: Kind
    bits: int
    dtype: DType
    # The type in which arithmetic is done before the result is rounded to `dtype`.
    compute: DType

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def number(self) -> Any:
        return PrimitiveType.Value(self.name.upper())

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @cached_property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @cached_property
    def component(self) -> "ElementType":
        """The type of the real part."""
        return BY_NAME[f"f{self.bits // 2}"] if self.kind == "complex" else self

    @cached_property
    def finfo(self) -> Any:
        return ml_dtypes.finfo(self.component.dtype)

    @cached_property
    def eps(self) -> float:
        return 2.0 ** -int(self.finfo.nmant)

    @cached_property
    def lowest(self) -> Any:
        """The smallest finite value, as a Python number."""
        if self.is_inexact:
            return float(self.finfo.min)
        return -(1 << self.bits - 1) if self.kind == "signed" else 0

    @cached_property
    def highest(self) -> Any:
        """The largest finite value, as a Python number."""
        return float(self.finfo.max) if self.is_inexact else self.lowest + (1 << self.bits) - 1


def _declare(name: str, kind: Kind, bits: int, storage: Any, compute: Any = None) -> ElementType:
    return ElementType(name, kind, bits, np.dtype(storage), np.dtype(compute or storage))


def _small_float(name: str) -> ElementType:
    return _declare(name, "float", int(name[1]), getattr(ml_dtypes, f"float{name[1]}_{name[2:]}"), "f4")


_SMALL_FLOATS = (
    *("f8e5m2", "f8e5m2fnuz", "f8e4m3", "f8e4m3fn", "f8e4m3fnuz", "f8e4m3b11fnuz", "f8e3m4", "f8e8m0fnu"),
    *("f6e3m2fn", "f6e2m3fn", "f4e2m1fn"),
    # ml_dtypes has it from 0.7 on.
    *["f8e5m3fnu"] * hasattr(ml_dtypes, "float8_e5m3fnu"),
)
ARRAY_TYPES = (
    _declare("pred", "pred", 1, np.bool_),
    *(_declare(f"s{bits}", "signed", bits, getattr(ml_dtypes, f"int{bits}"), "i1") for bits in (1, 2, 4)),
    *(_declare(f"u{bits}", "unsigned", bits, getattr(ml_dtypes, f"uint{bits}"), "u1") for bits in (1, 2, 4)),
    *(_declare(f"s{bits}", "signed", bits, f"int{bits}") for bits in (8, 16, 32, 64)),
    *(_declare(f"u{bits}", "unsigned", bits, f"uint{bits}") for bits in (8, 16, 32, 64)),
    *map(_small_float, _SMALL_FLOATS),
    _declare("bf16", "float", 16, ml_dtypes.bfloat16, "f4"),
    _declare("f16", "float", 16, "f2", "f4"),
    *(_declare(f"f{bits}", "float", bits, f"float{bits}") for bits in (32, 64)),
    *(_declare(f"c{bits}", "complex", bits, f"complex{bits}") for bits in (64, 128)),
)
TOKEN = _declare("token", "token", 0, np.bool_)
BY_NAME = {element.name: element for element in (*ARRAY_TYPES, TOKEN)}
PRED, S32, S64, U32, U64, F32, F64 = map(BY_NAME.__getitem__, ("pred", "s32", "s64", "u32", "u64", "f32", "f64"))

_BY_NUMBER = {element.number: element for element in BY_NAME.values()}
_BY_DTYPE = {element.dtype: element for element in ARRAY_TYPES}


def from_number(number: int) -> ElementType:
    if number not in _BY_NUMBER:
        name = PrimitiveType.Name(number) if number in PrimitiveType.values() else number
        raise InputError(f"element type {name} is not supported")
    return _BY_NUMBER[number]


def from_dtype(dtype: DType) -> ElementType:
    if dtype not in _BY_DTYPE:
        raise InputError(f"numpy type {dtype} has no XLA element type")
    return _BY_DTYPE[dtype]


def bits_of(array: Any) -> Any:
    """The same memory as unsigned integers. Not for c128."""
    return array.view(f"u{array.dtype.itemsize}")


def any_of(mask: Any) -> Any:
    """On a scalar, `any` takes as long as forty additions."""
    return mask.any() if mask.ndim else mask


def make_complex(real: Any, imaginary: Any) -> Array:
    """`real + 1j * imaginary` would turn an infinite part into NaN."""
    joined = np.empty(np.broadcast(real, imaginary).shape, np.promote_types(real.dtype, np.complex64))
    joined.real, joined.imag = real, imaginary
    return joined


def from_bytes(raw: Array, element: ElementType) -> Array:
    """Bytes as elements. Bits that the type does not use are cleared, since numpy would misread them."""
    if element.kind == "pred":
        return np.not_equal(raw, 0)
    return (raw & (1 << element.bits) - 1 if element.bits < 8 else raw).view(element.dtype)
