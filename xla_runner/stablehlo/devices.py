"""Collectives, transfers, and Shardy's ops, which are written as XLA writes them in HLO."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import TOKEN, U32
from xla_runner.proto.xla_data_pb2 import AxisRefProto, MeshAxesReplicaGroupListProto, MeshProto
from xla_runner.stablehlo import control, reductions
from xla_runner.stablehlo.movement import integers
from xla_runner.stablehlo.program import Entries, Op
from xla_runner.stablehlo.walking import Body, Results, rule, short_name
from xla_runner.stablehlo.writing import Value, packed_shape, shape_proto

_GROUPS = "replica_groups channel_handle use_global_device_ids"
_TOKEN = ArrayShape(TOKEN)
_HOST_CONTEXT = ArrayShape(U32)


def _channel(op: Op) -> dict[str, Any]:
    handle = op.fields.get("channel_handle", {}).get("handle", 0)
    return {"channel_id": handle} if handle > 0 else {}


def replica_groups(b: Body, stated: Any) -> dict[str, Any]:
    if not isinstance(stated, Entries):
        # Groups of unequal size are padded with -1.
        return {"replica_groups": [{"replica_ids": [each for each in integers(row) if each >= 0]} for row in stated]}
    mesh = b.program.meshes[stated["mesh"]] if isinstance(stated["mesh"], str) else stated["mesh"]
    names = [axis["name"] for axis in mesh["axes"]]
    device_ids = mesh["device_ids"]
    by_axes = MeshAxesReplicaGroupListProto(
        mesh=MeshProto(axes=map(dict, mesh["axes"]), device_ids=[] if device_ids is None else integers(device_ids)),
        axes=[
            AxisRefProto(mesh_axis_index=names.index(axis["name"]), sub_axis_info=axis["sub_axis_info"])
            for axis in stated["axes"]
        ],
    )
    return {"mesh_axes_replica_group_list": by_axes}


def _collective(b: Body, op: Op, opcode: str, shape: Any, operands: Sequence[Value], **fields: Any) -> Value:
    flags: dict[str, Any] = {
        name: True for name in ("use_global_device_ids", "has_dynamic_root") if op.fields.get(name)
    }
    groups = replica_groups(b, op.fields["replica_groups"])
    return b.add(opcode, shape, operands, **groups, **_channel(op), **flags, **fields)


@rule("replica_id partition_id")
def _device_id(b: Body, op: Op) -> Value:
    return b.add(short_name(op).replace("_", "-"), b.shape)


@rule("all_gather", f"all_gather_dim {_GROUPS}")
def _all_gather(b: Body, op: Op, *operands: Value) -> Value:
    return _collective(b, op, "all-gather", b.shape, operands, dimensions=[op.fields["all_gather_dim"]])


@rule("all_reduce", _GROUPS)
@rule("reduce_scatter", f"scatter_dimension {_GROUPS}")
@rule("collective_reduce", f"has_dynamic_root {_GROUPS}")
def _reducing(b: Body, op: Op, *operands: Value) -> Value:
    values = reductions.promoted(b, op, operands, range(len(op.results)))
    axes = integers(op.fields.get("scatter_dimension", ()))
    opcode, combiner = short_name(op).replace("_", "-"), reductions.regions(b, op)
    return _collective(b, op, opcode, b.shape, values, dimensions=axes, called_computation_ids=combiner)


@rule("cross-replica-sum", "replica_groups")
def _cross_replica_sum(b: Body, op: Op, x: Value) -> Value:
    adder, scalar = Body(b.walk, "sum", b), ArrayShape(x.array.type)
    total = adder.add("add", scalar, [adder.parameter(scalar), adder.parameter(scalar)])
    return _collective(b, op, "all-reduce", b.shape, [x], called_computation_ids=[adder.finish(total)])


@rule("collective_broadcast", "replica_groups channel_handle has_dynamic_root")
def _collective_broadcast(b: Body, op: Op, *operands: Value) -> Value:
    return _collective(b, op, "collective-broadcast", b.shape, operands)


@rule("all_to_all", "split_dimension concat_dimension split_count replica_groups channel_handle")
def _all_to_all(b: Body, op: Op, *operands: Value) -> Results:
    if "split_dimension" not in op.fields:
        # MHLO's other form has one operand for each peer.
        return b.unpacked(_collective(b, op, "all-to-all", tuple(b.shapes), operands), len(operands))
    split, joined, count = (op.fields[name] for name in ("split_dimension", "concat_dimension", "split_count"))

    def exchanged(x: Value, result: Any) -> Value:
        # HLO joins the parts along the axis that it split.
        parts = _collective(b, op, "all-to-all", x.shape, [x], dimensions=[split])
        if split == joined:
            return parts
        by_peer = b.reshape(parts, [*x.dims[:split], count, x.dims[split] // count, *x.dims[split + 1 :]])
        order = [axis for axis in range(len(by_peer.dims)) if axis != split]
        order.insert(joined, split)
        return b.reshape(b.transpose(by_peer, order), result.dims)

    return [exchanged(x, result) for x, result in zip(operands, b.shapes, strict=True)]


@rule("collective_permute", "source_target_pairs channel_handle")
def _collective_permute(b: Body, op: Op, x: Value) -> Value:
    pairs = [{"source": source, "target": target} for source, target in op.fields["source_target_pairs"].tolist()]
    return b.add("collective-permute", b.shape, [x], source_target_pairs=pairs, **_channel(op))


@rule("infeed", "infeed_config layout")
def _infeed(b: Body, op: Op, token: Value) -> Results:
    data = tuple(b.shapes[:-1])
    taken = b.add("infeed", (data, _TOKEN), [token], infeed_config=as_bytes(op.fields.get("infeed_config", "")))
    whole = b.element(taken, 0)
    return [*(b.element(whole, position) for position in range(len(data))), b.element(taken, 1)]


@rule("outfeed", "outfeed_config")
def _outfeed(b: Body, op: Op, *operands: Value) -> Value:
    data, config = b.tuple(operands[:-1]), as_bytes(op.fields.get("outfeed_config", ""))
    return b.add("outfeed", _TOKEN, [data, operands[-1]], outfeed_shape=shape_proto(data.shape), outfeed_config=config)


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _transfer(b: Body, op: Op, data: Any, operands: Sequence[Value], result: Any) -> Value:
    fields = {**_channel(op), "is_host_transfer": op.fields.get("is_host_transfer", False)}
    start = b.add(short_name(op), (data, _HOST_CONTEXT, _TOKEN), operands, **fields)
    b.annotate(start, {"mhlo.frontend_attributes": op.fields.get("mhlo.frontend_attributes", {})})
    if np.size(pairs := op.fields.get("source_target_pairs", ())):
        listed = ",".join(f"{{{source},{target}}}" for source, target in pairs)
        b.instruction(start).frontend_attributes.map["_xla_send_recv_source_target_pairs"] = f"{{{listed}}}"
    return b.add(f"{short_name(op)}-done", result, [start], **fields)


@rule("send", "channel_handle is_host_transfer source_target_pairs")
def _send(b: Body, op: Op, *operands: Value) -> Value:
    data = b.packed(operands[:-1])
    return _transfer(b, op, data.shape, [data, operands[-1]], _TOKEN)


@rule("recv", "channel_handle is_host_transfer source_target_pairs")
def _recv(b: Body, op: Op, token: Value) -> Results:
    data = packed_shape(b.shapes[:-1])
    done = _transfer(b, op, data, [token], (data, _TOKEN))
    return [*b.unpacked(b.element(done, 0), len(op.results) - 1), b.element(done, 1)]


def marker(b: Body, target: str, operands: Sequence[Value], shape: Any, **attributes: str) -> Value:
    """One of the custom calls that carry Shardy's annotations through HLO."""
    return b.custom_call(
        target,
        shape,
        operands,
        custom_call_has_side_effect=target != "Sharding",
        frontend_attributes={"map": {f"xla.sdy.{name}": text for name, text in attributes.items()}},
    )


