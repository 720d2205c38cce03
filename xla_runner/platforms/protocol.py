"""The runner protocol's flat lists of tensors, to and from a module's nested values."""

from collections.abc import Sequence
from pathlib import Path

from xla_runner import files
from xla_runner.errors import InputError
from xla_runner.literals import messages, shapes, tensors
from xla_runner.literals.shapes import Shape, Value
from xla_runner.literals.types import TOKEN, Array
from xla_runner.proto.runner_pb2 import ArgumentsProto, ResultsProto


def read(path: Path) -> list[tuple[Array, bool]]:
    """Each value of an ArgumentsProto or a ResultsProto, and whether it is inout."""
    data = files.read_expanded(path)
    if data and files.is_text(data):
        text = files.as_text(data)
        message = messages.parse(text, [ArgumentsProto, ResultsProto])
        if message is None and messages.has_content(text):
            raise InputError("it is not an ArgumentsProto or a ResultsProto")
        data = memoryview(message.SerializeToString() if message else b"")
    return tensors.decode(data)


def write(path: Path, value: Value, kind: type[ArgumentsProto] | type[ResultsProto]) -> None:
    chunks = tensors.encode(shapes.arrays(value))
    encoding = messages.encoding_for(path)
    with files.replacing(path) as file:
        file.writelines(chunks if encoding == "binary" else [messages.render(b"".join(chunks), kind, encoding)])


def nested(arrays: Sequence[Array], shape: Shape) -> Value:
    """The arrays as the leaves of `shape`, tokens aside."""
    wanted = [leaf for leaf in shapes.leaves(shape) if leaf.type is not TOKEN]
    if len(arrays) != len(wanted):
        raise InputError(f"it holds {len(arrays)} values, but {shapes.describe(shape)} has {len(wanted)}")
    for position, (array, leaf) in enumerate(zip(arrays, wanted, strict=True)):
        if not shapes.fits(array, leaf):
            raise InputError(f"value {position} is {shapes.shape_of(array)}, not {leaf}")
    return shapes.rebuilt(tuple(arrays), shape)
