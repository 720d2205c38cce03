"""The protocol that every platform follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from xla_runner.errors import InputError
from xla_runner.hlo.module import Module
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.literals.shapes import Value
from xla_runner.rounding.precision import Hardware

if TYPE_CHECKING:
    from xla_runner.interpreter.devices import Host
    from xla_runner.interpreter.program import Program

# One list of arguments for each device.
Arguments: TypeAlias = Sequence[Sequence[Value]]
# Waits for an execution, and gives one result for each device.
Pending: TypeAlias = Callable[[], list[Value]]


def flag_strings(flags: Mapping[str, object] | None) -> dict[str, str]:
    return {name.lstrip("-"): str(value) for name, value in (flags or {}).items()}


@dataclass(frozen=True)
class Settings:
    xla_flags: Mapping[str, str] = field(default_factory=dict)
    # Seconds for one execution.
    timeout: float = DEFAULT_TIMEOUT
    # False hands even an unoptimised module to XLA's code generator as it is.
    run_passes: bool = True

    def refuse_flags(self, platform: str) -> None:
        if self.xla_flags:
            raise InputError(f"platform {platform} takes no XLA flags")


class Capabilities(NamedTuple):
    """What can be known of a platform before anything is compiled."""

    takes_flags: bool = False
    # It writes the module after each of XLA's passes, when the flags ask for that.
    dumps_passes: bool = False


class Executable(ABC):
    """A module compiled for one platform. Compilation may still be under way."""

    # What a report should say about how the module reaches the platform.
    notes: Sequence[str] = ()
    capabilities = Capabilities()
    # The compiler gets the module through XLA's conversion from StableHLO to HLO.
    converts = False

    @property
    @abstractmethod
    def device(self) -> str:
        """Such as `cpu:0`."""

    @property
    def version(self) -> str:
        """Such as `jaxlib 0.10.2`."""
        return ""

    @property
    def hardware(self) -> Hardware:
        """Whose default precision its products have."""
        return Hardware.CPU

    @property
    def interpreted(self) -> "Program | None":
        """The lowered module, if this is the interpreter."""
        return None

    @abstractmethod
    def start(self, arguments: Arguments) -> Pending:
        """Begin one execution on arguments that fit the module, and never write to them."""

    def start_with_hosts(self, arguments: Arguments, hosts: "Sequence[Host]") -> Pending:
        """As `start`, with a host for each device to feed it. A platform that has none refuses such modules."""
        return self.start(arguments)

    def as_converted(self) -> Module | None:
        """The HLO that XLA's passes began with, if a conversion made it and the platform shows it."""
        return None

    def inspect(self) -> dict[str, Any] | None:
        """The optimised module, serialised, and the compiler's memory statistics, if the platform shows them."""
        return None

    def wait_until_compiled(self) -> None:
        """Raise whatever stopped the compilation."""
        return

    def close(self) -> None:
        """Abandon unfinished work."""
        return


# Makes an executable. The string is what follows the platform's name, as in `exec:COMMAND`.
Platform: TypeAlias = Callable[[Module, Settings, str], Executable]
