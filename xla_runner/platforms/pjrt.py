"""`gpu`, `tpu` and `pjrt:PATH`: a plugin, through the PJRT C API. It gets HLO as HLO, and StableHLO as StableHLO."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo import flattening, round_trip
from xla_runner.hlo.module import Module, parameters, root
from xla_runner.literals import wire
from xla_runner.platforms import flags, schemas
from xla_runner.platforms.base import Settings
from xla_runner.platforms.hosted import python_of
from xla_runner.platforms.xla import XlaExecutable
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.xla_data_pb2 import DeviceAssignmentProto, LayoutProto, OpSharding, ProgramShapeProto, ShapeProto
from xla_runner.rounding.precision import Hardware
from xla_runner.worker import client, environment
from xla_runner.worker.launch import WorkerKind

_HARDWARE = {"gpu": Hardware.GPU, "tpu": Hardware.TPU}
# A plugin that names no version of StableHLO reads those that are twelve weeks old. This is older than any.
_EARLY_STABLEHLO = [1, 0, 0]
# Fields of CompileOptionsProto, and of its ExecutableBuildOptionsProto.
_ARGUMENT_LAYOUTS = 1
_DEVICE_ORDINAL, _RESULT_LAYOUT, _REPLICAS, _PARTITIONS, _USE_SPMD = 1, 2, 4, 5, 6
_DEVICE_ASSIGNMENT, _RUN_BACKEND_ONLY, _USE_SHARDY = 9, 11, 19


def compile_request(
    module: Module, kind: WorkerKind, overrides: Mapping[str, flags.Typed], exact: bool, assigns_devices: bool = False
) -> dict[str, Any]:
    """The program and its options. With `exact`, no pass runs on it."""
    signature = None
    if not exact and _goes_as_stablehlo(module):
        version = client.call("library", "starting", kind)["stablehlo"] or _EARLY_STABLEHLO
        code, form = round_trip.for_another_compiler(module, flat=True, version=version), "mlir"
    else:
        flat = flattening.flattened(round_trip.as_hlo(module))
        code, form = flat.proto.SerializeToString(), "hlo"
        signature = _signature_to_keep(flat, exact, _is_a_tpu(kind))
    numbers = {
        _DEVICE_ORDINAL: -1,
        _REPLICAS: module.replicas,
        _PARTITIONS: module.partitions,
        _USE_SPMD: module.partitions > 1,
        _USE_SHARDY: round_trip.uses_shardy(module) and not exact,
        _RUN_BACKEND_ONLY: exact,
    }
    build: wire.Chunks = [flags.number_field(number, value) for number, value in numbers.items()]
    overrides = _as_jax_sets_them(kind) | dict(overrides)
    options = [chunk for name, value in overrides.items() for chunk in flags.encoded_override(name, value)]
    if assigns_devices:
        build += wire.delimited(_DEVICE_ASSIGNMENT, [_devices_in_order(module).SerializeToString()])
    if signature:
        build += wire.delimited(_RESULT_LAYOUT, [signature.result.SerializeToString()])
        for shape in signature.parameters:
            options += wire.delimited(_ARGUMENT_LAYOUTS, [shape.SerializeToString()])
    return {
        "code": code,
        "form": form,
        "options": b"".join(options + wire.delimited(flags.BUILD_OPTIONS, build)),
        "devices": module.devices,
        "layouts": [_unusual_layout(shape) for shape in signature.parameters] if signature else [],
    }


def _as_jax_sets_them(kind: WorkerKind) -> dict[str, flags.Typed]:
    """Left to itself, XLA:CPU lets minimum and maximum drop a NaN. jaxlib turns that off, and so do we."""
    name = "xla_cpu_enable_fast_min_max"
    may_be_on = kind.backend.startswith("pjrt:") and name not in environment.xla_flags()
    return {name: False} if may_be_on and schemas.debug_options_class(schemas.library_of(kind)) else {}


def _goes_as_stablehlo(module: Module) -> bool:
    return bool(module.stablehlo) or round_trip.holds_chlo(module)


def _devices_in_order(module: Module) -> DeviceAssignmentProto:
    assignment = DeviceAssignmentProto(replica_count=module.replicas, computation_count=module.partitions)
    for partition in range(module.partitions):
        assignment.computation_devices.add(replica_device_ids=range(partition, module.devices, module.partitions))
    return assignment


def _unusual_layout(shape: ShapeProto) -> tuple[list[int], list[list[int]]] | None:
    """The order of an array's axes and its tiles, unless it is plain row-major."""
    order, tiles = list(shape.layout.minor_to_major), [list(tile.dimensions) for tile in shape.layout.tiles]
    return (order, tiles) if tiles or order != sorted(order, reverse=True) else None


