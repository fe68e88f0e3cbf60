"""A progress bar on a terminal, which becomes a line every few seconds in a log file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from factory.commands.terminal import complain

_FIRST_PAUSE, _LONGEST_PAUSE = 5, 60  # seconds between lines
_MANY_IMAGES = 200


@contextmanager
def showing_progress() -> Iterator[Callable[[float, str], None]]:
    """Yields a function of the share that is done, and a description."""
    if not sys.stderr.isatty():
        started, due = time.monotonic(), 0.0

        def log(share: float, text: str) -> None:
            nonlocal due
            if (now := time.monotonic()) >= due:
                due = now + min(_LONGEST_PAUSE, max(_FIRST_PAUSE, (now - started) / 10))
                complain(f"{time.strftime('%H:%M:%S')} {share:4.0%} {text}")

        yield log
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn

    columns = SpinnerColumn(), BarColumn(20), TaskProgressColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("checking", total=1.0001)
        yield lambda share, text: bar.update(task, completed=share, description=escape(text))


def reporting_checks(show: Callable[[float, str], None]) -> Callable[[int, int], None]:
    """For the first reading of the images. A short one passes in silence."""

    def report(done: int, total: int) -> None:
        if total >= _MANY_IMAGES or time.monotonic() - started > _FIRST_PAUSE:
            show(done / total, f"checking images: {done:,} of {total:,}")

    started = time.monotonic()
    return report
