"""The pytest plugin. It loads only when asked for: `pytest -p xla_runner.suites.pytest_plugin`."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from xla_runner import files
from xla_runner.checking.check import check, replay
from xla_runner.errors import InputError
from xla_runner.hlo import finding
from xla_runner.literals import shapes
from xla_runner.literals.formats import LiteralFile
from xla_runner.proto.report_pb2 import Report
from xla_runner.reports import summary
from xla_runner.suites import goldens
from xla_runner.verdicts.verdict import Verdict


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("xla-runner")
    group.addoption("--xla-platform", default="cpu", help="the platform that goldens and xla_check run on")
    group.addoption("--xla-update", action="store_true", help="record goldens that are missing or no longer hold")


def _require_pass(report: Report) -> Report:
    if report.status == "expected failure":
        pytest.xfail(report.reason)
    if not Verdict(report.verdict).passes:
        pytest.fail(summary.as_text(report), pytrace=False)
    return report


def _golden(config: pytest.Config, path: Path, options: dict[str, Any]) -> Report:
    action = goldens.update if config.getoption("xla_update") else goldens.check
    return _require_pass(action(path, {"platform": config.getoption("xla_platform"), **options}))


class GoldenItem(pytest.Item):
    def runtest(self) -> None:
        _golden(self.config, self.path, {})

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"golden {self.path.name}"


class GoldenFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield GoldenItem.from_parent(self, name="golden")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Modules in a folder that is named for goldens, or that holds any."""
    if not finding.is_module_file(file_path):
        return None
    folder = file_path.parent
    has_goldens = (
        goldens.Golden(file_path).record.exists() or "golden" in folder.name or any(folder.glob("*.golden.toml"))
    )
    return GoldenFile.from_parent(parent, path=file_path) if has_goldens else None


def _lowered(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[str, list[Any]]:
    """StableHLO that takes the arrays among `arguments`, and those arrays. Anything else is a constant of it."""
    # The caller has JAX; we only use the copy that it loaded.
    jax = sys.modules.get("jax")
    if jax is None:
        raise InputError("xla_check takes a JAX function, but jax has not been imported")
    leaves, structure = jax.tree.flatten(arguments)
    positions = [at for at, leaf in enumerate(leaves) if hasattr(leaf, "dtype")]

    def flat(*arrays: Any) -> Any:
        given = dict(zip(positions, arrays, strict=True))
        return function(*jax.tree.unflatten(structure, [given.get(at, leaf) for at, leaf in enumerate(leaves)]))

    arrays = [jax.device_put(leaves[at]) for at in positions]
    text = jax.jit(flat, keep_unused=True).lower(*arrays).as_text()
    is_key = [jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key) for array in arrays]
    return text, [
        np.asarray(jax.random.key_data(array) if key else array) for array, key in zip(arrays, is_key, strict=True)
    ]


@pytest.fixture
def xla_check(request: pytest.FixtureRequest) -> Callable[..., Report]:
    """`xla_check(function, *arguments, golden=None, **options)` fails the test unless the function checks out.

    With `golden`, a path without suffix beside the test file, it is held to the answer stored there.
    """
    config = request.config

    def check_function(
        function: Callable[..., Any], *arguments: Any, golden: str | Path | None = None, **options: Any
    ) -> Report:
        text, arrays = _lowered(function, arguments)
        options = {"platform": config.getoption("xla_platform"), **options}
        if golden is None:
            return _require_pass(check(text, inputs=[arrays], **options))
        stored = goldens.Golden(request.path.parent / f"{golden}.mlir")
        if config.getoption("xla_update"):
            stored.module.parent.mkdir(parents=True, exist_ok=True)
            _require_pass(check(text, inputs=[arrays], **options))
            with files.replacing(stored.module) as file:
                file.write(text.encode())
            return _require_pass(goldens.update(stored.module, {**options, "inputs": [arrays]}))
        if not stored.record.exists():
            pytest.fail(f"missing golden: there is no {stored.record}; make it with --xla-update", pytrace=False)
        if not shapes.identical(tuple(each.value for each in LiteralFile(stored.record)[0].arguments), tuple(arrays)):
            pytest.fail(
                f"changed arguments: {stored.record} holds others; if that is meant, use --xla-update", pytrace=False
            )
        return _require_pass(replay(text, stored.record, **options))

    return check_function
