"""Runs a corpus of modules with stored answers on the interpreter: `python -m tests.conformance FOLDER [PATTERN]`."""

import csv
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import xla_runner
from xla_runner.reports import summary
from xla_runner.reports.terminal import Terminal


def cases(corpus):
    """Each case's row of its manifest, its module and its record."""
    with tempfile.TemporaryDirectory() as folder:
        for archive in sorted(Path(corpus).glob("*.tar.xz")):
            with tarfile.open(archive) as suite:
                suite.extractall(folder, filter="data")
        for manifest in sorted(Path(folder).glob("*/manifest.tsv")):
            for case in csv.DictReader(manifest.read_text().splitlines(), delimiter="\t"):
                yield case, manifest.with_name(f"{case['name']}.hlo"), manifest.with_name(f"{case['name']}.pb")


def main(corpus, pattern=""):
    passed = failed = 0
    started = time.perf_counter()
    for case, module, record in cases(corpus):
        if pattern not in case["name"]:
            continue
        bounds = {"abs_error_bound": float(case["abs"]), "rel_error_bound": float(case["rel"])}
        report = xla_runner.replay(module, record, platform="interpreter", **bounds)
        passed += report.verdict == "match"
        if report.verdict != "match":
            failed += 1
            summary.show(Terminal(), report)
    print(f"{time.perf_counter() - started:.1f} s")
    print(f"conformance: {passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
