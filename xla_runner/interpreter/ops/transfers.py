"""Infeed, outfeed, send and recv: data to and from the host, or between two devices."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.hlo import groups
from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.devices import Device
from xla_runner.interpreter.graph import Tree
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Shape, Value
from xla_runner.literals.types import TOKEN, U32


def _give(b: Lowering, data: Tree, deliver: Callable[[Device, Value], None]) -> None:
    vals = shapes.leaves(data)

    def give(*arrays: Any) -> tuple[()]:
        copies = (
            None if val.type is TOKEN else np.array(each, val.type.dtype)
            for val, each in zip(vals, arrays, strict=True)
        )
        deliver(devices.current(), shapes.unflatten(data, copies))
        return ()

    b.emit_many(give, [b.dense(val) for val in vals], [], effect=True)


def _take(b: Lowering, op: Op, shape: Shape, fetch: Callable[[Device], Value]) -> Tree:
    leaves = shapes.leaves(shape)
    storage = [b.numerics.storage(leaf.type) for leaf in leaves]

    def take() -> list[Any]:
        value = fetch(devices.current())
        if not shapes.fits(value, shape):
            found = shapes.describe(shapes.shape_of(value))
            raise RunnerError(f"{op.proto.name} expects {shapes.describe(shape)} but was given {found}")
        return [
            np.asarray(False if each is None else each, dtype)
            for each, dtype in zip(shapes.leaves(value), storage, strict=True)
        ]

    return shapes.unflatten(shape, b.emit_vals(take, [], leaves, effect=True))


def _from_host(op: Op) -> Callable[[Device], Value]:
    def fetch(device: Device) -> Value:
        if not device.host.infeed:
            raise RunnerError(f"{op.proto.name} finds no data from the host; pass it as run(..., infeed=[...])")
        return device.host.infeed.popleft()

    return fetch


def _to_host(device: Device, value: Value) -> None:
    device.host.outfeed.append(value)


def _pairs(b: Lowering, op: Op) -> list[list[int]]:
    """The (source, target) devices of a send or a recv."""
    text = op.proto.frontend_attributes.map.get("_xla_send_recv_source_target_pairs")
    if text is None:
        return [[device, device] for device in range(b.module.devices)]
    listed = [[int(source), int(target)] for source, target in re.findall(r"(\d+)\s*,\s*(\d+)", text)]
    pairs = groups.device_groups(op.proto, listed, b.module.replicas, b.module.partitions) if listed else []
    require(max(map(max, listed), default=0) < b.module.devices, "it names a device that does not exist")
    return pairs


@rule("infeed")
def _infeed(b: Lowering, op: Op, token: Tree) -> Tree:
    return _take(b, op, op.shape[0], _from_host(op)), b.token()  # type: ignore[arg-type]


@rule("outfeed", dynamic=True)
def _outfeed(b: Lowering, op: Op, data: Tree, token: Tree) -> Tree:
    _give(b, data, _to_host)
    return b.token()


@rule("send", dynamic=True)
def _send(b: Lowering, op: Op, data: Tree, token: Tree) -> Tree:
    channel = op.proto.channel_id
    targets = {} if op.proto.is_host_transfer else {pair[0]: pair[1] for pair in _pairs(b, op)}

    def to_peer(device: Device, value: Value) -> None:
        if device.number in targets:
            device.world.post((channel, device.number, targets[device.number]), value)

    _give(b, data, _to_host if op.proto.is_host_transfer else to_peer)
    return data, b.scalar(U32, 0), b.token()


@rule("send-done")
def _send_done(b: Lowering, op: Op, state: Tree) -> Tree:
    return b.token()


@rule("recv")
def _recv(b: Lowering, op: Op, token: Tree) -> Tree:
    # The data arrives at recv-done, so that a send may stand between the two.
    return b.zeros(op.shape)


@rule("recv-done")
def _recv_done(b: Lowering, op: Op, state: Tree) -> Tree:
    shape: Shape = op.shape[0]  # type: ignore[assignment]
    if op.proto.is_host_transfer:
        return _take(b, op, shape, _from_host(op)), b.token()
    channel = op.proto.channel_id
    # In a pipelined loop the recv may be in another computation.
    starts = [b.operand(op, 0).proto, *(each for each in b.module.find("recv") if each.channel_id == channel)]
    start = next(each for each in starts if each.opcode == "recv")
    sources = {target: source for source, target in _pairs(b, Op(start, ()))}

    def from_peer(device: Device) -> Value:
        if device.number not in sources:
            return shapes.zeros(shape)
        received: Value = device.world.collect((channel, sources[device.number], device.number), op.proto.name)
        return received

    return _take(b, op, shape, from_peer), b.token()
