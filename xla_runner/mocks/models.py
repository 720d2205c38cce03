"""`mock`: a valid module with a given signature, for testing a pipeline before its model exists."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xla_runner import files
from xla_runner.errors import InputError, RunnerError, located
from xla_runner.hlo import editing, saving, verification
from xla_runner.hlo.editing import Editor
from xla_runner.hlo.module import Instruction, Module, shape_of
from xla_runner.literals import inline, shapes, types
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import PRED, S32, S64, U32, U64
from xla_runner.mocks import presets, signatures
from xla_runner.mocks.signatures import Signature, Tensor
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.xla_data_pb2 import OpMetadata
from xla_runner.suites import goldens
from xla_runner.verdicts.verdict import Verdict

_WRITTEN = ("module.hlo", "module.pb", "module.golden.toml", "input_spec.json", "output_spec.json")
# Odd, so that multiplying by them loses nothing.
_MIXERS = (0x9E3779B1, 0x85EBCA6B)


class _Writer:
    def __init__(self, signature: Signature) -> None:
        self.proto = HloModuleProto(name="mock")
        self._reducers = {
            (opcode, element): self._reducer(opcode, element) for opcode, element in (("add", U32), ("minimum", S64))
        }
        self.entry = Editor.new_entry(self.proto, "main")
        taken: set[str] = set()
        self.inputs = []
        for number, tensor in enumerate(signature.inputs):
            # HLO names have few characters, and types are reserved. The metadata keeps the name as it is.
            name = re.sub(r"[^A-Za-z0-9_]", "_", tensor.name)
            while (
                name in taken
                or not re.match("[A-Za-z]", name)
                or re.fullmatch(
                    r"[a-z]{1,2}\d\w*|pred|token|tuple|opaque|buffer|true|false|inf|nan|ENTRY|ROOT|HloModule|maximal|replicated|manual|unknown|main",
                    name,
                )
            ):
                name = f"in_{name}"
            taken.add(name)
            self.inputs.append(
                self.entry.add(
                    "parameter",
                    tensor.shape,
                    name=name,
                    parameter_number=number,
                    metadata=OpMetadata(op_name=tensor.name),
                )
            )

    def _reducer(self, opcode: str, element: types.ElementType) -> int:
        editor, scalar = Editor.new_entry(self.proto, f"{opcode}.reducer"), ArrayShape(element)
        editor.finish(
            editor.add(opcode, scalar, [editor.add("parameter", scalar, parameter_number=at) for at in range(2)])
        )
        return editor.computation.id

    @staticmethod
    def _shape(of: Instruction) -> ArrayShape:
        shape: ArrayShape = shapes.leaves(shape_of(of))[0]
        return shape

    def filled(self, value: Any, shape: ArrayShape) -> Instruction:
        scalar = self.entry.constant(np.asarray(value, shape.type.dtype))
        return self.entry.add("broadcast", shape, [scalar]) if shape.dims else scalar

    def _apply(self, opcode: str, x: Instruction, y: Instruction | int) -> Instruction:
        return self.entry.add(opcode, self._shape(x), [x, self.filled(y, self._shape(x)) if isinstance(y, int) else y])

    def _as(self, opcode: str, x: Instruction, element: types.ElementType) -> Instruction:
        return (
            x if self._shape(x).type is element else self.entry.add(opcode, self._shape(x)._replace(type=element), [x])
        )

    def _mix(self, x: Instruction) -> Instruction:
        for mixer in _MIXERS:
            x = self._apply("multiply", x, mixer)
            x = self._apply("xor", x, self._apply("shift-right-logical", x, 15))
        return x

    def _words(self, x: Instruction) -> list[Instruction]:
        """Arrays of u32 that hold all of the bits of `x`, so that no rounding comes into it."""
        element = self._shape(x).type
        if element.kind == "complex":
            return [word for part in ("real", "imag") for word in self._words(self._as(part, x, element.component))]
        if element.kind == "float":
            x = self._as("convert", x, types.F32) if element.bits < 8 else x
            x = self._as("bitcast-convert", x, types.BY_NAME[f"u{self._shape(x).type.bits}"])
        halves = [x, self._apply("shift-right-logical", self._as("convert", x, U64), 32)] if element.bits == 64 else [x]
        return [self._as("convert", half, U32) for half in halves]

    def _reduce(self, opcode: str, x: Instruction, init: int) -> Instruction:
        scalar = ArrayShape(self._shape(x).type)
        called = [self._reducers[opcode, scalar.type]]
        return self.entry.add(
            "reduce", scalar, [x, self.filled(init, scalar)], dimensions=[0], called_computation_ids=called
        )

    def _positions(self, element: types.ElementType, size: int) -> Instruction:
        return self.entry.add("iota", ArrayShape(element, (size,)), dimensions=[0])

    def _flat(self, x: Instruction) -> Instruction:
        return self.entry.add("reshape", ArrayShape(self._shape(x).type, (self._shape(x).size,)), [x])

    def digest(self) -> Instruction:
        """A hash of every element of every input, and of where it stands."""
        state = self.filled(1, ArrayShape(U32))
        for word in (word for each in self.inputs for word in self._words(self._flat(each))):
            salted = self._apply("add", word, self._mix(self._positions(U32, self._shape(word).size)))
            state = self._mix(
                self._apply("add", self._apply("multiply", state, 3), self._reduce("add", self._mix(salted), 0))
            )
        return state

    def drawn_from(self, digest: Instruction, shape: ArrayShape, salt: int) -> Instruction:
        """Whole numbers that `shape`'s type holds exactly."""
        element, flat = shape.type, ArrayShape(U32, (shape.size,))
        seeds = self.entry.add("broadcast", flat, [self._mix(self._apply("add", digest, salt))])
        bits = (
            min(int(element.finfo.nmant) + 1, 16)
            if element.is_inexact
            else max(min(element.bits - (element.kind == "signed"), 16), 1)
        )
        numbers = self._apply(
            "shift-right-logical", self._mix(self._apply("add", seeds, self._positions(U32, shape.size))), 32 - bits
        )
        if element.name == "f8e8m0fnu":
            numbers = self._apply("add", numbers, 1)
        return self.entry.add("reshape", shape, [self._as("convert", self._as("convert", numbers, S32), element)])

    def first_nonzero(self, x: Instruction) -> Instruction:
        """Its position, or 0 if there is none."""
        size = self._shape(x).size
        chosen = self._as("convert", self._flat(x), PRED)
        positions = self.entry.add(
            "select",
            ArrayShape(S64, (size,)),
            [chosen, self._positions(S64, size), self.filled(size, ArrayShape(S64, (size,)))],
        )
        return self._apply("remainder", self._reduce("minimum", positions, size), size)


