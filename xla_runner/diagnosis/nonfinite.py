"""Where the NaN and the infinity in a result begin."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xla_runner.checking.outcome import Outcome
from xla_runner.diagnosis import graphs
from xla_runner.diagnosis.graphs import PLUMBING
from xla_runner.errors import RunnerError
from xla_runner.hlo.dataflow import Dataflow
from xla_runner.hlo.module import Instruction
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.proto.report_pb2 import Blame
from xla_runner.verdicts import comparison

# These only hand on what they are given, as a mask's -inf or a gather's fill value is.
_CARRIERS = (*PLUMBING, "constant", "broadcast", "reshape", "call", "fusion", "copy", "while", "conditional")


def _holds(test: Callable[[Any], Any], value: Value) -> bool:
    arrays = map(comparison.widen, shapes.arrays(value))
    return any(array.dtype.kind in "fc" and test(array).any() for array in arrays)


def trace(outcome: Outcome, timeout: float, result: Blame) -> None:
    """Walk back from the result, through values that are not finite, to where they begin."""
    module, tests = outcome.module, {"first_nan": np.isnan, "first_infinity": np.isinf}
    if not outcome.expected or not _holds(lambda array: ~np.isfinite(array), tuple(outcome.expected)):
        return
    # For each kind, the instructions that have held it, in the order in which they first did.
    holders: dict[str, dict[str, None]] = {field: {} for field in tests}

    def observe(instruction: Instruction, value: Value) -> None:
        for field, test in tests.items():
            if instruction.name not in holders[field] and _holds(test, value):
                holders[field][instruction.name] = None

    try:
        Program(module, observer=observe).run(outcome.arguments, timeout)
    except RunnerError:
        return
    tainted = {name for names in holders.values() for name in names}
    flows = Dataflow(module)
    pending, reached = [each for each in shapes.leaves(flows.result) if each.instruction.name in tainted], set()
    while pending:
        flow = pending.pop()
        if flow not in reached:
            reached.add(flow)
            pending += [each for each in flow.operands if each.instruction.name in tainted]
    sources = {
        flow.instruction.name
        for flow in reached
        if flow.instruction.opcode not in _CARRIERS or flow.opcode == "parameter"
    }
    sources = sources or {flow.instruction.name for flow in reached}
    places = {
        each.name: (computation, each) for computation in module.proto.computations for each in computation.instructions
    }
    for field, names in holders.items():
        if first := next((name for name in names if name in sources), None):
            getattr(result, field).CopyFrom(graphs.place_of(module, *places[first]))
