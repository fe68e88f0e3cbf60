"""What the reader takes and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from factory.store.database import Row


@dataclass(frozen=True)
class Options:
    """How the user wants the files read. Columns are named as the user wrote them."""

    for_catalog: bool = False  # as for `screen`, where each stimulus must be named by its id
    participant_column: str | None = None
    stimulus_column: str | None = None
    score_column: str | None = None
    expected_column: str | None = None  # with the right answer, where no column has a score
    response_column: str | None = None
    participant: str | None = None  # for rows that name none
    where: str | None = None
    by: Sequence[str] = ()
    trial_folders: Sequence[Path] = ()
    names: str | None = None  # the label with each object's accepted names

    def flag(self, role: str) -> str:
        """The command's option that names the column of the `participant`, the `stimulus` or the `score`."""
        if self.for_catalog:
            return {"participant": "--participant-column", "stimulus": "--id-column", "score": "--score-column"}[role]
        return {"participant": "--participant", "stimulus": "--item", "score": "--score"}[role]


@dataclass(slots=True, eq=False)
class Trial:
    line: int
    stimulus: str  # its source; for the catalog, its id and then the hash of its image
    cells: dict[str, str]  # the row as it was read, with whatever the trial folder adds
    correct: bool | None = None  # None while a typed answer awaits its score
    rt: str = ""
    is_unanswered: bool = False
    typed: str | None = None  # only if the score comes from it
    names: str = ""  # those that are accepted for what was typed
    wording: str | None = None  # a hash of what was typed
    is_reviewed: bool = False  # whether a person has settled the typed answer
    was_typed: bool = False
    id: str | None = None  # for the catalog, as the file has it
    stored: Row | None = None  # its row in the output, if it was imported before


class Origin(NamedTuple):
    """What the trials of one file have in common."""

    path: Path | None  # None for answers that are stored
    name_digest: str | None
    places: dict[str, str]  # the columns that give a trial its place in a session, by their roles
    score_columns: Sequence[str] = ()
    participant_columns: Sequence[str] = ()
    is_from_runner: bool = False


@dataclass(eq=False)
class Sitting:
    """The trials of one observer and one session, as one file has them."""

    origin: Origin
    observer: str
    marks: dict[str, str]  # hashes of the `session`, the `day` and the `time`, where the file has them
    trials: list[Trial] = field(default_factory=list)
    is_unique: bool = False  # whether a runner drew its session's code at random, so that no other can have it


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
