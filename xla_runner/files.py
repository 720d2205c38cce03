"""Finding files, reading them whole, and replacing them atomically."""

import io
import mmap
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO, cast

from xla_runner import limits
from xla_runner.errors import InputError, RunnerError

STDIN = Path("-")


@cache
def _standard_input() -> memoryview:
    return memoryview(sys.stdin.buffer.read())


def read(path: Path) -> memoryview:
    """The file's bytes. A regular file is mapped, so only what is used is loaded."""
    if path == STDIN:
        return _standard_input()
    if "\0" in str(path):
        raise InputError("cannot read the file: its name holds a NUL character")
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size == 0:
                return memoryview(file.read())
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None


def walk(folder: Path) -> list[Path]:
    """Every file under `folder`, through symbolic links too. A link that leads nowhere counts as a file."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read the folder: {error.strerror}")

    found: list[Path] = []
    entered: set[str] = set()
    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders.sort()
        if os.path.realpath(root) in entered:
            folders.clear()
        else:
            entered.add(os.path.realpath(root))
            found += [path for name in names if (path := Path(root, name)).is_file() or not path.exists()]
    return sorted(found)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends well, and vanishes otherwise."""
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device such as /dev/null must not be renamed over.
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        partial = target.with_name(f".xla-runner-{os.urandom(8).hex()}.partial")
        try:
            with partial.open("xb") as file:
                if target.exists():
                    partial.chmod(stat.S_IMODE(target.stat().st_mode))
                yield file
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunnerError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def replacing_packed(path: Path) -> Iterator[BinaryIO]:
    """`replacing`, through gzip if the name ends in .gz."""
    with replacing(path) as file:
        if path.suffix != ".gz":
            yield file
            return
        import gzip

        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            yield cast(BinaryIO, packed)


def read_expanded(path: Path) -> memoryview:
    """The file's bytes, unpacked if it is gzipped."""
    data = read(path)
    if bytes(data[:2]) != b"\x1f\x8b":
        return data
    import gzip
    import zlib

    limit = limits.expansion_limit(len(data))
    expanded = bytearray()
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            while piece := stream.read(1 << 24):
                expanded += piece
                if len(expanded) > limit:
                    raise InputError(f"it unpacks to more than {limit:,} bytes; unpack it yourself if that is meant")
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(f"it is a damaged gzip file: {error}") from None
    return memoryview(expanded)


def is_text(data: memoryview) -> bool:
    """Binary protobufs and archives hold control characters from their first bytes on."""
    if bytes(data[:2]) in (b"\xff\xfe", b"\xfe\xff"):
        raise InputError("it is UTF-16 text; save the file as UTF-8")
    return not re.search(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]", data[:4096])


def as_text(data: memoryview) -> str:
    try:
        return str(data, "utf-8-sig")
    except UnicodeDecodeError as error:
        line = bytes(data[: error.start]).count(b"\n") + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
