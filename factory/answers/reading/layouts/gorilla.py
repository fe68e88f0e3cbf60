"""The files of Gorilla. Its first task builder writes a column `Zone Type`, and its second `Response Type`."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from factory.answers.reading.cells import read_score, read_whole_number
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.options import Options
from factory.answers.records import Cells
from factory.errors import BadInput
from factory.inputs.tables import TableRow

# Neighboring rows belong to one trial if they agree in all of these.
_TRIAL_COLUMNS = (
    "participant_private_id",
    "participant_public_id",
    "schedule_id",
    "display",
    "trial_number",
    "spreadsheet_row",
)
# One of these usually tells two responses in one trial apart.
_SCREEN_COLUMNS = ("zone_type", "screen_name", "screen", "zone_name", "object_name", "event_index")
_TEXT_BOXES = {"response_text_entry", "response_text_area", "text entry"}


class Gorilla(Layout):
    """Every screen has rows, all with a `Correct` of 0 or 1. A trial is its first response, or else its timeout."""

    name = "Gorilla"
    header_signs = ("participant_private_id",)
    has_rows_without_stimulus = True
    exact_match_column = "correct"

    def __init__(self, path: Path, rows: list[TableRow], options: Options) -> None:
        super().__init__(path, rows, options)
        self._trials_with_several_responses: list[list[TableRow]] = []

    @classmethod
    def recognizes(cls, rows: Sequence[TableRow]) -> bool:
        cells = rows[0].cells
        return "trial_number" in cells and ("zone_type" in cells or "response_type" in cells)

    def trial_rows(self, chosen_rows: Sequence[TableRow]) -> list[TableRow]:
        chosen_lines = {row.line for row in chosen_rows}
        trial_rows = []
        for _, rows_of_trial in groupby(self.rows, _trial_of):
            answers = self._answers_of_trial(list(rows_of_trial), chosen_lines)
            if len(answers) > 1:
                self._trials_with_several_responses.append(answers)
            trial_rows += answers
        return trial_rows

    def _answers_of_trial(self, all_rows: Sequence[TableRow], chosen_lines: set[int]) -> list[TableRow]:
        """Returns the first attempt at each of a trial's responses, or else its last timeout."""
        rows = [row for row in all_rows if row.line in chosen_lines]
        # This looks at all rows, since a trial whose response `--where` has left out did not run out of time.
        if any(_is_response(row.cells) for row in all_rows):
            answers = [row for row in rows if _is_response(row.cells) and _is_first_attempt(row.cells)]
        else:
            timeouts = [row for row in rows if _is_timeout(row.cells)]
            answers = timeouts[-1:]
        for row in rows:
            if row not in answers:
                reason = "later attempts" if _is_response(row.cells) else "screens without a response"
                self.passed_over[row.line] = reason
        return answers

    def typed_columns(self, rows: Sequence[TableRow]) -> list[str]:
        """Gorilla's column `ANSWER` holds the right answer, and not what was typed."""
        for _, cells in rows:
            component = cells.get("zone_type") or cells.get("component_name", "").lower()
            if component in _TEXT_BOXES:
                return ["response"]
        return []

    def position_columns(self, rows: Sequence[TableRow]) -> dict[str, str]:
        return super().position_columns(rows) | self._present_columns("tree_node_key", "schedule_id", "display")

    def check_trial_rows(self, rows_with_stimulus: Sequence[TableRow]) -> None:
        """Refuses two responses in one trial. A rating after a choice has a `Correct` of 0, and would be an error."""
        lines = {row.line for row in rows_with_stimulus}
        for responses in self._trials_with_several_responses:
            with_stimulus = [row for row in responses if row.line in lines]
            if len(with_stimulus) > 1:
                raise _two_responses_error(with_stimulus[0], with_stimulus[1])

    def is_unanswered(self, cells: Cells, score_columns: Sequence[str]) -> bool:
        return _is_timeout(cells)


def _trial_of(row: TableRow) -> list[str | None]:
    return [row.cells.get(name) for name in _TRIAL_COLUMNS]


def _is_response(cells: Cells) -> bool:
    return cells.get("zone_type", "").startswith("response_") or cells.get("response_type") == "response"


def _is_first_attempt(cells: Cells) -> bool:
    return read_whole_number(cells.get("attempt", "")) in (None, 0, 1)


def _is_timeout(cells: Cells) -> bool:
    return read_score(cells.get("timed_out", "")) is True or cells.get("response_type", "").lower() == "timedout"


def _two_responses_error(first: TableRow, second: TableRow) -> BadInput:
    message = f"lines {first.line} and {second.line} are two responses in one trial; say which count with --where"
    for name in _SCREEN_COLUMNS:
        if first.cells.get(name) != second.cells.get(name):
            return BadInput(f"{message}, such as \"{name} = '{first.cells[name]}'\"")
    return BadInput(message)
