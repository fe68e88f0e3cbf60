"""Finds the columns of a table of answers by their headings.

Headings are in lower case, with `_` for spaces and dots, so `key_resp.corr` is `key_resp_corr`. A pattern is a regular
expression for a whole heading.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from factory.answers.reading.cells import is_missing, read_code, read_score
from factory.answers.reading.options import Options
from factory.answers.records import Cells
from factory.errors import BadInput, unknown
from factory.inputs.tables import TableRow, column_name

CONDITIONS = ("variant", "model", "image_model", "condition")
_ACCEPTED_NAMES_LABELS = ("label_accepted_names", "label_names", "label_accepted", "label_name")
_ACCEPTED_NAMES_COLUMNS = ("accepted_names", "names")


class Headings(NamedTuple):
    """The usual headings of each kind of column, as patterns. The first pattern that a file has is taken."""

    participant: Sequence[str] = (
        "participant(_id)?",
        "participant_private_id",
        "participant_public_id",
        "prolific_pid",
        "observer(_id)?",
        "subj(ect)?(_id)?",
        "worker_?id",
    )
    # `results` takes the stimulus from the first of these, and `screen` from the second, which are plain headings.
    source: Sequence[str] = (
        "source",
        "item",
        "(image|stimulus|stim)_?(name|file)",
        "(spreadsheet_)?image",
        "(spreadsheet_)?stimulus",
        "(spreadsheet_)?picture",
        "id",
    )
    stimulus_id: Sequence[str] = ("id", "image", "stimulus", "stimulus_id", "stim_file", "spreadsheet_image")
    score: Sequence[str] = ("recogni[sz]ed", "(is_)?correct", "(.*_)?corr")
    typed: Sequence[str] = ("(typed_)?answer", "typed", "(.*_)?textbox.*_text|(answer|response).*_text", "response")
    session: Sequence[str] = ("session(_?(id|number|nr|no))?",)
    date: Sequence[str] = ("date", "exp_?start")
    trial_number: Sequence[str] = ("trial", "trial_?(number|nr|no|index)")


class ColumnSearch(NamedTuple):
    """How to find one kind of column, which the user may also name with an option."""

    patterns: Sequence[str]
    named_by_user: str | None
    flag: str
    read_cell: Callable[[str], object]  # two columns agree if this gives the same for both


def participant_search(headings: Headings, options: Options) -> ColumnSearch:
    return ColumnSearch(headings.participant, options.participant_column, options.flags.participant, read_code)


def source_search(headings: Headings, options: Options) -> ColumnSearch:
    return ColumnSearch(headings.source, options.stimulus_column, options.flags.stimulus, str)


def score_search(headings: Headings, options: Options) -> ColumnSearch:
    return ColumnSearch(headings.score, options.score_column, options.flags.score, read_score)


def matching(rows: Sequence[TableRow], pattern: str) -> list[str]:
    """Returns the columns that match a pattern. Of two columns with one heading, the second is called `heading 2`."""
    return [name for name in rows[0].cells if re.fullmatch(rf"({pattern})( \d+)?", name)]


def filled(rows: Sequence[TableRow], patterns: Sequence[str]) -> list[str]:
    """Returns the columns of the first pattern that matches any. Columns that are wholly empty do not count."""
    for pattern in patterns:
        names = [name for name in matching(rows, pattern) if any(row.cells[name] for row in rows)]
        if names:
            return names
    return []


def first_filled(rows: Sequence[TableRow], patterns: Sequence[str]) -> str | None:
    names = filled(rows, patterns)
    return names[0] if names else None


def named_by_user(rows: Sequence[TableRow], headings: str, flag: str) -> list[str]:
    """Returns the columns that an option names. Of several with commas between them, a file needs only one."""
    present = rows[0].cells
    if column_name(headings) in present:  # a heading may have a comma of its own
        return [column_name(headings)]
    wanted = [column_name(heading) for heading in headings.split(",")]
    names = [name for name in wanted if name in present]
    if not names:
        raise BadInput(f"{flag}: {unknown('column', headings, present)}")
    return names


def first_value(cells: Cells, columns: Sequence[str]) -> str:
    """Returns a row's first value under those columns. If all are missing, it returns the first cell, such as `NA`."""
    for name in columns:
        if not is_missing(cells[name]):
            return cells[name]
    return cells[columns[0]] if columns else ""


def find_columns(rows: Sequence[TableRow], search: ColumnSearch) -> list[str]:
    """Returns the column that is searched for, or several that each hold a part of it, or none.

    Several count as one if they never contradict each other, and if the user has named them or they differ only in a
    number. That is for PsychoPy, which numbers the keyboards of an experiment's blocks.
    """
    if search.named_by_user:
        names = named_by_user(rows, search.named_by_user, search.flag)
    else:
        names = filled(rows, search.patterns)
    if len(names) < 2:
        return names
    names = _without_repeats(rows, names, search)
    if not search.named_by_user and len({stem(name) for name in names}) > 1:
        raise BadInput(
            f"has the columns {', '.join(names)}, each for other rows; name the one meant with {search.flag}, "
            "or several with commas between them"
        )
    return names


def stem(name: str) -> str:
    """Returns what two versions of a heading share, like `resp_corr` and `resp_2_corr`."""
    without_prefix = name.removeprefix("spreadsheet_").removeprefix("is_")
    return re.sub(r"[\d_ ]", "", without_prefix)


def _without_repeats(rows: Sequence[TableRow], names: Sequence[str], search: ColumnSearch) -> list[str]:
    """Drops the columns that only repeat others, and refuses two that contradict each other.

    PsychoPy repeats each column under the name of every loop around it. The fullest and shortest version stays.
    """
    values: dict[str, dict[int, object]] = {}  # by column and line
    for name in names:
        values[name] = {line: search.read_cell(cells[name]) for line, cells in rows if not is_missing(cells[name])}

    column_of_line: dict[int, str] = {}
    for name in sorted(names, key=lambda name: (-len(values[name]), len(name))):
        for line, value in values[name].items():
            first = column_of_line.setdefault(line, name)
            if values[first][line] != value:
                raise BadInput(
                    f"line {line}: has both {first} and {name}, and they differ; name the one meant with {search.flag}"
                )
    needed = set(column_of_line.values())
    if not needed:
        return [names[0]]
    return [name for name in names if name in needed]


def accepted_names_column(columns: Sequence[str], named_by_user: str | None) -> str | None:
    """Returns the label, or the table's own column, that lists each object's accepted names.

    A column that the user has named must be there.
    """
    if not named_by_user:
        usual = (*_ACCEPTED_NAMES_LABELS, *_ACCEPTED_NAMES_COLUMNS)
        return next((name for name in usual if name in columns), None)
    bare_name = column_name(named_by_user).removeprefix("label_")
    for name in f"label_{bare_name}", bare_name:
        if name in columns:
            return name
    labels = [name for name in columns if name.startswith("label_")]
    if labels:
        raise BadInput(f"--names: {unknown('label', f'label_{bare_name}', labels)}")
    raise no_accepted_names()


def no_accepted_names() -> BadInput:
    return BadInput(
        "has a typed answer with no score; score it as 1 or 0 under `recognized`, or give the table of images a column "
        "`names` with each object's accepted names (--names takes another)"
    )
