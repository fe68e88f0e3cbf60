"""Converts between trials and the rows in which an output stores answers. `screen` merges those as one more file.

Whatever could name a person is stored only as a hash. The columns are those of `RESPONSES` in `store/schema.py`:

    response   names the row; for an observer's nth answer to a stimulus, it is the hash of the observer, the id and n
    sitting    is a random code that the rows of one imported session share
    wording    is a trial's `typed_hash`
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from factory.answers.reading.cells import read_whole_number
from factory.answers.records import Origin, Session, Trial, digest
from factory.store.sql.database import Row

_IDENTIFIERS = ("session", "day", "time")
_POSITION_COLUMNS = ("trial", "time_elapsed")
_LARGEST_TRIAL_NUMBER = 2**31 - 1  # that the column can hold


class _Owner(NamedTuple):
    """Whose answer a stored row is, and from which of their imported sessions."""

    observer: str
    sitting: str | int


class StoredAnswers:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._row_of_response = {row["response"]: row for row in rows}
        self._ids_of_image: dict[str, set[str]] = defaultdict(set)
        self._rows_of_session: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            self._ids_of_image[row["image_sha256"]].add(row["id"])
            self._rows_of_session[row["session"]].append(row)
        self._last_n: Counter[tuple[str, str]] = Counter()  # by observer and id

    def sessions_of_same_observers(self, new_sessions: Sequence[Session]) -> list[Session]:
        """Returns what the observers of the new sessions have answered before, to any of the same images."""
        owners = self._owners_by_hash(new_sessions) | self._owners_by_random_code(new_sessions)
        rows_by_session = defaultdict(list)
        for response, owner in owners.items():
            row = self._row_of_response[response]
            identifiers = tuple(row[name] for name in _IDENTIFIERS)
            rows_by_session[owner, identifiers].append(row)
        return [_as_session(owner.observer, rows) for (owner, _), rows in rows_by_session.items()]

    def _owners_by_hash(self, new_sessions: Sequence[Session]) -> dict[str, _Owner]:
        """Finds the stored responses by computing the hashes that these observers' answers would have."""
        owners = {}
        answered = dict.fromkeys((each.observer, trial.stimulus) for each in new_sessions for trial in each.trials)
        for observer, image in answered:
            for stimulus_id in sorted(self._ids_of_image.get(image, ())):
                for n, row in enumerate(self._stored_answers(observer, stimulus_id)):
                    # Format 1 recorded no sitting, so there an observer's nth answers count as one session.
                    owners[row["response"]] = _Owner(observer, row["sitting"] or n)
        return owners

    def _stored_answers(self, observer: str, stimulus_id: str) -> Iterator[Row]:
        for n in count(1):
            row = self._row_of_response.get(digest(observer, stimulus_id, n))
            if row is None:
                return
            yield row

    def _owners_by_random_code(self, new_sessions: Sequence[Session]) -> dict[str, _Owner]:
        """A runner's session is the same one even after its participant's code has been corrected."""
        observer_of_code: dict[str, str] = {}
        for session in new_sessions:
            if session.has_random_code:
                observer_of_code.setdefault(session.identifiers["session"], session.observer)
        owners = {}
        for code, observer in observer_of_code.items():
            for row in self._rows_of_session.get(code, ()):
                owners[row["response"]] = _Owner(observer, row["sitting"])
        return owners

    def new_rows(self, session: Session) -> Iterator[Row]:
        """Yields a row to store for each trial of a session that is not stored yet."""
        session_columns = {
            **{name: session.identifiers.get(name) for name in _IDENTIFIERS},
            "observer": digest(session.observer),
            "sitting": uuid.uuid4().hex,
            "file": session.origin.name_hash,
        }
        positions = session.origin.position_columns
        for trial in session.trials:
            assert trial.id, "`screen` has given each trial its id"
            yield {
                "id": trial.id,
                "image_sha256": trial.stimulus,
                "response": self._next_response(session.observer, trial.id),
                "line": trial.line,
                "trial": _trial_number(trial.cells[positions["trial"]]) if "trial" in positions else None,
                "time_elapsed": trial.cells["time_elapsed"] if "time_elapsed" in positions else None,
                **session_columns,
                **answer_columns(trial),
            }

    def _next_response(self, observer: str, stimulus_id: str) -> str:
        """Returns the hash for the lowest n that neither a stored row nor a new one has used."""
        while True:
            self._last_n[observer, stimulus_id] += 1
            response = digest(observer, stimulus_id, self._last_n[observer, stimulus_id])
            if response not in self._row_of_response:
                return response


def answer_columns(trial: Trial) -> Row:
    """Returns the columns of a stored row that a correction, or a person's verdict, may change."""
    return {
        "recognized": trial.correct,
        "was_typed": trial.was_typed,
        "wording": trial.typed_hash,
        "rt": trial.rt or None,
    }


def _trial_number(cell: str) -> int | None:
    number = read_whole_number(cell)
    if number is None or abs(number) > _LARGEST_TRIAL_NUMBER:
        return None
    return number


def _as_session(observer: str, rows: Sequence[Row]) -> Session:
    positions = {name: name for name in _POSITION_COLUMNS if all(row[name] is not None for row in rows)}
    trials = [
        Trial(
            line=row["line"] or 0,
            stimulus=row["image_sha256"],
            cells={name: str(row[name]) for name in positions},
            correct=row["recognized"],
            rt=row["rt"] or "",
            typed_hash=row["wording"],
            was_typed=bool(row["was_typed"]),
            stored_row=row,
        )
        for row in rows
    ]
    origin = Origin(path=None, name_hash=rows[0]["file"], position_columns=positions)
    identifiers = {name: rows[0][name] for name in _IDENTIFIERS if rows[0][name]}
    return Session(origin, observer, identifiers, trials)
