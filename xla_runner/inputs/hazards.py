"""What in a set of arguments could make a comparison say nothing, or belongs among the edge cases."""

from typing import NamedTuple

from xla_runner.hlo.dataflow import Dataflow, Flow
from xla_runner.inputs.bounds import index_limits
from xla_runner.inputs.coverage import Reading
from xla_runner.inputs.reach import resolution
from xla_runner.literals import shapes

# With an integer result, these give for a NaN what its sign and payload, or the back end, decide.
_DECIDING = ("convert", "sort", "bitcast-convert")
_ROUNDED = ("parameter", "dot", "convolution")
# Arguments may magnify rounding errors this much more than the usual ones do.
_MORE_MAGNIFICATION = 3
# Those that exercise a new instruction may magnify them by this much in any case.
_MAGNIFICATION = 256
_MAGNIFICATION_IN_16_BITS = 8


class Found(NamedTuple):
    nonfinite: set[Flow]
    starts_outside: set[Flow]
    magnification: float


class Hazards:
    """Only those count which the usual arguments do not have already."""

    def __init__(self, graph: Dataflow, usual: Reading) -> None:
        flows, outputs = graph.flows, shapes.leaves(graph.result)
        deciding = [flow for flow in flows if flow.opcode in _DECIDING and flow.shape.type.is_integer]
        self._must_be_finite = {*outputs, *(operand for flow in deciding for operand in flow.operands)}
        self._starts = [
            (flow, index, max(lasts)) for flow in flows for index, lasts in index_limits(flow) if any(lasts)
        ]
        floats = [flow for flow in flows if flow.shape.type.is_inexact]
        self._rounded = [flow for flow in floats if flow.opcode in _ROUNDED]
        self._is_coarse = any(flow.shape.type.bits <= 16 for flow in floats)
        self._finest = min((resolution(each.shape.type) for each in outputs), default=1)
        self._usual = self.found_in(usual)

    def found_in(self, reading: Reading) -> Found:
        seen = reading.observations.seen
        nonfinite = {flow for flow in self._must_be_finite if seen[flow].finite < 1}
        outside = {flow for flow, index, last in self._starts if seen[index].low < 0 or seen[index].high > last}
        visible = max((reading.reach.visibility(flow) for flow in self._rounded if seen[flow].power), default=0)
        return Found(nonfinite, outside, visible * self._finest)

    def stays_finite(self, found: Found) -> bool:
        return found.nonfinite <= self._usual.nonfinite

    def is_ordinary(self, found: Found) -> bool:
        return self.stays_finite(found) and found.starts_outside <= self._usual.starts_outside

    def is_steady(self, found: Found, is_needed: bool) -> bool:
        in_any_case = _MAGNIFICATION_IN_16_BITS if self._is_coarse else _MAGNIFICATION
        allowed = max(self._usual.magnification, 1) * _MORE_MAGNIFICATION
        return found.magnification <= max(allowed, in_any_case if is_needed else 0)
