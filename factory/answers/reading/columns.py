"""Finds the columns of a table of answers by their headings. `key_resp.corr` reads as `key_resp_corr`."""

import re
from collections.abc import Callable, Sequence

from factory.answers.reading.cells import is_missing
from factory.errors import BadInput, unknown
from factory.inputs.tables import TableRow, column_name

# For each role, its headings from the most to the least telling.
SCORE = ("recogni[sz]ed", "(is_)?correct", r"(.*_)?corr")
PARTICIPANT = (
    "participant(_id)?",
    "participant_private_id",
    "participant_public_id",
    "prolific_pid",
    "observer(_id)?",
    "subj(ect)?(_id)?",
    "worker_?id",
)
SOURCE = (
    "source",
    "item",
    "(image|stimulus|stim)_?(name|file)",
    "(spreadsheet_)?image",
    "(spreadsheet_)?stimulus",
    "(spreadsheet_)?picture",
    "id",
)
ID = ("id", "image", "stimulus", "stimulus_id", "stim_file", "spreadsheet_image")
TYPED = ("(typed_)?answer", "typed", r"(.*_)?textbox.*_text|(answer|response).*_text", "response")
SESSION = ("session(_?(id|number|nr|no))?",)
DATE = ("date", "exp_?start")
CONDITIONS = ("variant", "model", "image_model", "condition")


def matching(rows: Sequence[TableRow], pattern: str) -> list[str]:
    """`name 2` is a second column with the same heading."""
    return [name for name in rows[0].cells if re.fullmatch(rf"({pattern})( \d+)?", name)]


def filled(rows: Sequence[TableRow], pattern: str) -> list[str]:
    return [name for name in matching(rows, pattern) if any(row.cells[name] for row in rows)]


def first_column(rows: Sequence[TableRow], patterns: Sequence[str]) -> str:
    """Empty if there is none."""
    return next((name for pattern in patterns for name in filled(rows, pattern)), "")


def named_columns(rows: Sequence[TableRow], named: str, flag: str) -> list[str]:
    """Of several, with commas between them, those that this file has."""
    if column_name(named) in rows[0].cells:
        return [column_name(named)]
    names = [name for name in map(column_name, named.split(",")) if name in rows[0].cells]
    if not names:
        raise BadInput(f"{flag}: " + unknown("column", named, rows[0].cells))
    return names


def value_of(cells: dict[str, str], columns: Sequence[str]) -> str:
    """The first that is filled."""
    for name in columns:
        if not is_missing(cells[name]):
            return cells[name]
    return cells[columns[0]] if columns else ""


def find_columns(
    rows: Sequence[TableRow], patterns: Sequence[str], named: str | None, flag: str, meaning: Callable[[str], object]
) -> list[str]:
    """Several columns count as one if they never contradict each other, and are named or numbered versions of one.

    PsychoPy numbers the keyboards of an experiment's blocks, and repeats each under the name of every loop around it.
    """
    if named:
        names = named_columns(rows, named, flag)
    else:
        names = next(filter(None, (filled(rows, pattern) for pattern in patterns)), [])
    if len(names) < 2:
        return names
    needed = _without_repeats(rows, names, flag, meaning)
    stems = sorted({re.sub(r"[\d_ ]", "", name) for name in needed}, key=len)
    if not named and not all(stem.endswith(stems[0]) for stem in stems):
        raise BadInput(
            f"has the columns {', '.join(needed)}, each for other rows; name the one meant with {flag}, "
            "or several with commas between them"
        )
    return needed


def _without_repeats(
    rows: Sequence[TableRow], names: Sequence[str], flag: str, meaning: Callable[[str], object]
) -> list[str]:
    values = {
        name: {line: meaning(cells[name]) for line, cells in rows if not is_missing(cells[name])} for name in names
    }
    needed = set()
    first_by_line: dict[int, str] = {}
    for name in sorted(names, key=lambda name: (-len(values[name]), len(name))):
        for line, value in values[name].items():
            first = first_by_line.setdefault(line, name)
            needed.add(first)
            if values[first][line] != value:
                raise BadInput(
                    f"line {line}: has both {first} and {name}, and they differ; name the one meant with {flag}"
                )
    return [name for name in names if name in needed] or [names[0]]
