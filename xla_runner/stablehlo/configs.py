"""The attributes in a custom call's backend config, as MLIR's parser reads them."""

from collections.abc import Iterable
from typing import Any

from xla_runner.stablehlo import program
from xla_runner.stablehlo.program import Entries
from xla_runner.worker import client

_MOST_REMEMBERED = 1 << 16
_parsed: dict[bytes, Entries] = {}


def _remember(config: bytes, entries: Entries) -> Entries:
    if len(_parsed) >= _MOST_REMEMBERED:
        _parsed.clear()
    _parsed[config] = entries
    return entries


def remembered(entries: Entries) -> bytes:
    """The backend config that holds `entries`."""
    config = entries.text.encode()
    _remember(config, entries)
    return config


def _may_have_attributes(config: bytes) -> bool:
    """JSON, the other usual form, has no equals signs."""
    return b"=" in config and config.isascii()


def prepare(configs: Iterable[bytes]) -> None:
    """Parse these now, in one request, because later the worker is busy compiling."""
    new = [config for config in set(configs) if config not in _parsed and _may_have_attributes(config)]
    if not new:
        return
    texts = [config if config.lstrip().startswith(b"{") else b"{%s}" % config for config in new]
    answers = client.call("mlir", "reading a backend config", action="attributes", texts=texts)
    for config, answer in zip(new, answers, strict=True):
        _remember(config, program.attribute(answer) if answer else Entries())


def attributes(config: bytes) -> dict[str, Any]:
    """Numbers, booleans, strings, lists, arrays and dictionaries by name. None are found in any other syntax."""
    prepare([config])
    return dict(_parsed.get(config, {}))
