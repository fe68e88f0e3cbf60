"""The rules for a plain table, which every other layout inherits and overrides where its program differs."""

from collections.abc import Sequence
from pathlib import Path

from factory.answers.reading import columns
from factory.answers.reading.cells import is_missing
from factory.answers.reading.columns import Headings
from factory.answers.reading.options import Options
from factory.answers.reading.trial_folders import TrialFolders
from factory.answers.records import Cells
from factory.inputs.tables import TableRow

_KEY_NAMES = frozenset({"left", "right", "up", "down", "space", "arrowleft", "arrowright", "arrowup", "arrowdown"})


class Layout:
    """One file of answers, and the rules of the program that wrote it. Here, every row with a score is a trial.

    Headings arrive in lower case, with `_` for spaces and dots: `Target.ACC` is `target_acc`.
    The reader calls the methods in the order in which they stand.
    """

    name = "a plain table"  # as in "Read 2 files as a plain table"
    # A file's header is the row that has one of these headings, or one of another layout's.
    header_signs: Sequence[str] = (
        "participant",
        "correct",
        "id",
        "recognized",
        "is_correct",
        "image",
        "stimulus",
        "stimulus_id",
        "subject",
        "subj",
        "observer",
        "participant_id",
    )
    # A program with headings of its own gives those that differ, as in `Headings(participant=["subject_nr"])`.
    headings = Headings()
    # Whether the program also writes rows for instructions and the like. If not, an answer without a stimulus is an
    # error.
    has_rows_without_stimulus = False
    # Whether a trial that ran out of time has neither a response nor a score. Such a row then counts as wrong.
    leaves_timeouts_unscored = False
    # The column, if any, in which the program scores typed text as 0 unless it is exactly the expected one. Such a 0
    # is ignored, and the text is scored against the accepted names.
    exact_match_column: str | None = None
    # Whether one of the factory's own runners wrote the file.
    is_from_runner = False

    def __init__(self, path: Path, rows: list[TableRow], options: Options) -> None:
        self.path = path
        self.rows = rows  # all of the file's, whatever `--where` chooses
        self.options = options
        self.passed_over: dict[int, str] = {}  # why a row is no trial, by its line; the user is told these reasons

    @classmethod
    def recognizes(cls, rows: Sequence[TableRow]) -> bool:
        """Returns whether this layout's program wrote these rows. There is at least one, and it has every column."""
        raise NotImplementedError

    def fill_in_cells(self, trial_folders: TrialFolders) -> None:
        """Adds to `self.rows` what the file only implies, such as a participant in its name. `--where` sees it too."""

    def trial_rows(self, chosen_rows: Sequence[TableRow]) -> list[TableRow]:
        """Returns the rows that may be trials, among those that `--where` has chosen.

        The reason for each of the others goes into `self.passed_over`. Rows without a stimulus or a score can stay, as
        the reader passes over them later.
        """
        return list(chosen_rows)

    def typed_columns(self, rows: Sequence[TableRow]) -> list[str]:
        """Returns the columns with what the observers typed. A column of single keys or of buttons is not one."""
        name = columns.first_filled(rows, self.headings.typed)
        if name is None or name == "answer":
            # `answer` counts whatever it holds, even if nobody typed anything.
            return ["answer"] if "answer" in rows[0].cells else []
        texts = {cells[name].lower() for _, cells in rows if not is_missing(cells[name])}
        if all(_is_key_or_button(text) for text in texts):
            return []
        return [name]

    def position_columns(self, rows: Sequence[TableRow]) -> dict[str, str]:
        """Returns the columns that tell the trials of a session apart, by their roles. Copies are found by them."""
        positions = self._present_columns("list", "block", "run", "task", *columns.CONDITIONS, *self.options.by)
        trial_number = columns.first_filled(rows, self.headings.trial_number)
        if trial_number:
            positions["trial"] = trial_number
        return positions

    def check_trial_rows(self, rows_with_stimulus: Sequence[TableRow]) -> None:
        """Raises `BadInput` if these rows cannot all be trials."""

    def response_time(self, cells: Cells, score_columns: Sequence[str]) -> str:
        """Returns the cell as it is, in any unit. It serves to tell a copy of a trial from a repetition of it."""
        return cells.get("rt") or cells.get("reaction_time") or cells.get("response_time") or ""

    def score_by_key(self, cells: Cells) -> bool | None:
        """Returns a trial's score if it follows from an answer key. A score in the file itself overrules it."""
        return None

    def is_unanswered(self, cells: Cells, score_columns: Sequence[str]) -> bool:
        """Returns whether a trial that was scored as wrong had no response at all."""
        return False

    def _present_columns(self, *names: str) -> dict[str, str]:
        """Returns those of the columns that this file has, each with its own name as its role."""
        return {name: name for name in names if name in self.rows[0].cells}


def _is_key_or_button(text: str) -> bool:
    # A single character of another script, such as 猫, can be a whole name.
    return text.isascii() and (len(text) == 1 or text.isdigit() or text in _KEY_NAMES)
