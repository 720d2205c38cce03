"""Talking to workers: one for each kind, started once, and again only after it dies."""

import atexit
import os
import re
import select
import signal
import threading
import time
from collections import deque
from typing import Any

from xla_runner.errors import CrashError, RunnerError, TimeLimitError
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.worker import launch, messages
from xla_runner.worker.launch import WorkerKind

_STATUS_PREFIX = re.compile(r"^(?:[A-Z_]{5,}: )+")
_FATAL_LINE = re.compile(r"^F\d{4} [^\]]*? (\S+:\d+\] .*)|^(LLVM ERROR: .*)", re.MULTILINE)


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


class Worker:
    def __init__(self, kind: WorkerKind) -> None:
        self._child, self._connection = launch.start(kind)
        self._label = "IREE" if kind.backend == "iree" else "XLA"
        self._pending: deque[Reply] = deque()
        self._lock = threading.RLock()
        self._idle_since = 0.0
        self._log: deque[bytes] = deque(maxlen=200)
        assert self._child.stdout
        self._log_reader = threading.Thread(target=self._log.extend, args=[self._child.stdout], daemon=True)
        self._log_reader.start()
        self.alive = True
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
            self.stop(self._describe_death(oldest.activity))
            return
        self._pending.popleft()
        self._idle_since = time.monotonic()
        oldest.done, oldest.value = True, answer.get("value")
        if "error" in answer:
            oldest.error = RunnerError(_STATUS_PREFIX.sub("", answer["error"].strip()))

    def _describe_death(self, activity: str) -> RunnerError:
        status = self._child.wait()
        self._log_reader.join()
        log = b"".join(self._log).decode(errors="replace").strip()
        if status > 0:
            return RunnerError(f"the worker stopped while {activity}: {log.rpartition(chr(10))[2]}")
        fatal = _FATAL_LINE.search(log)
        cause = signal.Signals(-status).name if status else "it exited"
        return CrashError(
            f"{self._label} crashed while {activity} ({cause})" + (f": {fatal[1] or fatal[2]}" if fatal else "")
        )

    def stop(self, error: RunnerError | None = None) -> None:
        """End the process. Requests that are still open fail with `error`."""
        self.alive = False
        self._child.kill()
        self._connection.close()
        self._child.wait()
        while self._pending:
            reply = self._pending.popleft()
            reply.done, reply.error = True, error or RunnerError("the worker was stopped")

    @property
    def exited(self) -> bool:
        return not self.alive or self._child.poll() is not None


_workers: dict[WorkerKind, Worker] = {}
_workers_lock = threading.Lock()


def worker(kind: WorkerKind = launch.DEFAULT) -> Worker:
    with _workers_lock:
        if kind not in _workers or _workers[kind].exited:
            _workers[kind] = Worker(kind)
        return _workers[kind]


def call(request: str, activity: str, **arguments: Any) -> Any:
    """One request to the default worker, with its answer."""
    return worker().submit(request, activity, **arguments).wait()


@atexit.register
def stop_all() -> None:
    while _workers:
        _workers.popitem()[1].stop()


# A forked child must not share its parent's connections.
os.register_at_fork(after_in_child=_workers.clear)
