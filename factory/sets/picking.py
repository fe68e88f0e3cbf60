"""Freezes a set of stimuli in a folder, with their originals, their rows and a methods paragraph."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from factory.catalog.arguments import listed_names, listed_paths
from factory.catalog.csv_files import write_csv
from factory.catalog.view import open_view
from factory.errors import BadInput, unknown
from factory.sets import checksums, sharing
from factory.sets.choices import read_marks
from factory.sets.columns import dictionary
from factory.sets.display import read_display
from factory.sets.images import SetImage, Treatment, proof, write_images
from factory.sets.methods import Naming, methods_text, naming_task
from factory.sets.selection import Rule, counts_of, select, with_known_columns
from factory.store.database import Database, Row
from factory.store.folders import Location, new_folder, note_facts, safe_name

_EQUATED = ("luminance", "histogram", "spectrum")
_FIRST_COLUMNS = ("image", "original", "id", "source", "variant", "model", "seed")


@dataclass
class Picked:
    folder: Path
    rows: list[Row]  # as in stimuli.csv
    short: list[Row]  # the groups with fewer than asked for, each with the number `picked`
    balanced: dict[object, int]  # for each value of the `balance` column, or tuple of several, how many stimuli have it
    proof: list[Row]  # of equating, as in equating.csv
    kept_contrast: float  # the share of the set's average SD that equating could keep without clipping


def pick(
    target: Location,
    to: Location,
    where: str | None = None,
    best: int | None = None,
    by: str = "loss_after_matching",
    per: str | Sequence[str] = "source,variant",
    balance: str | Sequence[str] | None = None,
    bits: int = 8,
    *,
    choice: Location | Sequence[Location] | None = None,
    equate: str | None = None,
    gamma: float | Location | None = None,
    with_sources: bool = False,
) -> Picked:
    """Of the rows that pass `where` and `choice`, keeps the `best` with the lowest `by` in each group of `per`.

    `balance` names columns, usually labels, whose values then get equal numbers within each variant.
    """
    if bits not in (8, 16):
        raise BadInput(f"--bits must be 8 or 16, not {bits}")
    if equate not in (None, *_EQUATED):
        raise BadInput(f"--equate: {unknown('value', str(equate), _EQUATED)}")
    how = Treatment(bits, equate, read_display(gamma))
    asked = Rule(where, best, by, listed_names(per), listed_names(balance), read_marks(listed_paths(choice)))
    view = open_view(target)
    if with_sources and not view.study:
        raise BadInput("--with-sources needs the manifest as the target, as an output does not hold the sources")

    def gather(database: Database) -> tuple[Rule, list[Row], list[Row], Naming | None]:
        rule = with_known_columns(database, asked)
        return rule, *select(database, rule, view.study is not None), naming_task(database)

    with new_folder(to, "set") as folder:
        rule, rows, short, naming = view.read(gather, checked=True)
        source_files = sharing.add_sources(view.study, rows, folder) if view.study and with_sources else {}
        images = _images(rows)
        measured, equalizer = write_images(view, list(images.values()), folder, how)
        for row in rows:
            row |= {name: images[row[name]].path for name in ("image", "original")}
            row |= {name: value for name, value in measured[row["image"]].items() if name in row}
            row |= {"source_file": source_files[row["source"]]} if source_files else {}
        rows = [dict.fromkeys(_FIRST_COLUMNS) | row for row in rows]
        write_csv(folder / "stimuli.csv", rows)
        write_csv(folder / "columns.csv", dictionary(rows[0]))
        if table := proof(rows, measured) if equalizer else []:
            write_csv(folder / "equating.csv", table)
        (folder / "methods.md").write_text(methods_text(rows, rule, how, table, naming), encoding="utf-8")
        note_facts(folder, display=asdict(how.display))
        checksums.write(folder)
    kept = equalizer.kept_contrast if equalizer else 1
    return Picked(Path(to), rows, short, counts_of(rows, rule.balance), table, kept)


def _images(rows: Sequence[Row]) -> dict[str, SetImage]:
    paths, images = _paths(rows), {}
    for row in rows:
        is_object = json.loads(row["params"])["prepare"] == "object"
        for key, sha256 in (row["image"], row["image_sha256"]), (row["original"], None):
            images[key] = SetImage(key, sha256, paths[key], is_object)
    return images


def _paths(rows: Sequence[Row]) -> dict[str, str]:
    """For each stored key. Names that would collide, also where letter case is ignored, get part of their hash."""
    wanted = {}
    for row in rows:
        stem = safe_name(PurePosixPath(row["source"].removeprefix("sample:")).stem)
        wanted[row["image"]] = f"stimuli/{stem}_{safe_name(row['variant'])}_seed{row['seed']}"
        wanted.setdefault(row["original"], f"originals/{stem}_original")
    uses = Counter(name.lower() for name in wanted.values())
    return {
        key: f"{name}.png" if uses[name.lower()] == 1 else f"{name}_{PurePosixPath(key).name[:12]}.png"
        for key, name in wanted.items()
    }
