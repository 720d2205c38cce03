"""The failures that users can cause or meet. Each carries one complete message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# As Python reads them from the system.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def printable(text: object) -> str:
    """The bytes of a file name that are not UTF-8, as escapes. Neither a protobuf nor JSON can hold them."""
    return _STRAY_BYTE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", str(text))


class RunnerError(Exception):
    """Anything that stops a module from being loaded, run or compared."""

    # What a report calls this kind of failure.
    status = ""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(RunnerError, ValueError):
    """A module, a literal or an option is not valid."""


class TooLargeError(InputError):
    """It needs more memory than there is."""


class CrashError(RunnerError):
    """The back end's process died."""

    status = "crash"


class TimeLimitError(RunnerError):
    """A compilation or an execution ran past its time limit."""

    status = "hang"


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any RunnerError raised inside."""
    try:
        yield
    except RunnerError as error:
        raise type(error)(f"{place}: {error}") from None
