"""Ops that exchange data among devices. Each member of a group sees what all members gave."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xla_runner.errors import InputError
from xla_runner.hlo import groups
from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Kernel, Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops.control import started
from xla_runner.interpreter.ops.subcomputations import vectorised
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import U32

# From what each member gave and this device's place among them, to this device's results.
Exchange = Callable[[list[Sequence[Any]], int], Sequence[Any]]


def emit_exchange(
    b: Lowering,
    op: Op,
    members: Sequence[Sequence[int]],
    operands: Sequence[Val],
    results: Sequence[ArrayShape],
    exchange: Exchange,
) -> list[Val]:
    group_of = {device: list(group) for group in members for device in group}
    require(
        set(group_of) == set(range(b.module.devices)),
        f"its groups do not cover the {b.module.devices} devices",
    )
    channel, name = object(), op.proto.name

    def collective(*arrays: Any) -> Sequence[Any]:
        device = devices.current()
        group = group_of[device.number]
        # Copies, because this device may overwrite its own arrays before a peer has read them.
        given = [np.array(array) for array in arrays]
        for peer in group:
            device.world.post((channel, device.number, peer), given)
        return exchange(
            [device.world.collect((channel, peer, device.number), name) for peer in group],
            group.index(device.number),
        )

    return b.emit_vals(collective, [b.dense(operand) for operand in operands], results, effect=True)


def _groups(b: Lowering, op: Op) -> list[list[int]]:
    return groups.device_groups(op.proto, groups.listed_groups(op.proto), b.module.replicas, b.module.partitions)


def _resized(x: Val, axis: int, factor: int, divisor: int = 1) -> ArrayShape:
    require(x.dims[axis] % divisor == 0, "a dimension does not divide among the group")
    return ArrayShape(x.type, (*x.dims[:axis], x.dims[axis] * factor // divisor, *x.dims[axis + 1 :]))


def _plain(operands: Sequence[Val]) -> list[ArrayShape]:
    return [ArrayShape(operand.type, operand.dims) for operand in operands]


def _one_or_all(vals: Sequence[Val]) -> Tree:
    return vals[0] if len(vals) == 1 else tuple(vals)


@rule("replica-id", "partition-id")
def _device_id(b: Lowering, op: Op) -> Val:
    partitions, which = b.module.partitions, op.proto.opcode == "partition-id"

    def device_id() -> list[Any]:
        return [np.uint32(divmod(devices.current().number, partitions)[which])]

    return b.emit_vals(device_id, [], [ArrayShape(U32)])[0]


def _combined(combine: Kernel, arrays: Sequence[Any]) -> Any:
    total, *others = arrays
    for other in others:
        [total] = combine(total, other)
    return total


@rule("all-reduce", "all-reduce-start", "reduce-scatter")
def _all_reduce(b: Lowering, op: Op, *operands: Val) -> Tree:
    members = _groups(b, op)
    combiners = [vectorised(b, b.called(op), [operand, operand]) for operand in operands]
    axis = op.proto.dimensions[0] if op.proto.opcode == "reduce-scatter" else None

    def all_reduce(given: list[Sequence[Any]], place: int) -> list[Any]:
        totals = []
        for combine, arrays in zip(combiners, zip(*given, strict=True), strict=True):
            own = arrays if axis is None else [np.split(each, len(given), axis)[place] for each in arrays]
            totals.append(_combined(combine, own))
        return totals

    results = _plain(operands) if axis is None else [_resized(x, axis, 1, len(members[0])) for x in operands]
    return shapes.unflatten(op.shape, emit_exchange(b, op, members, operands, results, all_reduce))


@rule("all-gather", "all-gather-start")
def _all_gather(b: Lowering, op: Op, *operands: Val) -> Tree:
    members, [axis] = _groups(b, op), op.proto.dimensions

    def all_gather(given: list[Sequence[Any]], _: int) -> list[Any]:
        return [np.concatenate(arrays, axis) for arrays in zip(*given, strict=True)]

    results = emit_exchange(
        b, op, members, operands, [_resized(x, axis, len(members[0])) for x in operands], all_gather
    )
    if op.proto.opcode == "all-gather":
        return shapes.unflatten(op.shape, results)
    return started(b, op, _one_or_all(operands), _one_or_all(results))


@rule("all-to-all")
def _all_to_all(b: Lowering, op: Op, *operands: Val) -> Tree:
    members, axes = _groups(b, op), op.proto.dimensions[:]
    require(axes or len(operands) == len(members[0]), "it needs one operand for each member of a group")

    def all_to_all(given: list[Sequence[Any]], place: int) -> list[Any]:
        if not axes:
            return [arrays[place] for arrays in given]
        return [np.concatenate([np.split(array, len(given), axes[0])[place] for [array] in given], axes[0])]

    return shapes.unflatten(op.shape, emit_exchange(b, op, members, operands, _plain(operands), all_to_all))


@rule("ragged-all-to-all")
def _ragged_all_to_all(b: Lowering, op: Op, *operands: Val) -> Val:
    members = _groups(b, op)
    updates = math.prod(operands[2].dims) // len(members[0])

    def ragged_all_to_all(given: list[Sequence[Any]], place: int) -> list[Any]:
        result = given[place][1].copy()
        for data, _, *tables, _ in given:
            for start, size, offset in zip(
                *(table.ravel()[place * updates :][:updates].tolist() for table in tables), strict=True
            ):
                size = max(min(size, len(data) - start, len(result) - offset), 0) if min(start, offset) >= 0 else 0
                result[offset : offset + size] = data[start : start + size]
        return [result]

    return emit_exchange(b, op, members, operands, _plain(operands[1:2]), ragged_all_to_all)[0]


def _from_sources(b: Lowering, op: Op, operands: Sequence[Val], sources: dict[int, int]) -> list[Val]:
    """Each device gets its source's operands, or zeros if it has none."""

    def forward(given: list[Sequence[Any]], place: int) -> Sequence[Any]:
        return given[sources[place]] if place in sources else [np.zeros_like(array) for array in given[place]]

    require(
        max((*sources, *sources.values()), default=0) < b.module.devices,
        "it names a device that does not exist",
    )
    return emit_exchange(b, op, [range(b.module.devices)], operands, _plain(operands), forward)


