"""Reads the cells of delimited text, workbooks and JSON as text. tables.py finds the header among them."""

import csv
import io
import json
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from factory.errors import BadInput

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

MAX_TABLE_BYTES = 256 * 2**20
_END_MARK = "\0"  # no text that `read_text` accepts has it


class Line(NamedTuple):
    number: int  # from 1, as an editor or a spreadsheet shows it
    cells: list[str]


def check_table_size(n_bytes: int) -> None:
    if n_bytes > MAX_TABLE_BYTES:
        raise BadInput(f"is over the limit of {MAX_TABLE_BYTES >> 20} MB for a table; split it")


@contextmanager
def allowing_long_cells() -> Iterator[None]:
    """Lifts the limit of the `csv` module for a while. jsPsych keeps whole pages of HTML in a cell."""
    previous_limit = csv.field_size_limit(MAX_TABLE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def delimited_lines(text: str, separator: str, *, refuse_open_quote: bool) -> Iterator[Line]:
    """Yields the lines that are not blank. A quotation mark that is never closed ends them, or is refused."""
    # Such a mark swallows the rest of the text into its cell, and with it the line that is added here. The reader's
    # `strict` would notice it too, but would also refuse a space between a closing mark and the separator.
    reader = csv.reader(io.StringIO(f"{text}\n{_END_MARK}"), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if cells and cells[-1].endswith(_END_MARK):
            if refuse_open_quote and cells != [_END_MARK]:
                raise BadInput(f"a quotation mark before {cells[-1][:30]!r} is never closed; close or remove it")
            return
        trimmed = _trimmed(cells)
        if any(trimmed):
            yield Line(reader.line_num, trimmed)


def workbook_lines(data: bytes) -> dict[str, list[Line]]:
    """Returns the rows that are not blank, by the name of their sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(b"PK"):  # a ZIP archive, which may be far larger once it is unpacked
            check_table_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {name: _sheet_lines(workbook, name) for name in workbook.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise BadInput(f"is not a workbook that can be read ({error}); save it again, or as CSV UTF-8") from None


def _sheet_lines(workbook: CalamineWorkbook, name: str) -> list[Line]:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        merged_ranges = []
    rows = sheet.to_python(skip_empty_area=False)

    # A label that is merged down over several rows belongs to each of them. The slices allow for an empty range.
    for (top, left), (bottom, _) in merged_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]

    lines = []
    for number, row in enumerate(rows, 1):
        cells = _trimmed(_workbook_cell_as_text(value) for value in row)
        if any(cells):
            lines.append(Line(number, cells))
    return lines


def _workbook_cell_as_text(value: object) -> str:
    """Writes a value as a spreadsheet would in a CSV file."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    return unicodedata.normalize("NFC", str(value))


def json_lines(text: str) -> Iterator[Line]:
    """Reads a list of objects, as jsPsych saves it. Line 0 has all their keys, and the others count the objects."""
    try:
        objects = [dict(item) for item in json.loads(text)]
    except (ValueError, TypeError, RecursionError) as error:
        raise BadInput(f"is not a JSON list of objects ({error})") from None
    keys = list(dict.fromkeys(key for item in objects for key in item))
    yield Line(0, keys)
    for number, item in enumerate(objects, 1):
        values = [item.get(key, "") for key in keys]
        yield Line(number, _trimmed(value if isinstance(value, str) else json.dumps(value) for value in values))


def _trimmed(cells: Iterable[str]) -> list[str]:
    """Also removes the no-break and zero-width spaces that come with pasted text."""
    return [cell.replace("\xa0", " ").strip().strip("\u200b\ufeff") for cell in cells]
