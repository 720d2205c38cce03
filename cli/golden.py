"""`xla-runner golden record|check|update`."""

from pathlib import Path
from typing import Any

import click

from . import flags
from .session import Session

_folders = click.argument("folders", nargs=-1, required=True, type=flags.PATH, metavar="DIR...")
_storing = flags.combined(
    _folders,
    *(flags.target, flags.reference, flags.generation, flags.bounds, flags.reading),
    click.option(
        "--expect-failure",
        "expected_failure",
        metavar="REASON",
        help="Store the reference's answer, and expect the platform to miss it.",
    ),
    *(flags.selection, flags.as_json),
)


@click.group()
def golden() -> None:
    """Keep a folder of modules and their answers, for CI.

    \b
    Example:
      xla-runner golden record goldens/ && xla-runner golden check goldens/
    """


def _each(action: str, folders: tuple[Path, ...], options: dict[str, Any]) -> int:
    session = Session.taking(options)
    from xla_runner.hlo.finding import Found
    from xla_runner.suites import goldens

    modules = [Found(path) for folder in folders for path in goldens.modules_in(folder)]
    return session.run(action, modules, flags.given(options))


@golden.command()
@_storing
def record(folders: tuple[Path, ...], **options: Any) -> int:
    """Store an answer for each module that has none, if the reference accepts it.

    \b
    Example:
      xla-runner golden record goldens/ --iterations 3
    """
    return _each("record", folders, options)


@golden.command()
@flags.combined(_folders, flags.target, flags.repeat, flags.bounds, flags.suite)
def check(folders: tuple[Path, ...], **options: Any) -> int:
    """Replay every golden. A mismatch, a changed module, a missing golden and an empty folder all fail.

    \b
    Example:
      xla-runner golden check goldens/ --jobs 4 --junit results.xml
    """
    return _each("check", folders, options)


@golden.command()
@_storing
def update(folders: tuple[Path, ...], **options: Any) -> int:
    """Store again the goldens that no longer hold, and show what changed.

    \b
    Example:
      xla-runner golden update goldens/ --filter attention
    """
    return _each("update", folders, options)
