"""cuDNN's layer normalisation and its gradient. The first axis counts rows, and all others are normalised."""

import math
from dataclasses import dataclass
from enum import Enum

from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import configs
from xla_runner.interpreter.libraries.composing import Calculator, results, workspace
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.movement import reshape

Kind = Enum("Kind", ["LAYER_FWD_INFER", "LAYER_FWD_TRAIN", "LAYER_BWD"], start=0)


@dataclass
class Config:
    """XLA's CudnnNormBackendConfig."""

    epsilon: float = 0
    kind: Kind = Kind.LAYER_FWD_INFER


def _row_means(calculate: Calculator, x: Val) -> Val:
    return calculate("divide", calculate.reduced("add", x, [1]), x.dims[1])


def _forward(calculate: Calculator, epsilon: float, x: Val, scale: Val, bias: Val) -> list[Val]:
    mean = _row_means(calculate, x)
    centred = calculate("subtract", x, mean)
    variance = _row_means(calculate, calculate("multiply", centred, centred))
    factor = calculate("rsqrt", calculate("add", variance, epsilon))
    normalised = calculate("multiply", centred, factor)
    return [calculate("add", calculate("multiply", normalised, scale), bias), mean, factor]


def _backward(calculate: Calculator, x: Val, scale: Val, gradient: Val, mean: Val, factor: Val) -> list[Val]:
    normalised = calculate("multiply", calculate("subtract", x, mean), factor)
    scaled = calculate("multiply", gradient, scale)
    slope = _row_means(calculate, calculate("multiply", scaled, normalised))
    explained = calculate("add", _row_means(calculate, scaled), calculate("multiply", normalised, slope))
    return [
        calculate("multiply", calculate("subtract", scaled, explained), factor),
        calculate.reduced("add", calculate("multiply", gradient, normalised), [0]),
        calculate.reduced("add", gradient, [0]),
    ]


@target("__cudnn$norm", scratch=workspace)
def _norm(b: Lowering, op: Op, x: Val, scale: Val, *others: Val) -> Tree:
    config = configs.from_json(Config, op, "cudnn_norm_backend_config", ignoring=["algorithm"])
    calculate, rows, columns = Calculator(b, x.type), x.dims[0], math.prod(x.dims[1:])
    x, scale = reshape(b, x, (rows, columns)), reshape(b, scale, (1, columns))
    if config.kind is Kind.LAYER_BWD:
        gradient, mean, factor = others
        mean, factor = (reshape(b, each, (rows, 1)) for each in (mean, factor))
        values = _backward(calculate, x, scale, reshape(b, gradient, x.dims), mean, factor)
    else:
        [bias] = others
        values = _forward(calculate, config.epsilon, x, scale, reshape(b, bias, scale.dims))
        values = values if config.kind is Kind.LAYER_FWD_TRAIN else values[:1]
    return results(b, op, [reshape(b, value, leaf.dims) for value, leaf in zip(values, op.leaves, strict=False)])
