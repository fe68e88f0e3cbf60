"""Finds the trials.csv that belongs to a runner's file. The file itself says nothing of what was right."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from factory.catalog.csv_files import unguarded
from factory.errors import BadInput, Problems
from factory.inputs.tables import read_table_file
from factory.store.database import Row
from factory.store.folders import facts_of
from factory.synthesis.parameters import read_integer

Key = dict[tuple[str, str], Row]  # by list and trial
_LEVELS_UP = 3


def _whole(text: str) -> str:
    with suppress(BadInput):
        return str(read_integer(text))
    return text


def place_of(cells: Row) -> tuple[str, str]:
    return _whole(cells.get("list", "")), _whole(cells["trial"])


def _near(data: Path) -> Iterator[Path]:
    for folder in *data.absolute().parents[:_LEVELS_UP], Path.cwd():
        yield folder
        with suppress(OSError):
            yield from sorted(folder.iterdir())


def find_key(experiment: str, data: Path, given: Sequence[Path]) -> Key:
    """Among the `given` trial folders, or else in those near the data."""
    folders = [path.parent if path.is_file() else path for path in given] or _near(data)
    for folder in folders:
        if facts_of(folder).get("experiment") == experiment:
            problems = Problems()
            with problems.collect(str(folder / "trials.csv")):
                rows = read_table_file(folder / "trials.csv", ["trial"])
            problems.raise_any()
            return {place_of(row.cells): {name: unguarded(cell) for name, cell in row.cells.items()} for row in rows}
    found = "none of --trials is" if given else "no folder near it is"
    raise BadInput(f"{found} the one that `factory trials` wrote for this experiment; name that with --trials")
