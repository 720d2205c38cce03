"""Which devices take part in a collective. Device d is replica d // partitions, partition d % partitions."""

from xla_runner.hlo import sharding
from xla_runner.hlo.module import Instruction

# With a channel but without global ids, these span the listed replicas of every partition.
SPANNING_COLLECTIVES = (
    "all-gather",
    "all-gather-start",
    "all-reduce",
    "all-reduce-start",
    "reduce-scatter",
    "collective-reduce",
)
COLLECTIVES = (
    *SPANNING_COLLECTIVES,
    *(
        "all-to-all",
        "ragged-all-to-all",
        "collective-broadcast",
        "collective-permute",
        "collective-permute-start",
    ),
)


def listed_groups(collective: Instruction) -> list[list[int]]:
    """The groups or source-target pairs as the instruction gives them; none means everyone."""
    groups: list[list[int]]
    if collective.HasField("iota_collective_device_list"):
        iota = collective.iota_collective_device_list
        order = sharding.iota_order(iota.iota_reshape_dims, iota.iota_transpose_perm)
        groups = order.reshape(iota.num_replica_groups, iota.num_devices_per_group).tolist()
    elif collective.HasField("mesh_axes_replica_group_list"):
        by_mesh = collective.mesh_axes_replica_group_list
        groups = sharding.mesh_groups(by_mesh.mesh, by_mesh.axes).tolist()
    elif collective.source_target_pairs:
        groups = [[pair.source, pair.target] for pair in collective.source_target_pairs]
    else:
        listed = collective.collective_device_list.replica_groups or collective.replica_groups
        groups = [list(group.replica_ids) for group in listed if group.replica_ids]
    return groups


def lists_replicas(collective: Instruction) -> bool:
    if collective.use_global_device_ids:
        return False
    return not collective.channel_id or collective.opcode in SPANNING_COLLECTIVES


def device_groups(collective: Instruction, listed: list[list[int]], replicas: int, partitions: int) -> list[list[int]]:
    """`listed` in device numbers, for the four modes of the specification."""
    if collective.use_global_device_ids:
        return listed or [list(range(replicas * partitions))]
    if not lists_replicas(collective):
        listed = listed or [list(range(partitions))]
        return [[replica * partitions + each for each in group] for replica in range(replicas) for group in listed]
    listed = listed or [list(range(replicas))]
    if collective.channel_id:
        return [[each * partitions + part for each in group for part in range(partitions)] for group in listed]
    return [[each * partitions + part for each in group] for part in range(partitions) for group in listed]
