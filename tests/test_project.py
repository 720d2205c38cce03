"""The tree as a whole: its packaging, its stored formats and its manual."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import xla_runner
from tests.helpers import ROOT, SCRIPTS, array, assert_same
from xla_runner.hlo import loading
from xla_runner.hlo.fingerprint import fingerprint
from xla_runner.interpreter.ops import RULES, custom_calls
from xla_runner.literals.formats import LiteralFile
from xla_runner.plans.plan import ExecutionPlan
from xla_runner.suites import goldens, manifest

STORED = Path(__file__).with_name("stored")


def test_every_package_is_installed_under_our_own_name():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "xla_runner").rglob("__init__.py")}
    assert set(listed) == found | {"xla_runner.cli"}


def test_a_stored_record_opens_whole():
    [first, second] = LiteralFile(STORED / "v1.pb")
    assert_same(first.arguments[1].value, array([1, -2, 3], "s32"))
    assert_same(second.result.value, second.reference_result.value)
    assert_same(first.result.value, (array([[1.5, -3, 4.5], [1.5, -3, 4.5]], "bf16"), array(2, "s32")))


@pytest.mark.parametrize("name", ["v2.pb", "v2.pbtxt"])
def test_a_stored_record_keeps_where_it_was_made(name):
    [iteration] = LiteralFile(STORED / name)
    assert (iteration.recorded_on, iteration.reference_recorded_on) == ("gpu", "tpu")
    assert_same(iteration.result.value, array([3, -6], "f32"))


@pytest.mark.parametrize("platform", ["cpu", "interpreter"])
def test_a_stored_golden_still_holds(platform):
    stored = manifest.read(STORED / "v1.golden.toml")
    assert (stored.seed, stored.iterations, stored.abs_error_bound) == (3, 2, 0.001)
    assert stored.fingerprint == fingerprint(loading.load(STORED / "v1.hlo"))
    assert goldens.check(STORED / "v1.hlo", {"platform": platform}).verdict == "match"


def test_a_stored_plan_opens_whole():
    plan = ExecutionPlan.load(STORED / "v1.plan.json")
    assert plan.to_json() + "\n" == (STORED / "v1.plan.json").read_text()
    assert plan.model.memory.argument_bytes == xla_runner.compile(STORED / "v1.hlo").plan().model.memory.argument_bytes


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")], ids=lambda page: page.name
)
def test_what_the_manual_shows_runs(page, here):
    """Blocks marked `sh` and `python` run, in order. Those marked `console` need more than a checkout."""
    shutil.copytree(ROOT / "examples", "examples")
    environment = {**os.environ, "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
    for words, language in ((["bash", "-euo", "pipefail", "-c"], "sh"), (["python", "-c"], "python")):
        finished = subprocess.run(
            [*words, "\n".join(blocks(page, language))], capture_output=True, text=True, env=environment
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr


def test_the_manual_lists_every_opcode_and_custom_call():
    text = "".join(page.read_text() for page in PAGES if page.stem in ("operations", "libraries"))
    ours = [name for name, rule in custom_calls.TARGETS.items() if rule.__name__ != "<lambda>"]
    names = [*RULES, *(re.sub(r"lapack_.(\w+)_ffi", r"\1", name) for name in ours)]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)}

    for page in (*PAGES, ROOT / "CONTRIBUTING.md"):
        for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, name, anchor)
