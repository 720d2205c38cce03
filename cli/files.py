"""`xla-runner show` and `xla-runner convert`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xla_runner import files
from xla_runner.checking import overwriting
from xla_runner.checking.overwriting import Kind
from xla_runner.errors import InputError, located
from xla_runner.hlo import finding, loading, saving
from xla_runner.hlo.reading import Reading
from xla_runner.literals import formats, selection
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration
from xla_runner.reports import contents
from xla_runner.reports.terminal import Terminal

from .commands import LITERAL_KINDS


def _iterations(path: Path, number: int | None, selector: str | None) -> Iterator[tuple[int, Iteration]]:
    stored = LiteralFile(path)
    if number is not None and number >= len(stored):
        raise InputError(f"{path}: it holds {len(stored)} iterations, counted from 0")
    for each in range(len(stored)) if number is None else [number]:
        iteration = stored[each]
        with located(path):
            iteration = iteration if selector is None else selection.select(iteration, selector)
        yield each, iteration


def show(file: Path, select: str | None, iteration: int | None, values: bool, as_json: bool, **reading: Any) -> None:
    terminal = Terminal()
    if not (select or values) and (reading["input_format"] or loading.holds_module(file)):
        modules = [loading.load(path, Reading(**reading)) for path in finding.expand([file])]
        for module in modules:
            contents.show_module(terminal, module, as_json)
        if not modules[0].literals or as_json:
            return
    for number, each in _iterations(file, iteration, select):
        contents.show_literals(terminal, number, each, values, as_json)


def convert(
    source: Path, target: Path, kind: str | None, select: str | None, iteration: int | None, **reading: Any
) -> None:
    named = target.with_suffix("") if target.suffix == ".gz" else target
    wants_literals = kind in LITERAL_KINDS or select or named.suffix in (".npy", ".npz")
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
