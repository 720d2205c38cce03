"""Reports as one self-contained HTML page. It has no script, and all text is set through the element tree."""

import re
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from xla_runner.proto.report_pb2 import Blame, HeatMap, Output, Report
from xla_runner.reports import summary
from xla_runner.reports.terminal import harmless
from xla_runner.verdicts.phrases import output_name
from xla_runner.verdicts.verdict import Verdict

_MOST_OUTPUTS = 20
_STYLE = """
:root { color-scheme: light dark; --rule: #8884; --bad: #d1342f; --good: #238643; --open: #b07800; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.1rem; overflow-wrap: anywhere; } h3 { font-size: 1rem; margin-bottom: 0; }
section { border-top: 1px solid var(--rule); margin-top: 1.5rem; }
p { margin: .4rem 0; overflow-wrap: anywhere; } figure { margin: 1rem 0; } figcaption, .dim { opacity: .7; }
table { border-collapse: collapse; margin: .6rem 0; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .15rem 1.2rem .15rem 0; border-bottom: 1px solid var(--rule); }
td { overflow-wrap: anywhere; }
pre { background: #8881; padding: .7rem; overflow-x: auto; font-size: 13px; }
mark { background: #fb04; color: inherit; }
.verdict { color: #fff; background: var(--good); border-radius: .3rem; padding: .05rem .5rem; margin-right: .6rem; }
.mismatch, .error { background: var(--bad); } .inconclusive { background: var(--open); }
.bar { background: #4a7fc1; height: .8rem; min-width: 1px; }
svg { width: 100%; background: #8882; display: block; } rect { fill: var(--bad); }
"""


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items()})
    child.text = harmless(text)
    return child


def _table(parent: Element, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Element:
    table = _add(parent, "table")
    for tag, cells in (("th", header), *(("td", row) for row in rows)):
        line = _add(table, "tr")
        for cell in cells:
            _add(line, tag, cell)
    return table


def _histogram(parent: Element, output: Output) -> None:
    rows = [[f"{each.rel_error:g}", f"{each.count:,}"] for each in output.histogram]
    table = _table(parent, ("relative error up to", "elements"), rows)
    largest = max(each.count for each in output.histogram)
    for line, bucket in zip(list(table)[1:], output.histogram, strict=True):
        _add(_add(line, "td"), "div", class_="bar", style=f"width: {20 * bucket.count / largest:.2f}rem")


def _heat_map(parent: Element, heat: HeatMap) -> None:
    figure, rows = _add(parent, "figure"), len(heat.shares) // heat.columns
    picture = _add(figure, "svg", viewBox=f"0 0 {heat.columns} {rows}", preserveAspectRatio="none", role="img")
    picture.attrib |= {
        "style": f"height: {min(rows * 1.5, 14)}rem",
        "shape-rendering": "crispEdges",
        "aria-label": "heat map",
    }
    for cell, share in enumerate(heat.shares):
        if share:
            row, column = map(str, divmod(cell, heat.columns))
            _add(picture, "rect", x=column, y=row, width="1", height="1", opacity=f"{0.35 + 0.65 * share:.2f}")
    extent = f"{summary.count(heat.matrix_rows, 'row')} of {heat.matrix_columns:,}"
    _add(figure, "figcaption", f"Where the mismatches are, in {extent}. Stronger red is a larger share.")


def _output(parent: Element, report: Report, output: Output) -> None:
    _add(parent, "h3", f"{output_name(output)}, iteration {output.iteration}")
    _add(parent, "p", summary.finding(output))
    if output.HasField("sensitivity"):
        _add(parent, "p", f"It {summary.sensitivity(output)}.", class_="dim")
    if output.HasField("actual_f64_error"):
        _add(parent, "p", summary.f64_errors(report, output), class_="dim")
    if output.worst:
        _table(parent, summary.WORST_HEADER, summary.worst_rows(output))
    if output.HasField("heat_map"):
        _heat_map(parent, output.heat_map)
    if output.histogram:
        _histogram(parent, output)
    if output.passing_bounds:
        _add(parent, "p", f"Bounds that would pass: {summary.passing_bounds(output)}")


def _report(parent: Element, report: Report) -> None:
    section = _add(parent, "section")
    _add(_add(section, "h2"), "span", summary.label(report), class_=f"verdict {report.verdict}").tail = harmless(
        report.module
    )
    _add(section, "p", summary.headline(report), class_="dim")
    for text in filter(None, (report.reason, *report.notes)):
        _add(section, "p", text)
    if report.reproduce:
        _add(section, "pre", report.reproduce)
    notable = sorted(
        (
            each
            for each in report.outputs
            if each.verdict != Verdict.MATCH or each.max_abs_error or each.sensitivity.element
        ),
        key=lambda each: each.verdict != Verdict.MISMATCH,
    )
    for output in notable[:_MOST_OUTPUTS]:
        _output(section, report, output)
    if len(notable) > _MOST_OUTPUTS:
        _add(section, "p", f"And {summary.count(len(notable) - _MOST_OUTPUTS, 'more output')}.", class_="dim")


def _blame(parent: Element, blame: Blame) -> None:
    section = _add(parent, "section")
    _add(section, "h2", "Blame")
    for line in summary.blame_findings(blame):
        _add(section, "p", line)
    if blame.places:
        _table(section, summary.PLACE_HEADER, map(summary.place_row, blame.places))
    if blame.context:
        listing = _add(section, "pre")
        for line in blame.context.splitlines():
            defined = re.match(r"\s*(?:ROOT )?%?(\S+) = ", line)
            _add(listing, "mark" if defined and defined[1] in blame.instructions else "span", line).tail = "\n"


def render(reports: Sequence[Report], blame: Blame | None = None) -> bytes:
    page = Element("html", lang="en")
    head, body = _add(page, "head"), _add(page, "body")
    _add(head, "meta", charset="utf-8")
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'")
    _add(head, "title", f"xla-runner: {summary.totals(reports)}")
    _add(head, "style", _STYLE)
    _add(body, "h1", f"xla-runner: {summary.totals(reports)}")
    if blame:
        _blame(body, blame)
    for report in sorted(reports, key=lambda report: Verdict(report.verdict).passes):
        _report(body, report)
    return b"<!DOCTYPE html>\n" + tostring(page, "unicode", method="html").encode()
