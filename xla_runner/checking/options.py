"""The options of a check, which the commands' flags mirror."""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from xla_runner.checking import origins
from xla_runner.errors import InputError, printable
from xla_runner.hlo.loading import Source, path_of
from xla_runner.hlo.module import Module
from xla_runner.hlo.reading import Reading
from xla_runner.limits import DEFAULT_BUDGET, DEFAULT_TIMEOUT
from xla_runner.literals import coercion
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, Literal
from xla_runner.literals.shapes import Shape, Value
from xla_runner.platforms.base import Arguments, Settings, flag_strings
from xla_runner.verdicts.comparison import Bounds
from xla_runner.worker import environment

# The flag of each option that takes several NAME=VALUE pairs or names.
_REPEATED = {
    "arguments": "--arg",
    "dims": "--dim",
    "xla_flags": "--xla-flag",
    "reference_xla_flags": "--reference-xla-flag",
    "plugins": "--plugin",
    "pieces": "--filter",
}
_NO_PART_IN_A_VERDICT = ("record", "detailed", "coverage", "run_passes", "run_reference_passes", "executions")
_OF_THE_WHOLE = ("inputs", "arguments", "record", "reference_module")


class Counterpart(Protocol):
    """Arguments and results have the form of `before`, which the reference runs. The target runs `after`."""

    after: Module
    before: Module

    def arguments(self, given: Arguments) -> Arguments: ...

    def results(self, results: Sequence[Value]) -> list[Value]: ...


