"""What a task's design hands on, to be written as tables, a runner and a methods text."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput
from factory.sets.display import Display
from factory.sets.reading import background_of, display_of
from factory.store.database import Row
from factory.trials.drawing import Design
from factory.trials.procedure import Procedure


class Trial(NamedTuple):
    row: Row  # for the experimenter's key
    shown: Row  # for the runner; it holds no name and no label

    @property
    def is_practice(self) -> bool:
        return isinstance(self.row["trial"], str)


@dataclass(frozen=True)
class Experiment:
    task: str
    procedure: Procedure | None  # None without a runner
    trials: list[Trial]  # of all lists, practice included, in the order in which they are shown
    background: int
    display: Display
    stimuli_in_set: int
    design: Design | None = None  # naming has none

    @property
    def rows(self) -> list[Row]:
        """As in trials.csv."""
        return [trial.row for trial in self.trials if not trial.is_practice]

    def by_list(self) -> dict[int, list[Trial]]:
        lists: dict[int, list[Trial]] = {}
        for trial in self.trials:
            lists.setdefault(trial.row["list"], []).append(trial)
        return lists


def background_level(given: int | None, stimulus_set: Path, usual: int) -> int:
    """The screen's gray level, of 255: as given, or the set's own, or else the `usual` one after its correction."""
    if given is not None:
        if not 0 <= given <= 255:
            raise BadInput(f"--background must be a gray level from 0 to 255, not {given}")
        return given
    own = background_of(stimulus_set)
    if own is not None:
        return round(255 * own)
    return round(255 * float(display_of(stimulus_set).levels_for(usual / 255)))
