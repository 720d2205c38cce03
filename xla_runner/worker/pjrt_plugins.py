"""Finding the PJRT plugin of a back end, and the custom calls that JAX gives it, without importing jax."""

import ctypes as c
import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_CUDA_EXTRAS = "'xla-runner[cuda]', or 'xla-runner[cuda-compiler]' to compile with no card"
# The package that ships each plugin, the libraries inside it by preference, and the requirement that installs one.
_PLUGINS = {
    "gpu": ("jax_plugins", ("xla_cuda*/xla_cuda_plugin.so", "xla_rocm*/xla_rocm_plugin.so"), _CUDA_EXTRAS),
    "tpu": ("libtpu", ("libtpu.so",), "libtpu"),
}
# Those of JAX's libraries for a GPU that hold handlers: cuSOLVER, cuSPARSE, Pallas and the like.
_HANDLER_LIBRARIES = ("_linalg", "_solver", "_sparse", "_prng", "_rnn", "_triton")
_ALL_TYPED = ("_linalg", "_rnn", "_triton")
_CAPSULE_NAME = b"pjrt_c_api"


def find(backend: str) -> str:
    if backend.startswith("pjrt:"):
        path = backend.removeprefix("pjrt:")
        if not os.path.isfile(path):
            raise RuntimeError(f"there is no PJRT plugin at {path}")
        return path
    package, patterns, requirement = _PLUGINS[backend]
    spec = find_spec(package)
    for pattern in patterns:
        for folder in (spec and spec.submodule_search_locations) or []:
            if found := max(Path(folder).glob(pattern), default=None):
                return str(found)
    raise RuntimeError(f"no {backend} plugin is installed; run: pip install {requirement}")


def register_handlers(library: str, api_address: int) -> None:
    """`jax_plugins/xla_cuda13` has its handlers in `jax_cuda13_plugin`, if that is installed beside it."""
    folder = Path(library).parent
    release = folder.name.removeprefix("xla_")
    package, vendor = f"jax_{release}_plugin", release.rstrip("0123456789")
    spec = find_spec(package) if package.isidentifier() else None
    # Handlers from another environment may be of another release.
    if not spec or not any(Path(each).parent == folder.parent.parent for each in spec.submodule_search_locations or []):
        return
    extension = import_module(f"{package}.{vendor}_plugin_extension")
    api = _capsule(api_address)
    for name in filter(lambda name: find_spec(f"{package}.{name}"), _HANDLER_LIBRARIES):
        handlers = import_module(f"{package}.{name}")
        for target, handler in handlers.registrations().items():
            is_typed = target.endswith("_ffi") or name in _ALL_TYPED
            extension.register_custom_call_target(api, target, handler, vendor.upper(), int(is_typed))
        if hasattr(handlers, "get_custom_call"):
            extension.register_custom_call_target(
                api, "triton_kernel_call", handlers.get_custom_call(), vendor.upper(), 0
            )


def _capsule(address: int) -> Any:
    make = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
    return make(address, _CAPSULE_NAME, None)
