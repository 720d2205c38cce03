"""What generated arguments catch, and what measuring them costs."""

import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import jax
import numpy as np

from tests import jax_programs
from tests.benchmarks import thresholds
from tests.benchmarks.measuring import geometric_mean, heading, inputs_of, models, row
from tests.benchmarks.verdicts import SWAPS
from xla_runner.checking.inputs import arguments_from
from xla_runner.checking.options import Options
from xla_runner.checking.trial import Trial
from xla_runner.errors import RunnerError
from xla_runner.hlo import editing, loading, verification
from xla_runner.inputs.coverage import WatchedInterpreter
from xla_runner.inputs.generator import Generator
from xla_runner.inputs.sets import ArgumentSets
from xla_runner.interpreter.program import Program
from xla_runner.literals import codec, shapes, types
from xla_runner.literals.formats import LiteralFile
from xla_runner.platforms.base import Settings

DIRECTIONS = ("LT", "LE", "GT", "GE", "EQ", "NE")
MORE_SWAPS = {**SWAPS, "minimum": "maximum", "or": "and", "abs": "negate", "sqrt": "rsqrt", "floor": "ceil"}
MORE_SWAPS |= {"round-nearest-even": "round-nearest-afz", "log-plus-one": "exponential-minus-one", "cosine": "sine"}
# The other arguments that decide whether a surviving mutant could have been exposed at all.
OTHER_SETS = 30
SCALES = (1e-4, 0.03, 1, 1, 1, 8, 100, 1000)
# A mutant whose loop does not end would be a timeout, and is left out.
SECONDS_FOR_A_MUTANT = 2


def _mutate(each, chooser):
    """Change the instruction in place, and say how; None if there is nothing to change."""
    if each.opcode == "compare":
        before = each.comparison_direction
        each.comparison_direction = chooser.choice([name for name in DIRECTIONS if name != before])
        return f"{before} to {each.comparison_direction}"
    if each.opcode in MORE_SWAPS:
        each.opcode = MORE_SWAPS[each.opcode]
        return f"to {each.opcode}"
    if each.opcode == "constant" and not each.shape.tuple_shapes:
        value = codec.from_proto(each.literal)
        element = types.from_dtype(value.dtype)
        wide = value.astype(element.compute)
        changed = (
            np.where(wide == 0, 0.125, wide * 1.25) if element.is_inexact else ~wide if wide.dtype == bool else wide + 1
        )
        each.literal.CopyFrom(codec.to_proto(np.asarray(changed).astype(value.dtype)))
        return f"from {wide.ravel()[:1]}"
    if each.opcode == "convolution":
        each.convolution_dimension_numbers.kernel_spatial_dimensions.reverse()
        return "kernel transposed"
    axes = each.dot_dimension_numbers.rhs_contracting_dimensions if each.opcode == "dot" else each.dimensions
    if each.opcode == "transpose":
        axes[:] = chooser.sample(list(axes), len(axes))
    elif axes:
        axes[-1] = abs(axes[-1] - 1)
    return "dimension" if axes else None


def _mutants(module, count, chooser):
    """Valid modules that differ in one instruction each, with their programs."""
    places = [
        (at, position)
        for at, home in enumerate(module.proto.computations)
        for position in range(len(home.instructions))
    ]
    for at, position in chooser.sample(places, len(places)):
        if not count:
            return
        original = module.proto.computations[at].instructions[position]
        changed = type(original)()
        changed.CopyFrom(original)
        how = _mutate(changed, chooser)
        if how is None or changed == original:
            continue
        proto = editing.copy_of(module)
        proto.computations[at].instructions[position].CopyFrom(changed)
        try:
            program = Program(module.replace(proto=proto))
            if how == "dimension":
                verification.verify(program.module)
        except RunnerError:
            continue
        count -= 1
        yield f"{original.name} {how}", program


def _other_arguments(module, number):
    """Plain arguments at many scales, some of one sign and some with repeated values. All are finite."""
    chooser, generator = random.Random(number), Generator(module)
    common = chooser.choice(SCALES)
    needs = iter(generator.free_leaves.get(each) for each in shapes.leaves(tuple(generator.graph.parameters)))

    def varied(array):
        need = next(needs)
        if need is None or need.is_promised or need.steers or need.strict or array.dtype == bool:
            return array
        element = types.from_dtype(array.dtype)
        if element.is_integer:
            wide = array.astype(np.int64) * chooser.choice((1, 1, -1, 10, 250))
            return np.asarray(wide // chooser.choice((1, 1, 30))).astype(array.dtype)
        wide = array.astype(element.compute)
        wide = chooser.choice((wide, wide, wide, abs(wide), np.round(wide * 4) / 4))
        return np.asarray(wide * (common if number % 2 else chooser.choice(SCALES))).astype(array.dtype)

    return [list(shapes.map_tree(varied, tuple(generator.arguments(100 + number)[0])))] * module.devices


def _released_arguments(path, module):
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "record.pb")
        words = [os.environ["RELEASED"], "run", path.resolve(), "--record", record]
        subprocess.run([*words, "--platform", "interpreter"], capture_output=True, check=False)
        return arguments_from(LiteralFile(record)[0], module)


