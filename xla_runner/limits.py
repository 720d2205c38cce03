"""The stated limits on input, and the check that comes before a large allocation."""

import os
import resource
from functools import cache
from pathlib import Path

from xla_runner.errors import TooLargeError

MAX_TUPLE_DEPTH = 64
MAX_CALL_DEPTH = 100
MAX_INSTRUCTIONS = 10_000_000
MAX_RANK = 32
MAX_DEVICES = 512
DEFAULT_TIMEOUT = 600.0
# Seconds for all the pieces of one module.
DEFAULT_BUDGET = 30.0
# The file that has a control group's limit, by its controller. Version 2 names none.
_CGROUP_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def memory_available() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(physical, *_container_limits(), physical if allowed == resource.RLIM_INFINITY else allowed)


@cache
def _container_limits() -> list[int]:
    """Those of this process's control group and of the groups above it, in either version of cgroups."""
    found = []
    for line in _text_of(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if name := _CGROUP_LIMITS.get(controllers):
            folders = (
                Path("/sys/fs/cgroup", controllers, *each.parts[1:]) for each in (Path(group), *Path(group).parents)
            )
            found += [int(text) for folder in folders if (text := _text_of(folder / name).strip()).isdecimal()]
    return found


def _text_of(path: Path) -> str:
    return path.read_text() if os.access(path, os.R_OK) else ""


def memory_used() -> int:
    """The most that this process has held at once."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def require_memory(size: int, what: str) -> None:
    if size > 1 << 26 and size > (available := memory_available()):
        raise TooLargeError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory; this machine allows {available / 2**30:,.1f} GiB"
        )


def expansion_limit(packed_size: int) -> int:
    """The most that a gzip or npz file may unpack to: 1 GiB, or 20 times its size, within memory."""
    return min(max(1 << 30, 20 * packed_size), memory_available() // 2)
