"""Fields and opcodes that newer releases of XLA added. They are set in the proto, since older ones cannot parse them."""

import jaxlib.version
import numpy as np
import pytest
from google.protobuf import text_format

from tests.helpers import array, assert_passes, assert_same, binary, evaluate, hlo
from tests.verdicts.judge import Judge
from xla_runner.errors import InputError
from xla_runner.hlo import sharding, text
from xla_runner.hlo.module import Module
from xla_runner.interpreter.program import Program
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.xla_data_pb2 import OpSharding

NAN, INF = np.nan, np.inf


def edited(source, fields, replicas=1):
    """The module, with `fields` merged into the instruction named y. A custom call there holds the place of any op."""
    proto = HloModuleProto.FromString(text.parse(source))
    [y] = [each for computation in proto.computations for each in computation.instructions if each.name == "y"]
    for name in (
        "custom_call_target",
        "custom_call_api_version",
        "feature_group_count",
        "batch_group_count",
        "precision_config",
    ):
        y.ClearField(name)
    if isinstance(fields, bytes):
        y.MergeFromString(fields)
    else:
        text_format.Merge(fields, y)
    return Module(proto, "test", replicas=replicas)


def any_op(result, *operands, computations=()):
    lines = [f"x{at} = {each} parameter({at})" for at, each in enumerate(operands)]
    names = ", ".join(f"x{at}" for at in range(len(operands)))
    applies = ", to_apply=add" * bool(computations)
    return hlo(
        "\n".join([*lines, f'y = {result} custom-call({names}), custom_call_target="any"{applies}']), *computations
    )


def run(module, *arguments):
    return Program(module).run([list(arguments)])[0]


COMPARE = hlo("a = f32[6] parameter(0) b = f32[6] parameter(1) y = pred[6] compare(a, b), direction=LT")
DOT = hlo("a = f32[2,2] parameter(0) y = f32[2,2] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}")
TOP_K = hlo("x = f32[2,6] parameter(0) y = (f32[2,3], s32[2,3]) topk(x), k=3, largest=true")


@pytest.mark.parametrize(
    ("source", "fields", "named"),
    [
        (COMPARE, 'comparison_order: "ODD"', "y: .* comparison_order=ODD"),
        (COMPARE, "has_dynamic_root: true", "y: .* has_dynamic_root on compare"),
        (TOP_K, 'comparison_order: "PARTIAL"', "comparison_order on topk"),
        (DOT, b"\xc0\x0c\x01", "field 200 of dot"),
        (DOT, b"\xf2\x01\x02\x48\x01", "field 9 of dot_dimension_numbers"),
        (DOT, "precision_config { algorithm: 99 }", "algorithm=99"),
        (DOT, "block_scaling_config { lhs { scale_subdimensions {} } }", "scale_subdimensions"),
    ],
)
def test_an_unknown_field_is_refused_by_name(source, fields, named):
    with pytest.raises(InputError, match=named):
        Program(edited(source, fields))


def test_a_newer_field_of_an_annotation_is_no_obstacle():
    in_metadata = b"\x3a\x03\xc0\x0c\x01"
    assert run(edited(DOT, in_metadata), array([[1, 1], [0, 1]], "f32")).tolist() == [[1, 2], [0, 1]]


@pytest.mark.parametrize(("direction", "expected"), [("LT", [0, 0, 1, 0, 1, 0]), ("EQ", [1, 1, 0, 0, 0, 0])])
def test_weak_order(direction, expected):
    module = edited(COMPARE, f'comparison_order: "WEAK" comparison_direction: "{direction}"')
    found = run(module, array([-0.0, -NAN, INF, -NAN, 1, 2], "f32"), array([0.0, NAN, -NAN, -INF, 2, 1], "f32"))
    assert_same(found, array(expected, "pred"))


