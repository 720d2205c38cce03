"""Golden folders: each module NAME.hlo has its record NAME.pb, and may have NAME.golden.toml."""

import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from xla_runner import files
from xla_runner.checking import inputs, origins, overwriting
from xla_runner.checking.check import run_check
from xla_runner.checking.loop import Listener
from xla_runner.checking.options import Options
from xla_runner.checking.outcome import Outcome
from xla_runner.checking.overwriting import Kind
from xla_runner.errors import InputError, RunnerError, printable
from xla_runner.hlo import finding, loading
from xla_runner.hlo.fingerprint import fingerprint, has_fingerprint
from xla_runner.hlo.module import Module
from xla_runner.literals import formats, shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration
from xla_runner.platforms import registry
from xla_runner.platforms.base import flag_strings
from xla_runner.proto.report_pb2 import Report
from xla_runner.suites import cases, manifest
from xla_runner.suites.manifest import Manifest
from xla_runner.verdicts import judging
from xla_runner.verdicts.comparison import Bounds
from xla_runner.verdicts.verdict import Verdict

_MANIFEST_SUFFIX = ".golden.toml"
# The options that a manifest keeps under the same name. Its `recorded_on` is the platform that was checked.
_KEPT = [
    each.name for each in fields(Manifest) if each.name in {option.name for option in fields(Options)} - {"recorded_on"}
]


@dataclass(frozen=True)
class Golden:
    module: Path

    @property
    def _stem(self) -> str:
        name = self.module.name.removesuffix(".gz")
        suffix = next((each for each in finding.MODULE_SUFFIXES if name.endswith(each)), Path(name).suffix)
        return name.removesuffix(suffix)

    @property
    def record(self) -> Path:
        return self.module.with_name(f"{self._stem}.pb")

    @property
    def manifest(self) -> Path:
        return self.module.with_name(self._stem + _MANIFEST_SUFFIX)


def modules_in(folder: Path) -> list[Path]:
    """Every module under `folder`, and one that does not exist for each golden that has lost its own."""
    if finding.is_module_file(folder) and not folder.is_dir():
        return [folder]
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    entries = [path for path in files.walk(folder) if not path.name.startswith(".")]
    by_record: dict[Path, Path] = {}
    for module in filter(finding.is_module_file, entries):
        if by_record.setdefault(Golden(module).record, module) != module:
            raise InputError(f"{by_record[Golden(module).record]} and {module} would share one record; rename one")
    for path in entries:
        if not path.exists() and not path.suffix:
            raise InputError(f"{path}: it is a symbolic link that leads nowhere, so goldens may be missing")
        is_known = finding.is_module_file(path) or path in by_record or cases.is_saved_failure(path, by_record.values())
        if not is_known and (orphan := orphaned(path)):
            by_record.setdefault(orphan.record, orphan.module)
    if not by_record:
        raise InputError(f"{folder}: empty folder: it holds no module, so nothing would be checked")
    return sorted(by_record.values())


def orphaned(path: Path) -> Golden | None:
    """The golden that a manifest or a record belongs to, on the assumption that its module is gone."""
    if path.name.endswith(_MANIFEST_SUFFIX):
        return Golden(path.with_name(path.name.removesuffix(_MANIFEST_SUFFIX) + ".hlo"))
    if path.suffix == ".pb" and (not path.exists() or _is_a_record(path)):
        return Golden(path.with_suffix(".hlo"))
    return None


def _is_a_record(path: Path) -> bool:
    try:
        return not loading.holds_module(path) and not LiteralFile(path).is_plain
    except InputError:
        return False


def _sha256(path: Path) -> str:
    return hashlib.sha256(files.read(path)).hexdigest()


def _options(stored: Manifest, given: Mapping[str, Any]) -> Options:
    """The golden's own settings, under those that were given now."""
    kept = {name: getattr(stored, name) for name in _KEPT if getattr(stored, name) is not None}
    if "abs_error_bound" in given or "rel_error_bound" in given:
        kept |= {"abs_error_bound": None, "rel_error_bound": None}
    takes_flags = registry.capabilities(given.get("platform", Options.platform)).takes_flags
    flags = {**(stored.xla_flags if takes_flags else {}), **given.get("xla_flags", {})}
    return Options(**{**kept, **given, "xla_flags": flags})


