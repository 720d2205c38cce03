"""What a check is busy with, for a spinner on another thread to show."""

from collections.abc import Iterator
from contextlib import contextmanager

_under_way: list[str] = []


@contextmanager
def stage(activity: str) -> Iterator[None]:
    _under_way.append(activity)
    try:
        yield
    finally:
        _under_way.remove(activity)


def after(subject: str) -> str:
    """`subject`, and the latest stage if there is one."""
    return ": ".join([subject, *_under_way[-1:]])
