"""Turns the rows of one file into trials, and groups them into sessions."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from factory.answers.reading.cells import read_code, read_date
from factory.answers.reading.file_columns import describe_columns, find_file_columns
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.row_reader import RowReader
from factory.answers.reading.stimuli import Stimuli, find_stimuli
from factory.answers.reading.tasks import FORCED_CHOICE_TASKS
from factory.answers.records import Origin, Session, Trial, digest
from factory.errors import BadInput, Problems
from factory.inputs.tables import TableRow

_RANDOM_SESSION_CODE = re.compile(r"s[0-9a-z]{12}")  # as the runners draw it
_FORCED_CHOICE_COLUMNS = {"oddball", "oddball_position", "odd_position", "image_3", "x_matches"}


@dataclass
class FileTrials:
    """The trials of one file, and what the user is told about how it was read."""

    layout: Layout
    passed_over: Counter[str]  # the number of rows that are no trials, by the reason
    sessions: list[Session] = field(default_factory=list)
    columns_used: str = ""
    possible_timeouts: list[Trial] = field(default_factory=list)  # see `RowReader`
    n_against_key: int = 0


class _SessionCells(NamedTuple):
    """Whose session a row belongs to, and which, as the row spells it."""

    observer: str
    code: str
    date: str


def read_trials(layout: Layout, chosen_rows: Sequence[TableRow]) -> FileTrials:
    """Reads the rows of a file that `--where` has chosen, and reports the problems of all of them together."""
    rows = layout.trial_rows(chosen_rows)
    passed_over = Counter(layout.passed_over.values())
    if not rows:
        return FileTrials(layout, passed_over)
    if layout.options.for_catalog:
        _refuse_forced_choice(rows)

    stimuli = find_stimuli(layout, rows)
    rows_with_stimulus = [row for row in rows if row.line in stimuli.by_line]
    columns = find_file_columns(layout, rows, stimuli)
    origin = Origin(
        path=layout.path,
        name_hash=digest(layout.path.name),
        position_columns=layout.position_columns(rows_with_stimulus or rows),
        score_columns=columns.score,
        participant_columns=columns.participant,
        is_from_runner=layout.is_from_runner,
    )
    layout.check_trial_rows(rows_with_stimulus)

    reader = RowReader(layout, columns)
    trials_by_session = _read_rows(reader, rows, stimuli)
    return FileTrials(
        layout,
        passed_over=passed_over + reader.passed_over,
        sessions=_as_sessions(origin, trials_by_session),
        columns_used=describe_columns(columns, layout),
        possible_timeouts=reader.possible_timeouts,
        n_against_key=reader.n_against_key,
    )


def _refuse_forced_choice(rows: Sequence[TableRow]) -> None:
    has_its_columns = not _FORCED_CHOICE_COLUMNS.isdisjoint(rows[0].cells)
    if has_its_columns or any(cells.get("task") in FORCED_CHOICE_TASKS for _, cells in rows):
        raise BadInput(
            "is from an oddity or abx task, which does not show what people recognize; use `factory results`"
        )


def _read_rows(reader: RowReader, rows: Sequence[TableRow], stimuli: Stimuli) -> dict[_SessionCells, list[Trial]]:
    columns = reader.columns
    trials_by_session = defaultdict(list)
    problems = Problems()
    for row in rows:
        observer = reader.observer_of(row.cells)
        try:
            trial = reader.read(row, observer, stimuli.by_line.get(row.line))
        except BadInput as error:
            problems.add(f"line {row.line}: {error}")
            continue
        if trial:
            code = row.cells[columns.session] if columns.session else ""
            date = row.cells[columns.date] if columns.date else ""
            trials_by_session[_SessionCells(observer, code, date)].append(trial)
    problems.raise_any()
    return trials_by_session


def _as_sessions(origin: Origin, trials_by_session: Mapping[_SessionCells, list[Trial]]) -> list[Session]:
    """Two spellings of one code, or two seconds of one minute, give one session."""
    sessions: dict[object, Session] = {}
    for cells, trials in trials_by_session.items():
        identifiers = _identifiers(cells)
        key = cells.observer, *identifiers.items()
        if key not in sessions:
            has_random_code = origin.is_from_runner and bool(_RANDOM_SESSION_CODE.fullmatch(cells.code))
            sessions[key] = Session(origin, cells.observer, identifiers, has_random_code=has_random_code)
        sessions[key].trials += trials
    return list(sessions.values())


def _identifiers(cells: _SessionCells) -> dict[str, str]:
    values: dict[str, str | None] = {"session": read_code(cells.code)}
    date = read_date(cells.date)
    if date:
        values["day"] = date.day
        values["time"] = date.time
    return {name: digest(value) for name, value in values.items() if value}
