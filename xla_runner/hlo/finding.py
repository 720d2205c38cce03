"""The modules in the files and folders that a user names."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from xla_runner import files
from xla_runner.errors import InputError, located
from xla_runner.hlo import dumps, loading
from xla_runner.hlo.dumps import Compilation, Role
from xla_runner.literals import snapshots, wire
from xla_runner.proto.hlo_pb2 import HloModuleProto

MODULE_SUFFIXES = (".hlo", ".hlo.pb", ".hlo.pbtxt", ".hlo.txt", ".mlir", ".mlirbc", ".stablehlo", ".mhlo", ".jaxexport")
_HLO_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?\s*HloModule\s|(?s:.{,65536}?)\n## BEGIN_GRAPH")
_ELIDED_CONSTANT = re.compile(rb"constant\([^\n]*?\{\.\.\.\}")
_ALREADY_OPTIMISED = (
    "the dump lacks the module before optimisation, so a fault of XLA's passes cannot show; "
    "dump again with --xla_dump_hlo_as_text"
)
_NO_MODULE = "the dump has only pictures or flags of this module; dump again with --xla_dump_hlo_as_text"


@dataclass(frozen=True)
class Found:
    path: Path
    # Snapshots, each with the arguments of one execution, and perhaps its result.
    executions: tuple[Path, ...] = ()
    # The file that has the debug options with which it was compiled.
    flags_file: Path | None = None
    notes: tuple[str, ...] = ()
    # Why it cannot be checked.
    problem: str = ""


def modules(paths: Iterable[Path]) -> list[Found]:
    """One entry for each module in the given files and folders."""
    return [found for path in paths for found in (_in_folder(path) if path.is_dir() else _in_file(path))]


def expand(paths: Iterable[Path]) -> list[Path]:
    """For each module, the file that has most to show: a snapshot has its literals as well."""
    return [next(iter(found.executions), found.path) for found in modules(paths)]


def is_module_file(path: Path) -> bool:
    return path.name.removesuffix(".gz").endswith(MODULE_SUFFIXES) and not path.name.startswith(".")


def _in_file(path: Path) -> list[Found]:
    count = loading.count_modules(path)
    if count > 1:
        return [Found(path.with_name(f"{path.name}#{number + 1}")) for number in range(count)]
    return [Found(path)]


def _in_folder(folder: Path) -> list[Found]:
    compilations, others = dumps.read(path for path in files.walk(folder) if not path.name.startswith("."))
    found = [each for compilation in compilations for each in _in_compilation(compilation)]
    for path in others:
        if not path.exists():
            # It may have led to a whole folder of modules.
            may_be_modules = is_module_file(path) or not path.suffix
            found += [Found(path, problem="it is a symbolic link that leads nowhere")] if may_be_modules else []
        elif is_module_file(path) or _looks_like_a_module(path):
            found += _in_file(path)
    if not found:
        raise InputError(f"{folder}: the folder holds no module")
    return sorted(found, key=lambda each: each.path.with_name(each.path.name.partition("#")[0]))


def _readable(path: Path) -> memoryview:
    """Nothing, if the file cannot be read. Loading it will report the cause."""
    try:
        return files.read_expanded(path)
    except InputError:
        return memoryview(b"")


def _looks_like_a_module(path: Path) -> bool:
    """These suffixes are XLA's own for a module, but other files have them too."""
    suffix = Path(path.name.removesuffix(".gz")).suffix
    if suffix == ".txt":
        return bool(_HLO_TEXT.match(_readable(path)))
    return suffix == ".pb" and snapshots.read(_readable(path)) is not None


def _unoptimised(compilation: Compilation) -> Path | None:
    """The user's StableHLO first: in the HLO, XLA has already folded and expanded it, perhaps wrongly."""
    roles = (Role.SOURCE, Role.BEFORE, Role.UNOPTIMISED_SNAPSHOT)
    return next(filter(None, map(compilation.best, roles)), None)


def _is_elided(path: Path) -> bool:
    data = _readable(path)
    return ".pb" not in path.suffixes[-2:] and bool(_ELIDED_CONSTANT.search(data))


def _digest_of_its_module(snapshot: Path) -> bytes:
    with located(snapshot):
        found = snapshots.read(files.read_expanded(snapshot))
        if found is None:
            raise InputError("it is not a snapshot, or it is cut short")
    # The id only counts the modules that a process has made.
    parts = (payload for number, _, payload in wire.fields(found.module) if number != HloModuleProto.ID_FIELD_NUMBER)
    return hashlib.sha256(b"".join(parts)).digest()


def _of_the_latest_module(paths: list[Path]) -> list[Path]:
    """Another program's snapshots stay behind when it shares a name with the one that was dumped after it."""
    if len(paths) < 2 or not all(path.exists() for path in paths):
        return paths
    digests = {path: _digest_of_its_module(path) for path in paths}
    latest = max(paths, key=lambda path: path.stat().st_mtime_ns)
    return [path for path in paths if digests[path] == digests[latest]]


def _in_compilation(compilation: Compilation) -> Iterator[Found]:
    if not compilation.holds_a_module:
        yield Found(compilation.folder / compilation.stem, problem=_NO_MODULE)
        return
    with_results = compilation.every(Role.SNAPSHOT)
    executions = _of_the_latest_module(with_results)
    path = _unoptimised(compilation)
    notes = () if path else (_ALREADY_OPTIMISED,)
    if path is None:
        passes = compilation.passes
        path = passes[0].path if passes else next(iter(executions), None) or compilation.best(Role.AFTER)
    assert path
    flags_file = compilation.best(Role.FLAGS) or compilation.best(Role.COMPILE_OPTIONS)
    yield Found(path, (*executions, *compilation.every(Role.UNOPTIMISED_SNAPSHOT)), flags_file, notes)
    # Their results can be judged only by the optimised module that they hold themselves.
    apart = with_results if _is_elided(path) else [each for each in with_results if each not in executions]
    yield from (Found(each, notes=(_ALREADY_OPTIMISED,)) for each in apart)
