"""The trials that a task has drawn, with all else that is needed to write their folder."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from factory.sets.display.curves import Display
from factory.sets.folder.facts import correction_of_set
from factory.sets.folder.reading import StimulusSet
from factory.store.sql.database import Row
from factory.trials.procedure import Procedure
from factory.trials.task import Task


class Trial(NamedTuple):
    # For trials.csv: `list` and `trial`, the task's own columns, and then `stimulus_columns`. The names of the columns
    # that hold paths begin with `image`.
    row: Row
    # For the runners: `images` (paths), `size` (width and height), `right` (the right response) if the task is scored,
    # and whatever else the task's code there reads. Observers can see this, so it must hold no name and no label.
    for_runner: Row

    @property
    def is_practice(self) -> bool:
        """Practice trials are numbered p1, p2 and so on."""
        return isinstance(self.row["trial"], str)


@dataclass(frozen=True, kw_only=True)
class Experiment:
    task: Task
    procedure: Procedure | None  # None without a runner
    stimulus_set: StimulusSet
    background: int  # the screen's gray level, of 255
    trials: list[Trial]  # of all lists, practice included, in the order in which they are shown
    design_sentences: list[str]  # for the methods text: how the lists were balanced and ordered

    @cached_property
    def display(self) -> Display:
        return correction_of_set(self.stimulus_set.folder)

    @cached_property
    def rows(self) -> list[Row]:
        """The rows of trials.csv, which leaves out the practice."""
        return [trial.row for trial in self.trials if not trial.is_practice]

    def trials_by_list(self) -> dict[int, list[Trial]]:
        lists = defaultdict(list)
        for trial in self.trials:
            lists[trial.row["list"]].append(trial)
        return lists
