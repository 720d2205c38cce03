"""Values as XLA's Literal::ToString writes them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.literals.types import Array, ElementType, bits_of


def to_string(value: Value, shape: Shape | None = None) -> str:
    """`shape` gives the bounds of dynamic dimensions."""
    shape = shapes.shape_of(value) if shape is None else shape
    if not isinstance(shape, ArrayShape):
        assert isinstance(value, tuple)
        return "(\n" + ",\n".join(map(to_string, value, shape)) + "\n)"
    if not isinstance(value, np.ndarray):
        return "token"
    words = element_texts(value, shape.type)
    if not value.ndim:
        return f"{shape} { ({'0': 'false', '1': 'true'}[words[0]] if shape.type.kind == 'pred' else words[0]) }"
    sizes = f"({','.join(map(str, value.shape))})" if shape.dynamic else ""
    return f"{shape}{sizes} {_nested(words, value.shape, 0, 0)}"


def _nested(words: list[str], dims: tuple[int, ...], depth: int, position: int) -> str:
    rank, size = len(dims), dims[depth]
    if depth == rank - 1:
        row = ", ".join(words)
        return f"{{{row}}}" if rank == 1 else f"  {{{row}}}" if size <= 1 else f"  {{ {row} }}"
    label = f" /*i{depth - 1}={position}*/" if rank > 3 and depth else ""
    step = math.prod(dims[depth + 1 :])
    children = [_nested(words[at * step : (at + 1) * step], dims, depth + 1, at) for at in range(size)]
    return f"{{{label}" + "\n" * bool(size or label) + ",\n".join(children) + "\n}"


def element_texts(array: Array, element: ElementType) -> list[str]:
    flat = np.ravel(array)
    if element.kind == "complex":
        parts = element_texts(flat.view(element.component.dtype), element.component)
        return [f"({real}, {imaginary})" for real, imaginary in zip(parts[::2], parts[1::2], strict=True)]
    if element.kind != "float":
        return [str(int(each)) for each in flat.astype(element.compute).tolist()]
    with np.errstate(all="ignore"):
        numbers = flat.astype(element.compute).astype(np.float64)
        words = _digits(numbers, element)
    for position in np.flatnonzero(np.isnan(numbers)):
        words[position] = _nan_text(int(bits_of(flat)[position]), element)
    return words


def _digits(numbers: Array, element: ElementType) -> list[str]:
    def with_digits(count: int) -> Callable[[Any], str]:
        return f"{{:.{count}g}}".format

    enough = with_digits(math.ceil((int(element.finfo.nmant) + 1) * math.log10(2)) + 1)
    if element.bits < 32:
        return list(map(enough, numbers.tolist()))
    words = list(map(with_digits(6 if element.bits == 32 else 15), numbers.tolist()))
    for position in np.flatnonzero(np.array(words, np.float64).astype(element.dtype) != numbers):
        words[position] = enough(numbers[position])
    return words


def _nan_text(bits: int, element: ElementType) -> str:
    width = int(element.finfo.nmant)
    payload = bits & (1 << width) - 1
    sign = "-" * (bits >> element.bits - 1 & 1) if element.lowest < 0 else ""
    # Types without infinities have a single NaN.
    unusual = "fn" not in element.name and payload != 1 << width - 1
    return f"{sign}nan" + f"(0x{payload:x})" * unusual
