import importlib.util
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import xla_runner
from tests.helpers import (
    ADD,
    ENDLESS,
    SCRIPTS,
    array,
    assert_passes,
    assert_same,
    command,
    evaluate,
    hlo,
    reports,
    write_files,
)
from xla_runner.errors import CrashError, InputError, RunnerError, TimeLimitError
from xla_runner.hlo import loading
from xla_runner.platforms import protocol
from xla_runner.proto.runner_pb2 import ArgumentsProto
from xla_runner.worker import client

both = pytest.mark.parametrize("platform", ["cpu", "interpreter"])
X = array([1, 2, 3, 4], "f32")
NESTED = hlo(
    """t = token[] parameter(0) p = (f32[<=4], (s32[])) parameter(1)
    x = f32[<=4] get-tuple-element(p), index=0 inner = (s32[]) get-tuple-element(p), index=1
    y = f32[<=4] negate(x) r = ((s32[]), token[], f32[<=4]) tuple(inner, t, y)"""
)


@both
def test_compile_takes_a_path_text_or_a_proto(platform, tmp_path):
    (tmp_path / "add.hlo").write_text(ADD)
    for source in (tmp_path / "add.hlo", ADD, loading.load(ADD).proto):
        function = xla_runner.compile(source, platform=platform)
        assert (function.placeholder_count, function.device) == (2, f"{platform}:0")
        assert_same(function.run(X, X), X + X)


@both
def test_tuples_tokens_and_dynamic_arrays(platform):
    assert_same(evaluate(NESTED, None, (X[:2], (7,)), platform=platform), ((array(7, "s32"),), None, -X[:2]))


@both
@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ([X], "takes 2 arguments"),
        ([X, X[:3]], r"argument 1: expected f32\[4\], but got f32\[3\]"),
        ([X.view("i4"), X], r"got s32\[4\]"),
        ([X, "x"], "argument 1"),
    ],
)
def test_arguments_are_checked(platform, arguments, problem):
    with pytest.raises(InputError, match=problem):
        evaluate(ADD, *arguments, platform=platform)


@both
def test_arguments_and_constants_are_never_written_to(platform):
    function = xla_runner.compile(
        hlo(
            """x = f32[65536] parameter(0) k = f32[1] constant({9}) zero = s32[] constant(0)
            y = f32[65536] dynamic-update-slice(x, k, zero) r = (f32[65536], f32[65536], f32[1]) tuple(y, x, k)""",
            header="input_output_alias={ {0}: (0, {}, must-alias) }",
        ),
        platform,
    )
    x = np.ones(65536, np.float32)
    for _ in range(2):
        results = function.run(x)
        assert (results[0][0], results[1][0], results[2][0], x.sum()) == (9, 1, 9, 65536)
        for each in results:
            each[...] = 0


@both
@pytest.mark.parametrize("signature", ["plain", "tupled"])
def test_an_optimised_module_keeps_its_layouts(platform, signature):
    source = {
        "plain": "x = s32[2,3]{0,1} parameter(0)",
        "tupled": "p = (s32[2,3]{0,1}) parameter(0) x = s32[2,3]{0,1} get-tuple-element(p), index=0",
    }
    module = hlo(
        f"{source[signature]} y = s32[3,2]{{1,0}} bitcast(x) c = s32[3,2]{{0,1}} copy(y) r = (s32[3,2]{{0,1}}) tuple(c)",
        header="is_scheduled=true",
    )
    x = array([[1, 2, 3], [4, 5, 6]], "s32")
    assert_same(evaluate(module, x if signature == "plain" else (x,), platform=platform), (x.T,))


@both
def test_an_endless_loop_ends_at_the_timeout_with_its_name(platform):
    with pytest.raises(TimeLimitError, match="spin"):
        evaluate(ENDLESS, 3, platform=platform, timeout=0.3)
    assert_same(evaluate(ADD, X, X, platform=platform), X + X)


def test_a_killed_worker_is_a_crash_and_is_replaced():
    function, endless = xla_runner.compile(ADD), xla_runner.compile(ENDLESS)
    pending = endless.executable.start([[array(3, "s32")]])
    client.worker()._child.kill()
    with pytest.raises(CrashError, match=r"crashed while running the module \(SIGKILL\)"):
        pending()
    assert_same(function.run(X, X), X + X)


def test_flags_reach_xla_on_either_side():
    module = hlo("x = bf16[99] parameter(0) s = bf16[99] multiply(x, x) r = f32[99] convert(s)")
    options = {"reference_platform": "cpu", "abs_error_bound": 0, "xla_flags": {"xla_allow_excess_precision": True}}
    assert (
        xla_runner.check(module, **options, reference_xla_flags={"xla_allow_excess_precision": True}).verdict == "match"
    )
    assert (
        xla_runner.check(module, **options, reference_xla_flags={"xla_allow_excess_precision": False}).verdict
        == "mismatch"
    )
    assert "xla_nonsense" in xla_runner.check(ADD, xla_flags={"xla_nonsense": 1}).reason


