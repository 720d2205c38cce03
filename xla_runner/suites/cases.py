"""One module's share of a suite, as data that can go to another process or machine."""

import fnmatch
import hashlib
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from xla_runner import files
from xla_runner.checking.check import run_check
from xla_runner.checking.loop import Listener
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.errors import InputError
from xla_runner.literals import formats
from xla_runner.proto.report_pb2 import Report
from xla_runner.verdicts.verdict import Verdict


class Result(NamedTuple):
    report: Report
    # The first failing iteration as a record, if that was asked for.
    failing_record: bytes | None = None


@dataclass(frozen=True)
class Case:
    action: Literal["run", "replay", "check", "record", "update"]
    module: Path
    # Keywords of Options; only those that the user gave.
    options: Mapping[str, Any]
    keep_failure: bool = False

    def run(self, listener: Listener | None = None) -> Result:
        failing = io.BytesIO()

        def watch(number: int, count: int, outcome: Outcome) -> None:
            if self.keep_failure and outcome.verdict == Verdict.MISMATCH and not failing.tell():
                formats.write(failing, Path("failure.pb"), [outcome.as_iteration()])
            if listener:
                listener(number, count, outcome)

        if self.action in ("run", "replay"):
            report = run_check(self.module, Options(**self.options), self.action == "replay", watch)
        else:
            from xla_runner.suites import goldens

            report = getattr(goldens, self.action)(self.module, self.options, watch)
        return Result(report, failing.getvalue() if failing.tell() and report.verdict == Verdict.MISMATCH else None)

    def failed(self, status: str, reason: str) -> Result:
        platform = self.options.get("platform", Options.platform)
        return Result(
            Report(
                module=str(self.module),
                verdict=Verdict.ERROR,
                platform=platform,
                status=status,
                reason=f"{self.module}: {reason}",
            )
        )

    def needed_files(self) -> list[Path]:
        from xla_runner.suites.goldens import Golden

        named = [self.module, Path(re.sub(r"#\d+$", "", str(self.module))), *self._option_paths()]
        if self.action == "check":
            named += [Golden(self.module).record, Golden(self.module).manifest]
        return [path for path in dict.fromkeys(named) if path.is_file()]

    def _option_paths(self) -> list[Path]:
        settings = [each[1:] for each in self.options.get("arguments", {}).values() if each.startswith("@")]
        plugins = [each for each in self.options.get("plugins", ()) if each.endswith(".py")]
        return [Path(each) for each in (*filter(None, [self.options.get("inputs")]), *settings, *plugins)]

    def moved(self, places: Mapping[Path, Path]) -> "Case":
        """The same case, with each file's folder replaced as `places` says."""

        def move(path: Path | str) -> Path:
            return places.get(Path(path).parent, Path(path).parent) / Path(path).name

        options = dict(self.options)
        if "inputs" in options:
            options["inputs"] = move(options["inputs"])
        options["arguments"] = {
            name: f"@{move(each[1:])}" if each.startswith("@") else each
            for name, each in options.get("arguments", {}).items()
        }
        options["plugins"] = [str(move(each)) if each.endswith(".py") else each for each in options.get("plugins", ())]
        return replace(self, module=move(self.module), options=options)


def chosen(paths: Sequence[Path], patterns: Sequence[str], shard: tuple[int, int] | None) -> list[Path]:
    """The paths that match any pattern, and of those every Nth from the Ith on."""

    def matches(path: Path, pattern: str) -> bool:
        if not re.search(r"[*?\[]", pattern):
            return pattern in str(path)
        return any(fnmatch.fnmatchcase(each, pattern) for each in (str(path), path.name, path.stem)) or path.match(
            pattern
        )

    if patterns:
        paths = [path for path in paths if any(matches(path, pattern) for pattern in patterns)]
        if not paths:
            raise InputError(f"no module matches {' or '.join(patterns)}, so nothing would be checked")
    return list(paths[shard[0] - 1 :: shard[1]] if shard else paths)


def save_failure(folder: Path, module: Path, record: bytes) -> Path:
    """Under a name that only the module's own path decides, and that cannot lead out of `folder`."""
    name = re.sub(r"[^\w.-]+", "_", module.stem).lstrip(".")[:100]
    path = folder / f"{name}-{hashlib.sha256(os.fsencode(module)).hexdigest()[:8]}.pb"
    folder.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as file:
        file.write(record)
    return path
