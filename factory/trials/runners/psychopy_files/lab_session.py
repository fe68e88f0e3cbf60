"""One observer's file of answers. Each trial reaches the disk at once, so a session can go on after any mishap."""

from __future__ import annotations

import csv
import io
import os
import re
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


def as_cell(value: object) -> str:
    """Keeps a text on one line, and puts an apostrophe before one that a spreadsheet would run as a formula."""
    if isinstance(value, str):
        return re.sub(r"^(?=\s*[=+\-@])", "'", " ".join(value.splitlines()))
    return str(value)


@dataclass
class Session:
    file: Path
    settings: dict[str, Any]
    participant: str
    name: str
    list_number: int
    rows: list[dict[str, str]] = field(default_factory=list)
    is_resumed: bool = False  # true from a restart until the next trial is done

    def add(self, columns: dict[str, Any]) -> None:
        first_columns = {
            "task": self.settings["task"],
            "experiment": self.settings["experiment"],
            "participant": self.participant,
            "session": self.name,
            "list": self.list_number,
        }
        values = first_columns | columns | {"interruptions": int(self.is_resumed)}
        row = {name: as_cell(value) for name, value in values.items()}
        with self.file.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            if not self.rows:
                writer.writerow(row.keys())
            writer.writerow(row.values())
            file.flush()
            os.fsync(file.fileno())
        self.rows.append(row)
        self.is_resumed = False


def whole_lines(file: Path) -> bytes:
    """Returns the file without the half line that a loss of power can leave at its end."""
    data = file.read_bytes()
    return data[: data.rfind(b"\n") + 1]


def read_rows(file: Path) -> list[dict[str, str]]:
    text = whole_lines(file).decode("utf-8-sig", "replace")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def open_session(
    folder: Path, settings: dict[str, Any], participant: str, asked_list: int | None, list_length: int
) -> Session:
    """Returns the participant's unfinished session, or else a new one with the asked or the least used list."""
    folder.mkdir(exist_ok=True)
    uses: Counter[str] = Counter()
    for file in sorted(folder.glob(f"{settings['task']}_s*.csv")):
        rows = read_rows(file)
        if not rows or rows[0].get("experiment") != settings["experiment"]:
            continue
        first = rows[0]
        is_same_observer = first["participant"] == as_cell(participant) and asked_list in (None, int(first["list"]))
        is_unfinished = len(rows) < list_length
        is_no_copy = file.stem.endswith(first["session"])
        if is_same_observer and is_unfinished and is_no_copy:
            os.truncate(file, len(whole_lines(file)))
            return Session(file, settings, participant, first["session"], int(first["list"]), rows, is_resumed=True)
        uses[first["list"]] += 1

    list_number = asked_list
    if list_number is None:
        list_number = min(range(1, settings["lists"] + 1), key=lambda number: uses[str(number)])
    name = f"s{uuid.uuid4().hex[:12]}"
    return Session(folder / f"{settings['task']}_{name}.csv", settings, participant, name, list_number)
