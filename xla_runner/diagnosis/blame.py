"""`blame`: the instructions and the compiler pass behind a failure, and where NaN and rounding errors begin."""

import time
from collections.abc import Callable
from typing import Any

from xla_runner.checking import plugins
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.diagnosis import advice, compiler, failures, findings, graphs, slicing
from xla_runner.diagnosis import nonfinite as origins_of_nonfinite
from xla_runner.diagnosis.cuts import Cut
from xla_runner.diagnosis.failures import Failure
from xla_runner.diagnosis.shrinking import Shrinker
from xla_runner.errors import InputError, RunnerError, printable
from xla_runner.hlo import loading, saving
from xla_runner.proto.report_pb2 import Blame, ErrorSource
from xla_runner.verdicts.verdict import Verdict

_SYMPTOMS = {"mismatch": "give a wrong result", "crash": "crash", "hang": "hang", "compile error": "fail to compile"}


def blame(
    module: loading.Source, *, nonfinite: bool = False, progress: Callable[[str], None] | None = None, **options: Any
) -> Blame:
    """Check `module` as `check` does, and find what is behind its failure, or else behind its rounding error.

    With `nonfinite`, a NaN or an infinity in a result on which both sides agree counts as a fault too.
    """
    started, chosen = time.perf_counter(), Options(**options)
    if chosen.reference_platform == "none":
        raise InputError("blame needs a reference platform")
    plugins.load_all(chosen.plugins)
    loaded = loading.load(module, chosen.reading)
    report, failure, outcome = failures.find(loaded, chosen)
    result = Blame(module=printable(loaded.name), verdict=report.verdict, report=report)
    if outcome:
        origins_of_nonfinite.trace(outcome, chosen.timeout, result)
    if isinstance(failure, Cut):
        _accuse_rewrite(failure, result)
    elif failure:
        result.verdict, result.failure = Verdict.MISMATCH, failure.kind
        if not _accuse_conversion(failure, result):
            _isolate(failure, result, progress)
    elif nonfinite and (origins := [each for each in (result.first_nan, result.first_infinity) if each.instruction]):
        result.verdict, result.failure = Verdict.MISMATCH, "nonfinite"
        result.places.extend(origins)
    elif report.verdict != Verdict.ERROR:
        result.explanation = "No fault was found."
        if outcome:
            _advise(outcome, chosen, result)
    result.instructions[:] = [place.instruction for place in result.places]
    result.seconds = round(time.perf_counter() - started, 4)
    return result


def _accuse_rewrite(cut: Cut, result: Blame) -> None:
    result.verdict, result.failure = Verdict.MISMATCH, "mismatch"
    if not cut.shows_on_the_reference:
        result.explanation = (
            "The reference finds no difference between the two modules, and no fault in how the platform runs this "
            "one. It may lose more to rounding than the reference module allows."
        )
        return
    result.fault_in = "rewrite"
    result.walk.change.CopyFrom(findings.as_change(cut))
    result.context = result.walk.change.after
    result.places.extend(cut.places_after or cut.places_before)
    result.explanation = "These instructions mean something else than in the reference module, on the reference too."


def _accuse_conversion(failure: Failure, result: Blame) -> bool:
    found = compiler.wrong_conversion(failure, failure.module, failure.arguments)
    if found is None:
        return False
    piece = slicing.smallest(failure)
    walk, cut = (piece and compiler.wrong_conversion(failure, *piece)) or found
    result.walk.CopyFrom(walk)
    result.first_wrong_pass, result.context = walk.first_wrong_pass, walk.change.before
    result.places.extend(cut.places_before if cut else ())
    compiler.accuse_conversion(failure, result)
    return True


def _isolate(failure: Failure, result: Blame, progress: Callable[[str], None] | None) -> None:
    shrinker = Shrinker(failure, progress=progress)
    shrinker.isolate()
    module, arguments = shrinker.smallest()
    result.context = saving.hlo_text(module)
    if not all(failure.persists(module, arguments) for _ in range(2)):
        result.explanation = "The failure did not repeat, so no instruction is named; try a larger --repeat."
        return
    result.places.extend(graphs.places_in(shrinker.best))
    varies = ", though not on every run" * (failure.options.repeat > 1)
    result.explanation = f"On their real inputs, these instructions alone {_SYMPTOMS[failure.kind]}{varies}."
    if compiler.dumps_passes(failure):
        if progress:
            progress("trying XLA's passes")
        compiler.investigate(failure, module, arguments, result)


def _advise(outcome: Outcome, options: Options, result: Blame) -> None:
    try:
        result.advice.extend(advice.sources_of_error(outcome, options.timeout))
    except RunnerError as error:
        result.report.notes.append(f"there is no advice on precision: {error}")
    if result.advice:
        result.explanation += f" {_first_advice(result.advice[0])}"


def _first_advice(source: ErrorSource) -> str:
    place = source.place
    where = f"{place.source}, in {place.opcode}" if place.source else f"{place.instruction} ({place.opcode})"
    return f"The largest part of the distance from the f64 answer arises at {where}, in {source.type}."
