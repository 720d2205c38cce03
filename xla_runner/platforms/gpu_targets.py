"""GPUs that XLA can compile for with none at hand, each as the text of a GpuTargetConfigProto."""

from pathlib import Path
from typing import NamedTuple

from xla_runner import files
from xla_runner.errors import InputError, located

_KIB, _MIB = 1 << 10, 1 << 20


class _Card(NamedTuple):
    name: str
    compute_capability: int
    cores: int
    fpus_per_core: int
    clock_ghz: float
    shared_memory_per_core: int
    l2_cache: int
    memory: int
    bytes_per_second: int


_CARDS = {
    "a100": _Card("A100-SXM4-80GB", 8, 108, 64, 1.41, 164 * _KIB, 40 * _MIB, 85_100_068_864, 2_039_040_000_000),
    "h100": _Card("H100 80GB HBM3", 9, 132, 128, 1.98, 228 * _KIB, 50 * _MIB, 84_942_979_072, 3_352_320_000_000),
    "b200": _Card("B200", 10, 148, 128, 1.965, 228 * _KIB, 132_644_864, 191_514_411_008, 7_672_320_000_000),
}
NAMES = tuple(_CARDS)
_FIRST_WITH_ACCELERATED_FEATURES = 9
# What each block's own bookkeeping takes of a core's shared memory.
_RESERVED_SHARED_MEMORY = _KIB
_ALIKE_ON_EVERY_CARD = {
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "thread_dim_limit_x": 1024,
    "thread_dim_limit_y": 1024,
    "thread_dim_limit_z": 64,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "registers_per_core_limit": 64 * _KIB,
    "registers_per_block_limit": 64 * _KIB,
    "shared_memory_per_block": 48 * _KIB,
}


def _described(card: _Card) -> str:
    sizes = _ALIKE_ON_EVERY_CARD | {
        "core_count": card.cores,
        "fpus_per_core": card.fpus_per_core,
        "clock_rate_ghz": card.clock_ghz,
        "shared_memory_per_core": card.shared_memory_per_core,
        "shared_memory_per_block_optin": card.shared_memory_per_core - _RESERVED_SHARED_MEMORY,
        "l2_cache_size": card.l2_cache,
        "device_memory_size": card.memory,
        "memory_bandwidth": card.bytes_per_second,
    }
    features = "ACCELERATED_FEATURES" if card.compute_capability >= _FIRST_WITH_ACCELERATED_FEATURES else "NONE"
    device = [
        *(f"{name}: {size}" for name, size in sizes.items()),
        f"cuda_compute_capability {{ major: {card.compute_capability} feature_extension: {features} }}",
        # Some rewrites ask for a recent enough library.
        'driver_version: "13.0.0" runtime_version: "12.8.0" compile_time_toolkit_version: "12.8.0"',
        'dnn_version: "9.10.0" cub_version: "3.1.2"',
    ]
    return (
        f'platform_name: "CUDA" device_description_str: "NVIDIA {card.name}" gpu_device_info {{ {" ".join(device)} }}'
    )


def config_of(target: str) -> bytes:
    """`target` is the name of a card, or a file such as the `*.gpu_target_config.pbtxt` in a GPU's dump."""
    if target.lower() in _CARDS:
        return _described(_CARDS[target.lower()]).encode()
    if not Path(target).is_file():
        raise InputError(f"the target {target!r} is not one of {', '.join(NAMES)}, nor a target config file")
    with located(target):
        text = files.as_text(files.read(Path(target)))
        if "gpu_device_info" not in text:
            raise InputError("it is not a GPU's target config, such as the *.gpu_target_config.pbtxt of a dump")
    return text.encode()
