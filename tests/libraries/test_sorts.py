import numpy as np
import pytest

import xla_runner
from tests.helpers import array, assert_same
from tests.libraries.calls import WORKSPACE, call, module
from tests.verdicts.judge import Judge


@pytest.mark.parametrize(
    ("target", "config", "order"),
    [
        ("xla.gpu.ext.cub_sort_pairs", "descending = false, batch_size = 1 : i64", [5, 1, 3, 0, 4, 2]),
        ("xla.gpu.ext.cub_sort_pairs", "descending = true, batch_size = 1 : i64", [2, 0, 4, 1, 3, 5]),
        ("xla.gpu.ext.cub_sort_pairs", "descending = false, batch_size = 2 : i64", [1, 0, 2, 5, 3, 4]),
        ("xla.gpu.ext.cub_sort_unassigned_scratch_size", {"descending": True}, [2, 0, 4, 1, 3, 5]),
        ("__cub$DeviceRadixSort", None, [5, 1, 3, 0, 4, 2]),
    ],
)
def test_a_radix_sort_is_stable_and_ties_the_zeros(target, config, order):
    keys, positions = array([2, 0.0, np.nan, -0.0, 2, -np.nan], "bf16"), np.arange(6, dtype=np.int32)
    found = call(target, [keys, positions], ["bf16[6]", "s32[6]", WORKSPACE], config)
    assert_same(found[:2], (keys[order], positions[order]))


def test_keys_alone():
    keys = array([[3, -1, 2], [0, -5, 9]], "s64")
    found, _ = call("xla.gpu.ext.cub_sort_keys", [keys], ["s64[2,3]", WORKSPACE], "batch_size = 2 : i64")
    assert_same(found, np.sort(keys))


def test_running_sums_follow_the_layout():
    x = array([[1, 2, 3], [10, 20, 30]], "f32")
    config = "vector_length = 1, row_length = 3, column_length = 2, kind = 1 : i32, is_reverse = true"
    found, _ = call("xla.gpu.ext.cub_scan", [x], ["f32[2,3]", WORKSPACE], config)
    assert_same(found, array([[6, 5, 3], [60, 50, 30]], "f32"))
    config = {"vector_length": "1", "row_length": "2", "column_length": "3", "kind": "SUM"}
    found, _ = call("xla.gpu.ext.cub_scan_unassigned_scratch_size", [x], ["f32[2,3]{0,1}", WORKSPACE], config)
    assert_same(found, array([[1, 2, 3], [11, 22, 33]], "f32"))


@pytest.mark.parametrize("is_stable", ["true", "false"])
def test_only_an_unstable_top_k_may_choose_among_ties(is_stable):
    x = array([1, 5, 2, 7, 5], "f32")
    judge = Judge(module("__gpu$TopK", [x], ["f32[2]", "s32[2]"], f"is_stable = {is_stable}"), x)
    values = array([7, 5], "f32")
    assert_same(judge.reference, (values, array([3, 1], "s32")))
    assert judge.passes((values, array([3, 4], "s32"))) == (is_stable == "false")
    assert not judge.passes((values, array([3, 2], "s32")))


def test_a_top_k_may_have_a_workspace():
    x = np.array([3, 9, 4], np.uint32)
    values, positions, _ = xla_runner.compile(
        module("__gpu$TopK", [x], ["u32[2]", "s32[2]", "u8[64]"], "is_stable = true"), "interpreter"
    ).run(x)
    assert (values.tolist(), positions.tolist()) == ([9, 4], [1, 2])
