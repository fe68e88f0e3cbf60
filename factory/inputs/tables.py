"""Tables as spreadsheets and experiment programs save them."""

import csv
import io
import json
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from factory.errors import BadInput, Problems
from factory.inputs.text import WORKBOOK_SIGNS, read_text

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

MAX_TABLE_BYTES = 256 * 2**20
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
Record = tuple[int, list[str]]  # a line's number and its cells


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]


class _Header(NamedTuple):
    line: int
    names: list[str]


def column_name(heading: str) -> str:
    """`Real-world size` becomes `real_world_size`."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def read_table(data: bytes, required: Sequence[str], twins: bool = False, spaces: bool = False) -> list[TableRow]:
    """The header is the first row that names one of the `required` columns, which also tells the separator or sheet.

    With `twins`, a repeated heading gets a number, as in `name 2`, where it would otherwise be refused.
    With `spaces`, the cells may also be separated by spaces, if no other separator gives such a header.
    """
    _check_size(len(data))
    if data.startswith(WORKBOOK_SIGNS):
        return _from_workbook(data, required, twins)
    text = read_text(data)
    if re.match(r'\s*\[\s*\{\s*"', text):
        return _from_json(text, required, twins)
    with _long_cells():
        headers = {separator: _header(_records(text, separator), required) for separator in _SEPARATORS}
        if spaces and not any(headers.values()):
            headers[" "] = _header(_records(text, " "), required)
        found = {separator: header for separator, header in headers.items() if header}
        if not found:
            raise _no_column(required, text.strip().partition("\n")[0])
        separator = min(found, key=lambda separator: (-len(found[separator].names), found[separator].line))
        return _body(_records(text, separator, whole=True), found[separator], twins)


def read_table_file(path: Path, required: Sequence[str], twins: bool = False, spaces: bool = False) -> list[TableRow]:
    try:
        _check_size(path.stat().st_size)
        return read_table(path.read_bytes(), required, twins, spaces)
    except OSError as error:
        raise BadInput(error.strerror or "cannot be read") from None


def _check_size(count: int) -> None:
    if count > MAX_TABLE_BYTES:
        raise BadInput(f"is over the limit of {MAX_TABLE_BYTES >> 20} MB for a table; split it")


def _no_column(required: Sequence[str], first_row: str) -> BadInput:
    return BadInput(f"has no column {' or '.join(map(repr, required[:3]))}; its first row is {first_row[:80]!r}")


@contextmanager
def _long_cells() -> Iterator[None]:
    """jsPsych keeps whole pages of HTML in a cell."""
    before = csv.field_size_limit(MAX_TABLE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _trimmed(cells: Iterable[str]) -> list[str]:
    return [cell.replace("\xa0", " ").strip().strip("\u200b\ufeff") for cell in cells]


def _records(text: str, separator: str, whole: bool = False) -> Iterator[Record]:
    # An open quotation mark would swallow the rest of the file, and with it the added last line.
    reader = csv.reader(io.StringIO(text + "\n\0"), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if cells and cells[-1].endswith("\0"):
            if whole and cells != ["\0"]:
                raise BadInput(f"a quotation mark before {cells[-1][:30]!r} is never closed")
            return
        if any(trimmed := _trimmed(cells)):
            yield reader.line_num, trimmed


def _as_text(value: object) -> str:
    """As a CSV file would have it."""
    if isinstance(value, bool):
        return str(value).upper()
    return unicodedata.normalize("NFC", f"{value:.15g}" if isinstance(value, float) else str(value))


def _cells(workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A label that is merged down over several rows belongs to each of them."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:
        sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _from_workbook(data: bytes, required: Sequence[str], twins: bool) -> list[TableRow]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(b"PK"):
            _check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        workbook, sheets = CalamineWorkbook.from_filelike(io.BytesIO(data)), {}
        for name in workbook.sheet_names:
            lines = enumerate((_trimmed(map(_as_text, row)) for row in _cells(workbook, name)), 1)
            sheets[name] = [(line, cells) for line, cells in lines if any(cells)]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise BadInput(f"is not a workbook that can be read ({error}); save it again, or as CSV UTF-8") from None
    found = {name: header for name, records in sheets.items() if (header := _header(records, required))}
    if len(found) > 1:
        raise BadInput(f"has a table on each of the sheets {', '.join(map(repr, found))}; keep one in each file")
    if not found:
        raise _no_column(required, next((",".join(records[0][1]) for records in sheets.values() if records), ""))
    name, header = found.popitem()
    return _body(sheets[name], header, twins)


def _from_json(text: str, required: Sequence[str], twins: bool) -> list[TableRow]:
    """A list of objects, as jsPsych saves it. Its `line` counts the objects."""
    try:
        items = [dict(item) for item in json.loads(text)]
    except (ValueError, TypeError, RecursionError) as error:
        raise BadInput(f"is not a JSON list of objects ({error})") from None
    headings = list(dict.fromkeys(key for item in items for key in item))
    if not (header := _header([(0, headings)], required)):
        raise _no_column(required, ",".join(headings))
    values = ([item.get(key, "") for key in headings] for item in items)
    cells = (_trimmed(value if isinstance(value, str) else json.dumps(value) for value in row) for row in values)
    return _body(enumerate(cells, 1), header, twins)


def _header(records: Iterable[Record], required: Sequence[str]) -> _Header | None:
    """A title may be a lone word like "Path", so the widest candidate wins."""
    candidates = (_Header(line, list(map(column_name, cells))) for line, cells in islice(records, _TITLE_ROWS))
    named = [header for header in candidates if set(required) & set(header.names)]
    return min(named, key=lambda header: -sum(map(bool, header.names)), default=None)


def _body(records: Iterable[Record], header: _Header, twins: bool) -> list[TableRow]:
    seen, names = Counter[str](), []
    for name in header.names:
        seen[name] += 1
        if name and seen[name] > 1 and not twins:
            raise BadInput(f"line {header.line}: more than one column is named {name!r}; rename or remove one")
        names.append(f"{name} {seen[name]}" if name and seen[name] > 1 else name)
    rows, problems = [], Problems()
    first_named = next(index for index, name in enumerate(names) if name)  # R and pandas put row numbers before it
    for line, cells in records:
        if line <= header.line or (column_name(cells[0]) == names[0] and list(map(column_name, cells)) == header.names):
            continue
        if any(cells[len(names) :]) or any(c and not n for n, c in list(zip(names, cells, strict=False))[first_named:]):
            problems.add(f"line {line}: has a cell with no heading; name its column, or quote a value with a separator")
        rows.append(
            TableRow(line, {name: cell for name, cell in zip(names, cells + [""] * len(names), strict=False) if name})
        )
    problems.raise_any()
    return rows
