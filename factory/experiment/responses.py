"""Reads people's scored answers from a naming task."""

import hashlib
import re
from collections import Counter
from pathlib import Path, PureWindowsPath

from factory.errors import BadInput, Problems
from factory.inputs.text import TableRow, read_table
from factory.store.database import Row

# For each kind of column, its names from the most to the least telling. PsychoPy's is like `key_resp.corr`.
_SCORE = ("recogni[sz]ed", "correct", r"(.*_)?corr")
_PARTICIPANT = ("participant(_id)?", "observer(_id)?", "subject(_id)?")
_YES = r"1([.,]0+)?(e\+00)?|true|yes|y"
_NO = r"0([.,]0+)?(e\+00)?|false|no|n"


def read_responses(path: Path, participant: str | None) -> list[Row]:
    """Rows of line, id, image_sha256, response and recognized. `response` tells one answer from any other."""
    try:
        table = read_table(path.read_bytes(), ["id", "image"])
    except OSError as error:
        raise BadInput(error.strerror or "cannot be read") from None
    # PsychoPy also writes a row for each instruction screen.
    table = [row for row in table if row.cells.get("id") or row.cells.get("image")]
    if not table:
        raise BadInput("has no rows with an id")
    score, person = _column(table[0], _SCORE), _column(table[0], _PARTICIPANT)
    if not score:
        raise BadInput("has no column `recognized`; add one with 1 where the answer named the object, and 0 elsewhere")
    if not person and not participant:
        raise BadInput("has no column `participant`, so a repeated import could not be told from a new observer; "
                       "add the column, or give --participant")  # fmt: skip

    problems, seen, rows = Problems(), Counter[tuple[str, str]](), []
    for line, cells in table:
        stimulus = (cells.get("id") or PureWindowsPath(cells["image"]).stem).lower()
        # A spreadsheet turns 007 into 7.
        who = re.sub(r"^0*(\d+)(\.0+)?$", r"\1", (cells.get(person or "") or participant or "").strip().casefold())
        if not who:
            problems.add(f"line {line}: names no participant")
        if not re.fullmatch(f"{_YES}|{_NO}", cells[score], re.IGNORECASE):
            problems.add(f"line {line}: {score} is {cells[score]!r}; score it as 1 or 0, or delete the row")
        seen[who, stimulus] += 1
        response = hashlib.sha256(f"{who} {stimulus} {seen[who, stimulus]}".encode()).hexdigest()[:24]
        recognized = bool(re.fullmatch(_YES, cells[score], re.IGNORECASE))
        shown = cells.get("image_sha256", "").lower()
        rows.append(
            {"line": line, "id": stimulus, "image_sha256": shown, "response": response, "recognized": recognized}
        )
    problems.raise_any()
    return rows


def _column(row: TableRow, patterns: tuple[str, ...]) -> str | None:
    for pattern in patterns:
        names = [name for name in row.cells if re.fullmatch(pattern, name)]
        if len(names) > 1:
            raise BadInput(f"has both {names[0]} and {names[1]}; remove the one that is not meant")
        if names:
            return names[0]
    return None
