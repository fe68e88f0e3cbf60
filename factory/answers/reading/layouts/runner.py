"""The files that the factory's own runners save, in a browser or in PsychoPy."""

from collections.abc import Sequence
from pathlib import Path

from factory.answers.reading import columns
from factory.answers.reading.cells import is_missing, read_code, read_score, read_whole_number
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.options import Options
from factory.answers.reading.tasks import FORCED_CHOICE_TASKS, TASKS
from factory.answers.reading.trial_folders import TrialFolders
from factory.answers.records import Cells
from factory.errors import BadInput, Problems
from factory.inputs.tables import TableRow


class Runner(Layout):
    """Every row of a task is a trial, but for practice. What was shown, and what was right, is in trials.csv."""

    name = "a runner's file"
    header_signs = ("task",)
    is_from_runner = True

    def __init__(self, path: Path, rows: list[TableRow], options: Options) -> None:
        super().__init__(path, rows, options)
        self._lines_not_in_key: set[int] = set()

    @classmethod
    def recognizes(cls, rows: Sequence[TableRow]) -> bool:
        if not rows[0].cells.keys() >= {"task", "experiment", "participant", "session", "trial"}:
            return False
        for _, cells in rows:
            if read_code(cells["task"]) in TASKS and cells["experiment"].startswith("x"):  # as every code does
                return True
        # Someone else's table may have the same columns, but then it has scores too.
        return not columns.filled(rows, cls.headings.score)

    def fill_in_cells(self, trial_folders: TrialFolders) -> None:
        for _, cells in self.rows:
            cells["task"] = read_code(cells["task"])
        if not self.options.for_catalog:  # `screen` learns all it needs from the catalog
            self._join_answer_key(trial_folders)

    def _join_answer_key(self, trial_folders: TrialFolders) -> None:
        can_do_without_key = "source" in self.rows[0].cells and bool(columns.filled(self.rows, self.headings.score))
        added_columns: dict[str, str] = {}  # a dict, to keep their order
        for line, cells in self.rows:
            if not _is_trial(cells):
                continue
            key = trial_folders.find_key(cells["experiment"], self.path)
            if key is None:
                if can_do_without_key:
                    continue
                raise trial_folders.no_key_error(cells["experiment"])
            key_row = key.row_for(cells)
            if key_row is None:
                self._lines_not_in_key.add(line)
            else:
                cells.update(key_row)
                added_columns.update(key_row)
        # Every row of a table has every column.
        for _, cells in self.rows:
            for name in added_columns:
                cells.setdefault(name, "")

    def trial_rows(self, chosen_rows: Sequence[TableRow]) -> list[TableRow]:
        problems = Problems()
        for line, cells in chosen_rows:
            if line in self._lines_not_in_key:
                in_list = f" in list {cells['list']!r}" if "list" in cells else ""
                problems.add(
                    f"line {line}: trials.csv has no trial {cells['trial']!r}{in_list}; was one of them edited?"
                )
            elif _is_practice(cells):
                self.passed_over[line] = "practice"
            elif cells["task"] not in TASKS and cells.get("trial_type"):
                self.passed_over[line] = "instructions and other screens"
            elif not _is_trial(cells):
                problems.add(f"line {line}: is no trial of any task ({', '.join(TASKS)}); leave it out with --where")
        problems.raise_any()
        return [row for row in chosen_rows if row.line not in self.passed_over]

    def typed_columns(self, rows: Sequence[TableRow]) -> list[str]:
        return ["answer"] if "answer" in rows[0].cells else []

    def position_columns(self, rows: Sequence[TableRow]) -> dict[str, str]:
        return self._present_columns("experiment", "list", "trial")

    def score_by_key(self, cells: Cells) -> bool | None:
        """As in Wallis et al., a trial without a response is wrong, and a response counts however early it came."""
        task = FORCED_CHOICE_TASKS.get(cells["task"])
        if task is None or not cells.get(task.key_column):
            return None
        if "response" not in cells:
            raise BadInput("has no column `response`; was the file edited?")
        if is_missing(cells["response"]):
            return False
        response = read_whole_number(cells["response"])
        if response is None or not 1 <= response <= task.n_choices:
            raise BadInput(f"response is {cells['response']!r}, and not a number from 1 to {task.n_choices}")
        return response == read_whole_number(cells[task.key_column])

    def is_unanswered(self, cells: Cells, score_columns: Sequence[str]) -> bool:
        return cells["task"] in FORCED_CHOICE_TASKS and is_missing(cells.get("response", ""))


def _is_practice(cells: Cells) -> bool:
    return read_score(cells.get("practice", "")) is True


def _is_trial(cells: Cells) -> bool:
    return cells["task"] in TASKS and cells["experiment"] != "" and not _is_practice(cells)
