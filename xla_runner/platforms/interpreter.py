"""The numpy reference as a platform."""

from collections.abc import Sequence
from functools import cached_property

from xla_runner.errors import InputError
from xla_runner.hlo.module import Module
from xla_runner.interpreter.devices import Host
from xla_runner.interpreter.program import Program
from xla_runner.platforms.base import Arguments, Executable, Pending, Settings


class InterpreterExecutable(Executable):
    def __init__(self, module: Module, settings: Settings, detail: str = "") -> None:
        if detail:
            raise InputError(f"platform interpreter takes no {detail!r}")
        settings.refuse_flags("interpreter")
        self._module = module
        self._timeout = settings.timeout

    @cached_property
    def program(self) -> Program:
        return Program(self._module)

    @property
    def interpreted(self) -> Program:
        return self.program

    @property
    def device(self) -> str:
        return "interpreter:0"

    def wait_until_compiled(self) -> None:
        _ = self.program

    def start(self, arguments: Arguments, hosts: Sequence[Host] | None = None) -> Pending:
        return lambda: self.program.run(arguments, self._timeout, hosts)

    def start_with_hosts(self, arguments: Arguments, hosts: Sequence[Host]) -> Pending:
        return self.start(arguments, hosts)
