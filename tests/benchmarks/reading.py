"""Reading StableHLO, against having XLA convert and verify it."""

import jax
import numpy as np

from tests.benchmarks.measuring import heading, models, row, seconds
from xla_runner.hlo import loading, round_trip, saving, verification


def programs():
    for path in models():
        module = loading.load(path)
        if not (module.is_optimized or module.elided) and sum(1 for _ in module.instructions()) > 500:
            yield path.stem, saving.stablehlo_text(module)
    weights = np.random.default_rng(0).normal(size=(2048, 2048)).astype(np.float32)
    yield "16 MB of weights", jax.jit(lambda x: x @ weights).lower(weights[0]).as_text()
    yield "one op", jax.jit(lambda x: -x).lower(weights[0]).as_text()


def reading():
    heading("Reading StableHLO", "module", "instructions", "ours, s", "by XLA, s", "ratio")
    for name, text in programs():
        module = loading.load(text)
        as_given = module.replace(stablehlo=text.encode())
        ours = seconds(lambda text=text: loading.load(text), 3)
        by_xla = seconds(lambda module=as_given: verification.verify(round_trip.as_converted(module)), 3)
        row(name, sum(1 for _ in module.instructions()), ours, by_xla, ours / by_xla)
