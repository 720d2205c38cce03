"""The reference, and the whole command, beside XLA's own interpreter."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import xla_runner
from tests.benchmarks.measuring import (
    MODELS,
    arguments_of,
    command_seconds,
    geometric_mean,
    heading,
    inputs_of,
    models,
    peer,
    row,
    seconds,
    timed_set,
    with_peak_memory,
)
from tests.helpers import ADD, hlo
from xla_runner.hlo import loading
from xla_runner.inputs.generator import Generator
from xla_runner.interpreter.program import Program
from xla_runner.literals import formats
from xla_runner.literals.records import Iteration, Literal
from xla_runner.platforms import registry
from xla_runner.platforms.base import Settings
from xla_runner.verdicts import judging
from xla_runner.verdicts.comparison import Bounds


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory(prefix="xla-runner-bench-")


def written(name, text):
    path = Path(scratch().name, name)
    path.write_text(text)
    return path


def recorded(name, iteration):
    with formats.recording(path := Path(scratch().name, name)) as keep:
        keep(iteration)
    return path


def against_the_peer(title, paths):
    heading(
        title,
        "module",
        "HloEvaluator s",
        "reference s",
        "ratio",
        "ratio, cold with lowering",
        "peer total s",
        "run s",
        "ratio",
    )
    warm, cold, whole = [], [], []
    for path in paths:
        module = loading.load(path)
        arguments = arguments_of(path, module)
        # Both get the same arguments.
        record = recorded("arguments.pb", Iteration([Literal.of(each) for each in arguments[0]]))
        theirs = peer(
            path,
            "--fast_path",
            f"--input={record}",
            "--on=interpreter" if module.is_optimized else "--on=cpu,interpreter",
        )
        first = seconds(lambda: Program(module).run(arguments))  # noqa: B023
        ours = seconds(functools.partial(Program(module).run, arguments), 3)
        warm.append(theirs["interpreter_s"] / ours)
        cold.append(theirs["interpreter_s"] / first)
        cells = ["", "", ""]
        if theirs["total_s"] > 5:
            run = command_seconds("run", path, *["--inputs", record] * bool(inputs_of(path)), repeats=2)
            whole.append(theirs["total_s"] / run)
            cells = [float(theirs["total_s"]), run, whole[-1]]
        row(path.stem, float(theirs["interpreter_s"]), ours, warm[-1], cold[-1], *cells)
    row(
        "geometric mean",
        "",
        "",
        geometric_mean(warm),
        geometric_mean(cold),
        "",
        "",
        geometric_mean(whole) if whole else "",
    )


def timed():
    against_the_peer("The timed set", timed_set())


def unseen():
    from tests import jax_programs
    from tests.benchmarks.programs import PROGRAMS

    paths = []
    for program in PROGRAMS:
        lowered, arguments = jax_programs.lowered(program)
        paths.append(written(f"{program.__name__}.hlo", lowered.compiler_ir("hlo").as_hlo_text(True)))
        recorded(f"{program.__name__}.pb", Iteration([Literal.of(each) for each in arguments]))
    against_the_peer("A dozen other JAX programs", paths)


def lowering():
    heading("Loading and lowering, where XLA compiles for over 0.5 s", "module", "XLA s", "ours s", "share")
    for path in [*models(), MODELS / "gemma3_1b_flax_call.hlo", MODELS / "mobilenet_v2.hlo"]:
        module = Generator(loading.load(path)).with_constants()
        theirs = seconds(lambda: registry.compile_on("cpu", module, Settings()).wait_until_compiled())  # noqa: B023
        if theirs > 0.5:
            ours = seconds(lambda: (loading.load(path), Program(module)), 2)  # noqa: B023
            row(path.stem, theirs, ours, ours / theirs)


def overheads():
    heading("Start-up, iterations, comparing and records", "what", "baseline s", "ours s", "ratio")
    small = written("add.hlo", ADD)
    imports = command_seconds("-c", "import numpy, ml_dtypes, jaxlib._jax", repeats=10, program="python")
    ours = command_seconds("run", small, repeats=10)
    row("one op, over the bare imports", imports, ours, ours / imports)
    theirs, ours = (
        peer(small, "--iterations=1000")["total_s"],
        command_seconds("run", small, "--iterations=1000", repeats=2),
    )
    row("1,000 iterations, the peer over ours", theirs, ours, theirs / ours)
    expected = np.random.default_rng(0).random(50_000_000, np.float32)
    actual = expected * np.float32(1 + 1e-6)
    theirs = peer(f"--inspect={recorded('pair.pb', Iteration([], Literal.of(actual), Literal.of(expected)))}")[
        "compare_s"
    ]
    ours = seconds(lambda: judging.by_bounds([actual], [expected], Bounds(1e-3, 1e-3)), 2)
    row("comparing 50 M f32, the peer over ours", theirs, ours, theirs / ours)
    arrays = {
        "f32": lambda: np.tile(expected, 5),
        "s32 of any size": lambda: np.tile(np.random.default_rng(0).integers(-(2**31), 2**31, 50_000_000, np.int32), 5),
        "s32 below 50,000": lambda: np.tile(np.random.default_rng(0).integers(0, 50_000, 50_000_000, np.int32), 5),
    }
    for name, make in arrays.items():
        _record_speed(name, make())


def _record_speed(name, array):
    plain, record = Path(scratch().name, "array.npy"), Path(scratch().name, "array.pb")

    def fresh(path, write):
        return min((path.unlink(missing_ok=True), seconds(write))[1] for _ in range(3))

    theirs = fresh(plain, lambda: np.save(plain, array))
    ours = fresh(record, lambda: recorded("array.pb", Iteration([Literal.of(array)])))
    row(f"writing 1 GB of {name}, over np.save", theirs, ours, ours / theirs)
    theirs, ours = seconds(lambda: np.load(plain), 3), seconds(lambda: formats.LiteralFile(record)[0], 3)
    row(f"reading 1 GB of {name}, over np.load", theirs, ours, ours / theirs)
    plain.unlink()
    record.unlink()


def _chain(size, length):
    lines = [f"v{at + 1} = f32[{size}] {('sine', 'negate')[at % 2]}(v{at})" for at in range(length)]
    return hlo("\n".join([f"v0 = f32[{size}] parameter(0)", *lines]))


def _sort(size):
    less = "less { a = f32[] parameter(0) b = f32[] parameter(1) r = pred[] compare(a, b), direction=LT }"
    return hlo(f"x = f32[{size}] parameter(0) y = f32[{size}] sort(x), dimensions={{0}}, to_apply=less", less)


def _row_updates(trips, rows):
    state, buffer = f"(s32[], f32[{rows},64])", f"f32[{rows},64]"
    unpack = f"s = {state} parameter(0) i = s32[] get-tuple-element(s), index=0"
    return hlo(
        f"x = {buffer} parameter(0) zero = s32[] constant(0) t = {state} tuple(zero, x) w = {state} while(t), condition=more, body=step",
        f"more {{ {unpack} n = s32[] constant({trips}) go = pred[] compare(i, n), direction=LT }}",
        f"""step {{ {unpack} x = {buffer} get-tuple-element(s), index=1 zero = s32[] constant(0) one = s32[] constant(1)
          row = f32[1,64] dynamic-slice(x, i, zero), dynamic_slice_sizes={{1,64}} new = f32[1,64] sine(row)
          y = {buffer} dynamic-update-slice(x, new, i, zero) j = s32[] add(i, one) t = {state} tuple(j, y) }}""",
    )


def scaling():
    heading("Ten times the work", "what grows", "small s", "large s", "ratio")
    pairs = {
        "elements": (_chain(4_000_000, 8), _chain(40_000_000, 8)),
        "elements of a sort": (_sort(400_000), _sort(4_000_000)),
        "instructions, with lowering": (_chain(8, 2_000), _chain(8, 20_000)),
        "loop trips": (_row_updates(20_000, 1_000), _row_updates(200_000, 1_000)),
        "the buffer of which a loop updates one row": (_row_updates(200_000, 10_000), _row_updates(200_000, 100_000)),
    }
    for name, texts in pairs.items():
        small, large = (_evaluation_seconds(loading.load(text)) for text in texts)
        row(name, small, large, large / small)
    module = written("wide.hlo", _chain(1_000_000, 2))
    few, many = (
        with_peak_memory("run", module, f"--iterations={count}", f"--record={module}.pb")[1] / 1e6
        for count in (20, 200)
    )
    row("iterations, recorded: peak MB", few, many, many / few)


def _evaluation_seconds(module):
    arguments = Generator(module).arguments(0)
    return seconds(lambda: Program(module).run(arguments), 3)


def large():
    heading("The scale models", "what", "baseline", "ours", "ratio")
    gemma, mobilenet = MODELS / "gemma3_1b_flax_call.hlo", MODELS / "mobilenet_v2.hlo"
    theirs = peer(gemma, "--on=cpu", limit=900)["total_s"]
    ours, peak, output = with_peak_memory("run", gemma)
    row(f"gemma3_1b on both sides ({output.split()[0]}), over the peer on cpu alone: s", theirs, ours, ours / theirs)
    row("its peak GB", "", peak / 1e9, "")
    on_xla, on_reference = (
        with_peak_memory("run", mobilenet, f"--platform={each}", "--reference-platform=none")
        for each in ("cpu", "interpreter")
    )
    assert on_xla[2].startswith("ran") and on_reference[2].startswith("ran")
    row("mobilenet_v2 on the reference, over XLA:CPU: s", on_xla[0], on_reference[0], on_reference[0] / on_xla[0])
    row("its peak GB", on_xla[1] / 1e9, on_reference[1] / 1e9, on_reference[1] / on_xla[1])


def commands():
    heading("Each command and call, over the same module's `run`", "what", "one op s", "ratio", "ResNet-50 s", "ratio")
    timings = [
        _each_command(name, text)
        for name, text in (("small", ADD), ("large", (MODELS / "resnet50_keras_jax_f32.hlo").read_text()))
    ]
    for name in timings[0]:
        row(name, *(cell for each in timings for cell in (each[name], each[name] / each["run"])))


def _each_command(name, text):
    folder = Path(scratch().name, name)
    folder.mkdir()
    module, record = written(f"{name}/m.hlo", text), folder / "m.pb"
    lines = {
        "run": ["run", module],
        "golden record": ["golden", "record", folder],
        "golden check": ["golden", "check", folder],
        "replay": ["replay", module, record],
        "compare": ["compare", record, "--abs-error-bound=1e-3"],
        "show": ["show", record],
        "convert": ["convert", record, folder / "m.npz"],
        "plan": ["plan", module],
        "blame, nothing wrong": ["blame", module],
        "mock": ["mock", module, "--output", folder.with_name(f"{name}-mock"), "--constant=1"],
    }
    times = {title: command_seconds(*words) for title, words in lines.items()}
    times["check()"] = seconds(lambda: xla_runner.check(module))
    for platform in ("cpu", "interpreter"):
        function = xla_runner.compile(module, platform)
        times[f"compile() on {platform}"] = seconds(functools.partial(xla_runner.compile, module, platform))
        times[f"run() on {platform}"] = seconds(
            functools.partial(function.run, *Generator(function.module).arguments(0)[0]), 3
        )
    return times
