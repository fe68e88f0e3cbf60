"""The CSV files of experiments that others have made in PsychoPy's Builder."""

from collections.abc import Sequence

from factory.answers.reading import columns
from factory.answers.reading.cells import is_missing
from factory.answers.reading.layouts.layout import Layout
from factory.answers.records import Cells
from factory.inputs.tables import TableRow


class PsychoPy(Layout):
    """A row with a stimulus and a score, or a typed answer, is a trial.

    A keyboard `resp` writes the columns `resp.keys`, `resp.corr` and `resp.rt`. Each block may have one of its own.
    """

    name = "PsychoPy"
    has_rows_without_stimulus = True

    @classmethod
    def recognizes(cls, rows: Sequence[TableRow]) -> bool:
        return bool(columns.matching(rows, "psychopyversion|(.*_)?thisn|.*_(corr|keys)"))

    def response_time(self, cells: Cells, score_columns: Sequence[str]) -> str:
        keyboard = _keyboard_of(cells, score_columns)
        return cells.get(f"{keyboard}_rt") or super().response_time(cells, score_columns)

    def is_unanswered(self, cells: Cells, score_columns: Sequence[str]) -> bool:
        keys_column = f"{_keyboard_of(cells, score_columns)}_keys"
        return keys_column in cells and is_missing(cells[keys_column])


def _keyboard_of(cells: Cells, score_columns: Sequence[str]) -> str:
    """Returns the name of the keyboard that has scored this row, or an empty name if none has."""
    for name in score_columns:
        if cells[name]:
            return name.removesuffix("_corr")
    return ""
