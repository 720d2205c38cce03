"""How many candidates and sets of arguments a module is given, from an estimate of the work of one run.

Work is in seconds of a nominal core. It follows from shapes and trip counts alone.
"""

from collections.abc import Mapping
from typing import NamedTuple

from xla_runner.hlo.dataflow import EITHER, REARRANGING, CallPath, Dataflow, Flow, terms_of
from xla_runner.inputs.library_calls import terms_of_call

_PER_EXECUTION = 0.5e-6
_PER_ELEMENT = 0.7e-9
_PER_GENERATED_ELEMENT = 3e-9
_PER_TERM = 0.05e-9
# Summing up what a run saw, and working out a change.
_PER_FLOW = 15e-6
_PER_RUN = 0.5e-3
# Ops that take many times as long for each element.
_SLOW = {"sort": 20, "scatter": 10, "gather": 4, "reduce-window": 10, "select-and-scatter": 30, "custom-call": 20}
# The search runs while the back end compiles, which takes longer the more instructions there are.
_FOR_CANDIDATES, _FOR_CANDIDATES_PER_FLOW = 0.15, 0.25e-3
_FOR_SETS = 0.5
# Checking a set takes the back end, the reference in two precisions, and at times samples.
_RUNS_IN_A_CHECK = 6
_MOST_CANDIDATES, _MOST_SETS = 64, 16


class Budget(NamedTuple):
    candidates: int
    sets: int


# For a module of any size that the usual arguments leave largely unexercised.
_WHEN_POOR = Budget(candidates=4, sets=2)


def of(graph: Dataflow, runs: Mapping[CallPath, int] | None = None, is_poor: bool = False) -> Budget:
    """Without the `runs` of each computation, every loop counts as one trip."""
    work = _PER_RUN + sum(_PER_FLOW + (runs[flow.path] if runs else 1) * _work_of(flow) for flow in graph.flows)
    candidates = min(int((_FOR_CANDIDATES + _FOR_CANDIDATES_PER_FLOW * len(graph.flows)) / work), _MOST_CANDIDATES)
    sets = min(1 + int(_FOR_SETS / (_RUNS_IN_A_CHECK * work)), _MOST_SETS)
    least = _WHEN_POOR if is_poor else Budget(0, 1)
    return Budget(max(candidates, least.candidates), max(sets, least.sets))


def _work_of(flow: Flow) -> float:
    opcode, size = flow.opcode, flow.shape.size
    if opcode == "parameter":
        return size * _PER_GENERATED_ELEMENT
    if opcode in REARRANGING or opcode in ("constant", EITHER):
        return 0
    if opcode in ("dot", "convolution", "ragged-dot"):
        return _PER_EXECUTION + size * (_PER_ELEMENT + terms_of(flow) * _PER_TERM)
    if opcode == "custom-call" and (terms := terms_of_call(flow)):
        return _PER_EXECUTION + size * (_PER_ELEMENT + terms * _PER_TERM)
    if opcode == "dynamic-update-slice":
        size = flow.operands[1].shape.size
    elif opcode == "reduce":
        size = flow.operands[0].shape.size
    return _PER_EXECUTION + size * _PER_ELEMENT * _SLOW.get(opcode, 1)
