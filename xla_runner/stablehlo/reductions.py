"""Ops that apply a region to elements: reductions, scatters, sorts and scans."""

from collections.abc import Sequence

from xla_runner.proto.hlo_pb2 import TriState
from xla_runner.proto.xla_data_pb2 import ScatterDimensionNumbers
from xla_runner.stablehlo import quantisation
from xla_runner.stablehlo.movement import integers
from xla_runner.stablehlo.numerical import window
from xla_runner.stablehlo.program import Op
from xla_runner.stablehlo.walking import Body, rule, structure
from xla_runner.stablehlo.writing import Value


def promoted(b: Body, op: Op, operands: Sequence[Value], positions: Sequence[int]) -> list[Value]:
    """A reducer may compute in wider types than the operands have, which HLO spells out.

    `positions` are those of the operands that the last region combines, in the order of its arguments.
    """
    types, values, arguments = b.program.types, list(operands), op.regions[-1].arguments
    for count, at in enumerate(positions):
        target = types[arguments[count % len(arguments)]]
        values[at] = quantisation.converted(b, values[at], types[op.operands[at]], target)
    return values


def regions(b: Body, op: Op) -> list[int]:
    return [b.computation(region) for region in op.regions]


@rule("reduce", "dimensions")
def _reduce(b: Body, op: Op, *operands: Value) -> Value:
    values = promoted(b, op, operands, range(len(operands)))
    axes = integers(op.fields["dimensions"])
    return b.add("reduce", b.shape, values, dimensions=axes, called_computation_ids=regions(b, op))


@rule("reduce_window", "window_dimensions window_strides base_dilations window_dilations padding")
def _reduce_window(b: Body, op: Op, *operands: Value) -> Value:
    values, fields = promoted(b, op, operands, range(len(operands))), op.fields
    covered = window(
        integers(fields["window_dimensions"]),
        fields.get("padding"),
        stride=fields.get("window_strides"),
        base_dilation=fields.get("base_dilations"),
        window_dilation=fields.get("window_dilations"),
    )
    return b.add("reduce-window", b.shape, values, window=covered, called_computation_ids=regions(b, op))


@rule("select_and_scatter", "window_dimensions window_strides padding")
def _select_and_scatter(b: Body, op: Op, *operands: Value) -> Value:
    values, fields = promoted(b, op, operands, [1, 2]), op.fields
    sizes = integers(fields.get("window_dimensions", [1] * len(b.array.dims)))
    covered = window(sizes, fields.get("padding"), stride=fields.get("window_strides"))
    select, scatter = regions(b, op)
    if values[0].array.type is not b.array.type:
        # HLO selects among elements of the result's type, so the selector narrows them again.
        selector = Body(b.walk, "select", b)
        wide = [selector.parameter(values[2].shape) for _ in range(2)]
        narrow = [selector.convert(each, values[0].array.type) for each in wide]
        chosen = b.program.types[op.regions[0].ops[-1].operands[0]].shape
        select = selector.finish(selector.add("call", chosen, narrow, called_computation_ids=[select]))
        values[0] = b.convert(values[0], b.array.type)
    return b.add("select-and-scatter", b.shape, values, window=covered, called_computation_ids=[select, scatter])


@rule("scatter", "scatter_dimension_numbers indices_are_sorted unique_indices")
def _scatter(b: Body, op: Op, *operands: Value) -> Value:
    indices = len(op.results)
    return b.add(
        "scatter",
        b.shape,
        promoted(b, op, operands, [at for at in range(len(operands)) if at != indices]),
        scatter_dimension_numbers=structure(
            op.fields["scatter_dimension_numbers"],
            ScatterDimensionNumbers,
            scattered_dims_to_operand_dims="scatter_dims_to_operand_dims",
        ),
        indices_are_sorted=op.fields.get("indices_are_sorted", False),
        unique_indices=op.fields.get("unique_indices", False),
        called_computation_ids=regions(b, op),
    )


@rule("map", "dimensions")
def _map(b: Body, op: Op, *operands: Value) -> Value:
    axes = integers(op.fields["dimensions"])
    return b.add("map", b.shape, operands, dimensions=axes, called_computation_ids=regions(b, op))


@rule("sort", "dimension is_stable")
def _sort(b: Body, op: Op, *operands: Value) -> Value:
    axis, is_stable = op.fields.get("dimension", -1) % len(b.array.dims), op.fields.get("is_stable", False)
    return b.add(
        "sort", b.shape, operands, dimensions=[axis], is_stable=is_stable, called_computation_ids=regions(b, op)
    )


@rule("chlo.top_k mhlo.topk", "k largest is_stable")
def _top_k(b: Body, op: Op, x: Value) -> Value:
    options = {name: op.fields.get(name, True) for name in ("largest", "is_stable")}
    return b.add("topk", b.shape, [x], k=op.fields["k"], **options)


@rule("chlo.scan mhlo.scan", "dimension scan_dim_size is_reverse is_associative operandSegmentSizes resultSegmentSizes")
def _scan(b: Body, op: Op, *operands: Value) -> Value:
    associative = {None: TriState.TRI_STATE_UNSPECIFIED, True: TriState.TRI_STATE_TRUE, False: TriState.TRI_STATE_FALSE}
    return b.add(
        "scan",
        b.shape,
        operands,
        dimensions=[op.fields["dimension"]],
        num_carries=op.fields["operandSegmentSizes"][1],
        is_reverse=op.fields.get("is_reverse", False),
        is_associative=associative[op.fields.get("is_associative")],
        called_computation_ids=regions(b, op),
    )
