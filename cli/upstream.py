"""Running modules as XLA's run_hlo_module does, and saying so in its words."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from xla_runner.checking import inputs, loop
from xla_runner.checking.loop import Listener
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.trial import Trial
from xla_runner.errors import InputError, RunnerError, located
from xla_runner.hlo import loading
from xla_runner.hlo.module import Module
from xla_runner.inputs import generation
from xla_runner.inputs.generator import Generator
from xla_runner.inputs.sets import ArgumentSets
from xla_runner.literals import printing, shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.platforms import registry
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Report
from xla_runner.reports import summary
from xla_runner.reports.terminal import Terminal
from xla_runner.verdicts.verdict import Verdict

_PLATFORMS = {"host": "cpu", "cuda": "gpu", "rocm": "gpu", "sycl": "gpu", "default": "interpreter", "": "none"}
_FAILED = "Failed to execute on HloRunner"
_FORMATS = {"txt": "hlo", "mhlo": "stablehlo", "textproto": "pbtxt", "": None}


def _platform(name: str) -> str:
    known = name.lower() in (*_PLATFORMS, "cpu", "gpu", "tpu", "interpreter")
    return _PLATFORMS.get(name.lower(), name.lower()) if known else name


class Upstream:
    def __init__(self, flags: dict[str, Any], debug: dict[str, str]) -> None:
        self._flags, self._out, self._err = flags, Terminal(), Terminal(sys.stderr)
        target, reference = _platform(flags["platform"]), _platform(flags["reference_platform"])
        self._options = Options(
            platform=target,
            reference_platform=reference,
            # Upstream holds its bounds as f32.
            abs_error_bound=float(np.float32(flags["abs_error_bound"])),
            rel_error_bound=float(np.float32(flags["rel_error_bound"])),
            xla_flags=debug if registry.capabilities(target).takes_flags else {},
            reference_xla_flags=debug if registry.capabilities(reference).takes_flags else {},
            iterations=flags["iterations"],
            input_format=_FORMATS.get(flags["input_format"], flags["input_format"]),
            run_passes=flags["run_test_hlo_passes"],
            run_reference_passes=flags["run_reference_hlo_passes"],
        )
        self._compares = reference != "none"
        if flags["isolate_instructions"] and flags["input_literals_file"]:
            raise InputError("Cannot run decomposed module if input literals are provided.")

    def run(self, path: Path) -> bool:
        self._out.line(f"\n ** Running {path}** ")
        count, record = self._flags["iterations"], self._flags["output_literals_file"]
        failed = count
        try:
            module = loading.load(path, self._options.reading)
            if not self._compares:
                module.require_constants()
            with loop.recorder(
                Path(record) if record and not self._flags["isolate_instructions"] else None
            ) as recorder:
                failed = self._iterate(module, recorder)
        except RunnerError as error:
            self._err.line(str(error))
        if self._compares:
            self._err.line(f"{failed}/{count} runs failed.")
        return not failed

    def _arguments(self, module: Module, sets: ArgumentSets, number: int) -> Arguments:
        file = self._flags["input_literals_file"]
        stored = (
            LiteralFile(Path(file))
            if file
            else [module.literals] * self._flags["iterations"]
            if module.literals
            else []
        )
        if number < len(stored):
            with located(file or module.name):
                return inputs.arguments_from(stored[number], module)
        generated = sets.arguments(number)
        stream = generation.Stream([number])

        def adjusted(leaf: Any) -> Any:
            if leaf is not None and not self._flags["random_init_input_literals"]:
                return np.zeros_like(leaf)
            return (
                generation.over_all_exponents(stream, leaf)
                if leaf is not None and self._flags["use_large_float_range"]
                else leaf
            )

        return [shapes.map_tree(adjusted, tuple(each)) for each in generated]

    def _iterate(self, module: Module, recorder: Listener | None) -> int:
        """The number of iterations that fail."""
        generator, flags, report = Generator(module), self._flags, Report()
        module = generator.with_constants()
        sets = ArgumentSets(generator, module, with_edges=False)

        def judge(number: int) -> Outcome:
            if flags["iterations"] != 1:
                self._err.line(f"\n=== Iteration {number + 1}")
            if trial:
                outcome, passed = self._once(trial, self._arguments(module, sets, number))
            else:
                outcome, passed = Outcome(module, [], None, None), self._isolated(module, number)
            if not passed:
                # Upstream counts an iteration that could not run among those that fail.
                outcome.verdict = Verdict.MISMATCH
            elif self._compares:
                reference = "Interpreter" if flags["reference_platform"] == "default" else flags["reference_platform"]
                self._err.line(f"\n** Results on {flags['platform']} and {reference} are close enough. **")
            return outcome

        with nullcontext() if flags["isolate_instructions"] else self._trial(module) as trial:
            loop.iterate(report, flags["iterations"], judge, recorder)
        return report.failed_iterations

    def _trial(self, module: Module) -> Trial:
        try:
            return Trial(module, self._options)
        except RunnerError as error:
            raise RunnerError(f"{_FAILED}: {error}") from None

    def _once(self, trial: Trial, arguments: Arguments) -> tuple[Outcome, bool]:
        outcome, problem = self._attempt(trial, arguments)
        iteration = outcome.as_iteration()
        if self._flags["print_literals"]:
            titled: list[tuple[str, Any]] = [
                (f"Argument {position}", each) for position, each in enumerate(iteration.arguments)
            ]
            titled += [
                ("Result with test runner HloRunner", iteration.result),
                ("Result with reference runner HloRunner", iteration.reference_result),
            ]
            for title, literal in titled:
                if literal:
                    print(f"\n** {title} **\n{printing.to_string(*literal)}", flush=True)
        if problem or not self._compares:
            self._err.line(problem or "Skipping reference runner")
        return outcome, not problem

    def _attempt(self, trial: Trial, arguments: Arguments) -> tuple[Outcome, str]:
        """The outcome, and what is wrong with it if anything."""
        try:
            outcome = trial.run(arguments)
        except RunnerError as error:
            return Outcome(trial.module, arguments, None, None), f"{_FAILED}: {error}"
        lines = []
        for each in (each for each in outcome.outputs if each.verdict == Verdict.MISMATCH):
            where = f"Array at shape index {{{','.join(map(str, each.index))}}}: " * bool(each.index)
            bounds = f"abs bound {self._flags['abs_error_bound']:g}, rel bound {self._flags['rel_error_bound']:g}"
            count = f"{each.mismatches} ({100 * each.mismatches / max(each.elements, 1):.4f}%)"
            counted = f"Mismatch count {count} in shape {each.shape} ({each.elements} elements), {bounds}"
            lines.append(where + (each.reason or counted))
            lines += [
                "  actual {1}, expected {2}, index {0}, rel error {4}, abs error {3}".format(*row)
                for row in summary.worst_rows(each)
            ]
        return outcome, "\n".join(lines)

    def _isolated(self, module: Module, seed: int) -> bool:
        from xla_runner.diagnosis.isolation import single_instructions

        rows = []
        for name, part in single_instructions(module):
            with Trial(part, self._options) as trial:
                problem = self._attempt(trial, self._arguments(part, ArgumentSets.of(part, with_edges=False), seed))[1]
            rows.append([name, problem.partition("\n")[0] or "OK"])
        self._out.table(("Module", "Status"), rows)
        return all(status == "OK" for _, status in rows)
