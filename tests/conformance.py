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


def main(corpus, pattern=""):
    passed = failed = 0
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        for archive in sorted(Path(corpus).glob("*.tar.xz")):
            with tarfile.open(archive) as suite:
                suite.extractall(folder, filter="data")
        for manifest in sorted(Path(folder).glob("*/manifest.tsv")):
            for case in csv.DictReader(manifest.read_text().splitlines(), delimiter="\t"):
                if pattern not in case["name"]:
                    continue
                report = xla_runner.replay(
                    manifest.with_name(f"{case['name']}.hlo"),
                    manifest.with_name(f"{case['name']}.pb"),
                    platform="interpreter",
                    abs_error_bound=float(case["abs"]),
                    rel_error_bound=float(case["rel"]),
                )
                passed += report.verdict == "match"
                if report.verdict != "match":
                    failed += 1
                    summary.show(Terminal(), report)
    print(f"{time.perf_counter() - started:.1f} s")
    print(f"conformance: {passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
