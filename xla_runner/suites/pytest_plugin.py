"""The pytest plugin. It loads only when asked for: `pytest -p xla_runner.suites.pytest_plugin`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from xla_runner.api import functions
from xla_runner.hlo import finding
from xla_runner.proto.report_pb2 import Report
from xla_runner.reports import display
from xla_runner.suites import cases, goldens
from xla_runner.suites.function_goldens import FunctionGolden
from xla_runner.suites.goldens import Golden
from xla_runner.verdicts.verdict import Verdict


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("xla-runner")
    group.addoption("--xla-platform", default="cpu", help="the platform that goldens and xla_check run on")
    group.addoption("--xla-update", action="store_true", help="record goldens that are missing or no longer hold")


def _require_pass(report: Report) -> Report:
    if report.status == "expected failure":
        pytest.xfail(report.reason)
    if not Verdict(report.verdict).passes:
        pytest.fail(display.as_text(report), pytrace=False)
    return report


class GoldenItem(pytest.Item):
    def runtest(self) -> None:
        orphan = None if finding.is_module_file(self.path) else goldens.orphaned(self.path)
        action = goldens.update if self.config.getoption("xla_update") else goldens.check
        _require_pass(
            action(orphan.module if orphan else self.path, {"platform": self.config.getoption("xla_platform")})
        )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"golden {self.path.name}"


class GoldenFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield GoldenItem.from_parent(self, name="golden")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_golden = _is_a_golden(file_path) if finding.is_module_file(file_path) else _has_lost_its_module(file_path)
    return GoldenFile.from_parent(parent, path=file_path) if is_golden else None


def _holds_goldens(folder: Path) -> bool:
    return "golden" in folder.name or any(folder.glob("*.golden.toml"))


def _is_a_golden(module: Path) -> bool:
    return Golden(module).record.exists() or _holds_goldens(module.parent)


def _has_lost_its_module(path: Path) -> bool:
    """True of one file of such a golden: its manifest, or else its record."""
    if path.suffix not in (".toml", ".pb") or not _holds_goldens(path.parent):
        return False
    modules = list(filter(finding.is_module_file, path.parent.iterdir()))
    claimed = {each for golden in map(Golden, modules) for each in (golden.record, golden.manifest)}
    if path in claimed or cases.is_saved_failure(path, modules) or not (orphan := goldens.orphaned(path)):
        return False
    return path == orphan.manifest or not orphan.manifest.exists()


@pytest.fixture
def xla_check(request: pytest.FixtureRequest) -> Callable[..., Report]:
    """`xla_check(function, *arguments, golden=None, **options)` fails the test unless the function checks out.

    With `golden`, a path without suffix beside the test file, it is held to the answer stored there.
    """
    config = request.config

    def check_function(function: Any, *values: Any, golden: str | Path | None = None, **options: Any) -> Report:
        options = {"platform": config.getoption("xla_platform"), **options}
        if golden is None:
            return _require_pass(functions.check(function, values, options))
        stored = FunctionGolden(request.path.parent / f"{golden}.mlir", function, values, options)
        return _require_pass(stored.update() if config.getoption("xla_update") else stored.check())

    return check_function
