"""Reads people's answers from a naming task, scored or typed, as a spreadsheet, PsychoPy or jsPsych saves them."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from factory.errors import BadInput, Problems
from factory.experiment.answer_columns import (
    NOTHING,
    PARTICIPANT,
    SCORE,
    find_column,
    first_column,
    read_name,
    read_score,
)
from factory.inputs.tables import TableRow, column_name, read_table_file

_STIMULUS = ("id", "image", "stimulus", "stimulus_id")
_TYPED = ("(typed_)?answer", "typed", r"(.*_)?textbox.*_text|(answer|response).*_text", "response")
_ODDITY = {"oddball", "oddball_position", "odd_position", "image_3"}
_SESSION, _DATE = ("session(_?(id|number|nr|no))?",), ("date", "exp_?start")
_TRIAL, _TIMING = ("trial",), ("time_elapsed", r"(.*_)?rt", r".*_started")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")


class Columns(NamedTuple):
    """Those that the user has named."""

    id: str | None = None
    score: str | None = None
    participant: str | None = None


class Answer(NamedTuple):
    line: int
    id: str
    image_sha256: str  # of the image that was shown, if the file says
    participant: str
    recognized: bool | None  # unknown until what was `typed` has been scored
    timed_out: bool
    # Whatever the file has that could tell one session from another:
    session: str | None
    date: str | None
    trial: int | None
    timing: str | None
    typed: str | None = None


def read_responses(path: Path, participant: str | None, named: Columns) -> list[Answer]:
    try:
        table = read_table_file(path, [column_name(named.id)] if named.id else (*_STIMULUS, "task"), twins=True)
    except BadInput as error:
        raise BadInput(*(p + "; --id-column names another" * ("has no column" in p) for p in error.problems)) from None
    if table and (table[0].cells.keys() & _ODDITY or any(row.cells.get("task") == "oddity" for row in table)):
        raise BadInput("is from an oddity task, which does not show what people recognize; use `factory results`")
    if not table:
        raise BadInput("has no rows below its header")
    is_jspsych = bool(table[0].cells.keys() & {"trial_type", "time_elapsed"})
    ids = _stimuli(table, named.id)
    if not (shown := [row for row in table if row.line in ids]):
        raise BadInput("has no rows with a stimulus's id; --id-column names the column that holds it, or its image")
    score = find_column(shown, SCORE, named.score, "--score-column", read_score)
    person = find_column(table, PARTICIPANT, named.participant, "--participant-column", read_name)
    typed = _typed_column(shown)
    if not score and not typed:
        raise BadInput("has no column `answer` with what was typed, nor `recognized` with 1 where that named the "
                       "object and 0 elsewhere; add one, or give --score-column")  # fmt: skip
    if not person and not participant:
        raise BadInput("has no column `participant`, so a repeated import could not be told from a new observer; "
                       "add the column, or give --participant-column or --participant")  # fmt: skip
    session, date, trial, timing = (first_column(shown, patterns) for patterns in (_SESSION, _DATE, _TRIAL, _TIMING))
    # jsPsych may note the person on one row only.
    people = {read_name(row.cells[person]) for row in table if row.cells[person]} if person and is_jspsych else set()
    usual = participant or (people.pop() if len(people) == 1 else "")
    answered = {ids[line] for line, cells in shown if cells.get(score or "") or _has_typed(cells, typed)}

    problems, answers = Problems(), []
    for line, cells in shown:
        text = cells.get(score or "", "")
        if is_jspsych and not (text or _has_typed(cells, typed)) and ids[line] in answered:
            continue  # the picture is shown in one step, and answered in the next
        timed_out = is_jspsych and text.lower() in NOTHING and not _has_typed(cells, typed or "response")
        timed_out &= typed != "answer"  # an empty box is an answer
        timed_out |= is_jspsych and text == "null"
        if not (who := read_name(cells.get(person or "") or usual)):
            problems.add(f"line {line}: names no participant")
        is_typed = bool(typed) and not text and not timed_out
        if read_score(text) is None and not (timed_out or is_typed):
            problems.add(f"line {line}: {score} is {text!r}; score it as 1 or 0, or delete the row")
        number = read_name(cells.get(trial, ""))
        answers.append(
            Answer(
                line=line,
                id=ids[line],
                image_sha256=cells.get("image_sha256", "").lower().lstrip("'"),
                participant=who,
                recognized=None if is_typed else bool(read_score(text)),
                timed_out=timed_out,
                session=read_name(cells.get(session, "")) or None,
                date=_moment(cells.get(date, "")),
                trial=int(number) if re.fullmatch(r"\d{1,9}", number) else None,
                timing=_digits(cells.get(timing, "")),
                typed=_unwrapped(cells[typed]) if is_typed else None,
            )
        )
    problems.raise_any()
    return answers


def _typed_column(shown: Sequence[TableRow]) -> str:
    """Single keys and buttons are no names."""
    name = first_column(shown, _TYPED) or "answer" * ("answer" in shown[0].cells)
    texts = {row.cells[name].lower() for row in shown if name} - {*NOTHING, "left", "right", "up", "down", "space"}
    return name if name == "answer" or any(len(text) > 1 and not text.isdigit() for text in texts) else ""


def _has_typed(cells: dict[str, str], column: str) -> bool:
    return cells.get(column, "").lower() not in NOTHING


def _unwrapped(text: str) -> str:
    """jsPsych's survey saves `{"Q0": "cat"}`."""
    with suppress(ValueError, AttributeError, RecursionError):
        (only,) = json.loads(text).values()
        return str(only)
    return text


