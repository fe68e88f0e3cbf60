"""Finds the answer key of a runner's file: the trials.csv that says what each trial showed, and what was right."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from factory.answers.reading.cells import read_whole_number
from factory.answers.reading.tasks import FORCED_CHOICE_TASKS
from factory.answers.records import Cells
from factory.catalog.csv_files import unguarded
from factory.errors import BadInput, Problems
from factory.inputs.tables import read_table_file
from factory.store.folders import read_marker

# The columns that a trial takes over from trials.csv, beside the labels.
KEY_COLUMNS = (
    "id",
    "source",
    "variant",
    "model",
    "seed",
    "params",
    "loss_before_matching",
    "loss_after_matching",
    "block",
    *(name for task in FORCED_CHOICE_TASKS.values() for name in (task.key_column, *task.design_columns)),
)
# The settings of the whole trial folder that each trial takes over too.
PROCEDURE_COLUMNS = ("degrees", "gap_degrees")
_LEVELS_UP = 3  # how many of the folders above a file of answers are searched


class AnswerKey(NamedTuple):
    folder: Path
    rows: dict[tuple[str, str], Cells]  # by the numbers of the list and the trial

    def row_for(self, answer: Cells) -> Cells | None:
        return self.rows.get(_list_and_trial(answer))


def _list_and_trial(cells: Cells) -> tuple[str, str]:
    return _as_whole_number(cells.get("list", "")), _as_whole_number(cells["trial"])


def _as_whole_number(cell: str) -> str:
    """pandas saves 7 as 7.0 in a column that has empty cells."""
    number = read_whole_number(cell)
    return cell if number is None else str(number)


class TrialFolders:
    """Looks for answer keys in the folders that `--trials` names, or else in those near each file of answers."""

    def __init__(self, named_folders: Sequence[Path]) -> None:
        self.keys: dict[str, AnswerKey] = {}  # those found so far, by their experiments' codes
        self._named_folders = [path.parent if path.is_file() else path for path in named_folders]
        self._searched: set[tuple[str, Path]] = set()
        self._experiment_of = cache(lambda folder: read_marker(folder).get("experiment"))

    def find_key(self, experiment: str, answer_file: Path) -> AnswerKey | None:
        search = experiment, answer_file.parent
        if experiment not in self.keys and search not in self._searched:
            self._searched.add(search)
            for folder in self._named_folders or _folders_near(answer_file):
                if self._experiment_of(folder) == experiment:
                    self.keys[experiment] = _read_key(folder)
                    break
        return self.keys.get(experiment)

    def no_key_error(self, experiment: str) -> BadInput:
        where = "among those of --trials" if self._named_folders else "near this file"
        return BadInput(
            f"the folder that `factory trials` wrote for experiment {experiment} is not {where}; name it with --trials"
        )


def _folders_near(answer_file: Path) -> Iterator[Path]:
    """Yields the folders above the file and the current folder, each followed by what it holds."""
    for folder in *answer_file.absolute().parents[:_LEVELS_UP], Path.cwd():
        yield folder
        with suppress(OSError):
            yield from sorted(folder.iterdir())


def _read_key(folder: Path) -> AnswerKey:
    path = folder / "trials.csv"
    problems = Problems()
    with problems.collect(str(path)):
        table = read_table_file(path, ["trial"])
    problems.raise_any()

    procedure = read_marker(folder).get("procedure") or {}  # release 0.2.0 noted none
    settings = {name: f"{procedure[name]:g}" for name in PROCEDURE_COLUMNS if procedure.get(name) is not None}
    present = table[0].cells if table else {}
    columns = [name for name in present if name in KEY_COLUMNS or name.startswith("label_")]
    without_guard = cache(unguarded)
    rows = {}
    for _, cells in table:
        rows[_list_and_trial(cells)] = {name: without_guard(cells[name]) for name in columns} | settings
    return AnswerKey(folder, rows)