@pytest.mark.parametrize(
    "platform", ["nowhere", "tpu", "cpu@/no/python", "pjrt:/no/plugin.so", "exec:no-such-program", "cpu:1"]
)
def test_a_missing_platform_is_an_error_on_either_side(platform):
    assert xla_runner.check(ADD, platform=platform).verdict == "error"
    assert xla_runner.check(ADD, reference_platform=platform).verdict == "error"


def test_another_python_hosts_xla():
    assert_passes(ADD, platform=f"cpu@{SCRIPTS / 'python'}")


@pytest.mark.parametrize(
    ("runtime", "problem"),
    [("raise ImportError('gone')", "has no usable jaxlib: gone"), ("", "jaxlib 99 is not supported")],
)
def test_a_jaxlib_whose_api_has_moved_gives_one_message(here, runtime, problem):
    Path("jaxlib").mkdir()
    write_files(**{"jaxlib/__init___py": "", "jaxlib/version_py": "__version__ = '99'", "jaxlib/_jax_py": runtime})
    Path("python").write_text(f'#!/bin/sh\nPYTHONPATH={here} exec {sys.executable} "$@"')
    Path("python").chmod(0o755)
    assert problem in xla_runner.check(ADD, platform="cpu@./python").reason


def test_the_product_never_imports_jax():
    script = f"import sys, xla_runner; xla_runner.check({ADD!r}); print('jax' in sys.modules, 'jaxlib' in sys.modules)"
    assert command("-c", script, program="python").stdout == "False False\n"


@pytest.mark.skipif(not importlib.util.find_spec("iree"), reason="the iree extra is not installed")
@pytest.mark.parametrize("element", ["f32", "bf16", "u8", "f64"])
def test_iree(element):
    assert_passes(ADD.replace("f32", element), platform="iree")


def test_platforms_lists_what_works_and_how_to_get_the_rest(faulty):
    listed = {each["platform"]: each for each in reports(command("platforms", "--json"))}
    assert all(listed[name]["available"] for name in ("cpu", "interpreter", "faulty"))
    assert not listed["tpu"]["available"] and "pip install" in listed["tpu"]["detail"]


def test_exec_returns_inout_tensors_after_the_results(here):
    write_files(
        m_hlo=hlo(
            "n = s32[] parameter(0) x = u8[2] parameter(1) y = u8[2] parameter(2) s = u8[2] add(x, y) r = (s32[], u8[2]) tuple(n, s)",
            header="input_output_alias={ {1}: (2, {}) }",
        ),
        in_pbtxt=r"""arguments { scalar { i32: 7 } }
        arguments { tensor { dtype: U8 sizes: 2 inout: true contents: "\1\2" } }
        arguments { tensor { dtype: U8 sizes: 2 inout: true contents: "\3\4" } }""",
    )
    Path("in.pb").write_bytes(text_format.Parse(Path("in.pbtxt").read_text(), ArgumentsProto()).SerializeToString())
    for suffix in ("pbtxt", "pb"):
        assert (
            command(
                "exec", "--module=m.hlo", "--function=main", f"--arguments=in.{suffix}", f"--results=out.{suffix}"
            ).returncode
            == 0
        )
        assert [each.tolist() for each, _ in protocol.read(Path(f"out.{suffix}"))] == [7, [4, 6], [1, 2], [4, 6]]


def test_any_program_that_speaks_the_protocol_is_a_platform():
    assert_passes(NESTED, platform=f"exec:{SCRIPTS / 'xla-runner'} exec")


@pytest.mark.parametrize(
    ("script", "error", "problem"),
    [
        ("kill -SEGV $$", CrashError, r"crashed \(SIGSEGV\)"),
        ("echo no such op >&2; exit 3", RunnerError, "status 3: no such op"),
        ("sleep 60", TimeLimitError, "still running"),
        ("true", RunnerError, "wrote no results"),
        ('echo rubbish > "${4#*=}"', RunnerError, "malformed"),
        ('cp "${3#*=}" "${4#*=}"', RunnerError, "malformed: it holds 2 values"),
    ],
)
def test_a_failing_program_is_an_error_that_says_so(script, error, problem):
    with pytest.raises(error, match=problem):
        evaluate(ADD, X, X, platform=f"exec:sh -c {shlex.quote(script)} runner", timeout=1)


def test_a_request_behind_another_s_hang_is_made_again():
    function, endless = xla_runner.compile(ADD), xla_runner.compile(ENDLESS, timeout=0.3)
    hanging = endless.executable.start([[array(3, "s32")]])
    innocent = function.executable.start([[X, X]])
    assert_same(innocent()[0], X + X)
    with pytest.raises(TimeLimitError):
        hanging()


def test_threads_that_share_an_executable_fail_alone():
    function = xla_runner.compile(
        """HloModule m
        test { n = s32[] parameter(0) zero = s32[] constant(0) c = pred[] compare(n, zero), direction=LT }
        step { n = s32[] parameter(0) zero = s32[] constant(0) r = s32[] minimum(n, zero) }
        ENTRY main { n = s32[] parameter(0) w = s32[] while(n), condition=test, body=step }""",
        timeout=1,
    )
    with ThreadPoolExecutor(3) as pool:
        hanging, *innocent = (pool.submit(function.run, number) for number in (-1, *range(20)))
    assert [each.result() for each in innocent] == list(range(20))
    assert isinstance(hanging.exception(), TimeLimitError)
