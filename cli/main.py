"""Running a command so that it always ends with a message and a status, and leaves nothing behind."""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn

import click

from xla_runner.errors import RunnerError

from .commands import command


def _tune_process() -> None:
    """Settings that suit a process of our own, and that the library must not force on its callers."""
    # Idle BLAS threads would otherwise spin on the cores that XLA and our own threads need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    # Collecting cycles among the many small objects of imports and lowering finds little.
    gc.set_threshold(100_000)


def guarded(body: Callable[[], int], error_status: int = 2) -> NoReturn:
    """Run a command so that whatever ends it leaves a message, no traceback, and no partial file."""
    import signal

    from xla_runner.reports.terminal import harmless

    _tune_process()
    # Under nohup, a hangup stays ignored.
    endings = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN]

    def unwind(number: int, _: object) -> None:
        # A closing terminal may send a second signal, which would cut the cleaning up short.
        for each in endings:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for number in endings:
        signal.signal(number, unwind)
    try:
        status = body()
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error_status
    except (KeyboardInterrupt, click.Abort):
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    except (RunnerError, OSError, MemoryError) as error:
        print(f"error: {harmless(str(error) or 'out of memory')}", file=sys.stderr)
        status = error_status
    except Exception:
        # A fault of our own must not exit with 1, which means a mismatch.
        import traceback

        traceback.print_exc()
        status = error_status
    # Only the cleaning up is left, and it must finish.
    for number in (signal.SIGINT, *endings):
        signal.signal(number, signal.SIG_IGN)
    # Spares the interpreter a last walk over every object.
    gc.freeze()
    sys.exit(status)


def _dispatch() -> int:
    command._main_shell_completion({}, "xla-runner", "_XLA_RUNNER_COMPLETE")
    try:
        # Not `command.main`, which exits with 1 on a closed pipe.
        with command.make_context("xla-runner", sys.argv[1:]) as context:
            return int(command.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code


def main() -> NoReturn:
    guarded(_dispatch)
