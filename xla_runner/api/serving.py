"""Answering a call of the runner protocol."""

from pathlib import Path

from xla_runner.api.compiled import CompiledFunction
from xla_runner.errors import InputError, located
from xla_runner.literals import shapes
from xla_runner.platforms import protocol
from xla_runner.proto.runner_pb2 import ResultsProto


def execute(function: CompiledFunction, arguments: Path, results: Path) -> None:
    """Serve one call: the result's leaves, then each inout tensor, updated where the module aliases it."""
    module = function.module
    if module.devices > 1 and not module.is_sharded:
        raise InputError(f"{module.name} runs on {module.devices} devices, but the protocol has room for one")
    with located(arguments):
        given = protocol.read(arguments)
        values = protocol.nested([array for array, _ in given], module.parameter_shapes)
    assert isinstance(values, tuple)
    result = function.run(*values)
    outputs = dict(shapes.leaf_paths(result))
    updated = {
        (alias.parameter_number, *alias.parameter_shape_index): outputs[tuple(alias.output_shape_index)]
        for alias in module.proto.input_output_alias.entries
    }
    paths = [path for path, leaf in shapes.leaf_paths(values) if leaf is not None]
    inout = tuple(updated.get(path, array) for path, (array, returns) in zip(paths, given, strict=True) if returns)
    protocol.write(results, (result, inout), ResultsProto)