def _attempt(golden: Golden, given: Mapping[str, Any], action: Callable[[Manifest | None], Report]) -> Report:
    started = time.perf_counter()
    try:
        if golden.module.exists():
            report = action(manifest.read(golden.manifest))
        else:
            left = golden.manifest if golden.manifest.exists() else golden.record
            reason = printable(f"{left}: its module is gone")
            report = Report(verdict=Verdict.ERROR, status="missing module", reason=reason)
    except RunnerError as error:
        report = Report(verdict=Verdict.ERROR, reason=str(error))
    report.module, report.platform = printable(golden.module), given.get("platform", Options.platform)
    report.seconds = round(time.perf_counter() - started, 4)
    return report


def _has_changed(golden: Golden, module: Module, stored: Manifest) -> bool:
    # The same bytes are the same module, even if another jaxlib converts them differently.
    return (
        stored.fingerprint is not None
        and stored.module_sha256 != _sha256(golden.module)
        and not has_fingerprint(module, stored.fingerprint)
    )


def check(path: Path, given: Mapping[str, Any], listener: Listener | None = None) -> Report:
    golden = Golden(path)

    def replay(found: Manifest | None) -> Report:
        stored = found or Manifest()
        if not golden.record.exists():
            reason = f"{path}: there is no {golden.record.name}; make it with `xla-runner golden record`"
            return Report(verdict=Verdict.ERROR, status="missing golden", reason=printable(reason))
        options = replace(_options(stored, given), inputs=golden.record, iterations=None, edge_cases=None, seed=0)
        module = loading.load(path, options.reading)
        if _has_changed(golden, module, stored):
            reason = "it no longer computes what was recorded; if that is meant, run `xla-runner golden update`"
            return Report(verdict=Verdict.MISMATCH, status="changed module", reason=reason)
        held = len(LiteralFile(golden.record))
        if not options.recorded_on and (hardware := origins.hardware_of(stored.recorded_on or "")):
            options = replace(options, recorded_on=origins.name_of(hardware))
        if held < (stored.iterations or 0):
            reason = printable(
                f"{golden.record.name} holds {held} of the {stored.iterations} iterations that were recorded"
            )
            return Report(verdict=Verdict.MISMATCH, status="changed answer", reason=reason)
        report = run_check(module, options, replaying=True, listener=listener)
        if not Verdict(report.verdict).agrees and stored.record_sha256 not in (None, _sha256(golden.record)):
            report.status = "changed answer"
            report.reason = report.reason or printable(f"{golden.record.name} is not the file that was recorded")
        elif stored.expected_failure and options.platform != "interpreter":
            _expect_failure(report, stored.expected_failure)
        elif report.verdict == Verdict.MISMATCH:
            report.status = Verdict.MISMATCH
        return report

    return _attempt(golden, given, replay)


def _expect_failure(report: Report, reason: str) -> None:
    if Verdict(report.verdict).agrees:
        report.verdict, report.status = Verdict.MISMATCH, "unexpected pass"
        report.reason = f"it passes, but is expected to fail ({reason}); remove expected_failure from its manifest"
    elif report.verdict == Verdict.MISMATCH or report.status in ("crash", "hang"):
        report.verdict, report.status, report.reason, report.reproduce = Verdict.RAN, "expected failure", reason, ""


def record(path: Path, given: Mapping[str, Any], listener: Listener | None = None) -> Report:
    """Store a golden for a module that has none."""
    golden = Golden(path)

    def store(found: Manifest | None) -> Report:
        if golden.record.exists():
            return Report(
                verdict=Verdict.RAN, status="kept", reason="it has a golden; `xla-runner golden update` replaces it"
            )
        return _store(golden, found or Manifest(), given, None, listener)

    return _attempt(golden, given, store)


