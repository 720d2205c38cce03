"""One module's share of a suite, as data that can go to another process or machine."""

import fnmatch
import hashlib
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from xla_runner import files
from xla_runner.checking import inherited_flags, overwriting
from xla_runner.checking.check import run_check
from xla_runner.checking.loop import Listener
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.overwriting import Kind
from xla_runner.errors import InputError, printable
from xla_runner.hlo.finding import Found
from xla_runner.literals import formats
from xla_runner.platforms.base import flag_strings
from xla_runner.proto.report_pb2 import Report
from xla_runner.verdicts.verdict import Verdict

if TYPE_CHECKING:
    from xla_runner.isolation.running import Task

_FILE_OPTIONS = ("inputs", "reference_module")


class Result(NamedTuple):
    report: Report
    # The first failing iteration as a record, if that was asked for.
    failing_record: bytes | None = None
    # The piece that it belongs to, as HLO text.
    failing_piece: bytes | None = None


@dataclass(frozen=True)
class Case:
    action: Literal["run", "replay", "check", "record", "update"]
    found: Found
    # Keywords of Options; only those that the user gave.
    options: Mapping[str, Any]
    keep_failure: bool = False
    # The one piece of the module that is to be checked.
    task: "Task | None" = None

    @property
    def module(self) -> Path:
        return Path(self.task.name) if self.task else self.found.path

    def settled(self) -> tuple[Options, list[str]]:
        """The options, with a dump's own flags, and what a report should say of them."""
        options, notes = Options(**self.options, executions=self.found.executions), list(self.found.notes)
        if self.found.flags_file:
            given = flag_strings(options.xla_flags)
            inherited, said = inherited_flags.of_dump(self.found.flags_file, options.platform, given)
            options, notes = replace(options, xla_flags=inherited | given), notes + said
        return options, notes

    def _checked(self, listener: Listener) -> Report:
        options, notes = self.settled()
        report = run_check(self.module, options, self.action == "replay", listener)
        report.notes.extend(notes)
        return report

    def run(self, listener: Listener | None = None) -> Result:
        if self.found.problem:
            return self.failed("", self.found.problem)
        if self.task:
            report, failure = self.task.run(self.settled()[0], self.keep_failure)
            return Result(report, failure.record, failure.module) if failure else Result(report)
        failing = io.BytesIO()

        def watch(number: int, count: int, outcome: Outcome) -> None:
            if self.keep_failure and outcome.verdict == Verdict.MISMATCH and not failing.tell():
                formats.write(failing, Path("failure.pb"), [outcome.as_iteration()])
            if listener:
                listener(number, count, outcome)

        if self.action in ("run", "replay"):
            report = self._checked(watch)
        else:
            from xla_runner.suites import goldens

            report = getattr(goldens, self.action)(self.module, self.options, watch)
        return Result(report, failing.getvalue() if failing.tell() and report.verdict == Verdict.MISMATCH else None)

    def failed(self, status: str, reason: str) -> Result:
        platform = self.options.get("platform", Options.platform)
        return Result(
            Report(
                module=printable(self.module),
                verdict=Verdict.ERROR,
                platform=platform,
                status=status,
                reason=printable(f"{self.module}: {reason}"),
            )
        )

    def needed_files(self) -> list[Path]:
        from xla_runner.suites.goldens import Golden

        named = [self.module, Path(re.sub(r"#\d+$", "", str(self.module))), *self._option_paths()]
        named += filter(None, (*(() if self.task else self.found.executions), self.found.flags_file))
        if self.action == "check":
            named += [Golden(self.module).record, Golden(self.module).manifest]
        return [path for path in dict.fromkeys(named) if path.is_file()]

    def _option_paths(self) -> list[Path]:
        settings = [each[1:] for each in self.options.get("arguments", {}).values() if each.startswith("@")]
        plugins = [each for each in self.options.get("plugins", ()) if each.endswith(".py")]
        return [Path(each) for each in (*filter(None, map(self.options.get, _FILE_OPTIONS)), *settings, *plugins)]

    def moved(self, places: Mapping[Path, Path]) -> "Case":
        """The same case, with each file's folder replaced as `places` says."""

        def move(path: Path | str) -> Path:
            return places.get(Path(path).parent, Path(path).parent) / Path(path).name

        options = dict(self.options)
        options |= {name: move(options[name]) for name in _FILE_OPTIONS if name in options}
        options["arguments"] = {
            name: f"@{move(each[1:])}" if each.startswith("@") else each
            for name, each in options.get("arguments", {}).items()
        }
        options["plugins"] = [str(move(each)) if each.endswith(".py") else each for each in options.get("plugins", ())]
        flags_file = self.found.flags_file and move(self.found.flags_file)
        executions = tuple(map(move, self.found.executions))
        found = replace(self.found, path=move(self.found.path), executions=executions, flags_file=flags_file)
        return replace(self, found=found, options=options)


def chosen(modules: Sequence[Found], patterns: Sequence[str], shard: tuple[int, int] | None) -> list[Found]:
    """Those whose paths match any pattern, and of those every Nth from the Ith on."""

    def matches(path: Path, pattern: str) -> bool:
        if not re.search(r"[*?\[]", pattern):
            return pattern in str(path)
        return any(fnmatch.fnmatchcase(each, pattern) for each in (str(path), path.name, path.stem)) or path.match(
            pattern
        )

    if patterns:
        modules = [each for each in modules if any(matches(each.path, pattern) for pattern in patterns)]
        if not modules:
            raise InputError(f"no module matches {' or '.join(patterns)}, so nothing would be checked")
    return list(modules[shard[0] - 1 :: shard[1]] if shard else modules)


def _plain_name(module: Path) -> str:
    return re.sub(r"[^\w.-]+", "_", module.stem).lstrip(".")[:100]


def is_saved_failure(path: Path, modules: Iterable[Path]) -> bool:
    found = re.fullmatch(r"(.*)-[0-9a-f]{8}\.pb", path.name)
    return found is not None and found[1] in map(_plain_name, modules)


def save_failure(folder: Path, module: Path, result: Result, inputs: Sequence[Path]) -> list[Path]:
    """Under a name that only the module's own path decides, and that cannot lead out of `folder`."""
    name = _plain_name(Path(f"{module.name}.piece") if result.failing_piece else module)
    stem = f"{name}-{hashlib.sha256(os.fsencode(module)).hexdigest()[:8]}"
    parts = ((".hlo", Kind.MODULE, result.failing_piece), (".pb", Kind.RECORD, result.failing_record))
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for suffix, kind, content in parts:
        if content:
            paths.append(path := folder / f"{stem}{suffix}")
            overwriting.guard(path, kind, inputs)
            with files.replacing(path) as file:
                file.write(content)
    return paths
