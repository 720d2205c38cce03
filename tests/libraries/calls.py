"""Modules that are one library call."""

import json

import numpy as np

from tests.helpers import array, evaluate, hlo, shape
from xla_runner.literals import shapes

WORKSPACE = "u8[16]"


def normal(*dims, element="f32", seed=0):
    generator = np.random.default_rng([seed, *dims])
    values = generator.normal(size=dims)
    return array(values + 1j * generator.normal(size=dims) if element[0] == "c" else values, element)


def like(value, element="f32"):
    return shape(element, np.shape(value))


def module(target, operands, results, config=None, extra=""):
    """`results` is a shape, or a list for a tuple. `config` is a dict for JSON, or attributes as text."""
    lines = [f"p{at} = {shapes.shape_of(each)} parameter({at})" for at, each in enumerate(operands)]
    result = results if isinstance(results, str) else f"({', '.join(results)})"
    call = f'call = {result} custom-call({", ".join(f"p{at}" for at in range(len(operands)))}), custom_call_target="{target}"'
    if config is not None:
        call += f", backend_config={json.dumps(config) if isinstance(config, dict) else '{' + config + '}'}"
    return hlo("\n".join([*lines, call + (extra and f", {extra}")]))


def call(target, operands, results, config=None, extra=""):
    operands = [np.asarray(each) for each in operands]
    return evaluate(module(target, operands, results, config, extra), *operands)


def assert_close(actual, expected, tolerance=1e-5):
    """Within a share of the largest expected value."""
    assert actual.shape == np.shape(expected)
    wide = actual.astype(np.complex128 if actual.dtype.kind == "c" else np.float64)
    np.testing.assert_allclose(wide, expected, rtol=0, atol=tolerance * np.abs(expected).max(), equal_nan=False)


def slopes(function, x, weights):
    """The gradient of sum(weights * function(x)), by central differences in f64."""
    x, step = x.astype(np.float64), 1e-5
    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        nudge = np.zeros(x.shape)
        nudge[index] = step
        gradient[index] = np.sum(weights * (function(x + nudge) - function(x - nudge))) / (2 * step)
    return gradient
