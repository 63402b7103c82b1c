"""What commands print."""

import contextlib
import json
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import click

_LOG_INTERVAL = 15  # seconds between progress lines where there is no terminal to draw on


def printable(text: str) -> str:
    """Labels and file names must not move the cursor or start a new line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def say_json(content: object) -> None:
    click.echo(json.dumps(content))


def say_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    say(title)
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Let Ctrl-C wait until a result is on disk."""
    received = []
    before = signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
    if received:
        raise KeyboardInterrupt


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the work that is done."""
    if not sys.stderr.isatty():
        yield _progress_lines(title)
        return
    from rich import progress
    from rich.console import Console

    columns = (title, progress.BarColumn(), progress.TaskProgressColumn())
    left = (progress.TimeRemainingColumn(), "left")
    # A run's steps may be minutes apart, so its speed is taken over all of it.
    style: dict[str, Any] = {"transient": True, "speed_estimate_period": float("inf")}
    with progress.Progress(*columns, *left, console=Console(stderr=True), **style) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


def _progress_lines(title: str) -> Callable[[float], None]:
    started = reported = time.monotonic()

    def report(share: float) -> None:
        nonlocal reported
        now = time.monotonic()
        if now - reported >= _LOG_INTERVAL and 0 < share < 1:
            reported = now
            left = timedelta(seconds=round((now - started) * (1 - share) / share))
            note(f"{title}: {share:.0%}, about {left} left")

    return report
