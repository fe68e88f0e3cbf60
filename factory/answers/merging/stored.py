"""Answers as an output holds them. Whatever could name a person is there only as a hash."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from typing import Any

from factory.answers.reading.cells import digest, read_whole_number
from factory.answers.records import Origin, Sitting, Trial
from factory.store.database import Row

_MARKS = "session", "day", "time"
_PLACES = "trial", "time_elapsed"
_LARGEST_INTEGER = 2**31 - 1


class StoredAnswers:
    """A participant's nth answer to a stimulus is stored under a hash of those three things, its `response`."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._by_response = {row["response"]: row for row in rows}
        self._ids_by_image: dict[str, set[str]] = defaultdict(set)
        self._by_session: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            self._ids_by_image[row["image_sha256"]].add(row["id"])
            self._by_session[row["session"]].append(row)
        self._n_answers: Counter[tuple[str, str]] = Counter()

    def sittings_like(self, incoming: Sequence[Sitting]) -> list[Sitting]:
        """What the observers of those sittings have answered before, to any of the same images."""
        found: dict[str, tuple[str, object]] = {}  # by response, its observer and its sitting
        shown = {(sitting.observer, trial.stimulus): None for sitting in incoming for trial in sitting.trials}
        for observer, image in shown:
            for stimulus_id in sorted(self._ids_by_image.get(image, ())):
                responses = (digest(observer, stimulus_id, n) for n in count(1))
                for n, response in enumerate(takewhile(self._by_response.__contains__, responses)):
                    found[response] = observer, self._by_response[response]["sitting"] or n  # format 1 recorded none
        # A runner's session is the same one even after its participant's code has been corrected.
        for sitting in incoming:
            for row in self._by_session.pop(sitting.marks["session"], ()) if sitting.is_unique else ():
                found[row["response"]] = sitting.observer, row["sitting"]

        grouped: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
        for response, (observer, sitting_name) in found.items():
            row = self._by_response[response]
            grouped[observer, sitting_name, *(row[name] for name in _MARKS)].append(row)
        return [_as_sitting(observer, rows) for (observer, *_), rows in grouped.items()]

    def new_rows(self, sitting: Sitting) -> Iterator[Row]:
        shared = {name: sitting.marks.get(name) for name in _MARKS} | {
            "observer": digest(sitting.observer),
            "sitting": uuid.uuid4().hex,
            "file": sitting.origin.name_digest,
        }
        places = sitting.origin.places
        for trial in sitting.trials:
            assert trial.id, "`screen` has given each trial its id"
            number = read_whole_number(trial.cells[places["trial"]]) if "trial" in places else None
            yield {
                "id": trial.id,
                "image_sha256": trial.stimulus,
                "response": self._free_response(sitting.observer, trial.id),
                "line": trial.line,
                "trial": number if number is not None and abs(number) <= _LARGEST_INTEGER else None,
                "time_elapsed": trial.cells["time_elapsed"] if "time_elapsed" in places else None,
                **shared,
                **answer_columns(trial),
            }

    def _free_response(self, observer: str, stimulus_id: str) -> str:
        while True:
            self._n_answers[observer, stimulus_id] += 1
            response = digest(observer, stimulus_id, self._n_answers[observer, stimulus_id])
            if response not in self._by_response:
                return response


def answer_columns(trial: Trial) -> Row:
    """Those that a correction, or a person's verdict, may change."""
    return {"recognized": trial.correct, "was_typed": trial.was_typed, "wording": trial.wording, "rt": trial.rt or None}


def _as_sitting(observer: str, rows: Sequence[Row]) -> Sitting:
    places = {name: name for name in _PLACES if all(row[name] is not None for row in rows)}
    trials = [
        Trial(
            line=row["line"] or 0,
            stimulus=row["image_sha256"],
            cells={name: str(row[name]) for name in places},
            correct=row["recognized"],
            rt=row["rt"] or "",
            wording=row["wording"],
            was_typed=bool(row["was_typed"]),
            stored=row,
        )
        for row in rows
    ]
    marks = {name: rows[0][name] for name in _MARKS if rows[0][name]}
    return Sitting(Origin(None, rows[0]["file"], places), observer, marks, trials)
