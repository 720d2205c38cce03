"""Loops of tiny ops, which are the reference's worst case."""

import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_runner
from tests.benchmarks.measuring import heading, row
from tests.verdicts.judge import Judge, changed

TRIPS = 100_000


def _scanning(step):
    return lambda xs: lax.scan(lambda carry, x: (step(carry, x), None), xs[0], xs)[0]


LOOPS = {
    "drift": (_scanning(lambda carry, x: carry * 1.00001 + 1e-5), np.float32),
    "sum of sines": (_scanning(lambda carry, x: carry + jnp.sin(x) ** 2), np.float32),
    "branches": (
        _scanning(lambda carry, x: jnp.where(x > 0, jnp.maximum(carry / 2, x), abs(carry) - x / 3)),
        np.float32,
    ),
    "moving average in bf16": (_scanning(lambda carry, x: 0.9 * carry + 0.1 * x), jnp.bfloat16),
    "integer hash": (_scanning(lambda carry, x: (carry * 1103515 + x % 7) // 3 ^ carry >> 3), np.int32),
}


def _processor_seconds(work):
    started = time.process_time()
    return work(), time.process_time() - started


def loops(faults=("drift",)):
    """The worker's time is not in it: XLA compiles and runs each of these beside the reference."""
    heading(f"Our processor time for a check of {TRIPS:,} scalar trips", "loop", "verdict", "s", "with a fault", "s")
    for name, (function, dtype) in LOOPS.items():
        text = jax.jit(function).lower(np.zeros(TRIPS, dtype)).as_text()
        cells = _processor_seconds(lambda: xla_runner.check(text).verdict)  # noqa: B023
        faulty = "", ""
        if name in faults:
            judge = Judge(text)
            faulty = _processor_seconds(lambda: judge.verdict(changed(judge.reference, lambda y: 1.2 * y)))  # noqa: B023
        row(name, *cells, *faulty)
