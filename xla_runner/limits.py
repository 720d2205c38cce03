"""The stated limits on input, and the check that comes before a large allocation."""

import os
import resource

from xla_runner.errors import InputError

MAX_TUPLE_DEPTH = 64
MAX_CALL_DEPTH = 100
MAX_INSTRUCTIONS = 10_000_000
MAX_RANK = 32
MAX_DEVICES = 512
DEFAULT_TIMEOUT = 600.0


def memory_available() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return physical if allowed == resource.RLIM_INFINITY else min(physical, allowed)


def memory_used() -> int:
    """The most that this process has held at once."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def require_memory(size: int, what: str) -> None:
    if size > 1 << 26 and size > (available := memory_available()):
        raise InputError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory; this machine allows {available / 2**30:,.1f} GiB"
        )


def expansion_limit(packed_size: int) -> int:
    """The most that a gzip or npz file may unpack to: 1 GiB, or 20 times its size, within memory."""
    return min(max(1 << 30, 20 * packed_size), memory_available() // 2)