def _stimuli(table: Sequence[TableRow], named: str | None) -> dict[int, str]:
    """By line. Instruction screens and fixation crosses have rows too, and are left out."""
    columns = [column_name(named)] if named else [name for name in _STIMULUS if name in table[0].cells]
    # A column `id` may be the observer's, or count the rows.
    columns = [name for name in columns if any(_ID.search(row.cells[name].lower()) for row in table)] or columns
    found = {}
    for line, cells in table:
        column = next((name for name in columns if cells[name]), None)
        if column and len(ids := set(_ID.findall(cells[column].lower()))) == 1:
            found[line] = ids.pop()
        elif column and ids:
            raise BadInput(f"line {line}: {column} names {len(ids)} stimuli; a naming task shows one at a time")
        elif column in ("id", "image") and cells[column].lower() not in NOTHING:
            found[line] = PureWindowsPath(cells[column]).stem.lower()  # no stimulus has it, which will be said
    return found


def _digits(text: str) -> str | None:
    """A number's significant digits, which are all that survives every format of a spreadsheet."""
    found = re.fullmatch(r"-?([\d.,' ]+)(e[+-]?\d+)?", unicodedata.normalize("NFKC", text), re.IGNORECASE)
    return re.sub(r"\D", "", found[1]).lstrip("0") or None if found else None


def _moment(text: str) -> str | None:
    """A spreadsheet reorders a date and drops its seconds. It leaves PsychoPy's `2026-05-04_10h30.15.123` alone."""
    if re.search(r"\dh\d", text):
        return text
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # the days that a spreadsheet counts
        text = str(datetime(1899, 12, 30) + timedelta(float(text.replace(",", ".")), 0.5))
    text = re.sub(rf"({'|'.join(_MONTHS)})[a-z]*", lambda month: f" {_MONTHS.index(month[1]) + 1} ", text.lower())
    numbers = [int(part) % 2000 for part in re.findall(r"\d{1,9}", text)]  # 2026 may become 26
    clock = [number % 12 if place == 0 else number for place, number in enumerate(numbers[3:5])]  # 14:30, 2:30 PM
    return " ".join(map(str, sorted(numbers[:3]) + clock * any(clock))) if len(numbers) >= 3 else None
