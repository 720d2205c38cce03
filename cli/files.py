"""`xla-runner compare`, `show` and `convert`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from xla_runner.errors import InputError, located
from xla_runner.reports.terminal import Terminal
from xla_runner.verdicts.verdict import Verdict

from . import flags
from .session import Session

if TYPE_CHECKING:
    from xla_runner.literals.records import Iteration

_select = click.option(
    "--select", metavar="PART", help="Only this part of the literals, such as result.1 or arguments.0[2,:4]."
)
_iteration = click.option(
    "--iteration", type=click.IntRange(min=0), metavar="N", help="Only this iteration, counted from 0."
)
_LITERAL_KINDS = ("record", "iteration", "literal", "arguments", "results")
_MODULE_KINDS = ("module", "hlo-proto", "snapshot")


@click.command()
@click.argument("actual", type=flags.PATH, metavar="A")
@click.argument("expected", type=flags.PATH, required=False, metavar="[B]")
@flags.combined(flags.bounds, flags.recorded_on, flags.html, flags.as_json)
def compare(actual: Path, expected: Path | None, **options: Any) -> int:
    """Compare literal files or folders, with B as the expected side.

    With A alone, a record's result is compared with its reference_result.

    \b
    Example:
      xla-runner compare gpu.npz cpu.npz --rel-error-bound 1e-3
    """
    from xla_runner.checking import stored

    session = Session.taking(options)
    session.guard_outputs([actual, *filter(None, [expected])])
    reports = stored.compare(actual, expected, **options)
    for report in reports:
        session.show(report, detailed=len(reports) == 1 or report.verdict == Verdict.MISMATCH)
    return session.finish(reports)


def _iterations(path: Path, number: int | None, selector: str | None) -> "Iterator[tuple[int, Iteration]]":
    from xla_runner.literals import selection
    from xla_runner.literals.formats import LiteralFile

    stored = LiteralFile(path)
    if number is not None and number >= len(stored):
        raise InputError(f"{path}: it holds {len(stored)} iterations, counted from 0")
    for each in range(len(stored)) if number is None else [number]:
        iteration = stored[each]
        with located(path):
            iteration = iteration if selector is None else selection.select(iteration, selector)
        yield each, iteration


@click.command()
@click.argument("file", type=flags.PATH)
@flags.combined(_select, _iteration)
@click.option("--values", "--print", "values", is_flag=True, help="Print the values, not their statistics.")
@flags.combined(flags.reading, flags.as_json)
def show(file: Path, select: str | None, iteration: int | None, values: bool, as_json: bool, **reading: Any) -> None:
    """Describe a module, or the literals in a file.

    \b
    Example:
      xla-runner show model.pb --select 'result.0[:4]' --values --json
    """
    from xla_runner.hlo import finding, loading
    from xla_runner.hlo.reading import Reading
    from xla_runner.reports import contents

    terminal = Terminal()
    if not (select or values) and (reading["input_format"] or loading.holds_module(file)):
        modules = [loading.load(path, Reading(**reading)) for path in finding.expand([file])]
        for module in modules:
            contents.show_module(terminal, module, as_json)
        if not modules[0].literals or as_json:
            return
    for number, each in _iterations(file, iteration, select):
        contents.show_literals(terminal, number, each, values, as_json)


@click.command()
@click.argument("source", type=flags.PATH, metavar="IN")
@click.argument("target", type=flags.PATH, metavar="OUT")
@click.option(
    "--to", "kind", type=click.Choice([*_LITERAL_KINDS, *_MODULE_KINDS]), help="Which protobuf message OUT holds."
)
@flags.combined(_select, _iteration, flags.reading)
def convert(
    source: Path, target: Path, kind: str | None, select: str | None, iteration: int | None, **reading: Any
) -> None:
    """Convert among module formats, or among literal formats.

    The suffix of OUT chooses the encoding: .hlo or .mlir for modules, .npy, .npz or .txt for literals,
    and .pb, .pbtxt or .json for either. Add .gz to compress.

    \b
    Example:
      xla-runner convert model.pb logits.npy --select result.0
    """
    from xla_runner import files
    from xla_runner.checking import overwriting
    from xla_runner.checking.overwriting import Kind
    from xla_runner.hlo import loading, saving
    from xla_runner.hlo.reading import Reading
    from xla_runner.literals import formats

    named = target.with_suffix("") if target.suffix == ".gz" else target
    wants_literals = kind in _LITERAL_KINDS or select or named.suffix in (".npy", ".npz")
    if not wants_literals and (kind or reading["input_format"] or loading.holds_module(source)):
        module = loading.load(source, Reading(**reading))
        kind = kind or ("snapshot" if module.literals else "module")
        keeps_literals = kind == "snapshot" and named.suffix in formats.SUFFIXES and named.suffix != ".txt"
        overwriting.guard(target, Kind.SNAPSHOT if keeps_literals else Kind.MODULE, [source])
        with located(source):
            data = saving.contents(module, named, kind, module.literals)
        with files.replacing_packed(target) as file:
            file.write(data)
        return
    iterations = [each for _, each in _iterations(source, iteration, select)]
    if named.suffix not in formats.SUFFIXES:
        raise InputError(f"{named.suffix or named} names no literal format; use one of {', '.join(formats.SUFFIXES)}")
    single = len(iterations) == 1 and iterations[0].plain and len(iterations[0].arguments) == 1
    kind = kind or ("literal" if single else "record")
    overwriting.guard(target, Kind.VALUES if formats.stays_plain(named, iterations, kind) else Kind.RECORD, [source])
    with files.replacing_packed(target) as file:
        formats.write(file, named, iterations, kind)
