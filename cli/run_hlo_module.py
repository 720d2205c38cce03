"""`run_hlo_module`: the flags, messages and exit codes of XLA's tool of that name."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from xla_runner.errors import InputError
from xla_runner.worker import launch

from .main import guarded

DEFAULTS: dict[str, Any] = {
    "platform": "",
    "reference_platform": "default",
    "abs_error_bound": 1e-3,
    "rel_error_bound": 1e-3,
    "iterations": 1,
    "input_format": "",
    "input_literals_file": "",
    "output_literals_file": "",
    "debug_options_file": "",
    "run_test_hlo_passes": True,
    "run_reference_hlo_passes": True,
    "random_init_input_literals": True,
    "print_literals": False,
    "use_large_float_range": False,
    "isolate_instructions": False,
    "different_random_seeds": False,
}
_USAGE = "usage: run_hlo_module --platform=NAME [--flag=value ...] [--xla_*=value ...] MODULE...\n\nflags:\n"
_EXAMPLE = "\nExample:\n  run_hlo_module --platform=cpu --input_literals_file=model.pb model.hlo"
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_OPTION = re.compile(r'(xla_\w+)\s*:\s*(?:"((?:[^"\\]|\\.)*)"|([\w.+-]+))')


def parse(words: Sequence[str]) -> tuple[dict[str, Any], dict[str, str], list[Path]]:
    """The tool's own flags, XLA's debug flags, and the modules. Only `--name=value` and `--name` are flags."""
    own, debug = dict(DEFAULTS), {}
    modules: list[str] = []
    for position, word in enumerate(words):
        name, equals, value = word.removeprefix("--").partition("=")
        if word == "--":
            modules += words[position + 1 :]
            break
        if not word.startswith("--"):
            modules.append(word)
        elif name.startswith("xla_"):
            debug[name] = value if equals else "true"
        elif name not in DEFAULTS:
            raise InputError(f"Unknown flag {word}")
        elif not equals and not isinstance(DEFAULTS[name], bool):
            raise InputError(f"Flag {name} needs a value, as in --{name}=VALUE")
        else:
            try:
                kind = type(DEFAULTS[name])
                own[name] = _BOOLEANS[value.lower() if equals else "true"] if kind is bool else kind(value)
            except (KeyError, ValueError):
                raise InputError(f"Couldn't interpret value {value} for flag {name}.") from None
    if not own["platform"] or not modules:
        raise InputError("Must specify a platform, and at least one input file.")
    return own, debug, list(map(Path, modules))


def debug_options(path: Path) -> dict[str, str]:
    """The settings in a DebugOptions text proto, but for those that XLA_FLAGS overrides."""
    from xla_runner import files
    from xla_runner.errors import located

    with located(path):
        text = re.sub(r"(?m)^\s*#.*", "", files.as_text(files.read(path)))
        if rest := _OPTION.sub("", text).strip():
            raise InputError(
                f"only settings of the form xla_name: value are supported, not {rest.splitlines()[0][:60]!r}"
            )
    values: dict[str, list[str]] = {}
    for name, quoted, bare in _OPTION.findall(text):
        values.setdefault(name, []).append(bare or re.sub(r"\\(.)", r"\1", quoted))
    overridden = re.findall(r"--(xla_\w+)", os.environ.get("XLA_FLAGS", ""))
    return {name: ",".join(each) for name, each in values.items() if name not in overridden}


def _run() -> int:
    try:
        if "--help" in sys.argv[1:] or "-h" in sys.argv[1:]:
            raise InputError("")
        own, debug, modules = parse(sys.argv[1:])
    except InputError as error:
        listed = "".join(f"  --{name}={str(value).lower()}\n" for name, value in DEFAULTS.items())
        print(f"{error}\n{_USAGE}{listed}{_EXAMPLE}".strip(), file=sys.stderr)
        return 1
    launch.start_early()
    from xla_runner.checking import overwriting

    from .upstream import Upstream

    if own["debug_options_file"]:
        debug = debug_options(Path(own["debug_options_file"])) | debug
    read = [*modules, *(Path(own[name]) for name in ("input_literals_file", "debug_options_file") if own[name])]
    overwriting.guard(own["output_literals_file"] or None, overwriting.Kind.RECORD, read)
    tool = Upstream(own, debug)
    passed = [tool.run(module) for module in modules]
    return 0 if all(passed) else 255


def main() -> NoReturn:
    guarded(_run, error_status=255)
