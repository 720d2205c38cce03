"""The activations that cuBLAS and cuDNN fuse into a product."""

import math

from xla_runner.interpreter.graph import Val
from xla_runner.interpreter.libraries.composing import Calculator

_GELU_CUBIC = 0.044715


def relu(calculate: Calculator, x: Val) -> Val:
    return calculate("maximum", x, 0)


def relu6(calculate: Calculator, x: Val) -> Val:
    return calculate("minimum", relu(calculate, x), 6)


def leaky_relu(calculate: Calculator, x: Val, slope: float) -> Val:
    return calculate.select(calculate.compare("GT", x, 0), x, calculate("multiply", x, slope))


def elu(calculate: Calculator, x: Val) -> Val:
    return calculate.select(calculate.compare("GT", x, 0), x, calculate("exponential-minus-one", x))


def sigmoid(calculate: Calculator, x: Val) -> Val:
    return calculate("logistic", x)


def tanh(calculate: Calculator, x: Val) -> Val:
    return calculate("tanh", x)


def silu(calculate: Calculator, x: Val) -> Val:
    return calculate("multiply", x, sigmoid(calculate, x))


def _gated(calculate: Calculator, x: Val, gate: Val) -> Val:
    """`gate` runs from -1 to 1."""
    return calculate("multiply", calculate("multiply", x, 0.5), calculate("add", gate, 1))


def gelu(calculate: Calculator, x: Val) -> Val:
    return _gated(calculate, x, calculate("erf", calculate("multiply", x, math.sqrt(0.5))))


def approximate_gelu(calculate: Calculator, x: Val) -> Val:
    cube = calculate("multiply", calculate("multiply", x, x), x)
    polynomial = calculate("add", x, calculate("multiply", cube, _GELU_CUBIC))
    return _gated(calculate, x, tanh(calculate, calculate("multiply", polynomial, math.sqrt(2 / math.pi))))
