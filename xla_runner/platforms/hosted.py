"""What every compiler in a worker process shares: compiling without waiting, and outliving the worker."""

import itertools
import os
import shutil
import sys
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from xla_runner.errors import InputError, RunnerError, TimeLimitError
from xla_runner.hlo import flattening
from xla_runner.hlo.module import Module
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Value
from xla_runner.literals.types import TOKEN, Array
from xla_runner.platforms.base import Arguments, Executable, Pending, Settings
from xla_runner.worker import client
from xla_runner.worker.client import InterruptionError
from xla_runner.worker.launch import WorkerKind

_keys = itertools.count()
_MOST_LOOPS_NAMED = 10


def python_of(detail: str, platform: str) -> str:
    """The interpreter that `PLATFORM@PYTHON` names."""
    if not detail:
        return sys.executable
    found = shutil.which(os.path.expanduser(detail[1:])) if detail.startswith("@") else None
    if not found:
        raise InputError(f"{detail!r} does not name a Python; write the platform as {platform}@PATH/TO/python")
    return os.path.abspath(found)


class _Compilation(NamedTuple):
    worker: client.Worker
    about: client.Reply
    compiled: client.Reply


class HostedExecutable(Executable):
    """If the worker ends over another request, this module is compiled again, and its own requests are made again."""

    def __init__(self, module: Module, settings: Settings, kind: WorkerKind) -> None:
        if transfers := module.find("infeed", "outfeed"):
            raise RunnerError(f"{transfers[0].name}: this platform cannot feed a program; use platform interpreter")
        module.require_no_callbacks()
        self._module, self._settings, self._kind = module, settings, kind
        self._parameters: list[ArrayShape] = shapes.leaves(module.parameter_shapes)
        self._outputs: list[ArrayShape] = shapes.leaves(module.result_shape)
        self._fetched = [position for position, leaf in enumerate(self._outputs) if leaf.type is not TOKEN]
        self._key = next(_keys)
        self._lock = threading.Lock()
        self._failure: RunnerError | None = None
        self._compile()

    @abstractmethod
    def _compile_request(self) -> dict[str, Any]:
        """The arguments of the worker's `compile`."""

    def _explained(self, error: RunnerError) -> RunnerError | None:
        """What to raise for a compilation that failed, or None if the next request is another and may succeed."""
        return error

    @property
    def _compile_timeout(self) -> float:
        return max(self._settings.timeout, DEFAULT_TIMEOUT)

    def _compile(self) -> None:
        request = self._compile_request()
        worker = client.worker(self._kind)
        if released := [worker.unused.pop() for _ in range(len(worker.unused))]:
            worker.submit("release", "freeing memory", keys=released)
        about = worker.submit("about", "starting")
        self._latest = worker.submit("compile", "compiling the module", self._compile_timeout, key=self._key, **request)
        self._compilation = _Compilation(worker, about, self._latest)
        weakref.finalize(self, worker.unused.append, self._key)

    def _compile_again(self, lost: _Compilation) -> None:
        with self._lock:
            if self._compilation is lost:
                self._compile()

    def _once_there(self, answer: Callable[[_Compilation], Any]) -> Any:
        while True:
            compilation = self._compilation
            try:
                return answer(compilation)
            except InterruptionError:
                self._compile_again(compilation)

    @property
    def device(self) -> str:
        return str(self._once_there(lambda each: each.about.wait())["device"])

    @property
    def version(self) -> str:
        return str(self._once_there(lambda each: each.about.wait())["version"])

    def _compiled(self) -> dict[str, Any]:
        """What the compiler said of the executable."""
        self._once_there(lambda each: each.about.wait())
        while not self._failure:
            attempt = self._compilation
            try:
                answer: dict[str, Any] = self._once_there(lambda each: (each.about.wait(), each.compiled.wait())[1])
            except RunnerError as error:
                self._failure = self._explained(error)
                if not self._failure:
                    self._compile_again(attempt)
            else:
                return answer
        raise self._failure

    def wait_until_compiled(self) -> None:
        self._compiled()

    def close(self) -> None:
        if not self._latest.done:
            self._latest.worker.stop()

    def _request(self, request: str, activity: str, **arguments: Any) -> Callable[[], Any]:
        """Sends it at once, and gives what waits for its answer."""

        def send() -> client.Reply:
            if self._compilation.compiled.done:
                self.wait_until_compiled()
                if (compilation := self._compilation).worker.exited:
                    self._compile_again(compilation)
            worker = self._compilation.worker
            self._latest = sent = worker.submit(request, activity, self._settings.timeout, key=self._key, **arguments)
            return sent

        reply = send()

        def wait() -> Any:
            nonlocal reply
            while True:
                self.wait_until_compiled()
                with suppress(InterruptionError):
                    return reply.wait()
                reply = send()

        return wait

    def _flat_arguments(self, arguments: Arguments) -> list[list[Array]]:
        """For each device, the arrays that the compiled program takes."""
        return [flattening.flat_arguments(tuple(each), self._parameters, physical=False) for each in arguments]

    def _leaf(self, position: int, shards: Sequence[Array], device: int) -> Array:
        """One output of one device, given what every device returned for it."""
        return shards[device]

    @cached_property
    def _donates(self) -> bool:
        proto, source = self._module.proto, self._module.stablehlo or b""
        annotated = b"tf.aliasing_output" in source or b"jax.buffer_donor" in source
        return annotated or bool(proto.input_output_alias.entries or proto.buffer_donor.entries)

    def start(self, arguments: Arguments) -> Pending:
        by_parameter = list(zip(*self._flat_arguments(arguments), strict=True))
        answer = self._request(
            "run", "running the module", arguments=by_parameter, fetch=self._fetched, donate=self._donates
        )

        def wait() -> list[Value]:
            self.wait_until_compiled()
            try:
                outputs = answer()
            except TimeLimitError as error:
                loops = ", ".join(loop.name for loop in self._module.find("while")[:_MOST_LOOPS_NAMED])
                raise TimeLimitError(f"{error}; its loops are {loops}" if loops else error) from None
            return [self._result(outputs, device) for device in range(len(arguments))]

        return wait

    def _result(self, outputs: Sequence[Sequence[Array]], device: int) -> Value:
        leaves: list[Value] = [None] * len(self._outputs)
        for position, shards in zip(self._fetched, outputs, strict=True):
            leaves[position] = self._leaf(position, shards, device)
        result: Value = shapes.unflatten(self._module.result_shape, leaves)
        return result
