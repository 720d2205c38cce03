"""What `watch` adds to a script, and `check(function)` to doing the same by hand. Both in processor time."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import xla_runner
from tests.benchmarks.measuring import heading, row
from tests.helpers import SCRIPTS

REPEATS = 3
MODEL = """
import jax, jax.numpy as jnp, numpy as np

def model(layers, width):
    rng = np.random.default_rng(0)
    params = [{"w": rng.normal(0, width**-0.5, (width, width)).astype("f4"), "b": np.zeros(width, "f4")} for _ in range(layers)]

    def loss(params, x):
        for layer in params:
            x = jax.nn.gelu(x @ layer["w"] + layer["b"])
        return jnp.mean((x - 1) ** 2)

    def step(params, x):
        return jax.tree.map(lambda each, grad: each - 0.01 * grad, params, jax.grad(loss)(params, x))

    return step, params, rng.normal(size=(32, width)).astype("f4")
"""
TRAINING = """
import sys, time
step, params, x = model(int(sys.argv[1]), int(sys.argv[2]))
step = jax.jit(step, donate_argnums=0)
for _ in range(1000):
    params = step(params, x)
jax.block_until_ready(params)
print(time.process_time())
"""
SIZES = [(1, 8), (4, 128)]


def watch():
    heading("1,000 training steps under watch", "layers x width", "alone, s", "watched, s", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(MODEL + TRAINING)
        for layers, width in SIZES:
            alone = [sys.executable, script, str(layers), str(width)]
            commands = alone, [SCRIPTS / "xla-runner", "watch", "--", *alone]
            times = [[float(subprocess.check_output(each).split()[0]) for each in commands] for _ in range(REPEATS)]
            plain, watched = map(min, zip(*times, strict=True))
            row(f"{layers} x {width}", plain, watched, watched / plain)


def _processor_seconds():
    """Of this process and its workers."""
    children = [pid for task in Path("/proc/self/task").glob("*/children") for pid in task.read_text().split()]
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in children)
    return time.process_time() + sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def one_line():
    scope = {}
    exec(MODEL, scope)
    jax = scope["jax"]

    def by_hand(step, *arguments):
        return xla_runner.check(jax.jit(step).lower(*arguments).as_text(), inputs=[jax.tree.leaves(arguments)])

    def timed(check, size):
        program, started = scope["model"](*size), _processor_seconds()
        check(*program).assert_passes()
        return _processor_seconds() - started

    heading("check(function)", "layers x width", "by hand, s", "one line, s", "ratio")
    for size in [*SIZES, (24, 16)]:
        times = [[timed(check, size) for check in (by_hand, xla_runner.check)] for _ in range(1 + REPEATS)]
        hand, ours = map(min, zip(*times, strict=True))
        row("{} x {}".format(*size), hand, ours, ours / hand)
