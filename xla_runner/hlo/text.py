"""HLO text as users have it. XLA does the parsing."""

import itertools
import re

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo.module import ELIDED
from xla_runner.worker import client

# The newest release whose syntax we know.
_NEWEST_JAXLIB = (0, 12, 2)
_SKIPPED = r'"(?:[^"\\]|\\.)*+"|/\*.*?\*/|//[^\n]*+'
_ELIDED_CONSTANT = re.compile(
    rf"{_SKIPPED}|\b(constant\(\s*+(?:\{{\.\.\.\}}|\([^()]*?\{{\.\.\.\}}[^()]*+\))\s*+\))", re.DOTALL
)
_NEWER_SPELLING = re.compile(
    rf"{_SKIPPED}|(?P<order>, order=TOTAL\b)|(?P<largest>\blargest=\w+), is_stable=true\b", re.DOTALL
)
_NAME = r"%?[A-Za-z_][\w.-]*+"
_ELEMENT_OR_LANDMARK = re.compile(
    rf"{_SKIPPED}|(?P<instruction>^[ \t]*(?:ROOT[ \t]+)?{_NAME}[ \t]+=[ \t])|(?P<end>^[ \t]*\}})"
    rf"|(?<![\w.%-])(?P<tuple>{_NAME})(?P<indices>(?:#\d+)+)",
    re.DOTALL | re.MULTILINE,
)
_HEADER = re.compile(r"^[ \t]*HloModule\b.*", re.MULTILINE)
_COMMENTS = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_MLIR_START = re.compile(r'#[\w.]+ *=|![\w.]+ *=|"?(builtin\.)?module\b"?\s*[@{(a]|"?func\.func\b|sdy\.mesh\b')
# A computation's name, perhaps its signature, and its first instruction's name.
_COMPUTATION_START = re.compile(rf"{_NAME}\s*(?:\(.*\)\s*->.*)?\{{\s*(?://.*\s*)*(?:ROOT\s+)?{_NAME}\s*=")
_PARSER_ERROR = re.compile(r"was parsing (\d+):(\d+): error: (.*)")
_UNKNOWN_WORD = re.compile(r"unexpected attribute|[Uu]nknown|expects (?:opcode|primitive type|\w+ but sees)|[Ii]nvalid")


def without_leading_comments(text: str) -> str:
    found = _COMMENTS.match(text)
    return text[found.end() if found else 0 :]


def is_mlir(text: str) -> bool:
    return bool(_MLIR_START.match(without_leading_comments(text)))


def starts_a_module(text: str) -> bool:
    start = without_leading_comments(text)
    return bool(re.match(r"HloModule\s|ENTRY\s", start) or _COMPUTATION_START.match(start)) or is_mlir(start)


def device_counts(text: str) -> tuple[int | None, int | None]:
    """The replica and partition counts of the header line, which the proto has no place for."""
    header = _HEADER.search(text)
    found = [
        header and re.search(rf"\b{name}\s*=\s*(\d{{1,9}})", header[0]) for name in ("replica_count", "num_partitions")
    ]
    replicas, partitions = (int(each[1]) if each else None for each in found)
    return replicas, partitions


def _with_placeholders(text: str) -> str:
    """XLA would fill elided constants with junk."""
    placeholder = f'custom-call(), custom_call_target="{ELIDED}"'
    return _ELIDED_CONSTANT.sub(lambda found: placeholder if found[1] else found[0], text)


def _in_older_spelling(text: str) -> str:
    """Newer releases print a total order, and a top-k's stability, in ways that older parsers refuse."""
    return _NEWER_SPELLING.sub(
        lambda found: ", type=TOTALORDER" if found["order"] else found["largest"] or found[0], text
    )


def _with_elements_spelt_out(text: str) -> str:
    """Newer releases write `%tuple#0`. Its get-tuple-element goes before the first user, on the same line."""
    pieces: list[str] = []
    defined: dict[tuple[str, str], str] = {}
    numbers, copied, before_instruction = itertools.count(), 0, None
    for found in _ELEMENT_OR_LANDMARK.finditer(text):
        if found["end"]:
            defined.clear()
        elif found["instruction"]:
            pieces += [text[copied : found.start()], ""]
            copied, before_instruction = found.start(), len(pieces) - 1
        elif found["tuple"] and before_instruction is not None:
            name = found["tuple"].removeprefix("%")
            for index in found["indices"].split("#")[1:]:
                if (name, index) not in defined:
                    defined[name, index] = element = f"{name}_{index}.element{next(numbers)}"
                    pieces[before_instruction] += f"%{element} = get-tuple-element(%{name}), index={index} "
                name = defined[name, index]
            pieces += [text[copied : found.start()], f"%{name}"]
            copied = found.end()
    return "".join([*pieces, text[copied:]])


def parse(text: str) -> bytes:
    """A serialised HloModuleProto."""
    if "{...}" in text:
        text = _with_placeholders(text)
    if ", order=TOTAL" in text or re.search(r"largest=\w+, is_stable=true", text):
        text = _in_older_spelling(text)
    if re.search(r"#\d", text):
        text = _with_elements_spelt_out(text)
    # XLA takes a computation with a signature only in a module.
    header = "HloModule pasted\n" if _COMPUTATION_START.match(without_leading_comments(text)) else ""
    try:
        serialized: bytes = client.call("parse", "parsing the module", text=(header + text).encode())
    except RunnerError as error:
        if found := _PARSER_ERROR.search(str(error)):
            line, problem = int(found[1]) - header.count("\n"), found[3][:300]
            advice = _advice_on_jaxlib() if _UNKNOWN_WORD.search(problem) else ""
            raise InputError(f"line {line}, column {found[2]}: {problem}{advice}") from None
        raise
    return serialized


def _advice_on_jaxlib() -> str:
    from importlib.metadata import version

    installed = version("jaxlib")
    is_older = tuple(map(int, re.findall(r"\d+", installed)[:3])) < _NEWEST_JAXLIB
    wanted = f">={'.'.join(map(str, _NEWEST_JAXLIB))}" if is_older else f">{installed}"
    return (
        f". If a newer XLA than that of jaxlib {installed} wrote it, run `pip install 'jaxlib{wanted}'`, "
        "which may need a newer Python"
    )
