"""Importing the Python modules that users name with --plugin."""

import importlib
import runpy
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from xla_runner.errors import InputError


def load_all(plugins: Iterable[str]) -> None:
    for plugin in plugins:
        _load(plugin)


@cache
def _load(plugin: str) -> None:
    """`plugin` is a file's path, or a module's name, which is also looked for in the current folder."""
    try:
        if plugin.endswith(".py"):
            runpy.run_path(plugin)
            return
        sys.path.append(str(Path.cwd()))
        try:
            importlib.import_module(plugin)
        finally:
            sys.path.remove(str(Path.cwd()))
    except Exception as error:
        raise InputError(f"plugin {plugin} failed to load: {type(error).__name__}: {error}") from error
