"""Reads a picked set back, and refuses one whose images are not as `pick` left them."""

from pathlib import Path
from typing import NamedTuple

from factory.catalog.csv_files import unguarded
from factory.errors import BadInput, Problems
from factory.inputs.tables import read_table
from factory.sets.folder import checksums
from factory.sets.folder.facts import was_picked_with_checksums
from factory.store.folders import Location, read_marker
from factory.store.schema import MARKER
from factory.store.sql.database import Row


class StimulusSet(NamedTuple):
    folder: Path
    rows: list[Row]  # those of stimuli.csv, with every value as text

    def image_paths(self) -> list[str]:
        """The paths of its stimuli and originals, from its folder."""
        stimuli = {row["image"] for row in self.rows}
        originals = {row["original"] for row in self.rows}
        return sorted(stimuli | originals)


def set_folder(target: Location) -> Path | None:
    """Returns the set's folder if the target is a picked set or its stimuli.csv, and None for any other target."""
    path = Path(target).expanduser()
    folder = path.parent if path.name == "stimuli.csv" else path
    kind = read_marker(folder).get("kind")
    if kind == "set":
        return folder
    if kind == "output":
        return None

    # A set that has lost its marker must still be recognized, so that `verify` can say what is wrong with it.
    # Checksums alone do not tell, as users also keep them in other folders.
    has_stimuli = (folder / "stimuli").is_dir() or (folder / "stimuli.csv").is_file()
    has_journal = (folder / "journal").is_dir()
    if checksums.exists(folder) and has_stimuli and not has_journal:
        return folder
    return None


def read_set(location: Location) -> StimulusSet:
    """Reads a set, once its marker and its images are known to be as `pick` left them."""
    stimulus_set = read_set_unchecked(location)
    folder = stimulus_set.folder
    if read_marker(folder).get("kind") != "set":
        raise BadInput(
            f"{folder / MARKER} is missing or damaged, so it is not known how the set's gray levels become light; "
            "copy the whole folder, or pick the set again"
        )
    faults = _image_faults(folder, stimulus_set.image_paths())
    if faults:
        raise BadInput(*(f"{folder}: {fault}" for fault in faults), "copy the set again, or pick it again")
    return stimulus_set


def _image_faults(folder: Path, paths: list[str]) -> list[str]:
    if not was_picked_with_checksums(folder):
        # Without checksums, all that can be told is whether a file is still a picture.
        return [f"{path} is not a whole PNG file" for path in paths if not _is_whole_png(folder / path)]
    if not checksums.exists(folder):
        return [f"{checksums.NAME} is missing"]
    hashes = checksums.read(folder)
    unlisted = [f"{path} is not one of the set's images" for path in paths if path not in hashes]
    hashes_of_images = {path: hashes[path] for path in paths if path in hashes}
    return unlisted + checksums.faults(folder, hashes_of_images)


def _is_whole_png(path: Path) -> bool:
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as picture:
            picture.verify()
    except OSError, SyntaxError:
        return False
    return True


def read_set_unchecked(location: Location) -> StimulusSet:
    """Reads a set's table, and only looks whether its images exist. `location` is the folder or the table.

    Users may have deleted or repeated rows, or saved the table from a spreadsheet.
    """
    path = Path(location)
    table = path if path.is_file() else path / "stimuli.csv"
    if not table.is_file():
        raise BadInput(f"{location} has no stimuli.csv; make a set with `factory pick`")
    rows = _read_rows(table)

    folder = table.parent
    missing = [path for path in StimulusSet(folder, rows).image_paths() if not (folder / path).is_file()]
    if missing:
        raise BadInput(*(f"{folder / path} is missing; delete its row, or pick the set again" for path in missing))
    rows_by_id = {row["id"]: row for row in rows}
    return StimulusSet(folder, list(rows_by_id.values()))


def _read_rows(table: Path) -> list[Row]:
    rows = []
    problems = Problems()
    with problems.collect(str(table)):
        for row in read_table(table.read_bytes(), ["id"]):
            rows.append({column: unguarded(text) for column, text in row.cells.items()})
    problems.raise_any()

    if not rows:
        raise BadInput(f"{table} lists no stimuli")
    for column in "source", "variant", "image", "original":
        if column not in rows[0]:
            raise BadInput(f"{table} lacks the column {column!r}; pick the set again")
    return rows
