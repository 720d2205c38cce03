"""Finding a module's failure, and telling whether another module fails in the same way."""

import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from xla_runner import files, processes
from xla_runner.checking.check import Check, run_check
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.trial import Trial
from xla_runner.errors import CrashError, TimeLimitError
from xla_runner.hlo import saving, verification
from xla_runner.hlo.module import Module
from xla_runner.literals import formats, shapes
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Report
from xla_runner.verdicts.verdict import Verdict

# Runs of each attempt, once the result has been seen to vary.
_REPEATS_FOR_A_RACE = 20


class Failure:
    """A mismatch, a crash or a hang of `module` on `arguments`."""

    def __init__(self, kind: str, module: Module, arguments: Arguments, options: Options, seconds: float) -> None:
        self.kind, self.module, self.arguments = kind, module, arguments
        # An edit can make a loop endless, so an attempt gets little more time than the original took.
        self.patience = min(options.timeout, 2 + 3 * seconds)
        reference = options.reference_platform if kind == "mismatch" else "none"
        timeout = options.timeout if kind == "hang" else self.patience
        self.options = replace(options, reference_platform=reference, timeout=timeout, detailed=False, record=None)
        # The position of a mismatching array in the result of the last module that failed.
        self.failing_output: int | None = None
        self._latest: tuple[bytes, Options, Trial] | None = None

    def _trial(self, module: Module, options: Options) -> Trial:
        """The trips of a loop are one module on different arguments, so the last compilation is kept."""
        serialized = module.proto.SerializeToString(deterministic=True)
        if not self._latest or self._latest[:2] != (serialized, options):
            # An edit may leave an invalid module, on which XLA may do anything.
            verification.verify(module)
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
        paths = [path for path, _ in shapes.leaf_paths(outcome.module.result_shape)]
        self.failing_output = next(
            paths.index(tuple(each.index)) for each in outcome.outputs if each.verdict == Verdict.MISMATCH
        )


class CommandFailure(Failure):
    """Whatever makes a command exit as it does on the original."""

    def __init__(self, command: str, module: Module, arguments: Arguments, options: Options) -> None:
        self._words, self._timeout = processes.words_of(command), options.timeout
        started = time.monotonic()
        self.status = self._status(module, arguments)
        super().__init__("test", module, arguments, options, time.monotonic() - started)

    def _status(self, module: Module, arguments: Arguments) -> int:
        with tempfile.TemporaryDirectory(prefix="xla-runner-") as folder:
            text, inputs = save_case(Path(folder), Outcome(module, arguments, None, None))
            words = [word.replace("{module}", str(text)).replace("{inputs}", str(inputs)) for word in self._words]
            return processes.run(words if words != self._words else [*words, str(text)], self._timeout).status

    def persists(self, module: Module, arguments: Arguments, flags: Mapping[str, object] | None = None) -> bool:
        verification.verify(module)
        return self._status(module, arguments) == self.status


def save_case(folder: Path, outcome: Outcome) -> tuple[Path, Path]:
    text, inputs = folder / "module.hlo", folder / "module.pb"
    with files.replacing(text) as file, formats.recording(inputs) as keep:
        file.write(saving.hlo_text(outcome.module).encode())
        keep(outcome.as_iteration())
    return text, inputs


def first_arguments(module: Module, options: Options, iteration: int = 0) -> tuple[Module, Arguments]:
    """The module with its constants filled in, and one iteration's arguments."""
    check = Check(module, options, Report())
    return check.module, check.given(iteration)[0]


def find(module: Module, options: Options) -> tuple[Report, Failure | None, Outcome | None]:
    """The module's report, its failure if it has one, and the outcome that the report is about."""
    chosen: list[Outcome] = []

    def keep(_: int, __: int, outcome: Outcome) -> None:
        if not chosen or (outcome.verdict == Verdict.MISMATCH and chosen[0].verdict != Verdict.MISMATCH):
            chosen[:] = [outcome]

    report = run_check(module, options, listener=keep)
    seconds = report.seconds / max(report.iterations, 1)
    if chosen and chosen[0].verdict == Verdict.MISMATCH:
        [outcome] = chosen
        failure = Failure(
            "mismatch", outcome.module, outcome.arguments, replace(options, repeat=max(options.repeat, 3)), seconds
        )
        again = failure.outcome(outcome.module, outcome.arguments)
        varies = (
            again.verdict != Verdict.MISMATCH
            or again.varies
            or not shapes.identical(tuple(again.result or ()), tuple(outcome.result or ()))
        )
        failure.options = replace(failure.options, repeat=max(options.repeat, _REPEATS_FOR_A_RACE) if varies else 1)
        failure.note(outcome)
        return report, failure, outcome
    if report.status in ("crash", "hang"):
        failure = Failure(report.status, *first_arguments(module, options, report.iterations), options, seconds)
        return report, failure if failure.persists(failure.module, failure.arguments) else None, None
    return report, None, chosen[0] if chosen else None
