"""Plain text for terminals and log files."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress


def printable(value: object) -> str:
    """A file name or label cannot send control codes to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(value))


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def complain(line: str) -> None:
    with suppress(OSError):  # the terminal may have closed, which must not keep a run from publishing
        print(printable(line), file=sys.stderr, flush=True)


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.5g}" if isinstance(value, float) else printable(value)

    lines = [list(map(cell, line)) for line in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(row[index], int | float) for row in rows) for index in range(len(columns))]
    for line in lines[0], ["-" * width for width in widths], *lines[1:]:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in cells).rstrip())
