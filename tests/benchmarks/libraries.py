"""Programs for a GPU, with no GPU: their verdicts, the faults missed in their answers, and attention's cost."""

import time

import numpy as np

import xla_runner
from tests.benchmarks.measuring import SHARED, heading, row
from tests.helpers import command, reports
from tests.libraries.calls import WORKSPACE, module, normal
from tests.libraries.test_attention import cudnn_config
from tests.verdicts.judge import Judge, rms, with_element
from xla_runner.literals import shapes, types
from xla_runner.literals.formats import LiteralFile
from xla_runner.rounding.precision import Hardware

# The error of a wrong scale, and that of a wrong element over the output's size. f32 products are TF32 here.
FAULT_SIZES = {"f32": (0.001, 0.02), "f16": (0.001, 0.02), "bf16": (0.005, 0.1), "f8e4m3fn": (0.1, 0.5)}


def planted(answer):
    element = types.from_dtype(answer.dtype)
    if not element.is_inexact:
        first = (0,) * answer.ndim
        return {"element": with_element(answer, first, answer[first] + 1), "order": np.roll(answer, 1, -1)}
    values, (scale, error) = answer.astype(np.float64), FAULT_SIZES[element.name]
    sizes = np.abs(values)
    typical = np.unravel_index(np.argmin(np.abs(sizes - np.median(sizes[sizes > 0]))), sizes.shape)
    faults = {
        "scale": values * (1 + scale),
        "element": with_element(values, typical, values[typical] + error * rms(values)),
    }
    if values.ndim > 1:
        faults["channel"] = with_element(values, (..., -1), values[..., -1] * (1 + error / 2))
    if values.size > 16:
        faults["tile"] = with_element(values, tuple(axis[-8:] for axis in np.nonzero(values)), 0)
    return {kind: np.asarray(each).astype(answer.dtype) for kind, each in faults.items()}


def gpu_programs():
    heading("Programs for a GPU", "program", "as lowered", "as optimised", "faults planted", "missed")
    for lowered in sorted((SHARED / "gpu").glob("*.mlir")):
        record, optimised = lowered.with_suffix(".pb"), lowered.with_suffix(".sm90.hlo")
        verdicts = [
            reports(command(*words, "--platform=interpreter", "--json"))[0]["verdict"]
            for words in (
                ["replay", lowered, record, "--recorded-on=gpu"],
                ["run", optimised, "--reference-module", lowered, "--inputs", record],
            )
        ]
        if "error" in verdicts:
            row(lowered.stem, *verdicts)
            continue
        [stored] = LiteralFile(record)
        answer = (stored.result or stored.reference_result).value
        judge = Judge(lowered, *(each.value for each in stored.arguments), hardware=Hardware.GPU)
        outputs, caught = shapes.leaves(answer), {}
        for at, output in enumerate(outputs):
            for kind, faulty in planted(output).items():
                if not np.array_equal(faulty, output):
                    result = shapes.unflatten(answer, [*outputs[:at], faulty, *outputs[at + 1 :]])
                    caught[f"{kind} of {at}"] = judge.verdict(result) == "mismatch"
        row(lowered.stem, *verdicts, len(caught), ", ".join(name for name in caught if not caught[name]))


def processor_seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def attention():
    heading("Causal bf16 attention, 8 heads of 128", "tokens", "over its two products in numpy")
    for tokens in (512, 4096):
        inputs = [normal(1, tokens, 8, 128, element="bf16", seed=seed) for seed in range(3)]
        config = cudnn_config(mask_type="CAUSAL", fmha_scale=128**-0.5)
        text = module("__cudnn$fmhaSoftmax", inputs, [f"bf16[1,8,{tokens},128]", WORKSPACE], config)
        compiled, head = xla_runner.compile(text, "interpreter"), normal(tokens, 128)
        other = head.copy()
        ours = min(processor_seconds(lambda c=compiled, i=inputs: c.run(*i)) for _ in range(2))
        bare = min(processor_seconds(lambda x=head, y=other: x @ y.T @ y) for _ in range(3)) * 8
        row(tokens, f"{ours / bare:.1f}")
