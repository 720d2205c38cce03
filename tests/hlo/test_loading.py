import gzip
import os
from pathlib import Path

import jax
import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD, array, assert_passes, assert_same, command, evaluate, hlo, reports, unary
from xla_runner.errors import CrashError, InputError
from xla_runner.hlo import finding, loading, saving
from xla_runner.hlo.fingerprint import fingerprint
from xla_runner.worker import client

PROGRAM = """
import jax, jax.numpy as jnp, numpy as np
function = jax.jit(lambda x, keep, small: (jnp.where(keep, jnp.tanh(x @ x.T), 0) + np.arange(12.0), small.astype(int)))
arguments = np.linspace(-1, 1, 36, dtype="f4").reshape(12, 3), np.arange(12) % 3 == 0, np.array([-3, 2, -1], jnp.int4)
"""


@pytest.fixture(scope="module")
def program():
    exec(PROGRAM, namespace := {})
    return namespace["function"], namespace["arguments"]


def test_each_way_of_saving_a_jax_program(program):
    function, arguments = program
    lowered, exported = function.lower(*arguments), jax.export.export(function)(*arguments)
    compiled = lowered.compile()
    saved = [
        lowered.as_text(debug_info=True),
        lowered.compiler_ir("hlo").as_hlo_text(True),
        lowered.compiler_ir("hlo").as_serialized_hlo_module_proto(),
        exported.mlir_module(),
        exported.mlir_module_serialized,
        bytes(exported.serialize()),
        compiled.runtime_executable().hlo_modules()[0].as_serialized_hlo_module_proto(),
    ]
    for source in saved:
        assert_passes(source)
        np.testing.assert_allclose(evaluate(source, *arguments)[0], function(*arguments)[0], rtol=1e-5)
    assert_passes(compiled.as_text())


@pytest.mark.parametrize(
    ("flags", "best", "replays"),
    [
        ("", "module.mlir", False),
        ("--xla_dump_hlo_as_proto --xla_dump_compress_protos", "module.mlir", False),
        ("--xla_dump_hlo_snapshots", ".snapshot.", True),
        ("--xla_dump_hlo_unoptimized_snapshots", "unoptimized_snapshot.pb", False),
        ("--xla_dump_hlo_unoptimized_snapshots --xla_dump_hlo_as_proto", "unoptimized_snapshot.pb", False),
        ("--xla_dump_hlo_unoptimized_snapshots --xla_dump_hlo_as_text", "unoptimized_snapshot.txt", False),
    ],
)
def test_a_dump_folder_checks_each_module_once(tmp_path, program, flags, best, replays):
    environment = {**os.environ, "XLA_FLAGS": f"--xla_dump_to={tmp_path} {flags}"}
    assert (
        command(
            "-c", PROGRAM + "jax.block_until_ready(function(*arguments))", program="python", env=environment
        ).returncode
        == 0
    )
    [path] = finding.expand([tmp_path])
    assert best in path.name
    assert_passes(path)
    if "snapshot" in best:
        assert_same(tuple(each.value for each in loading.load(path).literals.arguments), program[1])
    assert (xla_runner.replay(path).verdict == "match") == replays


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: "".join(
            f"I0102 16:15:47.908965    5102 dump.cc:31] {line}\n" for line in ["the module:", *text.splitlines()]
        ).encode(),
        lambda text: "".join(
            f"2026-01-02 16:15:47.9: I xla/dump.cc:31] {line}\n" for line in text.splitlines()
        ).encode(),
        lambda text: gzip.compress(f"// RUN: nothing\n\n{text}// -----\n".encode()),
    ],
    ids=["windows", "glog", "tensorflow log", "gzip with comments"],
)
def test_text_as_users_have_it(here, resave):
    Path("module").write_bytes(resave(ADD))
    assert fingerprint(loading.load(Path("module"))) == fingerprint(loading.load(ADD))


def test_several_modules_in_one_stream_keep_their_line_numbers():
    finished = command("run", "-", "--json", input=f"{ADD}// -----\n{unary('nonsense')}// -----\n{unary('sine')}")
    assert [(each["module"], each["verdict"]) for each in reports(finished)] == [
        ("-#1", "match"),
        ("-#2", "error"),
        ("-#3", "match"),
    ]
    assert "line 11" in finished.stderr


