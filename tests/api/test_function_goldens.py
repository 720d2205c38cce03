"""The goldens of `xla_check`, and what pytest collects."""

from pathlib import Path

import jax
import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD, write_files, write_record
from xla_runner.suites import goldens
from xla_runner.suites.function_goldens import FunctionGolden

pytestmark = pytest.mark.usefixtures("here")
pytest_plugins = ["pytester"]
X = np.sin(np.arange(1, 9, dtype=np.float32))


def golden(function, *arguments, **options):
    return FunctionGolden(Path("g.mlir"), function, arguments, {"platform": "interpreter", **options})


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_a_golden_survives_a_last_bit_but_no_real_change():
    assert golden(lambda x, n: x * 3 + n, X, 1).update().status == "recorded"
    stored, nudged = contents(), np.nextafter(X, np.float32(2))
    assert str(Path(__file__).parent).encode() not in stored["g.mlir"]
    assert golden(lambda x, n: x * 3 + n, nudged, 1).check().verdict == "match"
    assert golden(lambda x, n: x * 3 + n, nudged, 1).update().verdict == "match" and contents() == stored
    assert golden(lambda x, n: x * 4 + n, nudged, 1).check().verdict == "mismatch"
    for arguments in ((X * 1.001, 1), (X, 2), (X[:4], 1)):
        assert golden(lambda x, n: x * 3 + n, *arguments).check().status == "changed arguments"
    assert golden(lambda x, n: x * 4 + n, X, 1).update().status == "updated"
    assert goldens.check(Path("g.mlir"), {"platform": "interpreter"}).verdict == "match"


def test_a_golden_holds_generated_arguments_and_the_results_of_callbacks():
    def program(x, y):
        return jax.pure_callback(np.cos, x, x) * y

    shape = jax.ShapeDtypeStruct(X.shape, X.dtype)
    assert golden(program, X, shape, iterations=2).update().iterations == 2
    assert golden(program, X, shape, iterations=2).check().iterations == 2
    assert goldens.check(Path("g.mlir"), {}).verdict == "match"


def test_a_golden_of_the_first_release_holds():
    """It stored unused arrays too, and none of Python's numbers."""
    write_record("g.pb", ([X[:2], X], X * 2, X * 2))
    assert golden(lambda unused, x, n: x * n, X[:2], X, 2.0).check().verdict == "match"
    assert golden(lambda unused, x, n: x * n, X[:2], X, 3.0).check().verdict == "mismatch"


@pytest.mark.parametrize("there", [{"g_pb": "notes"}, {"g_mlir": "notes"}, {"g_mlir": ADD}, {"g_hlo": ADD}])
def test_an_update_replaces_only_its_own_files(there):
    write_files(**there)
    before = contents()
    report = golden(lambda x: -x, X).update()
    assert "choose another name" in report.reason and contents() == before


def test_pytest_fails_a_record_that_has_lost_its_module(pytester):
    folder = pytester.mkdir("stored")
    for name in ("whole", "lost", "bare"):
        (folder / f"{name}.hlo").write_text(ADD)
        goldens.record(folder / f"{name}.hlo", {"platform": "interpreter"})
    for name in ("lost.hlo", "bare.hlo", "bare.golden.toml"):
        (folder / name).unlink()
    xla_runner.check(ADD, record=pytester.path / "only-a-record.pb", platform="interpreter")
    result = pytester.runpytest("-p", "xla_runner.suites.pytest_plugin", "--xla-platform=interpreter")
    result.assert_outcomes(passed=1, failed=2)
    assert result.stdout.str().count("its module is gone") >= 2
