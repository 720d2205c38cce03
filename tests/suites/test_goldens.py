import os
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.helpers import ADD, FUSED, array, command, reports, unary, write_files, write_record
from xla_runner.literals.formats import LiteralFile
from xla_runner.suites import goldens

pytestmark = pytest.mark.usefixtures("here")


def golden(*words):
    finished = command("golden", *words, ".", "--json")
    return finished.returncode, {
        Path(each["module"]).stem: each["status"] or each["verdict"] for each in reports(finished)
    }


def test_each_kind_of_failure_is_named(faulty):
    assert "empty folder" in command("golden", "check", ".").stderr
    write_files(same_hlo=ADD, renamed_hlo=ADD, changed_hlo=ADD, answer_hlo=ADD, gone_hlo=ADD, backend_hlo=FUSED)
    assert golden("record") == (
        0,
        dict.fromkeys(("same", "renamed", "changed", "answer", "gone", "backend"), "recorded"),
    )
    assert golden("check")[0] == 0
    write_files(renamed_hlo=ADD.replace("sum", "total"), changed_hlo=ADD.replace("add(x, y)", "add(y, x)"), new_hlo=ADD)
    write_record("answer.pb", ([array([1] * 4, "f32")] * 2, array([3] * 4, "f32")))
    os.remove("gone.hlo")
    found = {"same": "match", "renamed": "match", "changed": "changed module", "answer": "changed answer"}
    assert golden("check", "--platform", faulty) == (
        2,
        found | {"backend": "mismatch", "new": "missing golden", "gone": "missing module"},
    )


def test_record_never_overwrites_or_stores_a_rejected_answer(faulty):
    write_files(good_hlo=ADD, bad_hlo=FUSED)
    assert golden("record", "--platform", faulty) == (1, {"good": "recorded", "bad": "rejected"})
    assert sorted(os.listdir()) == ["bad.hlo", "good.golden.toml", "good.hlo", "good.pb"]
    before = Path("good.pb").read_bytes()
    assert golden("record", "--seed=9", "-k", "good") == (0, {"good": "kept"})
    assert Path("good.pb").read_bytes() == before


def test_update_keeps_the_arguments_and_shows_what_changed():
    write_files(a_hlo=ADD, b_hlo=ADD)
    golden(
        "record", "--seed=4", "--iterations=2", "--abs-error-bound=0.001", "--xla-flag=xla_disable_hlo_passes=algsimp"
    )
    before = LiteralFile(Path("a.pb"))[1].arguments[0].value
    write_files(a_hlo=ADD.replace("add(", "subtract("))
    shown = command("golden", "update", ".").stdout
    assert all(
        each in shown
        for each in ("updated  a.hlo", "the module changed", "4 of 4 elements changed", "unchanged  b.hlo")
    )
    assert (LiteralFile(Path("a.pb"))[1].arguments[0].value == before).all()
    assert all(each in Path("a.golden.toml").read_text() for each in ("seed = 4", "abs_error_bound = 0.001", "algsimp"))
    assert golden("check")[0] == golden("check", "--platform=interpreter")[0] == 0


def test_an_expected_failure_must_fail(faulty):
    write_files(bad_hlo=FUSED)
    assert golden("record", "--platform", faulty, "--expect-failure", 'bug "12"')[0] == 0
    assert golden("check", "--platform", faulty) == (0, {"bad": "expected failure"})
    assert golden("check") == (1, {"bad": "unexpected pass"})


@pytest.mark.parametrize(
    ("line", "problem"),
    [("format_version = 2", "upgrade"), ("sed = 1", "not a setting"), ('seed = "x"', "type int"), ("seed", "TOML")],
)
def test_a_bad_manifest_is_named(line, problem):
    write_files(**{"a_hlo": ADD, "a.golden_toml": line})
    assert problem in goldens.check(Path("a.hlo"), {}).reason


def suite():
    write_files(a_hlo=ADD, b_hlo=FUSED, c_hlo=unary("sinh"), d_hlo=unary("tan"), **{"e<|&_hlo": ADD})