def _is_a_tpu(kind: WorkerKind) -> bool:
    return kind.backend == "tpu" or "libtpu" in os.path.basename(kind.backend)


def _arrays_in(shapes: Iterable[ShapeProto]) -> list[ShapeProto]:
    return [leaf for each in shapes for leaf in (_arrays_in(each.tuple_shapes) if each.tuple_shapes else [each])]


def _signature_to_keep(module: Module, exact: bool, takes_tiles: bool) -> ProgramShapeProto | None:
    """PJRT replaces the entry's layouts with its own, unless the options repeat them."""
    if exact:
        # No pass will reconcile the header's layouts with the instructions'.
        shapes = [each.shape for each in parameters(module.entry)]
        return ProgramShapeProto(parameters=shapes, result=root(module.entry).shape)
    signature = ProgramShapeProto()
    signature.CopyFrom(module.proto.host_program_shape)
    leaves = _arrays_in([*signature.parameters, signature.result])
    for leaf in leaves:
        if leaf.layout.tiles and not takes_tiles:
            leaf.layout.CopyFrom(LayoutProto(minor_to_major=leaf.layout.minor_to_major))
    if not any(map(_unusual_layout, leaves)):
        return None
    for leaf in leaves:
        # Text has row-major order where it names none, and a device may prefer another.
        if not _unusual_layout(leaf):
            leaf.ClearField("layout")
    return signature


class PluginExecutable(XlaExecutable):
    def __init__(self, module: Module, settings: Settings, detail: str) -> None:
        super().__init__(module, settings, self.kind_of_worker(module, detail))
        self.converts = not self._exact and _goes_as_stablehlo(module)
        declared = module.proto.host_program_shape
        is_tiled = any(leaf.layout.tiles for leaf in _arrays_in([*declared.parameters, declared.result]))
        if is_tiled and not (self._exact or _is_a_tpu(self._kind)):
            self.notes = ["the plugin was given the entry's layouts without their tiles, which are a TPU's"]

    @staticmethod
    def kind_of_worker(module: Module, detail: str) -> WorkerKind:
        if not detail.startswith(":") or detail == ":":
            raise InputError("write the platform as pjrt:PATH/TO/plugin.so")
        return WorkerKind(backend=f"pjrt:{os.path.abspath(os.path.expanduser(detail[1:]))}", devices=module.devices)

    @property
    def hardware(self) -> Hardware:
        return _HARDWARE.get(self.device.partition(":")[0], Hardware.CPU)

    def _compile_request(self) -> dict[str, Any]:
        return compile_request(self._module, self._kind, self._flags, self._exact)

    def _optimized(self) -> bytes:
        program = self._request("optimized", "describing the executable")()
        if program["form"] == "hlo":
            return bytes(program["code"])
        if program["form"] != "hlo_with_config":
            raise RunnerError(f"the plugin shows its optimised program as {program['form']}, not as HLO")
        return next(bytes(payload) for number, _, payload in wire.fields(memoryview(program["code"])) if number == 1)

    def inspect(self) -> dict[str, Any]:
        return {"module": self._optimized(), **self._request("memory", "describing the executable")()}

    def _shardings(self) -> tuple[Sequence[OpSharding], Sequence[OpSharding]]:
        proto = HloModuleProto.FromString(self._optimized())
        result = proto.spmd_output_sharding
        of_outputs = result.tuple_shardings if result.type == OpSharding.TUPLE else [result] * len(self._outputs)
        return proto.spmd_parameters_shardings, of_outputs


# One client has all of a machine's devices, so modules share a worker however many each needs.
class GpuExecutable(PluginExecutable):
    @staticmethod
    def kind_of_worker(module: Module, detail: str) -> WorkerKind:
        return WorkerKind(python_of(detail, "gpu"), "gpu")


class TpuExecutable(PluginExecutable):
    @staticmethod
    def kind_of_worker(module: Module, detail: str) -> WorkerKind:
        return WorkerKind(python_of(detail, "tpu"), "tpu")
