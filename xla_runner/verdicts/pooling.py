"""What the iterations of a check add up to, output by output."""

from collections.abc import Sequence

from xla_runner.proto.report_pb2 import Output, Report
from xla_runner.verdicts.phrases import output_name
from xla_runner.verdicts.verdict import Verdict, gravest

# An output may say nothing in some iterations, as long as it is compared in another.
_TELLING = (Verdict.INCONCLUSIVE, Verdict.MATCH, Verdict.ROUNDING)
_MOST_NAMED = 3


def most_telling(first: Sequence[Output], second: Sequence[Output]) -> list[Output]:
    """For each output of two iterations without a mismatch, the one that says more; the first if neither does."""
    by_index: dict[tuple[int, ...], list[Output]] = {}
    for outputs in (first, second):
        grouped: dict[tuple[int, ...], list[Output]] = {}
        for output in outputs:
            grouped.setdefault(tuple(output.index), []).append(output)
        for index, on_devices in grouped.items():
            by_index[index] = max(by_index.get(index, on_devices), on_devices, key=_how_telling)
    return [output for on_devices in by_index.values() for output in on_devices]


def _how_telling(on_devices: Sequence[Output]) -> int:
    return _TELLING.index(gravest(output.verdict for output in on_devices))


def why_inconclusive(outputs: Sequence[Output]) -> str:
    vague = [each for each in outputs if each.verdict == Verdict.INCONCLUSIVE]
    if not vague:
        return "the result has no elements"
    alike = [each for each in vague if each.reason == vague[0].reason][:_MOST_NAMED]
    others = f" and {len(vague) - len(alike):,} more" * (len(vague) > len(alike))
    return f"{', '.join(map(output_name, alike))}{others} could not be checked: {vague[0].reason}"


class Pool:
    """Fills in a report with the first iteration that mismatches, or else with each output at its most telling."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._outputs: list[Output] = []

    def add(self, verdict: Verdict, outputs: Sequence[Output]) -> None:
        report = self._report
        for output in outputs:
            output.iteration = report.iterations
        report.iterations += 1
        report.failed_iterations += verdict == Verdict.MISMATCH
        if report.verdict == Verdict.MISMATCH:
            return
        pooled = list(outputs) if verdict == Verdict.MISMATCH else most_telling(self._outputs, outputs)
        if report.verdict and list(map(id, pooled)) == list(map(id, self._outputs)) and pooled:
            return
        self._outputs = pooled
        del report.outputs[:]
        report.outputs.extend(pooled)
        compared = any(each.elements for each in pooled) or verdict == Verdict.MISMATCH
        report.verdict = gravest(each.verdict for each in pooled) if compared and pooled else verdict
        report.reason = why_inconclusive(pooled) if report.verdict == Verdict.INCONCLUSIVE else ""
