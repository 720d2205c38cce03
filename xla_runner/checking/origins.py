"""Where a stored answer was made, which decides the precision that it may have."""

import re

from xla_runner.errors import InputError
from xla_runner.rounding.precision import Hardware

# Our names for platforms, and those that XLA writes into snapshots.
_HARDWARE = {
    **dict.fromkeys(("cpu", "host", "interpreter"), Hardware.CPU),
    **dict.fromkeys(("gpu", "cuda", "rocm"), Hardware.GPU),
    "tpu": Hardware.TPU,
    "iree": Hardware.IREE,
}


def _kind(platform: str) -> str:
    return re.split("[:@]", platform)[0].lower()


def require_known(platform: str) -> None:
    if _kind(platform) not in _HARDWARE:
        raise InputError(
            f"{platform!r} does not say which hardware made the answer; choose from {', '.join(_HARDWARE)}"
        )


def hardware_of(platform: str) -> Hardware:
    """An answer of unknown origin is held to a CPU's standards, which are the strictest."""
    return _HARDWARE.get(_kind(platform), Hardware.CPU)


def name_of(hardware: Hardware) -> str:
    """Empty for a CPU, so that its records hold nothing but XLA's own fields."""
    return "" if hardware is Hardware.CPU else next(name for name, each in _HARDWARE.items() if each is hardware)
