"""Finding a module's failure, and telling whether another module fails in the same way."""

import re
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from xla_runner import processes
from xla_runner.checking import signatures
from xla_runner.checking.check import Check, run_check
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.trial import Trial
from xla_runner.diagnosis import cases
from xla_runner.diagnosis.changes import Cutter
from xla_runner.diagnosis.cuts import Cut
from xla_runner.diagnosis.judge import first_wrong_leaf
from xla_runner.errors import CrashError, RunnerError, TimeLimitError
from xla_runner.hlo import loading, verification
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.platforms import registry
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Report
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts.verdict import Verdict

# Runs of each attempt, once the result has been seen to vary.
_REPEATS_FOR_A_RACE = 20
_RUNS_TO_SEE_A_RACE = 3
_TRIVIAL = "HloModule trivial\nENTRY main { ROOT x = f32[] parameter(0) }"
# What an edit changes in a message: instructions as XLA prints them, names, shapes and numbers.
_PARTICULARS = re.compile(r"%.*|\S+ = .*|\S*[\d_]\S*")
_TELLING_WORDS = 12


class Failure:
    """A mismatch, a crash or a hang of `module` on `arguments`."""

    def __init__(self, kind: str, module: Module, arguments: Arguments, options: Options, seconds: float) -> None:
        self.kind, self.module, self.arguments = kind, module, arguments
        self.timeout, self.hardware = options.timeout, Hardware.CPU
        # An edit can make a loop endless, so an attempt gets little more time than the original took.
        self.patience = min(options.timeout, 2 + 3 * seconds)
        reference = options.reference_platform if kind == "mismatch" else "none"
        timeout = options.timeout if kind == "hang" else self.patience
        self.options = replace(
            options, reference_platform=reference, reference_module=None, timeout=timeout, detailed=False, record=None
        )
        # The position of a mismatching array in the result of the last module that failed.
        self.failing_output: int | None = None
        self._latest: tuple[bytes, Options, Trial] | None = None

    def _trial(self, module: Module, options: Options) -> Trial:
        """The trips of a loop are one module on different arguments, so the last compilation is kept."""
        serialized = module.stablehlo or module.proto.SerializeToString(deterministic=True)
        if not self._latest or self._latest[:2] != (serialized, options):
            # An edit may leave an invalid module, on which XLA may do anything.
            _verify(module)
            self._latest = serialized, options, Trial(module, options)
        return self._latest[2]

    def outcome(self, module: Module, arguments: Arguments, flags: Mapping[str, object] | None = None) -> Outcome:
        with self._trial(module, self.options if flags is None else replace(self.options, xla_flags=flags)) as trial:
            return trial.run(arguments)

    def persists(self, module: Module, arguments: Arguments, flags: Mapping[str, object] | None = None) -> bool:
        """Raises RunnerError where the module fails in some other way."""
        try:
            outcome = self.outcome(module, arguments, flags)
        except (CrashError, TimeLimitError) as error:
            self._latest = None
            if error.status != self.kind:
                raise
            return True
        if outcome.verdict == Verdict.MISMATCH and self.kind == "mismatch":
            self.note(outcome)
            return True
        return False

    def note(self, outcome: Outcome) -> None:
        self.failing_output, self.hardware = first_wrong_leaf(outcome), outcome.made_on[0]

    def converts(self, module: Module) -> bool:
        """Whether the platform's compiler gets the module only by way of StableHLO."""
        executable = registry.compile_on(self.options.platform, module, self.options.settings)
        with suppress(RunnerError):
            executable.wait_until_compiled()
        return executable.converts


class CompileFailure(Failure):
    """The platform refuses to compile the module, in about the same words."""

    def __init__(
        self, error: RunnerError, module: Module, arguments: Arguments, options: Options, seconds: float
    ) -> None:
        super().__init__("compile error", module, arguments, options, seconds)
        self._gist = _gist(error)

    def persists(self, module: Module, arguments: Arguments, flags: Mapping[str, object] | None = None) -> bool:
        _verify(module)
        error = _compile_error(module, self.options if flags is None else replace(self.options, xla_flags=flags))
        if error and _gist(error) != self._gist:
            raise error
        return error is not None


def _verify(module: Module) -> None:
    """MLIR has verified StableHLO."""
    if not module.stablehlo:
        verification.verify(module)


def _gist(error: RunnerError) -> list[str]:
    return _PARTICULARS.sub("", str(error).partition("\n")[0]).split()[:_TELLING_WORDS]


def _compile_error(module: Module, options: Options) -> RunnerError | None:
    """Raises what is not the compiler's refusal: a crash, a hang or bad input."""
    try:
        registry.compile_on(options.platform, module, options.settings).wait_until_compiled()
    except RunnerError as error:
        if type(error) is not RunnerError:
            raise
        return error
    return None


