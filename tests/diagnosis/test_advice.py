import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_runner


def softmax_without_its_max(x, w, v):
    hidden = jnp.tanh(x)
    logits = (hidden @ w).astype(jnp.bfloat16)
    weights = jnp.exp(logits) / jnp.exp(logits).sum(-1, keepdims=True)  # here
    return weights.astype(jnp.float32) @ v


def softmax_of_the_argument(x, w, v):
    weights = jnp.exp(x) / jnp.exp(x).sum(-1, keepdims=True)  # here
    mixed = weights @ w
    return mixed * v[:, 0]


def variance_in_one_line(x, w, v):
    shifted = jnp.tanh(x @ w) + 30
    variance = (shifted * shifted).mean(-1) - shifted.mean(-1) ** 2  # here
    return jnp.sqrt(variance + 1) @ v


def variance_in_steps(x, w, v):
    shifted = x + 100
    mean = shifted.mean(-1)
    mean_square = (shifted * shifted).mean(-1)
    variance = mean_square - mean * mean  # here
    return jnp.log(variance) * v[0]


def variance_in_a_loop(x, w, v):
    def step(total, row):
        shifted = row * 2 + 100
        variance = (shifted * shifted).mean() - shifted.mean() ** 2  # here
        return total + variance * v[0], None

    return jax.lax.scan(step, jnp.zeros(64), x)[0]


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (softmax_without_its_max, jnp.float32),
        (softmax_of_the_argument, jnp.bfloat16),
        (variance_in_one_line, jnp.float32),
        (variance_in_steps, jnp.float32),
        (variance_in_a_loop, jnp.float32),
    ],
)
def test_the_line_that_loses_the_digits_comes_first(function, dtype):
    lines, first = inspect.getsourcelines(function)
    line = first + next(at for at, text in enumerate(lines) if text.endswith("# here\n"))
    arguments = [np.random.default_rng(seed).normal(size=(64, 64)).astype(dtype) for seed in range(3)]
    blame = xla_runner.blame(function, *arguments)
    assert blame.verdict in ("match", "rounding")
    assert blame.advice[0].place.source.endswith(f"test_advice.py:{line}"), blame.advice
    assert f"test_advice.py:{line}" in blame.explanation


def test_an_exact_program_gets_no_advice():
    x = np.arange(8, dtype=np.float32)
    assert not xla_runner.blame(lambda x: -x[::-1] * 2, x).advice
