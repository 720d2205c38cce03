"""Having XLA write a module after each of its passes, on a platform or for a GPU that is not there."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo.module import Module
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.platforms import gpu_targets, pjrt, registry, schemas, xla
from xla_runner.platforms.base import Settings
from xla_runner.worker import client

TARGETS = gpu_targets.NAMES


def dump_passes(
    module: Module, platform: str, settings: Settings, folder: Path, target: str | None = None
) -> list[str]:
    """Compiles, runs nothing, and gives notes for the report. If it fails, the dump so far stays in `folder`."""
    registry.find(platform)
    if not registry.capabilities(platform).dumps_passes:
        raise InputError(f"platform {platform} does not dump its passes; use cpu, gpu, tpu or pjrt:PATH")
    wanted = {"xla_dump_hlo_pass_re": ".*", "xla_dump_hlo_as_proto": "true", **settings.xla_flags}
    settings = replace(settings, xla_flags=wanted | {"xla_dump_to": str(folder.absolute())})
    if target is None:
        executable = registry.compile_on(platform, module, settings)
        executable.wait_until_compiled()
        return list(executable.notes)
    notes = [f"compiled for {target} with no card, so nothing was autotuned; a real one may choose other kernels"]
    try:
        _compile_for(target, module, platform, settings)
    except RunnerError as error:
        if not any(folder.glob("*after_optimizations.*")):
            raise
        cause = str(error).partition("\n")[0]
        notes.append(f"every pass ran, but code generation did not finish with no card: {cause}")
    return notes


def _compile_for(target: str, module: Module, platform: str, settings: Settings) -> None:
    maker: Any
    maker, detail = registry.find(platform)
    if maker not in (pjrt.GpuExecutable, pjrt.PluginExecutable):
        raise InputError(f"a target is a GPU, so it goes with platform gpu or pjrt:PATH, not {platform}")
    config = gpu_targets.config_of(target)
    module.require_constants()
    # With no client there are no devices to count.
    overrides, kind = xla.flags_for(module, settings, maker.kind_of_worker(module, detail)._replace(devices=1))
    schemas.require_known_fields(module, kind)
    request = pjrt.compile_request(module, kind, overrides, xla.skips_passes(module, settings), assigns_devices=True)
    del request["layouts"]
    timeout = max(settings.timeout, DEFAULT_TIMEOUT)
    client.call("compile_for", "compiling the module", kind, timeout, target=config, **request)