def test_a_crash_or_a_hang_costs_one_case_and_ci_files_say_so(faulty):
    suite()
    words = "--jobs=2", "--case-timeout=4", "--junit=j.xml", "--markdown=s.md", "--failures=kept", "--json"
    found = reports(command("run", ".", "--platform", faulty, *words))
    assert [each["status"] or each["verdict"] for each in found] == ["match", "mismatch", "crash", "hang", "match"]
    [summary] = ElementTree.parse("j.xml").getroot()
    assert [summary.get(each) for each in ("tests", "failures", "errors")] == ["5", "1", "2"]
    assert r"| e&lt;\|&amp;.hlo | match |" in Path("s.md").read_text()
    [kept] = Path("kept").iterdir()
    assert command("replay", "b.hlo", kept).returncode == 0


def test_shards_and_patterns_choose():
    write_files(a_hlo=ADD, b_hlo=ADD, c_hlo=ADD)

    def chosen(*words):
        return "".join(each["module"][0] for each in reports(command("run", ".", "--json", *words)))

    assert (chosen("--shard=1/2"), chosen("--shard=2/2"), chosen("-k", "[bc].hlo")) == ("ac", "b", "bc")
    assert command("run", ".", "-k", "z").returncode == 2


def test_a_dask_cluster_survives_the_death_of_a_worker(faulty):
    distributed = pytest.importorskip("distributed")
    Path("goldens").mkdir()
    for number in range(24):
        Path(f"goldens/m{number:02}.hlo").write_text(FUSED if number == 5 else ADD)
    assert command("golden", "record", "goldens").returncode == 0
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        victim = cluster.workers[0].pid

        def kill_midway():
            while not any(each.processing for each in cluster.scheduler.workers.values()):
                time.sleep(0.01)
            os.kill(victim, 9)

        killer = threading.Thread(target=kill_midway, daemon=True)
        killer.start()
        finished = command(
            "golden", "check", "goldens", "--platform", faulty, "--scheduler", cluster.scheduler_address, "--json"
        )
        assert not killer.is_alive()
    expected = [(f"goldens/m{number:02}.hlo", "mismatch" if number == 5 else "match") for number in range(24)]
    assert [(each["module"], each["verdict"]) for each in reports(finished)] == expected


JAX_TEST = """
import jax, jax.numpy as jnp
def test_reference(xla_check):
    xla_check(jax.jit(lambda p, unused, n: jnp.tanh(p["w"]) * n, static_argnums=2), {"w": jnp.ones(3)}, jax.random.key(0), 2)
def test_golden(xla_check):
    xla_check(jax.jit(lambda x: x * FACTOR), jnp.arange(3.0), golden="stored/scale")
"""


def test_the_pytest_plugin():
    def run(*words, plugin=("-p", "xla_runner.suites.pytest_plugin")):
        return command(
            *plugin,
            "-q",
            "-p",
            "no:cacheprovider",
            *words,
            program="pytest",
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        ).stdout

    Path("goldens").mkdir()
    write_files(**{"goldens/add_hlo": ADD, "test_model_py": JAX_TEST.replace("FACTOR", "2")})
    assert "no tests ran" in run("goldens", plugin=())
    shown = run()
    assert "2 failed, 1 passed" in shown and "missing golden" in shown
    assert "3 passed" in run("--xla-update")
    write_files(test_model_py=JAX_TEST.replace("FACTOR", "3"))
    assert "1 failed, 3 passed" in run("-n2")


def test_an_update_keeps_the_comments_in_a_manifest():
    write_files(m_hlo=ADD)
    goldens.record(Path("m.hlo"), {"platform": "interpreter"})
    manifest = Path("m.golden.toml")
    manifest.write_text(f"# Why it is here.\n{manifest.read_text()}")
    assert goldens.update(Path("m.hlo"), {"platform": "interpreter", "seed": 5}).status == "updated"
    assert manifest.read_text().startswith("# Why it is here.\n")
    assert "seed = 5\n" in manifest.read_text()
