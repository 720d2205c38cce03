"""Comparing literal files with each other, where no module is at hand."""

import re
import time
from pathlib import Path

from xla_runner import files
from xla_runner.checking import loop, origins
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Judgement
from xla_runner.errors import InputError, RunnerError, printable
from xla_runner.literals import shapes
from xla_runner.literals.formats import SUFFIXES, LiteralFile
from xla_runner.literals.records import Iteration
from xla_runner.literals.shapes import Value
from xla_runner.proto import report_pb2
from xla_runner.proto.report_pb2 import Report
from xla_runner.verdicts import judging
from xla_runner.verdicts.verdict import Verdict


def compare(
    actual: Path | str,
    expected: Path | str | None = None,
    *,
    abs_error_bound: float | None = None,
    rel_error_bound: float | None = None,
    recorded_on: str | None = None,
) -> list[Report]:
    """One report for two files, or for a record's two results; one for each pair of files in two folders."""
    options = Options(abs_error_bound=abs_error_bound, rel_error_bound=rel_error_bound, recorded_on=recorded_on)
    first, second = Path(actual), None if expected is None else Path(expected)
    if second is None or not (first.is_dir() or second.is_dir()):
        return [_compare_files(first, second, options)]
    if not (first.is_dir() and second.is_dir()):
        raise InputError(f"{first} and {second} must both be files, or both be folders")
    left, right = _by_key(first), _by_key(second)
    reports = []
    for key in sorted(left.keys() | right.keys()):
        if key in left and key in right:
            reports.append(_compare_files(left[key], right[key], options))
        else:
            present, lacking = (left[key], second) if key in left else (right[key], first)
            reason = f"{lacking} has no file that goes with it"
            reports.append(
                Report(
                    module=printable(present),
                    verdict=Verdict.MISMATCH,
                    reason=printable(reason),
                    platform=printable(first),
                    reference=printable(second),
                )
            )
    return reports


def _by_key(folder: Path) -> dict[str, Path]:
    """The multihost runner's files pair by device and literal, whatever their task; others by name."""
    found: dict[str, Path] = {}
    for path in files.walk(folder):
        if path.suffix in (*SUFFIXES, ".gz") and not path.name.startswith("."):
            numbers = re.findall(r"(?:device|literal)_\d+", path.name)
            name = ".".join(numbers) if any(each.startswith("literal") for each in numbers) else path.stem
            key = str(path.parent.relative_to(folder) / name)
            if found.setdefault(key, path) != path:
                raise InputError(f"{found[key]} and {path} would be paired with the same file")
    if not found:
        raise InputError(f"{folder}: the folder holds no literal file")
    return found


def _origin(iteration: Iteration) -> str:
    """Of the value that is compared."""
    return iteration.recorded_on if iteration.result else iteration.answer_recorded_on


def _pair(
    first: LiteralFile, second: LiteralFile | None, mine: Iteration, theirs: Iteration | None
) -> tuple[Value, Value]:
    if second is None or theirs is None:
        if not (mine.result and mine.reference_result):
            raise InputError(f"{first.path}: it does not hold both a result and a reference_result; name a second file")
        return mine.result.value, mine.reference_result.value
    left, right = mine.result or mine.answer, theirs.result or theirs.answer
    if left is None or right is None:
        raise InputError(f"{(first if left is None else second).path}: it holds arguments, but no result")
    if mine.plain and theirs.plain and mine.names != theirs.names and sorted(mine.names) == sorted(theirs.names):
        by_name = dict(zip(mine.names, mine.arguments, strict=True))
        return tuple(by_name[name].value for name in theirs.names), right.value
    if mine.plain:
        return shapes.rebuilt(left.value, right.shape), right.value
    return left.value, shapes.rebuilt(right.value, left.shape) if theirs.plain else right.value


def _compare_files(actual: Path, expected: Path | None, options: Options) -> Report:
    started, bounds = time.perf_counter(), options.bounds
    report = Report(
        module=printable(actual),
        platform=printable(actual.name) if expected else "result",
        reference=printable(expected or "reference_result"),
        bounds=bounds and report_pb2.Bounds(**bounds._asdict()),
    )
    try:
        first, second = LiteralFile(actual), None if expected is None else LiteralFile(expected)
        if second is not None and len(first) != len(second):
            raise InputError(f"{actual} holds {len(first)} iterations, but {expected} holds {len(second)}")

        def judge(number: int) -> Judgement:
            mine, theirs = first[number], None if second is None else second[number]
            judgement, (left, right) = Judgement(), _pair(first, second, mine, theirs)
            judgement.conclude(judging.by_bounds([left], [right], bounds, detailed=True))
            other = mine.reference_recorded_on if theirs is None else _origin(theirs)
            made_on = [options.recorded_on] if options.recorded_on else [_origin(mine), other]
            if bounds is None and judgement.verdict == Verdict.MISMATCH:
                for hardware in filter(None, map(origins.hardware_of, made_on)):
                    judging.allow_default_precision(judgement.outputs, left, right, hardware)
                judgement.conclude(judgement.outputs)
            return judgement

        loop.iterate(report, len(first), judge)
    except RunnerError as error:
        report.verdict, report.reason = Verdict.ERROR, str(error)
    if report.verdict == Verdict.MISMATCH and bounds is None:
        report.notes.append("without the module, rounding cannot be told from a fault; give bounds, or use `replay`")
    report.seconds = round(time.perf_counter() - started, 4)
    return report
