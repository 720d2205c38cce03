"""The options of a check, which the commands' flags mirror."""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from xla_runner.errors import InputError
from xla_runner.hlo.reading import Reading
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.literals import shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, Literal
from xla_runner.platforms.base import Settings, flag_strings
from xla_runner.verdicts.comparison import Bounds

# The flag of each option that takes several NAME=VALUE pairs or names.
_REPEATED = {
    "arguments": "--arg",
    "dims": "--dim",
    "xla_flags": "--xla-flag",
    "reference_xla_flags": "--reference-xla-flag",
    "plugins": "--plugin",
}


@dataclass(frozen=True)
class Options:
    platform: str = "cpu"
    # Any platform, or "none".
    reference_platform: str = "interpreter"
    # A literal file, or one list of arguments for each iteration.
    inputs: "os.PathLike[str] | str | Sequence[Sequence[Any]] | None" = None
    # A value, range, distribution or file for single parameters, by name or number.
    arguments: Mapping[Any, Any] = field(default_factory=dict)
    iterations: int | None = None
    seed: int = 0
    edge_cases: bool = False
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

    @property
    def bounds(self) -> Bounds | None:
        """Explicit bounds, of which one that is not given is 0."""
        if self.abs_error_bound is None and self.rel_error_bound is None:
            return None
        return Bounds(self.abs_error_bound or 0.0, self.rel_error_bound or 0.0)

    @property
    def reading(self) -> Reading:
        stored = self.stored_iterations
        given = None if stored is None or not len(stored) else lambda: stored[0]
        counts = self.replicas, self.partitions
        return Reading(self.input_format, self.function, *counts, self.dims, self.platform, given)

    @cached_property
    def stored_iterations(self) -> "LiteralFile | list[Iteration] | None":
        if self.inputs is None:
            return None
        if isinstance(self.inputs, str | os.PathLike):
            return LiteralFile(Path(self.inputs))
        if not all(isinstance(each, tuple | list) for each in self.inputs):
            raise InputError("inputs must be a path, or hold one list of arguments for each iteration")
        arrays = [
            shapes.map_tree(lambda leaf: leaf if leaf is None else np.asarray(leaf), tuple(each))
            for each in self.inputs
        ]
        return [Iteration([Literal.of(value) for value in each]) for each in arrays]

    @property
    def settings(self) -> Settings:
        return Settings(flag_strings(self.xla_flags), self.timeout, self.run_passes)

    @property
    def reference_settings(self) -> Settings:
        return Settings(flag_strings(self.reference_xla_flags), self.timeout, self.run_reference_passes)

    def command(self, *words: object) -> str:
        """`xla-runner WORDS` with the flags that give these options; empty if arrays were passed in."""
        line, defaults = (
            [
                "xla-runner",
                *(f"./{word}" if str(word).startswith("-") and word != "-" else str(word) for word in words),
            ],
            Options(),
        )
        if not isinstance(self.inputs, str | os.PathLike | None) or any(
            hasattr(each, "dtype") for each in self.arguments.values()
        ):
            return ""
        for name in (each.name for each in fields(self)):
            value, flag = getattr(self, name), _REPEATED.get(name, f"--{name.replace('_', '-')}")
            if name in ("record", "detailed", "run_passes", "run_reference_passes") or value == getattr(defaults, name):
                continue
            if isinstance(value, Mapping):
                line += [f"{flag}={key}={item}" for key, item in value.items()]
            else:
                line += (
                    [flag]
                    if value is True
                    else [f"{flag}={item}" for item in (value if name == "plugins" else [value])]
                )
        return shlex.join(line)
