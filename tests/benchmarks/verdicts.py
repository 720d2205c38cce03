"""The share of gross faults, planted in outputs and in modules, that are caught."""

import random
from collections import Counter

import numpy as np

from tests.benchmarks.measuring import arguments_of, heading, models, row
from xla_runner.checking.options import Options
from xla_runner.checking.trial import Trial
from xla_runner.errors import RunnerError
from xla_runner.hlo import editing, loading, verification
from xla_runner.inputs.generator import Generator
from xla_runner.interpreter.numerics import Numerics
from xla_runner.interpreter.program import Program
from xla_runner.literals import codec, shapes, types
from xla_runner.platforms import registry
from xla_runner.platforms.base import Settings
from xla_runner.verdicts import comparison, judging
from xla_runner.verdicts.comparison import Bounds

FIXED = Bounds(1e-3, 1e-3)
MODULE_FAULTS_PER_MODEL = 12
SWAPS = {
    **{"add": "subtract", "subtract": "add", "multiply": "add", "divide": "multiply", "maximum": "minimum"},
    **{"exponential": "exponential-minus-one", "tanh": "sine", "rsqrt": "sqrt", "sine": "cosine", "negate": "abs"},
    **{"and": "or", "xor": "or", "log": "log-plus-one"},
}


def _fails_fixed(result, expected):
    return any(each.verdict == "mismatch" for each in judging.by_bounds(result, expected, FIXED))


def _output_faults(array):
    element = types.from_dtype(array.dtype)
    flat = comparison.widen(array).ravel()
    flipped, stale = flat.copy(), flat.copy()
    if element.kind in ("float", "signed"):
        flipped[np.argmax(np.where(np.isfinite(flat), np.abs(flat), 0))] *= -1
    tail = max(len(flat) // 100, 1)
    stale[-tail:] = flat[:tail]
    faults = {
        "zeroed": np.zeros_like(flat),
        "shifted by one": np.roll(flat, 1),
        "one sign": flipped,
        "stale tail": stale,
    }
    if element.is_inexact:
        faults["scaled"] = flat * (1.2 if element.bits == 16 else 1.01)
    # A fault that changes no value is none.
    changed = {name: each.astype(array.dtype).reshape(array.shape) for name, each in faults.items()}
    return {name: each for name, each in changed.items() if comparison.distance(each.ravel(), array.ravel()).any()}


def _mutated(module, chooser):
    """The module with one op, constant or dimension number changed."""
    proto = editing.copy_of(module)
    instructions = [each for computation in proto.computations for each in computation.instructions]
    kind = chooser.choice(["op", "constant", "dimension"])
    eligible = {
        "op": lambda each: each.opcode in SWAPS or each.opcode == "compare",
        "constant": lambda each: each.opcode == "constant" and not each.shape.tuple_shapes,
        "dimension": lambda each: (
            each.opcode in ("dot", "convolution", "transpose", "broadcast", "iota", "reduce", "reverse", "slice")
        ),
    }
    each = chooser.choice([each for each in instructions if eligible[kind](each)] or instructions)
    if each.opcode == "compare":
        each.comparison_direction = chooser.choice(
            [name for name in ("LT", "GT", "LE", "NE") if name != each.comparison_direction]
        )
    elif each.opcode in SWAPS:
        each.opcode = SWAPS[each.opcode]
    elif each.opcode == "constant":
        value = codec.from_proto(each.literal)
        wide = comparison.widen(value)
        each.literal.CopyFrom(
            codec.to_proto(np.asarray(wide * 1.25 + 0.125 if wide.dtype.kind == "f" else wide + 1).astype(value.dtype))
        )
    elif each.opcode == "convolution":
        each.convolution_dimension_numbers.kernel_spatial_dimensions.reverse()
    elif each.opcode == "slice" and each.slice_dimensions[-1].start:
        each.slice_dimensions[-1].start -= 1
        each.slice_dimensions[-1].limit -= 1
    else:
        axes = each.dot_dimension_numbers.rhs_contracting_dimensions if each.opcode == "dot" else each.dimensions
        if axes:
            axes[-1] = abs(axes[-1] - 1)
        if each.opcode == "transpose":
            axes[:] = chooser.sample(range(len(axes)), len(axes))
    return verification.verify(module.replace(proto=proto))


def _distances(first, second):
    pairs = zip(shapes.leaves(first[0]), shapes.leaves(second[0]), strict=True)
    return np.array([comparison.distance(comparison.parts(a), comparison.parts(b)).max(initial=0) for a, b in pairs])


def faults():
    heading("Planted faults that are caught", "module", "in outputs", "at 1e-3", "in the module", "at 1e-3")
    totals = Counter()
    for path in models():
        module = Generator(loading.load(path)).with_constants()
        arguments, counts, chooser = arguments_of(path, module), Counter(), random.Random(path.stem)
        with Trial(module, Options()) as trial:
            correct = trial.run(arguments)

            def tally(kind, name, result, trial=trial, correct=correct, counts=counts):
                caught = trial.judged(correct.arguments, result, correct.expected).verdict == "mismatch"
                counts.update(
                    {kind: 1, f"{kind} caught": caught, f"{kind} fixed": _fails_fixed(result, correct.expected)}
                )
                if not caught:
                    print(f"missed: {name}")

            leaves = shapes.leaves(correct.result[0])
            # The first output, which is the model's answer, and the largest.
            for position in {0, max(range(len(leaves)), key=lambda at: leaves[at].size)}:
                for name, faulty in _output_faults(leaves[position]).items():
                    result = shapes.unflatten(
                        module.result_shape, [*leaves[:position], faulty, *leaves[position + 1 :]]
                    )
                    tally("output", f"{name}, output {position}", [result])
            exact = Program(module, Numerics("f64")).run(arguments)
            # For an f64 model, how far the two sides are from each other stands in for its rounding noise.
            noise = np.maximum(_distances(correct.result, exact), _distances(correct.expected, exact))
            for _ in range(10 * MODULE_FAULTS_PER_MODEL):
                try:
                    mutant = _mutated(module, chooser)
                    moved = _distances(Program(mutant, Numerics("f64")).run(arguments, 5), exact)
                    if (moved > 10 * noise).any():
                        result = registry.compile_on("cpu", mutant, Settings(timeout=5)).start(arguments)()
                        # Where XLA compiles the change away, its side holds no fault.
                        if not shapes.identical(tuple(result), tuple(correct.result)):
                            exactly, on_xla = (
                                np.max(each / np.maximum(noise, 1e-300))
                                for each in (moved, _distances(result, correct.result))
                            )
                            tally("module", f"{exactly:.3g} times the noise in f64, {on_xla:.3g} on XLA", result)
                except RunnerError:
                    continue
                if counts["module"] == MODULE_FAULTS_PER_MODEL:
                    break
        row(path.stem, *_shares(counts))
        totals += counts
    row("all", *_shares(totals))


def _shares(counts):
    return [
        f"{counts[f'{kind} {how}']} of {counts[kind]}" for kind in ("output", "module") for how in ("caught", "fixed")
    ]
