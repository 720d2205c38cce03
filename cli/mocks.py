"""`xla-runner mock` and `xla-runner advise`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from xla_runner.api.compiled import compile
from xla_runner.checking import overwriting
from xla_runner.literals import formats
from xla_runner.mocks import advising, models
from xla_runner.reports.as_json import to_json
from xla_runner.reports.terminal import Terminal
from xla_runner.verdicts.verdict import Verdict

from . import flags


def mock(signature: str | None, output: Path, constants: tuple[str, ...], as_json: bool, **options: Any) -> None:
    named = dict(each.rsplit("=", 1) for each in constants if "=" in each)
    if len(constants) > 1 and len(named) < len(constants):
        raise click.UsageError("give one --constant for all outputs, or --constant NAME=VALUE once for each")
    module = models.mock(signature, output, constant=named or next(iter(constants), None), **options)
    if as_json:
        print(to_json({"module": str(output / "module.hlo"), "verdict": Verdict.MATCH, "signature": module.signature}))
    else:
        Terminal().line(f"wrote {output / 'module.hlo'}, with input_spec.json, output_spec.json and its golden")


def advise(module: Path, channel: Path, record: Path | None, as_json: bool, **options: Any) -> None:
    overwriting.guard(record, overwriting.Kind.RECORD, [module])
    function = compile(module, **flags.with_plugins_loaded(options))
    with formats.recording(record) if record else nullcontext() as keep, advising.channel(channel) as pipes:
        decisions = advising.serve(function, *pipes, keep)
    print(
        to_json({"module": str(module), "verdict": Verdict.RAN, "decisions": decisions})
        if as_json
        else f"{decisions} decisions"
    )
