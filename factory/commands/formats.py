"""Prints the result of a query as a table, as CSV or as JSON."""

import json
import math
import sys
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from factory.commands.terminal import print_table, say

if TYPE_CHECKING:
    import pyarrow

_MAX_TABLE_ROWS = 1000
_ROWS_AT_ONCE = 10_000


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_result(result: pyarrow.Table, output_format: Format) -> None:
    from factory.catalog.csv_files import write_table

    match output_format:
        case Format.CSV:
            write_table(sys.stdout, result.column_names, _rows(result))
        case Format.JSON:
            _print_json(result)
        case Format.TABLE:
            print_table(result.column_names, list(_rows(result.slice(0, _MAX_TABLE_ROWS))))
            if len(result) > _MAX_TABLE_ROWS:
                say(f"These are the first {_MAX_TABLE_ROWS:,} of {len(result):,} rows; --format csv gives all.")


def _rows(result: pyarrow.Table) -> Iterator[Sequence[object]]:
    for batch in result.to_batches(_ROWS_AT_ONCE):
        columns = [_as_python_values(column) for column in batch.columns]
        yield from zip(*columns, strict=True)


def _as_python_values(column: pyarrow.Array) -> list[object]:
    """Decimals, such as DuckDB's sums of integers, become plain numbers."""
    import pyarrow

    if not pyarrow.types.is_decimal(column.type):
        return column.to_pylist()
    number_type = float if column.type.scale else int
    return [None if value is None else number_type(value) for value in column.to_pylist()]


def _print_json(result: pyarrow.Table) -> None:
    """Prints a list with one object to a line, without holding all the text in memory."""
    names = result.column_names
    sys.stdout.write("[")
    separator = "\n"
    for row in _rows(result):
        record = {name: _finite_or_null(value) for name, value in zip(names, row, strict=True)}
        sys.stdout.write(separator + json.dumps(record, default=str))
        separator = ",\n"
    sys.stdout.write("\n]\n")


def _finite_or_null(value: object) -> object:
    """JSON has neither NaN nor infinity."""
    if isinstance(value, list):
        return [_finite_or_null(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
