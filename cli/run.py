"""`xla-runner run` and `xla-runner replay`."""

from pathlib import Path
from typing import Any

import click

from . import flags
from .session import Session

_print = click.option("--print", "print_values", is_flag=True, help="Print the arguments and both results.")


@click.command()
@click.argument("modules", nargs=-1, required=True, type=flags.PATH, metavar="MODULE...")
@flags.checking
@click.option("--record", type=flags.PATH, metavar="FILE", help="Write each iteration's arguments and results.")
@flags.recorded_on
@_print
@flags.coverage
@click.option("--isolate", is_flag=True, help="Check each distinct piece by itself, so that a model of any size fits.")
@click.option("--budget", type=float, metavar="SECONDS", help="With --isolate: the time to plan for. Default: 30.")
@flags.suite
def run(modules: tuple[Path, ...], **options: Any) -> int:
    """Run modules on a platform and on a reference, and compare.

    MODULE is a file in any module format, a folder of them such as an XLA dump, or - for standard input.

    \b
    Example:
      xla-runner run model.hlo --iterations 10 --record model.pb
    """
    from xla_runner.hlo import finding

    return Session.taking(options).run("run", finding.modules(modules), flags.given(options))


@click.command()
@click.argument("module", type=flags.PATH)
@click.argument("inputs", type=flags.PATH, required=False, metavar="[RECORD]")
@flags.combined(flags.target, flags.recorded_on, flags.repeat, flags.bounds, flags.reading)
@_print
@flags.coverage
@flags.html
@flags.as_json
def replay(module: Path, **options: Any) -> int:
    """Run recorded arguments, and compare with the recorded answer.

    The answer is the record's reference_result, or else its result. A snapshot needs no RECORD.

    \b
    Example:
      xla-runner replay model.hlo model.pb
    """
    from xla_runner.hlo.finding import Found

    return Session.taking(options).run("replay", [Found(module)], flags.given(options))


@click.command("exec")
@click.option("--module", type=flags.PATH, required=True, metavar="FILE", help="The module, in any format.")
@click.option("--arguments", type=flags.PATH, required=True, metavar="FILE", help="An ArgumentsProto.")
@click.option("--results", type=flags.PATH, required=True, metavar="FILE", help="Where to write the ResultsProto.")
@flags.combined(flags.target, flags.reading)
def execute(module: Path, arguments: Path, results: Path, **options: Any) -> None:
    """Run one call of the runner protocol.

    The files are binary, unless their names end in .pbtxt. The function `main` is always the entry.

    \b
    Example:
      xla-runner exec --module=model.mlir --function=main --arguments=in.pb --results=out.pb
    """
    from xla_runner.api import serving
    from xla_runner.api.compiled import compile
    from xla_runner.checking import overwriting

    overwriting.guard(results, overwriting.Kind.VALUES, [module, arguments])
    serving.execute(compile(module, **flags.with_plugins_loaded(options)), arguments, results)


@click.command()
@flags.as_json
def platforms(as_json: bool) -> None:
    """List the platforms that work here, and how to get the rest.

    \b
    Example:
      xla-runner platforms
    """
    from xla_runner.api.survey import survey
    from xla_runner.reports.as_json import to_json
    from xla_runner.reports.terminal import Terminal

    found = survey()
    if as_json:
        print("\n".join(map(to_json, found)))
        return
    states = {True: "works", False: "missing", None: ""}
    Terminal().table(
        ("platform", "state", ""), [[each["platform"], states[each["available"]], each["detail"]] for each in found]
    )
