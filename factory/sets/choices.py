"""Reads the stimuli that someone has marked to keep or drop, as the report saves them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from factory.catalog.csv_files import unguarded
from factory.errors import BadInput, Problems
from factory.inputs.tables import read_table_file
from factory.store.database import Database, Row
from factory.store.folders import Location

_WHOLE_SOURCE = "drop source"


class Mark(NamedTuple):
    id: str | None  # None where a whole source is dropped
    keep: bool
    image_sha256: str
    place: str  # the file and line, for messages
    source: str | None = None


def read_marks(files: Sequence[Location]) -> tuple[Mark, ...]:
    problems = Problems()
    marks: dict[tuple[str | None, str | None], Mark] = {}
    for file in files:
        with problems.collect(f"--choice {file}"):
            rows = [row for row in read_table_file(Path(file), ["choice"]) if row.cells["choice"]]
            if not rows or "id" not in rows[0].cells:
                raise BadInput("marks no stimulus; it needs the columns id and choice, as the report saves them")
            for line, cells in rows:
                place = f"{file}, line {line}"
                with problems.collect(place):
                    mark = _read_mark(cells, place)
                    earlier = marks.setdefault((mark.id, mark.source), mark)
                    if earlier.keep != mark.keep:
                        raise BadInput(f"says {cells['choice'].lower()}, and {earlier.place} the opposite; delete one")
    problems.raise_any()
    return tuple(marks.values())


def _read_mark(cells: Row, place: str) -> Mark:
    choice = cells["choice"].lower()
    if choice == _WHOLE_SOURCE:
        if not cells.get("source"):
            raise BadInput(f"{_WHOLE_SOURCE} needs the source's name, in the column `source`")
        return Mark(None, False, "", place, unguarded(cells["source"]))
    if choice not in ("keep", "drop"):
        raise BadInput(f"choice is {cells['choice']!r}; write keep or drop")
    stimulus = cells["id"].lower().lstrip("'")
    if not re.fullmatch("[0-9a-f]{32}", stimulus):
        raise BadInput(f"{cells['id']!r} is no stimulus's id; save the choice again")
    return Mark(stimulus, choice == "keep", cells.get("image_sha256", "").lstrip("'").lower(), place)


class Choice(NamedTuple):
    condition: str  # SQL for the stimuli that are kept; or, if none is, for all that are not dropped
    remarks: list[str]


def apply_marks(database: Database, marks: Sequence[Mark]) -> Choice:
    columns = {"id": "VARCHAR", "keep": "BOOLEAN", "image_sha256": "VARCHAR", "place": "VARCHAR", "source": "VARCHAR"}
    database.create("marks", columns, (mark._asdict() for mark in marks))
    absent = database.rows("""
        SELECT keep, source, place FROM marks m
        WHERE NOT EXISTS (FROM stimuli s WHERE s.id = m.id) AND NOT EXISTS (FROM stimuli s WHERE s.source = m.source)
        ORDER BY length(place), place""")
    if len(absent) == len(marks):
        raise BadInput(f"{absent[0]['place']}: nothing that this file marks is here; is this the right target?")
    remade = database.rows("""
        SELECT place FROM marks m JOIN stimuli s USING (id)
        WHERE keep AND m.image_sha256 NOT IN ('', s.image_sha256) ORDER BY place LIMIT 20""")
    if remade:
        raise BadInput(*(f"{row['place']}: it has been remade since; look again" for row in remade))

    # A dropped stimulus that is gone changes nothing, and needs no word.
    remarks = [f"{row['place']}: no source here is named {row['source']}." for row in absent if row["source"]]
    if gone := [row["place"] for row in absent if row["keep"]]:
        remarks.append(f"Left out, as they are no longer in the target: {len(gone):,} marked keep, first at {gone[0]}.")
    if any(mark.keep for mark in marks):
        return Choice("id IN (SELECT id FROM marks WHERE keep)", remarks)
    return Choice(
        "id NOT IN (SELECT id FROM marks WHERE id IS NOT NULL) "
        "AND source NOT IN (SELECT source FROM marks WHERE source IS NOT NULL)",
        remarks,
    )
