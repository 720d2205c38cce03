"""What holds for all library calls: late loading, scratch memory, and the manual."""

import re
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import ROOT, array, command, hlo, reports, write_record
from tests.libraries.calls import WORKSPACE, module
from xla_runner.interpreter import libraries
from xla_runner.interpreter.ops import custom_calls

KEYS = array([3, 1, 2], "s32")
SORT = module("xla.gpu.ext.cub_sort_keys", [KEYS], ["s32[3]", WORKSPACE], "batch_size = 1 : i64")


def replayed(folder, text, result, *flags):
    (folder / "m.hlo").write_text(text)
    write_record(folder / "m.pb", ([KEYS], result))
    return reports(command("replay", "m.hlo", "m.pb", "--platform=interpreter", "--json", *flags, cwd=folder))[0]


@pytest.mark.parametrize("flags", [[], ["--abs-error-bound=0"]])
def test_scratch_memory_is_not_compared(tmp_path, flags):
    report = replayed(tmp_path, SORT, (np.sort(KEYS), np.full(16, 7, np.uint8)), *flags)
    assert (report["verdict"], len(report["outputs"])) == ("match", 1)
    assert any("scratch memory: output {1}" in note for note in report["notes"])


def test_a_result_of_nothing_but_scratch_is_not_a_pass(tmp_path):
    text = SORT.removesuffix("}\n") + f"only = {WORKSPACE} get-tuple-element(call), index=1\n}}"
    assert replayed(tmp_path, text, np.zeros(16, np.uint8))["verdict"] == "inconclusive"


def test_libraries_load_when_needed_and_leave_a_users_function_in_place():
    script = f"""
import sys, numpy, xla_runner
xla_runner.register_custom_call("Qr")(lambda call: numpy.float32(7))
own = xla_runner.compile({hlo('x = f32[] custom-call(), custom_call_target="Qr"')!r}, "interpreter")
assert own.run() == 7 and "xla_runner.interpreter.libraries.cublas" not in sys.modules
assert xla_runner.compile({SORT!r}, "interpreter").run(numpy.int32([3, 1, 2]))[0].tolist() == [1, 2, 3]
assert xla_runner.compile(own.module, "interpreter").run() == 7
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_manual_lists_every_library_call():
    libraries.load()
    text = (ROOT / "docs/libraries.md").read_text()
    ours = [name for name, rule in custom_calls.TARGETS.items() if rule.__module__.startswith(libraries.__name__)]
    assert "cusolver_potrf_ffi" in ours
    assert [name for name in ours if "`" + re.sub(r"lapack_.(\w+)_ffi", r"\1", name) + "`" not in text] == []
