"""What a back end that takes StableHLO is given: the user's own module, or HLO converted."""

import importlib.util
import re
import shlex

import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD, array, assert_passes, assert_same, evaluate, hlo
from xla_runner.checking import conversion
from xla_runner.checking.options import Options
from xla_runner.checking.trial import Trial
from xla_runner.errors import RunnerError
from xla_runner.hlo import editing, loading, round_trip
from xla_runner.proto.hlo_pb2 import CONVOLUTION_KIND_DGRAD

X = array([1, 2, 3, 4], "f32")
HAS_IREE = pytest.mark.skipif(not importlib.util.find_spec("iree"), reason="the iree extra is not installed")
TAKERS = ["cpu", pytest.param("iree", marks=HAS_IREE)]
SINE = "{name} {{ a = f32[4] parameter(0) s = f32[4] sine(a) }}"
COMPOSITE = 'is_composite=true, frontend_attributes={composite.name="my.op",composite.attributes={n = 1 : i32},composite.version="1"}'
PRODUCT = """func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %r = stablehlo.multiply %x, %y : tensor<4xf32>
  return %r : tensor<4xf32>
}"""
ONLY_IN_MHLO = f"""HloModule m\n{SINE.format(name="fused")}\nENTRY main {{
    x = f32[4] parameter(0) n = s32[4] parameter(1) c = f32[4] copy(x) f = f32[4] fusion(c), kind=kLoop, calls=fused
    e = f32[4] erf(f) h = f32[4] sinh(e) high = s32[4] mulhi(n, n)
    top = (f32[2], s32[2]) topk(x), k=2, largest=true low = (s32[2], s32[2]) topk(n), k=2, largest=false
    r = (f32[4], s32[4], (f32[2], s32[2]), (s32[2], s32[2])) tuple(h, high, top, low) }}"""


def with_source(text, source):
    return loading.load(text).replace(stablehlo=source.encode())


@pytest.mark.parametrize("platform", TAKERS)
def test_the_back_end_runs_the_stablehlo_and_not_our_reading_of_it(platform):
    assert_same(evaluate(with_source(ADD, PRODUCT), X, X, platform=platform), X * X)


