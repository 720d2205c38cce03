"""The smallest faults that are caught, against the real rounding error; and what a default verdict costs."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from tests import jax_programs
from tests.benchmarks.alarms import FLOATS
from tests.benchmarks.measuring import (
    MODELS,
    arguments_of,
    command_seconds,
    geometric_mean,
    heading,
    inputs_of,
    models,
    row,
)
from tests.verdicts.judge import Judge, rms, with_element
from tests.workloads import WORKLOADS
from xla_runner.hlo import loading
from xla_runner.inputs.generator import Generator
from xla_runner.literals import shapes, types

LEAST_ELEMENTS = 10_000
# Each output takes dozens of checks, so the largest are left out.
MOST_ELEMENTS = 1_000_000
SCALE_GOALS = {"bf16": 5e-3, "f16": 1e-3, "f32": 1e-5}
ELEMENT_GOAL = 15
# Multiples of the goal. A fault counts as caught from the lowest step on that catches it both ways.
STEPS = (1 / 4, 1 / 2, 1, 2, 4, 16)
COSTLY_MODELS = (
    *("gemma3_1b_flax_call", "mobilenet_v2", "resnet50_keras_jax_f32", "gpt_train_f32", "gpt_forward_bf16"),
    *("cnn_train_f32", "lstm_grad_f32", "dlrm_keras_jax_f32_train_step", "sort_full_1024x4096_bf16"),
)


def _judges():
    for path in models():
        module = Generator(loading.load(path)).with_constants()
        if module.devices == 1 and not module.elided:
            yield path.stem, Judge(module, *arguments_of(path, module)[0])
    for program in WORKLOADS:
        for dtype in FLOATS:
            lowered, arguments = jax_programs.lowered(program, dtype)
            yield program.__name__, Judge(lowered.as_text(), *arguments)


def _smallest(is_caught):
    """The lowest step that is caught, trying the goal first."""
    if not is_caught(1):
        return next((step for step in STEPS if step > 1 and is_caught(step)), np.inf)
    return next((2 * step for step in STEPS[1::-1] if not is_caught(step)), STEPS[0])


def _measure(judge, honest, position):
    """For each kind of fault in one output, the smallest that is caught as a multiple of its goal."""
    leaves = shapes.leaves(honest)
    result, exact, declared = (shapes.leaves(each)[position] for each in (honest, judge.exact, judge.reference))
    rounded = declared.astype(np.float64) != exact
    real = max(rms((each.astype(np.float64) - exact)[rounded]) for each in (result, declared))
    sizes = np.where(rounded, np.abs(exact), np.nan)
    typical = np.unravel_index(np.nanargmin(np.abs(sizes - np.nanmedian(sizes))), sizes.shape)
    goal = SCALE_GOALS[types.from_dtype(result.dtype).name]
    channel = (..., int(np.argmax(np.nansum(sizes.reshape(-1, sizes.shape[-1]), 0)))) if result.ndim > 1 else slice(128)
    # A kernel's fault comes before its last rounding.
    unrounded = np.where(result == exact.astype(result.dtype), exact, result.astype(np.float64))
    faults = {
        "scale": lambda size: unrounded * (1 + size * goal),
        "channel": lambda size: with_element(unrounded, channel, unrounded[channel] * (1 + 10 * size * goal)),
        "offset": lambda size: unrounded + size * real * rounded,
        "element": lambda size: with_element(unrounded, typical, exact[typical] + size * ELEMENT_GOAL * real),
    }

    def caught(fault):
        def at(size):
            planted = [*leaves[:position], fault(size).astype(result.dtype), *leaves[position + 1 :]]
            return judge.verdict(shapes.unflatten(honest, planted)) == "mismatch"

        return lambda step: at(step) and at(-step)

    return {kind: _smallest(caught(fault)) for kind, fault in faults.items()}, goal


def calibration():
    heading(
        "The smallest fault that is caught",
        "module",
        "output",
        "scale",
        "claimed",
        "one channel",
        "offset, in real errors",
        "one element, in real errors",
    )
    met = Counter()
    for name, judge in _judges():
        honest = judge.on_xla()
        leaves, exact, declared = (shapes.leaves(each) for each in (honest, judge.exact, judge.reference))
        large = [
            position
            for position, each in enumerate(leaves)
            if LEAST_ELEMENTS <= each.size <= MOST_ELEMENTS and types.from_dtype(each.dtype).name in SCALE_GOALS
            if np.isfinite(exact[position]).all() and (declared[position].astype(np.float64) != exact[position]).any()
        ]
        if not large:
            continue
        position = max(large, key=lambda at: leaves[at].size)
        steps, goal = _measure(judge, honest, position)
        claimed = judge.outputs(honest)[position].sensitivity.scale
        scales = (f"{100 * each:.2g}%" for each in (steps["scale"] * goal, claimed, 10 * steps["channel"] * goal))
        row(
            name,
            shapes.shape_of(leaves[position]),
            *scales,
            float(steps["offset"]),
            float(steps["element"] * ELEMENT_GOAL),
        )
        element = types.from_dtype(leaves[position].dtype).name
        met.update({(element, "outputs"): 1, **{(element, kind): step <= 1 for kind, step in steps.items()}})
        met[element, "claim"] += steps["scale"] <= STEPS[0] or steps["scale"] * goal <= 4 * claimed
    kinds = ("outputs", "scale", "channel", "offset", "element", "claim")
    heading("Outputs that meet the goal", "type", *kinds[:-1], "within 4 times the claimed scale")
    for element in SCALE_GOALS:
        row(element, *(met[element, kind] for kind in kinds))


def cost():
    """DUMPS names a folder of further modules."""
    heading("A default check against one with explicit bounds", "module", "bounds s", "default s", "ratio")
    dumps = sorted(Path(os.environ["DUMPS"]).glob("*.hlo")) if "DUMPS" in os.environ else []
    ratios = []
    for path in [*(MODELS / f"{name}.hlo" for name in COSTLY_MODELS), *dumps]:
        words = ["run", path, *(["--inputs", inputs_of(path)] if inputs_of(path) else [])]
        repeats = 1 if path.stem == "mobilenet_v2" else 2
        bounded = command_seconds(*words, "--abs-error-bound", "1e30", repeats=repeats, status=(0, 1))
        default = command_seconds(*words, repeats=repeats)
        ratios.append(default / bounded)
        row(path.stem, bounded, default, ratios[-1])
    row("geometric mean", "", "", geometric_mean(ratios))
