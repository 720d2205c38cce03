"""RunHloModuleLiterals, read and written one iteration at a time, so that a record may have any size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xla_runner.errors import InputError, located
from xla_runner.literals import codec, shapes, wire
from xla_runner.literals.shapes import Shape, Value
from xla_runner.proto.records_pb2 import RunHloModuleIterationLiterals, RunHloModuleLiterals

ITERATIONS = RunHloModuleLiterals.ITERATIONS_FIELD_NUMBER
ARGUMENTS = RunHloModuleIterationLiterals.ARGUMENTS_FIELD_NUMBER
RESULT = RunHloModuleIterationLiterals.RESULT_FIELD_NUMBER
REFERENCE_RESULT = RunHloModuleIterationLiterals.REFERENCE_RESULT_FIELD_NUMBER
# The fields that are ours and not XLA's, by number.
ORIGINS = {
    RunHloModuleIterationLiterals.RECORDED_ON_FIELD_NUMBER: "recorded_on",
    RunHloModuleIterationLiterals.REFERENCE_RECORDED_ON_FIELD_NUMBER: "reference_recorded_on",
}


class Literal(NamedTuple):
    """A value with the layout and the dynamic bounds under which it is stored."""

    value: Value
    shape: Shape

    @classmethod
    def of(cls, value: Value) -> "Literal":
        return cls(value, shapes.shape_of(value))

    @classmethod
    def decode(cls, data: memoryview) -> "Literal":
        return cls(*codec.decode(data))


@dataclass(frozen=True)
class Iteration:
    arguments: Sequence[Literal] = ()
    result: Literal | None = None
    reference_result: Literal | None = None
    # From a format without roles, such as .npz: `arguments` may as well be the leaves of a result.
    plain: bool = False
    # The names that the file gives to plain values.
    names: Sequence[str] = ()
    # The platforms that made the result and the reference result, where the file says.
    recorded_on: str = ""
    reference_recorded_on: str = ""

    @property
    def answer_recorded_on(self) -> str:
        return self.reference_recorded_on if self.reference_result else self.recorded_on

    @property
    def origins(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ORIGINS.values()}

    @property
    def answer(self) -> Literal | None:
        if self.plain:
            values, forms = (tuple(part) for part in zip(*self.arguments, strict=True)) if self.arguments else ((), ())
            return self.arguments[0] if len(values) == 1 else Literal(values, forms)
        return self.reference_result or self.result


def decode_iteration(data: memoryview) -> Iteration:
    arguments: list[Literal] = []
    results: dict[int, Literal] = {}
    origins: dict[str, Any] = {}
    for number, kind, payload in wire.fields(data):
        if kind != wire.DELIMITED or number not in (ARGUMENTS, RESULT, REFERENCE_RESULT, *ORIGINS):
            raise InputError(f"field {number} does not belong in an iteration")
        if number in ORIGINS:
            origins[ORIGINS[number]] = str(payload, "ascii", "replace")
        elif number == ARGUMENTS:
            with located(f"argument {len(arguments)}"):
                arguments.append(Literal.decode(payload))
        else:
            with located("result" if number == RESULT else "reference_result"):
                results[number] = Literal.decode(payload)
    return Iteration(arguments, results.get(RESULT), results.get(REFERENCE_RESULT), **origins)


def encode_iteration(iteration: Iteration) -> wire.Chunks:
    fields = [(ARGUMENTS, each) for each in iteration.arguments]
    roles = ((RESULT, iteration.result), (REFERENCE_RESULT, iteration.reference_result))
    fields += [(number, literal) for number, literal in roles if literal]
    chunks = [
        chunk for number, literal in fields for chunk in wire.delimited(number, codec.encode(*literal, canonical=False))
    ]
    origins = RunHloModuleIterationLiterals(**iteration.origins).SerializeToString()
    return [*chunks, origins] if origins else chunks


def join_devices(values: Sequence[Value], shape: Shape) -> Literal:
    """How a record holds one value for each device: once if they are the same, else as a tuple."""
    shape = shapes.row_major(shape)
    if all(shapes.identical(values[0], other) for other in values[1:]):
        return Literal(values[0], shape)
    return Literal(tuple(values), (shape,) * len(values))


def split_devices(value: Value, shape: Shape, devices: int) -> list[Value]:
    if shapes.fits(value, shape):
        return [value] * devices
    if devices > 1 and isinstance(value, tuple) and shapes.fits(value, (shape,) * devices):
        return list(value)
    raise InputError(f"expected {shapes.describe(shape)}, found {shapes.describe(shapes.shape_of(value))}")
