"""Reports for CI systems: JUnit XML and a Markdown summary."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from xla_runner.proto.report_pb2 import Report
from xla_runner.reports import summary
from xla_runner.reports.terminal import harmless
from xla_runner.verdicts.phrases import output_name
from xla_runner.verdicts.verdict import Verdict

_MOST_ROWS = 200


def _headline(report: Report) -> str:
    failing = [each for each in report.outputs if each.verdict == Verdict.MISMATCH]
    return report.reason or (f"{output_name(failing[0])}: {summary.finding(failing[0])}" if failing else "")


def junit(reports: Sequence[Report]) -> bytes:
    tags = {Verdict.MISMATCH: "failure", Verdict.INCONCLUSIVE: "failure", Verdict.ERROR: "error"}
    suite = ElementTree.Element("testsuite", name="xla-runner", tests=str(len(reports)))
    suite.set("time", f"{sum(report.seconds for report in reports):.3f}")
    for report in reports:
        case = ElementTree.SubElement(suite, "testcase", name=harmless(report.module), time=f"{report.seconds:.3f}")
        case.set("classname", harmless(f"xla-runner.{report.platform}"))
        if tag := "skipped" if report.status == "expected failure" else tags.get(Verdict(report.verdict)):
            message = harmless(f"{summary.label(report)}: {_headline(report)}")
            ElementTree.SubElement(case, tag, type=summary.label(report), message=message).text = summary.as_text(
                report
            )
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document


def escaped(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    text = harmless(" ".join(text.split())).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~!#$@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([escaped(cell) for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown(reports: Sequence[Report]) -> str:
    ordered = sorted(reports, key=lambda report: Verdict(report.verdict).passes)
    rows = [[report.module, summary.label(report), _headline(report)[:300]] for report in ordered[:_MOST_ROWS]]
    rest = f"\nAnd {len(ordered) - _MOST_ROWS:,} more.\n" * (len(ordered) > _MOST_ROWS)
    return f"## xla-runner\n\n{summary.totals(reports)}\n\n{table(('Module', 'Verdict', 'Details'), rows)}{rest}"
