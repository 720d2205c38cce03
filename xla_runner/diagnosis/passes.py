"""Which of XLA's passes is behind a failure: by the meaning of its dumps, and by disabling each."""

import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from xla_runner.checking.trial import Trial
from xla_runner.diagnosis.failures import Failure
from xla_runner.errors import RunnerError
from xla_runner.hlo import loading
from xla_runner.hlo.module import Module
from xla_runner.hlo.reading import Reading
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Blame
from xla_runner.verdicts.verdict import Verdict

_DUMP = re.compile(r"\.(\d{4})\..*?\.after_(.+)\.before_(.+)\.hlo\.pb$")
_CONVERSION = "the conversion to StableHLO and back"
# Without these XLA's output is not meant to work, so a changed result would prove nothing.
_REQUIRED = ("copy-insertion", "layout-assignment", "pipeline-start", "pipeline-end")
# Switches that reach past the HLO passes.
_BACK_END_FLAGS = {"xla_backend_optimization_level": "0", "xla_cpu_use_fusion_emitters": "false"}


def investigate(failure: Failure, module: Module, arguments: Arguments, blame: Blame) -> None:
    """Fill in the passes, the flags and the explanation of `blame`."""
    flags = dict(failure.options.settings.xla_flags)

    def cures(changed: Mapping[str, str]) -> bool:
        try:
            return not any(failure.persists(module, arguments, changed) for _ in range(2))
        except RunnerError:
            return False

    with tempfile.TemporaryDirectory(prefix="xla-runner-") as folder:
        dumping = {"xla_dump_to": folder, "xla_dump_hlo_as_proto": "true", "xla_dump_hlo_pass_re": ".*"}
        with suppress(RunnerError):
            failure.persists(module, arguments, flags | dumping)
        found = sorted(
            (match[1], match[2], path) for path in Path(folder).iterdir() if (match := _DUMP.search(path.name))
        )
        stages = [(_CONVERSION, path) for path in Path(folder).glob("*before_optimizations.hlo.pb")]
        stages += [(name, path) for _, name, path in found]
        unread = 0
        if failure.kind == "mismatch" and not module.is_optimized:
            blame.first_wrong_pass, unread = _first_wrong(failure, module, arguments, stages)
    ran = [] if module.is_optimized else list(dict.fromkeys(name for _, name, _ in found if name not in _REQUIRED))
    disabled = flags.get("xla_disable_hlo_passes")
    blame.cured_by_disabling[:] = [
        name for name in ran if cures(flags | {"xla_disable_hlo_passes": ",".join(filter(None, [disabled, name]))})
    ]
    blame.cured_by_flags[:] = [
        f"without {name}" for name in flags if cures({key: flags[key] for key in flags if key != name})
    ]
    if not blame.first_wrong_pass:
        blame.cured_by_flags.extend(
            f"{name}={value}" for name, value in _BACK_END_FLAGS.items() if cures(flags | {name: value})
        )
    suspects = [blame.first_wrong_pass] * (blame.first_wrong_pass not in ("", _CONVERSION))
    blame.passes[:] = dict.fromkeys([*suspects, *blame.cured_by_disabling])
    if blame.first_wrong_pass:
        blame.explanation += f" The module first means something else after {blame.first_wrong_pass}."
    elif module.is_optimized:
        blame.explanation += " No pass ran on this optimised module, so code generation or the runtime is at fault."
    elif failure.kind == "mismatch" and unread:
        blame.explanation += (
            f" The reference could not evaluate {unread} of the {len(stages)} dumps; the others keep their meaning."
        )
    elif failure.kind == "mismatch" and stages:
        blame.explanation += " Every pass keeps the module's meaning, so code generation or the runtime is at fault."


def _first_wrong(
    failure: Failure, module: Module, arguments: Arguments, stages: list[tuple[str, Path]]
) -> tuple[str, int]:
    """The first stage whose dump means something else, and how many dumps before it could not be evaluated."""
    unread = 0
    expected = Program(module).run(arguments)
    judge = Trial(
        module,
        replace(
            failure.options,
            platform="interpreter",
            reference_platform="interpreter",
            xla_flags={},
            reference_xla_flags={},
        ),
    )
    for name, path in stages:
        try:
            dump = loading.load(path, Reading(replicas=module.replicas, partitions=module.partitions))
            if not shapes.fits(tuple(arguments[0]), dump.parameter_shapes):
                raise RunnerError("it has another signature")
            results = [
                shapes.rebuilt(each, module.result_shape) for each in Program(dump).run(arguments, failure.patience)
            ]
        except RunnerError:
            unread += 1
            continue
        if judge.judged(arguments, results, expected).verdict == Verdict.MISMATCH:
            return name, unread
    return "", unread
