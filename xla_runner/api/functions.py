"""A JAX function and its arguments, as a module and the options that check it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from xla_runner.api import tracing
from xla_runner.api.jax_internals import Description
from xla_runner.api.tracing import Traced
from xla_runner.checking import inherited_flags, plugins
from xla_runner.checking.check import Check, run_check
from xla_runner.checking.options import Options
from xla_runner.errors import InputError, RunnerError, located, printable
from xla_runner.hlo import loading
from xla_runner.hlo.module import Module, parameters
from xla_runner.platforms.base import flag_strings
from xla_runner.proto.report_pb2 import Report
from xla_runner.verdicts.verdict import Verdict

_OPTIONS = {each.name for each in fields(Options)}


class Subject(NamedTuple):
    # A function's is a Module.
    module: Any
    # Keywords of Options.
    options: dict[str, Any]


def subject_of(program: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Subject:
    """A module stays as it is."""
    if tracing.is_program(program):
        return prepared(tracing.trace(program, arguments, options.get("platform")), options)
    if arguments:
        raise InputError("only a function takes arguments; give those of a module as inputs=[[...]]")
    return Subject(program, dict(options))


def check(program: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Report:
    if not tracing.is_program(program):
        return _whole_or_in_pieces(program, Options(**subject_of(program, arguments, options).options))
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise TypeError(f"{unknown[0]!r} is not an option; give the function its keywords with functools.partial")
    chosen = Options(**options)
    traced = tracing.trace(program, arguments, options.get("platform"))
    _require_one_source(traced, options)
    try:
        module, settled = prepared(traced, {**options, "isolate": False})
    except RunnerError as error:
        return Report(
            module=printable(traced.description.name),
            platform=printable(options.get("platform", traced.description.platform)),
            reference=printable(chosen.reference_platform),
            verdict=Verdict.ERROR,
            reason=str(error),
            status=error.status,
        )
    if not chosen.isolate:
        report = checked(module, settled)
        if traced.callbacks and not chosen.inputs and any(value is None for value in traced.values):
            _doubt_nonfinite(report)
        return report
    as_jax_would = {name: settled[name] for name in ("platform", "xla_flags") if name in settled}
    report = _whole_or_in_pieces(module, replace(chosen, **as_jax_would))
    report.notes.append("each piece ran on generated arguments; only the shapes of the function's were used")
    return report


def checked(module: Module, options: Mapping[str, Any]) -> Report:
    """A function whose result holds nothing has forgotten to return it, and must not pass."""
    report = run_check(module, Options(**options))
    if Verdict(report.verdict).agrees and not any(output.elements for output in report.outputs):
        report.verdict, report.reason = Verdict.INCONCLUSIVE, "the function returns no array that has an element"
    return report


def _doubt_nonfinite(report: Report) -> None:
    """Arguments that were generated ahead, for callbacks, reach the check as if the user had chosen them."""
    empty = [output for output in report.outputs if output.nonfinite == output.elements > 0]
    if empty and Verdict(report.verdict).agrees:
        report.verdict = Verdict.INCONCLUSIVE
        report.reason = f"the generated arguments leave only NaN or infinity in {empty[0].name}; pass real ones"


def _whole_or_in_pieces(module: loading.Source, options: Options) -> Report:
    if not options.isolate:
        return run_check(module, options)
    from xla_runner.isolation.running import check_pieces

    return check_pieces(module, options)


def _require_one_source(traced: Traced, options: Mapping[str, Any]) -> None:
    if options.get("inputs") is not None and any(value is not None for value in traced.values):
        raise InputError("inputs would replace the function's arguments; pass a ShapeDtypeStruct for each of those")


def module_of(description: Description, has_callbacks: bool) -> Module:
    """Its callbacks, if it has any, are yet to be replaced."""
    text = description.text
    if has_callbacks:
        from xla_runner.api import callbacks

        text = callbacks.claimed(text)
    with located(description.name):
        module = loading.load(text)
    for parameter, name in zip(
        parameters(module.entry)[description.tokens :], description.parameter_names, strict=False
    ):
        parameter.metadata.op_name = name
    return module.replace(name=description.name, result_names=(*[""] * description.tokens, *description.result_names))


def prepared(traced: Traced, options: Mapping[str, Any]) -> Subject:
    """The function runs where JAX would run it, with its own compiler options under those that are given."""
    _require_one_source(traced, options)
    description = traced.description
    settled = {"platform": description.platform, **options}
    given = flag_strings(settled.get("xla_flags"))
    own, notes = inherited_flags.applicable(description.compiler_options, "function", settled["platform"], given)
    if own:
        settled["xla_flags"] = own | given
    module = module_of(description, bool(traced.callbacks))
    module = module.replace(notes=(*module.notes, *traced.notes, *notes))
    values = dict(enumerate(traced.values, description.tokens))
    if all(value is not None for value in traced.values):
        settled = {"inputs": [[*[None] * description.tokens, *traced.values]], **settled}
    elif known := {position: value for position, value in values.items() if value is not None}:
        settled["arguments"] = known | dict(settled.get("arguments", {}))
    return _with_callbacks_run(module, traced, settled) if traced.callbacks else Subject(module, settled)


def _with_callbacks_run(module: Module, traced: Traced, options: dict[str, Any]) -> Subject:
    from xla_runner.api import callbacks

    # Diagnosis takes keywords of its own.
    chosen = Options(**{name: value for name, value in options.items() if name in _OPTIONS})
    # Each further set of arguments would call the user's callbacks again, so there are only those that were asked for.
    chosen = replace(
        chosen, edge_cases=bool(chosen.edge_cases), iterations=chosen.iterations or (None if chosen.inputs else 1)
    )
    plugins.load_all(chosen.plugins)
    with located(module.name):
        source, calls = Check(module, chosen, Report()), callbacks.Callbacks(module)
        iterations = [source.given(number)[0] for number in range(source.count)]
        for arguments in iterations:
            calls.record(arguments, callbacks.calling(traced.callbacks), chosen.timeout)
        taped = calls.taped()
    inputs = [[*arguments[0], *tapes] for arguments, tapes in zip(iterations, taped.tapes, strict=True)]
    spent = ("arguments", "iterations", "edge_cases", "seed")
    rest = {name: value for name, value in options.items() if name not in spent}
    return Subject(taped.module, rest | {"inputs": inputs})
