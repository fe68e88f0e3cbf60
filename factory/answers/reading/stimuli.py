"""Finds which stimulus each row of a file shows: by its source in `results`, and by its id in `screen`."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from factory.answers.reading import columns
from factory.answers.reading.cells import is_missing
from factory.answers.reading.layouts.layout import Layout
from factory.catalog.csv_files import unguarded
from factory.errors import BadInput
from factory.inputs.tables import TableRow

STIMULUS_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")


class Stimuli(NamedTuple):
    columns: list[str]
    by_line: dict[int, str]  # rows that show no stimulus are absent


def find_stimuli(layout: Layout, rows: Sequence[TableRow]) -> Stimuli:
    if layout.options.for_catalog:
        return _find_ids(layout, rows)
    return _find_sources(layout, rows)


def ids_in(cell: str) -> set[str]:
    """Returns the stimulus ids in a cell, where each may be part of a path or of HTML."""
    return set(STIMULUS_ID.findall(cell.lower()))


def _find_sources(layout: Layout, rows: Sequence[TableRow]) -> Stimuli:
    source_columns = columns.find_columns(rows, columns.source_search(layout.headings, layout.options))
    sources = {}
    for line, cells in rows:
        source = columns.first_value(cells, source_columns)
        # Where every row has a stimulus, `none` or `NA` is the name of one.
        is_absent = is_missing(source) if layout.has_rows_without_stimulus else source == ""
        if not is_absent:
            sources[line] = unguarded(source)
    return Stimuli(source_columns, sources)


def _find_ids(layout: Layout, rows: Sequence[TableRow]) -> Stimuli:
    id_columns = _id_columns(layout, rows)
    id_by_line = {}
    for line, cells in rows:
        column = next((name for name in id_columns if cells[name]), None)
        if column is None:
            continue
        ids = ids_in(cells[column])
        if len(ids) > 1:
            raise BadInput(f"line {line}: {column} names {len(ids)} stimuli; a naming task shows one at a time")
        if ids:
            id_by_line[line] = ids.pop()
        elif column in ("id", "image") and not is_missing(cells[column]):
            # This row is meant as a trial, so `screen` must refuse its unknown id, and not pass over it.
            id_by_line[line] = PureWindowsPath(cells[column]).stem.lower()
    if not id_by_line:
        raise BadInput("has no rows with a stimulus's id; --id-column names the column that holds it, or its image")
    return Stimuli(id_columns, id_by_line)


def _id_columns(layout: Layout, rows: Sequence[TableRow]) -> list[str]:
    options = layout.options
    if options.stimulus_column:
        candidates = columns.named_by_user(rows, options.stimulus_column, options.flags.stimulus)
    else:
        candidates = [name for name in layout.headings.stimulus_id if name in rows[0].cells]
    # A column `id` may be the observer's, or count the rows.
    with_ids = [name for name in candidates if any(ids_in(cells[name]) for _, cells in rows)]
    return with_ids or candidates
