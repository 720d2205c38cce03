"""`xla-runner run` and `xla-runner replay`."""

from pathlib import Path
from typing import Any

from xla_runner.hlo import finding
from xla_runner.hlo.finding import Found

from . import flags
from .suite import Suite


def run(modules: tuple[Path, ...], **options: Any) -> int:
    return Suite.taking(options).run("run", finding.modules(modules), flags.given(options))


def replay(module: Path, **options: Any) -> int:
    return Suite.taking(options).run("replay", [Found(module)], flags.given(options))
