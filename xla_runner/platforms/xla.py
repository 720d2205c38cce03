"""What XLA's platforms share: flags, optimised modules, and sharded programs."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo import sharding
from xla_runner.hlo.module import Module
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import Array
from xla_runner.platforms import flags, schemas
from xla_runner.platforms.base import Arguments, Capabilities, Settings
from xla_runner.platforms.hosted import HostedExecutable
from xla_runner.proto.xla_data_pb2 import OpSharding
from xla_runner.worker.launch import WorkerKind

_GPU_CONFIG = re.compile(rb"operation_queue_id|(?:fusion|gemm|collective|cudnn_\w+)_backend_config")
_GPU_TARGET = re.compile(r"__(?:cublas|cudnn|gpu)\$|__cub\$|xla\.gpu\.|(?:cu|hip)(?:solver|sparse)?_|mosaic_gpu")


def flags_for(module: Module, settings: Settings, kind: WorkerKind) -> tuple[dict[str, flags.Typed], WorkerKind]:
    """The options for one compilation, and the worker that has the rest."""
    overrides, kind = flags.typed(settings.xla_flags, kind)
    if module.partitions > 1 and not module.is_sharded:
        # XLA insists on its partitioner, which must leave alone a program that is already per device.
        disabled = [str(overrides.get("xla_disable_hlo_passes", "")), "sharding-propagation", "spmd-partitioning"]
        overrides["xla_disable_hlo_passes"] = ",".join(filter(None, disabled))
    return overrides, kind


def skips_passes(module: Module, settings: Settings) -> bool:
    return module.is_optimized or not settings.run_passes


class XlaExecutable(HostedExecutable):
    capabilities = Capabilities(takes_flags=True, dumps_passes=True)

    def __init__(self, module: Module, settings: Settings, kind: WorkerKind) -> None:
        self._exact = skips_passes(module, settings)
        self._flags, kind = flags_for(module, settings, kind)
        schemas.require_known_fields(module, kind)
        super().__init__(module, settings, kind)

    def _explained(self, error: RunnerError) -> RunnerError | None:
        if "PRIMITIVE_TYPE_INVALID" in str(error) and (new := schemas.unknown_element_types(self._module, self._kind)):
            return RunnerError(f"this platform's XLA is too old to know the element type {new[0]}")
        culprit = not isinstance(error, InputError) and _meant_for_a_gpu(self._module)
        if not culprit or self.device.startswith("gpu"):
            return error
        cause = str(error).partition("\n")[0]
        return RunnerError(
            f"{culprit} is meant for a GPU, so run the module on platform gpu or interpreter. This one says: {cause}"
        )

    @abstractmethod
    def inspect(self) -> dict[str, Any]: ...

    @abstractmethod
    def _shardings(self) -> tuple[Sequence[OpSharding], Sequence[OpSharding]]:
        """How XLA chose to spread each parameter, and each output, over the partitions."""

    @cached_property
    def _tilings(self) -> tuple[list[sharding.Tiling], list[sharding.Tiling]]:
        def tilings(leaves: list[ArrayShape], chosen: Sequence[OpSharding]) -> list[sharding.Tiling]:
            pairs = zip(leaves, chosen or [OpSharding()] * len(leaves), strict=True)
            return [sharding.from_gspmd(each, len(leaf.dims)) for leaf, each in pairs]

        of_parameters, of_outputs = self._shardings()
        return tilings(self._parameters, of_parameters), tilings(self._outputs, of_outputs)

    def _flat_arguments(self, arguments: Arguments) -> list[list[Array]]:
        whole = super()._flat_arguments(arguments)
        if not self._module.is_sharded:
            return whole
        partitions = self._module.partitions
        return [
            [tiling.shard(array, device % partitions) for tiling, array in zip(self._tilings[0], each, strict=True)]
            for device, each in enumerate(whole)
        ]

    def _leaf(self, position: int, shards: Sequence[Array], device: int) -> Array:
        if not self._module.is_sharded:
            return shards[device]
        partition = device % self._module.partitions
        peers = shards[device - partition :][: self._module.partitions]
        return self._tilings[1][position].assemble(peers, self._outputs[position].dims, partition)


def _meant_for_a_gpu(module: Module) -> str:
    """The name of an instruction that only XLA:GPU understands."""
    for each in module.instructions():
        if _GPU_TARGET.match(each.custom_call_target):
            return f"{each.name}, a call of {each.custom_call_target},"
        if module.is_optimized and _GPU_CONFIG.search(each.backend_config):
            return f"the backend config of {each.name}"
    return ""
