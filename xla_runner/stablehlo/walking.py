"""The walk from a program's ops to HLO instructions. Each op's rule writes what it means, and simplifies nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from xla_runner import limits
from xla_runner.errors import InputError
from xla_runner.literals.shapes import ArrayShape, Shape
from xla_runner.literals.types import Array
from xla_runner.proto.xla_data_pb2 import OpSharding
from xla_runner.stablehlo import quantisation
from xla_runner.stablehlo.program import Entries, Op, Origin, Program, Region
from xla_runner.stablehlo.writing import ModuleWriter, Value, Writer, packed_shape

# One instruction that holds all the op's results, or a list with one for each.
Results: TypeAlias = Value | list[Value]
SomeRule = TypeVar("SomeRule", bound=Callable[..., Results])

_HLO_DIALECTS = ("stablehlo", "mhlo")
_ANNOTATIONS = frozenset(("mhlo.sharding", "mhlo.frontend_attributes", "sdy.sharding"))


class Rule(NamedTuple):
    write: Callable[..., Results]
    # The op's own fields that it obeys. None if any may stand there.
    fields: frozenset[str] | None
    # It computes with real numbers, so quantised operands are dequantised first.
    arithmetic: bool


RULES: dict[str, Rule] = {}


def rule(names: str, fields: str | None = "", arithmetic: bool = False) -> Callable[[SomeRule], SomeRule]:
    """Register `write(body, op, *operands)`. A name without a dialect is StableHLO's and MHLO's."""

    def register(write: SomeRule) -> SomeRule:
        known = None if fields is None else frozenset(fields.split())
        for name in names.split():
            for full_name in [name] if "." in name else [f"{dialect}.{name}" for dialect in _HLO_DIALECTS]:
                RULES[full_name] = Rule(write, known, arithmetic)
        return write

    return register


def short_name(op: Op) -> str:
    return op.name.partition(".")[2]


def structure(stated: Entries, message: Any, **renamed: str) -> Any:
    """One of XLA's messages, from the attribute that has the same fields. Some may be `renamed`."""
    fields = {renamed.get(name, name): value for name, value in stated.items()}
    unknown = [name for name, value in fields.items() if value and name not in message.DESCRIPTOR.fields_by_name]
    if unknown:
        raise InputError(f"field {unknown[0]} of {stated.text} is not supported")
    return message(**{name: value for name, value in fields.items() if value})


class _Refusal(InputError):
    """It names the op already."""


class Walk(ModuleWriter):
    """What the computations of one program share."""

    def __init__(self, program: Program, name: str) -> None:
        super().__init__(name)
        self.program = program
        # The constant op behind a value.
        self.constants: dict[int, Op] = {}
        # None while a function is being walked.
        self.functions: dict[str, int | None] = {}