def build(signature: Signature, constants: Mapping[str, Any], first_nonzero_of: int | None = None) -> Module:
    """Outputs that `constants` does not name are a function of every input."""
    writer = _Writer(signature)
    digest, results = None, []
    for salt, tensor in enumerate(signature.outputs):
        if tensor.name in constants:
            with located(tensor.name):
                text = str(constants[tensor.name])
                uniform = not re.search(r"[\[{,]", text)
                value = inline.parse(text, ArrayShape(tensor.shape.type) if uniform else tensor.shape)
            results.append(writer.filled(value, tensor.shape) if uniform else writer.entry.constant(value))
        elif first_nonzero_of is not None:
            results.append(writer.first_nonzero(writer.inputs[first_nonzero_of]))
        else:
            digest = digest or writer.digest()
            results.append(writer.drawn_from(digest, tensor.shape, salt))
        results[-1].metadata.op_name = tensor.name
    writer.entry.finish(results[0] if len(results) == 1 else writer.entry.tuple(results))
    editing.drop_unused_computations(writer.proto)
    return verification.verify(Module(writer.proto, "mock"))


def _output_spec(outputs: Sequence[Tensor]) -> list[dict[str, Any]]:
    # The name under which LLVM looks for a saved model's results.
    return [
        {"logging_name": each.name, "tensor_spec": each._replace(name="StatefulPartitionedCall", port=port).as_spec()}
        for port, each in enumerate(outputs)
    ]


def mock(
    signature: Any = None,
    output: "os.PathLike[str] | str | None" = None,
    *,
    preset: str | None = None,
    constant: Any = None,
    output_spec: Any = None,
    force: bool = False,
) -> Module:
    """A module with the inputs and outputs of `signature` or `preset`, also saved to the folder `output`.

    `constant` is a value for all outputs, or a mapping from some outputs' names to theirs.
    """
    if (signature is None) == (preset is None):
        raise InputError("give either a signature or a preset")
    chosen = presets.find(preset) if preset else presets.Preset(signatures.read(signature))
    wanted = chosen.signature
    if output_spec is not None:
        listed = signatures.read(output_spec)
        wanted = wanted._replace(outputs=listed.outputs or listed.inputs)
    with located("the signature"):
        wanted.checked()
    names = [each.name for each in wanted.outputs]
    constant = chosen.constant if constant is None else constant
    constants = (
        constant if isinstance(constant, Mapping) else {} if constant is None else dict.fromkeys(names, constant)
    )
    if unknown := constants.keys() - names:
        raise InputError(f"there is no output {unknown.pop()!r}; choose from {', '.join(names)}")
    module = build(
        wanted,
        {name: presets.DECISIONS.get(str(value), value) for name, value in constants.items()},
        chosen.first_nonzero_of,
    )
    if output is not None:
        _save(module, wanted, Path(output), force)
    return module


def _save(module: Module, signature: Signature, folder: Path, force: bool) -> None:
    existing = [name for name in _WRITTEN if (folder / name).exists()]
    is_a_mock = "module.hlo" in existing and bytes(files.read(folder / "module.hlo")[:15]) == b"HloModule mock,"
    if existing and not (is_a_mock or force):
        raise InputError(f"{folder / existing[0]} exists, and is not a mock's; choose another folder, or pass --force")
    folder.mkdir(parents=True, exist_ok=True)
    texts = {
        "module.hlo": saving.hlo_text(module),
        "input_spec.json": json.dumps([each.as_spec() for each in signature.inputs], indent=2) + "\n",
        "output_spec.json": json.dumps(_output_spec(signature.outputs), indent=2) + "\n",
    }
    for name, text in texts.items():
        with files.replacing(folder / name) as file:
            file.write(text.encode())
    report = goldens.update(folder / "module.hlo", {"seed": 0, "abs_error_bound": 0.0, "rel_error_bound": 0.0})
    if report.verdict != Verdict.MATCH:
        raise RunnerError(f"the mock was written, but no golden: {report.reason or report.verdict}")
