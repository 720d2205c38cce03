"""The one rule for every file that we write: it never replaces an input, or a file of another kind."""

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from xla_runner import files
from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo import loading
from xla_runner.literals.formats import LiteralFile


class Kind(StrEnum):
    MODULE = "a module"
    SNAPSHOT = "a snapshot"
    RECORD = "a record"
    VALUES = "plain arrays"
    JUNIT = "a JUnit report"
    PAGE = "an HTML report"
    SUMMARY = "a Markdown summary"
    BUG_REPORT = "a bug report"
    OTHER = "something else"


_BEGINNINGS = {
    Kind.JUNIT: rb"(?:<\?xml[^>]*>)?\s*<testsuites?\b",
    Kind.PAGE: rb"(?is)<!DOCTYPE html>.*?<title>xla-runner: ",
    Kind.SUMMARY: rb"## xla-runner\r?\n",
    Kind.BUG_REPORT: rb"# (?:Wrong result|Crash|Hang|Failing test|Compile error) in ",
}
_BEGINNING_BYTES = 4096


def kind_of(path: Path) -> Kind:
    try:
        beginning = bytes(files.read_expanded(path)[:_BEGINNING_BYTES])
        if kind := next((kind for kind, pattern in _BEGINNINGS.items() if re.match(pattern, beginning)), None):
            return kind
        if loading.holds_module(path):
            first = path.with_name(f"{path.name}#1") if loading.count_modules(path) > 1 else path
            return Kind.SNAPSHOT if loading.load(first).literals else Kind.MODULE
        return Kind.VALUES if LiteralFile(path).is_plain else Kind.RECORD
    except RunnerError:
        return Kind.OTHER


def _file_of(path: Path) -> Path:
    """FILE#2 is a part of FILE."""
    return path if path.exists() else Path(re.sub(r"#\d+$", "", str(path)))


def guard(output: "os.PathLike[str] | str | None", kind: Kind, inputs: Iterable[Path] = ()) -> None:
    """Refuse an `output` whose writing would lose something. An empty file, a pipe and a device hold nothing."""
    if output is None or not (path := Path(output)).is_file() or not path.stat().st_size:
        return
    if any(source.exists() and source.samefile(path) for source in map(_file_of, inputs)):
        raise InputError(f"{path} is an input of this command, so it is not replaced; choose another name")
    if (found := kind_of(path)) is not kind:
        raise InputError(f"{path} holds {found}, so it is not replaced with {kind}; choose another name, or delete it")


def guard_distinct(outputs: Iterable[Path | None]) -> None:
    seen: set[Path] = set()
    for path in filter(None, outputs):
        if path.resolve() in seen and (path.is_file() or not path.exists()):
            raise InputError(f"{path} is named for two outputs, and one would replace the other")
        seen.add(path.resolve())
