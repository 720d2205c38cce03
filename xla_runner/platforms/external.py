"""`exec:COMMAND`: any program that speaks the runner protocol, as a platform."""

import signal
import tempfile
from pathlib import Path

from xla_runner import processes
from xla_runner.errors import CrashError, InputError, RunnerError
from xla_runner.hlo import round_trip, saving
from xla_runner.hlo.module import Module
from xla_runner.literals.shapes import Value
from xla_runner.platforms import protocol
from xla_runner.platforms.base import Arguments, Executable, Pending, Settings
from xla_runner.proto.runner_pb2 import ArgumentsProto
from xla_runner.worker import environment


class ExternalExecutable(Executable):
    def __init__(self, module: Module, settings: Settings, detail: str) -> None:
        if not detail.startswith(":"):
            raise InputError("write the platform as exec:COMMAND")
        settings.refuse_flags("exec")
        if module.devices > 1 and not (module.is_sharded and module.replicas == 1):
            raise InputError(f"the module runs on {module.devices} devices, but the runner protocol has room for one")
        module.require_no_callbacks()
        self._words = processes.words_of(detail[1:])
        self._module, self._timeout = module, settings.timeout
        # The program gets the language that the user wrote.
        if module.from_mlir or module.stablehlo:
            self._name, self._source = "module.mlir", round_trip.for_another_compiler(module)
        else:
            self._name, self._source = "module.hlo", saving.hlo_text(module).encode()

    @property
    def device(self) -> str:
        return "exec:0"

    def start(self, arguments: Arguments) -> Pending:
        return lambda: [self._call(tuple(arguments[0]))] * len(arguments)

    def _call(self, arguments: Value) -> Value:
        with tempfile.TemporaryDirectory(prefix="xla-runner-") as folder:
            module, inputs, outputs = (Path(folder, name) for name in (self._name, "arguments.pb", "results.pb"))
            module.write_bytes(self._source)
            protocol.write(inputs, arguments, ArgumentsProto)
            flags = [f"--module={module}", "--function=main", f"--arguments={inputs}", f"--results={outputs}"]
            status, output = processes.run([*self._words, *flags], self._timeout, environment.for_a_back_end())
            said = f": {output}" if output else ""
            if status < 0:
                raise CrashError(f"the program crashed ({signal.Signals(-status).name}){said}")
            if status:
                raise RunnerError(f"the program exited with status {status}{said}")
            if not outputs.exists():
                raise RunnerError(f"the program wrote no results{said}")
            try:
                return protocol.nested([array for array, _ in protocol.read(outputs)], self._module.result_shape)
            except InputError as error:
                raise RunnerError(f"the program's reply is malformed: {error}") from None
