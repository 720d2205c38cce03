"""The modules in a text that may hold more: a log, a bug report, a test's source, PyTorch/XLA's graph file."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from xla_runner.errors import InputError
from xla_runner.hlo import text

# Where a stretch of the text starts and ends.
_Span: TypeAlias = tuple[int, int]

_SEPARATOR = re.compile(r"^[ \t]*// -----+[ \t]*$", re.MULTILINE)
_IR_DUMP = re.compile(r"^(?:// -----+// |(?:// )?\*\*\* )IR Dump (?:After|Before) .*$", re.MULTILINE)
# The last line of a printed operation, of a location's alias, or of a block of resources.
_PRINTED_END = re.compile(r"^(?:\}.*|#\w+ = .*|#-\})$", re.MULTILINE)
_TORCH_GRAPH = re.compile(
    r"^## BEGIN_GRAPH\n(.*?)(?=^Graph Hash:|^## (?:END|BEGIN)_GRAPH|\Z)", re.MULTILINE | re.DOTALL
)
_QUOTATIONS = re.compile(
    r"^[ \t]*(?P<fence>```+|~~~+)[^\n`]*\n(?P<fenced>.*?)(?:^[ \t]*(?P=fence)|\Z)"
    r'|\bR"(?P<delimiter>\w*)\((?P<raw>.*?)\)(?P=delimiter)"'
    r"|(?P<quotes>\"\"\"|''')\\?(?P<quoted>.*?)(?P=quotes)",
    re.MULTILINE | re.DOTALL,
)
_HEADER = re.compile(r"^[ \t]*HloModule\s", re.MULTILINE)
_LOG_PREFIX = re.compile(r"^(?:[IWEF]\d{4} [\d:.]+ +\d+ |\d{4}-\d\d-\d\d [\d:.]+: +[IWEF] )\S+:\d+\] ?", re.MULTILINE)
_LOG_STARTS_WITHIN = 4096


class Part(NamedTuple):
    lines_before: int
    content: str

    @property
    def source(self) -> str:
        """After as many empty lines as precede it, so that a parser's line numbers hold for the file."""
        return "\n" * self.lines_before + self.content


def modules_in(whole: str) -> list[Part]:
    whole = _without_log_prefixes(whole.replace("\r\n", "\n").replace("\r", "\n"))
    parts, lines, counted = [], 0, 0
    for start, stop in (span for outer in _spans(whole) for span in _separated(whole, outer)):
        lines, counted = lines + whole.count("\n", counted, start), start
        parts.append(Part(lines, whole[start:stop]))
    return [part for part in parts if text.without_leading_comments(part.content)]


def _without_log_prefixes(whole: str) -> str:
    if not _LOG_PREFIX.search(whole[:_LOG_STARTS_WITHIN]):
        return whole
    whole = _LOG_PREFIX.sub("", whole)
    # What was logged before the module is blanked, so that line numbers still hold.
    start = max(whole.find("HloModule "), 0)
    return "\n" * whole.count("\n", 0, start) + whole[start:]


def _spans(whole: str) -> list[_Span]:
    """Whatever is not recognised as holding modules is taken for one, so that its parser says what is wrong."""
    if "IR Dump " in whole and (dumps := list(_ir_dumps(whole))):
        return dumps
    if text.starts_a_module(whole):
        return [(0, len(whole))]
    if graphs := list(_TORCH_GRAPH.finditer(whole)):
        if not all(text.starts_a_module(graph[1]) and not graph[1].startswith("IR {") for graph in graphs):
            raise InputError("its graphs are not XLA's; save them again with XLA_SAVE_TENSORS_FMT=hlo")
        return [graph.span(1) for graph in graphs]
    quoted = [
        found.span(group)
        for found in _QUOTATIONS.finditer(whole)
        for group in ("fenced", "raw", "quoted")
        if found[group] and text.starts_a_module(found[group])
    ]
    return quoted or [(0, len(whole))]


def _ir_dumps(whole: str) -> Iterator[_Span]:
    """Other output of the compiler may lie between one dump's last line and the next banner."""
    for start, stop in _between(_IR_DUMP.finditer(whole), (0, len(whole)))[1:]:
        yield start, max((found.end() for found in _PRINTED_END.finditer(whole, start, stop)), default=stop)


def _between(marks: Iterable[re.Match[str]], span: _Span) -> list[_Span]:
    edges = [span[0], *(edge for mark in marks for edge in mark.span()), span[1]]
    return list(zip(edges[::2], edges[1::2], strict=True))


def _separated(whole: str, span: _Span) -> Iterator[_Span]:
    """At each line of dashes, and where one HLO module follows another."""
    has_dashes = whole.find("// -----", *span) >= 0
    for start, stop in _between(_SEPARATOR.finditer(whole, *span) if has_dashes else (), span):
        has_several = whole.count("HloModule", start, stop) > 1
        headers = [found.start() for found in _HEADER.finditer(whole, start, stop)] if has_several else []
        starts = [each for each in headers[1:] if whole.rfind("/*", start, each) <= whole.rfind("*/", start, each)]
        yield from pairwise([start, *starts, stop])
