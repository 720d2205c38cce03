"""The default verdicts: each side that is not the interpreter must be a legal evaluation of the module."""

from collections.abc import Mapping, Sequence

import numpy as np

from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import Array
from xla_runner.parallel import parallel_map, spans
from xla_runner.proto.report_pb2 import Output
from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts import comparison, details, judging
from xla_runner.verdicts.arbitration import Hearing
from xla_runner.verdicts.evidence import NOWHERE, State
from xla_runner.verdicts.judging import Pair
from xla_runner.verdicts.parts import Claim
from xla_runner.verdicts.verdict import Verdict


def by_arbitration(
    actual: Sequence[Value],
    expected: Sequence[Value],
    hearings: Mapping[str, Hearing],
    measures: bool,
    detailed: bool = False,
) -> list[Output]:
    """`hearings` examine "actual" and perhaps "expected", since a stored answer can be as wrong as a back end.

    Identical outputs need no examining, unless `measures` asks how small a fault would have been caught.
    """
    outputs, pairs = judging.paired(actual, expected, None)
    traits = hearings["actual"].traits
    differs = [not shapes.identical(each.actual, each.expected) for each in pairs]
    # An open output must fit the others, as U must fit V, even where it equals the reference's.
    examined = [
        pair
        for pair, different in zip(pairs, differs, strict=True)
        if pair.actual.size and (measures or different or Trait.OPEN in traits[pair.leaf])
    ]
    claims = {
        side: [Claim(each.device, each.leaf, getattr(each, side), traits[each.leaf]) for each in examined]
        for side in hearings
    }
    for side, hearing in hearings.items() if examined else ():
        hearing.settle(claims[side])
    for position, pair in enumerate(examined):
        _rule(pair, {side: claims[side][position] for side in hearings}, detailed)
    for pair in pairs if detailed else ():
        if not pair.output.histogram:
            details.describe(pair.output, pair.actual, pair.expected, NOWHERE, detailed)
    return outputs


def _rule(pair: Pair, claims: dict[str, Claim], detailed: bool) -> None:
    output = pair.output
    claim = max(claims.values(), key=lambda each: each.finding.state)
    finding = claim.finding
    if claim.exact is not None and (len(pair.failing) or finding.state is not State.LEGAL):
        output.actual_f64_error = _largest_distance(pair.actual, claim.exact)
        output.expected_f64_error = _largest_distance(pair.expected, claim.exact)
    wrong = [side for side, each in claims.items() if each.finding.state is State.ILLEGAL]
    # Two sides that agree with each other match, whatever the interpreter makes of both.
    agree = not len(pair.failing) and (len(wrong) == 2 or not wrong)
    if finding.state is State.LEGAL or agree:
        if len(pair.failing):
            output.verdict = Verdict.ROUNDING
            causes = max((each.finding.reason for each in claims.values()), key=len)
            output.reason = f"{len(pair.failing):,} differ through {causes or 'rounding'}"
            output.unchecked = finding.unchecked
        if finding.smallest_scale is not None and finding.smallest_error is not None:
            output.sensitivity.scale, output.sensitivity.element = finding.smallest_scale, finding.smallest_error
    elif finding.state is State.VAGUE:
        output.verdict, output.reason, output.unchecked = Verdict.INCONCLUSIVE, finding.reason, finding.unchecked
    else:
        failing = next((each for each in (finding.offenders, pair.failing) if len(each)), np.arange(pair.actual.size))
        details.describe(output, pair.actual, pair.expected, failing, detailed)
        whose = "" if list(claims) == ["actual"] else f"the {' and the '.join(wrong)} values are at fault: "
        output.reason = whose + finding.reason


def _largest_distance(array: Array, exact: Array) -> float:
    mine, theirs = comparison.parts(array), comparison.parts(exact)
    largest = parallel_map(lambda span: comparison.distance(mine[span], theirs[span]).max(), spans(len(mine)))
    return float(max(largest, default=0))
