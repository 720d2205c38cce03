"""XLA's debug options, as the text protos in a dump give them."""

import re
from typing import NamedTuple

_TOKEN = re.compile(r'#[^\n]*|"((?:[^"\\]|\\.)*)"|([{}])|([\w.+-]+)')
# They decide what is written or logged, or how many devices a client has, and never a result.
_WITHOUT_EFFECT = re.compile(r"dump|^xla_detailed_logging$|^xla_force_host_platform_device_count$")


class Entry(NamedTuple):
    name: str
    # Text for a scalar, and entries for a message.
    value: "str | list[Entry]"


def entries(text: str) -> list[Entry]:
    """The fields of a text proto whose schema, which changes with each release of XLA, is not at hand."""
    open_messages: list[list[Entry]] = [[]]
    name = None
    for token in _TOKEN.finditer(text):
        quoted, brace, word = token.groups()
        if brace == "}" and len(open_messages) > 1:
            open_messages.pop()
        elif brace == "{":
            inner: list[Entry] = []
            open_messages[-1].append(Entry(name or "", inner))
            open_messages.append(inner)
            name = None
        elif name is None:
            name = word
        elif word or quoted is not None:
            open_messages[-1].append(Entry(name, word or re.sub(r"\\(.)", r"\1", quoted)))
            name = None
    return open_messages[0]


def _inside(message: list[Entry], name: str) -> list[list[Entry]]:
    return [each.value for each in message if each.name == name and isinstance(each.value, list)]


def _scalars(message: list[Entry]) -> list[str]:
    return [text for _, value in message for text in ([value] if isinstance(value, str) else _scalars(value))]


def as_flags(options: list[Entry]) -> dict[str, str]:
    """As a command line has them: repeated values joined by commas, and a map's as KEY=VALUE."""
    values: dict[str, list[str]] = {}
    for name, value in options:
        if name.startswith("xla_"):
            values.setdefault(name, []).append(value if isinstance(value, str) else "=".join(_scalars(value)))
    return {name: ",".join(each) for name, each in values.items()}


def of_compile_options(text: str) -> tuple[dict[str, str], dict[str, str]]:
    """All debug options of a CompileOptionsProto, defaults included; and those that override them."""
    message = entries(text)
    builds = _inside(message, "executable_build_options")
    debug = [entry for build in builds for options in _inside(build, "debug_options") for entry in options]
    overrides = [_scalars(each) for each in _inside(message, "env_option_overrides")]
    return as_flags(debug), {each[0]: each[-1] for each in overrides if each}


def may_change_results(name: str) -> bool:
    return not _WITHOUT_EFFECT.search(name)
