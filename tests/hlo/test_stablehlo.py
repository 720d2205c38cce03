"""What the ops of StableHLO, CHLO and MHLO mean, with no help from XLA's conversion."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir.dialects import chlo, sdy, stablehlo
from scipy import special

import xla_runner
from tests.helpers import ROOT, array, assert_passes, assert_same, evaluate
from tests.hlo.mlir import main
from xla_runner.errors import InputError
from xla_runner.hlo import loading, round_trip, saving, verification
from xla_runner.hlo.fingerprint import fingerprint, has_fingerprint
from xla_runner.hlo.module import parameters, source_line
from xla_runner.hlo.reading import Reading
from xla_runner.stablehlo import configs, translation, walking  # noqa: F401 (fills the table of rules)
from xla_runner.worker import client

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
ADDER = "^bb0(%a: {0}[], %b: {0}[]):\n %c = stablehlo.add %a, %b : {0}[]\n stablehlo.return %c : {0}[]"


def integers(*values):
    return np.array(values, np.int32)


# Each has the result's type, a body that takes %x, and the answer for X.
MEANINGS = {
    "transposing broadcast": (
        "f32[3,4,2]",
        "%y = stablehlo.broadcast_in_dim %x, dims = [2, 0] : (f32[2,3]) -> f32[3,4,2]",
        np.broadcast_to(X.T[:, None], (3, 4, 2)),
    ),
    "growing broadcast": (
        "f32[2,3]",
        "%r = stablehlo.slice %x [0:2, 1:2] : (f32[2,3]) -> f32[2,1]\n%y = stablehlo.broadcast_in_dim %r, dims = [0, 1] : (f32[2,1]) -> f32[2,3]",
        np.broadcast_to(X[:, 1:2], (2, 3)),
    ),
    "scalar clamp": (
        "f32[2,3]",
        "%l = stablehlo.constant dense<-1.0> : f32[]\n%h = stablehlo.constant dense<2.0> : f32[]\n%y = stablehlo.clamp %l, %x, %h : (f32[], f32[2,3], f32[]) -> f32[2,3]",
        X.clip(-1, 2),
    ),
    "promoting reducer": (
        "i32[]",
        "%n = stablehlo.constant dense<100> : i8[2,3]\n%z = stablehlo.constant dense<0> : i8[]\n"
        f'%y = "stablehlo.reduce"(%n, %z) ({{{ADDER.format("i32")}}}) {{dimensions = array<i64: 0, 1>}} : (i8[2,3], i8[]) -> i32[]',
        np.array(600, np.int32),
    ),
    "reducer with a constant from outside": (
        "f32[2]",
        '%z = stablehlo.constant dense<-9.0> : f32[]\n%k = stablehlo.constant dense<1.0> : f32[]\n%y = "stablehlo.reduce"(%x, %z) ({^bb0(%a: f32[], %b: f32[]):\n'
        "%c = stablehlo.maximum %a, %b : f32[]\n%d = stablehlo.minimum %c, %k : f32[]\nstablehlo.return %d : f32[]}) {dimensions = array<i64: 1>} : (f32[2,3], f32[]) -> f32[2]",
        np.float32([0, 1]),
    ),
    "nested regions with values from outside": (
        "f32[2,3]",
        "%z = stablehlo.constant dense<0> : i32[]\n%one = stablehlo.constant dense<1> : i32[]\n%n = stablehlo.constant dense<3> : i32[]\n%w = stablehlo.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : f32[2,3]\n"
        "%i, %y = stablehlo.while(%j = %z, %s = %x) : i32[], f32[2,3] cond {\n%p = stablehlo.compare LT, %j, %n : (i32[], i32[]) -> i1[]\nstablehlo.return %p : i1[] } do {\n"
        '%t = "stablehlo.case"(%j) ({%u = stablehlo.add %s, %x : f32[2,3]\nstablehlo.return %u : f32[2,3]}, {%u = stablehlo.multiply %s, %w : f32[2,3]\nstablehlo.return %u : f32[2,3]}) : (i32[]) -> f32[2,3]\n'
        "%k = stablehlo.add %j, %one : i32[]\nstablehlo.return %k, %t : i32[], f32[2,3] }",
        2 * X * (X + 3) ** 2,
    ),
    "einsum": (
        "f32[3,3]",
        '%y = "stablehlo.einsum"(%x, %x) {einsum_config = "ab,cd->db"} : (f32[2,3], f32[2,3]) -> f32[3,3]',
        np.einsum("ab,cd->db", X, X),
    ),
    "unary einsum": (
        "f32[3]",
        '%y = "stablehlo.unary_einsum"(%x) {einsum_config = "ab->b"} : (f32[2,3]) -> f32[3]',
        X.sum(0),
    ),
    "index select": (
        "f32[2,2]",
        '%i = stablehlo.constant dense<[[2, 0], [1, 1]]> : i32[2,2]\n%y = "stablehlo.torch_index_select"(%x, %i) {dim = 1 : i64, batch_dims = 1 : i64} : (f32[2,3], i32[2,2]) -> f32[2,2]',
        np.take_along_axis(X, np.array([[2, 0], [1, 1]]), 1),
    ),
    "slice by operands": (
        "f32[1,2]",
        "%s = stablehlo.constant dense<[1, 0]> : i32[2]\n%l = stablehlo.constant dense<[2, 3]> : i32[2]\n%t = stablehlo.constant dense<[1, 2]> : i32[2]\n"
        "%y = stablehlo.real_dynamic_slice %x, %s, %l, %t : (f32[2,3], i32[2], i32[2], i32[2]) -> f32[1,2]",
        X[1:, ::2],
    ),
    "broadcasting CHLO": (
        "f32[2,3]",
        "%v = stablehlo.constant dense<[10.0, 20.0]> : f32[2]\n%y = chlo.broadcast_subtract %v, %x {broadcast_dimensions = array<i64: 0>} : (f32[2], f32[2,3]) -> f32[2,3]",
        np.float32([[10], [20]]) - X,
    ),
    "constant like": (
        "f32[2,3]",
        '%y = "chlo.constant_like"(%x) {value = 2.5 : f32} : (f32[2,3]) -> f32[2,3]',
        np.full_like(X, 2.5),
    ),
    "MHLO": (
        "f32[3,2]",
        '%c = mhlo.copy %x : f32[2,3]\n%y = "mhlo.transpose"(%c) {permutation = dense<[1, 0]> : i64[2]} : (f32[2,3]) -> f32[3,2]',
        X.T,
    ),
    "true + true": (
        "i1[]",
        "%t = stablehlo.constant dense<true> : i1[]\n%y = stablehlo.add %t, %t : i1[]",
        np.array(True),
    ),
    "unsigned start": (
        "i32[1]",
        "%n = stablehlo.iota dim = 0 : i32[200]\n%s = stablehlo.constant dense<150> : ui8[]\n%y = stablehlo.dynamic_slice %n, %s, sizes = [1] : (i32[200], ui8[]) -> i32[1]",
        integers(150),
    ),
    "predicates as bits": (
        "ui8[]",
        "%p = stablehlo.constant dense<[true, false, true, true, false, false, false, false]> : i1[8]\n%y = stablehlo.bitcast_convert %p : (i1[8]) -> ui8[]",
        np.array(13, np.uint8),
    ),
}


@pytest.mark.parametrize("name", MEANINGS)
def test_an_op_means_what_its_specification_says(name):
    kind, body, expected = MEANINGS[name]
    module = loading.load(main("%x: f32[2,3]", kind, body))
    assert_same(evaluate(module, X), expected)
    # An edited module goes to XLA as HLO.
    verification.verify(module)


@pytest.mark.parametrize(
    ("kind", "written", "element", "values"),
    [
        ("bf16", "1.5, -0.0, 0x7F80", "bf16", [1.5, -0.0, np.inf]),
        ("f8E4M3FN", "0.875, -448.0, 0x7F", "f8e4m3fn", [0.875, -448, np.nan]),
        ("i4", "-8, 7, -1", "s4", [-8, 7, -1]),
        ("ui64", "18446744073709551615, 0, 1", "u64", [2**64 - 1, 0, 1]),
        ("i1", "true, false, true", "pred", [1, 0, 1]),
        ("c64", "(0.1, -2.0), (0x7F800000, 0.0), (3.0, 4.0)", "c64", [0.1 - 2j, np.inf, 3 + 4j]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 50], ids=["printed as numbers", "printed as bytes"])
def test_constants_keep_their_values(kind, written, element, values, repeats):
    shape = f"{kind}[{3 * repeats}]"
    source = main("", shape, f"%y = stablehlo.constant dense<[{', '.join([written] * repeats)}]> : {shape}")
    assert_same(evaluate(source), array(values * repeats, element))


ZETA = main("%s: f64[2], %q: f64[2]", "f64[2]", "%y = chlo.zeta %s, %q : f64[2], f64[2] -> f64[2]")


def test_the_references_path_asks_xla_for_nothing_but_the_parse(monkeypatch):
    submit, requests = client.Worker.submit, []

    def recorded(worker, request, *arguments, **named):
        requests.append((request, named.get("action")))
        return submit(worker, request, *arguments, **named)

    monkeypatch.setattr(client.Worker, "submit", recorded)
    got = evaluate(ZETA, np.full(2, 2.0), np.array([-9.5, 3.25]))
    np.testing.assert_allclose(got, special.zeta(2, [-9.5, 3.25]), rtol=1e-12)
    assert requests == [("mlir", "read")]
    # Nor does the worker's side of that request know a converter's name.
    converters = "mlir_module_to_xla_computation|hlo_to_stablehlo|xla_computation_to_mlir|chlo-legalize|canonicalize"
    sources = sorted(Path(client.__file__).parent.glob("mlir*.py"))
    assert len(sources) > 1 and not [path.name for path in sources if re.search(converters, path.read_text())]


def test_nothing_is_folded_or_expanded():
    body = "%c = stablehlo.constant dense<2.0> : f32[]\n%d = stablehlo.add %c, %c : f32[]\n%l = chlo.lgamma %d : f32[] -> f32[]\n%y = chlo.acos %l : f32[] -> f32[]"
    instructions = loading.load(main("", "f32[]", body)).instructions()
    assert [each.custom_call_target or each.opcode for each in instructions] == [
        "constant",
        "add",
        "chlo.lgamma",
        "acos",
    ]


def test_a_wrong_expansion_is_not_compared_with_itself():
    assert_passes(ZETA, inputs=[[np.full(2, 2.0), np.array([0.5, 3.25])]])
    result = evaluate(ZETA, np.full(2, 2.0), np.array([-9.5, -16.5]), platform="cpu")
    is_right = np.allclose(result, special.zeta(2, [-9.5, -16.5]))
    report = xla_runner.check(ZETA, inputs=[[np.full(2, 2.0), np.array([-9.5, -16.5])]])
    assert (report.verdict in ("match", "rounding")) == is_right


def test_an_export_holds_chlo_as_composites_which_mean_the_function():
    exported = jax.export.export(jax.jit(lambda x: (jax.lax.erf(x), jax.lax.top_k(x, 2))))(X)
    module = loading.load(exported.mlir_module_serialized)
    assert module.find("erf") and module.find("topk") and not module.find("sort")


def test_every_op_of_the_installed_dialects_is_read_or_listed_as_refused():
    views = [view for dialect in (stablehlo, chlo, sdy) for view in vars(dialect).values()]
    names = {view.OPERATION_NAME for view in views if hasattr(view, "OPERATION_NAME")}
    unread = {name for name in names - walking.RULES.keys() if not name.endswith((".return", ".mesh"))}
    manual = (ROOT / "docs" / "stablehlo.md").read_text()
    assert len(names) > 150 and [name for name in unread if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("%y = stablehlo.negate %x {rounding = 1} : f32[2]", "m.mlir:2: stablehlo.negate: its field rounding"),
        ('%y = "tf.Mystery"(%x) : (f32[2]) -> f32[2]', "m.mlir:2: tf.Mystery: this op is not supported"),
        ("%y = call @main(%x) : (f32[2]) -> f32[2]", "@main calls itself"),
        ("%y = call @declared(%x) : (f32[2]) -> f32[2]", "@declared is declared, but not defined"),
        ("%y = stablehlo.negate %z : f32[2]", "line 2, column"),
    ],
)
def test_what_we_do_not_know_is_refused_by_name(here, body, problem):
    Path("m.mlir").write_text(main("%x: f32[2]", "f32[2]", body, "func.func private @declared(f32[2]) -> f32[2]"))
    with pytest.raises(InputError, match=problem):
        loading.load(Path("m.mlir"))


def test_names_and_the_users_lines_survive():
    def loss(params, x):
        hidden = jnp.tanh(x @ params["w"])
        return {"loss": jnp.where(hidden > 0, hidden, 0).sum(), "hidden": hidden}

    module = loading.load(jax.jit(loss).lower({"w": X.T}, X).as_text(debug_info=True))
    assert [each.metadata.op_name for each in parameters(module.entry)] == ["params['w']", "x"]
    assert module.result_names == ("result['hidden']", "result['loss']")
    first = loss.__code__.co_firstlineno
    [tanh], [select] = module.find("tanh"), module.find("select")
    assert (tanh.metadata.op_name, source_line(module, tanh)) == ("jit(loss)/tanh", f"{__file__}:{first + 1}")
    # This one is inside a function of JAX's.
    assert source_line(module, select) == f"{__file__}:{first + 2}"


def test_the_back_ends_module_has_the_files_lines_and_the_given_counts(here):
    path = Path('a "b".mlir')
    path.write_text(main("%x: f32[2]", "f32[2]", "%y = stablehlo.negate %x : f32[2]"))
    again = loading.load(loading.load(path, Reading(replicas=2)).stablehlo)
    assert (source_line(again, again.find("negate")[0]), again.replicas) == (f"{path}:2", 2)


@pytest.mark.parametrize(
    "header", ['mhlo.num_replicas = "two"', "mhlo.num_partitions = -1", "mhlo.frontend_attributes = 3"]
)
def test_an_annotation_of_the_wrong_kind_is_an_error(header):
    with pytest.raises(InputError, match="not valid"):
        loading.load(main("%x: f32[2]", "f32[2]", "%y = stablehlo.negate %x : f32[2]", header=header))


def test_a_fingerprint_of_xlas_conversion_still_names_the_module():
    module = loading.load(ZETA)
    assert has_fingerprint(module, fingerprint(round_trip.as_converted(module)))
    assert not has_fingerprint(loading.load(ZETA.replace("%s, %q", "%q, %s")), fingerprint(module))


def test_the_back_end_gets_the_users_module():
    body = '%e = chlo.erf %x : f32[2] -> f32[2]\n%y = stablehlo.composite "my.twice" %e {decomposition = @twice} : (f32[2]) -> f32[2]'
    twice = "func.func private @NAME(%x: f32[2]) -> f32[2] {\n%y = mhlo.add %x, %x : f32[2]\nreturn %y : f32[2] }"
    source = main("%x: f32[2]", "f32[2]", body, twice.replace("NAME", "twice"), twice.replace("NAME", "unused"))
    given = saving.stablehlo_text(loading.load(source))
    assert all(word in given for word in ("chlo.erf", 'composite "my.twice"', "stablehlo.add"))
    assert "unused" not in given and "mhlo.add" not in given
    assert_passes(source)


def test_a_backend_config_is_read_by_mlirs_parser():
    config = rb'{axes = dense<[1, 2]> : tensor<2xi64>, floor = 0xFF800000 : f32, inner = {a = array<i32: 3>}, word = "a, b = \22"}'
    found = configs.attributes(config)
    assert found.pop("axes").tolist() == [1, 2]
    assert found == {"floor": -np.inf, "inner": {"a": [3]}, "word": 'a, b = "'}
    assert configs.attributes(b'{"json": "a=b"}') == {}


def quantised(dims, parameters):
    return f"tensor<{dims}x!quant.uniform<{parameters}>>"


def test_quantised_values_follow_their_definition():
    narrow, wide = quantised(4, "i8<-100:100>:f32, 0.25:3"), quantised(4, "i8<-100:100>:f32, 0.5:-2")
    body = (
        f"%q = stablehlo.uniform_quantize %x : (f32[4]) -> {narrow}\n%s = stablehlo.add %q, %q : ({narrow}, {narrow}) -> {wide}\n"
        f"%y0 = stablehlo.uniform_dequantize %q : ({narrow}) -> f32[4]\n%y1 = stablehlo.uniform_dequantize %s : ({wide}) -> f32[4]"
    )
    source, x = main("%x: f32[4]", "f32[4]; f32[4]", body), np.float32([0.3, -1.1, 40, -40])
    assert_same(evaluate(source, x), (np.float32([0.25, -1, 24.25, -25.75]), np.float32([0.5, -2, 48.5, -49])))


def test_weights_quantised_along_an_axis():
    weights = quantised("3x2", "i8:f32:1, {0.5, 2.0}")
    body = (
        f'%w = "stablehlo.constant"() {{value = dense<[[1, 2], [3, 4], [5, -6]]> : i8[3,2]}} : () -> {weights}\n'
        f"%y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (f32[2,3], {weights}) -> f32[2,2]"
    )
    source = main("%x: f32[2,3]", "f32[2,2]", body)
    assert_same(evaluate(source, X), X @ np.float32([[0.5, 4], [1.5, 8], [2.5, -12]]))
    assert_passes(source)


@pytest.mark.parametrize(("storage", "elements"), [("u8", "[1, -56]> : i8[2]"), ("ui8", "[1, 200]> : ui8[2]")])
def test_unsigned_storage_in_either_spelling(storage, elements):
    kind = quantised(2, f"{storage}:f32, 0.5:3")
    body = f'%c = "stablehlo.constant"() {{value = dense<{elements}}} : () -> {kind}\n%y = stablehlo.maximum %c, %x : {kind}'
    for platform in ("cpu", "interpreter"):
        assert_same(
            evaluate(main(f"%x: {kind}", kind, body), np.uint8([130, 7]), platform=platform), np.uint8([130, 200])
        )


def test_a_group_that_spans_partitions_is_in_the_specifications_order():
    body = (
        "%r = stablehlo.replica_id : ui32[]\n%v = stablehlo.reshape %r : (ui32[]) -> ui32[1]\n"
        '%y = "stablehlo.all_gather"(%v) {all_gather_dim = 0 : i64, replica_groups = dense<[[0, 1]]> : i64[1,2], channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>} : (ui32[1]) -> ui32[4]'
    )
    assert_same(evaluate(main("", "ui32[4]", body), replicas=2, partitions=2)[0], np.uint32([0, 1, 0, 1]))


def test_all_to_all_joins_along_another_axis_than_it_splits():
    body = '%y = "stablehlo.all_to_all"(%x) {split_dimension = 1 : i64, concat_dimension = 0 : i64, split_count = 2 : i64, replica_groups = dense<[[1, 0]]> : i64[1,2]} : (f32[3,4]) -> f32[6,2]'
    assert assert_passes(main("%x: f32[3,4]", "f32[6,2]", body)).verdict == "match"


def test_a_tuple_signature():
    pair = "tuple<f32[2,3], i32[]>"
    body = f"%y1 = stablehlo.get_tuple_element %p[0] : ({pair}) -> f32[2,3]\n%y0 = stablehlo.tuple %y1, %n : {pair}"
    source, one = main(f"%p: {pair}, %n: i32[]", f"{pair}; f32[2,3]", body), np.array(1, np.int32)
    for platform in ("cpu", "interpreter"):
        assert_same(evaluate(source, (X, 0 * one), one, platform=platform), ((X, one), X))


def test_the_versioned_dialect_as_text():
    kind = "!vhlo.tensor_v1<2x3x!vhlo.f32_v1>"
    source = f"""module {{ vhlo.func_v1 @main(%x: {kind}) -> ({kind}) {{
      %y = "vhlo.negate_v1"(%x) : ({kind}) -> {kind}
      "vhlo.return_v1"(%y) : ({kind}) -> ()
    }} {{arg_attrs = #vhlo.array_v1<[]>, res_attrs = #vhlo.array_v1<[]>, sym_visibility = #vhlo.string_v1<"">}} }}"""
    assert_same(evaluate(source, X), -X)
