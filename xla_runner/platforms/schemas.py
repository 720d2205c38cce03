"""The protobuf schemas inside one build of XLA, which say what that build understands."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo.module import Instruction, Module, shape_of
from xla_runner.literals import shapes, wire
from xla_runner.proto.hlo_pb2 import CONVOLUTION_KIND_DGRAD
from xla_runner.worker import client
from xla_runner.worker.launch import WorkerKind

_LONGEST_DESCRIPTOR = 1 << 20
_NAME, _PACKAGE = 1, 2


@cache
def library_of(kind: WorkerKind) -> str:
    """The file that holds that worker's compiler."""
    return str(client.call("library", "starting", kind)["path"])


def _mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)


def mentions(library: str, word: str) -> bool:
    with _mapped(library) as contents:
        return contents.find(word.encode() + b"\0") >= 0


@cache
def _schema(library: str, file: str) -> FileDescriptorProto | None:
    """protobuf compiles each schema into the library, serialised. A plugin that is not XLA has none."""
    beginning = b"".join(wire.delimited(_NAME, [file.encode()]) + wire.delimited(_PACKAGE, [b"xla"]))
    with _mapped(library) as contents:
        start = contents.find(beginning)
        if start < 0:
            return None
        from_start = memoryview(contents[start : start + _LONGEST_DESCRIPTOR])
    pieces: wire.Chunks = []
    # The zero byte that follows it is no field.
    with suppress(InputError):
        for number, kind, payload in wire.fields(from_start):
            pieces += wire.delimited(number, [payload]) if kind == wire.DELIMITED else []
    return FileDescriptorProto.FromString(b"".join(pieces))


@cache
def debug_options_class(library: str) -> Any:
    schema = _schema(library, "xla/xla.proto")
    if schema is None:
        return None
    schema.ClearField("dependency")
    own_types = {each.name for each in schema.message_type} | {each.name for each in schema.enum_type}
    for message in schema.message_type:
        _make_foreign_fields_opaque(message, own_types)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("xla.DebugOptions"))


def _make_foreign_fields_opaque(message: DescriptorProto, own_types: set[str]) -> None:
    """So that no other schema is needed."""
    for field in message.field:
        if field.type_name and field.type_name.removeprefix(".xla.").partition(".")[0] not in own_types:
            field.type = field.TYPE_INT32 if field.type == field.TYPE_ENUM else field.TYPE_BYTES
            field.ClearField("type_name")
    for inner in message.nested_type:
        _make_foreign_fields_opaque(inner, own_types)


def _recent_fields(module: Module) -> Iterator[tuple[Instruction, str]]:
    """Those that change what an instruction computes."""
    for each in module.find("compare", "convolution", "dot", "collective-broadcast"):
        uses = {
            "comparison_order": each.comparison_order == "WEAK",
            "conv_kind": each.conv_kind == CONVOLUTION_KIND_DGRAD,
            "has_dynamic_root": each.has_dynamic_root,
            # Newer parsers write an empty one for every product.
            "block_scaling_config": each.block_scaling_config.ByteSize() > 0,
        }
        yield from ((each, field) for field, is_used in uses.items() if is_used)


def require_known_fields(module: Module, kind: WorkerKind) -> None:
    """An older XLA drops a field that it does not know, and would then be blamed for another answer."""
    used = {field: each.name for each, field in _recent_fields(module)}
    schema = used and _schema(library_of(kind), "xla/service/hlo.proto")
    if not schema:
        return
    [instruction] = (each for each in schema.message_type if each.name == "HloInstructionProto")
    for field in used.keys() - {each.name for each in instruction.field}:
        raise RunnerError(f"{used[field]}: this platform's XLA is too old to know its {field}")


def unknown_element_types(module: Module, kind: WorkerKind) -> list[str]:
    """Those of the module's that are newer than that worker's XLA."""
    schema = _schema(library_of(kind), "xla/xla_data.proto")
    if not schema:
        return []
    known = {value.number for each in schema.enum_type if each.name == "PrimitiveType" for value in each.value}
    used = {leaf.type for each in module.instructions() for leaf in shapes.leaves(shape_of(each))}
    return sorted(each.name for each in used if each.number not in known)
