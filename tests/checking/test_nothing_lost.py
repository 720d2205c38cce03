"""No output replaces what it should not, and no part of a dump or of a golden goes unchecked in silence."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

import xla_runner
from tests.helpers import ADD, ENDLESS, FUSED, array, command, write_files, write_record
from xla_runner.checking import overwriting
from xla_runner.checking.overwriting import Kind
from xla_runner.errors import InputError
from xla_runner.hlo import finding, loading, saving
from xla_runner.literals.records import Iteration, Literal
from xla_runner.suites import goldens
from xla_runner.suites.cases import Case

pytestmark = pytest.mark.usefixtures("here")
ONES, TWOS = array([1] * 4, "f32"), array([2] * 4, "f32")


def test_an_output_replaces_only_its_own_kind():
    write_files(m_hlo=ADD, notes_md="# Mine\n", junit_xml="<testsuites/>", empty_pb="")
    write_record("r.pb", ([ONES, ONES], TWOS))
    np.savez("arrays.npz", x=ONES)
    kinds = {"m.hlo": Kind.MODULE, "junit.xml": Kind.JUNIT, "r.pb": Kind.RECORD, "arrays.npz": Kind.VALUES}
    for kind in set(Kind) - {Kind.OTHER}:
        for harmless in ("empty.pb", "new.pb", os.devnull):
            overwriting.guard(harmless, kind)
        for name in [*kinds, "notes.md"]:
            if kinds.get(name) is kind:
                overwriting.guard(name, kind)
            else:
                with pytest.raises(InputError, match="is not replaced"):
                    overwriting.guard(name, kind)


def test_an_input_is_never_replaced_under_any_name():
    write_files(a_hlo=ADD, b_hlo=ADD)
    write_record("r.pb", ([ONES, ONES], TWOS), ([TWOS, TWOS],))
    os.symlink("r.pb", "link.pb")
    before = Path("r.pb").read_bytes()
    assert "is an input" in xla_runner.check("a.hlo", inputs="r.pb", iterations=1, record="link.pb").reason
    assert command("run", "--junit", "a.hlo", "b.hlo").returncode == 2
    assert (Path("a.hlo").read_text(), Path("r.pb").read_bytes()) == (ADD, before)


def snapshot(name, text, arguments, result):
    literals = Iteration(list(map(Literal.of, arguments)), Literal.of(result))
    Path(name).write_bytes(saving.contents(loading.load(text), Path(name), "snapshot", literals))


def checked(folder, **options):
    return [Case("run", each, options).run().report for each in finding.modules([Path(folder)])]


def test_a_dump_is_judged_by_its_module_before_optimisation():
    miscompiled = ADD.replace("add(x", "multiply(x")
    Path("module_0001.f.before_optimizations.txt").write_text(ADD)
    snapshot("module_0001.f.snapshot.0.pb", miscompiled, [TWOS, TWOS], TWOS * TWOS)
    assert [(each.verdict, each.iterations) for each in checked(".")] == [("match", 1)]
    snapshot("module_0001.f.snapshot.1.pb", miscompiled, [ONES, ONES], ONES * ONES)
    [report] = checked(".")
    assert (report.verdict, report.iterations, report.failed_iterations) == ("mismatch", 2, 1)
    assert "snapshot.1.pb" in report.reproduce


def test_every_module_of_a_folder_counts(tmp_path_factory):
    os.symlink(elsewhere := tmp_path_factory.mktemp("elsewhere"), "linked")
    os.mkdir("other process")
    names = [
        "1700000000000001.module_0001.f.before_optimizations.txt",
        "1700000000000002.module_0001.f.before_optimizations.txt",
        "linked/module_0001.f.before_optimizations.txt",
        "loose.hlo",
        "other process/module_0001.f.before_optimizations.txt",
    ]
    for name in [*names, "1700000000000001.module_0001.f.cpu_after_optimizations.txt"]:
        Path(name).write_text(ADD)
    Path("module_0002.g.before_optimizations.html").write_text("<html>")
    assert list(elsewhere.iterdir())
    found = finding.modules([Path()])
    assert [str(each.path) for each in found if not each.problem] == names
    assert [str(each.path) for each in found if each.problem] == ["module_0002.g"]


def test_a_dumps_flags_are_applied_or_named():
    Path("module_0001.f.before_optimizations.txt").write_text(ADD)
    flags = 'xla_allow_excess_precision: false\nxla_of_the_future: 3\nxla_dump_to: "elsewhere"\n'
    Path("module_0001.f.debug_options").write_text(flags)
    [report] = checked(".")
    assert list(report.notes) == [
        "the dump's own flags were applied: xla_allow_excess_precision=false",
        "these flags of the dump could not be applied on cpu: xla_of_the_future=3",
    ]


def test_xla_flags_are_reported_and_never_dump(monkeypatch):
    write_files(m_hlo=ADD)
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=dump --xla_allow_excess_precision=false")
    write_record("wrong.pb", ([ONES, ONES], ONES))
    report = xla_runner.replay("m.hlo", "wrong.pb")
    assert "XLA_FLAGS applied: --xla_allow_excess_precision=false" in report.notes
    assert report.reproduce.startswith("XLA_FLAGS=--xla_allow_excess_precision=false xla-runner replay")
    assert not Path("dump").exists()
    monkeypatch.setenv("XLA_FLAGS", "--xla_alow_excess_precision=false")
    assert "xla_alow_excess_precision" in xla_runner.check("m.hlo").reason


def test_a_golden_that_lost_iterations_or_its_module_fails():
    write_files(m_hlo=ADD)
    goldens.record(Path("m.hlo"), {"iterations": 2})
    write_record("m.pb", ([ONES, ONES], TWOS))
    assert goldens.check(Path("m.hlo"), {}).status == "changed answer"
    os.remove("m.hlo")
    os.remove("m.golden.toml")
    assert [goldens.check(each, {}).status for each in goldens.modules_in(Path())] == ["missing module"]


def test_a_file_name_need_not_be_utf8(faulty):
    (path := Path(os.fsdecode(b"caf\xe9.hlo"))).write_text(FUSED)
    report = xla_runner.check(path, platform=faulty)
    assert report.verdict == "mismatch"
    assert r"$'caf\xe9.hlo'" in report.reproduce


def test_check_takes_the_arguments_that_run_takes():
    assert xla_runner.check(ADD, inputs=[[[1, 2, 3, 4], [0.5] * 4]]).verdict == "match"
    assert xla_runner.check(ADD, inputs=[[[1, [2, 3]], ONES]]).verdict == "error"


def test_a_timeout_leaves_other_threads_alone():
    compiled, statuses = xla_runner.compile(ADD), []
    hanging = threading.Thread(target=lambda: statuses.append(xla_runner.check(ENDLESS, timeout=0.3).status))
    hanging.start()
    while hanging.is_alive():
        assert compiled.run(ONES, ONES).tolist() == TWOS.tolist()
        hanging.join(0.01)
    assert statuses == ["hang"]
