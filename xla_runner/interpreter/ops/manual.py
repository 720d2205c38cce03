"""The borders of manually partitioned regions, as `shard_map` makes them.

Every partition of a sharded program holds whole arrays. Entering a region takes the partition's own
shard, and leaving it gathers the shards again. A value that leaves unreduced is summed at once.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any

from xla_runner.hlo import sharding
from xla_runner.hlo.module import Instruction
from xla_runner.hlo.sharding import Tiling
from xla_runner.interpreter import devices
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.collectives import emit_exchange
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.elementwise import arithmetic
from xla_runner.literals import shapes

_ENTER = ("SPMDFullToShardShape", "xla.sdy.GlobalToLocalShape")
_LEAVE = ("SPMDShardToFullShape", "xla.sdy.LocalToGlobalShape")
TARGETS = (*_ENTER, *_LEAVE)


def _tilings(b: Lowering, op: Op, whole: Op, attribute: str) -> list[Tiling]:
    """`whole` is the instruction on the unpartitioned side of the border."""
    found = op.proto.frontend_attributes.map
    if attribute in found:
        meshes = sharding.shardy_meshes(b.module.proto.frontend_attributes.map.get("xla.sdy.meshes", ""))
        return sharding.from_shardy(found[attribute], found.get("xla.sdy.manual_axes", ""), meshes)
    tiling = sharding.from_gspmd(whole.proto.sharding, len(whole.dims))
    local = op.dims if whole is not op else b.operand(op, 0).dims
    # Axes that stay automatic cut the whole array's sharding further, but not the region's shape.
    counts = tuple(-(-size // part) if part else 1 for size, part in zip(whole.dims, local, strict=True))
    spare = [count // manual for count, manual in zip(tiling.counts, counts, strict=True)]
    tiles = {
        device: tuple(at // step for at, step in zip(tile, spare, strict=True)) for device, tile in tiling.tiles.items()
    }
    return [Tiling(counts, tiles, tiling.unreduced)]


@target(*_ENTER)
def _enter(b: Lowering, op: Op, *operands: Val) -> Tree:
    tilings = _tilings(b, op, b.operand(op, 0), "xla.sdy.in_shardings") if operands else []
    partitions = b.module.partitions

    def own_shards(*arrays: Any) -> list[Any]:
        partition = devices.current().number % partitions
        return [tiling.shard(array, partition) for tiling, array in zip(tilings, arrays, strict=True)]

    return shapes.unflatten(op.shape, b.emit_vals(own_shards, [b.dense(each) for each in operands], op.leaves))


@target(*_LEAVE)
def _leave(b: Lowering, op: Op, *operands: Val) -> Tree:
    tilings, results = _tilings(b, op, op, "xla.sdy.out_shardings"), op.leaves
    partitions = b.module.partitions
    members = [range(start, start + partitions) for start in range(0, b.module.devices, partitions)]

    counts = [tiling.term_count(partitions) for tiling in tilings]

    def assemble(given: list[Sequence[Any]], place: int) -> list[Any]:
        by_value = zip(tilings, zip(*given, strict=True), results, strict=True)
        return [term for tiling, shards, leaf in by_value for term in tiling.terms(shards, leaf.dims, place)]

    declared = [leaf for leaf, count in zip(results, counts, strict=True) for _ in range(count)]
    terms = iter(emit_exchange(b, op, members, shapes.leaves(operands), declared, assemble))
    wholes = [_reduced(b, tiling, list(islice(terms, count))) for tiling, count in zip(tilings, counts, strict=True)]
    return shapes.unflatten(op.shape, wholes)


def _reduced(b: Lowering, tiling: Tiling, terms: Sequence[Val]) -> Val:
    return reduce(partial(arithmetic, b, tiling.unreduced.opcode), terms) if tiling.unreduced else terms[0]


def adds_shards(call: Instruction) -> bool:
    """Whether some value leaves a manual region here unreduced."""
    if call.custom_call_target not in _LEAVE:
        return False
    in_shardy = "unreduced" in call.frontend_attributes.map.get("xla.sdy.out_shardings", "")
    return in_shardy or bool(sharding.from_gspmd(call.sharding, len(call.shape.dimensions)).unreduced)
