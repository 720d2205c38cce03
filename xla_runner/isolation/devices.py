"""A piece of a program for many devices, made fit for one machine."""

from xla_runner.hlo import editing, groups
from xla_runner.hlo.module import Instruction, Module, parameters
from xla_runner.isolation.grouping import is_annotation
from xla_runner.proto.xla_data_pb2 import ShapeProto

MOST_VIRTUAL_DEVICES = 8
_GROUP_FIELDS = (
    *("replica_groups", "collective_device_list", "iota_collective_device_list", "mesh_axes_replica_group_list"),
    *("source_target_pairs", "channel_id", "use_global_device_ids"),
)


def for_one_machine(piece: Module) -> tuple[Module, str]:
    """The piece without shardings, or one group of its collective as replicas; and what that made smaller."""
    proto = editing.copy_of(piece)
    proto.ClearField("frontend_attributes")
    instructions = [each for computation in proto.computations for each in computation.instructions]
    for each in instructions:
        each.ClearField("sharding")
        for name in [name for name in each.frontend_attributes.map if name.startswith("xla.sdy.")]:
            del each.frontend_attributes.map[name]
        if is_annotation(each):
            kept = {name: getattr(each, name) for name in ("name", "id", "shape", "operand_ids", "metadata")}
            each.CopyFrom(Instruction(opcode="copy", **kept))
    collective = next((each for each in instructions if each.opcode in groups.COLLECTIVES), None)
    if collective is None:
        count = min(piece.partitions, MOST_VIRTUAL_DEVICES) if piece.find("partition-id") else 1
        replicas = min(piece.replicas, MOST_VIRTUAL_DEVICES) if piece.find("replica-id") else 1
        return piece.replace(proto=proto, replicas=replicas, partitions=count), ""
    size = _group_size(collective, piece)
    count = min(size, MOST_VIRTUAL_DEVICES) if _can_regroup(collective, size) else size
    _regroup(collective, size, count)
    editing.declare_signature(proto, editing.entry_of(proto))
    shrunk = f"{size} devices to {count}" if count < size else ""
    return piece.replace(proto=proto, replicas=count, partitions=1), shrunk


def _group_size(collective: Instruction, piece: Module) -> int:
    listed = groups.listed_groups(collective)
    if collective.source_target_pairs:
        return 1 + max(map(max, listed))
    if collective.opcode == "all-gather" and not collective.shape.tuple_shapes and parameters(piece.entry):
        # A text dump may not say how many replicas there are.
        [axis], [operand, *_] = collective.dimensions, parameters(piece.entry)
        return collective.shape.dimensions[axis] // max(operand.shape.dimensions[axis], 1) or 1
    return len(groups.device_groups(collective, listed, piece.replicas, piece.partitions)[0])


def _can_regroup(collective: Instruction, size: int) -> bool:
    """Whether fewer devices need no other operands, and no change to a partner's shape."""
    if collective.opcode == "all-to-all":
        return bool(collective.dimensions) and size % MOST_VIRTUAL_DEVICES == 0
    if collective.opcode == "reduce-scatter":
        return size % MOST_VIRTUAL_DEVICES == 0
    return collective.opcode not in ("all-gather-start", "ragged-all-to-all")


def _regroup(collective: Instruction, size: int, count: int) -> None:
    pairs = [(pair.source, pair.target) for pair in collective.source_target_pairs]
    for name in _GROUP_FIELDS:
        collective.ClearField(name)
    if pairs and count < size:
        pairs = [(device, (device + 1) % count) for device in range(count)]
    for source, target in pairs:
        collective.source_target_pairs.add(source=source, target=target)
    if not pairs:
        collective.replica_groups.add(replica_ids=range(count))
    results: list[ShapeProto] = list(collective.shape.tuple_shapes) or [collective.shape]
    for result in results if collective.opcode in ("all-gather", "reduce-scatter") else ():
        [axis] = collective.dimensions
        more, fewer = (count, size) if collective.opcode == "all-gather" else (size, count)
        result.dimensions[axis] = result.dimensions[axis] * more // fewer
