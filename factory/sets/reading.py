"""Reads a picked set back."""

from pathlib import Path

from factory.catalog.csv_files import unguarded
from factory.errors import BadInput
from factory.inputs.tables import read_table
from factory.sets import checksums
from factory.sets.display import Display
from factory.store.database import Row
from factory.store.folders import Location, facts_of


def set_folder(target: Location) -> Path | None:
    """If the target is a picked set, or its table."""
    path = Path(target).expanduser()
    folder = path.parent if path.name == "stimuli.csv" else path
    kind = facts_of(folder).get("kind")
    if kind in ("set", "output"):
        return folder if kind == "set" else None
    # The marker is lost or damaged, which `verify` must be able to say. Users also keep checksums in other folders.
    has_stimuli = (folder / "stimuli").is_dir() or (folder / "stimuli.csv").is_file()
    has_journal = (folder / "journal").is_dir()
    return folder if (folder / checksums.NAME).is_file() and has_stimuli and not has_journal else None


def read_set(location: Location) -> tuple[Path, list[Row]]:
    """A picked set's folder and rows. Users may have deleted rows, or saved the table from a spreadsheet."""
    table = Path(location) if Path(location).is_file() else Path(location) / "stimuli.csv"
    if not table.is_file():
        raise BadInput(f"{location} has no stimuli.csv; make a set with `factory pick`")
    try:
        rows = [{k: unguarded(v) for k, v in row.cells.items()} for row in read_table(table.read_bytes(), ["id"])]
    except BadInput as error:
        raise BadInput(*(f"{table}: {problem}" for problem in error.problems)) from None
    if not rows:
        raise BadInput(f"{table} lists no stimuli")
    if lacking := [name for name in ("source", "variant", "image", "original") if name not in rows[0]]:
        raise BadInput(f"{table} lacks the column {lacking[0]!r}; pick the set again")
    files = {row[name] for row in rows for name in ("image", "original")}
    if missing := sorted(name for name in files if not (table.parent / name).is_file()):
        raise BadInput(
            *(f"{table.parent / name} is missing; delete its row, or pick the set again" for name in missing)
        )
    return table.parent, list({row["id"]: row for row in rows}.values())


def display_of(folder: Path) -> Display:
    """The monitor for which a set was corrected."""
    return Display(**facts_of(folder).get("display", {}))


def carried(row: Row) -> Row:
    """What a trial list repeats of a set's row."""
    names = ("id", "source", "variant", "model", "seed", "image_sha256", "loss_before_matching")
    return {name: row[name] for name in names if name in row} | {k: v for k, v in row.items() if k.startswith("label_")}
