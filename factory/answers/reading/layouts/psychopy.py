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

    def typed_columns(self, rows: Sequence[TableRow]) -> list[str]:
        """Numbered text boxes are pooled if each is for other rows. A second box in one trial asks something else."""
        boxes = super().typed_columns(rows)
        if not boxes:
            return []
        for name in columns.filled(rows, self.headings.typed):
            is_numbered_version = columns.stem(name) == columns.stem(boxes[0])
            if is_numbered_version and not any(_share_a_row(rows, name, box) for box in boxes):
                boxes.append(name)
        return boxes

    def response_time(self, cells: Cells, score_columns: Sequence[str]) -> str:
        keyboard = _keyboard_of(cells, score_columns)
        return cells.get(f"{keyboard}_rt") or super().response_time(cells, score_columns)

    def is_unanswered(self, cells: Cells, score_columns: Sequence[str]) -> bool:
        keys_column = f"{_keyboard_of(cells, score_columns)}_keys"
        return keys_column in cells and is_missing(cells[keys_column])


def _share_a_row(rows: Sequence[TableRow], column: str, other: str) -> bool:
    return any(cells[column] and cells[other] for _, cells in rows)


def _keyboard_of(cells: Cells, score_columns: Sequence[str]) -> str:
    """Returns the name of the keyboard that has scored this row, or an empty name if none has."""
    for name in score_columns:
        if not is_missing(cells[name]):
            return name.removesuffix("_corr")
    return ""
