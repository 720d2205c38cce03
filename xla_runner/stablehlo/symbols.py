"""Symbolic dimensions, as JAX writes them: `b`, `2*b + 1`, `floordiv(n, 2)`."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence

from xla_runner.errors import InputError

_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    # A float overflows at once, where an integer would fill the memory.
    ast.Pow: lambda base, exponent: int(float(base) ** exponent),
}
_FUNCTIONS: dict[str, Callable[..., int]] = {"floordiv": operator.floordiv, "mod": operator.mod, "max": max, "min": min}
_VARIABLE = re.compile(r"\b[^\W\d]\w*+(?!\()")
_SPECIFICATION = re.compile(r"\.shape = \(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_BETWEEN_DIMENSIONS = re.compile(r",(?![^()]*\))")


def variables(expression: str) -> list[str]:
    return list(dict.fromkeys(_VARIABLE.findall(expression)))


def evaluate(expression: str, sizes: Mapping[str, int]) -> int:
    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](value(operand))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return _FUNCTIONS[name](*map(value, arguments))
        raise SyntaxError

    try:
        numeric = _VARIABLE.sub(lambda name: f"({sizes[name[0]]})", expression).replace("^", "**")
        return value(ast.parse(numeric.strip(), mode="eval").body)
    except (ArithmeticError, KeyError, RecursionError, SyntaxError, TypeError, ValueError):
        raise InputError(f"the dimension {expression[:80]!r} cannot be worked out") from None


def solve(equations: Sequence[tuple[str, int]], known: Mapping[str, int]) -> dict[str, int]:
    """The sizes that follow from (expression, size) pairs, each linear in one variable that is still unknown."""
    sizes = dict(known)
    for _ in equations:
        count = len(sizes)
        for expression, size in equations:
            unknown = [name for name in variables(expression) if name not in sizes]
            if len(unknown) == 1:
                at_one, at_two = (evaluate(expression, {**sizes, unknown[0]: each}) for each in (1, 2))
                guess = 1 + (size - at_one) // ((at_two - at_one) or 1)
                if at_one != at_two and evaluate(expression, {**sizes, unknown[0]: guess}) == size:
                    sizes[unknown[0]] = guess
        if len(sizes) == count:
            break
    return sizes


def specifications(assertion: str) -> list[tuple[str, ...]]:
    """The shape of each symbolic argument, which JAX quotes in the messages of its shape assertions."""
    listing = assertion.partition("Obtained dimension variables")[0]
    return [
        tuple(filter(None, map(str.strip, _BETWEEN_DIMENSIONS.split(dims)))) for dims in _SPECIFICATION.findall(listing)
    ]
