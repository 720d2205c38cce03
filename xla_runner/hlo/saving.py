"""A loaded module as the contents of a file, in any module format."""

import re
from pathlib import Path

from xla_runner.errors import InputError
from xla_runner.hlo import round_trip
from xla_runner.hlo.module import ELIDED, Module
from xla_runner.literals import codec, messages, wire
from xla_runner.literals.records import Iteration
from xla_runner.proto.hlo_pb2 import HloModuleProto, HloProto, HloSnapshot
from xla_runner.worker import client

MESSAGES = {"module": HloModuleProto, "hlo-proto": HloProto, "snapshot": HloSnapshot}
MLIR_SUFFIXES = (".mlir", ".stablehlo", ".mhlo")


def hlo_text(module: Module) -> str:
    text: str = client.call("to_text", "printing the module", module=module.proto.SerializeToString()).decode()
    header, newline, rest = text.partition("\n")
    counts = {"replica_count": module.replicas, "num_partitions": module.partitions}
    header += "".join(f", {name}={count}" for name, count in counts.items() if count > 1)
    return header + newline + rest.replace(f'custom-call(), custom_call_target="{ELIDED}"', "constant({...})")


def stablehlo_text(module: Module) -> str:
    module.require_constants()
    if module.stablehlo:
        return module.stablehlo.decode()
    if module.is_optimized:
        raise InputError("an optimised module depends on its layouts, which StableHLO cannot hold")
    serialized = round_trip.prepared(module).proto.SerializeToString()
    text: str = client.call("to_mlir", "converting the module", module=serialized).decode()
    if module.devices == 1:
        return text
    counts = f"mhlo.num_partitions = {module.partitions} : i32, mhlo.num_replicas = {module.replicas} : i32, "
    text = re.sub(r"(, )?mhlo\.num_(partitions|replicas) = \d+ : i32(?(1)|(, )?)", "", text)
    return re.sub(r"^module .*?attributes \{", lambda found: found[0] + counts, text, count=1, flags=re.MULTILINE)


def contents(module: Module, path: Path, kind: str = "module", literals: Iteration | None = None) -> bytes:
    """What a file named `path` holds. `kind` chooses the message, if it is a protobuf."""
    if path.suffix in MLIR_SUFFIXES:
        return stablehlo_text(module).encode()
    if module.stablehlo:
        # XLA's tools are to read the file, and our own reading has custom calls that only the reference knows.
        module = round_trip.as_converted(module)
    if path.suffix in (".hlo", ".txt"):
        return hlo_text(module).encode()
    if path.suffix != ".pb" and messages.encoding_for(path) == "binary":
        raise InputError(f"{path.suffix or path} names no module format; use .hlo, .mlir, .pb, .pbtxt or .json")
    module.require_constants()
    proto = HloModuleProto()
    proto.CopyFrom(module.proto)
    if module.devices > 1:
        # The one place in the message that can hold the counts.
        proto.ClearField("device_assignment")
        proto.device_assignment.replica_count, proto.device_assignment.computation_count = (
            module.replicas,
            module.partitions,
        )
        for partition in range(module.partitions):
            proto.device_assignment.computation_devices.add(
                replica_device_ids=range(partition, module.devices, module.partitions)
            )
    chunks: wire.Chunks = [proto.SerializeToString()]
    for _ in range(list(MESSAGES).index(kind)):
        chunks = wire.delimited(1, chunks)
    if kind == "snapshot" and literals:
        for argument in literals.arguments:
            chunks += wire.delimited(HloSnapshot.ARGUMENTS_FIELD_NUMBER, codec.encode(*argument))
        if literals.answer and not literals.plain:
            chunks += wire.delimited(HloSnapshot.RESULT_FIELD_NUMBER, codec.encode(*literals.answer))
    return messages.render(b"".join(chunks), MESSAGES[kind], messages.encoding_for(path))