MLIR = """func.func @twice(%x: tensor<2xf32>) -> tensor<2xf32> { %y = mhlo.add %x, %x : tensor<2xf32>  return %y : tensor<2xf32> }
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = call @twice(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %z = chlo.square %y : tensor<2xf32> -> tensor<2xf32>
  return %z : tensor<2xf32> }"""


def test_a_function_can_be_chosen():
    x = array([1, 2], "f32")
    assert_same(evaluate(MLIR, x), 4 * x * x)
    assert_same(evaluate(MLIR, x, function="twice"), 2 * x)
    assert_same(evaluate(saving.hlo_text(loading.load(MLIR)), x, function="twice"), 2 * x)
    with pytest.raises(xla_runner.RunnerError, match="twice, main"):
        evaluate(MLIR, x, function="thrice")


@pytest.mark.parametrize("name", ["m.hlo", "m.mlir", "m.pb", "m.pbtxt", "m.json"])
@pytest.mark.parametrize("kind", saving.MESSAGES)
def test_every_module_format_loads_again_with_its_device_count(name, kind):
    module = loading.load(ADD.replace("HloModule test", "HloModule test, replica_count=2"))
    again = loading.load(saving.contents(module, Path(name), kind))
    assert (again.signature, again.replicas, again.find("add") != []) == (module.signature, 2, True)


@pytest.mark.parametrize("field", ["comparison_type", "comparison_order"])
@pytest.mark.parametrize("platform", ["cpu", "interpreter"])
def test_either_releases_spelling_of_total_order_means_the_same(field, platform):
    proto = loading.load(
        hlo("a = f32[] parameter(0) b = f32[] parameter(1) r = pred[] compare(a, b), direction=LT, type=TOTALORDER")
    ).proto
    proto.computations[0].instructions[-1].ClearField(field)
    assert evaluate(proto, -0.0, 0.0, platform=platform)


BAD_SHAPES = hlo("x = f32[3] parameter(0)\n y = f32[4] parameter(1)\n sum = f32[4] add(x, y)")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "holds no module"),
        (ADD.replace("add(", "add(=").encode(), "line 5, column"),
        (BAD_SHAPES.encode(), r"incompatible shapes: f32\[3\] and f32\[4\]"),
        (ADD.encode("utf-16"), "UTF-16"),
        (b"// caf\xe9\n" + ADD.encode(), "line 1 is not UTF-8"),
        (MLIR.replace("mhlo.add", "mhlo.addd").encode(), "line 1, column"),
        (b"\x0a\x03\x01\x02", "not a module"),
    ],
)
def test_bad_modules_get_one_message_with_file_and_cause(here, content, problem):
    Path("bad").write_bytes(content)
    with pytest.raises(InputError, match=f"^bad: .*{problem}"):
        loading.load(Path("bad"))


def test_if_the_verifier_crashes_the_reference_still_checks_shapes(monkeypatch):
    wait = client.Reply.wait

    def crashing(reply):
        if "verifying" in reply.activity:
            raise CrashError("XLA crashed while verifying the module")
        return wait(reply)

    monkeypatch.setattr(client.Reply, "wait", crashing)
    assert "only the reference" in assert_passes(ADD).notes[0]
    for text in (BAD_SHAPES, ADD.replace("sum = f32[4]", "sum = f32[5]")):
        report = xla_runner.check(text, reference_platform="none")
        assert (report.verdict, "sum" in report.reason) == ("error", True)


def test_the_report_says_what_the_round_trip_drops():
    assert "layouts" in assert_passes(hlo("x = f32[2,3]{0,1} parameter(0) y = f32[2,3]{0,1} negate(x)")).notes[0]


def test_a_fingerprint_ignores_names_and_metadata_only():
    same = (
        ADD.replace("sum", "total")
        .replace("add(x, y)", 'add(x, y), metadata={op_name="plus"}')
        .replace("test", "other")
    )
    others = [ADD.replace("add(x, y)", "add(y, x)"), ADD.replace("add(", "multiply("), ADD.replace("f32", "f16")]
    prints = [fingerprint(loading.load(each)) for each in (same, ADD, *others)]
    assert prints[0] == prints[1] and len(set(prints)) == 4
