"""How the user wants the files to be read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class ColumnFlags(NamedTuple):
    """The options with which a command names columns. Messages offer them as the way out."""

    stimulus: str
    score: str
    participant: str


@dataclass(frozen=True)
class Options:
    """The options of `results` or `screen` that concern reading. Columns are spelled as the user wrote them."""

    for_catalog: bool = False  # true for `screen`, which knows a stimulus by its id and not by its source
    participant_column: str | None = None
    stimulus_column: str | None = None
    score_column: str | None = None
    expected_column: str | None = None  # holds the right answer, in a table without scores
    response_column: str | None = None  # holds the answer that was given, in such a table
    participant: str | None = None  # stands for the participant in rows that name none
    where: str | None = None
    by: Sequence[str] = ()
    trial_folders: Sequence[Path] = ()
    names: str | None = None  # the label that lists each object's accepted names

    @property
    def flags(self) -> ColumnFlags:
        if self.for_catalog:
            return ColumnFlags(stimulus="--id-column", score="--score-column", participant="--participant-column")
        return ColumnFlags(stimulus="--item", score="--score", participant="--participant")
