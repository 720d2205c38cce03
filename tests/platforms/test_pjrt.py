"""The PJRT C API, on the CPU plugin; and compiling with no GPU, where the CUDA plugin is installed."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD, ENDLESS, array, assert_passes, assert_same, evaluate, hlo
from xla_runner.errors import InputError, RunnerError, TimeLimitError
from xla_runner.hlo import editing, loading
from xla_runner.literals.types import ARRAY_TYPES
from xla_runner.platforms import dumping
from xla_runner.platforms.base import Settings
from xla_runner.proto.hlo_pb2 import CONVOLUTION_KIND_DGRAD

X = array([1, 2, 3, 4], "f32")
MATRIX = array([[1, 2, 3], [4, 5, 6]], "s32")
SUM = "sum { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }"


@pytest.fixture
def plugin():
    package = pytest.importorskip("xla_plugins.xla_cpu_pjrt", reason="xla-cpu-pjrt is not installed")
    return f"pjrt:{Path(package.__file__).with_name('xla_cpu_pjrt.so')}"


def test_a_plugin_is_a_platform(plugin):
    function = xla_runner.compile(ADD, plugin)
    assert function.device == "cpu:0"
    assert_same(function.run(X, X), X + X)


def test_every_element_type_goes_there_and_back(plugin):
    elements = [each for each in ARRAY_TYPES if each.name not in ("s1", "u1", "f6e3m2fn", "f6e2m3fn", "f8e5m3fnu")]
    body = " ".join(
        f"p{at} = {each}[2,3] parameter({at}) r{at} = {each}[2,3] reverse(p{at}), dimensions={{1}}"
        for at, each in enumerate(elements)
    )
    result = ", ".join(f"{each}[2,3]" for each in elements)
    module = hlo(f"{body} all = ({result}) tuple({', '.join(f'r{at}' for at in range(len(elements)))})")
    values = [(np.array([[1, 0, -1], [-2, 1, 0]]) * 1.0).astype(each.compute).astype(each.dtype) for each in elements]
    assert_same(evaluate(module, *values, platform=plugin), tuple(each[:, ::-1] for each in values))


def test_tuples_tokens_empty_and_dynamic_arrays(plugin):
    module = hlo(
        """t = token[] parameter(0) p = (f32[<=4], (s32[])) parameter(1) none = f32[0,2] parameter(2)
        x = f32[<=4] get-tuple-element(p), index=0 inner = (s32[]) get-tuple-element(p), index=1
        y = f32[<=4] negate(x) r = ((s32[]), token[], f32[<=4], f32[0,2]) tuple(inner, t, y, none)"""
    )
    empty = np.zeros((0, 2), np.float32)
    got = evaluate(module, None, (X[:2], (7,)), empty, platform=plugin)
    assert_same(got, ((array(7, "s32"),), None, -X[:2], empty))


def test_layouts_reach_the_compiler(plugin, tmp_path):
    module = hlo("x = s32[2,3]{0,1} parameter(0) y = s32[2,3]{0,1} reverse(x), dimensions={0}")
    function = xla_runner.compile(module, plugin, xla_flags={"xla_dump_to": tmp_path})
    assert_same(function.run(MATRIX), MATRIX[::-1])
    [dump] = tmp_path.glob("*after_optimizations.txt")
    assert "{(s32[2,3]{0,1})->s32[2,3]{0,1}}" in dump.read_text()
    assert not function.executable.notes


def test_an_optimised_module_skips_the_passes(plugin):
    module = hlo(
        """p = (s32[2,3]{0,1}) parameter(0) x = s32[2,3]{0,1} get-tuple-element(p), index=0
        y = s32[3,2]{1,0} bitcast(x) c = s32[3,2]{0,1} copy(y) r = (s32[3,2]{0,1}) tuple(c)""",
        header="is_scheduled=true",
    )
    assert_same(evaluate(module, (MATRIX,), platform=plugin), (MATRIX.T,))


def test_a_donated_argument_is_left_alone(plugin):
    module = hlo(
        "p = (f32[4], f32[4]) parameter(0) x = f32[4] get-tuple-element(p), index=1 y = f32[4] negate(x)",
        header="input_output_alias={ {}: (0, {1}, must-alias) }",
    )
    function, given = xla_runner.compile(module, plugin), X.copy()
    for _ in range(2):
        assert_same(function.run((X, given)), -X)
    assert_same(given, X)


def test_each_device_has_its_own_arguments(plugin):
    module = hlo(
        """x = u32[] parameter(0) replica = u32[] replica-id() partition = u32[] partition-id()
        r = (u32[], u32[], u32[]) tuple(x, replica, partition)""",
        header="replica_count=2, num_partitions=3",
    )
    results = xla_runner.compile(module, plugin).run_on_devices([[device] for device in range(6)])
    assert [[int(leaf) for leaf in each] for each in results] == [[at, at // 3, at % 3] for at in range(6)]


@pytest.mark.parametrize("signature", ["plain", "tupled"])
def test_a_sharded_program_takes_and_gives_whole_arrays(plugin, signature, tmp_path):
    source = {
        "plain": "x = f32[5,4] parameter(0), sharding={devices=[2,1]<=[2]}",
        "tupled": "p = (f32[5,4]) parameter(0), sharding={{devices=[2,1]<=[2]}} x = f32[5,4] get-tuple-element(p), index=0",
    }
    module = f"""HloModule m, num_partitions=2\n{SUM}\nENTRY main {{ {source[signature]} zero = f32[] constant(0)
        s = f32[4] reduce(x, zero), dimensions={{0}}, to_apply=sum
        r = (f32[5,4], f32[4]) tuple(x, s), sharding={{{{devices=[1,2]<=[2]}}, {{replicated}}}} }}"""
    assert_passes(module, platform=plugin, xla_flags={"xla_dump_to": tmp_path})
    [dump] = tmp_path.glob("*after_optimizations.txt")
    assert "(f32[3,4]{1,0})->(f32[5,2]{1,0}, f32[4]{0})" in dump.read_text()


def test_stablehlo_goes_as_stablehlo(plugin):
    text = """func.func @main(%p: tuple<tensor<4xf32>>) -> tensor<4xf32> {
      %x = stablehlo.get_tuple_element %p[0] : (tuple<tensor<4xf32>>) -> tensor<4xf32>
      %y = chlo.square %x : tensor<4xf32> -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    other = loading.load(hlo("p = (f32[4]) parameter(0) x = f32[4] get-tuple-element(p), index=0"))
    assert_same(evaluate(other.replace(stablehlo=text.encode()), (X,), platform=plugin), X * X)


def test_flags_are_those_of_the_plugin(plugin):
    module = hlo("x = bf16[] parameter(0) s = bf16[] multiply(x, x) r = f32[] convert(s)")
    results = [
        float(evaluate(module, 1 + 2**-7, platform=plugin, xla_flags={"xla_allow_excess_precision": allowed}))
        for allowed in (1, 0)
    ]
    assert results == [(1 + 2**-7) ** 2, 1 + 2**-6]
    with pytest.raises(InputError, match="did you mean xla_dump_to"):
        xla_runner.compile(ADD, plugin, xla_flags={"xla_dumpto": "x"})


def test_a_maximum_keeps_nan_as_it_does_under_jax(plugin):
    nans = np.full(4, np.nan, np.float32)
    function = xla_runner.compile(ADD.replace("add(", "maximum("), plugin)
    assert np.isnan([function.run(X, nans), function.run(nans, X)]).all()


def test_a_plan_shows_the_optimised_module(plugin):
    plan = xla_runner.compile(ADD, plugin).plan()
    assert plan.model.memory.argument_bytes == 32
    assert plan.model.flops == 4


def test_a_hang_ends_at_the_timeout(plugin):
    with pytest.raises(TimeLimitError, match="spin"):
        evaluate(ENDLESS, 3, platform=plugin, timeout=0.3)


def test_a_file_that_is_no_plugin_is_named(tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    with pytest.raises(RunnerError, match="cannot be loaded"):
        xla_runner.compile(ADD, f"pjrt:{tmp_path / 'text.so'}")
    with pytest.raises(RunnerError, match="does not export GetPjrtApi"):
        xla_runner.compile(ADD, f"pjrt:{np._core._multiarray_umath.__file__}")


def test_passes_are_dumped_on_jaxlib_and_on_a_plugin(plugin, tmp_path):
    for number, platform in enumerate(("cpu", plugin)):
        dumping.dump_passes(loading.load(ADD), platform, Settings(), tmp_path / str(number))
        assert list((tmp_path / str(number)).glob("*.after_*.before_*.hlo.pb"))


@pytest.mark.parametrize(
    ("platform", "target", "problem"),
    [
        ("interpreter", None, "does not dump"),
        ("cpu", "h100", "goes with platform gpu"),
        ("gpu", "h1000", "not one of a100, h100, b200"),
        ("gpu", __file__.replace("test_pjrt", "test_platforms"), "not a GPU's target config"),
    ],
)
def test_what_cannot_be_dumped_is_refused(platform, target, problem, tmp_path):
    with pytest.raises(InputError, match=problem):
        dumping.dump_passes(loading.load(ADD), platform, Settings(), tmp_path, target)


@pytest.mark.skipif(not importlib.util.find_spec("jax_plugins"), reason="the CUDA plugin is not installed")
@pytest.mark.parametrize(("target", "architecture"), [("a100", "sm_8.0"), ("h100", "sm_9.0"), ("b200", "sm_10.0")])
def test_a_gpu_is_compiled_for_with_none_at_hand(target, architecture, tmp_path):
    module = loading.load(
        hlo(
            "x = f32[256,256] parameter(0) y = f32[256,256] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        )
    )
    settings = Settings({"xla_gpu_enable_triton_gemm": "0", "xla_dump_hlo_as_text": "1"})
    dumping.dump_passes(module, "gpu", settings, tmp_path, target)
    [optimised] = tmp_path.glob("*after_optimizations.txt")
    assert "__cublas" in optimised.read_text()
    assert architecture in optimised.name
    assert list(tmp_path.glob("*.after_layout-assignment.*.hlo.pb"))


def test_a_field_that_the_plugin_would_drop_is_refused(plugin):
    body = """x = f32[1,2,1] parameter(0) k = f32[2,1,1] parameter(1)
        r = f32[1,1,1] convolution(x, k), window={size=2}, dim_labels=b0f_0io->b0f"""
    proto = editing.copy_of(loading.load(hlo(body)))
    proto.computations[0].instructions[-1].conv_kind = CONVOLUTION_KIND_DGRAD
    with pytest.raises(RunnerError, match="r: this platform's XLA is too old to know its conv_kind"):
        xla_runner.compile(proto, plugin)


def test_a_type_that_is_newer_than_the_plugin_is_named(plugin):
    with pytest.raises(RunnerError, match="too old to know the element type f6e2m3fn"):
        xla_runner.compile(hlo("x = f6e2m3fn[2] parameter(0)"), plugin)


def test_a_module_with_a_tpu_s_tiles_runs_elsewhere_without_them(plugin):
    module = hlo("x = s32[2,3]{0,1:T(8,128)} parameter(0) y = s32[2,3]{1,0:T(8,128)} negate(x)")
    function = xla_runner.compile(module, plugin)
    assert_same(function.run(MATRIX), -MATRIX)
    assert "without their tiles" in function.executable.notes[0]
