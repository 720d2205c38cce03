"""`iree`: IREE on the CPU."""

from typing import Any

from xla_runner.errors import InputError
from xla_runner.hlo import round_trip
from xla_runner.hlo.module import Module, shape_of
from xla_runner.literals import shapes
from xla_runner.platforms.base import Settings
from xla_runner.platforms.hosted import HostedExecutable, python_of
from xla_runner.rounding.precision import Hardware
from xla_runner.worker.launch import WorkerKind


class IreeExecutable(HostedExecutable):
    def __init__(self, module: Module, settings: Settings, detail: str) -> None:
        settings.refuse_flags("iree")
        if module.is_optimized or module.devices > 1 or not settings.run_passes:
            raise InputError("platform iree takes only unoptimised modules for one device")
        super().__init__(module, settings, WorkerKind(python_of(detail, "iree"), "iree"))
        self.notes = notes = round_trip.losses(module, "IREE")
        products = (leaf for each in module.find("dot", "convolution") for leaf in shapes.leaves(shape_of(each)))
        if any(leaf.type.bits == 16 for leaf in products):
            notes.append("IREE accumulates 16-bit products in 16 bits; the verdict allows for that")

    @property
    def hardware(self) -> Hardware:
        return Hardware.IREE

    def _compile_request(self) -> dict[str, Any]:
        return {
            "text": round_trip.for_another_compiler(self._module, flat=True),
            "result_types": [leaf.type.dtype.type.__name__ for leaf in self._outputs],
        }
