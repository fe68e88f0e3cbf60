"""Trials and their sessions, as the reader makes them and as every later step takes them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from factory.store.sql.database import Row

Cells = dict[str, str]  # one row of a table, by the names of its columns


@dataclass(slots=True, eq=False)
class Trial:
    """One answer of one observer to one stimulus. Two trials are equal only if they are the same object."""

    line: int
    # In `results` this is the name of the source. In `screen` it is first the id, and later the hash of the image.
    stimulus: str
    cells: Cells  # the row as it was read, with whatever its layout has filled in
    correct: bool | None = None  # None while a typed answer has no score
    rt: str = ""  # the response time, as the file spells it
    is_unanswered: bool = False

    was_typed: bool = False  # whether the score comes from a typed answer, and not from a column of scores
    typed_answer: str | None = None  # None unless the score comes from it; stored answers have only the hash
    typed_hash: str | None = None  # of whatever was typed, even if a column gives the score
    accepted_names: str = ""
    is_reviewed: bool = False  # whether a person has given a verdict on the typed answer

    # Only `screen` sets these two.
    id: str | None = None  # of the stimulus, as the file has it
    stored_row: Row | None = None  # for a trial that was imported before, its row in the output


class Origin(NamedTuple):
    """The file that some trials come from, and the columns by which it was read."""

    path: Path | None  # None for answers that are stored in an output
    name_hash: str | None
    # The columns that tell the trials of a session apart, by their roles, as in {"trial": "trial_number"}.
    position_columns: dict[str, str]
    score_columns: Sequence[str] = ()
    participant_columns: Sequence[str] = ()
    is_from_runner: bool = False


@dataclass(eq=False)
class Session:
    """The trials of one observer in one session, as one file has them."""

    origin: Origin
    observer: str
    # What tells it from the observer's other sessions: hashes of its `session` code, its `day` and its `time`, as far
    # as the file has them.
    identifiers: dict[str, str]
    trials: list[Trial] = field(default_factory=list)
    has_random_code: bool = False  # a runner draws the code at random, so no other session can have it


def trials_of(sessions: Iterable[Session]) -> list[Trial]:
    return [trial for session in sessions for trial in session.trials]


def digest(*parts: object) -> str:
    """Returns the hash that is stored in place of anything that could name a person.

    The answers that earlier releases stored are found by it, so it must never change.
    """
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:24]
