"""Answering LLVM over its interactive pipes with a model."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from xla_runner import limits
from xla_runner.api.compiled import CompiledFunction
from xla_runner.checking.outcome import Outcome
from xla_runner.errors import InputError, RunnerError, located
from xla_runner.hlo.module import Module, by_id, parameters
from xla_runner.inputs.generator import parameter_names
from xla_runner.literals import shapes, types
from xla_runner.literals.records import Iteration
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import Array
from xla_runner.mocks import presets, signatures
from xla_runner.mocks.signatures import Tensor

_LONGEST_LINE = 1 << 24


@contextmanager
def channel(base: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The pipes from and to the compiler. Those that are made here are removed again."""
    to_compiler, from_compiler = Path(f"{base}.in"), Path(f"{base}.out")
    with ExitStack() as stack:
        for path in (from_compiler, to_compiler):
            if not path.exists():
                os.mkfifo(path, 0o600)
                stack.callback(path.unlink, missing_ok=True)
            elif not stat.S_ISFIFO(path.stat().st_mode):
                raise InputError(f"{path} exists and is not a pipe; remove it, and start this before the compiler")
        # In the compiler's order, or both would block.
        replies = stack.enter_context(to_compiler.open("wb", buffering=0))
        yield stack.enter_context(from_compiler.open("rb")), replies


def _message(stream: IO[bytes]) -> dict[str, object] | None:
    line = stream.readline(_LONGEST_LINE)
    message = signatures.parsed_json(line.decode(errors="replace")) if line else None
    if line and not isinstance(message, dict):
        raise InputError(f"expected a JSON object, found {line[:60]!r}")
    return message


def _exactly(values: Array, shape: ArrayShape, name: str) -> Array:
    with np.errstate(all="ignore"):
        converted = values.astype(shape.type.dtype)
        if not shape.type.is_inexact and not np.array_equal(converted, values):
            raise RunnerError(f"{name} is {values.ravel()[:8].tolist()}, which {shape.type} cannot hold")
    return converted.reshape(shape.dims)


def _bindings(module: Module, features: Sequence[Tensor]) -> list[int | None]:
    """For each parameter the feature of its name; None where it is one that only training feeds."""
    positions = {feature.name: at for at, feature in enumerate(features)}
    found: list[int | None] = []
    for parameter, names, shape in zip(
        parameters(module.entry), parameter_names(module), module.parameter_shapes, strict=True
    ):
        # Exporters wrap a feature's name: features['mask'], action_mask.
        names |= {re.sub(r"^(action|feed|serving_default)_|^\w+\[\\?['\"]|\\?['\"]\]$", "", name) for name in names}
        matches = [positions[name] for name in sorted(names) if name in positions]
        if not isinstance(shape, ArrayShape) or not (matches or names & presets.TRAINING_INPUTS.keys()):
            raise InputError(
                f"the compiler sends no feature for parameter {parameter.name}; it sends {', '.join(positions)}"
            )
        if matches and features[matches[0]].shape.size != shape.size:
            raise InputError(
                f"parameter {parameter.name} is {shape}, but the compiler sends {features[matches[0]].shape}"
            )
        found.append(matches[0] if matches else None)
    return found


def _advice_position(module: Module, advice: Tensor) -> int:
    """The output that bears the advice's name, else the first."""
    made = by_id(module.entry)
    result = made[module.entry.root_id]
    names = [made[number].metadata.op_name for number in result.operand_ids] if result.opcode == "tuple" else []
    leaves = shapes.leaves(module.result_shape)
    position = names.index(advice.name) if advice.name in names and len(names) == len(leaves) else 0
    if not leaves or leaves[position].size != advice.shape.size or leaves[position].type is types.TOKEN:
        gives = shapes.describe(module.result_shape)
        raise InputError(f"the compiler expects {advice.name} as {advice.shape}, but the model gives {gives}")
    return position


def serve(
    function: CompiledFunction, requests: IO[bytes], replies: IO[bytes], keep: Callable[[Iteration], None] | None
) -> int:
    """Answer until the compiler closes its pipe. The result is the number of decisions."""
    module, decisions = function.module, 0
    with located("the compiler's header"):
        header = _message(requests)
        if header is None:
            return 0
        features, advice = signatures.specs(header.get("features")), signatures.from_spec(header.get("advice"))
        limits.require_memory(sum(each.shape.nbytes for each in features), "one observation")
    bindings, answer = _bindings(module, features), _advice_position(module, advice)
    inputs: list[ArrayShape] = shapes.leaves(module.parameter_shapes)
    while True:
        with located(f"observation {decisions}"):
            message = _message(requests)
            if message is None:
                return decisions
            if "context" in message:
                continue
            data = [requests.read(each.shape.nbytes) for each in features] if "observation" in message else None
            if data is None or requests.read(1) != b"\n":
                raise InputError("it is cut short, or is not what the header describes")
            arguments = [
                np.zeros(shape.dims, shape.type.dtype)
                if at is None
                else _exactly(
                    types.from_bytes(np.frombuffer(data[at], np.uint8), features[at].shape.type),
                    shape,
                    features[at].name,
                )
                for at, shape in zip(bindings, inputs, strict=True)
            ]
            result = function.run(*arguments)
            try:
                replies.write(_exactly(shapes.leaves(result)[answer], advice.shape, advice.name).tobytes())
            except BrokenPipeError:
                raise RunnerError("the compiler went away before it was answered") from None
        if keep:
            keep(Outcome(module, [arguments], [result], None).as_iteration())
        decisions += 1
