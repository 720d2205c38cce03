"""How far real back ends' approximated functions are from the right value, which the error model must cover."""

import numpy as np

import xla_runner
from tests import function_calls, precise, special_programs
from tests.benchmarks.measuring import heading, row
from tests.helpers import hlo
from tests.verdicts.judge import Judge
from xla_runner.errors import RunnerError

COUNT = 200_000
# The range over which each function is tried, for each of its operands.
RANGES = {
    **{key: [(-12, 12)] for key in ["exponential", "exponential-minus-one", "tanh", "logistic", "erf", "sinh", "cosh"]},
    **{key: [(-30, 30)] for key in ["sine", "cosine", "tan", "asinh", "cbrt"]},
    **{key: [(0, 100)] for key in ["log", "sqrt", "rsqrt"]},
    **{key: [(-1, 1)] for key in ["asin", "acos", "atanh"]},
    "log-plus-one": [(-1, 10)],
    "acosh": [(1, 30)],
    "atan2": [(-5, 5), (-5, 5)],
    "power": [(0, 10), (-5, 5)],
}


def _module(opcode, element):
    names = "xy"[: len(RANGES[opcode])]
    parameters = "\n".join(f"{name} = {element}[{COUNT}] parameter({at})" for at, name in enumerate(names))
    return hlo(f"{parameters}\n r = {element}[{COUNT}] {opcode}({', '.join(names)})")


def _operand(generator, low, high):
    """Half of the values are spread evenly, and half crowd toward zero, or toward the end that is nearest to it."""
    values, nearest = generator.uniform(low, high, COUNT), np.clip(0, low, high)
    values[::2] = nearest + (values[::2] - nearest) * 2.0 ** -generator.uniform(0, 16, COUNT // 2)
    return values.astype(np.float32)


def functions():
    platforms = ("cpu", "iree")
    heading("The largest error of f32 functions in units of the last place, and the verdict", "function", *platforms)
    for opcode, ranges in RANGES.items():
        generator = np.random.default_rng(0)
        operands = [_operand(generator, *each) for each in ranges]
        exact = xla_runner.compile(_module(opcode, "f64"), "interpreter").run(*(x.astype(float) for x in operands))
        cells = []
        for platform in platforms:
            try:
                result = xla_runner.compile(_module(opcode, "f32"), platform).run(*operands)
            except RunnerError:
                cells.append("does not compile")
                continue
            with np.errstate(all="ignore"):
                units = np.abs(result - exact) / np.spacing(np.abs(exact).astype(np.float32))
            verdict = xla_runner.check(_module(opcode, "f32"), platform=platform, inputs=[operands]).verdict
            cells.append(f"{np.nanmax(units):,.1f}, {verdict}")
        row(opcode, *cells)


def accuracy(count=3000):
    elements = ("f32", "f64", "c64", "c128")
    heading(
        "The reference's largest error against mpmath in units of the last place, and its bound", "function", *elements
    )
    for name in {**precise.REAL, **precise.COMPLEX}:
        cells = [
            f"{precise.errors(name, element, count, seed=1)[1].max():.1f} of {precise.bound(name, element)}"
            if name in (precise.COMPLEX if element[0] == "c" else precise.REAL)
            else ""
            for element in elements
        ]
        row(name, *cells)


def expansions(count=2000):
    """Each function is judged on many elements at once, and on a few at a time."""
    real, sizes = ("f8e4m3fn", "f8e5m2", "bf16", "f16", "f32", "f64"), (1, 3, 10, 100, count)
    for names, elements in (
        (function_calls.REAL_EXPANSIONS, real),
        (function_calls.COMPLEX_EXPANSIONS, ("c64", "c128")),
    ):
        heading(
            f"XLA:CPU's expansions at ordinary arguments: checks of {sizes} elements that do not pass",
            "function",
            *elements,
        )
        for name in names:
            row(name, *(_not_passing(name, element, sizes) for element in elements))
    _through_jax()


def _through_jax():
    dtypes, verdicts = (
        ("float32", "float64", "bfloat16", "float16"),
        ("match", "rounding", "inconclusive", "mismatch", "error"),
    )
    heading(
        "JAX's special functions, distributions and draws on XLA:CPU, with their gradients",
        "type",
        *verdicts,
        "not passed",
    )
    for dtype in dtypes:
        found = {}
        for name in (*special_programs.FUNCTIONS, *special_programs.DRAWS):
            try:
                text, arguments = special_programs.lowered(name, np.dtype(dtype))
            except TypeError:
                # JAX does not have it in this type.
                continue
            found[name] = xla_runner.check(text, inputs=[arguments]).verdict
        others = [name for name, verdict in found.items() if verdict not in verdicts[:2]]
        row(dtype, *(list(found.values()).count(each) for each in verdicts), ", ".join(others))


def _not_passing(name, element, sizes):
    operands = function_calls.ordinary_operands(name, element, max(sizes), seed=1)
    try:
        result = xla_runner.compile(function_calls.as_mlir(name, *operands)).run(*operands)
    except RunnerError:
        return "does not compile"
    verdicts = {}
    for size in sizes:
        some = [each[-size:] for each in operands]
        verdicts[size] = Judge(function_calls.as_module(name, *some), *some).verdict(result[-size:])
    return (
        ", ".join(f"{size}: {each}" for size, each in verdicts.items() if each not in ("match", "rounding")) or "none"
    )
