"""The runner protocol's flat lists of tensors, to and from a module's nested values."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from xla_runner import files
from xla_runner.errors import InputError, located
from xla_runner.literals import messages, shapes, tensors
from xla_runner.literals.shapes import Shape, Value
from xla_runner.literals.types import TOKEN, Array
from xla_runner.proto.runner_pb2 import ArgumentsProto, ResultsProto

if TYPE_CHECKING:
    from xla_runner.platforms.compiled import CompiledFunction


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
    chunks = tensors.encode(leaf for leaf in shapes.leaves(value) if leaf is not None)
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


def execute(function: "CompiledFunction", arguments: Path, results: Path) -> None:
    """Serve one call: the result's leaves, then each inout tensor, updated where the module aliases it."""
    module = function.module
    if module.devices > 1 and not module.is_sharded:
        raise InputError(f"{module.name} runs on {module.devices} devices, but the protocol has room for one")
    with located(arguments):
        given = read(arguments)
        values = nested([array for array, _ in given], module.parameter_shapes)
    assert isinstance(values, tuple)
    result = function.run(*values)
    outputs = dict(shapes.leaf_paths(result))
    updated = {
        (alias.parameter_number, *alias.parameter_shape_index): outputs[tuple(alias.output_shape_index)]
        for alias in module.proto.input_output_alias.entries
    }
    paths = [path for path, leaf in shapes.leaf_paths(values) if leaf is not None]
    inout = tuple(updated.get(path, array) for path, (array, returns) in zip(paths, given, strict=True) if returns)
    write(results, (result, inout), ResultsProto)
