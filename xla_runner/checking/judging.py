"""From two results to a verdict for each output."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from xla_runner.checking import comparison
from xla_runner.checking.comparison import Bounds
from xla_runner.checking.evidence import Dispute
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import Array
from xla_runner.proto import report_pb2
from xla_runner.proto.report_pb2 import Element, HeatMap, Number, Output, Report

# From the mildest to the one that outranks all others.
VERDICTS = ("ran", "match", "rounding", "inconclusive", "mismatch", "error")
EXIT_CODES = {"ran": 0, "match": 0, "rounding": 0, "mismatch": 1, "error": 2, "inconclusive": 3}
_WORST_SHOWN = 5


def gravest(verdicts: Iterable[str], default: str = "match") -> str:
    return max(verdicts, key=VERDICTS.index, default=default)


def judge(
    actual: Sequence[Value],
    expected: Sequence[Value],
    bounds: Bounds | None,
    arbitrate: Callable[[list[Dispute]], None] | None = None,
    detailed: bool = False,
) -> list[Output]:
    """One Output for each array of each device's result; once only where all devices agree.

    Without `bounds` they are tight ones, and `arbitrate` may explain what fails them. With `detailed`,
    passing outputs get a histogram and passing bounds too, and failing ones a heat map.
    """
    outputs: list[Output] = []
    disputes: list[tuple[Output, Dispute]] = []
    for device, pair in enumerate(zip(actual, expected, strict=True)):
        mine, theirs = (list(shapes.leaf_paths(each)) for each in pair)
        if [path for path, _ in mine] != [path for path, _ in theirs]:
            outputs.append(_other_shape(Output(), *pair))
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
            own = bounds or comparison.tight_bounds(right)
            difference = comparison.compare(left, right, own)
            output.shape, output.elements, output.verdict = str(shapes.shape_of(right)), right.size, "match"
            output.max_abs_error, output.nonfinite = difference.max_abs_error, difference.nonfinite
            if len(difference.failing) and bounds is None and arbitrate:
                disputes.append((output, Dispute(device, leaf, left, right, own, difference.failing)))
            elif len(difference.failing) or detailed:
                _describe(output, left, right, difference.failing, detailed)
    if disputes and arbitrate:
        arbitrate([dispute for _, dispute in disputes])
    for output, dispute in disputes:
        _conclude(output, dispute, detailed)
    return outputs


def _at(value: Any, path: Sequence[int]) -> Any:
    for position in path:
        value = value[position] if isinstance(value, tuple) and position < len(value) else None
    return value


def _other_shape(output: Output, actual: Value, expected: Value) -> Output:
    output.shape, output.verdict = shapes.describe(shapes.shape_of(expected)), "mismatch"
    output.reason = f"its shape is {shapes.describe(shapes.shape_of(actual))}, not {output.shape}"
    return output


def _conclude(output: Output, dispute: Dispute, detailed: bool) -> None:
    if dispute.f64_errors:
        output.actual_f64_error, output.expected_f64_error = dispute.f64_errors
    if len(dispute.unexplained) or detailed:
        _describe(output, dispute.actual, dispute.expected, dispute.unexplained, detailed)
    if len(dispute.unexplained):
        output.reason = f"no legal evaluation comes near the {' or the '.join(dispute.illegal_sides)} values"
        return
    with np.errstate(all="ignore"):
        output.verdict, output.unchecked = "rounding", dispute.unchecked
    output.reason = f"{len(dispute.positions):,} differ through {', or '.join(dispute.causes or ['rounding'])}"


def _describe(output: Output, actual: Array, expected: Array, failing: Array, detailed: bool) -> None:
    if len(failing):
        output.verdict, output.mismatches = "mismatch", len(failing)
        if detailed:
            output.heat_map.CopyFrom(_heat_map(expected, failing))
    for position, absolute, relative in comparison.worst(actual, expected, failing, _WORST_SHOWN):
        index = np.unravel_index(position, expected.shape) if expected.ndim else ()
        output.worst.append(
            Element(
                index=map(int, index),
                actual=number(actual[index]),
                expected=number(expected[index]),
                abs_error=absolute,
                rel_error=relative,
            )
        )
    counts, largest = comparison.error_profile(actual, expected)
    output.histogram.extend(
        report_pb2.Bucket(rel_error=limit, count=count) for limit, count in comparison.histogram(counts)
    )
    if shapes.leaves(shapes.shape_of(expected))[0].type.is_inexact:
        output.passing_bounds.extend(report_pb2.Bounds(**each._asdict()) for each in comparison.passing_bounds(largest))


def _heat_map(array: Array, failing: Array) -> HeatMap:
    width = next((size for size in reversed(array.shape) if size > 1), 1)
    height = array.size // width
    rows, columns = min(height, 32), min(width, 96)
    row, column = np.divmod(failing, width)
    counts = np.bincount(row * rows // height * columns + column * columns // width, minlength=rows * columns)
    down, across = (
        np.diff(-(-np.arange(cells + 1) * size // cells)) for size, cells in ((height, rows), (width, columns))
    )
    shares = counts / np.outer(down, across).ravel()
    return HeatMap(columns=columns, shares=shares.tolist(), matrix_rows=height, matrix_columns=width)


def number(scalar: Any) -> Number:
    value = comparison.widen(np.asarray(scalar))
    if value.dtype.kind in "fc":
        # The shortest digits that identify the value in its own type.
        real, imaginary = (float(str(part)) for part in (value.real[()], value.imag[()]))
        return Number(real=real, imaginary=imaginary if value.dtype.kind == "c" else None)
    return Number(signed=int(value)) if value.dtype.kind == "i" else Number(unsigned=int(value))


def meaningful(outputs: Sequence[Output], count_nonfinite: bool) -> int:
    """How many elements were really compared."""
    return sum(each.elements - each.unchecked - (0 if count_nonfinite else each.nonfinite) for each in outputs)


def add_iteration(report: Report, verdict: str, outputs: Sequence[Output]) -> bool:
    """Count one iteration. True if it now stands for the report."""
    # Some iterations may compare nothing, as long as others do.
    order = ("", "inconclusive", "ran", "match", "rounding", "mismatch")
    decides = order.index(verdict) > order.index(report.verdict)
    if decides:
        report.verdict = verdict
        del report.outputs[:]
        report.outputs.extend(outputs)
        for output in report.outputs:
            output.iteration = report.iterations
    report.iterations += 1
    report.failed_iterations += verdict == "mismatch"
    return decides
