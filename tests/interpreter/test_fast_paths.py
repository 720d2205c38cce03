"""Kernels that only large or oddly shaped arrays reach, against plain numpy."""

import itertools

import numpy as np
import pytest

from tests.helpers import assert_same, binary, evaluate, hlo
from xla_runner.hlo import loading
from xla_runner.interpreter.numerics import cast
from xla_runner.interpreter.ops import convolution, subcomputations
from xla_runner.interpreter.ops.windows import Slide
from xla_runner.literals import types


@pytest.mark.parametrize(
    "element", [each for each in types.ARRAY_TYPES if each.kind == "float" and each.bits <= 8], ids=str
)
def test_a_table_rounds_to_a_tiny_float_as_ml_dtypes_does(element):
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    values = (upper[:, None] | np.array([0, 1, 0x8000, 0xFFFF], np.uint32)).view(np.float32)
    with np.errstate(all="ignore"):
        found, expected = cast(values.dtype, element.dtype)(values), values.astype(element.dtype)
    np.testing.assert_array_equal(found.view(np.uint8), expected.view(np.uint8))


def test_arrays_of_few_columns():
    module = hlo(
        """x = f32[70,3] parameter(0) zero = f32[] constant(0)
        a = f32[70,70,3] broadcast(x), dimensions={0,2} b = f32[70,70,3] broadcast(x), dimensions={1,2}
        d = f32[70,70,3] subtract(a, b) less = pred[70,70,3] compare(a, b), direction=LT
        sums = f32[70,3] reduce(d, zero), dimensions={1}, to_apply=add
        most = f32[3] reduce(d, zero), dimensions={0,1}, to_apply=maximum
        y = (f32[70,70,3], pred[70,70,3], f32[70,3], f32[3]) tuple(d, less, sums, most)""",
        binary("add"),
        binary("maximum"),
    )
    x = np.random.default_rng(0).integers(-99, 99, (70, 3)).astype(np.float32)
    differences = x[:, None] - x
    assert_same(evaluate(module, x), (differences, differences < 0, differences.sum(1), differences.max((0, 1))))


def test_a_convolution_by_phases_is_the_one_with_zeros():
    generator, tried = np.random.default_rng(0), 0
    for extent, size, low, high, interior in itertools.product([1, 4], [1, 2, 5], [-3, 0, 1, 6], [-2, 0, 5], [1, 2]):
        axes = [Slide(extent, size, 1, 1, (low, high, interior)), Slide(3, 2, 2, 1, (1, 0, 1))]
        if axes[0].positions:
            lhs, kernel = (
                generator.integers(1, 9, dims).astype(float) for dims in [(2, extent, 3, 2, 3), (size, 2, 2, 3, 2)]
            )
            assert_same(convolution._convolver_by_phases(axes)(lhs, kernel), convolution._convolver(axes)(lhs, kernel))
            tried += 1
    assert tried > 80


def test_a_comparator_that_broadcasts_and_reshapes_scalars_runs_on_whole_arrays():
    less = """less { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] constant(3) mask = s32[] broadcast(c), dimensions={}
      same = s32[] reshape(a) again = s32[] broadcast(b), dimensions={} p = s32[] and(same, mask) q = s32[] and(again, mask)
      y = pred[] compare(p, q), direction=LT }"""
    module = loading.load(
        hlo("x = s32[4] parameter(0) y = s32[4] sort(x), dimensions={0}, is_stable=true, to_apply=less", less)
    )
    assert subcomputations.is_elementwise(module, module.proto.computations[0])
    assert evaluate(module, np.int32([7, 2, 4, 5])).tolist() == [4, 5, 2, 7]