class Body(Writer):
    """One computation, while it is written."""

    def __init__(self, walk: Walk, name: str, caller: "Body | None" = None) -> None:
        super().__init__(walk, name)
        self.walk, self.program = walk, walk.program
        self._values: dict[int, Value] = {}
        self._depth: int = caller._depth + 1 if caller else 0
        if self._depth > limits.MAX_CALL_DEPTH:
            raise _Refusal(f"computations are nested more than {limits.MAX_CALL_DEPTH} deep")
        # JAX's own functions have no frame of the user's, so they are placed where they are first called.
        self._called_at = Origin(file=caller.origin.file, line=caller.origin.line) if caller else Origin()
        self.origin = self._called_at
        # The shapes of the results of the op that is being written.
        self.shapes: Sequence[Shape] = ()

    @property
    def shape(self) -> Shape:
        return packed_shape(self.shapes)

    @property
    def array(self) -> ArrayShape:
        """The shape of the op's first result."""
        assert isinstance(self.shapes[0], ArrayShape)
        return self.shapes[0]

    def value(self, number: int) -> Value:
        if number not in self._values:
            if number not in self.walk.constants:
                raise InputError("its region uses a value from outside that is no constant, which is not supported")
            interrupted = self.origin, self.shapes
            self._write(self.walk.constants[number])
            self.origin, self.shapes = interrupted
        return self._values[number]

    def known(self, op: Op, position: int) -> Array:
        """The elements of an operand that has to be a constant."""
        number = op.operands[position]
        if number not in self.walk.constants:
            raise InputError(f"operand {position} must be a constant")
        return np.broadcast_to(self.walk.constants[number].fields["value"], self.value(number).dims)

    def captures(self, *regions: Region) -> list[int]:
        """The values that have to be passed in. A constant of one value is written again where it is used."""
        numbers = dict.fromkeys(number for region in regions for number in region.captures)
        constants = self.walk.constants
        return [number for number in numbers if number not in constants or constants[number].fields["value"].size > 1]

    def bind(self, numbers: Sequence[int], values: Sequence[Value]) -> None:
        self._values.update(zip(numbers, values, strict=True))

    def parameters(self, region: Region) -> list[Value]:
        values = []
        for number, origin in zip(region.arguments, region.origins, strict=True):
            self._move_to(origin)
            values.append(self.parameter(self.program.types[number].shape))
        self.bind(region.arguments, values)
        return values

    def run(self, region: Region) -> list[Value]:
        """Write the region's ops here. The result is what it returns."""
        *ops, last = region.ops
        for op in ops:
            self._write(op)
        if not last.name.endswith(".return"):
            raise _Refusal(f"a region ends in {last.name}, which is not supported")
        self._move_to(Origin(file=last.origin.file, line=last.origin.line))
        return [self.value(number) for number in last.operands]

    def computation(self, region: Region, name: str = "region") -> int:
        """The id of a new computation, which has a parameter for each argument of the region."""
        body = Body(self.walk, name, self)
        body.parameters(region)
        return body.finish(body.packed(body.run(region)))

    def function(self, name: str) -> int:
        functions = self.walk.functions
        if name not in functions:
            functions[name] = None
            functions[name] = self.computation(self.program.functions[name].body, name)
        if (number := functions[name]) is None:
            raise InputError(f"function @{name} calls itself, which is not supported")
        return number

    def annotate(self, value: Value, attributes: Mapping[str, Any]) -> None:
        instruction = self.instruction(value)
        # No bytes at all mean replicated.
        if (sharding := attributes.get("mhlo.sharding")) is not None:
            instruction.sharding.CopyFrom(OpSharding.FromString(sharding))
        if sharding := attributes.get("sdy.sharding"):
            instruction.frontend_attributes.map["xla.sdy.sharding"] = sharding
        for name, text in frontend_attributes(attributes).items():
            instruction.frontend_attributes.map[name] = text

    def _move_to(self, origin: Origin) -> None:
        called_at = self._called_at
        self.origin = origin if origin.file else origin._replace(file=called_at.file, line=called_at.line)

    def _write(self, op: Op) -> None:
        self._move_to(op.origin)
        place = f"{self.origin.file}:{self.origin.line}: " if self.origin.file else ""
        try:
            self.bind(op.results, self._results(op))
        except _Refusal:
            raise
        except InputError as error:
            raise _Refusal(f"{place}{op.name}: {error}") from None
        except (AssertionError, AttributeError, DecodeError, LookupError, TypeError, ValueError) as error:
            raise _Refusal(f"{place}{op.name}: its operands or attributes are not valid ({error!r})") from None

    def _results(self, op: Op) -> list[Value]:
        found, types = RULES.get(op.name), self.program.types
        if found is None:
            raise InputError("this op is not supported")
        if found.fields is not None and not op.fields.own <= found.fields:
            raise InputError(f"its field {min(op.fields.own - found.fields)} is not supported")
        operands = [self.value(number) for number in op.operands]
        dequantises = found.arithmetic and self.program.is_quantised
        if dequantises:
            how = (types[number].quantisation for number in op.operands)
            operands = [quantisation.dequantised(self, *pair) for pair in zip(operands, how, strict=True)]
            self.shapes = [quantisation.expressed_shape(types[number]) for number in op.results]
        else:
            self.shapes = [types[number].shape for number in op.results]
        first_new = self.next_id
        results = found.write(self, op, *operands)
        if isinstance(results, Value):
            if results.id >= first_new and not _ANNOTATIONS.isdisjoint(op.fields):
                self.annotate(results, op.fields)
            results = self.unpacked(results, len(op.results))
        if dequantises:
            return [quantisation.quantised(self, each, types[at]) for each, at in zip(results, op.results, strict=True)]
        return results


def frontend_attributes(attributes: Mapping[str, Any]) -> dict[str, str]:
    stated = attributes.get("mhlo.frontend_attributes", {})
    return {name: value if isinstance(value, str) else str(value).lower() for name, value in stated.items()}
