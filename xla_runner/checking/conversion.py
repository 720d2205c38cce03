"""Whether a mismatch was there before the compiler's passes began."""

from xla_runner.checking.outcome import Outcome
from xla_runner.checking.trial import Trial
from xla_runner.errors import RunnerError
from xla_runner.hlo import flattening
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.verdicts.verdict import Verdict

_OF_STABLEHLO = "XLA's conversion of the StableHLO to HLO changes what the module computes, before any pass has run"
_OF_HLO = (
    "the fault is in jaxlib's conversion of the module to StableHLO and back, which changes what it computes. "
    "XLA's compiler never saw the module as you gave it; platform pjrt:PATH hands HLO over as it is"
)


def faults(trial: Trial, outcome: Outcome) -> list[str]:
    """A note, if the module as the target's compiler got it gives a wrong answer on the reference too."""
    module, result, expected = trial.module, outcome.result, outcome.expected
    if result is None or expected is None or trial.options.reference_module or trial.options.correspondence:
        return []
    parameters = shapes.leaves(module.parameter_shapes)
    try:
        converted = trial.target.as_converted()
        if converted is None:
            return []
        flat = [flattening.flat_arguments(tuple(each), parameters, physical=False) for each in outcome.arguments]
        meant = [
            shapes.rebuilt(each, module.result_shape) for each in Program(converted).run(flat, trial.options.timeout)
        ]
        is_changed = trial.judged(outcome.arguments, meant, expected).verdict == Verdict.MISMATCH
    except RunnerError:
        # The verdict stands without this explanation.
        return []
    return [_OF_STABLEHLO if module.stablehlo else _OF_HLO] if is_changed else []
