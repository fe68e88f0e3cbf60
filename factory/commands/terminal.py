"""Plain text for terminals and log files."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any


def printable(value: object) -> str:
    """A file name or label cannot send control codes to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(value))


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def complain(line: str) -> None:
    with suppress(OSError):  # the terminal may have closed, which must not keep a run from publishing
        print(printable(line), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    for unit, length in ("d", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.5g}" if isinstance(value, float) else printable(value)

    lines = [list(map(cell, line)) for line in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(row[index], int | float) for row in rows) for index in range(len(columns))]
    for line in lines[0], ["-" * width for width in widths], *lines[1:]:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in cells).rstrip())


def describe_progress(progress: dict[str, Any]) -> str:
    """From the fields of `RunProgress`."""
    parts = [f"{progress['made']:,} of {progress['to_make']:,} made"]
    if progress["failed"]:
        parts.append(f"{progress['failed']:,} failed")
    if progress["per_minute"] is not None and progress["seconds_left"] is not None:
        parts += [f"{progress['per_minute']:,.1f} a minute", f"{duration(progress['seconds_left'])} left"]
    workers, awaited = progress["workers"], progress.get("waiting_for") or "workers"
    parts.append(f"{workers} worker{'s' * (workers != 1)}" if workers else f"waiting for {awaited}")
    return ", ".join(parts)
