"""How reports show themselves in Python: as the terminal's summary, and in a notebook as the page.

Message classes cannot be subclassed, so importing this module gives the generated ones their methods.
"""

from collections.abc import Callable
from typing import Any

from xla_runner.proto.report_pb2 import Blame, Passes, Report
from xla_runner.reports import summary
from xla_runner.verdicts.verdict import Verdict


def as_text(result: Report | Blame) -> str:
    # A message that is still being filled in has no verdict.
    if result.verdict not in list(Verdict):
        return f"<{type(result).__name__} without a verdict>"
    return summary.as_text(result).rstrip("\n")


def _passes_as_text(result: Passes) -> str:
    from xla_runner.reports import passes

    return passes.as_text(result) if result.verdict else "<Passes without a verdict>"


def _as_html(result: Report | Blame) -> str:
    from xla_runner.reports import page, pieces

    return (
        page.fragment([result.report], result) if isinstance(result, Blame) else page.fragment(pieces.by_piece(result))
    )


def _assert_passes(result: Report | Blame) -> Report | Blame:
    """Raise AssertionError, with the whole summary, unless the verdict is a pass."""
    __tracebackhide__ = True
    if not Verdict(result.verdict).passes:
        raise AssertionError(as_text(result))
    return result


_METHODS: dict[str, Callable[..., Any]] = {
    "__str__": as_text,
    "__repr__": as_text,
    "_repr_html_": _as_html,
    "assert_passes": _assert_passes,
}
for _message in (Report, Blame):
    for _name, _method in _METHODS.items():
        setattr(_message, _name, _method)
for _name in ("__str__", "__repr__"):
    setattr(Passes, _name, _passes_as_text)
