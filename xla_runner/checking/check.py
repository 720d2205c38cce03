"""A check or a replay: from a module to a Report."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xla_runner.checking import loop, overwriting, plugins, signatures
from xla_runner.checking.loop import Listener
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.sources import Source
from xla_runner.checking.trial import Trial
from xla_runner.errors import InputError, RunnerError, TimeLimitError, located, printable
from xla_runner.hlo import loading
from xla_runner.hlo.module import Module
from xla_runner.inputs.generator import Generator
from xla_runner.inputs.recipes import Recipe
from xla_runner.inputs.sets import ArgumentSets
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Bounds, Report
from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts import pooling
from xla_runner.verdicts.verdict import Verdict
from xla_runner.worker import environment

if TYPE_CHECKING:
    from xla_runner.checking.measuring import Measuring

_ONLY_NONFINITE = "the generated inputs leave only NaN or infinity; set ranges with --arg, or pass --inputs"
# How long a loop that made-up constants steer may run, unless a timeout is given.
_STEERED_TIMEOUT = 10.0
_WITHOUT_XLA = {"interpreter", "iree", "none"}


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
        module=printable(loading.name_of(source)),
        platform=printable(options.platform),
        reference="record" if replaying else printable(options.reference_platform),
        bounds=options.bounds and Bounds(**options.bounds._asdict()),
    )
    path = source.path if isinstance(source, Module) else loading.path_of(source)
    try:
        plugins.load_all(options.plugins)
        overwriting.guard(options.record, overwriting.Kind.RECORD, [*filter(None, [path]), *options.files])
        module = loading.load(source, options.reading)
        report.module = printable(module.name)
        with located(module.name):
            work = Check(module, options, report, replaying)
            work.run(listener)
        if report.verdict in (Verdict.MISMATCH, Verdict.INCONCLUSIVE) and path:
            report.reproduce = work.reproduction(path)
    except RunnerError as error:
        report.verdict, report.reason = Verdict.ERROR, str(error)
        report.status = error.status
    except MemoryError:
        report.verdict, report.reason = Verdict.ERROR, f"{report.module}: out of memory"
    report.seconds = round(time.perf_counter() - started, 4)
    return report


class Check:
    """Where one module's arguments come from, and what its iterations add up to."""

    def __init__(self, module: Module, options: Options, report: Report, replaying: bool = False) -> None:
        self._report, self._replaying, self._asked = report, replaying, options
        # With two modules, arguments and records have the form of the reference's.
        self._checked_against: Module | None = None
        self._on_target = module
        if options.reference_module is not None:
            self._on_target, module = signatures.counterparts(module, options)
            self._checked_against = module
            report.reference += f", running {printable(module.name)}"
        self._generator = Generator(module, options.seed, bool(options.edge_cases), options.arguments)
        self._stored = stored = Source(module, options)
        self._measuring: Measuring | None = None
        self._may_steer = True
        # For each generated set that mismatched, its kind of edge case, if any.
        self._failing_edges: list[str | None] = []
        # The iterations in which only a snapshot's result was wrong.
        self._wrongly_recorded: set[int] = set()
        report.notes.extend([*module.notes, *stored.notes])
        if replaying and not (stored or stored.is_the_users):
            raise InputError("it is not a snapshot, so replay needs a record as well")
        if options.edge_cases and (stored.is_the_users or replaying):
            raise InputError("edge cases are mixed into generated arguments, but these are given")
        # Edge cases need a generated set, after the recorded ones.
        least = self._least_count = options.iterations or len(stored) + bool(options.edge_cases) or 1
        self._chooses_count = not (options.iterations or stored)
        if (stored.is_the_users or replaying) and least > len(stored):
            raise InputError(f"{least} iterations are needed, but the inputs hold {len(stored)}")
        if least > len(stored):
            report.seed = options.seed
        elif least < len(stored) and not stored.is_the_users:
            report.notes.append(f"only the first {least:,} of {len(stored):,} recorded executions were run")
        if (flags := environment.xla_flags()) and {options.platform, options.reference_platform} - _WITHOUT_XLA:
            report.notes.append(f"XLA_FLAGS applied: {flags}")
        self._steered = bool(module.elided) and self._generator.elided_steer_loops
        self._has_made_up_constants = bool(module.elided)
        if module.elided:
            if options.reference_platform == "none" and not replaying:
                module.require_constants()
            names = ", ".join(each.name for each in module.elided[:3]) + ", ..." * (len(module.elided) > 3)
            report.notes.append(f"constants elided as {{...}} were given seeded values on both sides: {names}")
        if self._steered and options.timeout == Options.timeout:
            options = replace(options, timeout=_STEERED_TIMEOUT)
        self.module, self.options = self._generator.with_constants(), options

    @cached_property
    def _sets(self) -> ArgumentSets:
        with_edges = self.options.edge_cases is not False
        reference = self._measuring.side if self._measuring else None
        return ArgumentSets(self._generator, self.module, with_edges, reference, self._may_steer)

    @cached_property
    def count(self) -> int:
        """How many iterations there are, if none mismatches. Without a reference, more than one would show nothing."""
        if self._chooses_count and self.options.reference_platform != "none":
            return len(self._sets)
        return self._least_count

    def reproduction(self, path: Path) -> str:
        """A command that shows the report's verdict again."""
        options, last = self._asked, max((each.iteration for each in self._report.outputs), default=0)
        as_replay = replace(options, inputs=None, iterations=None, reference_platform=Options.reference_platform)
        if self._replaying:
            return as_replay.command("replay", path, *filter(None, [options.inputs]))
        if options.executions and last < len(self._stored) and not self._stored.is_the_users:
            snapshot = self._stored[last].snapshot
            if last in self._wrongly_recorded:
                on_reference = replace(as_replay, platform="interpreter", xla_flags={}, edge_cases=None)
                return on_reference.command("replay", path, snapshot)
            return replace(options, inputs=snapshot, iterations=None, edge_cases=None).command("run", path)
        if options.iterations or options.executions:
            options = replace(options, iterations=last + 1)
        return options.command("run", path)

    def given(self, number: int) -> tuple[Arguments, Sequence[Value] | None]:
        """An iteration's arguments, and when replaying its stored answer."""
        if number >= len(self._stored):
            return self._sets.arguments(number - len(self._stored)), None
        stored = self._stored[number]
        arguments = self._generator.arguments(number, stored.arguments(self.module))
        if not self._replaying:
            return arguments, None
        if (answer := stored.answer(self.module)) is None:
            raise InputError(f"{stored.origin}: it holds no result to compare with; check it with `xla-runner run`")
        return arguments, answer

    def _with_recorded_result(self, trial: Trial, number: int, outcome: Outcome) -> Outcome:
        """What a snapshot holds is what the user's program really got, so it must be right as well."""
        is_comparable = not (self.options.arguments or self._has_made_up_constants or self._replaying)
        if self._stored.is_the_users or not is_comparable or outcome.expected is None:
            return outcome
        stored = self._stored[number]
        recorded = stored.answer(self.module)
        if recorded is None or shapes.identical(tuple(recorded), tuple(outcome.result or ())):
            return outcome
        made_on = stored.hardware(self.options), outcome.made_on[1]
        judged = trial.judged(outcome.arguments, recorded, outcome.expected, made_on=made_on)
        if judged.verdict.passes or judged.verdict.rank <= outcome.verdict.rank:
            return outcome
        self._wrongly_recorded.add(number)
        judged.notes.append(
            f"this verdict is on the result that {stored.origin} holds; a new run on {self.options.platform} "
            f"gives {outcome.verdict}"
        )
        return judged

    def outcome(self, trial: Trial, number: int) -> Outcome:
        if number < len(self._stored):
            stored_on = self._stored[number].hardware(self.options)
            outcome = trial.run(*self.given(number), measures=not number, stored_on=stored_on)
            return self._with_recorded_result(trial, number, outcome)
        recipe = self._sets.recipe(number - len(self._stored))
        outcome = self._weighed(trial, trial.run(*self.given(number), measures=not number))
        if outcome.verdict == Verdict.MISMATCH:
            self._failing_edges.append(recipe.edge)
        may_retry = number == len(self._stored) and not self.options.edge_cases
        if may_retry and outcome.verdict == Verdict.INCONCLUSIVE:
            return self._retried(trial, outcome, recipe)
        return outcome

    def _retried(self, trial: Trial, first: Outcome, recipe: Recipe) -> Outcome:
        """The first set again with plainer arguments, for the outputs of which it said nothing."""
        only_nonfinite = any(each.reason == _ONLY_NONFINITE for each in first.outputs)
        plainer = Recipe(positive=only_nonfinite and not recipe.positive)
        if plainer == recipe:
            return first
        outcome = self._weighed(trial, trial.run(self._generator.arguments(plainer), measures=True))
        if outcome.verdict != Verdict.MISMATCH:
            outcome.conclude(pooling.most_telling(outcome.outputs, first.outputs))
        if plainer.positive:
            outcome.notes.append(
                "the usual inputs left an output with no finite value, so small positive ones were tried"
            )
        return outcome

    def _weighed(self, trial: Trial, outcome: Outcome) -> Outcome:
        """A pass that compared nothing is no pass. NaN counts as an answer where the user chose the inputs."""
        chosen = len(self.options.arguments) == len(self.module.parameter_shapes)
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

    def _trial(self) -> Trial:
        if self._checked_against:
            return Trial(self._on_target, self.options, reference_module=self._checked_against)
        return Trial(self.module, self.options)

    def _prepare(self, trial: Trial) -> None:
        options = self.options
        # Nothing says what a kernel that only the target knows can take.
        self._may_steer = trial.evaluated is trial.module
        runs_on_target = options.platform == "interpreter" and not self._checked_against
        if options.reference_platform == "interpreter" or runs_on_target or options.coverage:
            from xla_runner.checking.measuring import Measuring

            self._measuring = Measuring(trial, self._generator, runs_on_target)
        trial.iterations = self.count

    def _iteration(self, trial: Trial, number: int) -> Outcome:
        outcome = self.outcome(trial, number)
        if self._measuring:
            self._measuring.after_iteration(outcome.arguments)
        if outcome.verdict == Verdict.MISMATCH and not self._report.failed_iterations:
            from xla_runner.checking import conversion

            outcome.notes.extend(conversion.faults(trial, outcome))
        return outcome

    def _sum_up(self) -> None:
        report, options = self._report, self.options
        if self._measuring:
            self._measuring.fill_in(report)
        edges = self._failing_edges
        if edges and all(edges) and len(edges) == report.failed_iterations and not options.edge_cases:
            kinds = " and ".join(dict.fromkeys(filter(None, edges)))
            report.notes.append(f"it mismatches only on edge cases ({kinds}); --no-edge-cases leaves them out")

    def run(self, listener: Listener | None = None) -> None:
        report, record = self._report, self.options.record
        try:
            with (
                loop.recorder(Path(record) if record else None, only_one=self._chooses_count) as recorder,
                self._trial() as trial,
            ):
                report.notes.extend(trial.notes)
                self._prepare(trial)
                judge = partial(self._iteration, trial)
                loop.iterate(report, self.count, judge, recorder, listener, until_mismatch=self._chooses_count)
            self._sum_up()
        except TimeLimitError as error:
            if not self._steered or report.failed_iterations:
                raise
            report.verdict = Verdict.INCONCLUSIVE
            report.reason = f"elided constants steer its loops ({error}); dump it with --xla_dump_large_constants"
