"""IREE behind the same requests as XLA. jaxlib only turns the module into StableHLO for it."""

from importlib import import_module
from typing import Any

import numpy as np
from jaxlib import version

from xla_runner.worker.adapter import Adapter, hlo

_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
]


def _iree(part: str) -> Any:
    try:
        return import_module(f"iree.{part}")
    except ImportError:
        raise RuntimeError("IREE is not installed; run: pip install iree-base-compiler iree-base-runtime") from None


class IreeAdapter(Adapter):
    def about(self) -> dict[str, str]:
        _iree("compiler"), _iree("runtime")
        return {"jaxlib": version.__version__, "device": "iree:0"}

    def compile(self, key: int, module: bytes, exact: bytes | None, **settings: Any) -> dict[str, Any]:
        # Text, because IREE cannot read the bytecode of a newer MLIR.
        binary = _iree("compiler").compile_str(self.to_mlir(module), input_type="stablehlo", extra_args=_FLAGS)
        signature = hlo.XlaComputation(module).program_shape()
        self._executables[key] = _iree("runtime").load_vm_flatbuffer(binary, driver="local-task"), signature
        return {}

    def run(self, key: int, arguments: list[list[Any]], fetch: list[int], donate: bool) -> list[list[Any]]:
        loaded, signature = self._executables[key]
        runtime, device = _iree("runtime"), loaded._context.config.device
        inputs = [_to_device(runtime, device, array) for [array] in arguments]
        results = loaded.main(*inputs)
        results = [] if results is None else list(results) if isinstance(results, tuple | list) else [results]
        dtypes = [leaf.numpy_dtype() for leaf in _leaves(signature.result_shape())]
        return [[_to_host(results[position], dtypes[position])] for position in fetch]


def _leaves(shape: Any) -> list[Any]:
    return [leaf for each in shape.tuple_shapes() for leaf in _leaves(each)] if shape.is_tuple() else [shape]


def _to_device(runtime: Any, device: Any, array: Any) -> Any:
    if array.dtype.name != "bfloat16":
        return array
    # IREE's bindings know no ml_dtypes, so bf16 travels as its bits.
    return device.allocator.allocate_buffer_copy(
        memory_type=runtime.MemoryType.DEVICE_LOCAL,
        allowed_usage=runtime.BufferUsage.DEFAULT,
        device=device,
        buffer=array.view(np.uint16),
        element_type=runtime.HalElementType.BFLOAT_16,
    )


def _to_host(result: Any, dtype: Any) -> Any:
    view = result._buffer_view
    # Integers lose their signedness in IREE, so the bits are read in the declared type.
    return np.array(view.map().asarray(view.shape, np.dtype(np.uint16) if dtype.name == "bfloat16" else dtype)).view(
        dtype
    )
