"""Starting worker processes. This imports little, so a command can call it before loading numpy."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

from xla_runner.errors import RunnerError
from xla_runner.worker import environment

# Makes this package importable, without the rest of our environment, under any Python.
_BOOTSTRAP = """
import sys, types
package = sys.modules["xla_runner"] = types.ModuleType("xla_runner")
package.__path__ = [sys.argv[1]]
from xla_runner.worker.server import serve
serve(int(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
"""


class WorkerKind(NamedTuple):
    python: str = sys.executable
    # cpu, gpu, tpu, iree or pjrt:PATH.
    backend: str = "cpu"
    devices: int = 1
    # XLA flags that only XLA's own command-line parser can read.
    flags: str = ""


class Process(NamedTuple):
    child: "subprocess.Popen[bytes]"
    connection: socket.socket


DEFAULT = WorkerKind()
_started_early: dict[WorkerKind, Process] = {}


def start_early(kind: WorkerKind = DEFAULT) -> None:
    # What stops it now stops it again when it is needed, and is reported then.
    with suppress(RunnerError):
        if kind not in _started_early:
            _started_early[kind] = start(kind)


def start(kind: WorkerKind) -> Process:
    if kind in _started_early:
        return _started_early.pop(kind)
    variables = {"TF_CPP_MIN_LOG_LEVEL": "1", "OPENBLAS_NUM_THREADS": "1", **environment.for_a_back_end(kind.flags)}
    ours, theirs = socket.socketpair()
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    arguments = [package, str(theirs.fileno()), kind.backend, str(kind.devices)]
    try:
        with theirs:
            child = subprocess.Popen(
                [kind.python, "-P", "-c", _BOOTSTRAP, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=variables,
                # Ctrl-C is ours to handle. The worker exits when its connection closes.
                start_new_session=True,
            )
    except OSError as error:
        ours.close()
        raise RunnerError(f"cannot start {kind.python}: {error.strerror}") from None
    return Process(child, ours)
