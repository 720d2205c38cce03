"""How reports show themselves in Python: as the terminal's summary, and in a notebook as the page.

Message classes cannot be subclassed, so importing this module gives the generated ones their methods.
"""

from collections.abc import Callable
from typing import Any

from xla_runner.proto.report_pb2 import Blame, Passes, Report
from xla_runner.reports import summary
from xla_runner.verdicts.verdict import Verdict


def as_text(result: Report | Blame | Passes) -> str:
    # A message that is still being filled in has no verdict.
    if result.verdict not in list(Verdict):
        return f"<{type(result).__name__} without a verdict>"
    if isinstance(result, Passes):
        from xla_runner.reports import passes

        return passes.as_text(result).rstrip("\n")
    return summary.as_text(result).rstrip("\n")


def _as_html(result: Report | Blame) -> str:
    from xla_runner.reports import page, pieces

    if isinstance(result, Blame):
        return page.fragment([result.report], result)
    return page.fragment(pieces.by_piece(result))


def _assert_passes(result: Report | Blame | Passes) -> Report | Blame | Passes:
    """Raise AssertionError, with the whole summary, unless the verdict is a pass."""
    __tracebackhide__ = True
    if not Verdict(result.verdict).passes:
        raise AssertionError(as_text(result))
    return result


def _add_methods(message: type, **methods: Callable[..., Any]) -> None:
    for name, method in methods.items():
        setattr(message, name, method)


for _message in (Report, Blame, Passes):
    _add_methods(_message, __str__=as_text, __repr__=as_text, assert_passes=_assert_passes)
for _message in (Report, Blame):
    _add_methods(_message, _repr_html_=_as_html)
