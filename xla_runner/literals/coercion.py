"""From what a Python caller passes to a value of a declared shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.errors import InputError, located
from xla_runner.literals import inline, shapes
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.literals.types import TOKEN

_NUMBERS = (bool, int, float, complex)


def _is_python_data(argument: Any) -> bool:
    """Numbers, or lists of them, which have no element type of their own."""
    return type(argument) in _NUMBERS or (type(argument) is list and all(map(_is_python_data, argument)))


def as_value(argument: Any, shape: Shape = ()) -> Value:
    """Python's numbers take the type of `shape`, and arrays keep theirs. The result need not fit."""
    if not isinstance(shape, ArrayShape) and isinstance(argument, tuple | list) and len(argument) == len(shape) > 0:
        return tuple(map(as_value, argument, shape))
    if isinstance(argument, tuple) or argument is None:
        return argument and tuple(map(as_value, argument))
    try:
        array = np.asarray(argument)
    except (TypeError, ValueError):
        raise InputError("it is not an array: its rows differ in length, or it holds no numbers") from None
    if isinstance(shape, ArrayShape) and shape.type is not TOKEN and _is_python_data(argument):
        return inline.array_of(argument, ArrayShape(shape.type, array.shape))
    if array.dtype.kind in "OSU":
        raise InputError(f"it is not an array of numbers, but {type(argument).__name__}")
    return array


def as_arguments(arguments: Sequence[Any], declared: Sequence[Shape] = ()) -> list[Value]:
    values = []
    for position, argument in enumerate(arguments):
        with located(f"argument {position}"):
            values.append(as_value(argument, declared[position] if position < len(declared) else ()))
    return values


def require_fit(value: Value, shape: Shape) -> None:
    if not shapes.fits(value, shape):
        raise InputError(f"expected {shapes.describe(shape)}, but got {shapes.describe(shapes.shape_of(value))}")
