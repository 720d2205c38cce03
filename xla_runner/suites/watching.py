"""Checking one program of a watched script, on the arguments that it used and against the results that it got."""

import itertools
import os
import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xla_runner import files
from xla_runner.api import callbacks, functions, recorder, recordings, tapes
from xla_runner.api.callbacks import Call
from xla_runner.api.recordings import Program
from xla_runner.checking import inherited_flags, plugins
from xla_runner.checking.check import run_check
from xla_runner.checking.options import Options
from xla_runner.errors import RunnerError, located, printable
from xla_runner.hlo import loading, saving
from xla_runner.hlo.module import Module
from xla_runner.interpreter.ops.custom_calls import attributes
from xla_runner.literals import formats, shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, Literal
from xla_runner.literals.types import TOKEN, Array
from xla_runner.platforms.base import flag_strings
from xla_runner.proto.report_pb2 import Blame, Report
from xla_runner.suites import goldens
from xla_runner.suites.goldens import Golden
from xla_runner.verdicts import comparison
from xla_runner.verdicts.verdict import Verdict

_NO_ROOM = "no execution of it fitted in the disk space that --max-disk allows"
_LONGEST_NAME = 100


class Case(NamedTuple):
    module: Module
    # Keywords of Options.
    options: dict[str, Any]


class WatchedProgram:
    def __init__(self, program: Program, options: Mapping[str, Any]) -> None:
        self._program, self._given = program, options
        self._case: Case | None = None
        self._has_tapes = False

    def check(self, keep: Path | None = None) -> Report | None:
        """None for a program that never ran to its end, or that has no result."""
        name = printable(self._program.description.name)
        if not self._program.executions:
            lacked_room = self._program.lacked_room
            return Report(module=name, verdict=Verdict.INCONCLUSIVE, reason=_NO_ROOM) if lacked_room else None
        try:
            self._case = case = self._prepared()
            if not any(leaf.size for leaf in shapes.leaves(case.module.result_shape) if leaf.type is not TOKEN):
                return None
            report = self._checked_and_kept(case, keep) if keep else run_check(case.module, Options(**case.options))
        except RunnerError as error:
            return Report(module=name, verdict=Verdict.ERROR, reason=str(error), status=error.status)
        temporary = re.compile(re.escape(str(self._program.folder)) + r"/(\d+)\.pb")
        report.reason = temporary.sub(r"execution \1", report.reason)
        report.notes[:] = [temporary.sub(r"execution \1", note) for note in report.notes]
        return report

    def blame(self, report: Report) -> Blame | None:
        """Where the mismatch in `report` comes from, if a new run shows it. The report gains the source lines."""
        from xla_runner.diagnosis.blame import blame

        assert self._case
        try:
            found = blame(self._case.module, **self._case.options)
        except RunnerError as error:
            report.notes.append(f"the fault could not be located: {error}")
            return None
        if lines := list(dict.fromkeys(place.source for place in found.places if place.source)):
            report.notes.append(f"it goes wrong at {', '.join(lines)}")
        return found if found.places else None

    def _prepared(self) -> Case:
        program, description = self._program, self._program.description
        elsewhere = "" if program.prefix == sys.prefix else f"@{program.python}"
        options = {"platform": description.platform + elsewhere, "recorded_on": description.platform, **self._given}
        given, own = flag_strings(options.get("xla_flags")), _flags_set_by(program) | description.compiler_options
        applied, notes = inherited_flags.applicable(own, "script", options["platform"], given)
        plugins.load_all(options.get("plugins", ()))
        module = functions.module_of(description, callbacks.are_needed(description.text))
        executions = program.executions
        with located(module.name):
            module, snapshots = self._with_snapshots(module, executions, Options(**options).timeout)
        if program.lacked_room:
            notes.append("further executions did not fit in the disk space that --max-disk allows")
        options |= {"xla_flags": applied | given, "executions": snapshots, "iterations": len(snapshots)}
        return Case(module.replace(notes=(*module.notes, *notes)), options)

    def _with_snapshots(self, module: Module, executions: list[Path], timeout: float) -> tuple[Module, list[Path]]:
        """The module as it is checked, and a record of each execution, which takes the place of its bare arrays."""
        parameters, results = list(module.parameter_shapes), shapes.leaves(module.result_shape)
        nothing: list[list[Array]] = [[] for _ in executions]
        taped = callbacks.Taped(module, nothing, nothing)
        if sites := tapes.sites(module, callbacks.TARGET):
            self._has_tapes, calls = True, callbacks.Callbacks(module)
            for execution in executions:
                arguments = _only_row(execution / recorder.ARGUMENTS, parameters)
                calls.record([arguments] * module.devices, _RecordedHost(execution, sites), timeout)
            taped = calls.taped()
        snapshots = [each.with_suffix(".pb") for each in executions]
        for execution, snapshot, read, logged in zip(executions, snapshots, taped.tapes, taped.logs, strict=True):
            arguments, result = [*_only_row(execution / recorder.ARGUMENTS, parameters), *read], None
            if (execution / recorder.RESULTS).exists():
                leaves = [*_only_row(execution / recorder.RESULTS, results), *logged]
                result = Literal.of(shapes.unflatten(taped.module.result_shape, leaves))
            shutil.rmtree(execution)
            with formats.recording(snapshot) as write:
                write(Iteration(list(map(Literal.of, arguments)), result))
        return taped.module, snapshots

    def _checked_and_kept(self, case: Case, folder: Path) -> Report:
        """A golden holds the reference's answer, so that of a mismatch fails until the fault is gone."""
        golden = _unused_golden(folder, f"{self._program.description.name}-{self._program.folder.name[:8]}")
        options = Options(**case.options)
        report = run_check(case.module, replace(options, record=golden.record))
        if report.verdict == Verdict.ERROR:
            # There is no answer, but the arguments show a crash again.
            with formats.recording(golden.record) as write:
                for snapshot in options.executions:
                    write(LiteralFile(snapshot)[0])
        with files.replacing(golden.module) as file:
            file.write(
                (saving.stablehlo_text(case.module) if self._has_tapes else self._program.description.text).encode()
            )
        goldens.write_manifest(golden, loading.load(golden.module), options, len(options.executions))
        # A note names an execution only if the script's own result is wrong, and that of a new run is not.
        if any(str(snapshot) in note for snapshot in options.executions for note in report.notes):
            report.reproduce = Options().command("compare", golden.record)
        elif not Verdict(report.verdict).passes:
            again = replace(options, inputs=golden.record, iterations=None, recorded_on=None)
            report.reproduce = again.command("run", golden.module)
        return report