def test_a_program_is_given_the_text_as_it_is_and_no_flag_that_dumps(here, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=dump --xla_cpu_enable_fast_math=false")
    script = 'cp "${1#*=}" given; echo "$XLA_FLAGS" > flags'
    with pytest.raises(RunnerError, match="wrote no results"):
        evaluate(with_source(ADD, PRODUCT), X, X, platform=f"exec:sh -c {shlex.quote(script)} runner")
    assert (here / "given").read_text() == PRODUCT
    assert (here / "flags").read_text() == "--xla_cpu_enable_fast_math=false\n"


def test_stablehlo_may_take_tuples_and_bounded_arrays():
    bounded = "tensor<?xf32, #stablehlo.bounds<4>>"
    nested = f"tuple<tuple<{bounded}>, tensor<i32>>"
    source = f"func.func @main(%p: {nested}) -> {nested} {{ return %p : {nested} }}"
    module = with_source(hlo("p = ((f32[<=4]), s32[]) parameter(0)"), source)
    assert_same(evaluate(module, ((X[:3],), 7), platform="cpu"), ((X[:3],), array(7, "s32")))


def test_another_compiler_gets_no_mhlo_and_the_same_meaning():
    module = loading.load(ONLY_IN_MHLO)
    text = round_trip.for_another_compiler(module)
    assert not re.search(rb'= "?mhlo\.|#mhlo', text)
    assert_passes(module.replace(stablehlo=text))


def test_an_op_that_only_mhlo_has_is_refused_by_name():
    module = hlo("x = f32[4] parameter(0) r = u32[4] parameter(1) y = s8[4] stochastic-convert(x, r)")
    with pytest.raises(RunnerError, match=r"nothing that stands for mhlo\.stochastic_convert"):
        round_trip.for_another_compiler(loading.load(module))


@pytest.mark.parametrize("platform", TAKERS)
def test_chlo_functions_compile_as_opcodes_and_as_custom_calls(platform):
    opcodes = ["sinh", "cosh", "asin", "acos", "asinh", "atanh"]
    steps = [f"r{at} = f32[4] {opcode}(x)" for at, opcode in enumerate(opcodes)]
    steps += ["r6 = f32[4] acosh(y)", 'r7 = f32[4] custom-call(y), custom_call_target="chlo.lgamma"']
    result = f"all = ({', '.join(['f32[4]'] * 8)}) tuple({', '.join(f'r{at}' for at in range(8))})"
    module = hlo(f"x = f32[4] parameter(0) y = f32[4] parameter(1) {' '.join(steps)} {result}")
    exact = [np.sinh, np.cosh, np.arcsin, np.arccos, np.arcsinh, np.arctanh]
    expected = [*(each(X / 5) for each in exact), np.arccosh(X), np.log([1, 1, 2, 6])]
    np.testing.assert_allclose(evaluate(module, X / 5, X, platform=platform), expected, rtol=1e-4, atol=1e-5)


def test_a_callee_named_main_is_not_the_entry():
    module = f"HloModule m\n{SINE.format(name='main')}\nENTRY e {{ p = f32[4] parameter(0) c = f32[4] call(p), to_apply=main n = f32[4] negate(c) }}"
    np.testing.assert_allclose(evaluate(module, X, platform="cpu"), -np.sin(X), rtol=1e-5)


@pytest.mark.parametrize("header", ["input_output_alias={ {1}: (0, {1}) }", "buffer_donor={ (0, {1}) }"])
def test_a_tuple_parameter_can_be_donated(header):
    body = """p = (s32[], f32[4]) parameter(0) n = s32[] get-tuple-element(p), index=0
        x = f32[4] get-tuple-element(p), index=1 y = f32[4] negate(x) r = (s32[], f32[4]) tuple(n, y)"""
    assert_same(evaluate(hlo(body, header=header), (3, X), platform="cpu"), (array(3, "s32"), -X))


def test_origins_do_not_stop_the_compiler():
    body = """p = f32[4] parameter(0), origin={{"p"}} t = (f32[4]) tuple(p), origin={({"p"})}
        b = (f32[4]) opt-barrier(t), origin={({"b" {0}})} g = f32[4] get-tuple-element(b), index=0"""
    assert_same(evaluate(hlo(body), X, platform="cpu"), X)


def test_a_composite_in_hlo_stays_one():
    module = f"HloModule m\n{SINE.format(name='f')}\nENTRY e {{ p = f32[4] parameter(0) c = f32[4] call(p), to_apply=f, {COMPOSITE} }}"
    assert b'stablehlo.composite "my.op"' in round_trip.for_another_compiler(loading.load(module))
    assert_passes(module)


def test_xla_s_own_conversion_can_be_had():
    assert round_trip.as_converted(with_source(ADD, PRODUCT)).find("multiply")


def test_a_module_for_a_gpu_is_called_so():
    product = (
        "f { a = f32[4,4] parameter(0) c = f32[4,4] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0} }"
    )
    fusion = 'fusion(a), kind=kCustom, calls=f, backend_config={"fusion_backend_config":{"kind":"__triton_gemm"}}'
    module = f"HloModule m\n{product}\nENTRY e {{ a = f32[4,4] parameter(0) g = f32[4,4] {fusion} }}"
    assert "the backend config of g is meant for a GPU" in xla_runner.check(module).reason


@pytest.mark.parametrize("name", ["undotted", "chlo.erf"])
def test_a_composite_means_its_decomposition_whatever_its_name(name):
    call = f"call(p), to_apply=f, {COMPOSITE.replace('my.op', name)}"
    assert_passes(f"HloModule m\n{SINE.format(name='f')}\nENTRY e {{ p = f32[4] parameter(0) c = f32[4] {call} }}")


def test_a_constant_tuple_compiles():
    got = evaluate(hlo("c = (f32[4], (s32[]), ()) constant(({1, 2, 3, 4}, (3), ()))"), platform="cpu")
    assert_same(got, (X, (array(3, "s32"),), ()))


def test_a_convolution_may_mix_integer_types():
    module = hlo(
        """x = s8[1,2,1] parameter(0) k = u8[2,1,1] parameter(1)
        r = s32[1,1,1] convolution(x, k), window={size=2}, dim_labels=b0f_0io->b0f"""
    )
    assert evaluate(module, [[[-100], [1]]], [[[200]], [[3]]], platform="cpu").item() == -19997


def test_a_kind_of_convolution_that_reverses_its_kernel_is_not_dropped():
    body = """x = f32[1,2,1] parameter(0) k = f32[2,1,1] parameter(1)
        r = f32[1,1,1] convolution(x, k), window={size=2}, dim_labels=b0f_0io->b0f"""
    proto = editing.copy_of(loading.load(hlo(body)))
    proto.computations[0].instructions[-1].conv_kind = CONVOLUTION_KIND_DGRAD
    assert evaluate(proto, [[[1], [2]]], [[[10]], [[1]]], platform="cpu").item() == 21


def test_constants_that_the_conversion_would_abort_on_are_kept_from_it():
    module = hlo("a = s32[2] constant({1, -2147483648}) b = s32[2] constant({0, -1}) r = s32[2] divide(a, b)")
    assert evaluate(module, platform="cpu").tolist() == [-1, -(2**31)]


def test_a_module_that_the_conversion_refuses_is_not_held_against_the_compiler():
    report = xla_runner.check(hlo("x = f32[4] parameter(0) y = bf16[4] parameter(1) r = f32[4] add(x, y)"))
    assert "conversion of the module to that and back failed before any of XLA's passes ran" in report.reason


def test_a_conversion_that_changes_the_meaning_is_named(monkeypatch):
    honest = round_trip.program
    monkeypatch.setattr(round_trip, "program", lambda module: honest(loading.load(ADD.replace("add(", "subtract("))))
    with Trial(loading.load(ADD), Options()) as trial:
        outcome = trial.run([[X, X]])
        assert outcome.verdict == "mismatch"
        assert "conversion of the module to StableHLO and back" in conversion.faults(trial, outcome)[0]
        monkeypatch.undo()
        assert conversion.faults(trial, outcome) == []
