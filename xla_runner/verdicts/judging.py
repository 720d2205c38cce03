"""From two results to a verdict for each output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import F32, Array
from xla_runner.proto.report_pb2 import Output
from xla_runner.proto.xla_data_pb2 import PrecisionConfig
from xla_runner.rounding import precision
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts import comparison, details
from xla_runner.verdicts.comparison import Bounds
from xla_runner.verdicts.verdict import Verdict


@dataclass
class Pair:
    """One output of both sides, of the same shape."""

    output: Output
    device: int
    leaf: int
    actual: Array
    expected: Array
    # Elements that differ by more than the bounds, or than tight ones.
    failing: Array


def paired(
    actual: Sequence[Value], expected: Sequence[Value], bounds: Bounds | None
) -> tuple[list[Output], list[Pair]]:
    """One Output for each array of each device's result, once only where all devices agree. None is judged yet."""
    outputs: list[Output] = []
    pairs: list[Pair] = []
    for device, both in enumerate(zip(actual, expected, strict=True)):
        mine, theirs = (list(shapes.leaf_paths(each)) for each in both)
        if [path for path, _ in mine] != [path for path, _ in theirs]:
            outputs.append(_other_shape(Output(), *both))
            continue
        for leaf, ((path, left), (_, right)) in enumerate(zip(mine, theirs, strict=True)):
            alike = all(
                shapes.identical(array, _at(side[other], path))
                for side, array in ((actual, left), (expected, right))
                for other in range(len(side))
                if other != device
            )
            if (left is None and right is None) or (alike and device):
                continue
            output = Output(index=path, device=None if alike else device)
            outputs.append(output)
            if left is None or right is None or (left.dtype, left.shape) != (right.dtype, right.shape):
                _other_shape(output, left, right)
                continue
            difference = comparison.compare(left, right, bounds or comparison.tight_bounds(right))
            output.shape, output.elements, output.verdict = str(shapes.shape_of(right)), right.size, Verdict.MATCH
            output.max_abs_error, output.nonfinite = difference.max_abs_error, difference.nonfinite
            pairs.append(Pair(output, device, leaf, left, right, difference.failing))
    return outputs, pairs


def by_bounds(
    actual: Sequence[Value], expected: Sequence[Value], bounds: Bounds | None, detailed: bool = False
) -> list[Output]:
    """XLA's rule, under tight bounds if there are none.

    With `detailed`, passing outputs get a histogram and passing bounds too, and failing ones a heat map.
    """
    outputs, pairs = paired(actual, expected, bounds)
    for pair in pairs:
        if len(pair.failing) or detailed:
            details.describe(pair.output, pair.actual, pair.expected, pair.failing, detailed)
    return outputs


def allow_default_precision(outputs: Sequence[Output], actual: Value, expected: Value, hardware: Hardware) -> None:
    """With no module to say which outputs are products, any f32 output may be as coarse as `hardware` makes one."""
    bits = precision.of_product(PrecisionConfig(), hardware, [F32], F32).operands
    for output in outputs:
        left, right = _at(actual, output.index), _at(expected, output.index)
        if not (bits and output.mismatches and types.from_dtype(right.dtype).component is F32):
            continue
        if not len(comparison.compare(left, right, comparison.product_bounds(right, bits)).failing):
            output.reason = f"{output.mismatches:,} differ by no more than products of {bits}-bit mantissas do"
            output.verdict, output.mismatches = Verdict.ROUNDING, 0
            output.ClearField("worst")
            output.ClearField("heat_map")


def _at(value: Any, path: Sequence[int]) -> Any:
    for position in path:
        value = value[position] if isinstance(value, tuple) and position < len(value) else None
    return value


def _other_shape(output: Output, actual: Value, expected: Value) -> Output:
    output.shape, output.verdict = shapes.describe(shapes.shape_of(expected)), Verdict.MISMATCH
    output.reason = f"its shape is {shapes.describe(shapes.shape_of(actual))}, not {output.shape}"
    return output
