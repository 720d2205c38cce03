"""Platforms by name. One that is missing is an error, and never replaced by another."""

import re
from importlib import import_module

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo.module import Module
from xla_runner.platforms.base import Capabilities, Executable, Platform, Settings

ENTRY_POINTS = "xla_runner.platforms"
# Each is imported only when it is used.
BUILT_IN = {
    "interpreter": "interpreter:InterpreterExecutable",
    "cpu": "cpu:CpuExecutable",
    "gpu": "pjrt:GpuExecutable",
    "tpu": "pjrt:TpuExecutable",
    "pjrt": "pjrt:PluginExecutable",
    "iree": "iree:IreeExecutable",
    "exec": "external:ExternalExecutable",
}


def capabilities(platform: str) -> Capabilities:
    """A platform that is missing has none. Compiling for it says what is wrong."""
    try:
        return getattr(find(platform)[0], "capabilities", Capabilities())
    except RunnerError:
        return Capabilities()


def find(platform: str) -> tuple[Platform, str]:
    """The platform for NAME, NAME:DETAIL or NAME@DETAIL, and the detail with its separator."""
    name = re.split("[:@]", platform)[0]
    if name in BUILT_IN:
        home, _, attribute = BUILT_IN[name].partition(":")
        return getattr(import_module(f"xla_runner.platforms.{home}"), attribute), platform[len(name) :]
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise InputError(
            f"there is no platform {name!r}; choose from {', '.join([*BUILT_IN, *sorted(installed.names)])}"
        )
    try:
        return installed[name].load(), platform[len(name) :]
    except Exception as error:
        raise RunnerError(f"platform {name!r} failed to load: {type(error).__name__}: {error}") from error


def compile_on(platform: str, module: Module, settings: Settings) -> Executable:
    make, detail = find(platform)
    module.require_constants()
    return make(module, settings, detail)