def _score(path, count):
    """The mutant runs on the interpreter, in the place of a back end, and gets the default verdict."""
    generator = Generator(loading.load(path))
    module, counts, survivors = generator.with_constants(), Counter(), []
    reference = WatchedInterpreter(module, Settings(), generator)
    sets = {"default": list(ArgumentSets(generator, module, reference=reference))}
    sets["released"] = [_released_arguments(path, module)] if "RELEASED" in os.environ else []
    given = [arguments_from(LiteralFile(inputs_of(path))[0], module)] if inputs_of(path) else []
    with Trial(module, Options(platform="interpreter"), len(sets["default"])) as trial:
        answers = {}

        def exposes(program, key, arguments, must_be_finite=False):
            if key not in answers:
                answers[key] = trial.reference.start(arguments)()
            leaves = [each for each in shapes.leaves(tuple(answers[key])) if each is not None]
            if must_be_finite and any(np.isnan(each.astype(np.complex64)).any() for each in leaves):
                return False
            result = program.run(arguments, SECONDS_FOR_A_MUTANT)
            return trial.judged(arguments, result, answers[key]).verdict == "mismatch"

        # Fewer for a model whose runs are slow.
        others = given + [_other_arguments(module, at) for at in range(OTHER_SETS if path.suffix == ".mlir" else 4)]
        for name, program in _mutants(module, count, random.Random(path.stem + os.environ.get("SEED", ""))):
            try:
                caught = {
                    kind: any(exposes(program, (kind, at), each) for at, each in enumerate(all_sets))
                    for kind, all_sets in sets.items()
                }
                exposed = any(caught.values()) or any(
                    exposes(program, at, each, True) for at, each in enumerate(others)
                )
            except RunnerError:
                continue
            counts.update({"mutants": 1, "exposed": exposed, **caught})
            survivors += [name] * (exposed and not caught["default"])
    return counts + Counter(sets=len(sets["default"])), survivors


def _jax_programs(folder):
    lowered = [
        (each.__name__, lambda each=each, types=types: jax.jit(each).lower(*types))
        for each, types in thresholds.PROGRAMS
    ]
    lowered += [(each.__name__, lambda each=each: jax_programs.lowered(each)[0]) for each in jax_programs.ANY_FLOAT]
    for name, lower in lowered:
        path = Path(folder, f"{name}.mlir")
        path.write_text(lower().as_text())
        yield path


def mutations():
    """RELEASED names another xla-runner, whose arguments are scored beside ours. MUTANTS is the most for a module."""
    count, columns = int(os.environ.get("MUTANTS", "40")), ("sets", "mutants", "exposed", "default", "released")
    with tempfile.TemporaryDirectory() as folder, np.errstate(all="ignore"):
        for title, paths in (("JAX programs", _jax_programs(folder)), ("models", models())):
            heading(f"Mutants of {title}", "module", *columns, "survivors")
            totals = Counter()
            for path in paths:
                counts, survivors = _score(path, count if title != "models" else max(count // 4, 1))
                row(path.stem, *(counts[each] for each in columns), "; ".join(survivors))
                totals += counts
            row("all", *(totals[each] for each in columns), "")


def _processor_seconds(work, repeats=3):
    def once():
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(repeats))


def watching():
    """Cold is one lowering and its first run, as a check has them."""
    heading("The cost of coverage", "module", "run s", "with coverage", "ratio", "cold s", "with coverage", "ratio")
    ratios = []
    for path in models():
        generator = Generator(loading.load(path))
        module = generator.with_constants()
        arguments, plain = generator.arguments(0), Program(module)

        def watched(module=module, generator=generator):
            return WatchedInterpreter(module, Settings(), generator)

        lowered = watched()
        works = (
            lambda: plain.run(arguments),  # noqa: B023
            lambda: lowered.observe(arguments),  # noqa: B023
            lambda: Program(module).run(arguments),  # noqa: B023
            lambda: watched().observe(arguments),  # noqa: B023
        )
        run, observed, cold, cold_observed = map(_processor_seconds, works)
        ratios.append((observed / run, cold_observed / cold))
        row(path.stem, run, observed, ratios[-1][0], cold, cold_observed, ratios[-1][1])
    warm, cold = map(geometric_mean, zip(*ratios, strict=True))
    row("geometric mean", "", "", warm, "", "", cold)
