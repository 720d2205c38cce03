"""Holding a result to the `check` ops of one of StableHLO's own tests."""

from collections.abc import Callable
from dataclasses import replace

from xla_runner.checking.outcome import Outcome
from xla_runner.literals import shapes
from xla_runner.stablehlo import checks
from xla_runner.verdicts import judging
from xla_runner.verdicts.comparison import Bounds
from xla_runner.verdicts.verdict import Verdict

_EXACT = Bounds(0.0, 0.0)
_FAILED = "a check in the file fails; the expected values here are the file's"
_WITHIN_ROUNDING = "a check in the file is stricter than rounding allows, and fails by no more than that"


def with_checks(outcome: Outcome, judged: Callable[..., Outcome], detailed: bool) -> Outcome:
    """`judged(arguments, result, expected)` is the trial's own judge."""
    module, arguments, result = outcome.module, outcome.arguments, outcome.result
    if result is None or outcome.verdict == Verdict.MISMATCH:
        return outcome
    wanted = [checks.answer(module.checks, each) for each in result]
    if outcome.expected is None:
        # With no reference, the file is all that there is to compare with.
        outcome = judged(arguments, result, wanted)
        paths = [path for path, _ in shapes.leaf_paths(module.result_shape)]
        checked = {paths[check.about] for check in module.checks}
        outcome.conclude([output for output in outcome.outputs if tuple(output.index) in checked])
        return outcome
    if shapes.identical(tuple(wanted), tuple(result)):
        return outcome
    # A test's tolerance was set for one implementation. Another may round differently and be as right.
    if judged(arguments, wanted, outcome.expected).verdict.passes:
        outcome.notes.append(_WITHIN_ROUNDING)
        return outcome
    failed = replace(outcome, expected=wanted, notes=[*outcome.notes, _FAILED])
    failed.conclude(judging.by_bounds(result, wanted, _EXACT, detailed))
    return failed
