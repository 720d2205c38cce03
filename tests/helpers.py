"""Building small modules, and running them through the library and the command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import xla_runner
from xla_runner.literals import formats, shapes, types
from xla_runner.literals.records import Iteration, Literal
from xla_runner.reports.as_json import to_json

ROOT = Path(__file__).parent.parent
SCRIPTS = Path(sys.executable).parent


def hlo(entry, *computations, header=""):
    """A module whose entry computation is `entry`. Its last instruction is the root."""
    return "\n".join([f"HloModule test{header and ', ' + header}", *computations, f"ENTRY main {{\n{entry}\n}}\n"])


def binary(opcode, element="f32", name=None, opaque=False):
    """A reducer. An opaque one means the same, but no fast path recognises it."""
    result = f"r = {element}[] {opcode}(a, b)" + f"\n c = {element}[] copy(r)" * opaque
    return f"{name or opcode} {{\n a = {element}[] parameter(0)\n b = {element}[] parameter(1)\n {result}\n}}"


def array(values, element):
    kind = types.BY_NAME[element]
    return np.array(values, kind.compute).astype(kind.dtype)


def shape(element, dims):
    return f"{element}[{','.join(map(str, dims))}]"


def braces(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


def evaluate(module, *arguments, platform="interpreter", **options):
    return xla_runner.compile(module, platform, **options).run(*arguments)


def assert_same(actual, expected):
    """The same types, shapes and values, signed zeros included. Any NaN equals any other."""
    assert shapes.shape_of(actual) == shapes.shape_of(expected)
    for left, right in zip(shapes.leaves(actual), shapes.leaves(expected), strict=True):
        if left is not None:
            left, right = (each.astype(types.from_dtype(each.dtype).compute) for each in (left, right))
            np.testing.assert_array_equal(left, right)
            if left.dtype.kind == "f":
                np.testing.assert_array_equal(np.signbit(left)[left == 0], np.signbit(right)[right == 0])


def assert_passes(module, **options):
    report = xla_runner.check(module, **options)
    assert report.verdict in ("match", "rounding"), (
        f"{report.reason} {[to_json(each) for each in report.outputs if each.verdict == report.verdict]}"
    )
    return report


def command(*words, program="xla-runner", **options):
    options.setdefault("text", True)
    return subprocess.run([SCRIPTS / program, *map(str, words)], capture_output=True, timeout=300, **options)


def reports(finished):
    return [json.loads(line) for line in finished.stdout.splitlines()]


ADD = hlo("x = f32[4] parameter(0)\n y = f32[4] parameter(1)\n sum = f32[4] add(x, y)")
ENDLESS = hlo(
    "n = s32[] parameter(0)\n spin = s32[] while(n), condition=always, body=step",
    "always { n = s32[] parameter(0)\n bits = s32[] popcnt(n)\n most = s32[] constant(40)\n"
    " go = pred[] compare(bits, most), direction=LT }",
    "step { n = s32[] parameter(0)\n m = s32[] multiply(n, n) }",
)
# The faulty platform gets this one wrong.
FUSED = hlo(
    "x = f32[4] parameter(0)\n y = f32[4] parameter(1)\n product = f32[4] multiply(x, y)\n rest = f32[4] subtract(product, x)"
)


def unary(opcode, dims="4"):
    return hlo(f"x = f32[{dims}] parameter(0)\n y = f32[{dims}] {opcode}(x)")


def write_files(**texts):
    """Keyword `a_hlo` writes a.hlo in the current folder."""
    for name, text in texts.items():
        Path(".".join(name.rsplit("_", 1))).write_text(text)


def write_record(path, *iterations):
    """Each iteration is (arguments, result, reference_result), of which the last ones may be left out."""
    with formats.recording(Path(path)) as keep:
        for arguments, *results in iterations:
            keep(Iteration([Literal.of(each) for each in arguments], *map(Literal.of, results)))
