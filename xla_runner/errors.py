"""The failures that users can cause or meet. Each carries one complete message."""

from collections.abc import Iterator
from contextlib import contextmanager


class RunnerError(Exception):
    """Anything that stops a module from being loaded, run or compared."""

    # What a report calls this kind of failure.
    status = ""


class InputError(RunnerError, ValueError):
    """A module, a literal or an option is not valid."""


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
