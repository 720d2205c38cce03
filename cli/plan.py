"""`xla-runner plan`."""

from pathlib import Path
from typing import Any

import click

from xla_runner.api.compiled import compile
from xla_runner.checking.inputs import arguments_from
from xla_runner.checking.options import Options
from xla_runner.hlo import loading
from xla_runner.inputs.generator import Generator
from xla_runner.literals.formats import LiteralFile
from xla_runner.plans import rendering
from xla_runner.plans.plan import ExecutionPlan
from xla_runner.reports.as_json import to_json
from xla_runner.reports.terminal import Terminal
from xla_runner.verdicts.verdict import Verdict

from . import flags


def _plan_of(path: Path, profile: bool, inputs: Path | None, options: dict[str, Any]) -> ExecutionPlan:
    if "#" not in path.name and (saved := ExecutionPlan.load(path)):
        return saved
    reading = Options(**options, inputs=inputs).reading
    # A plan shows no values, so elided constants may be made up.
    module = Generator(loading.load(path, reading)).with_constants()
    stored = LiteralFile(inputs)[0] if inputs else module.literals
    return compile(module, **options).plan(profile, arguments_from(stored, module) if stored else None)


def plan(
    module: Path,
    profile: bool,
    other: Path | None,
    max_peak_bytes: int | None,
    dot: bool,
    inputs: Path | None,
    as_json: bool,
    **options: Any,
) -> int:
    if dot and (as_json or other):
        raise click.UsageError("--dot cannot be used with --json or --diff")
    options = flags.with_plugins_loaded(options)
    plans = [_plan_of(path, profile, inputs, options) for path in (module, other) if path]
    diff = plans[0].diff(plans[1]) if other else None
    if as_json:
        print(to_json({"module": str(module), **diff}) if diff else plans[0].to_json(-1))
    elif dot:
        print(rendering.to_dot(plans[0]), end="")
    elif diff:
        rendering.show_diff(Terminal(), diff)
    else:
        rendering.show(Terminal(), plans[0])
    peak = plans[-1].model.memory.peak_bytes
    if max_peak_bytes is not None and (peak > max_peak_bytes or not plans[-1].model.HasField("memory")):
        click.echo(f"the peak memory, {peak:,} bytes, is not within {max_peak_bytes:,}", err=True)
        return 1
    return int(diff is not None and diff["verdict"] == Verdict.MISMATCH)
