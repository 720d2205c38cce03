"""`xla-runner watch` around real scripts."""

import os
import sys
from pathlib import Path

import pytest

from tests.helpers import command, reports, write_files
from xla_runner.literals.formats import LiteralFile
from xla_runner.suites import goldens

pytestmark = pytest.mark.usefixtures("here")

EVERY_KIND = """
import os, sys
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import jax, numpy as np
from jax.experimental import io_callback
from jax.sharding import NamedSharding, PartitionSpec

def donating(x): return x + 1
def sharded(x): return x.sum(0)
def ahead(x): return x * 2
def calling(x): return x + io_callback(lambda _: np.float32(next(numbers)), x, x, ordered=True)
def differentiated(x): return x * x
def updating(x): total[...] += x

step, x = jax.jit(donating, donate_argnums=0), jax.device_put(np.float32(0))
for _ in range(10):
    x = step(x)
spread = NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
jax.jit(sharded)(jax.device_put(np.float32([[1, 2], [3, 4]]), spread))
compiled = jax.jit(ahead).lower(x).compile()
for value in range(5):
    compiled(np.float32(value))
numbers = iter([5, 7])
for _ in range(2):
    jax.jit(calling)(np.float32(1))
total = jax.new_ref(np.float32(3))
jax.jit(updating)(np.float32(4))
jitted = jax.jit(differentiated)
for _ in range(6):
    jax.grad(jitted)(np.float32(1))
print("the script says", x, getattr(sys, "customised", False))
"""
# The fault shows only in the second call. What the script got is wrong, whatever a new run gives.
FAST_MATH = """
import jax, numpy as np
options = {"xla_cpu_enable_fast_math": True, "xla_cpu_fast_math_honor_nans": False}
is_nan = jax.jit(lambda x: x != x, compiler_options=options)
for value in (1, np.nan):
    is_nan(np.float32([value, 2]))
jax.jit(lambda big: big + 1)(np.zeros(1000, np.float32))
"""


def answers(name):
    [record] = Path("kept").glob(f"{name}-*.pb")
    return [each.result.value for each in LiteralFile(record)]


def test_every_kind_of_execution_is_checked_counted_and_kept():
    write_files(script_py=EVERY_KIND, sitecustomize_py="import sys; sys.customised = True")
    words = "--executions=2", "--keep=kept", "--", sys.executable, "script.py"
    finished = command("watch", *words, env={**os.environ, "PYTHONPATH": os.getcwd()})
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert finished.stdout.startswith("the script says 10.0 True\n")
    rows = {words[1]: words[2:] for words in map(str.split, finished.stdout.splitlines()) if words[0] == "match"}
    counts = {name: rows[name] for name in ("donating", "sharded", "ahead", "updating")}
    assert counts == {
        "donating": ["1", "2", "8"],
        "sharded": ["1", "1", "0"],
        "ahead": ["1", "2", "3"],
        "updating": ["1", "1", "0"],
    }
    # Its forward and its backward pass.
    assert rows["differentiated"] == ["2", "4", "8"]
    assert (answers("donating"), answers("ahead"), answers("updating")) == ([1, 2], [0, 2], [7])
    assert answers("sharded")[0].tolist() == [4, 6]
    assert [each[1] for each in answers("calling")] == [6, 8]
    assert {goldens.check(path, {}).verdict for path in goldens.modules_in(Path("kept"))} == {"match"}


def test_a_wrong_result_is_found_and_its_line_named():
    write_files(script_py=FAST_MATH)
    finished = command("watch", "--keep=kept", "--", sys.executable, "script.py")
    assert finished.returncode == 1 and "script.py:4" in finished.stdout
    assert sorted(goldens.check(path, {}).verdict for path in goldens.modules_in(Path("kept"))) == ["match", "mismatch"]


def test_the_script_s_own_result_counts_and_what_found_no_room_is_no_pass():
    write_files(script_py=FAST_MATH)
    words = "--platform=interpreter", "--max-disk=0.008", "--keep=kept", "--json", "--", sys.executable, "script.py"
    wrong, too_big = reports(command("watch", *words))
    assert wrong["verdict"] == "mismatch" and "the result that execution 2 holds" in " ".join(wrong["notes"])
    assert command(*wrong["reproduce"].split()[1:]).returncode == 1
    assert too_big["verdict"] == "inconclusive" and "--max-disk" in too_big["reason"]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [(["true"], 3, "ran no JAX program"), (["sh", "-c", "exit 5"], 2, "status 5"), (["./absent"], 2, "cannot run")],
)
def test_a_script_that_fails_or_runs_nothing_is_no_pass(words, status, said):
    finished = command("watch", "--", *words)
    assert finished.returncode == status and said in finished.stdout + finished.stderr
