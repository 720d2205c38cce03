"""`xla-runner golden record|check|update`."""

from pathlib import Path
from typing import Any

from xla_runner.hlo.finding import Found
from xla_runner.suites import goldens

from . import flags
from .suite import Suite


def each(action: str, folders: tuple[Path, ...], **options: Any) -> int:
    suite = Suite.taking(options)
    modules = [Found(path) for folder in folders for path in goldens.modules_in(folder)]
    return suite.run(action, modules, flags.given(options))
