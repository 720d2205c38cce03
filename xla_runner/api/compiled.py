"""`xla_runner.compile`: a module as a function of numpy arrays."""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from xla_runner.errors import InputError, located
from xla_runner.hlo import loading
from xla_runner.hlo.module import Module
from xla_runner.hlo.reading import Reading
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.literals import coercion, shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms import registry
from xla_runner.platforms.base import Executable, Settings, flag_strings

if TYPE_CHECKING:
    from xla_runner.plans.plan import ExecutionPlan


def compile(
    module: loading.Source,
    platform: str = "cpu",
    *,
    xla_flags: Mapping[str, object] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    function: str | None = None,
    input_format: str | None = None,
    replicas: int | None = None,
    partitions: int | None = None,
    dims: Mapping[str, int] | None = None,
) -> "CompiledFunction":
    """Load, verify and compile `module`: a path, HLO or StableHLO text, bytes, or a protobuf message."""
    loaded = loading.load(module, Reading(input_format, function, replicas, partitions, dims or {}, platform))
    started = time.perf_counter()
    with located(loaded.name):
        executable = registry.compile_on(platform, loaded, Settings(flag_strings(xla_flags), timeout))
        executable.wait_until_compiled()
    return CompiledFunction(loaded, executable, platform, time.perf_counter() - started)


class CompiledFunction:
    """A module that is compiled once and can be run any number of times."""

    def __init__(self, module: Module, executable: Executable, platform: str, compile_seconds: float) -> None:
        self.module = module
        self.executable = executable
        self.platform = platform
        self.compile_seconds = compile_seconds

    def __repr__(self) -> str:
        return f"<CompiledFunction {self.module.name} on {self.device}: {self.module.signature}>"

    @property
    def placeholder_count(self) -> int:
        return len(self.module.parameter_shapes)

    @property
    def device(self) -> str:
        return self.executable.device

    @property
    def device_count(self) -> int:
        return self.module.devices

    def plan(self, profile: bool = False, arguments: Sequence[Sequence[Any]] | None = None) -> "ExecutionPlan":
        """The graph that the platform runs. `profile` adds times, on each device's `arguments` or on generated ones."""
        from xla_runner.inputs.generator import Generator
        from xla_runner.plans.planning import plan_of

        if not profile:
            return plan_of(self.module, self.executable, self.platform, None)
        given = [self._checked(each) for each in arguments or Generator(self.module).arguments(0)]
        plan = plan_of(self.module, self.executable, self.platform, given)
        plan.model.compile_seconds = self.compile_seconds
        return plan

    def run(self, *arguments: Any, infeed: Iterable[Value] = (), outfeed: list[Value] | None = None) -> Any:
        """The result for `arguments`: arrays, nested tuples of them, and None for a token.

        On several devices every device gets these arguments; unless the module is a sharded program,
        the result is then a list with one entry for each. `infeed` supplies infeed and host receives,
        and what outfeed and host sends give is appended to `outfeed`.
        """
        checked = [self._checked(arguments)] * self.device_count
        if self.module.find("infeed", "outfeed", "send", "recv"):
            from xla_runner.interpreter.devices import Host

            queued = list(infeed)
            hosts = [Host(deque(queued)) for _ in checked]
            results = self.executable.start_with_hosts(checked, hosts)()
            if outfeed is not None:
                outfeed += [value for host in hosts for value in host.outfeed]
        else:
            results = self.executable.start(checked)()
        results = _own(results)
        return results[0] if len(results) == 1 or (self.module.is_sharded and self.module.replicas == 1) else results

    def run_on_devices(self, arguments: Sequence[Sequence[Any]]) -> list[Any]:
        """One result for each device's own arguments."""
        if len(arguments) != self.device_count:
            raise InputError(f"{self.module.name} runs on {self.device_count} devices, not {len(arguments)}")
        return _own(self.executable.start([self._checked(each) for each in arguments])())

    def _checked(self, arguments: Sequence[Any]) -> list[Value]:
        declared = self.module.parameter_shapes
        if len(arguments) != len(declared):
            raise InputError(f"{self.module.name} takes {len(declared)} arguments, but got {len(arguments)}")
        values = coercion.as_arguments(arguments, declared)
        for position, (value, shape) in enumerate(zip(values, declared, strict=True)):
            with located(f"argument {position}"):
                coercion.require_fit(value, shape)
        return values


def _own(results: Sequence[Value]) -> list[Value]:
    """The caller may write to a result without changing anything else."""
    return list(
        shapes.map_tree(lambda leaf: leaf if leaf is None or leaf.flags.writeable else leaf.copy(), tuple(results))
    )
