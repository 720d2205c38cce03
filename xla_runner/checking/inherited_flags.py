"""The debug options with which a dumped module was compiled, as far as they can apply here."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from xla_runner import files
from xla_runner.errors import RunnerError, located
from xla_runner.hlo import debug_options, loading
from xla_runner.platforms import flags as xla_flags
from xla_runner.platforms import registry
from xla_runner.platforms.base import Settings

# A path on the machine that made the dump means nothing here, and XLA must not write there.
_NAMES_A_PATH = re.compile(r"_(?:dir|directory|file|filename|from|path|to)$")
_UNSET = ("", "0", "false")
_TRIVIAL = "HloModule trivial\nENTRY main { ROOT x = f32[] parameter(0) }"


def _read(path: Path, platform: str) -> dict[str, str]:
    """Those that are not XLA's defaults."""
    overrides: dict[str, str] = {}
    with located(path):
        data = files.read(path)
        if path.suffix == ".debug_options":
            options = debug_options.as_flags(debug_options.entries(files.as_text(data)))
        elif path.suffix == ".pb":
            options, overrides = xla_flags.of_compile_options(bytes(data))
        else:
            options, overrides = debug_options.of_compile_options(files.as_text(data))
    # This file lists only what the framework changed. It does so for `cpu` here too, but not for a plugin.
    if path.suffix == ".debug_options" and platform != "cpu":
        return options
    defaults = xla_flags.defaults()
    usual = {name: [defaults[name]] if name in defaults else _UNSET for name in options}
    return {name: value for name, value in options.items() if value not in usual[name]} | overrides


@cache
def _accepts(platform: str, flags: tuple[tuple[str, str], ...]) -> bool:
    """A dump may come from another release, which has other flags."""
    try:
        registry.compile_on(platform, loading.load(_TRIVIAL), Settings(dict(flags))).wait_until_compiled()
    except RunnerError:
        return False
    return True


def _listed(flags: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in flags.items())


def of_dump(path: Path, platform: str, given: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The flags in the file `path` that apply under those that are `given`, and what a report should say of them."""
    return applicable(_read(path, platform), "dump", platform, given)


def applicable(
    flags: Mapping[str, str], owner: str, platform: str, given: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """The same for the `flags` that an `owner`, such as a dump or a function, was compiled with."""
    wanted = {
        name: value for name, value in flags.items() if debug_options.may_change_results(name) and name not in given
    }
    applied = {name: value for name, value in wanted.items() if registry.capabilities(platform).takes_flags}
    applied = {name: value for name, value in applied.items() if not _NAMES_A_PATH.search(name)}
    if applied and not _accepts(platform, tuple(applied.items())):
        applied = {name: value for name, value in applied.items() if _accepts(platform, ((name, value),))}
    left_out = {name: value for name, value in wanted.items() if name not in applied}
    notes = [f"the {owner}'s own flags were applied: {_listed(applied)}"] if applied else []
    if left_out:
        notes.append(f"these flags of the {owner} could not be applied on {platform}: {_listed(left_out)}")
    return applied, notes
