"""The Markdown report that `reduce` writes."""

import re
from collections.abc import Mapping, Sequence

from xla_runner.checking.outcome import Outcome
from xla_runner.literals import printing, selection
from xla_runner.reports import ci, summary
from xla_runner.reports.terminal import harmless
from xla_runner.verdicts.phrases import output_name
from xla_runner.verdicts.verdict import Verdict

_TITLES = {
    "mismatch": "Wrong result",
    "crash": "Crash",
    "hang": "Hang",
    "test": "Failing test",
    "compile error": "Compile error",
}
_MOST_ELEMENTS = 100
_MOST_LINES = 80


def _fenced(text: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}\n{harmless(text.strip())}\n{fence}"


def render(
    kind: str, symptom: str, outcome: Outcome, hlo: str, commands: Sequence[str], facts: Mapping[str, str]
) -> str:
    parts = [f"# {_TITLES[kind]} in {ci.escaped(outcome.module.proto.name)}", ci.escaped(symptom)]
    for output in [each for each in outcome.outputs if each.verdict == Verdict.MISMATCH][:3]:
        parts.append(ci.escaped(f"{output_name(output)}: {summary.finding(output)}."))
        parts.append(ci.table(summary.WORST_HEADER, summary.worst_rows(output)).strip())
    parts += [
        "## Module",
        _fenced(hlo) if hlo.count("\n") <= _MOST_LINES and len(hlo) < 20000 else "It is in this folder.",
    ]
    values = [
        f"{name} = {printing.to_string(*leaf)}"
        for name, leaf in selection.named_leaves(outcome.as_iteration())
        if getattr(leaf.value, "size", 0) <= _MOST_ELEMENTS
    ]
    parts += [
        "## Values",
        "module.pb holds them all. `result` is the actual value, and `reference_result` the expected one.",
    ]
    parts += [_fenced("\n".join(values[:10]))] * bool(values)
    parts += [
        "## To reproduce",
        "In this folder, with xla-runner or with XLA's own tool:",
        _fenced("\n".join(commands)),
    ]
    parts += ["## Environment", ci.table(("", ""), list(facts.items()))]
    return "\n\n".join(filter(None, parts))
