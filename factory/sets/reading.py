"""Reads a picked set back, with what its marker says of it."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from factory.catalog.csv_files import unguarded
from factory.errors import BadInput
from factory.inputs.tables import read_table
from factory.sets import checksums
from factory.sets.display import Display, Srgb
from factory.sets.selection import Rule
from factory.sets.treatment import Treatment
from factory.store.database import Row
from factory.store.folders import Location, facts_of, note_facts
from factory.store.schema import MARKER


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
    """A picked set's folder and rows, once its marker and its images are known to be as `pick` left them."""
    folder, rows = read_table_of_set(location)
    facts = facts_of(folder)
    if facts.get("kind") != "set":
        raise BadInput(
            f"{folder / MARKER} is missing or damaged, so it is not known how the set's gray levels become light; "
            "copy the whole folder, or pick the set again"
        )
    names = sorted({row[column] for row in rows for column in ("image", "original")})
    if faults := list(_image_faults(folder, names, has_checksums="display" in facts)):
        raise BadInput(*(f"{folder}: {fault}" for fault in faults), "copy the set again, or pick it again")
    return folder, rows


def _image_faults(folder: Path, names: list[str], has_checksums: bool) -> Iterator[str]:
    if not has_checksums:
        # Release 0.1.0 wrote none, so all that can be told is whether a file is still a picture.
        yield from (f"{name} is not a whole PNG file" for name in names if not _is_picture(folder / name))
        return
    if not (folder / checksums.NAME).is_file():
        yield f"{checksums.NAME} is missing"
        return
    sums = checksums.read(folder)
    yield from (f"{name} is not one of the set's images" for name in names if name not in sums)
    yield from checksums.faults(folder, {name: sums[name] for name in names if name in sums})


def _is_picture(path: Path) -> bool:
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as picture:
            picture.verify()
    except OSError, SyntaxError:
        return False
    return True


def read_table_of_set(location: Location) -> tuple[Path, list[Row]]:
    """Users may have deleted rows, or saved the table from a spreadsheet."""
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


def note_set(folder: Path, rule: Rule, how: Treatment, is_linear: bool, background: float | None) -> None:
    """`is_linear` tells whether all masters were made with `linear: true`, and `background` is light."""
    note_facts(
        folder,
        display=asdict(how.monitor or Display()),
        is_srgb=how.monitor is None,
        is_linear=is_linear,
        has_aperture=how.aperture,
        background=None if background is None else float(how.display.levels_for(background)),
        selection={"where": rule.where, "best": rule.best, "by": rule.by, "per": rule.per, "balance": rule.balance},
    )


def display_of(folder: Path) -> Display:
    """The correction that was applied to the masters' values. By default it changes nothing."""
    facts = facts_of(folder)
    return _correction(facts, facts.get("is_linear", False))


def correction_of(folder: Path, row: Row) -> Display:
    """The same for one row, as only some variants of a set may be `linear`."""
    return _correction(facts_of(folder), json.loads(row["params"]).get("linear") is True)


def _correction(facts: Row, is_linear: bool) -> Display:
    return Srgb() if is_linear and facts.get("is_srgb") else Display(**facts.get("display", {}))


def background_of(folder: Path) -> float | None:
    """The gray level, from 0 to 1, around a set's window or at an equated set's mean light. Other sets have none."""
    return facts_of(folder).get("background")


def carried(row: Row) -> Row:
    """What a trial list repeats of a set's row."""
    names = ("id", "source", "variant", "model", "seed", "image_sha256", "loss_before_matching")
    for_results = "loss_after_matching", "params"  # it plots the one, and makes columns of the other
    labels = {name: value for name, value in row.items() if name.startswith("label_")}
    return {name: row[name] for name in (*names, *for_results) if name in row} | labels
