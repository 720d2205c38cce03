"""Reading a call's backend config into a record. A field that the record lacks is refused by name."""

import dataclasses
import json
import re
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeVar, get_origin, get_type_hints

from google.protobuf import json_format
from google.protobuf.message import Message

from xla_runner.errors import InputError
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Val
from xla_runner.interpreter.lowering import Op
from xla_runner.interpreter.ops.custom_calls import attributes

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

# The fields of GpuBackendConfig that say when and where a call runs.
_SCHEDULING = (
    *("operation_queue_id", "wait_on_operation_queues", "force_earliest_schedule"),
    *("reification_cost", "device_type"),
)
# XLA's parser also takes names without quotes, and a comma before a closing bracket.
_LENIENCE = re.compile(r'"(?:[^"\\]|\\.)*+"|\b(?P<name>[A-Za-z_]\w*+)(?=\s*:)|(?P<comma>,)(?=\s*[]}])')
_UNSET: tuple[Any, ...] = (None, 0, "", "0", [], {})


def _strict(found: re.Match[str]) -> str:
    return f'"{found["name"]}"' if found["name"] else "" if found["comma"] else found[0]


def _in_snake_case(fields: dict[str, Any]) -> dict[str, Any]:
    return {re.sub("[A-Z]", r"_\g<0>", name).lower(): value for name, value in fields.items()}


def from_json(record: type[Record], op: Op, section: str = "", ignoring: Collection[str] = ()) -> Record:
    """From a proto in JSON. Newer versions of XLA put it under `section`, and older ones at the top."""
    try:
        fields = json.loads(
            _LENIENCE.sub(_strict, op.proto.backend_config.decode()) or "{}", object_hook=_in_snake_case
        )
    except ValueError as error:
        raise InputError(f"the config of {op.proto.custom_call_target} is not JSON ({error})") from None
    fields = {**fields.pop(section, {}), **fields}
    return from_fields(record, op, fields, [*ignoring, *_SCHEDULING])


def from_fields(record: type[Record], op: Op, fields: Mapping[str, Any], ignoring: Collection[str] = ()) -> Record:
    """From the fields of a proto. XLA prints those that are unset too, and then they ask for nothing."""
    return _filled(record, op, {name: value for name, value in fields.items() if value not in _UNSET}, ignoring)


def from_attributes(record: type[Record], op: Op, ignoring: Collection[str] = ()) -> Record:
    """From the attributes of an FFI call."""
    return _filled(record, op, _attributes(op), ignoring)


def _attributes(op: Op) -> Mapping[str, Any]:
    found = attributes(op.proto)
    is_empty = not op.proto.backend_config.strip(b"{} ")
    require(found or is_empty, f"the config of {op.proto.custom_call_target} is no dictionary of attributes")
    return found


def no_attributes(op: Op, ignoring: Collection[str] = ()) -> None:
    for name in _attributes(op):
        refuse(op, name not in ignoring, f"the config field {name}")


def _filled(record: type[Record], op: Op, fields: Mapping[str, Any], ignoring: Collection[str]) -> Record:
    kinds, values = get_type_hints(record), {}
    for name, value in fields.items():
        if name not in ignoring:
            refuse(op, name not in kinds, f"the config field {name}")
            try:
                values[name] = _converted(kinds[name], value)
            except (TypeError, ValueError, LookupError, json_format.ParseError):
                refuse(op, True, f"{name} = {value}")
    for field in dataclasses.fields(record):
        has_default = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
        require(has_default or field.name in values, f"the config of {op.proto.custom_call_target} lacks {field.name}")
    return record(**values)


def _converted(kind: Any, value: Any) -> Any:
    kind = get_origin(kind) or kind
    if issubclass(kind, Message):
        return json_format.ParseDict(value, kind())
    if issubclass(kind, Enum):
        return kind(int(value)) if str(value).isdigit() else kind[value]
    if kind is bool:
        return {False: False, True: True}[value]
    return kind(value)


def refuse(op: Op, present: object, what: str) -> None:
    require(not present, f"the interpreter does not understand {op.proto.custom_call_target} with {what}")


class Operands:
    """Those of a call whose config says which are present."""

    def __init__(self, op: Op, operands: Sequence[Val]) -> None:
        self._op, self.remaining = op, list(operands)

    def take(self, what: str) -> Val:
        require(self.remaining, f"{self._op.proto.custom_call_target} lacks its {what}")
        return self.remaining.pop(0)

    def take_if(self, present: object, what: str) -> Val | None:
        return self.take(what) if present else None

    def finish(self) -> None:
        refuse(self._op, self.remaining, "more operands than its config accounts for")
