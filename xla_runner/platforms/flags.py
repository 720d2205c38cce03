"""XLA's flags, by the schema of the very library that is to take them. Each release has other ones."""

import difflib
import re
from collections.abc import Mapping
from typing import TypeAlias

from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo import debug_options
from xla_runner.literals import wire
from xla_runner.platforms import schemas
from xla_runner.worker import client, environment, launch
from xla_runner.worker.launch import WorkerKind

Typed: TypeAlias = str | bool | int

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_NUMBERS: dict[int, tuple[type, str]] = {
    FieldDescriptor.CPPTYPE_INT32: (int, "a whole number"),
    FieldDescriptor.CPPTYPE_INT64: (int, "a whole number"),
    FieldDescriptor.CPPTYPE_FLOAT: (float, "a number"),
    FieldDescriptor.CPPTYPE_DOUBLE: (float, "a number"),
}
# Fields of CompileOptionsProto, of its ExecutableBuildOptionsProto, and of an OptionOverrideProto.
BUILD_OPTIONS, OVERRIDES = 3, 7
_DEBUG_OPTIONS = 3
_STRING, _BOOL, _INTEGER = 1, 2, 3


def typed(flags: Mapping[str, str], kind: WorkerKind) -> tuple[dict[str, Typed], WorkerKind]:
    """The flags that one compilation can override, and the kind of worker whose XLA_FLAGS holds the others."""
    if not flags:
        return {}, kind
    library = schemas.library_of(kind)
    options = schemas.debug_options_class(library)
    if options is None:
        return {name: _by_spelling(value) for name, value in flags.items()}, kind
    fields = options.DESCRIPTOR.fields_by_name
    overrides: dict[str, Typed] = {}
    for_the_parser = []
    for name, value in flags.items():
        if name not in fields:
            _require_known(name, library, list(fields))
            overrides[name] = _by_spelling(value)
        elif _needs_the_parser(fields[name], value):
            for_the_parser.append(f"--{name}={environment.quoted(value)}")
        else:
            overrides[name] = _by_type(fields[name], value)
    return overrides, kind._replace(flags=" ".join(for_the_parser))


def _require_known(name: str, library: str, known: list[str]) -> None:
    # A TPU's compiler has flags of its own beside the debug options.
    if "libtpu" in library and schemas.mentions(library, name):
        return
    similar = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    raise InputError(f"this XLA has no flag {name}" + (f"; did you mean {similar[0]}?" if similar else ""))


def _needs_the_parser(field: FieldDescriptor, value: str) -> bool:
    """Maps, and short or relative names in an enum, as in `+FUSION,-CUBLAS`."""
    if field.enum_type:
        return not all(each in field.enum_type.values_by_name or each.isdecimal() for each in value.split(",") if each)
    return field.message_type is not None


def _by_type(field: FieldDescriptor, value: str) -> Typed:
    if field.cpp_type == FieldDescriptor.CPPTYPE_BOOL:
        if value.lower() not in _TRUTH:
            raise InputError(f"the flag {field.name} takes true or false, not {value!r}")
        return _TRUTH[value.lower()]
    if field.cpp_type in _NUMBERS:
        number, wanted = _NUMBERS[field.cpp_type]
        try:
            for each in value.split(",") if value else ():
                number(each)
        except ValueError:
            raise InputError(f"the flag {field.name} takes {wanted}, not {value!r}") from None
    # XLA reads any other type from a string.
    return value


def _by_spelling(value: str) -> Typed:
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    return int(value) if re.fullmatch(r"-?\d+", value) else value


def encoded_override(name: str, value: Typed) -> wire.Chunks:
    """One entry of a CompileOptionsProto's overrides."""
    if isinstance(value, str):
        override = wire.delimited(_STRING, [value.encode(errors="surrogateescape")])
    else:
        override = [number_field(_BOOL if isinstance(value, bool) else _INTEGER, value)]
    return wire.delimited(OVERRIDES, [*wire.delimited(1, [name.encode()]), *wire.delimited(2, override)])


def number_field(number: int, value: int) -> bytes:
    return wire.varint(number << 3 | wire.VARINT) + wire.varint(value % (1 << 64))


def _inside(message: bytes | memoryview, wanted: int) -> list[memoryview]:
    return [payload for number, _, payload in wire.fields(memoryview(message)) if number == wanted]


def _override_as_text(override: memoryview) -> str:
    for number, _, payload in wire.fields(override):
        if number == _STRING:
            return bytes(payload).decode(errors="replace")
        if number not in (_BOOL, _INTEGER):
            return str(payload.cast("d")[0])
        unsigned, _ = wire.read_varint(payload, 0)
        return str(bool(unsigned)).lower() if number == _BOOL else str(unsigned - (unsigned >> 63 << 64))
    return ""


def of_compile_options(serialized: bytes) -> tuple[dict[str, str], dict[str, str]]:
    """All debug options of a binary CompileOptionsProto that jaxlib knows, and those that override them."""
    options = schemas.debug_options_class(schemas.library_of(launch.DEFAULT))
    if options is None:
        raise RunnerError("this jaxlib does not hold the schema of XLA's debug options")
    debug = [each for build in _inside(serialized, BUILD_OPTIONS) for each in _inside(build, _DEBUG_OPTIONS)]
    try:
        text = text_format.MessageToString(options.FromString(b"".join(debug)))
    except DecodeError:
        raise InputError("its debug options are damaged") from None
    overrides = {
        b"".join(_inside(entry, 1)).decode(errors="replace"): _override_as_text(memoryview(b"".join(_inside(entry, 2))))
        for entry in _inside(serialized, OVERRIDES)
    }
    return debug_options.as_flags(debug_options.entries(text)), overrides


def defaults() -> dict[str, str]:
    """The debug options that `cpu` has with no flag given. XLA_FLAGS counts towards them."""
    return of_compile_options(client.call("default_options", "starting"))[0]