def _only_row(path: Path, leaves: Sequence[Any]) -> list[Any]:
    rows = recordings.arrays_in(path, leaves)
    if len(rows) != 1:
        raise RunnerError(f"the recorded {path.name} do not fit the program")
    return rows[0]


def _flags_set_by(program: Program) -> dict[str, str]:
    """Those that the script put into XLA_FLAGS itself. Ours reach the back end as they reached the script."""
    ours = os.environ.get("XLA_FLAGS", "").split()
    words = [word for word in shlex.split(program.xla_flags) if word not in ours and word.startswith("--")]
    return {name[2:]: value if equals else "true" for name, equals, value in (word.partition("=") for word in words)}


def _unused_golden(folder: Path, name: str) -> Golden:
    stem = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII).strip("_")[-_LONGEST_NAME:]
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return Golden(folder / f"{next(each for each in stems if not any(folder.glob(f'{each}.*')))}.mlir")


class _RecordedHost:
    """Answers the reference's calls with those that the script's execution made.

    XLA may reorder, merge or drop pure calls, so each gets the one with the nearest arguments; among equals, the next.
    """

    def __init__(self, execution: Path, sites: Sequence[tapes.Site]) -> None:
        self._calls: dict[int, list[Call]] = {}
        self._uses: Counter[tuple[int, int]] = Counter()
        self._sites = {attributes(site.instruction)["index"]: site for site in sites}
        for index, site in self._sites.items():
            if site.results and (path := execution / recorder.CALLS.format(index)).exists():
                rows: Any = recordings.arrays_in(path, [*site.arguments, *site.results])
                count = len(site.arguments)
                self._calls[index] = [Call(row[:count], row[count:]) for row in rows]
        self._arguments = {
            index: np.stack([_flat(call.arguments) for call in calls]) for index, calls in self._calls.items()
        }

    def __call__(self, index: int, tokens: int, arguments: Sequence[Array]) -> Call:
        if index not in self._calls:
            # The script's execution never got here, or nothing used the result. The comparison tells which.
            return Call(arguments, [np.zeros(leaf.dims, leaf.type.dtype) for leaf in self._sites[index].results])
        with np.errstate(all="ignore"):
            distances = np.nan_to_num(np.abs(self._arguments[index] - _flat(arguments))).sum(axis=1)
        nearest = np.flatnonzero(distances == distances.min()).tolist()
        chosen = min(nearest, key=lambda number: self._uses[index, number])
        self._uses[index, chosen] += 1
        return self._calls[index][chosen]


def _flat(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *(np.ravel(comparison.widen(each)) for each in arrays)])
