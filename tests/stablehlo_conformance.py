"""Holds the reference to StableHLO's own tests: `python -m tests.stablehlo_conformance FOLDER [PATTERN]`.

FOLDER is `stablehlo/` in a checkout of openxla/stablehlo.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import xla_runner
from xla_runner.hlo import embedded, loading
from xla_runner.hlo.reading import Reading
from xla_runner.literals import shapes
from xla_runner.platforms import registry
from xla_runner.platforms.base import Settings

SUITES = ("tests/interpret", "tests/interpret/chlo", "tests/math", "testdata", "testdata/quantized")
RUN_PARALLEL = re.compile(r'"interpreter\.run_parallel"(\([^)]*\)\s*\{)')


def with_parallel_runs(source):
    """The interpreter dialect's way to start several devices, as a custom call that starts ours."""
    grid = re.search(r"programs\s*=\s*\[(\[.*?\])\s*\]", source, re.DOTALL)
    names = set(re.findall(r"@(\w+)", grid[1])) if grid else ()
    if len(names) != 1:
        return source
    replicas = grid[1].count("[")
    reading = Reading(function=names.pop(), replicas=replicas, partitions=grid[1].count("@") // replicas)

    @xla_runner.register_custom_call("run_parallel")
    def run_parallel(call, *operands):
        module = loading.load(source, reading)
        count = len(module.parameter_shapes)
        arguments = [operands[device * count :][:count] for device in range(module.devices)]
        results = registry.compile_on("interpreter", module, Settings()).start(arguments)()
        return shapes.unflatten(call.result_shape, shapes.leaves(tuple(results)))

    return RUN_PARALLEL.sub(r'"stablehlo.custom_call"\1 call_target_name = "run_parallel",', source)


def main(folder, pattern=""):
    for suite in SUITES:
        verdicts = Counter()
        for path in sorted(each for each in Path(folder, suite).glob("*.mlir") if pattern in each.name):
            for number, part in enumerate(embedded.modules_in(path.read_text()), 1):
                source = with_parallel_runs(part.source)
                report = xla_runner.check(source, platform="interpreter", reference_platform="none", iterations=1)
                verdicts[report.verdict] += 1
                if report.verdict not in ("match", "rounding", "ran"):
                    print(f"{path.name}#{number}: {report.verdict} {report.reason[:200]}", flush=True)
        print(f"{suite}: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
