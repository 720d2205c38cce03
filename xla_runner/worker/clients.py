"""Finding and loading the PJRT client of a back end, without importing jax."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jaxlib import _jax as runtime

# The package that ships each plugin, the library inside it, and the requirement that installs it.
_PLUGINS = {
    "gpu": ("jax_plugins", "xla_*/xla_*_plugin.so", "jax[cuda13]"),
    "tpu": ("libtpu", "libtpu.so", "jax[tpu]"),
}


def create(backend: str, devices: int) -> Any:
    if backend == "cpu":
        return runtime.get_tfrt_cpu_client(asynchronous=devices > 1, num_devices=devices)
    library = backend.removeprefix("pjrt:") if backend.startswith("pjrt:") else _installed_plugin(backend)
    if not os.path.isfile(library):
        raise RuntimeError(f"there is no PJRT plugin at {library}")
    name = {"gpu": "rocm" if "rocm" in library else "cuda", "tpu": "tpu"}.get(backend, "plugin")
    runtime.load_pjrt_plugin(name, os.path.abspath(library), c_api=None)
    runtime.initialize_pjrt_plugin(name)
    # Two sides or several jobs share the GPU, so none may reserve most of its memory.
    return runtime.get_c_api_client(name, {"preallocate": False} if backend == "gpu" else {}, None)


def _installed_plugin(backend: str) -> str:
    package, pattern, requirement = _PLUGINS[backend]
    spec = find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or []:
        for library in sorted(Path(folder).glob(pattern)):
            return str(library)
    raise RuntimeError(f"no {backend} plugin is installed; run: pip install '{requirement}'")
