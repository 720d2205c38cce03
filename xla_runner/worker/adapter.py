"""Every use of jaxlib's private API. Each public method of Adapter is one request."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
from jaxlib import _jax as runtime
from jaxlib import version

# The parser moved out of the runtime module in 0.10.
hlo: Any = import_module("jaxlib._hlo") if find_spec("jaxlib._hlo") else runtime

_BEFORE_SCHEDULING, _AFTER_SCHEDULING = 0, 1
# From this release on XLA:CPU compiles the opcodes sinh, acos and their kin. Before it, CHLO expands them.
_HAS_NEW_OPCODES = (0, 12)
# What shows that a program needs rewriting. A false hit only costs a parse.
_SIGNS_IN_HLO = (b"chlo.", b"ApproxTopK", b"acos", b"asin", b"atanh", b"cosh", b"sinh")
_SIGNS_IN_STABLEHLO = (b"@chlo.", b"ApproxTopK", b"!quant.", b"mhlo.a", b"mhlo.cosh", b"mhlo.sinh")
_TRIVIAL_PROGRAM = """func.func @main() -> tensor<f32> {
  %0 = stablehlo.constant dense<0.0> : tensor<f32>
  return %0 : tensor<f32>
}"""


class Adapter:
    def __init__(self, devices: int) -> None:
        self._device_count = devices
        self._executables: dict[int, Any] = {}

    def describe(self, error: Exception) -> str:
        if not isinstance(error, AttributeError | ImportError | TypeError):
            return str(error)
        cause = str(error).partition("\n")[0]
        return (
            f"jaxlib {version.__version__} is not supported: its private API has moved "
            f"({cause}). Upgrade xla-runner, or install a jaxlib that its README lists"
        )

    @cached_property
    def _client(self) -> Any:
        return runtime.get_tfrt_cpu_client(asynchronous=self._device_count > 1, num_devices=self._device_count)

    @cached_property
    def _devices(self) -> list[Any]:
        return list(self._client.local_devices())

    @cached_property
    def _placements(self) -> list[Any]:
        """A sharding for each single device, and last one for all of them."""
        groups = [*([device] for device in self._devices), self._devices]
        return [runtime.GSPMDSharding(group, hlo.HloSharding.replicate()) for group in groups]

    def about(self) -> dict[str, str]:
        return {"version": f"jaxlib {version.__version__}", "device": f"cpu:{self._devices[0].id}"}

    def library(self) -> dict[str, Any]:
        """The file that holds XLA."""
        folder = os.path.dirname(version.__file__)
        files = (os.path.join(folder, name) for name in os.listdir(folder))
        return {"path": max(files, key=os.path.getsize)}

    def default_options(self) -> Any:
        return runtime.CompileOptions().SerializeAsString()

    def parse(self, text: bytes) -> Any:
        return hlo.hlo_module_from_text(text.decode()).as_serialized_hlo_module_proto()

    def to_text(self, module: bytes) -> Any:
        options = hlo.HloPrintOptions()
        options.print_large_constants = True
        options.print_operand_shape = False
        return hlo.HloModule.from_serialized_hlo_module_proto(module).to_string(options).encode()

    def to_mlir(self, module: bytes) -> Any:
        if b"chlo." in module:
            return _rewriting().for_a_file(_as_stablehlo(module))
        return runtime.mlir.xla_computation_to_mlir_module(hlo.XlaComputation(module)).encode()

    def for_another_compiler(self, code: bytes, is_hlo: bool, **wishes: Any) -> Any:
        return _rewriting().for_another_compiler(_as_stablehlo(code) if is_hlo else code, **wishes)

    def convert(self, program: dict[str, Any]) -> Any:
        """The HLO that XLA's passes start from, if they are given `program`."""
        computation = runtime.mlir.mlir_module_to_xla_computation(_for_jaxlib(**program), False, False)
        return computation.as_serialized_hlo_module_proto()

    def mlir(self, action: str, **arguments: Any) -> Any:
        """One of the requests in worker/mlir.py, which is imported only when it is needed."""
        return getattr(import_module("xla_runner.worker.mlir"), action)(**arguments)

    def verify(self, module: bytes, replicas: int, partitions: int) -> None:
        """Have XLA's verifier see `module`, whose entry must match the trivial program's."""
        passed = []

        def stop(_: bytes) -> bytes:
            passed.append(True)
            raise InterruptedError

        options = self._options(replicas, partitions, False, {"xla_dump_to": ""})
        with _hook(_BEFORE_SCHEDULING, lambda _: module), _hook(_AFTER_SCHEDULING, stop):
            try:
                self._client.compile_and_load(_TRIVIAL_PROGRAM, self._devices, options)
            except RuntimeError:
                if not passed:
                    raise

    def compile(self, key: int, program: dict[str, Any], exact: bytes | None, **settings: Any) -> dict[str, Any]:
        """Compile `program`. With `exact`, that replaces it after the passes have run."""
        _register_handlers(exact or program["code"])
        arguments = _for_jaxlib(**program), self._devices, self._options(**settings)
        if exact is None:
            executable = self._client.compile_and_load(*arguments)
        else:
            with _hook(_BEFORE_SCHEDULING, lambda _: exact):
                executable = self._client.compile_and_load(*arguments)
        self._executables[key] = executable
        if settings["partitions"] == 1:
            return {}
        return {
            "parameters": [each.SerializeToString() for each in executable.get_parameter_shardings() or []],
            "outputs": [each.SerializeToString() for each in executable.get_output_shardings() or []],
        }

    def run(self, key: int, arguments: list[list[Any]], fetch: list[int], donate: bool) -> list[list[Any]]:
        """Arguments and results hold one array for each device. XLA can only be donated a copy that it owns."""
        results = self._executables[key].execute_sharded([self._put(shards, donate) for shards in arguments])
        outputs = results.disassemble_into_single_device_arrays()
        return [
            [shard._single_device_array_to_np_array_did_copy()[0] for shard in outputs[position]] for position in fetch
        ]

    def inspect(self, key: int) -> dict[str, Any]:
        """The optimised module and XLA's memory statistics."""
        executable = self._executables[key]
        memory = executable.get_compiled_memory_stats()
        return {
            "module": executable.hlo_modules()[0].as_serialized_hlo_module_proto(),
            "argument_bytes": memory.argument_size_in_bytes,
            "output_bytes": memory.output_size_in_bytes,
            "temporary_bytes": memory.temp_size_in_bytes,
            "peak_bytes": memory.peak_memory_in_bytes,
        }

    def release(self, keys: list[int]) -> None:
        for key in keys:
            self._executables.pop(key, None)

    def _options(self, replicas: int, partitions: int, shardy: bool, flags: dict[str, Any]) -> Any:
        options = runtime.CompileOptions()
        options.num_replicas, options.num_partitions = replicas, partitions
        ids = np.array([device.id for device in self._devices])
        options.device_assignment = runtime.DeviceAssignment.create(ids.reshape(replicas, partitions))
        options.executable_build_options.use_spmd_partitioning = partitions > 1
        options.executable_build_options.use_shardy_partitioner = shardy
        options.env_option_overrides = list(flags.items())
        return options

    def _put(self, shards: list[Any], copy: bool) -> Any:
        semantics = runtime.HostBufferSemantics
        sharing = semantics.IMMUTABLE_ONLY_DURING_CALL if copy else semantics.ZERO_COPY
        aval = SimpleNamespace(shape=shards[0].shape, dtype=shards[0].dtype, weak_type=False)
        # One call for all devices would send the first shard to each of them.
        placed = [
            runtime.batched_device_put(
                aval, placement, [shard], [device], host_buffer_semantics=sharing, enable_x64=True
            )
            for shard, device, placement in zip(shards, self._devices, self._placements, strict=False)
        ]
        if len(placed) == 1:
            return placed[0]
        return runtime.ArrayImpl(aval, self._placements[-1], placed, committed=True, _skip_checks=True)


