"""The sets of arguments that a user gives, or that a dump has recorded."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xla_runner.checking import inputs, origins
from xla_runner.checking.options import Options
from xla_runner.errors import InputError, located, printable
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, split_devices
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.rounding.precision import Hardware

_MOST_NAMED = 3


class Stored(NamedTuple):
    """One set of arguments, with whatever was stored beside it."""

    iteration: Iteration
    # What messages call it.
    origin: str
    # The snapshot that it comes from.
    snapshot: Path | None = None

    def arguments(self, module: Module) -> Arguments:
        with located(self.origin):
            return inputs.arguments_from(self.iteration, module)

    def hardware(self, options: Options) -> Hardware:
        """Of the answer."""
        return origins.hardware_of(options.recorded_on or self.iteration.answer_recorded_on)

    def answer(self, module: Module) -> list[Value] | None:
        answer = None if self.iteration.plain else self.iteration.answer
        # A snapshot is first written with an empty tuple, which stays if the program dies.
        if answer is None or (shapes.identical(answer.value, ()) and module.result_shape != ()):
            return None
        with located(f"{self.origin}: the stored answer"):
            return split_devices(shapes.rebuilt(answer.value, module.result_shape), module.result_shape, module.devices)


class Source:
    """Each set is read when it is reached, so memory holds only one."""

    def __init__(self, module: Module, options: Options) -> None:
        self._module, self._given = module, options.given_iterations(module.parameter_shapes)
        self.notes: list[str] = []
        self._latest: dict[int, Stored] = {}
        # The user's own sets are all that runs. Executions may be followed by generated sets.
        self.is_the_users = self._given is not None
        self._snapshots: Sequence[Path | None] = []
        if self._given is not None:
            if options.executions:
                self.notes.append(f"the inputs replace the {len(options.executions):,} executions in the dump")
        elif options.executions:
            self._snapshots = self._usable(options.executions)
        elif module.literals is not None:
            self._snapshots = [None]

    def _usable(self, snapshots: Sequence[Path]) -> list[Path]:
        """A snapshot may be another program's, or hold the share of one device among several."""
        problems = {}
        for path in snapshots:
            stored = Stored(LiteralFile(path)[0], printable(path.name))
            try:
                stored.arguments(self._module)
            except InputError as error:
                problems[path] = str(error)
        if problems:
            named = "; ".join(list(problems.values())[:_MOST_NAMED])
            self.notes.append(
                f"{len(problems):,} of {len(snapshots):,} recorded executions do not fit the module, "
                f"and were left out: {named}"
            )
        return [path for path in snapshots if path not in problems]

    def __len__(self) -> int:
        return len(self._snapshots if self._given is None else self._given)

    def __getitem__(self, number: int) -> Stored:
        if number not in self._latest:
            self._latest.clear()
            self._latest[number] = self._read(number)
        return self._latest[number]

    def _read(self, number: int) -> Stored:
        if self._given is not None:
            origin = printable(self._given.path) if isinstance(self._given, LiteralFile) else "the inputs"
            return Stored(self._given[number], f"{origin}: iteration {number}" if len(self) > 1 else origin)
        if path := self._snapshots[number]:
            return Stored(LiteralFile(path)[0], printable(path), path)
        assert self._module.literals
        return Stored(self._module.literals, "the file", self._module.path)
