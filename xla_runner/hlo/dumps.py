"""What XLA writes under --xla_dump_to, as compilations with their stages, executions and flags."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple


class Role(Enum):
    # The StableHLO that the framework handed over, and the CompileOptions that came with it.
    SOURCE = auto()
    COMPILE_OPTIONS = auto()
    # The debug options that differ from XLA's defaults.
    FLAGS = auto()
    BEFORE = auto()
    PASS = auto()
    AFTER = auto()
    # The optimised module, with one execution's arguments and result.
    SNAPSHOT = auto()
    # The module before optimisation, with one execution's arguments.
    UNOPTIMISED_SNAPSHOT = auto()
    # The GPU that it was compiled for.
    TARGET = auto()
    # A graph for people, which shows that there was a module.
    PICTURE = auto()


_ENCODING = r"\.(?:txt|hlo\.pb|hlo|pbtxt|pb)(?:\.gz)?"
_AFTER = r"\.(?:sm_\d+\.\d+\w*_|\w+_)?after_optimizations"
_PASS = r"\.(?P<step>\d{4,})\.(?P<pipeline>.+?)\.after_(?P<after>.+?)(?:\.before_(?P<before>.+?))?"
_ENDINGS = {
    Role.FLAGS: r"\.debug_options",
    Role.TARGET: r"\.gpu_target_config\.pbtxt",
    Role.BEFORE: rf"\.before_optimizations{_ENCODING}",
    Role.AFTER: _AFTER + _ENCODING,
    Role.PASS: _PASS + _ENCODING,
    Role.SNAPSHOT: r"\.(?:snapshot(?:\.-?\d+)?|execution_\d+\.hlo_snapshot)\.pb(?:\.gz)?",
    Role.UNOPTIMISED_SNAPSHOT: rf"(?:\.execution_\d+)?\.hlo_unoptimized_snapshot{_ENCODING}",
    Role.PICTURE: rf"(?:\.before_optimizations|{_AFTER})\.(?:dot|html|url|riegeli)",
}
_NAMES = {role: re.compile(rf"(?:(?P<time>\d{{10,}})\.)?(?P<stem>.+?){ending}") for role, ending in _ENDINGS.items()}
# These lie in a folder that has the compilation's name.
_IN_FOLDER = {
    "module.mlir": Role.SOURCE,
    "compile_options.textproto": Role.COMPILE_OPTIONS,
    "compile_options.pb": Role.COMPILE_OPTIONS,
}
_NUMBERED = re.compile(r"module_\d+")
_TIME = re.compile(r"^\d{10,}\.")
_HOLD_A_MODULE = (Role.SOURCE, Role.BEFORE, Role.PASS, Role.AFTER, Role.SNAPSHOT, Role.UNOPTIMISED_SNAPSHOT)
# Each compilation writes these anew, under its own time if --xla_dump_include_timestamp asks.
_STAGES = (Role.BEFORE, Role.PASS, Role.AFTER, Role.PICTURE)


class PassDump(NamedTuple):
    """The module between two passes. One from the midst of a pass is after that pass, and before none."""

    step: int
    pipeline: str
    after: str
    before: str
    path: Path


@dataclass
class Compilation:
    folder: Path
    # Such as module_0003.jit_step.
    stem: str
    files: dict[Role, list[Path]] = field(default_factory=dict)

    def every(self, role: Role) -> list[Path]:
        return self.files.get(role, [])

    def best(self, role: Role) -> Path | None:
        """A proto before text, which elides large constants."""
        return min(self.every(role), key=lambda path: (".pb" not in path.suffixes[-2:], path), default=None)

    @property
    def passes(self) -> list[PassDump]:
        """In the order in which they ran."""
        by_step: dict[int, PassDump] = {}
        for path in sorted(self.every(Role.PASS), key=lambda path: ".pb" in path.suffixes[-2:]):
            found = _NAMES[Role.PASS].fullmatch(path.name)
            assert found
            step = int(found["step"])
            after = found["after"] if found["before"] else found["pipeline"]
            by_step[step] = PassDump(step, found["pipeline"], after, found["before"] or "", path)
        return sorted(by_step.values())

    @property
    def holds_a_module(self) -> bool:
        return any(role in self.files for role in _HOLD_A_MODULE)


class _File(NamedTuple):
    folder: Path
    stem: str
    time: int
    role: Role
    path: Path


def _recognised(path: Path) -> _File | None:
    if path.name in _IN_FOLDER and _NUMBERED.match(path.parent.name):
        return _File(path.parent.parent, path.parent.name, 0, _IN_FOLDER[path.name], path)
    for role, pattern in _NAMES.items():
        if found := pattern.fullmatch(path.name):
            return _File(path.parent, found["stem"], int(found["time"] or 0), role, path)
    return None


def _rehomed(files: list[_File]) -> list[_File]:
    """With --xla_dump_hlo_to_subfolder, the source stays two folders above the rest. The last process wrote it."""
    subfolders = {
        (each.folder.parent.parent, each.stem): each.folder
        for each in sorted(files, key=lambda each: each.path)
        if each.role in _STAGES and each.stem.endswith(f".{each.folder.parent.name}")
    }
    return [
        each._replace(folder=subfolders.get((each.folder, each.stem), each.folder))
        if each.role in _IN_FOLDER.values()
        else each
        for each in files
    ]


def read(paths: Iterable[Path]) -> tuple[list[Compilation], list[Path]]:
    """The compilations that these files belong to, and the files that XLA did not write."""
    recognised = {path: _recognised(path) for path in paths}
    by_stem: dict[tuple[Path, str], list[_File]] = {}
    for each in sorted(_rehomed(list(filter(None, recognised.values()))), key=lambda each: each.path):
        by_stem.setdefault((each.folder, each.stem), []).append(each)
    compilations: list[Compilation] = []
    for (folder, stem), files in sorted(by_stem.items()):
        times = sorted({each.time for each in files if each.role in _STAGES}) or [0]
        by_time = {time: Compilation(folder, stem) for time in times}
        for each in files:
            # A file without a time of its own was last written by the latest compilation.
            by_time.get(each.time, by_time[times[-1]]).files.setdefault(each.role, []).append(each.path)
        compilations += by_time.values()
    stems = {stem for _, stem in by_stem if _NUMBERED.match(stem)}
    return compilations, [path for path, file in recognised.items() if not file and not _is_by_product(path, stems)]


def _is_by_product(path: Path, stems: set[str]) -> bool:
    """A kernel's MLIR, a buffer assignment and the like. XLA gives none of them the suffix .hlo."""
    words = _TIME.sub("", path.name).split(".")
    named_after = any(".".join(words[:count]) in stems for count in range(1, len(words)))
    return (named_after and "hlo" not in words[-2:]) or path.parent.name in stems
