"""`check` and `replay`: the loop over iterations, from a module to a Report."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from xla_runner.checking import inputs, judging, plugins
from xla_runner.checking.options import Options
from xla_runner.checking.trial import Outcome, Trial
from xla_runner.errors import InputError, RunnerError, TimeLimitError, located
from xla_runner.hlo import loading
from xla_runner.hlo.module import Module
from xla_runner.literals import formats, shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, Literal, split_devices
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Bounds, Report

# Called after each iteration with its number, the number of iterations, and its outcome.
Listener: TypeAlias = Callable[[int, int, Outcome], None]
# How long a loop that made-up constants steer may run, unless a timeout is given.
_STEERED_TIMEOUT = 10.0


def check(module: loading.Source, **options: Any) -> Report:
    """Run `module` on a platform and on a reference, and compare. The keywords are the fields of Options.

    Whatever goes wrong with the module is reported as the verdict `error`, not raised.
    """
    return run_check(module, Options(**options))


def replay(module: loading.Source, record: "os.PathLike[str] | str | None" = None, **options: Any) -> Report:
    """Run the arguments in `record`, or in the module's own snapshot, and compare with the answer stored there."""
    return run_check(module, Options(**options, inputs=record), replaying=True)


def run_check(
    source: loading.Source, options: Options, replaying: bool = False, listener: Listener | None = None
) -> Report:
    started = time.perf_counter()
    if replaying:
        options = replace(options, reference_platform="none")
    report = Report(
        module=loading.name_of(source),
        platform=options.platform,
        reference="record" if replaying else options.reference_platform,
        bounds=options.bounds and Bounds(**options.bounds._asdict()),
    )
    try:
        plugins.load_all(options.plugins)
        module = loading.load(source, options.reading)
        report.module = module.name
        with located(module.name):
            Check(module, options, report, replaying).run(listener)
    except RunnerError as error:
        report.verdict, report.reason = "error", str(error)
        report.status = error.status
    except MemoryError:
        report.verdict, report.reason = "error", f"{report.module}: out of memory"
    if report.verdict in ("mismatch", "inconclusive") and (
        path := source.path if isinstance(source, Module) else loading.path_of(source)
    ):
        report.reproduce = _reproduction(path, options, report, replaying)
    report.seconds = round(time.perf_counter() - started, 4)
    return report


def _reproduction(path: Path, options: Options, report: Report, replaying: bool) -> str:
    if replaying:
        rest = replace(options, inputs=None, reference_platform=Options.reference_platform)
        return rest.command("replay", path, *filter(None, [options.inputs]))
    if options.iterations and report.outputs:
        options = replace(options, iterations=report.outputs[0].iteration + 1)
    return options.command("run", path)


