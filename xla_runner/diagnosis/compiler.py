"""Which part of XLA is behind a failure: by the meaning of its dumps, by where it stops, and by disabling each pass."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from xla_runner.diagnosis import findings, stages
from xla_runner.diagnosis.cuts import Cut
from xla_runner.diagnosis.failures import Failure
from xla_runner.diagnosis.stages import Stage
from xla_runner.diagnosis.walk import Walker
from xla_runner.errors import RunnerError
from xla_runner.hlo.dumps import Compilation, Role
from xla_runner.hlo.module import Module
from xla_runner.platforms import registry
from xla_runner.platforms.base import Arguments
from xla_runner.platforms.dumping import dump_passes
from xla_runner.proto.report_pb2 import Blame, Walk

# Without these XLA's output is not meant to work, so a changed result would prove nothing.
_REQUIRED = ("copy-insertion", "layout-assignment", "spmd-partitioning", "pipeline-start", "pipeline-end")
# Switches that reach past the HLO passes.
_BACK_END_FLAGS = {"xla_backend_optimization_level": "0", "xla_cpu_use_fusion_emitters": "false"}
# Only under `.*` does XLA leave out the passes that change nothing.
_CHANGING_PASSES, _EVERY_PASS, _NO_PASS = ".*", ".+", "^$"
_IN_CONVERSION = {
    stages.CONVERSION: "XLA's conversion of this StableHLO to HLO is at fault, ahead of every pass.",
    stages.TRIP: (
        "jaxlib compiles only StableHLO, and the module's conversion to that and back is at fault. "
        "XLA's compiler is not: it never had this module."
    ),
}


@contextmanager
def _dumped(failure: Failure, module: Module, pattern: str) -> Iterator[tuple[Compilation | None, str]]:
    """What XLA writes while it compiles `module`, and the error if that fails."""
    options, error = failure.options, ""
    settings = replace(options.settings, xla_flags={**options.settings.xla_flags, "xla_dump_hlo_pass_re": pattern})
    with tempfile.TemporaryDirectory(prefix="xla-runner-") as folder:
        try:
            dump_passes(module, options.platform, settings, Path(folder))
        except RunnerError as stop:
            error = str(stop)
        yield stages.main_compilation(Path(folder)), error


def _walk(failure: Failure, module: Module, arguments: Arguments, steps: list[Stage]) -> tuple[Walk, Cut | None]:
    report = Walk(module=module.proto.name, dumps=len(steps))
    walker = Walker(module, steps, replace(failure.options, timeout=failure.timeout), failure.hardware)
    walker.take(arguments)
    cut = findings.add_to(report, walker)
    findings.conclude(report)
    findings.forget_folder(report)
    return report, cut


def wrong_conversion(failure: Failure, module: Module, arguments: Arguments) -> tuple[Walk, Cut | None] | None:
    """Any edit loses the user's StableHLO, so its conversion is examined before the module is cut."""
    if failure.kind != "mismatch" or not module.stablehlo or not dumps_passes(failure):
        return None
    with suppress(RunnerError), _dumped(failure, module, _NO_PASS) as (compilation, _):
        if compilation and (steps := stages.arrival(compilation, module)):
            walk, cut = _walk(failure, module, arguments, steps)
            return (walk, cut) if walk.first_wrong_pass else None
    return None


def dumps_passes(failure: Failure) -> bool:
    return registry.capabilities(failure.options.platform).dumps_passes


def accuse_conversion(failure: Failure, blame: Blame) -> None:
    """A piece of the user's StableHLO is HLO, and meets the same converter on its way back."""
    step = stages.CONVERSION if failure.module.stablehlo else stages.TRIP
    blame.first_wrong_pass = blame.first_wrong_pass and step
    blame.fault_in = "conversion" if step == stages.CONVERSION else "trip"
    blame.explanation = f"{blame.explanation} {_IN_CONVERSION[step]}".strip()


def investigate(failure: Failure, module: Module, arguments: Arguments, blame: Blame) -> None:
    """Fill in the passes, the flags and the explanation of `blame`."""
    ran: list[str] = []
    if module.is_optimized:
        blame.fault_in = "code generation"
        blame.explanation += " No pass ran on this optimised module, so code generation or the runtime is at fault."
    else:
        pattern = _CHANGING_PASSES if failure.kind == "mismatch" else _EVERY_PASS
        with _dumped(failure, module, pattern) as (compilation, error):
            if failure.kind != "mismatch":
                _explain_stop(failure, module, compilation, error, blame)
            elif compilation:
                steps = stages.arrival(compilation, module) + stages.after_arrival(compilation)
                _explain_mismatch(failure, module, arguments, steps, blame)
            ran = stages.changing_passes(compilation) if compilation else []
    if blame.fault_in not in ("conversion", "trip"):
        _try_cures(failure, module, arguments, [name for name in ran if name not in _REQUIRED], blame)
    blame.passes[:] = dict.fromkeys([*blame.passes, *blame.cured_by_disabling])


def _explain_mismatch(failure: Failure, module: Module, arguments: Arguments, steps: list[Stage], blame: Blame) -> None:
    try:
        walk, _ = _walk(failure, module, arguments, steps)
    except RunnerError as error:
        blame.explanation += f" The reference cannot evaluate them, so no dump was compared: {error}."
        return
    blame.walk.CopyFrom(walk)
    blame.first_wrong_pass = walk.first_wrong_pass
    if walk.first_wrong_pass in _IN_CONVERSION:
        accuse_conversion(failure, blame)
    elif walk.suspects or walk.unevaluated:
        blame.fault_in = "pass" if walk.first_wrong_pass else ""
        blame.passes[:] = dict.fromkeys(each.step for each in steps if each.is_a_pass and each.step in walk.suspects)
        blame.explanation += f" {walk.explanation}"
    else:
        blame.fault_in = "code generation"
        blame.explanation += " Every pass keeps the module's meaning, so code generation or the runtime is at fault."


def _explain_stop(failure: Failure, module: Module, compilation: Compilation | None, error: str, blame: Blame) -> None:
    if not error:
        blame.explanation += " It compiles, and fails when it runs."
    elif (compilation is None or not compilation.passes) and failure.converts(module):
        accuse_conversion(failure, blame)
    elif compilation and compilation.best(Role.AFTER):
        blame.fault_in = "code generation"
        blame.explanation += " Every pass runs to its end, and code generation fails."
    elif compilation and (name := stages.failed_pass(compilation, error)):
        blame.fault_in = "pass"
        blame.passes.append(name)
        blame.explanation += f" The compilation stops in {name}."


def _try_cures(failure: Failure, module: Module, arguments: Arguments, ran: list[str], blame: Blame) -> None:
    flags = dict(failure.options.settings.xla_flags)

    def cures(changed: Mapping[str, str]) -> bool:
        try:
            return not any(failure.persists(module, arguments, changed) for _ in range(2))
        except RunnerError:
            return False

    disabled = flags.get("xla_disable_hlo_passes")
    blame.cured_by_disabling[:] = [
        name
        for name in dict.fromkeys([*ran, *(each for each in blame.passes if each not in _REQUIRED)])
        if cures(flags | {"xla_disable_hlo_passes": ",".join(filter(None, [disabled, name]))})
    ]
    blame.cured_by_flags[:] = [
        f"without {name}" for name in flags if cures({key: flags[key] for key in flags if key != name})
    ]
    if blame.fault_in != "pass":
        blame.cured_by_flags.extend(
            f"{name}={value}" for name, value in _BACK_END_FLAGS.items() if cures(flags | {name: value})
        )
