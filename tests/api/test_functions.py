"""JAX functions through `check`, `blame` and `reduce`."""

import functools
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

import xla_runner
from tests.helpers import ADD, FUSED
from xla_runner.literals.formats import LiteralFile
from xla_runner.reports.as_json import plain

X = np.float32([1, 2, 3, 4])


def recorded(folder, function, *arguments, **options):
    """The report, and the arguments and the reference's result of its first iteration."""
    report = xla_runner.check(function, *arguments, record=folder / "r.pb", **options).assert_passes()
    iteration = LiteralFile(folder / "r.pb")[0]
    return report, [each.value for each in iteration.arguments], iteration.reference_result.value


def names(report):
    return [each.name for each in report.outputs]


def fused(x, y):
    """The faulty platform gets this wrong."""
    return {"total": x.sum(), "rest": x * y - x}


def test_pytrees_keys_and_scalars_keep_their_values_and_names(tmp_path):
    def step(params, unused, key, rate):
        return {"w": [params["w"] * rate], "key": jax.random.fold_in(key, 1), "note": "text"}

    key = jax.random.key(7)
    report, arguments, result = recorded(tmp_path, step, {"w": np.float64([1, 2])}, X, key, 0.5)
    assert (report.module, names(report)) == ("step", ["result['key']", "result['w'][0]"])
    assert [each.tolist() for each in arguments] == [[1, 2], [0, 7], 0.5]
    assert result[0].tolist() == jax.random.key_data(jax.random.fold_in(key, 1)).tolist()
    assert (result[1].dtype, result[1].tolist()) == (np.float32, [0.5, 1])


def test_a_function_that_needs_its_numbers_gets_them_as_constants(tmp_path):
    report, arguments, result = recorded(tmp_path, lambda x, count, how: getattr(jnp, how)(x[:count]), X, 3, "sum")
    assert (len(arguments), result) == (1, 6)
    assert "constants" in report.notes[0]


def test_a_jit_keeps_its_static_arguments_and_donation_spares_the_caller(tmp_path):
    scaled = jax.jit(lambda x, count, shift: x[:count] + shift, static_argnames="count", donate_argnums=0)
    x = jnp.asarray(X)
    assert recorded(tmp_path, scaled, x, 4, 1)[2].tolist() == [2, 3, 4, 5]
    assert recorded(tmp_path, functools.partial(scaled, count=4, shift=2), x)[2].tolist() == [3, 4, 5, 6]
    assert x.tolist() == X.tolist()


def test_a_jit_keeps_its_compiler_options():
    fast = {"xla_cpu_enable_fast_math": True, "xla_cpu_fast_math_honor_nans": False}
    is_nan, x = jax.jit(lambda x: x != x, compiler_options=fast), np.float32([1, np.nan])
    assert xla_runner.check(is_nan, x).verdict == "mismatch"
    assert xla_runner.check(is_nan, x, xla_flags={"xla_cpu_enable_fast_math": False}).verdict == "match"


def test_what_a_function_changes_in_its_arguments_is_checked(tmp_path):
    def update(state):
        state["w"] = state["w"] * 2

    state = {"w": X, "fixed": X}
    report, _, result = recorded(tmp_path, update, state)
    assert (names(report), result.tolist()) == (["result in state['w']"], [2, 4, 6, 8])
    assert state["w"] is X


def test_a_reference_is_checked_and_left_as_it_was(tmp_path):
    def add(x, total):
        total[...] += x
        return -x

    total = jax.new_ref(jnp.ones(4))
    report, _, result = recorded(tmp_path, add, X, total)
    assert dict(zip(names(report), [each[0] for each in result], strict=True)) == {"result": -1, "result in total": 2}
    assert total[...].tolist() == [1] * 4


def test_a_function_without_a_result_does_not_pass():
    assert xla_runner.check(lambda x: None, X).verdict == "inconclusive"


def test_shapes_stand_for_arguments_to_generate(tmp_path):
    given = {"w": jax.ShapeDtypeStruct((3,), jnp.int32), "b": X}
    report, arguments, _ = recorded(
        tmp_path, lambda p: p["w"].sum() + p["b"], given, arguments={"p['w']": "5..5"}, iterations=2
    )
    assert (report.iterations, [each.tolist() for each in arguments]) == (2, [X.tolist(), [5, 5, 5]])


def test_lowered_and_exported_functions(tmp_path):
    double = jax.jit(lambda unused, x: {"twice": 2 * x})
    [batch] = jax.export.symbolic_shape("batch")
    any_size = jax.export.export(double)(0, jax.ShapeDtypeStruct((batch,), jnp.float32))
    for program in (double.lower(0, X), jax.export.export(double)(0, X), any_size):
        report, _, result = recorded(tmp_path, program, 0, X, arguments={"x": "[1, 2, 3, 5]"})
        assert (names(report), result.tolist()) == (["result['twice']"], [2, 4, 6, 10])
    assert xla_runner.check(double.lower(0, X)).verdict == "match"


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: xla_runner.check(ADD, X, X), "only a function"),
        (lambda: xla_runner.check(jax.jit(jnp.sin).lower(X), X[:2]), r"lowered for float32\[4\]"),
        (lambda: xla_runner.check(jax.jit(jnp.sin).lower(X), X, X), "leave out static"),
        (lambda: xla_runner.check(jax.jit(jnp.sin).lower(X).compile(), X), "compiled function"),
        (lambda: xla_runner.check(jnp.sin, X, inputs=[[X]]), "inputs would replace"),
        (lambda: xla_runner.check(lambda x: (x, SimpleNamespace(y=x)), X), r"result\[1\] is a SimpleNamespace"),
        (lambda: jax.jit(lambda x: xla_runner.check(jnp.sin, x))(X), "being traced"),
    ],
)
def test_misuse_is_named(call, problem):
    with pytest.raises(xla_runner.RunnerError, match=problem):
        call()


