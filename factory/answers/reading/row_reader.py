"""Decides whether a row is a trial, and where its score comes from."""

from collections import Counter
from functools import cached_property

from factory.answers.reading.cells import is_missing, read_code, read_score, read_typed_answer
from factory.answers.reading.columns import first_value
from factory.answers.reading.file_columns import FileColumns
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.stimuli import ids_in
from factory.answers.records import Cells, Trial, digest
from factory.catalog.csv_files import unguarded
from factory.errors import BadInput
from factory.inputs.tables import TableRow

NO_SCORE = "no score"  # a reason for passing over a row
_SCORE_OF_TIMEOUT = "null"  # in a row that asked for an answer; a row that only shows the picture has an empty score


class RowReader:
    """Reads the rows of one file."""

    def __init__(self, layout: Layout, columns: FileColumns) -> None:
        self._layout = layout
        self._for_catalog = layout.options.for_catalog
        self.columns = columns
        self.passed_over: Counter[str] = Counter()  # the number of rows that are no trials, by the reason
        # These trials have neither a response nor a score. Only all files together show whether each ran out of time,
        # or was a screen such as a fixation cross.
        self.possible_timeouts: list[Trial] = []
        self.n_against_key = 0  # scores that someone has added to a runner's file, and that trials.csv contradicts

    def observer_of(self, cells: Cells) -> str:
        code = first_value(cells, self.columns.participant) or self._layout.options.participant or ""
        if self._for_catalog:
            # The stored answers have hashes of codes that still had the apostrophe which guards them in a spreadsheet.
            return read_code(code)
        return read_code(unguarded(code))

    def read(self, row: TableRow, observer: str, stimulus: str | None) -> Trial | None:
        """Returns None for a row that is passed over. A typed answer is returned without a score."""
        line, cells = row
        if stimulus is None:
            self._check_row_without_stimulus(cells)
            self.passed_over["no stimulus"] += 1
            return None

        trial = Trial(line, stimulus, cells, rt=self._layout.response_time(cells, self.columns.score))
        why_no_trial = self._take_answer(trial, observer)
        if why_no_trial:
            self.passed_over[why_no_trial] += 1
            return None

        if not observer:
            raise BadInput(f"{self.columns.participant[0]} is empty; fill it in, or leave such rows out with --where")
        if trial.correct is False and self._layout.is_unanswered(cells, self.columns.score):
            trial.is_unanswered = True
        if self.columns.typed:
            typed_answer = read_typed_answer(self._typed_cell(cells))
            trial.typed_hash = digest(observer, read_code(unguarded(typed_answer)))
        trial.was_typed = trial.typed_answer is not None
        return trial

    def _check_row_without_stimulus(self, cells: Cells) -> None:
        if self._layout.has_rows_without_stimulus or self._for_catalog:
            return
        if self._has_answer(cells):
            raise BadInput(f"{self.columns.stimulus[0]} is empty; fill it in, or leave such rows out with --where")

    def _take_answer(self, trial: Trial, observer: str) -> str | None:
        """Gives the trial its score or its typed answer, from the first source that has one.

        If the row is no trial after all, it returns the reason.
        """
        cells = trial.cells
        columns = self.columns
        score = first_value(cells, columns.score)
        score_by_key = self._layout.score_by_key(cells)

        if not is_missing(score) and not self._is_failed_exact_match(score):
            self._take_score(trial, score, score_by_key)
        elif score_by_key is not None:
            trial.correct = score_by_key
        elif self._layout.leaves_timeouts_unscored and not self._has_answer(cells):
            return self._take_timeout(trial, observer, score)
        elif columns.expected and cells[columns.expected].lower() == "none":
            # Passing over such rows would leave a go/no-go task with only its go trials.
            raise BadInput(
                f"{columns.expected} is None, which may mean that no response is right, or that the row is no trial; "
                "name a column of scores with --score, or leave such rows out with --where"
            )
        elif columns.expected and columns.response and not is_missing(cells[columns.expected]):
            _take_response(trial, expected=cells[columns.expected], response=cells[columns.response])
        elif columns.typed:
            trial.typed_answer = read_typed_answer(self._typed_cell(cells))
            if columns.accepted_names:
                trial.accepted_names = cells[columns.accepted_names]
        elif self._for_catalog and score == "":
            raise BadInput(f"{columns.score[0]} is ''; score it as 1 or 0, or write NA to leave it out")
        else:
            return NO_SCORE
        return None

    def _is_failed_exact_match(self, score: str) -> bool:
        """Returns whether the score is a 0 that says only that the typed text was not exactly the expected one."""
        if not self.columns.typed or self.columns.score != [self._layout.exact_match_column]:
            return False
        return read_score(score) is False

    def _take_score(self, trial: Trial, score: str, score_by_key: bool | None) -> None:
        trial.correct = read_score(score)
        if trial.correct is None:
            column = next(name for name in self.columns.score if trial.cells[name] == score)
            raise BadInput(f"{column} is {score!r}; score it as 1 or 0, or leave the row out with --where")
        if score_by_key is not None and score_by_key != trial.correct:
            self.n_against_key += 1

    def _take_timeout(self, trial: Trial, observer: str, score: str) -> str | None:
        """Scores a row without an answer as wrong, or returns why it did not run out of time."""
        if (observer, trial.stimulus) in self._answered_stimuli and score != _SCORE_OF_TIMEOUT:
            return "pictures that are answered in another row"
        has_pressed_a_key = not is_missing(trial.cells.get("response", "")) and not self.columns.typed
        if has_pressed_a_key:
            if self._for_catalog:
                raise BadInput("has a response and no score; score it as 1 or 0, or leave the row out with --where")
            return NO_SCORE
        trial.correct = False
        trial.is_unanswered = self.columns.typed != ["answer"]  # a text box that was left empty is an answer
        self.possible_timeouts.append(trial)
        return None

    @cached_property
    def _answered_stimuli(self) -> set[tuple[str, str]]:
        """The pairs of an observer and a stimulus that have a row with an answer, or one that asked for it in vain.

        They come from the whole file, since a picture whose answer `--where` has left out did not run out of time.
        """
        pairs = set()
        for _, cells in self._layout.rows:
            if self._has_answer(cells) or first_value(cells, self.columns.score) == _SCORE_OF_TIMEOUT:
                shown = first_value(cells, self.columns.stimulus)
                stimuli = ids_in(shown) if self._for_catalog else {unguarded(shown)}
                for stimulus in stimuli:
                    pairs.add((self.observer_of(cells), stimulus))
        return pairs

    def _has_answer(self, cells: Cells) -> bool:
        score = first_value(cells, self.columns.score)
        response = cells[self.columns.response] if self.columns.response else ""
        return not (is_missing(score) and is_missing(response) and is_missing(self._typed_cell(cells)))

    def _typed_cell(self, cells: Cells) -> str:
        for name in self.columns.typed:
            if cells.get(name):
                return cells[name]
        return ""


def _take_response(trial: Trial, expected: str, response: str) -> None:
    """Takes the response as typed. Only all files together show whether it was a choice among the right answers."""
    trial.accepted_names = unguarded(expected)
    if is_missing(response):
        trial.correct = False
        trial.is_unanswered = True
    else:
        trial.typed_answer = read_typed_answer(response)
