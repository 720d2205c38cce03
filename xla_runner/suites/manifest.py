"""NAME.golden.toml: the small text file that says how a golden was made."""

import os
import tomllib
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, get_args, get_origin

from xla_runner import files
from xla_runner.errors import InputError, located

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    # Of what the module computes, and of the bytes of the module's and the record's files.
    fingerprint: str | None = None
    module_sha256: str | None = None
    record_sha256: str | None = None
    seed: int | None = None
    iterations: int | None = None
    edge_cases: bool | None = None
    abs_error_bound: float | None = None
    rel_error_bound: float | None = None
    function: str | None = None
    replicas: int | None = None
    partitions: int | None = None
    recorded_on: str | None = None
    # The reason for which a mismatch, a crash or a hang is expected.
    expected_failure: str | None = None
    xla_flags: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


def read(path: Path) -> Manifest | None:
    if not os.path.lexists(path):
        return None
    with located(path):
        try:
            entries = tomllib.loads(files.as_text(files.read(path)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"it is not valid TOML: {error}") from None
        if entries.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"it has format version {entries['format_version']!r}; upgrade xla-runner to read it")
        kinds: dict[str, Any] = {
            each.name: dict if get_origin(each.type) is dict else (get_args(each.type) or [each.type])[0]
            for each in fields(Manifest)
        }
        for name, value in entries.items():
            if name not in kinds:
                raise InputError(f"{name!r} is not a setting; choose from {', '.join(kinds)}")
            if type(value) is not kinds[name] and (kinds[name], type(value)) != (float, int):
                raise InputError(f"{name} must be of type {kinds[name].__name__}, not {value!r}")
    return Manifest(**entries)


def write(path: Path, manifest: Manifest) -> None:
    """The comments in a manifest that is there already stay."""
    import tomlkit

    document = tomlkit.parse(files.as_text(files.read(path))) if path.exists() else tomlkit.document()
    for name, value in asdict(manifest).items():
        if value in (None, {}):
            document.pop(name, None)
        elif document.get(name) != value:
            # Inline, so that a setting can be added anywhere in the file.
            document[name] = tomlkit.inline_table() if isinstance(value, dict) else value
            if isinstance(value, dict):
                document[name].update(value)
    with files.replacing(path) as file:
        file.write(document.as_string().encode())
