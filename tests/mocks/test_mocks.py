import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xla_runner
from tests.helpers import ADD, SCRIPTS, array, command, evaluate, reports
from xla_runner.errors import InputError
from xla_runner.hlo import loading, saving
from xla_runner.inputs.generator import Generator
from xla_runner.literals import shapes
from xla_runner.mocks import advising

TYPES = [
    "float",
    "double",
    "int8_t",
    "uint8_t",
    "int16_t",
    "uint16_t",
    "int32_t",
    "uint32_t",
    "int64_t",
    "uint64_t",
    "pred",
    "bf16",
    "f16",
    "c64",
    "s4",
    "f8e4m3fn",
]
names = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6) | st.sampled_from(
    ["f32", "ROOT", "main", "add", "a.b", "a_b"]
)
spec = st.fixed_dictionaries(
    {
        "name": names,
        "port": st.just(0),
        "type": st.sampled_from(TYPES),
        "shape": st.lists(st.integers(0, 3), max_size=3),
    }
)


def specs(least):
    return st.lists(spec, min_size=least, max_size=3, unique_by=lambda each: each["name"])


@given(specs(0), specs(1), st.none() | st.just(1))
def test_any_signature_gives_a_module_that_passes(inputs, outputs, constant):
    module = loading.load(saving.hlo_text(xla_runner.mock({"inputs": inputs, "outputs": outputs}, constant=constant)))
    assert [list(each.dims) for each in shapes.leaves((module.parameter_shapes, module.result_shape))] == [
        each["shape"] for each in inputs + outputs
    ]
    assert [
        each.metadata.op_name
        for each in sorted(module.entry.instructions, key=lambda each: each.parameter_number)
        if each.opcode == "parameter"
    ] == [each["name"] for each in inputs]
    assert xla_runner.check(module, edge_cases=True, abs_error_bound=0).verdict == "match"


def test_miswired_inputs_show():
    module = xla_runner.mock("(a: f32[3], b: f32[3], c: s64[]) -> (y: s32[4])")
    a, b, c = Generator(module).arguments(0)[0]
    variants = [(a, b, c), (b, a, c), (a[::-1], b, c), (a, b, c + (1 << 40)), (a, np.nextafter(b, 9), c)]
    assert len({evaluate(module, *each).tobytes() for each in variants}) == len(variants)


def test_what_is_written(here):
    Path("add.hlo").write_text(ADD)
    assert command("mock", "add.hlo", "--output=m", "--constant=2.5").returncode == 0
    assert json.loads(Path("m/input_spec.json").read_text())[1] == {
        "name": "y",
        "port": 0,
        "type": "float",
        "shape": [4],
    }
    tensor = {"name": "StatefulPartitionedCall", "port": 0, "type": "float", "shape": [4]}
    assert json.loads(Path("m/output_spec.json").read_text()) == [{"logging_name": "output", "tensor_spec": tensor}]
    assert evaluate(Path("m/module.hlo"), *[np.zeros(4, np.float32)] * 2).tolist() == [2.5] * 4
    assert command("golden", "check", "m").returncode == 0
    assert command("mock", "m/input_spec.json", "--output-spec=m/output_spec.json", "--output=m").returncode == 0
    Path("m/module.hlo").write_text(ADD)
    assert "--force" in command("mock", "add.hlo", "--output=m").stderr


@pytest.mark.parametrize(
    ("signature", "problem"),
    [
        ("(x: f33[2]) -> f32[]", "not a shape"),
        ("(x: f32[2])", "no ->"),
        ("(x: f32[2], x: f32[2]) -> f32[]", "used twice"),
        ("(x: f32[<=2]) -> f32[]", "fixed size"),
        ('[{"name": "x", "type": "float", "shape": [1]}]', "no output"),
        ('{"outputs": [{"name": "x", "type": "half", "shape": [1]}]}', "half"),
        ('{"outputs": [{"name": "x", "type": "float", "shape": [-1]}]}', "whole numbers"),
        ('{"outputs": [}', "not valid JSON"),
    ],
)
def test_a_bad_signature_gets_a_clear_error(signature, problem):
    with pytest.raises(InputError, match=problem):
        xla_runner.mock(signature)


def test_the_eviction_preset_picks_the_first_candidate():
    mask = np.zeros(37, np.int64)
    mask[[5, 9]] = 1
    assert evaluate(xla_runner.mock(preset="llvm-regalloc-evict"), mask) == 5


IR = """
define i32 @leaf(i32 %x) { %y = mul i32 %x, %x
  ret i32 %y }
define i32 @middle(i32 %x) { %y = call i32 @leaf(i32 %x)
  ret i32 %y }
define i32 @top(i32 %x) { %y = call i32 @middle(i32 %x)
  %z = call i32 @leaf(i32 %y)
  ret i32 %z }
"""


@pytest.mark.skipif(not shutil.which("opt-19"), reason="LLVM's opt-19 (Debian package llvm-19) is not installed")
@pytest.mark.parametrize(("decision", "calls"), [("always", 0), ("never", 3)])
def test_llvm_follows_the_advice_and_the_decisions_replay(here, decision, calls):
    assert command("mock", "--preset=llvm-inline-oz", f"--constant={decision}", "--output=m").returncode == 0
    for end in ("in", "out"):
        os.mkfifo(f"pipe.{end}")
    with subprocess.Popen(
        [SCRIPTS / "xla-runner", "advise", "m/module.hlo", "--channel=pipe", "--record=d.pb"],
        stdout=subprocess.PIPE,
        text=True,
    ) as advisor:
        flags = [
            "-passes=scc-oz-module-inliner",
            "-enable-ml-inliner=release",
            "-inliner-interactive-channel-base=pipe",
            "-S",
        ]
        optimised = subprocess.run(
            ["opt-19", *flags], input=IR, capture_output=True, text=True, timeout=30, check=True
        ).stdout
        assert advisor.communicate()[0] == "3 decisions\n"
    assert optimised.count("call i32") == calls
    [report] = reports(command("replay", "m/module.hlo", "d.pb", "--json"))
    assert (report["verdict"], report["iterations"]) == ("match", 3)


def test_features_bind_by_name():
    function = xla_runner.compile(ADD.replace("f32[4]", "s32[1]").replace("add(", "subtract("), "interpreter")
    header = {
        "features": [{"name": each, "type": "int64_t", "shape": [1]} for each in "yzx"],
        "advice": {"name": "a", "type": "int64_t", "shape": [1]},
    }
    observation = b'\n{"context": "f"}\n{"observation": 0}\n' + array([10, 0, 3], "s64").tobytes() + b"\n"
    replies = io.BytesIO()
    assert advising.serve(function, io.BytesIO(json.dumps(header).encode() + observation), replies, None) == 1
    assert replies.getvalue() == array([-7], "s64").tobytes()
    with pytest.raises(InputError, match="no feature for parameter x"):
        advising.serve(
            function, io.BytesIO(json.dumps(header).replace('"x"', '"w"').encode() + observation), replies, None
        )