class Check:
    """Where one module's arguments come from, and what its iterations add up to."""

    def __init__(self, module: Module, options: Options, report: Report, replaying: bool = False) -> None:
        self._report, self._replaying = report, replaying
        self._generator = inputs.Generator(module, options.seed, options.edge_cases, options.arguments)
        self._stored = _stored_iterations(module, options)
        report.notes.extend(module.notes)
        if replaying and self._stored is None:
            raise InputError("it is not a snapshot, so replay needs a record as well")
        if self._stored is None:
            report.seed = options.seed
        elif options.edge_cases:
            raise InputError("edge cases are mixed into generated arguments, but these are given")
        self.count = options.iterations or (1 if self._stored is None else len(self._stored))
        if self._stored is not None and not 0 < self.count <= len(self._stored):
            raise InputError(f"{self.count or 1} iterations are needed, but the inputs hold {len(self._stored)}")
        self._steered = bool(module.elided) and self._generator.elided_steer_loops
        if module.elided:
            if options.reference_platform == "none" and not replaying:
                module.require_constants()
            names = ", ".join(each.name for each in module.elided[:3]) + ", ..." * (len(module.elided) > 3)
            report.notes.append(f"constants elided as {{...}} were given seeded values on both sides: {names}")
        if self._steered and options.timeout == Options.timeout:
            options = replace(options, timeout=_STEERED_TIMEOUT)
        self.module, self.options = self._generator.with_constants(), options

    def given(self, number: int) -> tuple[Arguments, Sequence[Value] | None]:
        """An iteration's arguments, and when replaying its stored answer."""
        if self._stored is None:
            return self._generator.arguments(number), None
        iteration, module = self._stored[number], self.module
        origin = self._stored.path if isinstance(self._stored, LiteralFile) else "the inputs"
        with located(f"{origin}: iteration {number}" if len(self._stored) > 1 else origin):
            arguments = self._generator.arguments(number, inputs.arguments_from(iteration, module))
            if not self._replaying:
                return arguments, None
            answer = None if iteration.plain else iteration.answer
            # A snapshot is first written with an empty tuple, which stays if the program dies.
            if answer is None or (shapes.identical(answer.value, ()) and module.result_shape != ()):
                raise InputError("it holds no result to compare with; check it with `xla-runner run`")
            with located("the stored answer"):
                return arguments, split_devices(
                    shapes.rebuilt(answer.value, module.result_shape), module.result_shape, module.devices
                )

    def outcome(self, trial: Trial, number: int) -> Outcome:
        outcome = self._weighed(trial.run(*self.given(number)))
        only_nonfinite = outcome.verdict == "inconclusive" and any(each.nonfinite for each in outcome.outputs)
        if only_nonfinite and self._stored is None and not number and not self.options.edge_cases:
            self._generator.positive = True
            outcome = self._weighed(trial.run(*self.given(number)))
            outcome.notes.append("the usual inputs left no finite result, so small positive ones were tried")
        return outcome

    def _weighed(self, outcome: Outcome) -> Outcome:
        """A pass that compared nothing is no pass. NaN counts as an answer where the user chose the inputs."""
        if outcome.verdict in ("match", "rounding") and self.options.bounds is None:
            chosen = self._stored is not None or len(self.options.arguments) == len(self.module.parameter_shapes)
            empty = not any(each.elements for each in outcome.outputs)
            if not judging.meaningful(outcome.outputs, chosen) and not (empty and chosen):
                outcome.verdict = "inconclusive"
        return outcome

    def run(self, listener: Listener | None = None) -> None:
        try:
            self._iterate(listener)
        except TimeLimitError as error:
            if not self._steered or self._report.failed_iterations:
                raise
            self._report.verdict = "inconclusive"
            self._report.reason = f"elided constants steer its loops ({error}); dump it with --xla_dump_large_constants"

    def _iterate(self, listener: Listener | None) -> None:
        record = self.options.record
        with (
            formats.recording(Path(record)) if record else nullcontext() as keep,
            Trial(self.module, self.options) as trial,
        ):
            sides = filter(None, (trial.target, trial.reference))
            self._report.notes.extend(dict.fromkeys(note for side in sides for note in side.notes))
            for number in range(self.count):
                outcome = self.outcome(trial, number)
                self._add(outcome)
                if keep:
                    keep(outcome.as_iteration())
                if listener:
                    listener(number, self.count, outcome)
                del outcome

    def _add(self, outcome: Outcome) -> None:
        report = self._report
        report.notes.extend(note for note in outcome.notes if note not in report.notes)
        if judging.add_iteration(report, outcome.verdict, outcome.outputs):
            report.reason = _why_inconclusive(outcome) if outcome.verdict == "inconclusive" else ""


def _why_inconclusive(outcome: Outcome) -> str:
    if any(each.unchecked for each in outcome.outputs):
        return "every element is left open by the specification, or is at the mercy of rounding"
    if any(each.nonfinite for each in outcome.outputs):
        return "the generated inputs leave only NaN or infinity; set ranges with --arg, or pass --inputs"
    return "the result has no elements"


def _stored_iterations(module: Module, options: Options) -> "LiteralFile | list[Iteration] | None":
    given = options.inputs
    if given is None:
        return None if module.literals is None else [module.literals]
    if isinstance(given, str | os.PathLike):
        return LiteralFile(Path(given))
    if not all(isinstance(each, tuple | list) for each in given):
        raise InputError("inputs must be a path, or hold one list of arguments for each iteration")
    arrays = [shapes.map_tree(lambda leaf: leaf if leaf is None else np.asarray(leaf), tuple(each)) for each in given]
    return [Iteration([Literal.of(value) for value in each]) for each in arrays]
