"""`xla-runner exec`."""

from pathlib import Path
from typing import Any

from xla_runner.api import serving
from xla_runner.api.compiled import compile
from xla_runner.checking import overwriting

from . import flags


def execute(module: Path, arguments: Path, results: Path, **options: Any) -> None:
    overwriting.guard(results, overwriting.Kind.VALUES, [module, arguments])
    serving.execute(compile(module, **flags.with_plugins_loaded(options)), arguments, results)
