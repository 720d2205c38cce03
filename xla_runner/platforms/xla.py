"""Compilers in a worker process: XLA on cpu, gpu, tpu or any PJRT plugin, and IREE."""

import itertools
import os
import shutil
import sys
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from xla_runner.errors import InputError, RunnerError, TimeLimitError
from xla_runner.hlo import flattening, round_trip, sharding
from xla_runner.hlo.module import Module, shape_of
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Value
from xla_runner.literals.types import TOKEN, Array
from xla_runner.platforms.base import Arguments, Executable, Pending, Settings
from xla_runner.proto.xla_data_pb2 import OpSharding
from xla_runner.rounding.precision import Hardware
from xla_runner.worker import client
from xla_runner.worker.launch import WorkerKind

_keys = itertools.count()
_HARDWARE = {"gpu": Hardware.GPU, "cuda": Hardware.GPU, "rocm": Hardware.GPU, "tpu": Hardware.TPU}


def _python(detail: str) -> str:
    if not detail:
        return sys.executable
    found = shutil.which(os.path.expanduser(detail[1:])) if detail.startswith("@") else None
    if not found:
        raise InputError(f"{detail!r} does not name a Python; write the platform as cpu@PATH/TO/python")
    return os.path.abspath(found)


def on_cpu(module: Module, settings: Settings, detail: str) -> Executable:
    return XlaExecutable(module, settings, WorkerKind(_python(detail), "cpu", module.devices))


def on_gpu(module: Module, settings: Settings, detail: str) -> Executable:
    return XlaExecutable(module, settings, WorkerKind(_python(detail), "gpu", module.devices))


def on_tpu(module: Module, settings: Settings, detail: str) -> Executable:
    return XlaExecutable(module, settings, WorkerKind(_python(detail), "tpu", module.devices))


def on_plugin(module: Module, settings: Settings, detail: str) -> Executable:
    if not detail.startswith(":"):
        raise InputError("write the platform as pjrt:PATH/TO/plugin.so")
    return XlaExecutable(module, settings, WorkerKind(backend=f"pjrt{detail}", devices=module.devices))


def on_iree(module: Module, settings: Settings, detail: str) -> Executable:
    settings.refuse_flags("iree")
    if module.is_optimized or module.devices > 1 or not settings.run_passes:
        raise InputError("platform iree takes only unoptimised modules for one device")
    executable = XlaExecutable(module, settings, WorkerKind(_python(detail), "iree"))
    if any(
        each.type.bits == 16
        for product in module.find("dot", "convolution")
        for each in shapes.leaves(shape_of(product))
    ):
        executable.notes = [
            *executable.notes,
            "IREE accumulates 16-bit products in 16 bits; the verdict allows for that",
        ]
    return executable