def per_value(sharding: str) -> str:
    return f"#sdy.sharding_per_value<[{sharding.removeprefix('#sdy.sharding')}]>"


# On whole arrays, each of these only says where the elements are to be.
@rule("sdy.sharding_constraint sdy.reshard", "sharding")
@rule(
    """sdy.all_gather sdy.all_reduce sdy.all_slice sdy.all_to_all sdy.collective_permute sdy.reduce_scatter
    sdy.replicated_to_unreduced sdy.sharded_to_unreduced""",
    "out_sharding axes gathering_axes params reduce_scatter_axes reduction_axes reduction_op slicing_axes",
)
def _placed(b: Body, op: Op, x: Value) -> Value:
    sharding = op.fields.get("sharding") or op.fields["out_sharding"]
    return marker(b, "Sharding", [x], b.shape, sharding=per_value(sharding))


@rule("sdy.data_flow_edge sdy.func_data_flow_edge", "sharding")
@rule("sdy.propagation_barrier", "allowed_direction")
@rule("sdy.sharding_group", "group_id")
def _advice(b: Body, op: Op, x: Value) -> Results:
    return [x] * len(op.results)


@rule("sdy.manual_computation", "in_shardings out_shardings manual_axes")
def _manual_computation(b: Body, op: Op, *operands: Value) -> Results:
    fields, shards = op.fields, [b.program.types[number].shape for number in op.regions[0].arguments]
    border = {"manual_axes": fields["manual_axes"]}
    if operands:
        shape = packed_shape(shards)
        entered = marker(
            b, "xla.sdy.GlobalToLocalShape", operands, shape, in_shardings=fields["in_shardings"], **border
        )
        operands = tuple(b.unpacked(entered, len(shards)))
    call = control.called_region(b, op.regions[0], operands, "xla.sdy.manual_computation_body")
    b.instruction(call).frontend_attributes.map["inlineable"] = "false"
    if not op.results:
        return []
    results = b.unpacked(call, len(op.results))
    return marker(b, "xla.sdy.LocalToGlobalShape", results, b.shape, out_shardings=fields["out_shardings"], **border)
