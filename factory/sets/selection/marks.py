"""Reads the marks by which someone keeps or drops stimuli, as the report saves them in `choice.csv`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from factory.catalog.csv_files import unguarded
from factory.errors import BadInput, Problems
from factory.inputs.tables import read_table_file
from factory.store.folders import Location
from factory.store.sql.database import Database, Row

_DROP_SOURCE = "drop source"


class Mark(NamedTuple):
    """A mark has either the `id` of one stimulus, or the name of a `source` that is dropped as a whole."""

    keep: bool
    file_and_line: str
    id: str | None = None
    source: str | None = None
    image_sha256: str = ""  # of the image that was looked at, if the file says


def read_marks(files: Sequence[Location]) -> tuple[Mark, ...]:
    """Returns one mark for each stimulus or source. Two marks that contradict each other are refused."""
    problems = Problems()
    marks: dict[tuple[str | None, str | None], Mark] = {}
    for file in files:
        with problems.collect(f"--choice {file}"):
            rows = [row for row in read_table_file(Path(file), ["choice"]) if row.cells["choice"]]
            if not rows or "id" not in rows[0].cells:
                raise BadInput("marks no stimulus; it needs the columns id and choice, as the report saves them")
            for line, cells in rows:
                file_and_line = f"{file}, line {line}"
                with problems.collect(file_and_line):
                    mark = _read_mark(cells, file_and_line)
                    earlier = marks.setdefault((mark.id, mark.source), mark)
                    if earlier.keep != mark.keep:
                        raise BadInput(
                            f"says {cells['choice'].lower()}, and {earlier.file_and_line} says the opposite; "
                            "delete one of the two lines"
                        )
    problems.raise_any()
    return tuple(marks.values())


def _read_mark(cells: Row, file_and_line: str) -> Mark:
    choice = cells["choice"].lower()
    if choice == _DROP_SOURCE:
        if not cells.get("source"):
            raise BadInput(f"{_DROP_SOURCE} needs the source's name, in the column `source`")
        return Mark(keep=False, file_and_line=file_and_line, source=unguarded(cells["source"]))
    if choice not in ("keep", "drop"):
        raise BadInput(f"choice is {cells['choice']!r}; write keep or drop")

    # A leading apostrophe keeps a spreadsheet from reading a hash as a number.
    stimulus_id = cells["id"].lower().lstrip("'")
    image_sha256 = cells.get("image_sha256", "").lower().lstrip("'")
    if not re.fullmatch("[0-9a-f]{32}", stimulus_id):
        raise BadInput(f"{cells['id']!r} is no stimulus's id; save the choice again")
    return Mark(keep=choice == "keep", file_and_line=file_and_line, id=stimulus_id, image_sha256=image_sha256)


class Choice(NamedTuple):
    condition: str  # SQL for the stimuli that the marks allow
    remarks: list[str]  # on marks that match nothing in the target


def apply_marks(database: Database, marks: Sequence[Mark]) -> Choice:
    """Allows the stimuli that are marked keep; or, if none is, all that are not dropped. Creates the table `marks`."""
    types = dict.fromkeys(Mark._fields, "VARCHAR") | {"keep": "BOOLEAN"}
    database.create("marks", types, (mark._asdict() for mark in marks))

    # Sorting by length first puts line 9 before line 10.
    unmatched = database.rows("""
        SELECT keep, source, file_and_line FROM marks m
        WHERE NOT EXISTS (FROM stimuli s WHERE s.id = m.id) AND NOT EXISTS (FROM stimuli s WHERE s.source = m.source)
        ORDER BY length(file_and_line), file_and_line""")
    if len(unmatched) == len(marks):
        raise BadInput(
            f"{unmatched[0]['file_and_line']}: nothing that this file marks is here; is this the right target?"
        )
    _refuse_remade(database)

    if any(mark.keep for mark in marks):
        condition = "id IN (SELECT id FROM marks WHERE keep)"
    else:
        condition = "id NOT IN (SELECT id FROM marks WHERE id IS NOT NULL)"
    # A dropped source overrules the marks of its stimuli, as it does in the report.
    condition += " AND source NOT IN (SELECT source FROM marks WHERE source IS NOT NULL)"
    return Choice(condition, _remarks_on(unmatched))


def _refuse_remade(database: Database) -> None:
    """Refuses to keep a stimulus whose image is no longer the one that was looked at."""
    remade = database.rows("""
        SELECT file_and_line FROM marks m JOIN stimuli s USING (id)
        WHERE keep AND m.image_sha256 NOT IN ('', s.image_sha256) ORDER BY file_and_line LIMIT 20""")
    if remade:
        problem = "this stimulus has been remade since it was marked; look at it in a new report, and mark it again"
        raise BadInput(*(f"{mark['file_and_line']}: {problem}" for mark in remade))


def _remarks_on(unmatched: Sequence[Row]) -> list[str]:
    """A dropped stimulus that has left the target changes nothing, so it gets no remark."""
    remarks = []
    for mark in unmatched:
        if mark["source"]:
            remarks.append(f"{mark['file_and_line']}: no source here is named {mark['source']}.")
    lost = [mark for mark in unmatched if mark["keep"]]
    if lost:
        remarks.append(
            f"Left out, as they are no longer in the target: {len(lost):,} marked keep, "
            f"first at {lost[0]['file_and_line']}."
        )
    return remarks
