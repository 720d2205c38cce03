"""Literal files in every format: recognised by content when read, and by name when written."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from xla_runner import files
from xla_runner.errors import InputError, located
from xla_runner.literals import codec, messages, printing, records, shapes, snapshots, tensors, wire
from xla_runner.literals.records import Iteration, Literal
from xla_runner.proto.hlo_pb2 import HloSnapshot, HloUnoptimizedSnapshot
from xla_runner.proto.records_pb2 import RunHloModuleIterationLiterals, RunHloModuleLiterals
from xla_runner.proto.runner_pb2 import ArgumentsProto, ResultsProto
from xla_runner.proto.xla_data_pb2 import LiteralProto

MESSAGES = {
    "record": RunHloModuleLiterals,
    "iteration": RunHloModuleIterationLiterals,
    "literal": LiteralProto,
    "arguments": ArgumentsProto,
    "results": ResultsProto,
}
SUFFIXES = (".pb", ".pbtxt", ".textproto", ".txtpb", ".json", ".npy", ".npz", ".txt")


class LiteralFile:
    """The iterations of a file. Each is decoded when it is reached, so memory holds only one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with located(path):
            self._decoders = decoders(files.read_expanded(path))

    def __len__(self) -> int:
        return len(self._decoders)

    def __getitem__(self, number: int) -> Iteration:
        decode = self._decoders[number]
        with located(f"{self.path}: iteration {number}" if len(self) > 1 else self.path):
            return decode()

    @property
    def is_plain(self) -> bool:
        """Whether its values have no roles. A long record is not decoded to find out."""
        return len(self) == 1 and self[0].plain

    def __iter__(self) -> Iterator[Iteration]:
        return map(self.__getitem__, range(len(self)))


def _ready(iterations: Iterable[Iteration]) -> list[Callable[[], Iteration]]:
    return [partial(lambda each: each, iteration) for iteration in iterations]


def decoders(data: memoryview) -> list[Callable[[], Iteration]]:
    if not data:
        raise InputError("the file is empty")
    if bytes(data[:6]) == b"\x93NUMPY" or bytes(data[:2]) == b"PK":
        from xla_runner.literals import archives

        if bytes(data[:2]) == b"PK":
            return _ready(archives.read_archive(data))
        return _ready([Iteration([Literal.of(archives.read_array(io.BytesIO(data), len(data)))], plain=True)])
    if files.is_text(data):
        text = files.as_text(data)
        if printing.is_printed(text):
            return _ready([Iteration([Literal(*printing.from_string(text))], plain=True)])
        message = messages.parse(text, [*MESSAGES.values(), HloSnapshot, HloUnoptimizedSnapshot])
        if message is None:
            raise InputError("it is not a literal file in any known format")
        data = memoryview(message.SerializeToString())
    if (snapshot := snapshots.read(data)) and snapshot.literals:
        return _ready([snapshot.literals])
    if snapshot:
        raise InputError("it holds a module, and no literals")
    kind = _message_kind(data)
    if kind == "record":
        return [partial(records.decode_iteration, payload) for _, _, payload in wire.fields(data)]
    if kind == "iteration":
        return [partial(records.decode_iteration, data)]
    literals = [Literal.decode(data)] if kind == "literal" else [Literal.of(array) for array, _ in tensors.decode(data)]
    return _ready([Iteration(literals, plain=True)])


def _message_kind(data: memoryview) -> str:
    """These messages share field numbers, but differ in the wire types one or two levels down."""
    fields = list(wire.fields(data))
    first = next((payload for number, kind, payload in fields if number == 1 and kind == wire.DELIMITED), None)
    if first is None:
        return "iteration"
    inner = next(wire.fields(first), None)
    if inner and inner[1] == wire.VARINT:
        return "literal"
    if any(number != 1 or kind != wire.DELIMITED for number, kind, _ in fields):
        raise InputError("it is not a literal file in any known format")
    innermost = inner and next(wire.fields(inner[2]), None)
    return "arguments" if innermost and innermost[1] == wire.VARINT else "record"


def write(file: BinaryIO, path: Path, iterations: Sequence[Iteration], kind: str = "record") -> None:
    """Write in the encoding that the suffix of `path` stands for, as the message `kind` if that is a protobuf."""
    if len(iterations) != 1 and (kind != "record" or path.suffix in (".npy", ".txt")):
        raise InputError(f"{path} can hold one iteration, not {len(iterations)}")
    if path.suffix in (".npy", ".npz"):
        from xla_runner.literals import archives

        if path.suffix == ".npz":
            archives.write_archive(file, iterations)
        elif isinstance(array := _only_literal(iterations[0], path).value, np.ndarray):
            archives.write_array(file, array)
        else:
            raise InputError(f"{path} can hold one array, but no tuple or token; use .npz")
        return
    if path.suffix == ".txt":
        file.write(printing.to_string(*_only_literal(iterations[0], path)).encode() + b"\n")
        return
    if kind == "record":
        chunks = [
            chunk for each in iterations for chunk in wire.delimited(records.ITERATIONS, records.encode_iteration(each))
        ]
    elif kind == "iteration":
        chunks = records.encode_iteration(iterations[0])
    elif kind == "literal":
        chunks = codec.encode(*_only_literal(iterations[0], path))
    else:
        answer = iterations[0].answer if kind == "results" else None
        if kind == "results" and answer is None:
            raise InputError("there is no result to write")
        values = shapes.leaves(answer.value if answer else tuple(each.value for each in iterations[0].arguments))
        chunks = tensors.encode(value for value in values if value is not None)
    encoding = messages.encoding_for(path)
    file.writelines(chunks if encoding == "binary" else [messages.render(b"".join(chunks), MESSAGES[kind], encoding)])


def stays_plain(path: Path, iterations: Sequence[Iteration], kind: str) -> bool:
    """Whether `write` gives values without roles."""
    if path.suffix == ".npz":
        return len(iterations) == 1 and iterations[0].plain
    return path.suffix in (".npy", ".txt") or kind not in ("record", "iteration")


def _only_literal(iteration: Iteration, path: Path) -> Literal:
    held = [*iteration.arguments, *filter(None, (iteration.result, iteration.reference_result))]
    if iteration.plain and iteration.answer:
        return iteration.answer
    if len(held) != 1:
        raise InputError(f"{path} can hold one value, not {len(held)}; choose one with --select")
    return held[0]


@contextmanager
def recording(path: Path) -> Iterator[Callable[[Iteration], None]]:
    """A function that adds an iteration to `path`, which is replaced when the block ends well."""
    if path.suffix in (".npy", ".txt"):
        raise InputError(f"{path} can hold one value, but a record holds several; use .pb, .pbtxt, .json or .npz")
    with files.replacing_packed(path) as file:
        path = path.with_suffix("") if path.suffix == ".gz" else path
        if path.suffix == ".npz" or messages.encoding_for(path) == "json":
            kept: list[Iteration] = []
            yield kept.append
            write(file, path, kept)
        else:
            # Binary and text records concatenate.
            yield lambda iteration: write(file, path, [iteration])
