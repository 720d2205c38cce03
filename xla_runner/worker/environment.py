"""XLA_FLAGS, as far as it reaches a back end. It must not make a check write a dump."""

import os
import re
import shlex

from xla_runner.errors import InputError

_VARIABLE = "XLA_FLAGS"
_LEFT_OUT = re.compile(r"--xla_(?:\w*dump|force_host_platform_device_count)")


def xla_flags() -> str:
    """The flags that apply, as the variable would hold them."""
    text = os.environ.get(_VARIABLE, "").strip()
    try:
        if text and not text.startswith("-"):
            # XLA takes such a value for the name of a file of flags.
            with open(text, encoding="utf-8") as file:
                text = file.read()
        words = shlex.split(text)
    except (OSError, ValueError) as error:
        raise InputError(f"{_VARIABLE} is neither flags that start with -- nor a file of them: {error}") from None
    pairs = (word.partition("=") for word in words if not _LEFT_OUT.match(word))
    return " ".join(name + equals + quoted(value) for name, equals, value in pairs)


def quoted(value: str) -> str:
    return f'"{value}"' if " " in value else value


def for_a_back_end(more_flags: str = "") -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != _VARIABLE}
    flags = f"{xla_flags()} {more_flags}".strip()
    return inherited | ({_VARIABLE: flags} if flags else {})


def shell_prefix() -> str:
    """What a command needs in front of it to get the same flags in a clean shell."""
    return f"{_VARIABLE}={shlex.quote(flags)} " if (flags := xla_flags()) else ""