def _root_among(op: Op, given: Sequence[Sequence[Any]], position: int) -> int:
    """The place in its group of the root for one operand. A dynamic root is read from the last operand."""
    if not op.proto.has_dynamic_root:
        return 0
    root, *others = {int(arrays[-1][position]) for arrays in given}
    if others or not 0 <= root < len(given):
        raise InputError(
            f"{op.proto.name}: the members of a group must name one root from 0 to {len(given) - 1}, "
            f"not {sorted([root, *others])}"
        )
    return root


@rule("collective-broadcast", "collective-reduce")
def _rooted(b: Lowering, op: Op, *operands: Val) -> Tree:
    """A device that gets nothing has zeros: one in no group, and all but the root of a reduction."""
    data, listed = operands[:-1] if op.proto.has_dynamic_root else operands, _groups(b, op)
    reduces = op.proto.opcode == "collective-reduce"
    combiners = [vectorised(b, b.called(op), [each, each]) for each in data] if reduces else []
    outsiders = set(range(b.module.devices)).difference(*listed)

    def rooted(given: list[Sequence[Any]], place: int) -> list[Any]:
        results = [np.zeros_like(array) for array in given[place][: len(data)]]
        if devices.current().number in outsiders:
            return results
        for position in range(len(data)):
            root, arrays = _root_among(op, given, position), [each[position] for each in given]
            if not reduces:
                results[position] = arrays[root]
            elif place == root:
                results[position] = _combined(combiners[position], arrays)
        return results

    members = [*listed, *([device] for device in outsiders)]
    return shapes.unflatten(op.shape, emit_exchange(b, op, members, operands, _plain(data), rooted))


@rule("collective-permute", "collective-permute-start")
def _collective_permute(b: Lowering, op: Op, *operands: Val) -> Tree:
    require(not op.proto.dynamic_slice_sizes, "the in-place form of collective-permute is not supported")
    pairs = _groups(b, op) if op.proto.source_target_pairs else []
    results = _from_sources(b, op, operands, {target: source for source, target in pairs})
    if op.proto.opcode == "collective-permute":
        return shapes.unflatten(op.shape, results)
    return started(b, op, _one_or_all(operands), _one_or_all(results))


@rule("all-gather-done", "collective-permute-done")
def _done(b: Lowering, op: Op, state: Tree) -> Tree:
    return state[1]


@rule("all-reduce-done")
def _all_reduce_done(b: Lowering, op: Op, result: Tree) -> Tree:
    return result
