"""Shows progress as a bar on a terminal, and as a line every few seconds in a log file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from factory.commands.terminal import say_aside

ShowProgress = Callable[[float, str], None]  # takes the share that is done, from 0 to 1, and a description

# These are the seconds between two lines of a log. The pause grows to a tenth of the time that has passed.
_SHORTEST_PAUSE = 5
_LONGEST_PAUSE = 60
_MANY_IMAGES = 200


@contextmanager
def showing_progress() -> Iterator[ShowProgress]:
    if not sys.stderr.isatty():
        yield _ProgressLog().show
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn

    columns = SpinnerColumn(), BarColumn(20), TaskProgressColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        # One stage may reach 1 before the next begins. The total lies above it, so that the spinner keeps turning.
        task = bar.add_task("checking", total=1.0001)
        yield lambda share, text: bar.update(task, completed=share, description=escape(text))


class _ProgressLog:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._next_line = self._started

    def show(self, share: float, text: str) -> None:
        now = time.monotonic()
        if now < self._next_line:
            return
        pause = min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, (now - self._started) / 10))
        self._next_line = now + pause
        say_aside(f"{time.strftime('%H:%M:%S')} {share:4.0%} {text}")


def reporting_checks(show: ShowProgress) -> Callable[[int, int], None]:
    """Returns an `on_check` function, which shows how many images have been checked if that takes a while."""
    started = time.monotonic()

    def on_check(done: int, total: int) -> None:
        if total >= _MANY_IMAGES or time.monotonic() - started > _SHORTEST_PAUSE:
            show(done / total, f"checking images: {done:,} of {total:,}")

    return on_check
