"""Reads tables as spreadsheets and experiment programs save them: delimited text, workbooks and JSON.

The caller names the columns that it looks for. The header is a row near the top that has one of them, and that also
tells which separator or sheet the table has. `csv.Sniffer` could not be told this, and would guess.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, Problems
from factory.inputs.table_formats import (
    Line,
    allowing_long_cells,
    check_table_size,
    delimited_lines,
    json_lines,
    workbook_lines,
)
from factory.inputs.text import WORKBOOK_SIGNATURES, read_text

_SEPARATORS = ",;\t|"
_LINES_TO_SEARCH = 20  # for the header, which may come after a title
_JSON_LIST_OF_OBJECTS = re.compile(r'\s*\[\s*\{\s*"')


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]  # by the names of their columns


class Table(NamedTuple):
    headings: dict[str, str]  # as they are written, by the names of their columns
    rows: list[TableRow]


class _Header(NamedTuple):
    line: int
    headings: list[str]
    names: list[str]  # empty for a column without a heading


def column_name(heading: str) -> str:
    """`Real-world size` becomes `real_world_size`."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def open_table(
    path: Path, required: Sequence[str], *, allow_repeats: bool = False, allow_spaces: bool = False
) -> Table:
    """Reads a table that has at least one of the `required` columns.

    With `allow_repeats`, a repeated heading gets a number, as in `name 2`, where it would otherwise be refused.
    With `allow_spaces`, the cells may also be separated by spaces, if no other separator gives such a header.
    """
    try:
        check_table_size(path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise BadInput(error.strerror or "cannot be read") from None
    return _parse(data, required, allow_repeats=allow_repeats, allow_spaces=allow_spaces)


def read_table_file(
    path: Path, required: Sequence[str], *, allow_repeats: bool = False, allow_spaces: bool = False
) -> list[TableRow]:
    """Returns only the rows of `open_table`."""
    return open_table(path, required, allow_repeats=allow_repeats, allow_spaces=allow_spaces).rows


def read_table(data: bytes, required: Sequence[str]) -> list[TableRow]:
    """Returns the rows of a table that is in memory, and has at least one of the `required` columns."""
    return _parse(data, required, allow_repeats=False, allow_spaces=False).rows


def _parse(data: bytes, required: Sequence[str], *, allow_repeats: bool, allow_spaces: bool) -> Table:
    check_table_size(len(data))
    with allowing_long_cells():
        if data.startswith(WORKBOOK_SIGNATURES):
            header, lines = _find_in_workbook(data, required)
        else:
            text = read_text(data)
            if _JSON_LIST_OF_OBJECTS.match(text):
                header, lines = _find_in_json(text, required)
            else:
                header, lines = _find_in_delimited_text(text, required, allow_spaces=allow_spaces)
        names = _distinct_names(header, allow_repeats=allow_repeats)
        rows = _rows_below(header, names, lines)
    headings = {name: heading for name, heading in zip(names, header.headings, strict=True) if name}
    return Table(headings, rows)


def _find_in_workbook(data: bytes, required: Sequence[str]) -> tuple[_Header, Iterable[Line]]:
    sheets = workbook_lines(data)
    headers = {}
    for name, lines in sheets.items():
        if header := _find_header(lines, required):
            headers[name] = header
    if len(headers) > 1:
        raise BadInput(f"has a table on each of the sheets {', '.join(map(repr, headers))}; keep one in each file")
    if not headers:
        first_rows = [",".join(lines[0].cells) for lines in sheets.values() if lines]
        raise _missing_column(required, first_rows[0] if first_rows else "")
    name, header = headers.popitem()
    return header, sheets[name]


def _find_in_json(text: str, required: Sequence[str]) -> tuple[_Header, Iterable[Line]]:
    lines = json_lines(text)
    keys = next(lines)
    header = _find_header([keys], required)
    if header is None:
        raise _missing_column(required, ",".join(keys.cells))
    return header, lines


def _find_in_delimited_text(
    text: str, required: Sequence[str], *, allow_spaces: bool
) -> tuple[_Header, Iterable[Line]]:
    headers = _headers_by_separator(text, _SEPARATORS, required)
    if allow_spaces and not headers:
        headers = _headers_by_separator(text, " ", required)
    if not headers:
        first_row, _, _ = text.strip().partition("\n")
        raise _missing_column(required, first_row)
    # The separator is the one that gives the most columns, and then the earliest header.
    separator = min(headers, key=lambda separator: (-len(headers[separator].names), headers[separator].line))
    return headers[separator], delimited_lines(text, separator, refuse_open_quote=True)


def _headers_by_separator(text: str, separators: str, required: Sequence[str]) -> dict[str, _Header]:
    headers = {}
    for separator in separators:
        # With a wrong separator, a quotation mark may well seem to stay open.
        lines = delimited_lines(text, separator, refuse_open_quote=False)
        if header := _find_header(lines, required):
            headers[separator] = header
    return headers


def _find_header(lines: Iterable[Line], required: Sequence[str]) -> _Header | None:
    """Of the lines that name a required column, takes the one with the most names. A title may be the word "Path"."""
    candidates = []
    for line in islice(lines, _LINES_TO_SEARCH):
        names = [column_name(cell) for cell in line.cells]
        if any(name in required for name in names):
            candidates.append(_Header(line.number, line.cells, names))
    return max(candidates, key=lambda header: len(header.names) - header.names.count(""), default=None)


def _missing_column(required: Sequence[str], first_row: str) -> BadInput:
    names = " or ".join(repr(name) for name in required[:3])
    return BadInput(f"has no column {names}; its first row is {first_row[:80]!r}")


def _distinct_names(header: _Header, *, allow_repeats: bool) -> list[str]:
    counts = Counter[str]()
    names = []
    for name in header.names:
        counts[name] += 1
        if not name or counts[name] == 1:
            names.append(name)
        elif allow_repeats:
            names.append(f"{name} {counts[name]}")
        else:
            raise BadInput(f"line {header.line}: more than one column is named {name!r}; rename or remove one")
    return names


def _rows_below(header: _Header, names: list[str], lines: Iterable[Line]) -> list[TableRow]:
    named_columns = {name: index for index, name in enumerate(names) if name}
    # R and pandas put row numbers, without a heading, before the first named column. Later ones must be empty.
    first_named = min(named_columns.values())
    unnamed_columns = [index for index in range(first_named, len(names)) if not names[index]]

    problems = Problems()
    rows = []
    for number, cells in lines:
        if number <= header.line or _repeats_header(cells, header):
            continue
        cells = cells + [""] * (len(names) - len(cells))
        if any(cells[len(names) :]) or any(cells[index] for index in unnamed_columns):
            problems.add(
                f"line {number}: has a cell with no heading; name its column, or quote a value with a separator"
            )
        # Most cells of a long table repeat others, and one string for each value halves its memory.
        rows.append(TableRow(number, {name: sys.intern(cells[index]) for name, index in named_columns.items()}))
    problems.raise_any()
    return rows


def _repeats_header(cells: list[str], header: _Header) -> bool:
    """Files that were joined into one repeat their header. The first cell rules most lines out quickly."""
    return column_name(cells[0]) == header.names[0] and [column_name(cell) for cell in cells] == header.names
