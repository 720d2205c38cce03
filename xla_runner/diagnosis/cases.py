"""The files that `reduce` and `passes` leave, from which a failure can be shown again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from xla_runner import files
from xla_runner.checking import overwriting
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.overwriting import Kind
from xla_runner.diagnosis.cuts import Cut
from xla_runner.errors import InputError
from xla_runner.hlo import round_trip, saving
from xla_runner.hlo.module import Module
from xla_runner.literals import formats

MODULE, REFERENCE, RECORD, REPORT = "module.hlo", "reference.hlo", "module.pb", "report.md"
CHANGE = {"before.hlo": Kind.MODULE, "after.hlo": Kind.MODULE, "inputs.pb": Kind.RECORD}
STABLEHLO = "module.mlir"


def reduction_files(module: Module, has_reference: bool) -> dict[str, Kind]:
    modules = [
        MODULE,
        *([REFERENCE] if has_reference else []),
        *([STABLEHLO] if module.stablehlo or round_trip.holds_chlo(module) else []),
    ]
    return dict.fromkeys(modules, Kind.MODULE) | {RECORD: Kind.RECORD, REPORT: Kind.BUG_REPORT}


def guard(folder: Path, contents: Mapping[str, Kind], inputs: Sequence[Path]) -> None:
    """Before any work, so that a refusal costs nothing."""
    if blocker := next((each for each in (folder, *folder.parents) if each.exists() and not each.is_dir()), None):
        raise InputError(f"{blocker} is a file, so it cannot be the output folder")
    overwriting.guard_distinct(folder / name for name in contents)
    for name, kind in contents.items():
        if (folder / name).is_dir():
            raise InputError(f"{folder / name} is a folder, so it is not replaced with {kind}")
        overwriting.guard(folder / name, kind, inputs)


def save_module(path: Path, module: Module) -> Path:
    text = saving.contents(module, path)
    with files.replacing(path) as file:
        file.write(text)
    return path


def save_record(path: Path, outcome: Outcome) -> Path:
    with formats.recording(path) as keep:
        keep(outcome.as_iteration())
    return path


def save_case(folder: Path, outcome: Outcome) -> tuple[Path, Path]:
    return save_module(folder / MODULE, outcome.module), save_record(folder / RECORD, outcome)


def save_change(folder: Path, cut: Cut, options: Options) -> str:
    """Gives the command that compares the two modules."""
    folder.mkdir(parents=True, exist_ok=True)
    before, after, inputs = (folder / name for name in CHANGE)
    save_module(before, cut.before)
    save_module(after, cut.after)
    save_record(inputs, cut.outcome)
    bounds = {"abs_error_bound": options.abs_error_bound, "rel_error_bound": options.rel_error_bound}
    rerun = replace(Options(platform="interpreter", reference_module=before, inputs=inputs), **bounds)  # type: ignore[arg-type]
    return replace(rerun, plugins=options.plugins).command("run", after)
