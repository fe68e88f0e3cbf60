"""The trials.csv that belongs to a runner's file. The file itself says nothing of what was right."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from factory.answers.reading.cells import read_whole_number
from factory.catalog.csv_files import unguarded
from factory.errors import Problems
from factory.inputs.tables import read_table_file
from factory.store.folders import facts_of

# What a trial takes over from trials.csv, beside the labels.
KEY_COLUMNS = (
    *("id", "source", "variant", "model", "seed", "params", "loss_before_matching", "loss_after_matching"),
    *("oddball", "oddball_position", "against", "first", "x_matches", "block"),
)
PROCEDURE_COLUMNS = "degrees", "gap_degrees"
_LEVELS_UP = 3


class Key(NamedTuple):
    folder: Path
    rows: dict[tuple[str, str], dict[str, str]]  # by list and trial


def place_of(cells: dict[str, str]) -> tuple[str, str]:
    return _whole(cells.get("list", "")), _whole(cells["trial"])


def _whole(cell: str) -> str:
    number = read_whole_number(cell)
    return cell if number is None else str(number)


class Keys:
    """Looks among the `given` trial folders, or else in those near each file of data."""

    def __init__(self, given: Sequence[Path]) -> None:
        self._given = [path.parent if path.is_file() else path for path in given]
        self._experiment_of = cache(lambda folder: facts_of(folder).get("experiment"))
        self._searched: set[tuple[str, Path]] = set()
        self.found: dict[str, Key] = {}

    def find(self, experiment: str, data: Path) -> Key | None:
        if experiment not in self.found and (experiment, data.parent) not in self._searched:
            self._searched.add((experiment, data.parent))
            for folder in self._given or _near(data):
                if self._experiment_of(folder) == experiment:
                    self.found[experiment] = _read(folder)
                    break
        return self.found.get(experiment)

    @property
    def why_none(self) -> str:
        searched = "none of --trials is" if self._given else "no folder near it is"
        return f"{searched} the one that `factory trials` wrote for this experiment; name that with --trials"


def _near(data: Path) -> Iterator[Path]:
    for folder in *data.absolute().parents[:_LEVELS_UP], Path.cwd():
        yield folder
        with suppress(OSError):
            yield from sorted(folder.iterdir())


def _read(folder: Path) -> Key:
    problems = Problems()
    with problems.collect(str(folder / "trials.csv")):
        table = read_table_file(folder / "trials.csv", ["trial"])
    problems.raise_any()
    procedure = facts_of(folder).get("procedure") or {}  # release 0.2.0 noted none
    shared = {name: f"{procedure[name]:g}" for name in PROCEDURE_COLUMNS if procedure.get(name) is not None}
    columns = [name for name in (table[0].cells if table else ()) if name in KEY_COLUMNS or name.startswith("label_")]
    plain = cache(unguarded)
    rows = {place_of(cells): {name: plain(cells[name]) for name in columns} | shared for _, cells in table}
    return Key(folder, rows)
