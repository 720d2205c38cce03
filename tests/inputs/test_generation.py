import hashlib

import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD, array, assert_same, binary, evaluate, hlo
from tests.inputs import programs
from xla_runner.errors import InputError
from xla_runner.hlo import loading
from xla_runner.inputs.generator import Generator


def generated(text, iteration=0, **options):
    return Generator(loading.load(text), **options).arguments(iteration)[0]


def test_a_seed_gives_the_same_bits_everywhere():
    module = hlo(
        "a = f32[300000] parameter(0) b = bf16[300000] parameter(1) c = s32[9] parameter(2) d = c64[3] parameter(3)"
    )
    digest = hashlib.sha256(b"".join(each.tobytes() for each in generated(module, 2, seed=5))).hexdigest()
    assert digest[:16] == "6c2eed2fe8188b38"
    assert not np.array_equal(generated(ADD, seed=1)[0], generated(ADD, seed=2)[0])
    assert not np.array_equal(*generated(ADD))


def test_domains_reach_parameters_through_arithmetic():
    module = hlo(
        """p = f32[999] parameter(0) v = f32[999] parameter(1) d = s32[999] parameter(2)
        one = f32[] constant(1) ones = f32[999] broadcast(one), dimensions={}
        q = f32[999] subtract(ones, p) a = f32[999] log(p) b = f32[999] log(q)
        w = f32[999] multiply(v, ones) c = f32[999] rsqrt(w) e = s32[999] divide(d, d)
        r = (f32[999], f32[999], f32[999], s32[999]) tuple(a, b, c, e)"""
    )
    arguments = generated(module)
    assert all(np.isfinite(each).all() for each in evaluate(module, *arguments))
    assert arguments[2].all()


def test_token_ids_reach_their_whole_table_through_arithmetic():
    module = hlo(
        """table = f32[50,2] parameter(0) ids = s32[999] parameter(1)
        zero = s32[] constant(0) zeros = s32[999] broadcast(zero), dimensions={}
        ten = s32[] constant(10) tens = s32[999] broadcast(ten), dimensions={}
        moved = s32[999] add(ids, tens) negative = pred[999] compare(moved, zeros), direction=LT
        wrapped = s32[999] add(moved, tens) at = s32[999] select(negative, wrapped, moved)
        r = f32[999,2] gather(table, at), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,2}"""
    )
    ids = generated(module)[1]
    assert (ids.min(), ids.max()) == (-10, 39)
    outside = np.concatenate([generated(module, each, edge_cases=True)[1] for each in range(9)])
    assert outside.max() > 39


def test_promises_and_initial_values_hold_even_with_edge_cases():
    module = hlo(
        """x = f32[30] parameter(0) at = s32[20,1] parameter(1) u = f32[20] parameter(2) init = f32[] parameter(3)
        s = f32[30] scatter(x, at, u), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
          index_vector_dim=1, indices_are_sorted=true, unique_indices=true, to_apply=maximum
        r = f32[] reduce(s, init), dimensions={0}, to_apply=maximum""",
        binary("maximum"),
    )
    for iteration in range(5):
        _, indices, _, init = generated(module, iteration, edge_cases=True)
        assert (np.diff(indices.ravel()) > 0).all() and indices.min() >= 0 and indices.max() < 30
        assert init == -np.inf


def test_a_loop_makes_a_few_trips():
    module = hlo(
        "n = s32[] parameter(0) zero = s32[] constant(0) s = (s32[], s32[]) tuple(zero, n) w = (s32[], s32[]) while(s), condition=more, body=step",
        "more { s = (s32[], s32[]) parameter(0) i = s32[] get-tuple-element(s), index=0 n = s32[] get-tuple-element(s), index=1 r = pred[] compare(i, n), direction=LT }",
        """step { s = (s32[], s32[]) parameter(0) i = s32[] get-tuple-element(s), index=0 n = s32[] get-tuple-element(s), index=1
          one = s32[] constant(1) j = s32[] add(i, one) r = (s32[], s32[]) tuple(j, n) }""",
    )
    assert all(1 <= generated(module, each, edge_cases=True)[0] <= 8 for each in range(20))


def test_a_deep_model_neither_vanishes_nor_overflows():
    layers = [
        f"w{at} = f32[200,200] parameter({at + 1}) x{at + 1} = f32[8,200] dot(x{at}, w{at}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
        for at in range(40)
    ]
    module = hlo("\n".join(["x0 = f32[8,200] parameter(0)", *layers]))
    assert 0.1 < evaluate(module, *generated(module)).std() < 3


def test_edge_cases_mix_in_special_floats():
    values = np.concatenate([generated(ADD.replace("[4]", "[64]"), each, edge_cases=True)[0] for each in range(40)])
    assert np.isnan(values).any() and np.isposinf(values).any() and np.signbit(values[values == 0]).any()


