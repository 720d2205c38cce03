"""`xla-runner plan`, `mock` and `advise`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from xla_runner.reports.terminal import Terminal
from xla_runner.verdicts.verdict import Verdict

from . import flags

if TYPE_CHECKING:
    from xla_runner.plans.plan import ExecutionPlan


def _plan_of(path: Path, profile: bool, inputs: Path | None, options: dict[str, Any]) -> "ExecutionPlan":
    from xla_runner.api.compiled import compile
    from xla_runner.checking.inputs import Generator, arguments_from
    from xla_runner.checking.options import Options
    from xla_runner.hlo import loading
    from xla_runner.literals.formats import LiteralFile
    from xla_runner.plans.plan import ExecutionPlan

    if "#" not in path.name and (saved := ExecutionPlan.load(path)):
        return saved
    reading = Options(**options, inputs=inputs).reading
    # A plan shows no values, so elided constants may be made up.
    module = Generator(loading.load(path, reading)).with_constants()
    stored = LiteralFile(inputs)[0] if inputs else module.literals
    return compile(module, **options).plan(profile, arguments_from(stored, module) if stored else None)


@click.command()
@click.argument("module", type=flags.PATH)
@click.option("--profile", is_flag=True, help="Run it, and add the times.")
@click.option(
    "--diff",
    "other",
    type=flags.PATH,
    metavar="B",
    help="Show what changed from MODULE to B; exit with 1 if anything did.",
)
@click.option(
    "--max-peak-bytes", type=click.IntRange(min=0), metavar="N", help="Exit with 1 if the peak memory is above N."
)
@click.option("--dot", is_flag=True, help="Print a graph for Graphviz.")
@flags.combined(flags.inputs, flags.target, flags.reading, flags.as_json)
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
    """Describe the optimised, scheduled graph that a platform runs.

    MODULE and B may also be plans that --json printed.

    \b
    Example:
      xla-runner plan model.hlo --dot | dot -Tsvg > plan.svg
    """
    if dot and (as_json or other):
        raise click.UsageError("--dot cannot be used with --json or --diff")
    from xla_runner.plans import rendering
    from xla_runner.reports.as_json import to_json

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


@click.command()
@click.argument("signature", required=False)
@flags.output_folder("the module, its specs and its golden")
@click.option(
    "--preset",
    type=click.Choice(["llvm-inline-oz", "llvm-regalloc-evict"]),
    help="One of LLVM's signatures, in place of SIGNATURE.",
)
@click.option(
    "--constant",
    "constants",
    multiple=True,
    metavar="[NAME=]VALUE",
    help="The value of every output, or of one. `always` is 1 and `never` 0.",
)
@click.option("--output-spec", metavar="FILE", help="The outputs, as in LLVM's output_spec.json.")
@click.option("--force", is_flag=True, help="Replace files in DIR that are not a mock's.")
@flags.as_json
def mock(signature: str | None, output: Path, constants: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Build a module with given named inputs and outputs.

    SIGNATURE is TensorSpec JSON, a signature in HLO's notation, or a module. Without --constant, each output is
    a hash of all inputs, so that miswired ones show.

    \b
    Example:
      xla-runner mock '(image: f32[1,8,8], gain: f32[]) -> (score: f32[1])' --output mock/
    """
    named = dict(each.rsplit("=", 1) for each in constants if "=" in each)
    if len(constants) > 1 and len(named) < len(constants):
        raise click.UsageError("give one --constant for all outputs, or --constant NAME=VALUE once for each")
    from xla_runner.mocks import models
    from xla_runner.reports.as_json import to_json

    module = models.mock(signature, output, constant=named or next(iter(constants), None), **options)
    if as_json:
        print(to_json({"module": str(output / "module.hlo"), "verdict": Verdict.MATCH, "signature": module.signature}))
    else:
        Terminal().line(f"wrote {output / 'module.hlo'}, with input_spec.json, output_spec.json and its golden")


@click.command()
@click.argument("module", type=flags.PATH)
@click.option("--channel", type=flags.PATH, required=True, metavar="BASE", help="The pipes are BASE.in and BASE.out.")
@click.option("--record", type=flags.PATH, metavar="FILE", help="Keep each decision as an iteration, for `replay`.")
@flags.combined(flags.target, flags.reading, flags.as_json)
def advise(module: Path, channel: Path, record: Path | None, as_json: bool, **options: Any) -> None:
    """Answer one run of LLVM with a model, binding features to parameters by name.

    Start the compiler once BASE.in exists, or make both pipes first with mkfifo.

    \b
    Example:
      xla-runner advise mock/module.hlo --channel pipe --record decisions.pb
    """
    from xla_runner.api.compiled import compile
    from xla_runner.checking import overwriting
    from xla_runner.literals import formats
    from xla_runner.mocks import advising
    from xla_runner.reports.as_json import to_json

    overwriting.guard(record, overwriting.Kind.RECORD, [module])
    function = compile(module, **flags.with_plugins_loaded(options))
    with formats.recording(record) if record else nullcontext() as keep, advising.channel(channel) as pipes:
        decisions = advising.serve(function, *pipes, keep)
    print(
        to_json({"module": str(module), "verdict": Verdict.RAN, "decisions": decisions})
        if as_json
        else f"{decisions} decisions"
    )
