"""What a walk has found, as a report: who is to blame, for which change, and what could not be evaluated."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from xla_runner.diagnosis import elided
from xla_runner.diagnosis.changes import Cutter
from xla_runner.diagnosis.cuts import Cut
from xla_runner.diagnosis.walk import Visit, Walker
from xla_runner.errors import RunnerError, printable
from xla_runner.hlo import saving
from xla_runner.literals import printing, selection
from xla_runner.proto.report_pb2 import Change, Output, UnevaluatedDump, Walk
from xla_runner.verdicts import pooling
from xla_runner.verdicts.verdict import Verdict, gravest

_MOST_PRINTED_ELEMENTS = 32
_MOST_PRINTED_VALUES = 10
_RELIED_ON_A_CONSTANT = f"its pass may have relied on a constant that is elided as {{...}}; {elided.ADVICE}"


def add_to(report: Walk, walker: Walker) -> Cut | None:
    """Gives the change that is at fault. If made-up constants could explain it, the walker is lost there instead."""
    cut = _cut(walker) if walker.witness else None
    if walker.witness and _may_be_made_up(walker, cut):
        walker.lost_at, walker.witness, cut = walker.witness.position, None, None
        walker.visits[walker.lost_at].problem = _RELIED_ON_A_CONSTANT
    last = walker.witness.position if walker.witness else walker.lost_at
    visits = walker.visits if last is None else walker.visits[: last + 1]
    evaluated = [each for each in visits if not each.problem]
    report.unevaluated.extend(unevaluated(each) for each in visits if each.problem)
    report.unchanged += sum(each.is_unchanged for each in evaluated)
    report.compared_whole += sum(each.ran_whole for each in evaluated)
    report.compared_in_part += sum(not (each.is_unchanged or each.ran_whole) for each in evaluated)
    report.iterations = max(report.iterations, walker.iterations)
    if walker.witness:
        _accuse(report, visits, walker.witness.outputs)
        if cut:
            report.change.CopyFrom(as_change(cut))
        return cut
    verdicts = [report.verdict or Verdict.MATCH]
    for visit in evaluated:
        verdicts.append(gravest(each.verdict for each in visit.outputs))
        if verdicts[-1] == Verdict.INCONCLUSIVE and not report.explanation:
            report.explanation = f"After {visit.stage.step}, {pooling.why_inconclusive(visit.outputs)}."
    report.verdict = gravest([*verdicts, *[Verdict.INCONCLUSIVE] * bool(report.unevaluated)])
    return None


def unevaluated(visit: Visit) -> UnevaluatedDump:
    return UnevaluatedDump(
        path=printable(visit.stage.path), after_pass=printable(visit.stage.step), reason=visit.problem
    )


def forget_folder(report: Walk) -> None:
    """The dump was in a temporary folder, so only its files' names still mean something."""
    report.first_wrong_dump = Path(report.first_wrong_dump).name
    for each in report.unevaluated:
        each.path = Path(each.path).name


def conclude(report: Walk) -> None:
    if report.verdict in (Verdict.MISMATCH, Verdict.ERROR):
        return
    if report.unevaluated:
        others = "; the others keep the module's meaning" * (len(report.unevaluated) < report.dumps)
        counted = f"The reference could not evaluate {len(report.unevaluated):,} of the {report.dumps:,} dumps{others}."
        report.explanation = f"{counted} {report.explanation}".strip()
    elif not report.explanation:
        report.explanation = "Every pass keeps the module's meaning."


def _last_right(visits: Sequence[Visit]) -> int:
    """Before the last of `visits`; -1 for the original."""
    return next((at for at in reversed(range(len(visits) - 1)) if not visits[at].problem), -1)


def _accuse(report: Walk, visits: Sequence[Visit], outputs: Sequence[Output]) -> None:
    wrong = visits[-1].stage
    suspects = [each.stage for each in visits[_last_right(visits) + 1 :] if not each.is_unchanged]
    report.verdict, report.first_wrong_dump = Verdict.MISMATCH, printable(wrong.path)
    report.suspects[:] = dict.fromkeys(printable(each.step) for each in suspects)
    report.outputs.extend(each for each in outputs if each.verdict == Verdict.MISMATCH)
    if len(report.suspects) > 1:
        report.explanation = (
            f"The module means something else after {report.suspects[-1]}, but the dumps just before it could not be "
            f"evaluated, so any of these may be at fault: {', '.join(report.suspects)}."
        )
        return
    report.first_wrong_pass = report.suspects[0] if wrong.is_one_step else ""
    report.explanation = f"The module first means something else after {report.suspects[0]}."


def _cut(walker: Walker) -> Cut | None:
    assert walker.witness
    visits = walker.visits[: walker.witness.position + 1]
    right = visits[at] if (at := _last_right(visits)) >= 0 else None
    cutter = Cutter(walker.options, walker.hardware, visits[-1].stage.is_a_pass, walker.heeds_trip_counts)
    arguments = walker.witness.arguments
    with suppress(RunnerError):
        after = walker.module_of(visits[-1])
        if right and right.correspondence:
            cut = cutter.between(walker.module_of(right), after, right.correspondence.arguments(arguments))
            if cut.differs:
                return cut
        # Several passes have each used up some of what the original allows.
        return cutter.between(walker.original, after, arguments)
    return None


def _may_be_made_up(walker: Walker, cut: Cut | None) -> bool:
    assert walker.witness
    visits = [walker.start, *walker.visits[: walker.witness.position + 1]]
    names = {name for each in visits if each.constants for name in each.constants.by_name}
    return bool(names) and (cut is None or not names.isdisjoint(cut.constants))


def as_change(cut: Cut) -> Change:
    values = [
        f"{name} = {printing.to_string(*leaf)}"
        for name, leaf in selection.named_leaves(cut.outcome.as_iteration())
        if getattr(leaf.value, "size", 0) <= _MOST_PRINTED_ELEMENTS
    ]
    change = Change(places=cut.places_before, values=values[-_MOST_PRINTED_VALUES:])
    change.outputs.extend(each for each in cut.outcome.outputs if each.verdict == Verdict.MISMATCH)
    # An older jaxlib may not be able to print what a newer XLA wrote.
    with suppress(RunnerError):
        change.before, change.after = saving.hlo_text(cut.before), saving.hlo_text(cut.after)
    return change
