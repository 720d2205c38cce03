"""Reports as HTML: one self-contained page, or a fragment for a notebook. Neither has a script."""

import re
from collections.abc import Sequence
from functools import cache

import jinja2
from markupsafe import Markup

from xla_runner.proto.report_pb2 import Blame, Output, Report
from xla_runner.reports import coverage, summary
from xla_runner.reports.terminal import harmless
from xla_runner.verdicts.phrases import output_name
from xla_runner.verdicts.verdict import Verdict

_MOST_OUTPUTS = 20
_METADATA = re.compile(r', metadata=\{(?:[^"{}]|"(?:[^"\\]|\\.)*")*\}')
_DEFINITION = re.compile(r"\s*(?:ROOT )?%?(\S+) = ")


def _notable(report: Report) -> list[Output]:
    """The outputs of which there is something to say, those that mismatch first."""
    outputs = (
        each
        for each in report.outputs
        if each.verdict != Verdict.MATCH or each.max_abs_error or each.sensitivity.element
    )
    return sorted(outputs, key=lambda each: each.verdict != Verdict.MISMATCH)


def _defined(line: str) -> str | None:
    found = _DEFINITION.match(line)
    return found[1] if found else None


def _without_metadata(module: str) -> str:
    """The table of places has it already, and it would push the instructions off the page."""
    return _METADATA.sub("", module)


def _shown(value: object) -> object:
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xla_runner.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    names = {
        "summary": summary,
        "coverage": coverage,
        "output_name": output_name,
        "notable": _notable,
        "defined": _defined,
        "without_metadata": _without_metadata,
    }
    return environment.get_template("page.html", globals={**names, "MOST_OUTPUTS": _MOST_OUTPUTS})


def _rendered(reports: Sequence[Report], blame: Blame | None, whole: bool) -> str:
    failures_first = sorted(reports, key=lambda report: Verdict(report.verdict).passes)
    return _template().render(reports=failures_first, blame=blame, whole=whole, totals=summary.totals(reports))


def render(reports: Sequence[Report], blame: Blame | None = None) -> bytes:
    return _rendered(reports, blame, whole=True).encode()


def fragment(reports: Sequence[Report], blame: Blame | None = None) -> str:
    """Its style touches nothing outside it."""
    return _rendered(reports, blame, whole=False)
