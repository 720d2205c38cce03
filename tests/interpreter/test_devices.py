import numpy as np
import pytest

import xla_runner
from tests.helpers import array, assert_passes, assert_same, binary, hlo

X = "x = s32[4] parameter(0) "
BY_REPLICA = [
    "y = s32[4] all-reduce(x), replica_groups={}, to_apply=add",
    "y = (s32[4], s32[4]) all-reduce(x, x), replica_groups={{0,3},{2,1}}, to_apply=add",
    "y = s32[8] all-gather(x), dimensions={0}, replica_groups=[2,2]<=[2,2]T(1,0)",
    "y = s32[2] reduce-scatter(x), dimensions={0}, replica_groups={{1,0},{2,3}}, to_apply=add",
    "y = s32[4] all-to-all(x), dimensions={0}, replica_groups={{3,1,2,0}}",
    "n = s32[4] negate(x) y = (s32[4], s32[4]) all-to-all(x, n), replica_groups={{0,1},{3,2}}",
    "y = s32[4] collective-permute(x), source_target_pairs={{0,1},{1,2},{3,0}}",
    "y = u32[] replica-id()",
]
ON_A_GRID = [
    "y = s32[4] all-reduce(x), replica_groups={{0,1}}, to_apply=add",
    "y = s32[4] all-reduce(x), channel_id=1, replica_groups={{0},{1}}, to_apply=add",
    "y = s32[8] all-gather(x), dimensions={0}, channel_id=1, replica_groups={{0,3},{1,2}}, use_global_device_ids=true",
    "y = s32[4] collective-permute(x), channel_id=1, source_target_pairs={{0,1}}",
    "r = u32[] replica-id() p = u32[] partition-id() y = (u32[], u32[]) tuple(r, p)",
]


@pytest.mark.parametrize("entry", BY_REPLICA)
def test_replicas_agree_with_xla(entry):
    assert_passes(hlo(X + entry, binary("add", "s32"), header="replica_count=4"))


@pytest.mark.parametrize("entry", ON_A_GRID)
def test_replicas_and_partitions_agree_with_xla(entry):
    assert_passes(hlo(X + entry, binary("add", "s32"), header="replica_count=2, num_partitions=2"))


def on_two(entry, *computations):
    function = xla_runner.compile(
        hlo("x = s32[2] parameter(0) " + entry, *computations, header="replica_count=2"), "interpreter"
    )
    return [each.tolist() for each in function.run_on_devices([[array([1, 2], "s32")], [array([30, 40], "s32")]])]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("s = s32[2] all-reduce-start(x), to_apply=add y = s32[2] all-reduce-done(s)", [[31, 42]] * 2),
        (
            "s = (s32[2], s32[4]) all-gather-start(x), dimensions={0} y = s32[4] all-gather-done(s)",
            [[1, 2, 30, 40]] * 2,
        ),
        (
            "s = (s32[2], s32[2]) collective-permute-start(x), source_target_pairs={{0,1}} y = s32[2] collective-permute-done(s)",
            [[0, 0], [1, 2]],
        ),
        ("y = s32[2] collective-broadcast(x), replica_groups={{1,0}}", [[30, 40]] * 2),
        (
            """out = s32[3] constant({-1, -1, -1}) starts = s32[2] constant({0, 1}) sizes = s32[2] constant({1, 1})
            id = u32[] replica-id() signed = s32[] convert(id) offsets = s32[2] broadcast(signed), dimensions={}
            y = s32[3] ragged-all-to-all(x, out, starts, sizes, offsets, sizes), replica_groups={{0,1}}""",
            [[1, 30, -1], [2, 40, -1]],
        ),
        (
            """t = token[] after-all()
            r = (s32[2], u32[], token[]) recv(t), frontend_attributes={_xla_send_recv_source_target_pairs="{{1,0}}"}
            s = (s32[2], u32[], token[]) send(x, t), frontend_attributes={_xla_send_recv_source_target_pairs="{{1,0}}"}
            got = (s32[2], token[]) recv-done(r) sent = token[] send-done(s)
            y = s32[2] get-tuple-element(got), index=0""",
            [[30, 40], [0, 0]],
        ),
    ],
)
def test_collectives_that_xla_cpu_lacks(entry, expected):
    assert on_two(entry, binary("add", "s32")) == expected


def test_a_collective_that_one_device_skips_is_an_error_and_no_hang():
    with pytest.raises(xla_runner.RunnerError, match="lonely waits for a device"):
        on_two(
            """id = u32[] replica-id() first = pred[] convert(id)
            y = s32[2] conditional(first, x, x), true_computation=sum, false_computation=same""",
            binary("add", "s32"),
            "same { x = s32[2] parameter(0) }",
            "sum { x = s32[2] parameter(0) lonely = s32[2] all-reduce(x), to_apply=add }",
        )


def test_a_record_holds_each_devices_values_and_a_fault_on_one_is_found(tmp_path):
    from xla_runner.literals import formats
    from xla_runner.literals.records import Iteration, Literal

    module = hlo(X + "y = s32[4] negate(x)", header="replica_count=2")
    assert_passes(module, record=tmp_path / "two.pb")
    [stored] = formats.LiteralFile(tmp_path / "two.pb")
    first, second = stored.arguments[0].value
    assert not np.array_equal(first, second)
    assert_same(stored.result.value, (-first, -second))
    with formats.recording(tmp_path / "wrong.pb") as keep:
        keep(Iteration(stored.arguments, Literal.of((-first, 1 - second))))
    report = xla_runner.replay(module, tmp_path / "wrong.pb")
    assert [(each.device, each.verdict) for each in report.outputs] == [(0, "match"), (1, "mismatch")]
