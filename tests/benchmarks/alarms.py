"""Default verdicts on real back ends, where any mismatch is a false alarm or a compiler's bug."""

from collections import Counter

import jax.numpy as jnp
import numpy as np

import xla_runner
from tests import conformance, jax_programs
from tests.benchmarks.measuring import SHARED, heading, inputs_of, models, row
from tests.workloads import WORKLOADS
from xla_runner.reports import summary

SEEDS = range(5)
FLOATS = (jnp.float32, jnp.bfloat16, jnp.float16)
BACK_ENDS = {
    "XLA:CPU": {},
    "without excess precision": {"xla_flags": {"xla_allow_excess_precision": False}},
    "without fusion": {"xla_flags": {"xla_disable_hlo_passes": "fusion"}},
    "IREE": {"platform": "iree", "timeout": 60},
}
COLUMNS = ("match", "rounding", "inconclusive", "mismatch", "error")


def reshuffled(arguments, seed):
    """Other floats with the same distribution as the example's."""
    generator = np.random.default_rng(seed)

    def other(array):
        values = generator.permutation(array.ravel().astype(np.float64)).reshape(array.shape)
        return np.asarray(values * generator.normal(1, 0.05, array.shape)).astype(array.dtype)

    return [other(each) if seed and each.dtype.kind not in "biu" else each for each in arguments]


def _programs():
    typed = [(program, dtype) for program in WORKLOADS for dtype in FLOATS]
    for program, dtype in typed + [(program, jnp.float32) for program in jax_programs.F32_ONLY]:
        lowered, arguments = jax_programs.lowered(program, dtype)
        runs = [{"inputs": [reshuffled(arguments, seed)]} for seed in SEEDS]
        yield f"{program.__name__} in {np.dtype(dtype).name}", lowered.as_text(), runs


def _models():
    for path in models():
        given = [{"inputs": inputs_of(path)}] if inputs_of(path) else []
        yield path.stem, path, given + [{"seed": seed} for seed in SEEDS]


def _corpus():
    for case, module, record in conformance.cases(SHARED / "corpus"):
        yield case["name"], module, [{"inputs": record}]


def alarms():
    exceptions = []
    heading("Correct runs", "modules", "back end", *COLUMNS)
    for title, modules in (("JAX programs", _programs), ("models", _models), ("corpus", _corpus)):
        for back_end, options in BACK_ENDS.items() if modules is not _corpus else list(BACK_ENDS.items())[:1]:
            counts = Counter()
            for name, module, runs in modules():
                for number, run in enumerate(runs):
                    report = xla_runner.check(module, **options, **run)
                    counts[report.verdict] += 1
                    if report.verdict == "error":
                        # It does not compile, so other inputs would say the same.
                        break
                    if report.verdict not in ("match", "rounding"):
                        wrong = [each for each in report.outputs if each.verdict == "mismatch"]
                        exceptions.append([name, back_end, number, report.reason or summary.finding(wrong[0])])
            row(title, back_end, *(counts[each] for each in COLUMNS))
    heading("Those that did not pass", "module", "back end", "run", "finding")
    for each in exceptions:
        row(*each)
