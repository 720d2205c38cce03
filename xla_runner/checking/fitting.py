"""Refusing a whole run that the memory cannot hold, before anything large is allocated."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from xla_runner import limits
from xla_runner.errors import TooLargeError, printable
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.platforms.base import Executable

_WIDEST_ELEMENT = 16


@contextmanager
def _with_advice(module: Module) -> Iterator[None]:
    try:
        yield
    except TooLargeError as error:
        path = printable(shlex.quote(str(module.path)))
        how = f"`xla-runner run {path} --isolate`" if module.path else "isolate=True"
        raise TooLargeError(f"{error}. Check it piece by piece, with {how}") from None


def _copies(module: Module) -> int:
    return module.replicas if module.is_sharded else module.devices


def require_room_for_values(module: Module) -> None:
    leaves = shapes.leaves((module.parameter_shapes, module.result_shape))
    with _with_advice(module):
        size = _copies(module) * sum(leaf.nbytes for leaf in leaves)
        limits.require_memory(size, "holding the arguments and the result")


def require_room_for_a_run(module: Module, executable: Executable) -> None:
    """The interpreter's arguments and live intermediates, as its plan gives them."""
    at_most = (
        _copies(module) * _WIDEST_ELEMENT * sum(shapes.count_elements(each.shape) for each in module.instructions())
    )
    if at_most <= limits.memory_available():
        return
    from xla_runner.interpreter import peak

    with _with_advice(module):
        if program := executable.interpreted:
            limits.require_memory(_copies(module) * peak.of_program(program), "a whole run")