def test_a_sort_in_weak_order():
    source = hlo(
        "x = f32[5] parameter(0) s = f32[5] sort(x), dimensions={0}, is_stable=true, to_apply=less",
        "less { a = f32[] parameter(0) b = f32[] parameter(1) y = pred[] compare(a, b), direction=LT }",
    )
    found = run(edited(source, 'comparison_order: "WEAK"'), array([-NAN, 0.0, -0.0, INF, -1], "f32"))
    assert_same(found, array([-1, 0.0, -0.0, INF, NAN], "f32"))


@pytest.mark.parametrize(("kind", "expected"), [("FPROP", [21, 32]), ("WGRAD", [21, 32]), ("DGRAD", [12, 23])])
def test_a_gradient_convolution_reverses_its_kernel(kind, expected):
    source = hlo(
        """x = f32[1,3,1] parameter(0) k = f32[2,1,1] parameter(1)
        y = f32[1,2,1] convolution(x, k), window={size=2}, dim_labels=b0f_0io->b0f"""
    )
    found = run(
        edited(source, f"conv_kind: CONVOLUTION_KIND_{kind}"),
        array([[[1], [2], [3]]], "f32"),
        array([[[1]], [[10]]], "f32"),
    )
    assert found.ravel().tolist() == expected


def test_shuffle_rotates_to_the_left():
    fields = 'opcode: "shuffle" dimensions: [1, 0] shuffle_mode { rotate { shifts: [4, -1] } }'
    found = run(edited(any_op("s32[3,3]", "s32[3,3]"), fields), np.arange(9, dtype=np.int32).reshape(3, 3))
    assert found.tolist() == [[7, 8, 6], [1, 2, 0], [4, 5, 3]]


ROW_BY_MATRIX = (
    'opcode: "dot-general" dot_dimension_numbers { lhs_contracting_dimensions: 1 rhs_contracting_dimensions: 0 }'
)


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("", [1, 1, 2, 2, 3, 3, 4, 4]),
        ("strides: [0, 2] steps: [0, 1]", [1, 2, 1, 2, 3, 4, 3, 4]),
        ("block_sizes: [1, 3]", [1, 1, 1, 2, 2, 2, 3, 3]),
        ("zero_idx: 2", [0, 0, -2, -2, -6, -6, -12, -12]),
    ],
)
def test_block_scaling(layout, expected):
    source = any_op("f32[1,8]", "s8[1,8]", "f32[8,8]", "bf16[1,4]")
    module = edited(source, f"{ROW_BY_MATRIX} block_scaling_config {{ lhs {{ scale_idx: 2 {layout} }} }}")
    found = run(module, np.ones((1, 8), np.int8), np.eye(8, dtype=np.float32), array([[1, 2, 3, 4]], "bf16"))
    assert found.tolist() == [expected]


@pytest.mark.parametrize(("stride", "expected"), [(1, [0, 7, 0, 0, 0, 0, 9, 0]), (2, [0, 0, 7, 0, 0, 9, 0, 0])])
def test_sparsity(stride, expected):
    sparsity = f"sparsity_config {{ lhs {{ num_non_zero: 1 block_size: 4 dimension: 1 stride: {stride} idx: 2 }} }}"
    module = edited(any_op("f32[1,8]", "f32[1,2]", "f32[8,8]", "s32[1,2]"), f"{ROW_BY_MATRIX} {sparsity}")
    factors = array([[7, 9]], "f32"), np.eye(8, dtype=np.float32)
    assert run(module, *factors, array([[1, 2]], "s32")).tolist() == [expected]
    with pytest.raises(InputError, match="from 0 to 3"):
        run(module, *factors, array([[1, 4]], "s32"))


def rooted(opcode, roots):
    computations = [binary("add", "s32")] * (opcode == "collective-reduce")
    source = any_op("(s32[], s32[])", "s32[]", "s32[]", *["s32[2]"] * bool(roots), computations=computations)
    fields = f'opcode: "{opcode}" has_dynamic_root: {bool(roots)} replica_groups {{ replica_ids: [2, 0] }}'
    arguments = [
        [array(each, "s32") for each in (device + 1, 10 * device + 10, *roots[device : device + 1])]
        for device in range(3)
    ]
    return np.array(Program(edited(source, fields, replicas=3)).run(arguments)).tolist()


