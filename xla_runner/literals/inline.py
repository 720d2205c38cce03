"""Values as people type them: 3, -1.5, nan, true, [1, 2], {{1, 2}, {3, 4}}, 1+2j."""

import re
from typing import Any

import numpy as np

from xla_runner.errors import InputError
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.literals.types import TOKEN, Array

_TOKEN = re.compile(r"[\[\]{}()]|[^\s,\[\]{}()]+")
_CLOSERS = {"[": "]", "{": "}", "(": ")"}


def number(word: str) -> Any:
    word = word.replace("\N{MINUS SIGN}", "-")
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    for parse in (int, float, complex):
        try:
            return parse(word)
        except ValueError:
            continue
    raise InputError(f"{word!r} is not a number")


def parse(text: str, shape: Shape) -> Value:
    """One number fills an array. Parentheses make a tuple."""
    stack: list[tuple[str, list[Any]]] = [("", [])]
    for word in _TOKEN.findall(text):
        if word in _CLOSERS and len(stack) <= 100:
            stack.append((_CLOSERS[word], []))
        elif word == stack[-1][0]:
            closed = stack.pop()[1]
            stack[-1][1].append(closed)
        else:
            stack[-1][1].append(number(word))
    [(_, items), *unclosed] = stack
    if unclosed or not items:
        raise InputError(f"{text!r} is not a complete value")
    return _value_of(items[0] if len(items) == 1 else items, shape)


def _value_of(item: Any, shape: Shape) -> Value:
    if isinstance(shape, ArrayShape):
        return None if shape.type is TOKEN else array_of(item, shape)
    items = item if isinstance(item, list) else [item] * len(shape)
    if len(items) != len(shape):
        raise InputError(f"expected {shapes.describe(shape)}, found {len(items)} elements")
    return tuple(map(_value_of, items, shape))


def array_of(numbers: Any, shape: ArrayShape) -> Array:
    """Python numbers, or nested lists of them, in the shape's type. Nothing is truncated or wrapped."""
    element = shape.type
    try:
        given = np.array(numbers, object)
    except ValueError:
        raise InputError("its rows differ in length") from None
    for each in given.ravel():
        if isinstance(each, list):
            raise InputError("its rows differ in length")
        if isinstance(each, complex) and element.kind != "complex":
            raise InputError(f"{each} is not a {element}")
        if not element.is_inexact and not (element.lowest <= each <= element.highest and each == int(each)):
            raise InputError(f"{each} is not a {element}")
    try:
        with np.errstate(all="ignore"):
            array = given.astype(
                np.promote_types(element.compute, np.float64) if element.is_inexact else element.compute
            )
            array = array.astype(element.dtype)
    except OverflowError:
        raise InputError(f"a number is too large for {element}") from None
    if not array.ndim:
        return np.full(shape.dims, array)
    if array.size == shape.size and array.ndim == 1:
        return array.reshape(shape.dims)
    if not shapes.fits(array, shape):
        raise InputError(f"expected {shape}, found {ArrayShape(element, array.shape)}")
    return array
