"""Run an XLA program on a real back end and on a numpy reference, and say whether they agree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xla_runner.api.compiled import CompiledFunction as CompiledFunction
    from xla_runner.api.compiled import compile as compile
    from xla_runner.checking.check import check as check
    from xla_runner.checking.check import replay as replay
    from xla_runner.checking.stored import compare as compare
    from xla_runner.diagnosis.blame import blame as blame
    from xla_runner.diagnosis.reduce import reduce as reduce
    from xla_runner.errors import RunnerError as RunnerError
    from xla_runner.interpreter.ops.custom_calls import CustomCall as CustomCall
    from xla_runner.interpreter.ops.custom_calls import register_custom_call as register_custom_call
    from xla_runner.mocks.models import mock as mock

# Imported on first use, so that `xla-runner --help` loads neither numpy nor protobuf.
_HOMES = {
    "CompiledFunction": "api.compiled",
    "CustomCall": "interpreter.ops.custom_calls",
    "RunnerError": "errors",
    "check": "checking.check",
    "compile": "api.compiled",
    "register_custom_call": "interpreter.ops.custom_calls",
    "blame": "diagnosis.blame",
    "reduce": "diagnosis.reduce",
    "compare": "checking.stored",
    "mock": "mocks.models",
    "replay": "checking.check",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
