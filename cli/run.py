"""`xla-runner run` and `xla-runner replay`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import flags

if TYPE_CHECKING:
    from xla_runner.checking.options import Options

_print = click.option("--print", "print_values", is_flag=True, help="Print the arguments and both results.")


@click.command()
@click.argument("modules", nargs=-1, required=True, type=flags.PATH, metavar="MODULE...")
@flags.checking
@click.option("--record", type=flags.PATH, metavar="FILE", help="Write each iteration's arguments and results.")
@_print
@flags.as_json
def run(modules: tuple[Path, ...], print_values: bool, as_json: bool, **options: Any) -> int:
    """Run modules on a platform and on a reference, and compare.

    MODULE is a file in any module format, a folder of them such as an XLA dump, or - for standard input.

    \b
    Example:
      xla-runner run model.hlo --iterations 10 --record model.pb
    """
    flags.start_worker()
    from xla_runner.checking.options import Options
    from xla_runner.hlo import loading

    paths = loading.expand(modules)
    if options["record"] and len(paths) > 1:
        raise click.UsageError(f"--record holds one module's iterations, but there are {len(paths)} modules")
    return _check(paths, Options(**flags.given(options)), False, print_values, as_json)


@click.command()
@click.argument("module", type=flags.PATH)
@click.argument("inputs", type=flags.PATH, required=False, metavar="[RECORD]")
@flags.combined(flags.target, flags.repeat, flags.bounds, flags.reading)
@_print
@flags.as_json
def replay(module: Path, print_values: bool, as_json: bool, **options: Any) -> int:
    """Run recorded arguments, and compare with the recorded answer.

    The answer is the record's reference_result, or else its result. A snapshot needs no RECORD.

    \b
    Example:
      xla-runner replay model.hlo model.pb
    """
    flags.start_worker()
    from xla_runner.checking.options import Options

    return _check([module], Options(**flags.given(options)), True, print_values, as_json)


def _check(paths: list[Path], options: "Options", replaying: bool, print_values: bool, as_json: bool) -> int:
    from xla_runner.checking import judging
    from xla_runner.checking.check import run_check
    from xla_runner.reports import summary
    from xla_runner.reports.as_json import to_json
    from xla_runner.reports.terminal import Terminal

    out, err = Terminal(), Terminal(sys.stderr)
    verdicts = []
    for path in paths:
        report = run_check(path, options, replaying)
        verdicts.append(report.verdict)
        if report.verdict == "error":
            err.line(("error: ", "bold red"), report.reason)
        if as_json:
            print(to_json(report), flush=True)
        elif report.verdict != "error":
            summary.show(out, report)
    return judging.EXIT_CODES[judging.gravest(verdicts)]
