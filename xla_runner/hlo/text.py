"""HLO text as users have it. XLA does the parsing."""

import re

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo.module import ELIDED
from xla_runner.worker import client

SEPARATOR = re.compile(r"^[ \t]*// -----+[ \t]*\r?$", re.MULTILINE)
_LOG_PREFIX = re.compile(
    r"^(?:[IWEF]\d{4} [\d:.]+ +\d+ |\d{4}-\d\d-\d\d [\d:.]+: +[IWEF] )\S+:\d+\] ?",
    re.MULTILINE,
)
_SKIPPED = r'"(?:[^"\\]|\\.)*+"|/\*.*?\*/|//[^\n]*+'
_ELIDED_CONSTANT = re.compile(
    rf"{_SKIPPED}|\b(constant\(\s*+(?:\{{\.\.\.\}}|\([^()]*?\{{\.\.\.\}}[^()]*+\))\s*+\))", re.DOTALL
)
_HEADER = re.compile(r"^[ \t]*HloModule\b.*", re.MULTILINE)
_COMMENTS = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_PARSER_ERROR = re.compile(r"was parsing (\d+):(\d+): error: (.*)")


def without_log_prefixes(text: str) -> str:
    if not _LOG_PREFIX.search(text[:4096]):
        return text
    text = _LOG_PREFIX.sub("", text)
    # What was logged before the module is blanked, so that line numbers still hold.
    start = max(text.find("HloModule "), 0)
    return "\n" * text.count("\n", 0, start) + text[start:]


def without_leading_comments(text: str) -> str:
    found = _COMMENTS.match(text)
    return text[found.end() if found else 0 :]


def is_mlir(text: str) -> bool:
    return bool(re.match(r'#\w|!\w|"?(builtin\.)?module\b|"?func\.func\b|sdy\.mesh\b', without_leading_comments(text)))


def device_counts(text: str) -> tuple[int | None, int | None]:
    """The replica and partition counts of the header line, which the proto has no place for."""
    header = _HEADER.search(text)
    found = [
        header and re.search(rf"\b{name}\s*=\s*(\d{{1,9}})", header[0]) for name in ("replica_count", "num_partitions")
    ]
    replicas, partitions = (int(each[1]) if each else None for each in found)
    return replicas, partitions


def parse(text: str) -> bytes:
    """A serialised HloModuleProto. XLA would fill elided constants with junk, so they become placeholders."""
    if "{...}" in text:
        placeholder = f'custom-call(), custom_call_target="{ELIDED}"'
        text = _ELIDED_CONSTANT.sub(lambda found: placeholder if found[1] else found[0], text)
    try:
        serialized: bytes = client.call("parse", "parsing the module", text=text.encode())
    except RunnerError as error:
        if found := _PARSER_ERROR.search(str(error)):
            raise InputError(f"line {found[1]}, column {found[2]}: {found[3][:300]}") from None
        raise
    return serialized
