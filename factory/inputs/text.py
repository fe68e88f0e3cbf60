"""Text files as editors and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TextIO

from charset_normalizer import from_bytes

from factory.errors import BadInput, Problems

MAX_TABLE_BYTES = 256 * 2**20
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]


def read_text(data: bytes) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")):
        raise BadInput("is a workbook or document, not plain text; save it as text (for a table, as CSV UTF-8)")
    match = from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=99, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise BadInput("is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return unicodedata.normalize("NFC", re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a")))


def column_name(heading: str) -> str:
    """`Real-world size` becomes `real_world_size`."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _records(text: str, separator: str, whole: bool = False) -> Iterator[tuple[int, list[str]]]:
    # An open quotation mark would swallow the rest of the file, and with it the added last line.
    reader = csv.reader(io.StringIO(text + "\n\0"), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\0"):
                if whole and cells != ["\0"]:
                    raise BadInput(f"a quotation mark before {cells[-1][:30]!r} is never closed")
                return
            if any(trimmed := [cell.strip().strip("\u200b\ufeff") for cell in cells]):
                yield reader.line_num, trimmed
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num}: {error}; look for a quotation mark that is never closed") from None


def read_table(data: bytes, required: Sequence[str]) -> list[TableRow]:
    """The header is the first row that names a required column, which also tells the separator."""
    if len(data) > MAX_TABLE_BYTES:
        raise BadInput(f"is over the limit of {MAX_TABLE_BYTES >> 20} MB for a table; split it")
    text = read_text(data)
    headers = [
        (line, -len(cells), _SEPARATORS.index(separator), cells)
        for separator in _SEPARATORS
        for line, cells in islice(_records(text, separator), _TITLE_ROWS)
        if set(required) & set(map(column_name, cells))
    ]
    if not headers:
        first = text.strip().partition("\n")[0][:80]
        raise BadInput(f"has no column {' or '.join(map(repr, required))}; its first row is {first!r}")
    # A title may be a lone word like "Path", so the widest candidate wins.
    header_line, _, choice, headings = min(headers, key=lambda header: (header[1], header[0], header[2]))
    names = [column_name(heading) for heading in headings]
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise BadInput(f"line {header_line}: more than one column is named {min(repeated)!r}; rename or remove one")
    return _body(_records(text, _SEPARATORS[choice], whole=True), header_line, names)


def _body(records: Iterator[tuple[int, list[str]]], header_line: int, names: list[str]) -> list[TableRow]:
    rows, problems = [], Problems()
    first_named = next(index for index, name in enumerate(names) if name)  # R and pandas put row numbers before it
    for line, cells in records:
        if line <= header_line or (column_name(cells[0]) == names[0] and list(map(column_name, cells)) == names):
            continue
        if any(cells[len(names) :]) or any(c and not n for n, c in list(zip(names, cells, strict=False))[first_named:]):
            problems.add(f"line {line}: has a cell with no heading; name its column, or quote a value with a separator")
        rows.append(
            TableRow(line, {name: cell for name, cell in zip(names, cells + [""] * len(names), strict=False) if name})
        )
    problems.raise_any()
    return rows


def as_cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe. Numbers stay numbers."""
    if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) and not re.fullmatch(r"[+-]\d*\.?\d+", value):
        return "'" + value
    return value


def write_table(file: TextIO, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_cell, columns))
    writer.writerows(map(as_cell, row) for row in rows)
