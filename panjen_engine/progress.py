"""A progress bar for long loops. It shows only in a terminal, and only once they prove slow."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
PATIENCE = 2.0  # seconds


def tracked(items: Iterable[T], total: int, what: str) -> Iterator[T]:
    started, remaining = time.monotonic(), iter(items)
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() - started > PATIENCE and sys.stderr.isatty() and not _showing:
            yield from _with_bar(remaining, done, total, what)


_showing: list[str] = []  # an inner loop leaves the terminal to the outer one


def _with_bar(items: Iterator[T], done: int, total: int, what: str) -> Iterator[T]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    _showing.append(what)
    try:
        with Progress(console=Console(stderr=True), transient=True) as bar:
            yield from bar.track(items, total, completed=done, description=escape(what))
    finally:
        _showing.pop()
