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


def as_text(value: object) -> str:
    """A spreadsheet would run text that starts like a formula."""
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
    is_resumed: bool = False  # until its next trial is done

    def add(self, columns: dict[str, Any]) -> None:
        first = {
            "task": self.settings["task"],
            "experiment": self.settings["experiment"],
            "participant": self.participant,
            "session": self.name,
            "list": self.list_number,
        }
        values = first | columns | {"interruptions": int(self.is_resumed)}
        row = {name: as_text(value) for name, value in values.items()}
        with self.file.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            if not self.rows:
                writer.writerow(row)
            writer.writerow(row.values())
            file.flush()
            os.fsync(file.fileno())
        self.rows.append(row)
        self.is_resumed = False


def whole_lines(file: Path) -> bytes:
    """A loss of power can leave half a line at the end."""
    data = file.read_bytes()
    return data[: data.rfind(b"\n") + 1]


def read_rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(whole_lines(file).decode("utf-8-sig", "replace"), newline="")))


def open_session(
    folder: Path, settings: dict[str, Any], participant: str, asked_list: int | None, length: int
) -> Session:
    """The participant's unfinished session, or else a new one with the list that has been used least."""
    folder.mkdir(exist_ok=True)
    uses: Counter[str] = Counter()
    for file in sorted(folder.glob(f"{settings['task']}_s*.csv")):
        rows = read_rows(file)
        if not rows or rows[0].get("experiment") != settings["experiment"]:
            continue
        first = rows[0]
        is_own = first["participant"] == as_text(participant) and asked_list in (None, int(first["list"]))
        if is_own and len(rows) < length and file.stem.endswith(first["session"]):
            os.truncate(file, len(whole_lines(file)))
            return Session(file, settings, participant, first["session"], int(first["list"]), rows, is_resumed=True)
        uses[first["list"]] += 1

    least_used = min(range(1, settings["lists"] + 1), key=lambda number: uses[str(number)])
    name = f"s{uuid.uuid4().hex[:12]}"
    return Session(folder / f"{settings['task']}_{name}.csv", settings, participant, name, asked_list or least_used)
