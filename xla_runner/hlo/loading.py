"""Every module format, recognised by content, to a verified Module."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError, Message

from xla_runner import files
from xla_runner.errors import InputError, located
from xla_runner.hlo import editing, embedded, normalising, text, verification
from xla_runner.hlo.module import Module
from xla_runner.hlo.reading import Reading
from xla_runner.literals import messages, printing, snapshots
from xla_runner.literals.records import Iteration
from xla_runner.proto.hlo_pb2 import HloModuleProto, HloProto, HloSnapshot, HloUnoptimizedSnapshot
from xla_runner.stablehlo import configs
from xla_runner.stages import stage
from xla_runner.worker.mlir_names import BYTECODE

# A path, a module's text or bytes, one of XLA's messages, or a module that is already loaded.
Source: TypeAlias = "os.PathLike[str] | str | bytes | Message | Module"

FORMATS = ("hlo", "stablehlo", "pb", "pbtxt")
_CONTAINERS = (HloModuleProto, HloProto, HloSnapshot, HloUnoptimizedSnapshot)


_BY_CONTENT = Reading()


def name_of(source: Source) -> str:
    if isinstance(source, Module):
        return source.name
    path = path_of(source)
    return "<module>" if path is None else str(path)


def path_of(source: Source) -> Path | None:
    # A string is a module's text, unless it is one line with no braces, which no module is.
    if isinstance(source, os.PathLike) or (isinstance(source, str) and not re.search("[{\n]", source) and source):
        return Path(source)
    return None


@stage("reading")
def load(source: Source, reading: Reading = _BY_CONTENT) -> Module:
    if isinstance(source, Module):
        return source
    module = load_unverified(source, reading)
    with located(name_of(source)):
        configs.prepare(call.backend_config for call in module.find("custom-call"))
        # MLIR has its own verifier, and what XLA refuses may be for another compiler.
        return module if module.from_mlir else verification.verify(module)


def load_unverified(source: Source, reading: Reading = _BY_CONTENT) -> Module:
    """For what XLA wrote between two passes, which only the reference is to evaluate."""
    name = name_of(source)
    with located(name):
        if path := path_of(source):
            data = _read(path)
        elif isinstance(source, str | bytes):
            data = memoryview(source.encode() if isinstance(source, str) else source)
        elif hasattr(source, "SerializeToString"):
            data = memoryview(source.SerializeToString())
        else:
            raise InputError(f"a module is a path, text, bytes or a protobuf message, not {type(source).__name__}")
        module = _decode(data, reading, name).replace(path=path)
        return module


def _read(path: Path) -> memoryview:
    """FILE#N stands for the Nth module in FILE."""
    base, _, number = path.name.rpartition("#")
    if not base or not number.isdecimal() or path.exists():
        return files.read_expanded(path)
    parts = _parts_of_a_list(files.as_text(files.read_expanded(path.with_name(base))))
    if not 1 <= int(number) <= len(parts):
        raise InputError(f"the file holds {len(parts)} modules")
    return memoryview(parts[int(number) - 1].source.encode())


# The modules of one file are loaded one after another.
_parts_of_a_list = lru_cache(maxsize=1)(embedded.modules_in)


def _decode(data: memoryview, reading: Reading, name: str) -> Module:
    form = reading.input_format
    if form not in (None, *FORMATS):
        raise InputError(f"there is no module format {form!r}; choose from {', '.join(FORMATS)}")
    counts: tuple[int | None, int | None] = None, None
    literals, source = None, None
    if form != "pb" and files.is_text(data):
        parts = embedded.modules_in(files.as_text(data))
        if len(parts) != 1:
            raise InputError(
                f"it holds {len(parts)} modules; name one, as in {name}#1" if parts else "it holds no module"
            )
        source = parts[0].source
        if form == "stablehlo" or (form is None and text.is_mlir(source)):
            return _decode_mlir(source, reading, name)
        if form != "hlo" and (message := messages.parse(source, _CONTAINERS)):
            data, literals = _unwrap(memoryview(message.SerializeToString()))
        elif form == "pbtxt":
            raise InputError("it is not a module or a snapshot in protobuf's text format")
        else:
            data, counts = memoryview(text.parse(source)), text.device_counts(source)
    elif form in ("hlo", "pbtxt"):
        raise InputError(f"it is binary, but format {form} is text")
    elif form != "stablehlo" and (snapshot := snapshots.read(data)):
        data, literals = snapshot
    else:
        return _decode_mlir(data, reading, name)
    try:
        proto = HloModuleProto.FromString(bytes(data))
    except DecodeError:
        raise InputError("its HloModuleProto is damaged") from None
    verification.check_structure(proto)
    normalising.normalise(proto, source)
    normalising.drop_prints(proto)
    module = Module(proto, proto.name if name == "<module>" else name, literals=literals)
    if reading.function not in (None, "main"):
        module = _with_entry(module, reading.function or "")
    return normalising.with_device_counts(module, reading.replicas or counts[0], reading.partitions or counts[1])


def _decode_mlir(source: str | memoryview, reading: Reading, name: str) -> Module:
    from xla_runner.hlo import from_mlir

    return from_mlir.load(source, reading, None if name == "<module>" else name)


def _unwrap(data: memoryview) -> tuple[memoryview, Iteration | None]:
    snapshot = snapshots.read(data)
    if snapshot is None:
        raise InputError("it holds no computation")
    return snapshot


def _with_entry(module: Module, function: str) -> Module:
    names = {each.name: each for each in module.proto.computations}
    found = (
        [names[function]]
        if function in names
        else [each for name, each in names.items() if name.rpartition(".")[0] == function]
    )
    if function == module.proto.name or found == [module.entry]:
        return module
    if len(found) != 1:
        raise InputError(f"there is no one computation {function!r}; choose from: {', '.join(list(names)[-20:])}")
    return editing.with_entry(module, found[0].id)


def count_modules(path: Path) -> int:
    try:
        data = files.read_expanded(path)
        return len(embedded.modules_in(files.as_text(data))) if files.is_text(data) else 1
    except InputError:
        # Loading it will report the cause.
        return 1


def holds_module(path: Path) -> bool:
    """Whether the content is a module's, a snapshot's included, and not only literals."""
    if path.is_dir():
        return True
    with located(path):
        data = _read(path)
        if not files.is_text(data):
            return snapshots.read(data) is not None or bool(re.search(BYTECODE, data))
        start = next(
            (text.without_leading_comments(each.content) for each in embedded.modules_in(files.as_text(data))), ""
        )
        if messages.first_field(start) in (
            "iterations",
            "arguments",
            "results",
            "result",
            "reference_result",
            "referenceResult",
            "shape",
        ):
            return False
        return bool(start) and not printing.is_printed(start)