def test_collectives_with_a_root():
    assert rooted("collective-broadcast", []) == [[3, 30], [0, 0], [3, 30]]
    assert rooted("collective-broadcast", [[1, 0]] * 3) == [[1, 30], [0, 0], [1, 30]]
    assert rooted("collective-reduce", []) == [[0, 0], [0, 0], [4, 40]]
    assert rooted("collective-reduce", [[1, 0]] * 3) == [[4, 0], [0, 0], [0, 40]]
    for roots in ([[2, 0]] * 3, [[0, 0], [0, 0], [1, 0]]):
        with pytest.raises(InputError, match="one root from 0 to 1"):
            rooted("collective-reduce", roots)


@pytest.mark.parametrize(
    ("stable", "positions", "passes"),
    [
        (True, [1, 0, 2], True),
        (True, [1, 5, 2], False),
        (False, [1, 5, 2], True),
        (False, [1, 5, 5], False),
        (False, [1, 3, 2], False),
    ],
)
def test_an_unstable_top_k_may_take_any_tied_element(stable, positions, passes):
    module, x = edited(TOP_K, f"is_stable: {stable}"), array([[2, 3, 2, 1, 2, 2], [0, 1, 2, 3, 4, 5]], "f32")
    answer = array([[3, 2, 2], [5, 4, 3]], "f32"), array([positions, [5, 4, 3]], "s32")
    assert Judge(module, x).passes(answer) == passes


def unreduced(written, size, element):
    given, local, whole = (f"tensor<{each}x{element}>" for each in (8, 2, size))
    return f"""module attributes {{mhlo.num_partitions = 4 : i32}} {{
      sdy.mesh @mesh = <["x"=2, "y"=2]>
      func.func @main(%a: {given}) -> {whole} {{
        %0 = sdy.manual_computation(%a) in_shardings=[<@mesh, [{{"x", "y"}}]>] out_shardings=[<@mesh, {written}>]
            manual_axes={{"x", "y"}} (%b: {local}) {{ sdy.return %b : {local} }} : ({given}) -> {whole}
        %1 = sdy.sharding_constraint %0 <@mesh, [{{}}]> : {whole}
        return %1 : {whole}
      }}
    }}"""


@pytest.mark.parametrize(
    ("written", "expected"), [('[{"y"}], unreduced={"x"}', [4, 6, 8, 10]), ('[{}], unreduced={"x", "y"}', [12, 16])]
)
def test_a_value_that_leaves_unreduced_is_the_sum_of_its_shards(written, expected):
    assert evaluate(unreduced(written, len(expected), "f32"), np.arange(8, dtype=np.float32)).tolist() == expected


@pytest.mark.skipif(jaxlib.version.__version_info__ >= (0, 11), reason="newer XLA aborts on unreduced axes")
def test_the_sum_of_unreduced_shards_may_round():
    assert_passes(unreduced('[{}], unreduced={"x", "y"}', 2, "bf16"))


@pytest.mark.parametrize(
    "tiling",
    [
        sharding.from_gspmd(OpSharding(type="UNREDUCED"), 1),
        sharding.from_gspmd(
            OpSharding(
                type="OTHER",
                tile_assignment_dimensions=[2, 2],
                tile_assignment_devices=[0, 2, 1, 3],
                last_tile_dims=["UNREDUCED"],
            ),
            1,
        ),
        *sharding.from_shardy('<mesh<["x"=2, "y"=2]>, [{}], replicated={"x"}, unreduced=max{"y"}>', '{"x", "y"}', {}),
    ],
)
def test_unreduced_shards_give_the_whole_again(tiling):
    whole = array([-1, 2, -3, 4], "bf16")
    shards = [tiling.shard(whole, device) for device in range(4)]
    assert_same(tiling.assemble(shards, (4,), 3), whole)
    shards[3] = shards[3] + array(1, "bf16")
    assert tiling.assemble(shards, (4,), 3)[-1] == 5