def update(path: Path, given: Mapping[str, Any], listener: Listener | None = None) -> Report:
    """Store a golden again where it no longer holds, on the same arguments if they still fit."""
    golden = Golden(path)

    def store(found: Manifest | None) -> Report:
        stored = found or Manifest()
        if not golden.record.exists():
            return _store(golden, stored, given, None, listener)
        # A damaged record is replaced, but not another kind of file that happens to have its name.
        if not found and overwriting.kind_of(golden.record) is not Kind.OTHER:
            overwriting.guard(golden.record, Kind.RECORD)
        if found and not given.keys() & {*_KEPT, "arguments", "inputs", "expected_failure"}:
            before = check(path, {name: value for name, value in given.items() if not name.startswith("reference")})
            if Verdict(before.verdict).agrees or before.status == "expected failure":
                return Report(
                    verdict=before.verdict, status="unchanged", iterations=before.iterations, reference="record"
                )
        try:
            old = LiteralFile(golden.record)
            _ = old[0]
        except InputError:
            return _store(golden, stored, given, None, listener)
        return _store(golden, stored, given, old, listener)

    return _attempt(golden, given, store)


class _RejectedError(Exception):
    """Leaves the record's file as it was."""


def _store(
    golden: Golden, stored: Manifest, given: Mapping[str, Any], old: LiteralFile | None, listener: Listener | None
) -> Report:
    expected_failure = given.get("expected_failure") or stored.expected_failure
    options = _options(stored, {name: value for name, value in given.items() if name != "expected_failure"})
    if options.reference_platform == "none":
        raise InputError("a golden needs a reference platform to vouch for its answer")
    module = loading.load(golden.module, options.reading)
    changes = ["the module changed"] if old and _has_changed(golden, module, stored) else []
    regenerate = given.keys() & {"seed", "iterations", "edge_cases", "inputs"}
    run = options
    if old and not regenerate and len(old) >= (stored.iterations or 0) and _still_fits(old, module):
        run = replace(options, inputs=old.path, iterations=None, edge_cases=None)
    elif old:
        changes.append("the arguments are new")
        old = None
    if expected_failure:
        # The platform's answer is known to be wrong, or never comes, so the reference gives it alone.
        run = replace(run, platform=options.reference_platform, xla_flags=options.reference_xla_flags)
    try:
        with formats.recording(golden.record) as keep:

            def add(number: int, count: int, outcome: Outcome) -> None:
                iteration = outcome.as_iteration()
                keep(replace(iteration, result=None) if expected_failure else iteration)
                changes.extend(_differences(old[number], iteration, number) if old else ())
                if listener:
                    listener(number, count, outcome)

            report = run_check(module, run, listener=add)
            if not Verdict(report.verdict).agrees:
                raise _RejectedError
    except _RejectedError:
        report.status = "rejected"
        return report
    write_manifest(golden, module, options, report.iterations, expected_failure)
    report.status = "updated" if old or changes else "recorded"
    report.notes.extend(changes[:10] or (["the answers are the same"] if old else []))
    return report


def write_manifest(
    golden: Golden, module: Module, options: Options, iterations: int, expected_failure: str | None = None
) -> None:
    """Once the module's and the record's files are there."""
    kept = {name: getattr(options, name) for name in _KEPT}
    kept |= {
        "xla_flags": flag_strings(options.xla_flags),
        "edge_cases": options.edge_cases,
        "iterations": iterations,
    }
    manifest.write(
        golden.manifest,
        Manifest(
            **kept,
            fingerprint=fingerprint(module),
            module_sha256=_sha256(golden.module),
            record_sha256=_sha256(golden.record),
            recorded_on=options.platform,
            expected_failure=expected_failure,
            versions={name: version(name) for name in ("xla-runner", "jaxlib", "numpy")},
        ),
    )


def _still_fits(old: LiteralFile, module: Module) -> bool:
    try:
        inputs.arguments_from(old[0], module)
    except InputError:
        return False
    return True


def _differences(old: Iteration, new: Iteration, number: int) -> list[str]:
    if old.answer is None or new.answer is None or shapes.identical(old.answer.value, new.answer.value):
        return []
    return [
        f"iteration {number}, output {list(each.index) or ''}{each.shape}: "
        + (
            each.reason
            or f"{each.mismatches:,} of {each.elements:,} elements changed, by up to {each.max_abs_error:.3g}"
        )
        for each in judging.by_bounds([new.answer.value], [old.answer.value], Bounds(0, 0))
        if each.verdict == Verdict.MISMATCH
    ]