class CommandFailure(Failure):
    """Whatever makes a command exit as it does on the original."""

    def __init__(self, command: str, module: Module, arguments: Arguments, options: Options) -> None:
        self._words, self._timeout = processes.words_of(command), options.timeout
        started = time.monotonic()
        self.status = self._status(module, arguments)
        super().__init__("test", module, arguments, options, time.monotonic() - started)

    def _status(self, module: Module, arguments: Arguments) -> int:
        with tempfile.TemporaryDirectory(prefix="xla-runner-") as folder:
            text, inputs = cases.save_case(Path(folder), Outcome(module, arguments, None, None))
            words = [word.replace("{module}", str(text)).replace("{inputs}", str(inputs)) for word in self._words]
            return processes.run(words if words != self._words else [*words, str(text)], self._timeout).status

    def persists(self, module: Module, arguments: Arguments, flags: Mapping[str, object] | None = None) -> bool:
        verification.verify(module)
        return self._status(module, arguments) == self.status


def first_arguments(module: Module, options: Options, iteration: int = 0) -> tuple[Module, Arguments]:
    """The module as the platform is to run it, with its constants filled in, and one iteration's arguments."""
    check = Check(module, options, Report())
    arguments = check.given(iteration)[0]
    if options.reference_module is None:
        return check.module, arguments
    both = signatures.Correspondence(*signatures.counterparts(module, options))
    return both.after, both.arguments(arguments)


def find(module: Module, options: Options) -> tuple[Report, Failure | Cut | None, Outcome | None]:
    """The module's report, what is wrong, and the outcome that the report is about.

    A Cut is the difference from a reference module. A Failure is the platform's, on one module.
    """
    chosen: list[Outcome] = []

    def keep(_: int, __: int, outcome: Outcome) -> None:
        if not chosen or _interest(outcome) > _interest(chosen[0]):
            chosen[:] = [outcome]

    report = run_check(module, options, listener=keep)
    seconds = report.seconds / max(report.iterations, 1)
    if chosen and chosen[0].verdict == Verdict.MISMATCH:
        [outcome] = chosen
        if options.reference_module is not None:
            return report, _between_two(module, options, outcome, seconds), outcome
        return report, _mismatch(outcome, options, seconds), outcome
    if report.status in ("crash", "hang"):
        failure = Failure(report.status, *first_arguments(module, options, report.iterations), options, seconds)
        return report, failure if failure.persists(failure.module, failure.arguments) else None, None
    if report.verdict == Verdict.ERROR and not report.iterations:
        return report, _refusal(module, options, seconds), None
    return report, None, chosen[0] if chosen else None


def _interest(outcome: Outcome) -> int:
    return {Verdict.MISMATCH: 2, Verdict.ROUNDING: 1}.get(outcome.verdict, 0)


def _mismatch(outcome: Outcome, options: Options, seconds: float) -> Failure:
    failure = Failure("mismatch", outcome.module, outcome.arguments, options, seconds)
    # The same bits would get the same verdict, so these runs are not judged.
    with Trial(outcome.module, replace(failure.options, reference_platform="none", repeat=1)) as trial:
        again = (trial.run(outcome.arguments).result for _ in range(max(options.repeat, _RUNS_TO_SEE_A_RACE)))
        varies = outcome.varies or not all(
            shapes.identical(tuple(each or ()), tuple(outcome.result or ())) for each in again
        )
    failure.options = replace(failure.options, repeat=max(options.repeat, _REPEATS_FOR_A_RACE) if varies else 1)
    failure.note(outcome)
    return failure


def _between_two(module: Module, options: Options, outcome: Outcome, seconds: float) -> Failure | Cut:
    """Either the two modules mean different things, or the platform runs one of them wrongly."""
    both = signatures.Correspondence(*signatures.counterparts(module, options))
    cutter = Cutter(options, outcome.made_on[0], trusts_names=False)
    with suppress(RunnerError):
        cut = cutter.between(both.before, both.after, outcome.arguments)
        if cut.differs:
            return cut
    alone = replace(options, reference_module=None)
    with suppress(RunnerError), Trial(both.after, alone) as trial:
        own = trial.run(both.arguments(outcome.arguments))
        if own.verdict == Verdict.MISMATCH:
            return _mismatch(own, alone, seconds)
    return Cut(both.before, both.after, outcome, shows_on_the_reference=False)


def _refusal(module: Module, options: Options, seconds: float) -> Failure | None:
    """A platform that compiles nothing at all is missing, or has a bad flag."""
    with suppress(RunnerError):
        filled, arguments = first_arguments(module, options)
        error = None if options.platform == "interpreter" else _compile_error(filled, options)
        if error and not _compile_error(loading.load(_TRIVIAL), options):
            return CompileFailure(error, filled, arguments, options, seconds)
    return None