def test_callbacks_run_once_and_both_sides_get_their_results(tmp_path):
    calls, printed = [], []

    def draw(x):
        calls.append(float(x))
        return np.float32(len(calls))

    def never(x):
        raise AssertionError

    def program(x):
        def body(total, each):
            jax.debug.callback(lambda value: printed.append(float(value)), each, ordered=True)
            return total * 10 + io_callback(draw, each, each, ordered=True), None

        total = jax.lax.scan(body, jnp.float32(0), x)[0]
        total = jax.lax.cond(total > 0, lambda: total, lambda: jax.pure_callback(never, total, total))
        return jax.lax.while_loop(lambda n: jax.pure_callback(np.sqrt, n, n) < 100, lambda n: n * 2, total)

    report, _, result = recorded(tmp_path, program, 2 * X)
    assert calls == printed == [2, 4, 6, 8]
    assert [each.tolist() for each in result if each is not None] == [
        19744,
        [2, 4, 6, 8],
        [1234, 2468, 4936, 9872, 19744],
    ]
    assert names(report)[1].startswith("argument 0 of io_callback at test_functions.py:")


def test_generated_arguments_reach_a_callback_once_for_each_iteration():
    seen = []

    def program(x, start):
        return io_callback(lambda part: seen.append(part) or part, x[:2], jax.lax.dynamic_slice(x, [start], [2]))

    start = jax.ShapeDtypeStruct((), jnp.int32)
    assert xla_runner.check(program, X, start).assert_passes().iterations == len(seen) == 1
    assert xla_runner.check(program, X, start, iterations=3).assert_passes().iterations == len(seen) - 1 == 3
    only_nan = xla_runner.check(lambda x, start: jnp.log(-program(x, start)), X, start)
    assert only_nan.verdict == "inconclusive"


def test_a_fault_that_only_feeds_a_callback_is_seen(faulty):
    report = xla_runner.check(lambda x, y: jax.pure_callback(np.sin, x, x * y - x), X, X, platform=faulty)
    assert [each.name[:10] for each in report.outputs if each.verdict == "mismatch"] == ["argument 0"]


def test_a_callback_that_raises_is_an_error():
    report = xla_runner.check(lambda x: jax.pure_callback(lambda _: 1 / 0, x, x), X)
    assert report.verdict == "error" and "ZeroDivisionError" in report.reason


def test_blame_and_reduce_take_a_function(faulty, tmp_path):
    found = xla_runner.blame(fused, X, X, platform=faulty)
    assert {place.source for place in found.places} == {f"{__file__}:{fused.__code__.co_firstlineno + 2}"}
    assert "at fault" in str(found) and "<mark>" in found._repr_html_()
    assert xla_runner.reduce(fused, X, X, output=tmp_path / "bug", platform=faulty).failure == "mismatch"
    assert xla_runner.reduce(ADD, tmp_path / "none").failure == ""
    with pytest.raises(TypeError, match="output"):
        xla_runner.reduce(jnp.sin, X)


def test_a_function_is_checked_piece_by_piece(faulty):
    report = xla_runner.check(lambda x: jnp.cbrt(x) + 1, X, isolate=True, platform=faulty)
    assert report.total_instructions and "crashed" in str(report)
    assert xla_runner.check(fused, X, X, isolate=True).assert_passes().total_instructions


def test_passes_takes_a_function():
    found = xla_runner.passes(fused, X, X).assert_passes()
    assert found.walks[0].dumps > 1 and str(found).startswith("match")


def test_a_report_reads_as_the_terminal_shows_it(faulty):
    report = xla_runner.check(lambda x: {"<b>": fused(x, x)["rest"]}, X, platform=faulty)
    assert str(report).startswith("mismatch  <lambda>") and "result['<b>'] f32[4]: " in str(report)
    assert "&lt;b&gt;" in report._repr_html_() and "<b>" not in report._repr_html_()
    assert plain(report)["outputs"][0]["name"] == "result['<b>']"
    with pytest.raises(AssertionError) as failure:
        report.assert_passes()
    assert str(failure.value) == str(report) == repr(report)


def test_checking_a_module_imports_no_jax():
    code = (
        f"import sys, xla_runner; print(xla_runner.check({FUSED!r}).iterations, {{'jax', 'jinja2'}} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "1 set()\n"


def test_saved_files_keep_the_names_that_jax_left_in_them(tmp_path):
    function = jax.jit(lambda params: {"twice": 2 * params["w"]})
    lowered = function.lower({"w": X})
    saved = [
        (lowered.as_text(debug_info=True), "result['twice']"),
        (bytes(jax.export.export(function)({"w": X}).serialize()), "result['twice']"),
        (lowered.as_text("hlo", debug_info=True), ""),
    ]
    for module, name in saved:
        report, _, result = recorded(tmp_path, module, arguments={"params['w']": "[1, 2, 3, 5]"})
        assert (names(report), result.tolist()) == ([name], [2, 4, 6, 10])


def test_blame_names_the_user_s_line_for_an_operation_inside_jax(faulty):
    def model(x):
        return jnp.cross(x[:3], x[1:])

    found = xla_runner.blame(model, X, platform=faulty)
    assert {place.source for place in found.places} == {f"{__file__}:{model.__code__.co_firstlineno + 1}"}
