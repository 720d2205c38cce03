"""What a report shows of a difference: its worst elements, its histogram, its heat map, and bounds that pass."""

from typing import Any

import numpy as np

from xla_runner.literals import shapes
from xla_runner.literals.types import Array
from xla_runner.proto import report_pb2
from xla_runner.proto.report_pb2 import Element, HeatMap, Number, Output
from xla_runner.verdicts import comparison
from xla_runner.verdicts.verdict import Verdict

_WORST_SHOWN = 5


def describe(output: Output, actual: Array, expected: Array, failing: Array, detailed: bool) -> None:
    if len(failing):
        output.verdict, output.mismatches = Verdict.MISMATCH, len(failing)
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
