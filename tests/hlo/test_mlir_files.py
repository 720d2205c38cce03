"""MLIR as exporters and test suites write it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_runner
from tests.helpers import array, assert_passes, assert_same, evaluate
from tests.hlo.mlir import main, typed
from xla_runner.errors import InputError
from xla_runner.hlo import loading
from xla_runner.hlo.reading import Reading

X = np.float32([1, 2, 3, 4])
SQUARE = "%y = stablehlo.multiply %x, %x : f32[4]"


def function(header, body=SQUARE):
    return typed(f"func.func {header}(%x: f32[4]) -> f32[4] {{\n{body}\nreturn %y : f32[4] }}\n")


def test_the_entry_is_the_one_public_function_and_others_do_not_stand_in_its_way():
    helper = function("private @helper")
    stray = function("private @stray", '%y = "tf.Mystery"(%x) : (f32[4]) -> f32[4]')
    dynamic = typed("func.func private @open(%x: f32[?]) -> f32[?] { return %x : f32[?] }")
    source = function("@forward", "%y = call @helper(%x) : (f32[4]) -> f32[4]") + helper + stray + dynamic
    assert_same(evaluate(source, X, platform="cpu"), X * X)
    with pytest.raises(InputError, match="choose with --function"):
        loading.load(source.replace("private @helper", "@helper"))


def test_other_dialects_attributes_are_annotations():
    body = "%y = stablehlo.multiply %x, %x {tf.device = #tf.place<3>, _class = [#tf.x]} : f32[4]"
    source = main("%x: f32[4] {tf.shape = #tf_type.shape<4>}", "f32[4]", body, header="tf.kind = !tf.resource")
    assert_same(evaluate(source, X, platform="cpu"), X * X)


@pytest.mark.parametrize(("kind", "element"), [("bf16", "bf16"), ("c64", "c64"), ("i1", "pred"), ("i32", "s32")])
def test_weights_in_resource_blobs(kind, element):
    weights = array([1, 0, 3], element)
    blob = f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{weights.tobytes().hex()}" }} }} #-}}'
    source = main("", f"{kind}[3]", f"%y = stablehlo.constant dense_resource<w> : {kind}[3]") + blob
    for platform in ("cpu", "interpreter"):
        assert_same(evaluate(source, platform=platform), weights)
    with pytest.raises(InputError, match="do not fit"):
        loading.load(source.replace("<3x", "<30x"))


def test_a_blob_that_was_left_out_is_an_elided_constant():
    body = "%w = stablehlo.constant dense_resource<__elided__> : f32[4]\n%y = stablehlo.multiply %x, %w : f32[4]"
    assert any("elided" in note for note in assert_passes(main("%x: f32[4]", "f32[4]", body)).notes)


def exported(function, *arguments, vjp_order=0, **options):
    return bytes(jax.export.export(jax.jit(function), **options)(*arguments).serialize(vjp_order))


def test_an_export_is_its_function_with_all_its_arguments():
    key = jax.random.key(0)
    source = exported(lambda x, unused, y: x * x * x - y, X, np.int8([1, 2]), X, vjp_order=1)
    for platform in ("cpu", "interpreter"):
        assert_same(evaluate(source, X, np.int8([0, 0]), 2 * X, platform=platform), X**3 - 2 * X)
    # A record of the module's text has only the arguments that it kept.
    assert_passes(source, inputs=[[X, X]])
    assert loading.load(exported(lambda key, x: x, key, X)).signature == "(u32[2], f32[4]) -> f32[4]"
    with pytest.raises(InputError, match="cut short"):
        loading.load(source[: len(source) // 2])


def test_an_export_for_several_platforms_runs_the_code_for_ours():
    def factor(x):
        chosen = jax.lax.platform_dependent(x, cpu=lambda x: x + 1, default=lambda x: x * 10)
        return chosen, jnp.linalg.cholesky(jnp.diag(x))

    source = exported(factor, X, platforms=["tpu", "cuda", "cpu"])
    assert_same(evaluate(source, X, platform="cpu")[0], X + 1)
    assert "its code for cpu" in assert_passes(source, inputs=[[X]]).notes[0]
    assert_same(evaluate(loading.load(source, Reading(platform="tpu")), X)[0], X * 10)


@pytest.fixture(scope="module")
def polymorphic():
    rows, pairs = jax.export.symbolic_args_specs((X[:, None] * X[:2], X), ("b, 2", "2*n"))

    def centre(x, y):
        return x - x.mean(0), y.reshape(-1, 2).sum(1), jax.lax.top_k(y, y.shape[0] // 2)[0]

    return jax.export.export(jax.jit(centre))(rows, pairs)


@pytest.mark.parametrize("form", ["envelope", "text"])
def test_symbolic_sizes_come_from_the_inputs_or_by_name(polymorphic, form):
    source = bytes(polymorphic.serialize()) if form == "envelope" else polymorphic.mlir_module()
    x = np.float32([[1, 10], [3, 30]])
    expected = (x - x.mean(0), np.float32([3, 7]), np.float32([4, 3]))
    assert_same(evaluate(source, x, X, dims={"b": 2, "n": 2}), expected)
    assert_passes(source, inputs=[[x, X]])
    for options, problem in [
        ({"dims": {"n": 3}}, "--dim b=SIZE"),
        ({"dims": {"b": 0, "n": 1}}, "Expected value >= 1"),
        ({"inputs": [[x, X]], "dims": {"b": 3}}, "takes [b, 2] with b=3"),
        ({"inputs": [[x, X[:3]]]}, "sizes [3], but the module takes [2*n]"),
    ]:
        assert problem in xla_runner.check(source, **options).reason


def test_a_dimension_without_a_name_is_called_by_its_place():
    source = main("%x: f32[2,?]", "f32[2,?]", "%y = stablehlo.negate %x : f32[2,?]")
    assert "--dim 0.1=SIZE" in xla_runner.check(source).reason
    assert loading.load(source, Reading(dims={"0.1": 5})).signature == "(f32[2,5]) -> f32[2,5]"
