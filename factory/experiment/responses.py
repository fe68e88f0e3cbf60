"""Reads people's scored answers from a naming task, as a spreadsheet, PsychoPy or jsPsych saves them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from factory.errors import BadInput, Problems, unknown
from factory.inputs.tables import TableRow, column_name, read_table

# For each kind of column, its names from the most to the least telling. `key_resp.corr` reads as `key_resp_corr`.
_STIMULUS = ("id", "image", "stimulus", "stimulus_id")
_SCORE = ("recogni[sz]ed", "correct", r"(.*_)?corr")
_PARTICIPANT = ("participant(_id)?", "prolific_pid", "observer(_id)?", "subject(_id)?", "worker_?id")
_SESSION, _DATE = ("session(_?(id|number|nr|no))?",), ("date", "exp_?start")
_TRIAL, _TIMING = ("trial",), ("time_elapsed", r"(.*_)?rt", r".*_started")
_YES = r"1([.,]0+)?(e\+00)?|true|yes|y"
_NO = r"0([.,]0+)?(e\+00)?|false|no|n"
_NOTHING = ("", "null", "none", "na", "nan")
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
    recognized: bool
    timed_out: bool
    # Whatever the file has that could tell one session from another:
    session: str | None
    date: str | None
    trial: int | None
    timing: str | None


def read_responses(path: Path, participant: str | None, named: Columns) -> list[Answer]:
    try:
        table = read_table(path.read_bytes(), [column_name(named.id)] if named.id else _STIMULUS, twins=True)
    except OSError as error:
        raise BadInput(error.strerror or "cannot be read") from None
    except BadInput as error:
        raise BadInput(*(p + "; --id-column names another" * ("has no column" in p) for p in error.problems)) from None
    if not table:
        raise BadInput("has no rows below its header")
    is_jspsych = bool(table[0].cells.keys() & {"trial_type", "time_elapsed"})
    ids = _stimuli(table, named.id)
    if not (shown := [row for row in table if row.line in ids]):
        raise BadInput("has no rows with a stimulus's id; --id-column names the column that holds it, or its image")
    score = _column(shown, _SCORE, named.score, "--score-column", _score)
    person = _column(table, _PARTICIPANT, named.participant, "--participant-column", _name)
    if not score:
        raise BadInput("has no column `recognized`; add one with 1 where the answer named the object, and 0 "
                       "elsewhere, or give --score-column")  # fmt: skip
    if not person and not participant:
        raise BadInput("has no column `participant`, so a repeated import could not be told from a new observer; "
                       "add the column, or give --participant-column or --participant")  # fmt: skip
    session, date, trial, timing = (_first(shown, patterns) for patterns in (_SESSION, _DATE, _TRIAL, _TIMING))
    # jsPsych may note the person on one row only.
    people = {_name(row.cells[person]) for row in table if row.cells[person]} if person and is_jspsych else set()
    usual = participant or (people.pop() if len(people) == 1 else "")
    scored = {ids[row.line] for row in shown if row.cells[score]}

    problems, answers = Problems(), []
    for line, cells in shown:
        text = cells[score]
        if is_jspsych and not text and ids[line] in scored:
            continue  # the picture is shown in one step, and answered in the next
        timed_out = is_jspsych and text.lower() in _NOTHING and cells.get("response", "").lower() in _NOTHING
        timed_out |= is_jspsych and text == "null"
        if not (who := _name(cells.get(person or "") or usual)):
            problems.add(f"line {line}: names no participant")
        if _score(text) is None and not timed_out:
            problems.add(f"line {line}: {score} is {text!r}; score it as 1 or 0, or delete the row")
        number = _name(cells.get(trial, ""))
        answers.append(
            Answer(
                line=line,
                id=ids[line],
                image_sha256=cells.get("image_sha256", "").lower().lstrip("'"),
                participant=who,
                recognized=bool(_score(text)),
                timed_out=timed_out,
                session=_name(cells.get(session, "")) or None,
                date=_moment(cells.get(date, "")),
                trial=int(number) if re.fullmatch(r"\d{1,9}", number) else None,
                timing=_digits(cells.get(timing, "")),
            )
        )
    problems.raise_any()
    return answers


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
        elif column in ("id", "image") and cells[column].lower() not in _NOTHING:
            found[line] = PureWindowsPath(cells[column]).stem.lower()  # no stimulus has it, which will be said
    return found


def _score(text: str) -> bool | None:
    return True if re.fullmatch(_YES, text, re.I) else False if re.fullmatch(_NO, text, re.I) else None


def _name(text: str) -> str:
    """A spreadsheet turns 007 into 7."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", text.strip().casefold())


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


def _filled(rows: Sequence[TableRow], pattern: str) -> list[str]:
    """`name 2` is a second column with the same heading."""
    names = [name for name in rows[0].cells if re.fullmatch(rf"({pattern})( \d+)?", name)]
    return [name for name in names if any(row.cells[name] for row in rows)]


def _first(rows: Sequence[TableRow], patterns: Sequence[str]) -> str:
    return next((name for pattern in patterns for name in _filled(rows, pattern)), "")


def _column(
    rows: Sequence[TableRow], patterns: Sequence[str], named: str | None, option: str, meaning: Callable[[str], object]
) -> str | None:
    """PsychoPy repeats a column under the name of each loop around it, so columns that agree count as one."""
    if named:
        if column_name(named) not in rows[0].cells:
            raise BadInput(f"{option}: " + unknown("column", named, rows[0].cells))
        return column_name(named)
    for pattern in patterns:
        if names := _filled(rows, pattern):
            best = max(names, key=lambda name: sum(bool(row.cells[name]) for row in rows))
            for other in names:
                if any(row.cells[other] and meaning(row.cells[other]) != meaning(row.cells[best]) for row in rows):
                    raise BadInput(f"has both {best} and {other}, and they differ; name the one meant with {option}")
            return best
        if blank := [name for name in rows[0].cells if re.fullmatch(pattern, name)] * (patterns is _SCORE):
            return blank[0]  # it is still to be scored, and no lesser column may stand in
    return None
