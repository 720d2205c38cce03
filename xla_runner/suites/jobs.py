"""Running cases in processes of their own, so that a crash or a hang costs one case."""

import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

from xla_runner.parallel import THREADS
from xla_runner.suites.cases import Case, Result

_SERVE = """
import sys
from xla_runner.worker import launch
launch.start_early()
from xla_runner.suites.jobs import serve
serve(int(sys.argv[1]))
"""


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    cases: queue.SimpleQueue[Case] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                cases.put(connection.recv())
        finally:
            # The parent is gone. Unwind, so that no partial file stays, and insist if that takes long.
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait(2)
            os._exit(1)

    def unwind(*_: object) -> None:
        # A second signal would cut the cleaning up short.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.exit(1)

    signal.signal(signal.SIGTERM, unwind)
    threading.Thread(target=listen, daemon=True).start()
    try:
        connection.send(None)
        while True:
            connection.send(cases.get().run())
    except ConnectionError:
        unwind()


class Job:
    """One process that runs cases in turn. It is started again after it dies."""

    def __init__(self, threads: int = THREADS) -> None:
        self._threads = threads
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._closed = False

    def _start(self) -> tuple["subprocess.Popen[bytes]", Connection]:
        ours, theirs = socket.socketpair()
        with theirs:
            child = subprocess.Popen(
                [sys.executable, "-P", "-c", _SERVE, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "OPENBLAS_NUM_THREADS": str(self._threads)},
                start_new_session=True,
            )
        return child, Connection(ours.detach())

    def run(self, case: Case, timeout: float | None) -> Result:
        if self._closed:
            return case.failed("", "it was not run")
        fresh = self._running is None
        child, connection = self._running = self._running or self._start()
        try:
            if fresh:
                connection.recv()
            connection.send(case)
            if connection.poll(timeout):
                result: Result = connection.recv()
                return result
            failure = case.failed("hang", f"it was still running after the limit of {timeout:g} s for one case")
        except (EOFError, OSError):
            status = child.wait()
            cause = signal.Signals(-status).name if status < 0 else f"status {status}"
            failure = case.failed("crash", f"the process that checked it died ({cause})")
        self._stop()
        connection.close()
        return failure

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running[0].terminate()
            try:
                running[0].wait(2)
            except subprocess.TimeoutExpired:
                running[0].kill()
                running[0].wait()

    def close(self) -> None:
        self._closed = True
        self._stop()


def run_in_jobs(cases: Sequence[Case], count: int, timeout: float | None) -> Generator[Result, None, None]:
    """The results in the order of the cases."""
    jobs = [Job(max(THREADS // count, 1)) for _ in range(max(min(count, len(cases)), 1))]
    idle: queue.SimpleQueue[Job] = queue.SimpleQueue()
    for job in jobs:
        idle.put(job)

    def run(case: Case) -> Result:
        job = idle.get()
        try:
            return job.run(case, timeout)
        finally:
            idle.put(job)

    with ThreadPoolExecutor(len(jobs)) as threads:
        try:
            yield from threads.map(run, cases)
        finally:
            for job in jobs:
                job.close()
