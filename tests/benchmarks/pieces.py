"""Checking piece by piece. DUMPS names the folder that ../shared/dumps/extract wrote."""

import json
import os
import statistics
from collections import Counter
from pathlib import Path

import xla_runner
from tests.benchmarks.measuring import SHARED, arguments_of, heading, row, usage_of
from tests.burying import buried, op
from tests.helpers import command
from xla_runner.diagnosis import graphs
from xla_runner.hlo import loading
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import F32

# A model, an op of it, and what a faulty back end computes in its place.
FAULTS = (
    ("llama3_8b.inference.1gpu*prefill", "rsqrt", "sqrt"),
    ("gpt_j_6b.inference.1gpu", "tanh", "logistic"),
    ("vit.inference.1gpu", "exponential", "exponential-minus-one"),
    ("detr.inference.1gpu", "maximum", "minimum"),
    ("siglip.inference.1gpu", "subtract", "add"),
    ("mlp_mixer.inference.1gpu", "divide", "multiply"),
    ("efficientnet.inference.1gpu", "negate", "abs"),
    ("dit.inference.1gpu", "sine", "cosine"),
    ("clip.inference.1gpu", "sqrt", "cbrt"),
    ("qwen3_14b.inference.1gpu*prefill", "power", "multiply"),
    ("gemma3_4b.inference.1gpu*prefill", "and", "or"),
)


def every_dump():
    heading("Every dump", "module", "verdict", "pieces", "sampled", "shrunk", "% checked", "s", "processor s", "GB")
    verdicts, shares, times, peaks = Counter(), [], [], []
    for path in sorted(Path(os.environ["DUMPS"]).rglob("*.hlo")):
        seconds, processor_seconds, peak, printed = usage_of("run", path, "--isolate", "--json")
        report = json.loads(printed)
        pieces = report["pieces"]
        verdicts[report["verdict"]] += 1
        shares.append(100 * report.get("checked_instructions", 0) / report.get("total_instructions", 1))
        times.append(processor_seconds)
        peaks.append(peak / 1e9)
        fitted = (sum(each[how] for each in pieces) for how in ("sampled", "shrunk"))
        row(path.stem, report["verdict"], len(pieces), *fitted, shares[-1], seconds, times[-1], peaks[-1])
        for each in pieces:
            if each["verdict"] not in ("match", "rounding"):
                reasons = [each["report"]["reason"], *(output["reason"] for output in each["report"]["outputs"])]
                row(f"its piece {each['name']}", each["verdict"], next(filter(None, reasons), "")[:200])
    heading("In all", "verdicts", "least % checked", "median processor s", "most", "most GB")
    row(dict(verdicts), min(shares), statistics.median(times), max(times), max(peaks))


def faulty_pieces():
    heading("A back end with one wrong op", "model", "op", "pieces with it", "of which fail", "other pieces that fail")
    for model, right, wrong in FAULTS:
        path = next(Path(os.environ["DUMPS"]).rglob(f"{model}*.hlo"))
        platform = f"exec:{SHARED}/cases/rewriting 's/ {right}\\(/ {wrong}(/'"
        finished = command("run", path, "--isolate", "--budget=3", "--iterations=1", "--platform", platform, "--json")
        pieces = json.loads(finished.stdout)["pieces"]
        counts = Counter((right in each["opcodes"], each["verdict"] == "mismatch") for each in pieces)
        row(model, right, counts[True, True] + counts[True, False], counts[True, True], counts[False, True])


def _in_a_huge_model(module, arguments):
    entry = graphs.from_module(*buried(module, arguments, in_loop=False))
    huge = ArrayShape(F32, (400_000, 400_000))
    weights = graphs.given("huge", huge, [None])
    numbers = {"lhs_contracting_dimensions": [1], "rhs_contracting_dimensions": [0]}
    product = op("dot", huge, weights, weights, dot_dimension_numbers=numbers)
    return graphs.to_module(graphs.Graph(graphs.tuple_of([entry.root, product])), module)[0]


def buried_pieces():
    heading("Real miscompiles in a model of 640 GB", "miscompile", "verdict", "failing pieces that hold it", "others")
    for line in (SHARED / "miscompiles/cases.tsv").read_text().splitlines():
        name, verdict, *_ = line.split("\t")
        if verdict == "mismatch":
            path = SHARED / "miscompiles" / f"{name}.hlo"
            module = loading.load(path)
            names = {each.name for each in module.instructions()}
            report = xla_runner.check(_in_a_huge_model(module, arguments_of(path, module)), isolate=True, budget=3)
            holds = Counter(
                bool(names & set(each.instructions)) for each in report.pieces if each.verdict == "mismatch"
            )
            row(name, report.verdict, holds[True], holds[False])
