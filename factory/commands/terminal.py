"""Prints plain text for terminals and log files."""

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

MAX_LISTED = 50  # lines of a list that is only meant to give an idea, such as that of damaged files

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def say(line: str = "") -> None:
    """Prints a result, on standard output."""
    print(printable(line), flush=True)


def say_aside(line: str) -> None:
    """Prints an error or progress, on standard error."""
    with suppress(OSError):  # the terminal may have closed, which must not keep a run from publishing its catalog
        print(printable(line), file=sys.stderr, flush=True)


def printable(value: object) -> str:
    """Spells out control codes, so that a file name or a label cannot send them to the terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def to_two_digits(number: float | None) -> float | None:
    """Rounds an estimate or a score to two significant digits."""
    return None if number is None else float(f"{number:.2g}")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints numbers aligned to the right, and text to the left."""
    columns = [_aligned_column(heading, [row[index] for row in rows]) for index, heading in enumerate(headings)]
    for cells in zip(*columns, strict=True):
        print("  ".join(cells).rstrip())


def print_records(records: Sequence[Mapping[str, object]]) -> None:
    """Prints a table with the keys of the first record as its headings."""
    print_table(list(records[0]), [list(record.values()) for record in records])


def _aligned_column(heading: str, values: Sequence[object]) -> list[str]:
    """Returns the heading, a rule and the cells, all of one width."""
    heading = printable(heading)
    cells = [_as_cell(value) for value in values]
    width = max(len(text) for text in [heading, *cells])
    has_numbers = any(isinstance(value, int | float) for value in values)
    align = str.rjust if has_numbers else str.ljust
    return [align(text, width) for text in [heading, "-" * width, *cells]]


def _as_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.5g}"
    return printable(value)
