"""The `_events.tsv` and `_beh.tsv` files of a BIDS data set."""

import re
from collections.abc import Sequence

from factory.answers.reading import columns
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.trial_folders import TrialFolders
from factory.inputs.tables import TableRow

_ENTITY = re.compile(r"(?:^|_)(sub|ses|task|run)-([0-9a-zA-Z+]+)")  # as in sub-01_task-oddity_run-2_events.tsv
_COLUMN_OF_ENTITY = {"ses": "session", "task": "task", "run": "run"}


class Bids(Layout):
    """An event with a stimulus and a score is a trial."""

    name = "BIDS"
    header_signs = ("stim_file",)
    has_rows_without_stimulus = True

    @classmethod
    def recognizes(cls, rows: Sequence[TableRow]) -> bool:
        cells = rows[0].cells
        if "onset" in cells and "duration" in cells:
            return True
        # People give that name to a column in jsPsych and PsychoPy too.
        return "stim_file" in cells and "time_elapsed" not in cells and "psychopyversion" not in cells

    def fill_in_cells(self, trial_folders: TrialFolders) -> None:
        """The file's name gives the participant, session, task and run of the rows that do not."""
        entities = dict(_ENTITY.findall(self.path.stem))
        from_name = {column: entities[entity] for entity, column in _COLUMN_OF_ENTITY.items() if entity in entities}
        if "sub" in entities and not columns.filled(self.rows, self.headings.participant):
            from_name["participant_id"] = f"sub-{entities['sub']}"
        for _, cells in self.rows:
            for column, value in from_name.items():
                if not cells.get(column):
                    cells[column] = value
