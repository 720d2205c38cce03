"""`passes`: the first of the compiler's passes that changes what a module means."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from xla_runner.checking import plugins
from xla_runner.checking.check import run_check
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.diagnosis import cases, findings, stages
from xla_runner.diagnosis.cuts import Cut
from xla_runner.diagnosis.elided import MadeUpConstants
from xla_runner.diagnosis.judge import on_the_reference
from xla_runner.diagnosis.stages import Stage
from xla_runner.diagnosis.walk import Visit, Walker
from xla_runner.errors import InputError, RunnerError, printable
from xla_runner.hlo import loading
from xla_runner.hlo.dumps import Compilation, Role
from xla_runner.hlo.module import Module
from xla_runner.inputs.generator import Generator
from xla_runner.interpreter.program import Program
from xla_runner.platforms.dumping import dump_passes
from xla_runner.proto.report_pb2 import Passes, Walk
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts.verdict import Verdict, gravest
from xla_runner.worker import environment

_NO_PASSES = "it holds no dump of a pass; dump again with --xla_dump_hlo_pass_re=.* --xla_dump_hlo_as_proto"
_WRONGLY_RECORDED = "a result that the dump has recorded is wrong; `xla-runner run` on the folder shows it"
# XLA's errors may hold the whole module.
_LONGEST_CAUSE = 400
# Both sides are the reference, on modules that XLA has made.
_HAVE_NO_PART = ("reference_platform", "reference_xla_flags", "reference_module", "record", "repeat", "isolate")


def passes(
    source: loading.Source,
    *,
    target: "os.PathLike[str] | str | None" = None,
    keep: "os.PathLike[str] | str | None" = None,
    output: "os.PathLike[str] | str | None" = None,
    patterns: Sequence[str] = (),
    progress: Callable[[str], None] | None = None,
    **options: Any,
) -> Passes:
    """Walk the per-pass dumps in the folder `source`, or those that compiling the module `source` gives.

    A module is compiled on `platform`, for the GPU `target` if there is one, and its dump stays in `keep`. Of a folder,
    `patterns` choose modules by name. The folder `output` gets the wrong pass's change. The other keywords are those
    of `check`. Whatever goes wrong is reported as the verdict `error`, not raised.
    """
    defaults: dict[str, Any] = {"platform": "gpu"} if target else {}
    started, chosen = time.perf_counter(), Options(**defaults | options)
    report = Passes(source=printable(loading.name_of(source)))
    path = source.path if isinstance(source, Module) else loading.path_of(source)
    try:
        if unused := [name for name in _HAVE_NO_PART if name in options]:
            raise InputError(f"passes takes no {unused[0]}: the reference evaluates the original and each dump")
        plugins.load_all(chosen.plugins)
        if output is not None:
            cases.guard(Path(output), cases.CHANGE, [*filter(None, [path]), *chosen.files])
        work = _Work(report, chosen, progress)
        if path and path.is_dir():
            if target or keep or {"platform", "xla_flags"} & options.keys():
                raise InputError(f"{path} is a dump, so nothing is compiled: it takes no platform, target or XLA flag")
            work.on_folder(path, patterns)
        else:
            work.on_module(loading.load(source, chosen.reading), None if target is None else os.fspath(target), keep)
        if output is not None and work.culprit:
            walk, cut = work.culprit
            walk.change.reproduce = cases.save_change(Path(output), cut, chosen)
        report.verdict = _verdict(report)
    except RunnerError as error:
        report.verdict, report.reason = Verdict.ERROR, str(error)
    report.first_wrong_pass = next((each.first_wrong_pass for each in report.walks if each.first_wrong_pass), "")
    report.seconds = round(time.perf_counter() - started, 4)
    return report


def _verdict(report: Passes) -> Verdict:
    """A wrong pass is the answer, whatever became of other modules."""
    verdicts = [Verdict(each.verdict) for each in report.walks]
    return Verdict.MISMATCH if Verdict.MISMATCH in verdicts else gravest(verdicts)


@contextmanager
def _dump_folder(keep: "os.PathLike[str] | str | None") -> Iterator[Path]:
    if keep is None:
        with tempfile.TemporaryDirectory(prefix="xla-runner-") as folder:
            yield Path(folder)
        return
    if Path(keep).exists() and (not Path(keep).is_dir() or any(Path(keep).iterdir())):
        raise InputError(f"{keep} is not an empty folder, so the dump is not kept there; choose another name")
    Path(keep).mkdir(parents=True, exist_ok=True)
    yield Path(keep)


@dataclass
class _Work:
    report: Passes
    options: Options
    progress: Callable[[str], None] | None
    # The first walk that found a wrong change.
    culprit: tuple[Walk, Cut] | None = None

    def on_folder(self, folder: Path, patterns: Sequence[str]) -> None:
        found = stages.compilations_in(folder)
        if not any(each.passes for each in found):
            raise InputError(f"{folder}: {_NO_PASSES}")
        chosen = [
            each
            for each in found
            if not patterns or any(fnmatchcase(each.stem, f"*{pattern}*") for pattern in patterns)
        ]
        if not chosen:
            names = ", ".join(each.stem for each in found[:20])
            raise InputError(f"{folder}: no module's name fits {', '.join(patterns)}; it holds {names}")
        for compilation in chosen:
            self._on_compilation(compilation)

    def _on_compilation(self, compilation: Compilation) -> None:
        walk = self.report.walks.add(module=printable(compilation.folder / compilation.stem))
        steps = stages.after_arrival(compilation)
        first = compilation.best(Role.BEFORE)
        if first is None and steps:
            first = steps.pop(0).path
            walk.notes.append(
                f"the dump lacks the module before optimisation, so {printable(first.name)} stands for it"
            )
        walk.dumps = len(steps)
        if first is None or not steps:
            walk.verdict, walk.explanation = Verdict.INCONCLUSIVE, "There are no two stages of it to compare."
            return
        executions = compilation.every(Role.UNOPTIMISED_SNAPSHOT) or compilation.every(Role.SNAPSHOT)
        options = replace(self.options, executions=executions)
        try:
            original = loading.load_unverified(first, replace(options.reading, input_format=None))
        except RunnerError as error:
            walk.verdict, walk.explanation = Verdict.ERROR, str(error)
            return
        self._walk(walk, original, steps, options, stages.hardware_of(compilation))

    def on_module(self, module: Module, target: str | None, keep: "os.PathLike[str] | str | None") -> None:
        if module.is_optimized:
            raise InputError(f"{module.name}: it is optimised already, so no pass would run on it")
        options, notes, failure = self.options, list(module.notes), ""
        if flags := environment.xla_flags():
            notes.append(f"XLA_FLAGS applied: {flags}")
        if module.elided:
            notes.append(f"{len(module.elided):,} constants elided as {{...}} were given seeded values")
            module = Generator(module).with_constants()
        with _dump_folder(keep) as folder:
            if self.progress:
                self.progress(f"compiling {module.name}")
            started = time.perf_counter()
            try:
                notes += dump_passes(module, options.platform, options.settings, folder, target)
            except InputError:
                raise
            except RunnerError as error:
                failure = " ".join(str(error).split())[:_LONGEST_CAUSE]
            self.report.compile_seconds = round(time.perf_counter() - started, 4)
            compilation = stages.main_compilation(folder)
            if compilation is None:
                raise RunnerError(f"{module.name}: {options.platform}: {failure or 'XLA wrote no dump'}")
            steps = stages.arrival(compilation, module) + stages.after_arrival(compilation)
            walk = self.report.walks.add(module=printable(module.name), dumps=len(steps), notes=notes)
            self._walk(walk, module, steps, options, stages.hardware_of(compilation))
            if keep is None:
                findings.forget_folder(walk)
        if failure and walk.verdict != Verdict.MISMATCH:
            last = f" (its last dump is after {steps[-1].step})" if steps and steps[-1].is_a_pass else ""
            raise RunnerError(f"{module.name}: {options.platform}: {failure}{last}")
        if failure:
            walk.notes.append(f"later, the compilation failed: {failure}")

    def _walk(self, walk: Walk, original: Module, steps: Sequence[Stage], options: Options, hardware: Hardware) -> None:
        """Where constants are lost, that dump takes the place of the original."""
        while steps:
            walker = self._walked(walk, original, steps, options, hardware)
            if walker is None:
                break
            if (cut := findings.add_to(walk, walker)) and not self.culprit:
                self.culprit = walk, cut
            if walker.lost_at is None or walker.witness:
                break
            original, steps = walker.load(steps[walker.lost_at]), steps[walker.lost_at + 1 :]
        findings.conclude(walk)

    def _walked(
        self, walk: Walk, original: Module, steps: Sequence[Stage], options: Options, hardware: Hardware
    ) -> Walker | None:
        walkers: list[Walker] = []
        started = time.monotonic()

        def take(_: int, count: int, outcome: Outcome) -> None:
            if not walkers:
                constants = MadeUpConstants.of(original, outcome.module)
                walkers.append(Walker(outcome.module, steps, options, hardware, constants, self.progress))
                walkers[0].allow_for(time.monotonic() - started)
            walkers[0].take(outcome.arguments, outcome.expected, count)

        # The check of the reference against itself chooses the inputs, and says whether they leave anything to compare.
        check = run_check(original, on_the_reference(options), listener=take)
        notes = [_WRONGLY_RECORDED] if check.verdict == Verdict.MISMATCH else check.notes
        walk.notes.extend(note for note in notes if note not in walk.notes)
        if check.verdict == Verdict.INCONCLUSIVE:
            walk.verdict, walk.explanation = Verdict.INCONCLUSIVE, f"In the original, {check.reason}."
        if check.verdict != Verdict.ERROR or (walkers and walkers[0].witness):
            return next(iter(walkers), None)
        if walk.unevaluated or check.status == "hang" or not _can_lower(original):
            reason = f"the module that it is compared with cannot be evaluated: {check.reason}"
            walk.unevaluated.extend(findings.unevaluated(Visit(each, reason)) for each in steps)
            walk.verdict = Verdict.INCONCLUSIVE
        else:
            walk.verdict, walk.explanation = Verdict.ERROR, check.reason
        return None


def _can_lower(module: Module) -> bool:
    try:
        Program(Generator(module).with_constants())
    except RunnerError:
        return False
    return True
