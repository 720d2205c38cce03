"""The modules in the files and folders that a user names."""

import re
from collections.abc import Iterable
from pathlib import Path

from xla_runner.errors import InputError
from xla_runner.hlo import loading

_DUMP_NAME = re.compile(r"module_(\d+)\.")
# The files of one dumped module, best first: complete constants and real arguments count most.
_DUMP_KINDS = (
    r"hlo_unoptimized_snapshot\.(pb|txt)",
    r"snapshot\.(-?\d+\.)?pb",
    r"before_optimizations\.hlo\.pb",
    r"before_optimizations\.txt",
    r"after_optimizations\.hlo\.pb",
    r"after_optimizations\.txt",
)
MODULE_SUFFIXES = (".hlo", ".hlo.pb", ".hlo.pbtxt", ".hlo.txt", ".mlir", ".mlirbc", ".stablehlo", ".mhlo")


def expand(paths: Iterable[Path]) -> list[Path]:
    """One path for each module in the given files and folders."""
    found: list[Path] = []
    for path in paths:
        for file in _modules_in(path) if path.is_dir() else [path]:
            count = loading.count_modules(file)
            found += [file.with_name(f"{file.name}#{number + 1}") for number in range(count)] if count > 1 else [file]
    return found


def is_module_file(path: Path) -> bool:
    return path.name.removesuffix(".gz").endswith(MODULE_SUFFIXES) and not path.name.startswith(".")


def _modules_in(folder: Path) -> list[Path]:
    """In a dump, the best file of each module; elsewhere every file with a module's suffix."""
    entries = sorted(path for path in folder.rglob("*") if path.is_file())
    best: dict[tuple[Path, str], tuple[int, Path]] = {}
    for path in entries:
        name = path.name.removesuffix(".gz")
        rank = next((at for at, kind in enumerate(_DUMP_KINDS) if re.search(rf"[._]{kind}$", name)), None)
        if (dumped := _DUMP_NAME.match(name)) and rank is not None:
            key = path.parent, dumped[1]
            best[key] = min(best.get(key, (rank, path)), (rank, path))
    modules = [path for _, path in best.values()] or [path for path in entries if is_module_file(path)]
    if not modules:
        raise InputError(f"{folder}: the folder holds no module")
    return modules
