"""What is left of two modules that should mean the same, once all that does not matter is cut away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.signatures import Correspondence
from xla_runner.diagnosis import graphs
from xla_runner.diagnosis.graphs import PLUMBING
from xla_runner.diagnosis.judge import Judge
from xla_runner.hlo.module import Module
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Place
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts import comparison
from xla_runner.verdicts.verdict import Verdict


@dataclass
class Cut:
    """The outcome is that of `after`, against `before`."""

    before: Module
    after: Module
    outcome: Outcome
    # The instructions that are left of each, in the modules that they came from.
    places_before: Sequence[Place] = ()
    places_after: Sequence[Place] = ()
    # Otherwise they differ only as the platforms run them.
    shows_on_the_reference: bool = True

    @property
    def differs(self) -> bool:
        return self.outcome.verdict == Verdict.MISMATCH

    @property
    def constants(self) -> set[str]:
        return {each.name for module in (self.before, self.after) for each in module.find("constant")}


def compared(before: Module, after: Module, arguments: Arguments, options: Options, hardware: Hardware) -> Cut:
    """Both as they are. `arguments` are those of `before`."""
    both = Correspondence(after, before)
    results = both.results(Program(both.after).run(both.arguments(arguments), options.timeout))
    outcome = Judge(both.before, options, hardware).on(arguments)(results)
    return Cut(both.before, both.after, outcome, _places(before), _places(after))


def _places(module: Module) -> list[Place]:
    computing = (each for each in module.entry.instructions if each.opcode not in (*PLUMBING, "constant"))
    return [graphs.place_of(module, module.entry, each) for each in computing]


def distance(first: Value, second: Value) -> float:
    """The largest difference, relative to the largest value. It guides a search, and decides nothing."""
    largest = 0.0
    for one, other in zip(shapes.leaves(first), shapes.leaves(second), strict=True):
        if shapes.identical(one, other):
            continue
        one, other = (comparison.widen(each) * 1.0 for each in (one, other))
        differs = (one != other) & ~(np.isnan(one) & np.isnan(other))
        with np.errstate(all="ignore"):
            gap, scale = (
                np.abs(one[differs] - other[differs]).max(initial=0),
                np.abs(one[np.isfinite(one)]).max(initial=0),
            )
            largest = max(largest, float(np.nan_to_num(gap / scale, nan=1)) if gap else 0.0)
    return largest