def _rewriting() -> Any:
    """MLIR's bindings are slow to import, and most HLO needs none of them."""
    return import_module("xla_runner.worker.rewriting")


@cache
def _handlers(library: str) -> dict[str, Any]:
    """Registers the custom calls in one of the libraries that JAX loads for the CPU, and gives them by name."""
    handlers: dict[str, Any] = import_module(library).registrations() if find_spec(library) else {}
    for name, handler in handlers.items():
        runtime.register_custom_call_target(name, handler, "cpu", api_version=int(name.endswith("_ffi")))
    return handlers


def _register_handlers(code: bytes) -> None:
    _handlers("jaxlib.cpu._math")
    _handlers("jaxlib.cpu._sparse")
    # LAPACK itself comes from scipy, which is slow to import.
    if b"lapack_" in code or b"tridiagonal_solve" in code:
        _handlers("jaxlib.cpu._lapack")
        lapack = import_module("jaxlib.cpu._lapack")
        if hasattr(lapack, "initialize"):
            lapack.initialize()


def _for_jaxlib(code: bytes, is_hlo: bool, may_be_nested: bool) -> Any:
    signs = _SIGNS_IN_HLO if is_hlo else _SIGNS_IN_STABLEHLO
    needs_rewriting = may_be_nested or any(sign in code for sign in signs)
    code = _as_stablehlo(code) if is_hlo else code
    if not needs_rewriting:
        return code
    release = tuple(int(part) for part in version.__version__.split(".")[:2])
    return _rewriting().for_jaxlib(code, may_be_nested, lacks_new_opcodes=release < _HAS_NEW_OPCODES)


def _as_stablehlo(module: bytes) -> Any:
    try:
        return runtime.mlir.hlo_to_stablehlo(module)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].rpartition("error: ")[2]
        raise RuntimeError(f"jaxlib {version.__version__} cannot convert the module to StableHLO: {cause}") from None


@contextmanager
def _hook(stage: int, transform: Callable[[bytes], bytes]) -> Iterator[None]:
    if not find_spec("jaxlib._xla"):
        raise RuntimeError(f"jaxlib {version.__version__} cannot run an optimised module as it is")
    hooks = import_module("jaxlib._xla")
    hooks.register_xla_transform("xla-runner", stage, transform)
    try:
        yield
    finally:
        hooks.clear_xla_transform("xla-runner", stage)
