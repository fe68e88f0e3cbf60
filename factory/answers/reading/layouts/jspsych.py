"""The CSV and JSON files of experiments that others have written in jsPsych."""

import re
from collections.abc import Sequence

from factory.answers.reading import columns
from factory.answers.reading.cells import is_missing, read_code, read_whole_number
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.trial_folders import TrialFolders
from factory.answers.records import Cells
from factory.inputs.tables import TableRow

_PLUGIN_NAME = re.compile(r"html|survey|preload|.*-(keyboard|button|slider)-response")


class JsPsych(Layout):
    """A row with a stimulus and a score, or a typed answer, is a trial. So is a stimulus that ran out of time."""

    name = "jsPsych"
    header_signs = ("trial_type",)
    has_rows_without_stimulus = True
    leaves_timeouts_unscored = True

    @classmethod
    def recognizes(cls, rows: Sequence[TableRow]) -> bool:
        if "time_elapsed" in rows[0].cells:
            return True
        # Other tables have a `trial_type` too, but without the names of plugins in it.
        return any(_PLUGIN_NAME.match(cells.get("trial_type", "")) for _, cells in rows)

    def fill_in_cells(self, trial_folders: TrialFolders) -> None:
        """A participant who is noted on one row holds for that whole run of the experiment."""
        search = columns.participant_search(self.headings, self.options)
        for column in columns.find_columns(self.rows, search):
            for run in self._runs():
                _spread_participant(run, column)

    def _runs(self) -> list[list[Cells]]:
        """Splits a table that was merged from several runs, wherever jsPsych's count or clock starts again."""
        counter = "trial_index" if "trial_index" in self.rows[0].cells else "time_elapsed"
        runs: list[list[Cells]] = [[]]
        previous_count = -1
        for _, cells in self.rows:
            count = read_whole_number(cells.get(counter, ""))
            if count is not None:
                if count < previous_count:
                    runs.append([])
                previous_count = count
            runs[-1].append(cells)
        return runs

    def position_columns(self, rows: Sequence[TableRow]) -> dict[str, str]:
        """No two runs agree in their milliseconds, so `time_elapsed` tells a second session from a copy."""
        return super().position_columns(rows) | self._present_columns("time_elapsed")

    def is_unanswered(self, cells: Cells, score_columns: Sequence[str]) -> bool:
        return "response" in cells and is_missing(cells["response"])


def _spread_participant(run: Sequence[Cells], column: str) -> None:
    spelling_of_code = {read_code(cells[column]): cells[column] for cells in run if not is_missing(cells[column])}
    if len(spelling_of_code) == 1:
        (participant,) = spelling_of_code.values()
        for cells in run:
            cells[column] = participant