class XlaExecutable(Executable):
    def __init__(self, module: Module, settings: Settings, kind: WorkerKind) -> None:
        if transfers := module.find("infeed", "outfeed"):
            raise RunnerError(f"{transfers[0].name}: jaxlib has no way to feed a program; use platform interpreter")
        self._module, self._settings, self._kind = module, settings, kind
        self._exact = module.is_optimized or not settings.run_passes
        self._parameters: list[ArrayShape] = shapes.leaves(module.parameter_shapes)
        self._outputs: list[ArrayShape] = shapes.leaves(module.result_shape)
        self._fetched = [position for position, leaf in enumerate(self._outputs) if leaf.type is not TOKEN]
        self._key = next(_keys)
        self.notes = [] if self._exact else round_trip.losses(module)
        self._compile()

    def _compile(self) -> None:
        module = self._module if self._exact else round_trip.prepared(self._module)
        if self._exact or flattening.has_dynamic_parameters(module):
            module = flattening.flattened(module)
        serialized = module.proto.SerializeToString()
        flags = dict(self._settings.xla_flags)
        if module.partitions > 1 and not module.is_sharded:
            # XLA insists on its partitioner, which must leave alone a program that is already per device.
            disabled = [flags.get("xla_disable_hlo_passes"), "sharding-propagation", "spmd-partitioning"]
            flags["xla_disable_hlo_passes"] = ",".join(filter(None, disabled))
        self._worker = worker = client.worker(self._kind)
        released, worker.unused[:] = worker.unused[:], []
        worker.submit("release", "freeing memory", keys=released)
        self._about = worker.submit("about", "starting")
        self._compiled = self._latest = worker.submit(
            "compile",
            "compiling the module",
            max(self._settings.timeout, DEFAULT_TIMEOUT),
            key=self._key,
            module=flattening.stub_for(module).SerializeToString() if self._exact else serialized,
            exact=serialized if self._exact else None,
            replicas=module.replicas,
            partitions=module.partitions,
            shardy=round_trip.uses_shardy(module) and not self._exact,
            flags=flags,
        )
        weakref.finalize(self, worker.unused.append, self._key)

    @property
    def device(self) -> str:
        return str(self._about.wait()["device"])

    @property
    def version(self) -> str:
        return str(self._about.wait()["jaxlib"])

    @property
    def hardware(self) -> Hardware:
        if self._kind.backend == "iree":
            return Hardware.IREE
        return _HARDWARE.get(self.device.partition(":")[0], Hardware.CPU)

    def wait_until_compiled(self) -> None:
        self._about.wait()
        self._compiled.wait()

    def close(self) -> None:
        if not self._latest.done:
            self._worker.stop()

    def _request(self, request: str, activity: str, **arguments: Any) -> client.Reply:
        if self._compiled.done:
            self.wait_until_compiled()
            if self._worker.exited:
                self._compile()
        self._latest = self._worker.submit(request, activity, self._settings.timeout, key=self._key, **arguments)
        return self._latest

    def inspect(self) -> dict[str, Any]:
        """The optimised module, serialised, and XLA's memory statistics."""
        self.wait_until_compiled()
        answer: dict[str, Any] = self._request("inspect", "describing the executable").wait()
        return answer

    def start(self, arguments: Arguments) -> Pending:
        flat = [flattening.flat_arguments(tuple(each), self._parameters, self._exact) for each in arguments]
        if self._module.is_sharded:
            partitions = self._module.partitions
            flat = [
                [tiling.shard(array, device % partitions) for tiling, array in zip(self._tilings[0], each, strict=True)]
                for device, each in enumerate(flat)
            ]
        reply = self._request(
            "run",
            "running the module",
            arguments=list(zip(*flat, strict=True)),
            fetch=self._fetched,
            donate=bool(self._module.proto.input_output_alias.entries),
        )

        def wait() -> list[Value]:
            self.wait_until_compiled()
            try:
                outputs = reply.wait()
            except TimeLimitError as error:
                loops = [loop.name for loop in self._module.find("while")]
                raise TimeLimitError(f"{error}; its loops are {', '.join(loops[:10])}" if loops else error) from None
            return [self._result(outputs, device) for device in range(len(arguments))]

        return wait

    @cached_property
    def _tilings(self) -> list[list[sharding.Tiling]]:
        """How XLA chose to spread each parameter, and each output, over the partitions."""
        self.wait_until_compiled()
        return [
            [
                sharding.from_gspmd(OpSharding.FromString(serialized), len(leaf.dims))
                for leaf, serialized in zip(leaves, self._compiled.value[side] or [b""] * len(leaves), strict=True)
            ]
            for side, leaves in (("parameters", self._parameters), ("outputs", self._outputs))
        ]

    def _result(self, outputs: Sequence[Sequence[Array]], device: int) -> Value:
        leaves: list[Value] = [None] * len(self._outputs)
        partition = device % self._module.partitions
        for position, shards in zip(self._fetched, outputs, strict=True):
            leaves[position] = shards[device]
            if self._module.is_sharded:
                peers = shards[device - partition :][: self._module.partitions]
                leaves[position] = self._tilings[1][position].assemble(peers, self._outputs[position].dims, partition)
        result: Value = shapes.unflatten(self._module.result_shape, leaves)
        return result
