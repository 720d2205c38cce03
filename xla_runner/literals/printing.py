"""Values as XLA's Literal::ToString writes them, which is also what its multihost runner saves."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from xla_runner import limits
from xla_runner.errors import InputError
from xla_runner.literals import inline, shapes, types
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
    return f"{{{label}" + "\n" * bool(size or not label) + ",\n".join(children) + "\n}"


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


_ARRAY = re.compile(
    r"token(?:\[\])?|(?P<shape>\w+\[[^\]]*\])(?:\((?P<sizes>[\d,]*)\))?\s*(?P<data>\{|\([^()]*\)|[^\s,()]+(?:\(0x\w+\))?)"
)
_WORD = re.compile(r"[^\s,(){}]+(?:\(0x\w+\))?")


def is_printed(text: str) -> bool:
    return bool(re.match(r"[\s(]*+(?:[a-z]\w*\[|token\b|\))", text))


def from_string(text: str) -> tuple[Value, Shape]:
    text = re.sub(r"/\*i\d+=\d+\*/", "", text)
    stack: list[list[tuple[Value, Shape]]] = [[]]
    position = 0
    while found := re.compile(r"[^\s,]").search(text, position):
        position = found.end()
        if found[0] == "(" and len(stack) <= limits.MAX_TUPLE_DEPTH:
            stack.append([])
        elif found[0] == ")" and len(stack) > 1:
            elements = stack.pop()
            stack[-1].append((tuple(each[0] for each in elements), tuple(each[1] for each in elements)))
        elif not (array := _ARRAY.match(text, found.start())):
            raise InputError(f"line {text.count(chr(10), 0, position) + 1}: expected a shape and its values")
        elif not array["shape"]:
            stack[-1].append((None, ArrayShape(types.TOKEN)))
            position = array.end()
        else:
            position = _end_of_braces(text, array.end()) if array["data"] == "{" else array.end()
            stack[-1].append(_read_array(array["shape"], array["sizes"], text[array.start("data") : position]))
    if len(stack) != 1 or len(stack[0]) != 1:
        raise InputError("it is cut short, or holds more than one literal")
    return stack[0][0]


def _end_of_braces(text: str, position: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, position):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    raise InputError("it is cut short")


def _read_array(declared: str, sizes: str | None, data: str) -> tuple[Value, Shape]:
    shape = shapes.from_text(declared)
    assert isinstance(shape, ArrayShape)
    element = shape.type.component
    dims = tuple(int(size) for size in re.findall(r"\d{1,18}", sizes)) if sizes else shape.dims
    words = _WORD.findall(data)
    if len(words) != math.prod(dims) * (2 if shape.type.kind == "complex" else 1):
        raise InputError(f"a literal of shape {shape} holds {len(words)} numbers")
    numbers = [inline.number(word.partition("(")[0] if element.kind != "float" else _as_float(word)) for word in words]
    flat = inline.array_of(numbers, ArrayShape(element, (len(words),)))
    for position, word in enumerate(words):
        if payload := re.fullmatch(r"-?nan\(0x([0-9a-f]{1,13})\)", word):
            mask = (1 << int(element.finfo.nmant)) - 1
            bits_of(flat)[position] = int(bits_of(flat)[position]) & ~mask | int(payload[1], 16) & mask
    array = flat.view(shape.type.dtype).reshape(dims)
    if not shapes.fits(array, shape):
        raise InputError(f"sizes {list(dims)} do not fit {shape}")
    return array, shape


def _as_float(word: str) -> str:
    # As an integer, -0 would lose its sign.
    return "-0.0" if word == "-0" else word.partition("(")[0]
