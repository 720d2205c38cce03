"""The entry point of `xla-runner`. It lets jaxlib start loading, in its own process, before anything else does."""

import sys
from typing import NoReturn

_USE_XLA = ("run", "replay", "exec", "platforms", "blame", "reduce", "passes", "golden", "plan", "mock", "advise")
_NO_WORKER = ("--help", "-h", "--jobs", "-j")


def main() -> NoReturn:
    words = sys.argv[1:]
    try:
        if words and words[0] in _USE_XLA and not any(word.startswith(_NO_WORKER) for word in words):
            from xla_runner.worker import launch

            launch.start_early()
        from . import main as commands

        commands.main()
    except KeyboardInterrupt:
        sys.exit(130)