@dataclass(frozen=True)
class Options:
    platform: str = "cpu"
    # Any platform, or "none".
    reference_platform: str = "interpreter"
    # The module that the reference runs, and that says what is legal. Default: the one that is checked.
    reference_module: "Source | None" = None
    # The platform that made a stored answer. Default: as the file says, or else a CPU.
    recorded_on: str | None = None
    # A literal file, or one list of arguments for each iteration.
    inputs: "os.PathLike[str] | str | Sequence[Sequence[Any]] | None" = None
    # The snapshots that a dump holds of the module. Their arguments run, and their results are checked too.
    executions: Sequence[Path] = ()
    # A value, range, distribution or file for single parameters, by name or number.
    arguments: Mapping[Any, Any] = field(default_factory=dict)
    iterations: int | None = None
    seed: int = 0
    # True mixes special values into every set. None adds a few sets of bad starts and large integers; False does not.
    edge_cases: bool | None = None
    # List the instructions that were not exercised, running the numpy reference for that if need be.
    coverage: bool = False
    repeat: int = 1
    record: "os.PathLike[str] | str | None" = None
    abs_error_bound: float | None = None
    rel_error_bound: float | None = None
    xla_flags: Mapping[str, object] = field(default_factory=dict)
    reference_xla_flags: Mapping[str, object] = field(default_factory=dict)
    timeout: float = DEFAULT_TIMEOUT
    # Python modules or files to import first; they register custom calls.
    plugins: Sequence[str] = ()
    input_format: str | None = None
    function: str | None = None
    replicas: int | None = None
    partitions: int | None = None
    # The sizes of symbolic dimensions, by name.
    dims: Mapping[str, int] = field(default_factory=dict)
    # Give every output a histogram, and every failing one a heat map.
    detailed: bool = False
    # Check each distinct piece of the module by itself: those that fit any of `pieces`, in about `budget` seconds.
    isolate: bool = False
    pieces: Sequence[str] = ()
    budget: float = DEFAULT_BUDGET
    # What the target runs in place of the module, and how their values correspond.
    correspondence: "Counterpart | None" = None
    # False hands the module to XLA's code generator as it is.
    run_passes: bool = True
    run_reference_passes: bool = True

    def __post_init__(self) -> None:
        least = {
            "iterations": 1,
            "repeat": 1,
            "replicas": 1,
            "partitions": 1,
            "seed": 0,
            "abs_error_bound": 0,
            "rel_error_bound": 0,
        }
        for name, limit in least.items():
            value = getattr(self, name)
            if value is not None and not value >= limit:
                raise InputError(f"{name.replace('_', ' ')} must be at least {limit}, not {value}")
        if not 0 < self.timeout <= math.inf or self.seed >= 1 << 64:
            raise InputError("the timeout must be above 0, and the seed below 2**64")
        if not self.budget > 0:
            raise InputError("the budget must be above 0")
        for name in _OF_THE_WHOLE if self.isolate else ():
            if getattr(self, name):
                raise InputError(f"{name.replace('_', ' ')} cannot be given for pieces, which have their own arguments")
        if self.recorded_on is not None:
            origins.require_known(self.recorded_on)

    @property
    def bounds(self) -> Bounds | None:
        """Explicit bounds, of which one that is not given is 0."""
        if self.abs_error_bound is None and self.rel_error_bound is None:
            return None
        return Bounds(self.abs_error_bound or 0.0, self.rel_error_bound or 0.0)

    @property
    def reading(self) -> Reading:
        counts = self.replicas, self.partitions
        given = self._first_given if self.inputs else None
        return Reading(self.input_format, self.function, *counts, self.dims, self.platform, given)

    def _first_given(self) -> Iteration:
        return (self.given_iterations() or [Iteration()])[0]

    @cached_property
    def _file_of_inputs(self) -> LiteralFile | None:
        return LiteralFile(Path(self.inputs)) if isinstance(self.inputs, str | os.PathLike) else None

    def given_iterations(self, declared: Sequence[Shape] = ()) -> "LiteralFile | list[Iteration] | None":
        """Python's numbers take the types of the `declared` parameters."""
        if self.inputs is None or isinstance(self.inputs, str | os.PathLike):
            return self._file_of_inputs
        if not isinstance(self.inputs, tuple | list) or not all(isinstance(each, tuple | list) for each in self.inputs):
            raise InputError("inputs must be a path, or hold one list of arguments for each iteration")
        return [Iteration(list(map(Literal.of, coercion.as_arguments(each, declared)))) for each in self.inputs]

    @property
    def _file_of_reference_module(self) -> Path | None:
        return None if self.reference_module is None else path_of(self.reference_module)

    @property
    def files(self) -> list[Path]:
        """Those that a check reads, besides its module."""
        settings = [str(each).removeprefix("@") for each in self.arguments.values() if _names_a_file(each)]
        named = [self.inputs] if isinstance(self.inputs, str | os.PathLike) else []
        named += filter(None, [self._file_of_reference_module])
        return [Path(each).expanduser() for each in (*named, *self.executions, *settings, *self.plugins)]

    @property
    def settings(self) -> Settings:
        return Settings(flag_strings(self.xla_flags), self.timeout, self.run_passes)

    @property
    def reference_settings(self) -> Settings:
        return Settings(flag_strings(self.reference_xla_flags), self.timeout, self.run_reference_passes)

    def command(self, *words: object) -> str:
        """`xla-runner WORDS` with the flags that give these options; empty if arrays were passed in."""
        has_arrays = any(hasattr(each, "dtype") for each in self.arguments.values())
        has_no_file = self.reference_module is not None and not self._file_of_reference_module
        if has_arrays or has_no_file or not isinstance(self.inputs, str | os.PathLike | None):
            return ""
        operands = [f"./{word}" if str(word).startswith("-") and str(word) != "-" else str(word) for word in words]
        flags = [
            flag for each in fields(self) if each.name not in _NO_PART_IN_A_VERDICT for flag in self._flags(each.name)
        ]
        return environment.shell_prefix() + " ".join(map(_quoted, ["xla-runner", *operands, *flags]))

    def _flags(self, name: str) -> list[str]:
        value, flag = getattr(self, name), _REPEATED.get(name, f"--{name.replace('_', '-')}")
        if value == getattr(_DEFAULTS, name):
            return []
        if isinstance(value, Mapping):
            return [f"{flag}={key}={item}" for key, item in value.items()]
        if isinstance(value, bool):
            return [flag if value else flag.replace("--", "--no-")]
        return [f"{flag}={item}" for item in (value if name in _REPEATED else [value])]


_DEFAULTS = Options()


def _names_a_file(setting: object) -> bool:
    return isinstance(setting, Path) or (isinstance(setting, str) and setting.startswith("@"))


def _quoted(word: str) -> str:
    if printable(word) == word:
        return shlex.quote(word)
    # Only this form of quoting can name bytes that are not UTF-8.
    return "$'" + printable(word.replace("\\", "\\\\").replace("'", "\\'")) + "'"