def test_one_parameter_can_be_set(tmp_path):
    wide = ADD.replace("[4]", "[4000]")
    x, y = generated(wide, settings={"x": "5..6", "1": "normal(100, 2)"})
    assert 5 <= x.min() < 5.01 and 5.99 < x.max() <= 6
    assert abs(y.mean() - 100) < 0.2 and abs(y.std() - 2) < 0.2
    np.save(tmp_path / "x.npy", array([1, 2, 3, 4], "f32"))
    assert_same(
        tuple(generated(ADD, settings={"x": f"@{tmp_path}/x.npy", "y": "7"})),
        (array([1, 2, 3, 4], "f32"), array([7] * 4, "f32")),
    )
    for settings in ({"z": "1"}, {"x": "6..5"}, {"x": "[1, 2]"}):
        with pytest.raises(InputError):
            generated(ADD, settings=settings)


def test_named_arrays_bind_by_name(tmp_path):
    module = hlo("x = s32[] parameter(0) y = s32[] parameter(1) r = s32[] subtract(x, y)")
    np.savez(tmp_path / "in.npz", y=np.int32(1), x=np.int32(5))
    xla_runner.check(module, inputs=tmp_path / "in.npz", record=tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["result"] == 4


def test_a_parameter_goes_by_its_name_in_the_source():
    text = hlo("""a = f32[] parameter(0), metadata={op_name="p[\\\\'w\\\\']"} r = f32[] negate(a)""")
    assert generated(text, settings={"p['w']": "3"})[0] == 3
    with pytest.raises(InputError, match=r"the module has: p\['w'\]"):
        generated(text, settings={"b": "3"})


def test_guarded_domains_are_not_intersected():
    guard = "x = f32[99] parameter(0) zero = f32[99] splat(0) p = pred[99] compare(x, zero), direction=GT"
    roots = "a = f32[99] sqrt(x) n = f32[99] negate(x) b = f32[99] sqrt(n)"
    for rest in (
        f"{roots} r = f32[99] select(p, a, b)",
        "one = f32[99] splat(1) safe = f32[99] select(p, x, one) r = f32[99] log(safe)",
    ):
        [x] = generated(programs.module(f"{guard} {rest}"))
        assert x.min() < -0.5 and x.max() > 0.5
    [x] = generated(programs.module(f"{guard} a = f32[99] sqrt(x) r = f32[99] select(p, zero, a)"))
    assert x.min() > 0


@pytest.mark.parametrize(("dims", "axis"), [("99,2", 1), ("2,99", 0)])
def test_each_component_of_an_index_has_its_own_range(dims, axis):
    text = hlo(
        f"""x = f32[4,3000] parameter(0) at = s32[{dims}] parameter(1) r = f32[99] gather(x, at), offset_dims={{}},
        collapsed_slice_dims={{0,1}}, start_index_map={{0,1}}, index_vector_dim={axis}, slice_sizes={{1,1}}"""
    )
    rows, columns = np.moveaxis(generated(text)[1], axis, 0)
    assert set(rows) == {0, 1, 2, 3} and 0 <= columns.min() < 300 and 2700 < columns.max() < 3000


def test_a_step_count_keeps_a_bias_correction_positive():
    text = programs.module(
        """t = s32[99] parameter(0) f = f32[99] convert(t) beta = f32[99] splat(0.999) one = f32[99] splat(1)
        p = f32[99] power(beta, f) c = f32[99] subtract(one, p) r = f32[99] rsqrt(c)"""
    )
    assert generated(text)[0].min() >= 1


def test_a_sparse_matrix_is_valid():
    text = hlo(
        """data = f32[20] parameter(0) starts = s32[7] parameter(1) columns = s32[20] parameter(2) x = f32[9] parameter(3)
        r = f32[6] custom-call(data, starts, columns, x), custom_call_target="cpu_csr_sparse_dense_ffi" """
    )
    arguments = generated(text)
    assert arguments[1][[0, -1]].tolist() == [0, 20] and evaluate(text, *arguments).any()


def test_edge_cases_reach_imaginary_parts_extremes_and_constants():
    text = programs.module(
        "z = c64[64] parameter(0) a = f32[64] abs(z) c = f32[64] splat(2.5) r = f32[64] minimum(a, c)"
    )
    parts = np.concatenate([generated(text, each, edge_cases=True)[0] for each in range(80)]).imag
    assert np.isnan(parts).any() and np.isinf(parts).any() and np.signbit(parts[parts == 0]).any()
    limits, constant = np.finfo(np.float32), np.float32(2.5)
    assert {limits.max, limits.smallest_normal, constant, *np.nextafter(constant, np.float32([0, 9]))} <= set(parts)


def test_edge_cases_leave_the_right_hand_side_of_a_solve_finite():
    text = hlo(
        "a = f32[3,3] parameter(0)\n b = f32[3,3] parameter(1)\n"
        "x = f32[3,3] triangular-solve(a, b), left_side=true, lower=true, transpose_a=NO_TRANSPOSE"
    )
    generator = Generator(loading.load(text), edge_cases=True)
    assert all(np.isfinite(generator.arguments(number)[0][1]).all() for number in range(20))
