"""Reads the stimuli that someone has marked to keep or drop, as the report saves them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, Problems
from factory.inputs.tables import read_table_file
from factory.store.database import Database
from factory.store.folders import Location


class Mark(NamedTuple):
    id: str
    keep: bool
    image_sha256: str
    place: str  # the file and line, for messages


def read_marks(files: Sequence[Location]) -> tuple[Mark, ...]:
    problems, marks = Problems(), dict[str, Mark]()
    for file in files:
        with problems.collect(f"--choice {file}"):
            rows = [row for row in read_table_file(Path(file), ["choice"]) if row.cells["choice"]]
            if not rows or "id" not in rows[0].cells:
                raise BadInput("marks no stimulus; it needs the columns id and choice, as the report saves them")
            for line, cells in rows:
                choice, sha256 = cells["choice"].lower(), cells.get("image_sha256", "").lstrip("'")
                mark = Mark(cells["id"].lower().lstrip("'"), choice == "keep", sha256.lower(), f"{file}, line {line}")
                if choice not in ("keep", "drop"):
                    problems.add(f"{mark.place}: choice is {cells['choice']!r}; write keep or drop")
                elif not re.fullmatch("[0-9a-f]{32}", mark.id):
                    problems.add(f"{mark.place}: {cells['id']!r} is no stimulus's id; save the choice again")
                elif marks.setdefault(mark.id, mark).keep != mark.keep:
                    problems.add(f"{mark.place}: says {choice}, and {marks[mark.id].place} the opposite; delete one")
    problems.raise_any()
    return tuple(marks.values())


def condition(database: Database, marks: Sequence[Mark]) -> str:
    """SQL for the stimuli that are kept; or, if none is, for all that are not dropped."""
    columns = {"id": "VARCHAR", "keep": "BOOLEAN", "image_sha256": "VARCHAR", "place": "VARCHAR"}
    database.create("marks", columns, (mark._asdict() for mark in marks))
    # A dropped stimulus may well have been removed since. Only a choice of which nothing is here is a mistake.
    wrong = database.rows("""
        SELECT place, s.id IS NULL AS is_absent FROM marks m LEFT JOIN stimuli s USING (id)
        QUALIFY count(s.id) OVER () = 0 OR (keep AND (s.id IS NULL OR m.image_sha256 NOT IN ('', s.image_sha256)))
        ORDER BY place LIMIT 20""")
    absent, remade = "no stimulus here has that id; is this the right target?", "it has been remade since; look again"
    if wrong:
        raise BadInput(*(f"{row['place']}: {absent if row['is_absent'] else remade}" for row in wrong))
    if any(mark.keep for mark in marks):
        return "id IN (SELECT id FROM marks WHERE keep)"
    return "id NOT IN (SELECT id FROM marks)"
