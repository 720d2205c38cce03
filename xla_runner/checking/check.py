"""`check` and `replay`: from a module to a Report."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from xla_runner.checking import inputs, loop, plugins
from xla_runner.checking.loop import Listener
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.trial import Trial
from xla_runner.errors import InputError, RunnerError, TimeLimitError, located
from xla_runner.hlo import loading
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, split_devices
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Bounds, Report
from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts import pooling
from xla_runner.verdicts.verdict import Verdict

_ONLY_NONFINITE = "the generated inputs leave only NaN or infinity; set ranges with --arg, or pass --inputs"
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
        report.verdict, report.reason = Verdict.ERROR, str(error)
        report.status = error.status
    except MemoryError:
        report.verdict, report.reason = Verdict.ERROR, f"{report.module}: out of memory"
    if report.verdict in (Verdict.MISMATCH, Verdict.INCONCLUSIVE) and (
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
        options = replace(options, iterations=max(each.iteration for each in report.outputs) + 1)
    return options.command("run", path)


class Check:
    """Where one module's arguments come from, and what its iterations add up to."""

    def __init__(self, module: Module, options: Options, report: Report, replaying: bool = False) -> None:
        self._report, self._replaying = report, replaying
        self._generator = inputs.Generator(module, options.seed, options.edge_cases, options.arguments)
        self._stored = _stored_iterations(module, options)
        self._needs_positive = False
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
        # Once small positive inputs were needed, they take turns with the usual ones.
        self._generator.positive = self._needs_positive and number % 2 == 0
        outcome = self._weighed(trial, trial.run(*self.given(number), measures=not number))
        only_nonfinite = any(each.reason == _ONLY_NONFINITE for each in outcome.outputs)
        may_retry = self._stored is None and not number and not self.options.edge_cases
        if only_nonfinite and outcome.verdict == Verdict.INCONCLUSIVE and may_retry:
            self._generator.positive = self._needs_positive = True
            first, outcome = outcome.outputs, self._weighed(trial, trial.run(*self.given(number), measures=True))
            if outcome.verdict != Verdict.MISMATCH:
                outcome.conclude(pooling.most_telling(outcome.outputs, first))
            outcome.notes.append(
                "the usual inputs left an output with no finite value, so small positive ones were tried"
            )
        return outcome

    def _weighed(self, trial: Trial, outcome: Outcome) -> Outcome:
        """A pass that compared nothing is no pass. NaN counts as an answer where the user chose the inputs."""
        chosen = self._stored is not None or len(self.options.arguments) == len(self.module.parameter_shapes)
        if chosen or self.options.bounds or outcome.expected is None:
            return outcome
        paths = [path for path, _ in shapes.leaf_paths(self.module.result_shape)]
        for output in outcome.outputs:
            nothing_finite = Verdict(output.verdict).agrees and output.nonfinite == output.elements > 0
            # A constant is the same on any inputs.
            if nothing_finite and Trait.VARIES in trial.arbiter.traits[paths.index(tuple(output.index))]:
                output.verdict, output.reason = Verdict.INCONCLUSIVE, _ONLY_NONFINITE
                output.ClearField("sensitivity")
        outcome.conclude(outcome.outputs)
        if outcome.verdict.agrees and not any(each.elements for each in outcome.outputs):
            outcome.verdict = Verdict.INCONCLUSIVE
        return outcome

    def run(self, listener: Listener | None = None) -> None:
        report, record = self._report, self.options.record
        try:
            with (
                loop.recorder(Path(record) if record else None) as recorder,
                Trial(self.module, self.options, self.count) as trial,
            ):
                sides = filter(None, (trial.target, trial.reference))
                report.notes.extend(dict.fromkeys(note for side in sides for note in side.notes))
                loop.iterate(report, self.count, partial(self.outcome, trial), recorder, listener)
        except TimeLimitError as error:
            if not self._steered or report.failed_iterations:
                raise
            report.verdict = Verdict.INCONCLUSIVE
            report.reason = f"elided constants steer its loops ({error}); dump it with --xla_dump_large_constants"


def _stored_iterations(module: Module, options: Options) -> "LiteralFile | list[Iteration] | None":
    if options.inputs is None and module.literals is not None:
        return [module.literals]
    return options.stored_iterations
