"""A corpus with stored answers on one back end: `python -m tests.benchmarks.back_ends FOLDER PLATFORM [NAME...]`."""

import sys
from collections import Counter

import xla_runner
from tests import conformance


def main(corpus, platform, *names):
    counts = Counter()
    for case, module, record in conformance.cases(corpus):
        if names and case["name"] not in names:
            continue
        report = xla_runner.replay(module, record, platform=platform, timeout=20)
        counts[report.verdict] += 1
        if report.verdict not in ("match", "rounding"):
            reason = " ".join(report.reason.replace(str(module), "").split())[:400]
            print(case["name"], report.verdict, f"XLA:CPU {case['cpu']}", reason, sep="\t", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
