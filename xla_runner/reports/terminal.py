"""Writing to a terminal, with colour and ruled tables, or to a pipe, as plain text."""

import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def harmless(text: str) -> str:
    """Names from files must not reach the terminal as escape sequences."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class Terminal:
    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        self.interactive = self._stream.isatty()

    @cached_property
    def _console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._stream, highlight=False, markup=False, emoji=False)

    def line(self, *pieces: str | tuple[str, str]) -> None:
        """Each piece is text, or text and its style."""
        styled = [(harmless(each), "") if isinstance(each, str) else (harmless(each[0]), each[1]) for each in pieces]
        if self.interactive:
            from rich.text import Text

            self._console.print(Text.assemble(*styled), soft_wrap=True)
        else:
            print("".join(text for text, _ in styled), file=self._stream, flush=True)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], indent: int = 0) -> None:
        cells = [[harmless(cell) for cell in row] for row in (header, *rows)]
        if self.interactive:
            from rich import box
            from rich.padding import Padding
            from rich.table import Column, Table

            table = Table(
                *(Column(title, overflow="fold") for title in cells[0]),
                box=box.SIMPLE_HEAD,
                show_edge=False,
                pad_edge=False,
            )
            for row in cells[1:]:
                table.add_row(*row)
            self._console.print(Padding.indent(table, indent))
            return
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = (" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        print("\n".join(lines), file=self._stream, flush=True)

    @contextmanager
    def progress(self, text: Callable[[], str]) -> Iterator[None]:
        """A spinner, on a terminal and only once the work has taken a moment."""
        if not self.interactive:
            yield
            return
        done = threading.Event()

        def spin() -> None:
            if done.wait(0.5):
                return
            from rich.live import Live
            from rich.spinner import Spinner
            from rich.text import Text

            spinner = Spinner("dots")
            with Live(spinner, console=self._console, transient=True, redirect_stdout=False, redirect_stderr=False):
                while not done.is_set():
                    spinner.update(text=Text(harmless(text())))
                    done.wait(0.1)

        thread = threading.Thread(target=spin, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
