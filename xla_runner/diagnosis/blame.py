"""`blame`: the instructions and the compiler pass behind a failure, and where NaN begins."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from xla_runner.checking import plugins
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.diagnosis import failures, graphs, passes
from xla_runner.diagnosis.failures import Failure
from xla_runner.diagnosis.graphs import PLUMBING, Graph
from xla_runner.diagnosis.shrinking import Shrinker
from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo import loading, saving
from xla_runner.hlo.dataflow import Dataflow
from xla_runner.hlo.module import Instruction
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms import registry
from xla_runner.proto.report_pb2 import Blame, Place
from xla_runner.verdicts import comparison
from xla_runner.verdicts.verdict import Verdict

_SYMPTOMS = {"mismatch": "give a wrong result", "crash": "crash", "hang": "hang"}
# These only hand on what they are given, as a mask's -inf or a gather's fill value is.
_CARRIERS = (*PLUMBING, "constant", "broadcast", "reshape", "call", "fusion", "copy", "while", "conditional")


def blame(
    module: loading.Source, *, nonfinite: bool = False, progress: Callable[[str], None] | None = None, **options: Any
) -> Blame:
    """Check `module` as `check` does, and find what is behind its failure.

    With `nonfinite`, a NaN or an infinity in a result on which both sides agree counts as a fault too.
    """
    started, chosen = time.perf_counter(), Options(**options)
    if chosen.reference_platform == "none":
        raise InputError("blame needs a reference platform")
    plugins.load_all(chosen.plugins)
    loaded = loading.load(module, chosen.reading)
    report, failure, outcome = failures.find(loaded, chosen)
    result = Blame(module=loaded.name, verdict=report.verdict, report=report)
    if outcome:
        _trace_nonfinite(outcome, chosen.timeout, result)
    if failure:
        _isolate(failure, result, progress)
    elif nonfinite and (origins := [each for each in (result.first_nan, result.first_infinity) if each.instruction]):
        result.verdict, result.failure = Verdict.MISMATCH, "nonfinite"
        result.places.extend(origins)
    elif report.verdict != Verdict.ERROR:
        result.explanation = "No fault was found."
    result.instructions[:] = [place.instruction for place in result.places]
    result.seconds = round(time.perf_counter() - started, 4)
    return result


def _isolate(failure: Failure, result: Blame, progress: Callable[[str], None] | None) -> None:
    shrinker = Shrinker(failure, progress=progress)
    shrinker.isolate()
    module, arguments = graphs.to_module(shrinker.best, failure.module)
    result.verdict, result.failure, result.context = Verdict.MISMATCH, failure.kind, saving.hlo_text(module)
    if not all(failure.persists(module, arguments) for _ in range(2)):
        result.explanation = "The failure did not repeat, so no instruction is named; try a larger --repeat."
        return
    result.places.extend({place.instruction: place for place in _places(shrinker.best)}.values())
    varies = ", though not on every run" * (failure.options.repeat > 1)
    result.explanation = f"On their real inputs, these instructions alone {_SYMPTOMS[failure.kind]}{varies}."
    if registry.is_xla(failure.options.platform):
        if progress:
            progress("trying XLA's passes")
        passes.investigate(failure, module, arguments, result)


def _places(graph: Graph) -> list[Place]:
    found = []
    for node in graph.nodes():
        if node.opcode in ("while", "conditional", "fusion", "call"):
            found += [place for each in node.called for place in _places(each)]
        if node.place and node.opcode not in (*PLUMBING, "constant"):
            found.append(node.place)
    return found


def _holds(test: Callable[[Any], Any], value: Value) -> bool:
    arrays = (comparison.widen(leaf) for leaf in shapes.leaves(value) if leaf is not None)
    return any(array.dtype.kind in "fc" and test(array).any() for array in arrays)


def _trace_nonfinite(outcome: Outcome, timeout: float, result: Blame) -> None:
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
