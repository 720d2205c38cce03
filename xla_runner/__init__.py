"""Run an XLA program on a real back end and on a numpy reference, and say whether they agree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xla_runner.api.compiled import CompiledFunction as CompiledFunction
    from xla_runner.api.compiled import compile as compile
    from xla_runner.checking.check import replay as replay
    from xla_runner.checking.stored import compare as compare
    from xla_runner.diagnosis.reduce import Reduction
    from xla_runner.errors import RunnerError as RunnerError
    from xla_runner.interpreter.ops.custom_calls import CustomCall as CustomCall
    from xla_runner.interpreter.ops.custom_calls import register_custom_call as register_custom_call
    from xla_runner.mocks.models import mock as mock
    from xla_runner.proto.report_pb2 import Blame, Passes, Report

# Imported on first use, so that `xla-runner --help` loads neither numpy nor protobuf.
_HOMES = {
    "CompiledFunction": "api.compiled",
    "CustomCall": "interpreter.ops.custom_calls",
    "RunnerError": "errors",
    "compile": "api.compiled",
    "register_custom_call": "interpreter.ops.custom_calls",
    "compare": "checking.stored",
    "mock": "mocks.models",
    "replay": "checking.check",
}
__all__ = ["blame", "check", "passes", "reduce"]
__all__ += list(_HOMES)


def _load(home: str) -> Any:
    import_module(f"{__name__}.reports.display")
    return import_module(f"{__name__}.{home}")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_load(_HOMES[name]), name)


def check(module: Any, *values: Any, **options: Any) -> "Report":
    """Run a module, or a JAX function on `values`, on a platform and on a reference, and compare.

    The keywords are the flags of `xla-runner run`. Whatever goes wrong with the program is the verdict `error`.
    """
    report: Report = _load("api.functions").check(module, values, options)
    return report


def blame(module: Any, *values: Any, **options: Any) -> "Blame":
    """Check as `check` does, and find the instructions, source lines and compiler pass behind a failure."""
    subject = _load("api.functions").subject_of(module, values, options)
    found: Blame = _load("diagnosis.blame").blame(subject.module, **subject.options)
    return found


def passes(source: Any, *values: Any, **options: Any) -> "Passes":
    """Find the first compiler pass that changes the meaning of a module, of a function on `values`, or in a dump."""
    subject = _load("api.functions").subject_of(source, values, options)
    found: Passes = _load("diagnosis.passes").passes(subject.module, **subject.options)
    return found


def reduce(module: Any, *values: Any, output: Any = None, **options: Any) -> "Reduction":
    """Check as `check` does, and write the smallest module that fails in the same way to the folder `output`.

    After a module, which takes no values, `output` may be given by position.
    """
    if output is None:
        if len(values) != 1 or _load("api.tracing").is_program(module):
            raise TypeError("reduce() needs the keyword `output`, the folder to write to")
        output, values = values[0], ()
    subject = _load("api.functions").subject_of(module, values, options)
    reduction: Reduction = _load("diagnosis.reduce").reduce(subject.module, output, **subject.options)
    return reduction
