"""CUB's radix sort and prefix sum."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import configs
from xla_runner.interpreter.libraries.composing import restored, results, transposed, workspace
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops import sorting, windows
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.movement import reshape

ScanKind = Enum("ScanKind", {"SUM": 1})


@dataclass
class Sort:
    descending: bool = False
    # How many equal runs of memory are sorted apart. Without it, each row is.
    batch_size: int = 0


@dataclass
class Scan:
    """Memory is taken as [column_length, row_length, vector_length], and summed along the middle."""

    kind: ScanKind
    vector_length: int = 0
    row_length: int = 0
    column_length: int = 0
    is_reverse: bool = False


def _config(record: type[configs.Record], op: Op) -> configs.Record:
    """The pass that sizes the workspace also turns the call into an FFI call."""
    return configs.from_attributes(record, op) if b"=" in op.proto.backend_config else configs.from_json(record, op)


def _one_zero(keys: Any) -> Any:
    return np.where(keys == 0, np.zeros((), keys.dtype), keys)


@target(
    *("xla.gpu.ext.cub_sort_keys", "xla.gpu.ext.cub_sort_pairs", "xla.gpu.ext.cub_sort_unassigned_scratch_size"),
    *("__cub$DeviceRadixSort", "__cub$DeviceRadixSortUnassignedScratchSize"),
    scratch=workspace,
)
def _sort(b: Lowering, op: Op, *operands: Val) -> Tree:
    """Stable in both directions. Floats go by their bits, so NaN goes by its sign, but the two zeros tie."""
    config, dims = _config(Sort, op), operands[0].dims
    require(all(each.dims == dims for each in operands), "its keys and values differ in shape")
    if 0 in dims:
        return results(b, op, operands)
    count = config.batch_size or math.prod(dims[:-1])
    rows = [reshape(b, each, (count, math.prod(dims) // count)) for each in operands]
    keys = rows[0]
    if keys.type.kind == "float":
        keys = keys._replace(var=b.elementwise(_one_zero, [keys.var], keys.var.dtype))
    _, order = sorting.top_k(b, keys, keys.dims[1], largest=config.descending)
    return results(b, op, [reshape(b, sorting.reordered(b, each, order.var, 1), dims) for each in rows])


@target("xla.gpu.ext.cub_scan", "xla.gpu.ext.cub_scan_unassigned_scratch_size", scratch=workspace)
def _scan(b: Lowering, op: Op, x: Val) -> Tree:
    config = _config(Scan, op)
    order = op.leaves[0].order or range(len(x.dims))
    stored = transposed(b, x, order)
    columns, length, vectors = dims = (config.column_length, config.row_length, config.vector_length)
    padding = (0, length - 1, 0) if config.is_reverse else (length - 1, 0, 0)
    axes = [
        windows.Slide(columns, 1, 1, 1, (0, 0, 0)),
        windows.Slide(length, length, 1, 1, padding),
        windows.Slide(vectors, 1, 1, 1, (0, 0, 0)),
    ]
    sums = windows.reduce_window_monoid(b, "add", reshape(b, stored, dims), axes, b.scalar(x.type, 0))
    return results(b, op, [restored(b, reshape(b, sums, stored.dims), order)])
