"""What content alone cannot settle about a module."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from xla_runner.literals.records import Iteration


@dataclass(frozen=True)
class Reading:
    input_format: str | None = None
    function: str | None = None
    replicas: int | None = None
    partitions: int | None = None
    # The sizes of symbolic dimensions, by name.
    dims: Mapping[str, int] = field(default_factory=dict)
    # Where it is to run. An export for several platforms has a branch for each.
    platform: str = "cpu"
    # Gives the first set of the user's own arguments, whose shapes may settle symbolic dimensions.
    given: Callable[[], Iteration] | None = None
