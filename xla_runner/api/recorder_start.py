"""The `sitecustomize` of a script under `watch`: it starts the recorder once the script has imported jax.

Every Python that the script starts runs this too, so it imports next to nothing.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


class _AfterJax:
    def __init__(self) -> None:
        self._asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "jax" or self._asking:
            return None
        from importlib.util import find_spec

        self._asking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._asking = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_record(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    import_module("_xla_runner_watch.recorder").start(os.path.dirname(_HERE))

            spec.loader.exec_module = execute_and_record
        return spec


def _run_the_one_that_this_hides() -> None:
    later = sys.path[sys.path.index(_HERE) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterJax())
    _run_the_one_that_this_hides()
