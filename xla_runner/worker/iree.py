"""IREE behind the same requests as XLA."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np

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


class IreeAdapter:
    describe = str

    def __init__(self) -> None:
        self._executables: dict[int, Any] = {}

    def about(self) -> dict[str, str]:
        _iree("compiler"), _iree("runtime")
        return {"version": f"IREE {version('iree-base-compiler')}", "device": "iree:0"}

    def compile(self, key: int, text: bytes, result_types: list[str]) -> dict[str, Any]:
        # Text, because IREE cannot read the bytecode of a newer MLIR.
        binary = _iree("compiler").compile_str(text, input_type="stablehlo", extra_args=_FLAGS)
        loaded = _iree("runtime").load_vm_flatbuffer(binary, driver="local-task")
        self._executables[key] = loaded, [np.dtype(name) for name in result_types]
        return {}

    def run(self, key: int, arguments: list[list[Any]], fetch: list[int], donate: bool) -> list[list[Any]]:
        loaded, dtypes = self._executables[key]
        runtime, device = _iree("runtime"), loaded._context.config.device
        inputs = [_to_device(runtime, device, array) for [array] in arguments]
        results = loaded.main(*inputs)
        results = [] if results is None else list(results) if isinstance(results, tuple | list) else [results]
        return [[_to_host(results[position], dtypes[position])] for position in fetch]

    def release(self, keys: list[int]) -> None:
        for key in keys:
            self._executables.pop(key, None)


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
