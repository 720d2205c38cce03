"""The part of the numpy reference in a check's coverage."""

from xla_runner.checking.trial import Trial
from xla_runner.errors import located
from xla_runner.inputs.coverage import WatchedInterpreter
from xla_runner.inputs.generator import Generator
from xla_runner.platforms.base import Arguments, Settings
from xla_runner.proto.report_pb2 import Report


class Measuring:
    """Puts an interpreter that measures in the place of the trial's plain one, or else runs it beside the trial."""

    def __init__(self, trial: Trial, generator: Generator, runs_on_target: bool) -> None:
        self._options = options = trial.options
        self._interpreter = WatchedInterpreter(trial.evaluated, Settings(timeout=options.timeout), generator)
        # The interpreter, if it is one of the two sides.
        self.side: WatchedInterpreter | None = None
        if options.reference_platform == "interpreter":
            self.side = trial.reference = self._interpreter
        elif runs_on_target:
            self.side = trial.target = self._interpreter

    def after_iteration(self, arguments: Arguments) -> None:
        if self.side is None:
            with located("interpreter"):
                self._interpreter.start(arguments)()

    def fill_in(self, report: Report) -> None:
        options = self._options
        if coverage := self._interpreter.coverage(with_gaps=options.coverage or options.detailed):
            coverage.gaps_requested = options.coverage
            report.coverage.CopyFrom(coverage)
