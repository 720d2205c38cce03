"""Running a user's command, such that neither it nor its children outlive its time limit or us."""

import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from xla_runner.errors import InputError, TimeLimitError

# Ends the command's process group once its standard input, which only we hold open, closes.
_GUARD = 'exec 3<&0; { read _ <&3; kill -9 0; } >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


class Finished(NamedTuple):
    # Negative for death by a signal.
    status: int
    # The end of what it printed.
    output: str


def words_of(command: str) -> list[str]:
    from shutil import which

    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"the command {command!r} cannot be split into words: {error}") from None
    if not words or not which(words[0]):
        raise InputError(f"there is no program {words[0]!r}" if words else "the command is empty")
    return words


def run(words: Sequence[str], timeout: float, variables: Mapping[str, str] | None = None) -> Finished:
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "sh", *words],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=variables,
            start_new_session=True,
        )
        try:
            status = child.wait(min(timeout, 1e9))
        except subprocess.TimeoutExpired:
            raise TimeLimitError(f"{words[0]} was still running after {timeout:g} s") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.communicate()
        log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
        return Finished(status, log.read().decode(errors="replace").strip())
