"""`cpu`: XLA:CPU through jaxlib, whose compiler takes only StableHLO."""

import re
from collections.abc import Sequence
from typing import Any

from xla_runner.errors import CrashError, InputError, RunnerError, TimeLimitError
from xla_runner.hlo import curing, flattening, round_trip, verification
from xla_runner.hlo.module import Module
from xla_runner.literals.types import Array
from xla_runner.platforms.base import Arguments, Settings
from xla_runner.platforms.hosted import python_of
from xla_runner.platforms.xla import XlaExecutable
from xla_runner.proto.xla_data_pb2 import OpSharding
from xla_runner.worker.launch import WorkerKind

_MLIR_PLACE = re.compile(r"<unknown>:0: error: ")


class CpuExecutable(XlaExecutable):
    def __init__(self, module: Module, settings: Settings, detail: str) -> None:
        self._to_convert = module
        super().__init__(module, settings, WorkerKind(python_of(detail, "cpu"), "cpu", module.devices))
        self.converts = not self._exact
        self.notes = round_trip.losses(module) if self.converts else []

    def _compile_request(self) -> dict[str, Any]:
        module = self._module
        counts = {"replicas": module.replicas, "partitions": module.partitions, "flags": self._flags}
        if not self._exact:
            shardy = round_trip.uses_shardy(module)
            return {"program": round_trip.program(self._to_convert), "exact": None, "shardy": shardy, **counts}
        flat = flattening.flattened(round_trip.as_hlo(module))
        stub = round_trip.program(module.replace(proto=flattening.stub_for(flat)))
        return {"program": stub, "exact": flat.proto.SerializeToString(), "shardy": False, **counts}

    def _explained(self, error: RunnerError) -> RunnerError | None:
        if isinstance(error, InputError):
            return error
        if (misplaced := super()._explained(error)) is not error:
            return misplaced
        fault = self._fault_of_conversion() if self.converts else None
        may_be_folding = isinstance(fault, CrashError | TimeLimitError) and type(fault) is type(error)
        if may_be_folding and not self._module.stablehlo and self._to_convert is self._module:
            self._to_convert = curing.with_constants_behind_calls(self._module)
            return None
        return fault or error

    def _fault_of_conversion(self) -> RunnerError | None:
        """What stopped the module before XLA's compiler got it, if anything did."""
        if self._module.stablehlo:
            step = "XLA's conversion of the StableHLO to HLO"
        else:
            step = "jaxlib compiles only StableHLO, and its conversion of the module to that and back"
        try:
            converted = round_trip.as_converted(self._to_convert, self._kind, self._compile_timeout)
        except RunnerError as error:
            cause = _MLIR_PLACE.sub("", str(error).partition("\n")[0]).replace("XLA ", "it ", bool(error.status))
            return type(error)(f"{step} failed before any of XLA's passes ran: {cause}")
        try:
            verification.verify(converted)
        except InputError as error:
            return RunnerError(f"{step} made an {str(error).splitlines()[0]}")
        return None

    def as_converted(self) -> Module | None:
        return round_trip.as_converted(self._to_convert, self._kind, self._compile_timeout) if self.converts else None

    def inspect(self) -> dict[str, Any]:
        answer: dict[str, Any] = self._request("inspect", "describing the executable")()
        return answer

    def _shardings(self) -> tuple[Sequence[OpSharding], Sequence[OpSharding]]:
        chosen = self._compiled()
        return [*map(OpSharding.FromString, chosen["parameters"])], [*map(OpSharding.FromString, chosen["outputs"])]

    def _flat_arguments(self, arguments: Arguments) -> list[list[Array]]:
        if self._exact and not self._module.is_sharded:
            # Without the compiler's passes nothing converts a parameter to its declared layout.
            return [flattening.flat_arguments(tuple(each), self._parameters, physical=True) for each in arguments]
        return super()._flat_arguments(arguments)
