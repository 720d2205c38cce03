"""Talking to workers: one for each kind and thread, started once, and again only after it dies."""

import atexit
import os
import re
import select
import signal
import socket
import subprocess
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from typing import Any, TypeAlias

from xla_runner.errors import CrashError, InputError, RunnerError, TimeLimitError
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.worker import environment, launch, messages
from xla_runner.worker.launch import WorkerKind

_STATUS_PREFIX = re.compile(r"^(?:[A-Z_]{5,}: )+")
_FATAL_LINE = re.compile(r"^F\d{4} [^\]]*? (\S+:\d+\] .*)|^(LLVM ERROR: .*)", re.MULTILINE)
_REFUSED_FLAG = re.compile(r"Unknown flags? in XLA_FLAGS.*|Couldn't interpret value .*|Illegal value for .*")


class InterruptionError(RunnerError):
    """The worker ended over some other request, so this one can be made again."""


class Reply:
    """The answer to a request, which may still be on its way."""

    def __init__(self, worker: "Worker", activity: str, timeout: float) -> None:
        self.worker = worker
        self.activity = activity
        self.timeout = timeout
        self.sent = time.monotonic()
        self.done = False
        self.value: Any = None
        self.error: RunnerError | None = None

    def wait(self) -> Any:
        self.worker.wait_for(self)
        if self.error:
            raise self.error
        return self.value


def _end(child: "subprocess.Popen[bytes]", connection: socket.socket) -> None:
    child.kill()
    connection.close()
    child.wait()


class Worker:
    def __init__(self, kind: WorkerKind) -> None:
        self._child, self._connection = launch.start(kind)
        self._label = "IREE" if kind.backend == "iree" else "XLA"
        self._flags = kind.flags
        self._pending: deque[Reply] = deque()
        self._lock = threading.RLock()
        self._idle_since = 0.0
        self._log: deque[bytes] = deque(maxlen=200)
        assert self._child.stdout
        self._log_reader = threading.Thread(target=self._log.extend, args=[self._child.stdout], daemon=True)
        self._log_reader.start()
        self.alive = True
        self._ending = weakref.finalize(self, _end, self._child, self._connection)
        # Executables that nothing refers to any more; freed before the next compilation.
        self.unused: list[int] = []

    def submit(self, request: str, activity: str, timeout: float = DEFAULT_TIMEOUT, **arguments: Any) -> Reply:
        """Send a request without waiting. `activity` completes "XLA crashed while ..."."""
        reply = Reply(self, activity, timeout)
        with self._lock:
            self._pending.append(reply)
            try:
                messages.send(self._connection, [request, arguments])
            except OSError:
                pass  # The worker has died, which waiting for the reply reports.
            except BaseException:
                self.stop()
                raise
        return reply

    def wait_for(self, reply: Reply) -> None:
        if reply.done:
            return
        with self._lock:
            try:
                while not reply.done:
                    self._receive_oldest()
            except BaseException:
                self.stop()
                raise

    def _receive_oldest(self) -> None:
        if not self.alive:
            self.stop()
            return
        oldest = self._pending[0]
        remaining = max(oldest.sent, self._idle_since) + oldest.timeout - time.monotonic()
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        if not poller.poll(min(max(remaining, 0) * 1000, 2**31 - 1)):
            self.stop(TimeLimitError(f"{self._label} was still {oldest.activity} after {oldest.timeout:g} s"))
            return
        try:
            answer = messages.receive(self._connection)
        except (EOFError, OSError):
            self.stop(self._describe_death(oldest.activity) if self.alive else None)
            return
        self._pending.popleft()
        self._idle_since = time.monotonic()
        oldest.value = answer.get("value")
        if "error" in answer:
            oldest.error = RunnerError(_STATUS_PREFIX.sub("", answer["error"].strip()))
        oldest.done = True

    def _describe_death(self, activity: str) -> RunnerError:
        status = self._child.wait()
        self._log_reader.join()
        log = b"".join(self._log).decode(errors="replace").strip()
        if refused := _REFUSED_FLAG.search(log):
            given = self._flags or "what XLA_FLAGS holds"
            return InputError(f"XLA does not take {given}: {refused[0]}")
        if status > 0:
            return RunnerError(f"the worker stopped while {activity}: {log.rpartition(chr(10))[2]}")
        fatal = _FATAL_LINE.search(log)
        cause = signal.Signals(-status).name if status else "it exited"
        return CrashError(
            f"{self._label} crashed while {activity} ({cause})" + (f": {fatal[1] or fatal[2]}" if fatal else "")
        )

    def stop(self, error: RunnerError | None = None) -> None:
        """End the process. The request that it was working on fails with `error`, and the others are interrupted."""
        self.alive = False
        if self._ending.alive:
            # This wakes a thread that waits with the lock held.
            self._child.kill()
        with self._lock:
            self._ending()
            while self._pending:
                reply = self._pending.popleft()
                reply.error, error = error or InterruptionError("the worker was stopped"), None
                reply.done = True

    def disown(self) -> None:
        """Leave the process to whoever else has it."""
        self.alive = False
        self._lock = threading.RLock()
        self._ending.detach()

    @property
    def exited(self) -> bool:
        return not self.alive or self._child.poll() is not None


# A worker reads XLA_FLAGS once, so other flags need another.
_Key: TypeAlias = tuple[WorkerKind, str]
_MOST_SPARE = 8
_everyone: "weakref.WeakSet[Worker]" = weakref.WeakSet()
# Those of threads that have ended.
_spare: deque[tuple[_Key, Worker]] = deque(maxlen=_MOST_SPARE)
_spare_lock = threading.Lock()
_this_thread = threading.local()


class _Workers:
    """One thread's own, so that a hang or a crash in another leaves its work alone."""

    def __init__(self) -> None:
        self.by_key: dict[_Key, Worker] = {}
        weakref.finalize(self, _spare.extend, self.by_key.items())


def _take_spare(key: _Key) -> Worker | None:
    with _spare_lock:
        entry = next((each for each in list(_spare) if each[0] == key and not each[1].exited), None)
        if entry:
            _spare.remove(entry)
        return entry[1] if entry else None


def worker(kind: WorkerKind = launch.DEFAULT) -> Worker:
    if not hasattr(_this_thread, "workers"):
        _this_thread.workers = _Workers()
    own: dict[_Key, Worker] = _this_thread.workers.by_key
    key = kind, environment.xla_flags()
    if key not in own or own[key].exited:
        own[key] = _take_spare(key) or Worker(kind)
        _everyone.add(own[key])
    return own[key]


def call(
    request: str, activity: str, kind: WorkerKind = launch.DEFAULT, timeout: float = DEFAULT_TIMEOUT, **arguments: Any
) -> Any:
    """One request that needs nothing of earlier ones, with its answer."""
    while True:
        with suppress(InterruptionError):
            return worker(kind).submit(request, activity, timeout, **arguments).wait()


@atexit.register
def stop_all() -> None:
    for each in list(_everyone):
        each.stop()


def _forget_all() -> None:
    """A forked child must not share its parent's connections."""
    for each in list(_everyone):
        each.disown()
    _everyone.clear()


os.register_at_fork(after_in_child=_forget_all)
