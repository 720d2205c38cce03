"""The `check` ops of StableHLO's own tests, which say what the answer is."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import Array

_VALUE = r"%[\w$.-]+(?:#\d+)?"
_TENSOR = r"tensor<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>"
_SETTING = r"\s*,\s*\w+\s*=\s*[-+.\w]+"
_ATTRIBUTES = r"(?:\s*\{[^{}]*\})?"
_GAP = r"(?:\s|//[^\n]*)*+"
# jaxlib lacks the dialect, so MLIR cannot parse these.
_CHECK_OP = re.compile(
    rf'//[^\n]*+|"(?:[^"\\\n]|\\.)*+"|(?<![@\w.])(?P<name>check\.expect_\w+)'
    rf"\s+(?P<actual>{_VALUE}){_GAP},{_GAP}"
    rf"(?:(?P<constant>dense<[^>]*+>)\s*:\s*(?P<type>{_TENSOR})(?P<after>(?:{_SETTING})*{_ATTRIBUTES})"
    rf"|(?P<expected>{_VALUE})(?P<before>(?:{_SETTING})*{_ATTRIBUTES})\s*:{_ATTRIBUTES}"
    rf"\s*(?P<both>{_TENSOR})(?:\s*,\s*(?P<other>{_TENSOR}))?)"
)
# The bindings cannot list the properties of an op that they do not know, so these become attributes.
_PROPERTIES = re.compile(r'("check\.\w+"\([^()]*\)\s*)<(\{[^{}]*\})>(?!\s*\{)')
_STATED = re.compile(r"(tolerance|max_ulp_difference)\s*=\s*([-+.\w]+)")


def in_generic_form(text: str) -> str:
    """With each check op in the syntax that MLIR parses for any dialect, on the same lines."""

    def rewritten(found: re.Match[str]) -> str:
        if not found["name"]:
            return found[0]
        settings = _STATED.findall(found["after"] or found["before"] or "")
        attributes = [f"{name} = {value}" for name, value in settings if name == "tolerance"]
        attributes += [f"{name} = {value} : ui64" for name, value in settings if name != "tolerance"]
        if found["constant"]:
            operands, kinds = [found["actual"]], [found["type"]]
            attributes.append(f"value = {found['constant']} : {found['type']}")
        else:
            operands, kinds = [found["actual"], found["expected"]], [found["both"], found["other"] or found["both"]]
        made = f'"{found["name"]}"({", ".join(operands)}) {{{", ".join(attributes)}}} : ({", ".join(kinds)}) -> ()'
        return made + "\n" * (found[0].count("\n") - made.count("\n"))

    text = _PROPERTIES.sub(r"\1\2", text)
    return _CHECK_OP.sub(rewritten, text) if re.search(r'check\.expect_(?<![@"]check\.expect_)', text) else text


class Check(NamedTuple):
    # The position of the result that it looks at, among the leaves.
    about: int
    # An array, which may be one value for all elements, or the position of another result.
    expected: Array | int
    # An element may be off by this much, or by this many units in the last place.
    absolute: float
    ulps: int

    def _holds(self, actual: Array, expected: Array) -> Array:
        element = types.from_dtype(actual.dtype)
        if not element.is_inexact:
            return np.asarray(actual == expected)
        if element.kind == "complex":
            return np.asarray(self._holds(actual.real, expected.real) & self._holds(actual.imag, expected.imag))
        with np.errstate(all="ignore"):
            got, wanted = actual.astype(np.float64), expected.astype(np.float64)
            exponent = np.maximum(np.frexp(np.maximum(abs(got), abs(wanted)))[1] - 1, element.finfo.minexp)
            allowed = np.maximum(self.absolute, self.ulps * np.ldexp(element.eps, exponent))
            is_near = np.isfinite(got - wanted) & (abs(got - wanted) <= allowed)
        return np.asarray(is_near | (got == wanted) | (np.isnan(got) & np.isnan(wanted)))


def answer(checks: Sequence[Check], result: Value) -> Value:
    """The answer nearest to `result` that the file accepts: an element that fails a check is the expected one."""
    given = shapes.leaves(result)
    accepted = list(given)
    for check in checks:
        actual = given[check.about]
        expected = given[check.expected] if isinstance(check.expected, int) else check.expected.astype(actual.dtype)
        if not (holds := check._holds(actual, expected)).all():
            accepted[check.about] = np.where(holds, accepted[check.about], expected)
    value: Value = shapes.unflatten(result, accepted)
    return value
