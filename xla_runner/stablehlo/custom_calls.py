"""Custom calls, which keep their target, their configuration and their layouts."""

from collections.abc import Sequence
from typing import Any

from xla_runner.literals.shapes import ArrayShape, Shape
from xla_runner.proto.hlo_pb2 import CustomCallApiVersion
from xla_runner.stablehlo import configs, control, devices
from xla_runner.stablehlo.movement import integers
from xla_runner.stablehlo.program import Entries, Op
from xla_runner.stablehlo.walking import Body, Results, rule
from xla_runner.stablehlo.writing import Value, packed_shape, shape_proto


def _laid_out(shapes: Sequence[Shape], layouts: Any) -> list[Shape]:
    """Each layout lists axes from minor to major. Those of a single tuple are for its elements."""
    if layouts is None:
        return list(shapes)
    if len(shapes) == 1 and not isinstance(shapes[0], ArrayShape):
        return [tuple(_laid_out(shapes[0], layouts))]
    laid_out: list[Shape] = []
    for shape, layout in zip(shapes, layouts, strict=True):
        assert isinstance(shape, ArrayShape)
        order = integers(layout)[::-1]
        laid_out.append(shape if order == sorted(order) else shape._replace(order=tuple(order)))
    return laid_out


def _configuration(fields: Entries) -> dict[str, Any]:
    config = fields.get("mhlo.backend_config", fields.get("backend_config", ""))
    if isinstance(config, Entries):
        typed = CustomCallApiVersion.API_VERSION_TYPED_FFI
        return {"backend_config": configs.remembered(config), "custom_call_api_version": typed}
    version = fields.get("api_version", CustomCallApiVersion.API_VERSION_ORIGINAL)
    return {"backend_config": devices.as_bytes(config), "custom_call_api_version": version}


# A target gives its own meaning to any attribute.
@rule("custom_call", None)
def _custom_call(b: Body, op: Op, *operands: Value) -> Results:
    fields, target = op.fields, op.fields["call_target_name"]
    if results := control.as_named_op(b, op, target, fields.get("mhlo.attributes", Entries()), operands):
        return results
    if target == "ragged_all_to_all":
        config = fields.get("backend_config") or fields["mhlo.backend_config"]
        groups = devices.replica_groups(b, config["replica_groups"])
        return b.add("ragged-all-to-all", b.shape, operands, channel_id=config.get("channel_id", 0), **groups)
    constraints: dict[str, Any] = {}
    if "operand_layouts" in fields:
        wanted = _laid_out([each.shape for each in operands], fields["operand_layouts"])
        constraints = {"constrain_layout": True, "operand_shapes_with_layout": map(shape_proto, wanted)}
    aliases = [
        {
            "output_shape_index": alias["output_tuple_indices"],
            "operand_index": alias["operand_index"],
            "operand_shape_index": alias["operand_tuple_indices"],
        }
        for alias in fields.get("output_operand_aliases", ())
    ]
    return b.custom_call(
        target,
        packed_shape(_laid_out(b.shapes, fields.get("result_layouts"))),
        operands,
        custom_call_has_side_effect=fields.get("has_side_effect", False),
        called_computation_ids=[b.function(name) for name in fields.get("called_computations", ())],
        output_operand_aliasing=aliases,
        **_configuration(fields),
        **constraints,
    )
