"""A hash of what a module computes: blind to names, ids, metadata, order and the XLA release that parsed it."""

import hashlib
from typing import Any

from google.protobuf.message import Message

from xla_runner.hlo import round_trip
from xla_runner.hlo.module import Instruction, Module
from xla_runner.literals import codec, shapes
from xla_runner.proto.xla_data_pb2 import LiteralProto, ShapeProto

_IGNORED = {
    *("name", "id", "operand_ids", "called_computation_ids", "control_predecessor_ids", "metadata"),
    *("statistics_viz", "original_value", "comparison_type", "comparison_order", "async_execution_thread"),
}


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    if isinstance(value, ShapeProto):
        return shapes.map_tree(lambda leaf: f"{leaf}{leaf.order or ''}", shapes.from_proto(value))
    if isinstance(value, LiteralProto):
        return hashlib.sha256(b"".join(codec.encode(codec.from_proto(value)))).hexdigest()
    if isinstance(value, Message):
        skipped = _IGNORED if isinstance(value, Instruction) else {"metadata"}
        fields = [(field.name, _canonical(item)) for field, item in value.ListFields() if field.name not in skipped]
        return [(name, item) for name, item in fields if item != []]
    if isinstance(value, str | bytes | int | float):
        return value
    return sorted(value.items()) if hasattr(value, "items") else [_canonical(each) for each in value]


def fingerprint(module: Module) -> str:
    computations: dict[int, str] = {}
    for computation in module.proto.computations:
        hashes: dict[int, str] = {}
        for each in computation.instructions:
            attributes = [pair for pair in _canonical(each) if not _is_default_precision(pair)]
            attributes += [("comparison_order", "WEAK")] * (each.comparison_order == "WEAK")
            operands = [hashes[number] for number in each.operand_ids]
            called = [computations[number] for number in each.called_computation_ids]
            hashes[each.id] = _digest(attributes, each.comparison_type == "TOTALORDER", operands, called)
        computations[computation.id] = _digest(hashes[computation.root_id], sorted(hashes.values()))
    aliases = _canonical(module.proto.input_output_alias)
    return _digest(computations[module.entry.id], aliases, module.replicas, module.partitions)[:32]


def has_fingerprint(module: Module, stored: str | None) -> bool:
    """Goldens of StableHLO may hold the fingerprint of XLA's conversion of it."""
    if stored == fingerprint(module):
        return True
    return module.stablehlo is not None and stored == fingerprint(round_trip.as_converted(module))


def _is_default_precision(attribute: tuple[str, Any]) -> bool:
    """Releases differ in whether they write these out."""
    name, value = attribute
    return name == "precision_config" and all(key == "operand_precision" and not any(items) for key, items in value)
