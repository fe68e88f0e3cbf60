"""Finds the columns of a table of people's answers, whatever program saved it."""

import re
from collections.abc import Callable, Sequence

from factory.errors import BadInput, unknown
from factory.inputs.tables import TableRow, column_name

# For each kind of column, its names from the most to the least telling. `key_resp.corr` reads as `key_resp_corr`.
SCORE = ("recogni[sz]ed", "(is_)?correct", r"(.*_)?corr")
PARTICIPANT = ("participant(_id)?", "prolific_pid", "observer(_id)?", "subj(ect)?(_id)?", "worker_?id")
NOTHING = ("", "null", "none", "na", "nan")
_YES = r"1([.,]0+)?(e\+00)?|true|yes|y"
_NO = r"0([.,]0+)?(e\+00)?|false|no|n"


def read_score(text: str) -> bool | None:
    return True if re.fullmatch(_YES, text, re.I) else False if re.fullmatch(_NO, text, re.I) else None


def read_name(text: str) -> str:
    """A spreadsheet turns 007 into 7."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", text.strip().casefold())


def _filled(rows: Sequence[TableRow], pattern: str) -> list[str]:
    """`name 2` is a second column with the same heading."""
    names = [name for name in rows[0].cells if re.fullmatch(rf"({pattern})( \d+)?", name)]
    return [name for name in names if any(row.cells[name] for row in rows)]


def first_column(rows: Sequence[TableRow], patterns: Sequence[str]) -> str:
    return next((name for pattern in patterns for name in _filled(rows, pattern)), "")


def find_column(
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
        if blank := [name for name in rows[0].cells if re.fullmatch(pattern, name)] * (patterns is SCORE):
            return blank[0]  # it is still to be scored, and no lesser column may stand in
    return None
