"""CSV in which text stays text, for spreadsheets and for PsychoPy. Where it would not, it gets a leading apostrophe."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

# PsychoPy reads its conditions with pandas, to which these mean "no value".
_NO_VALUE = re.compile(r"#N/A( N/A)?|#NA|1\.#(IND|QNAN)|<NA>|N/A|n/a|NA|NULL|null|None")
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})?(\.\d+)?([eE][+-]\d\d?)?", re.ASCII)


def for_spreadsheets(value: object) -> object:
    """Guards what would be taken for a formula. Numbers stay numbers."""
    if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) and not re.fullmatch(r"[+-]\d*\.?\d+", value):
        return "'" + value
    return value


def for_experiments(value: object) -> object:
    """PsychoPy also runs `[text]` as code, loses `None` and `NA`, and takes `007` and `1,000` for 7 and 1."""
    if isinstance(value, str) and (
        (value.startswith("[") and value.endswith("]")) or _NO_VALUE.fullmatch(value) or _passes_for_a_number(value)
    ):
        return "'" + value
    return for_spreadsheets(value)


def _passes_for_a_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return not _PLAIN_NUMBER.fullmatch(text)


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and for_experiments(cell[1:]) == cell else cell


def write_table(
    file: TextIO,
    columns: Iterable[str],
    rows: Iterable[Iterable[object]],
    guard: Callable[[object], object] = for_spreadsheets,
) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(for_spreadsheets, columns))
    writer.writerows(map(guard, row) for row in rows)


def write_csv(path: Path, rows: Sequence[Mapping[str, object]], encoding: str = "utf-8") -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        write_table(file, rows[0], (row.values() for row in rows), for_experiments)
