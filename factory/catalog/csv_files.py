"""Writes CSV in which text stays text, for spreadsheets and for PsychoPy.

A cell that they would take for something else is guarded with a leading apostrophe.
"""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

_START_OF_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d*\.?\d+")
# PsychoPy reads its conditions with pandas, to which these mean "no value".
_NO_VALUE = re.compile(r"#N/A( N/A)?|#NA|1\.#(IND|QNAN)|<NA>|N/A|n/a|NA|NULL|null|None")
# A number in its usual spelling, with no leading zeros and no more digits than a float holds.
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})?(\.\d+)?([eE][+-]\d\d?)?", re.ASCII)


def for_spreadsheets(value: object) -> object:
    """Guards text that a spreadsheet would take for a formula. A number with a sign stays as it is."""
    if isinstance(value, str) and _START_OF_FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return "'" + value
    return value


def for_experiments(value: object) -> object:
    """Guards text that PsychoPy or a spreadsheet would change."""
    if isinstance(value, str) and _is_changed_by_psychopy(value):
        return "'" + value
    return for_spreadsheets(value)


def unguarded(cell: str) -> str:
    """Undoes `for_experiments`. An apostrophe that it would not have added is part of the text, and stays."""
    if cell.startswith("'") and for_experiments(cell[1:]) == cell:
        return cell[1:]
    return cell


def _is_changed_by_psychopy(text: str) -> bool:
    """PsychoPy runs `[text]` as code, loses `None` and `NA`, and takes `007` and `1,000` for 7 and 1."""
    if text.startswith("[") and text.endswith("]"):
        return True
    if _NO_VALUE.fullmatch(text):
        return True
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return not _PLAIN_NUMBER.fullmatch(text)


def write_table(
    file: TextIO,
    columns: Iterable[str],
    rows: Iterable[Iterable[object]],
    guard: Callable[[object], object] = for_spreadsheets,
) -> None:
    """Writes the headings and the rows to an open file. `guard` is applied to each cell of the rows."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([for_spreadsheets(name) for name in columns])
    for row in rows:
        writer.writerow(map(guard, row))


def write_csv(path: Path, rows: Sequence[Mapping[str, object]], encoding: str = "utf-8") -> None:
    """Writes a table for an experiment program. All rows must have the same keys, in the same order."""
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        write_table(file, rows[0].keys(), (row.values() for row in rows), guard=for_experiments)
