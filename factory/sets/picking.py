"""Freezes a set of stimuli in a folder, with their originals, their rows and a methods paragraph."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from factory.catalog.arguments import listed_names, listed_paths
from factory.catalog.csv_files import write_csv
from factory.catalog.view import open_view
from factory.errors import BadInput
from factory.sets import checksums, sharing
from factory.sets.choices import read_marks
from factory.sets.columns import dictionary
from factory.sets.display import read_display
from factory.sets.images import ImageWriter, SetImage, Written
from factory.sets.methods.text import methods_text
from factory.sets.proof import equating_table, ring_table
from factory.sets.reading import note_set
from factory.sets.selection import Rule, counts_of, select
from factory.sets.treatment import Treatment
from factory.store.database import Row
from factory.store.folders import Location, new_folder, safe_name

_FIRST_COLUMNS = ("image", "original", "id", "source", "variant", "model", "seed")


@dataclass
class Picked:
    folder: Path
    rows: list[Row]  # as in stimuli.csv
    short: list[Row]  # the groups with fewer than asked for, each with the number `picked`
    balanced: dict[object, int]  # for each value of the `balance` column, or tuple of several, how many stimuli have it
    proof: list[Row]  # of equating, as in equating.csv
    kept_contrast: float = 1  # the share of the set's average SD that equating could keep
    limiting_image: str | None = None  # the one that would have clipped with more
    remarks: Sequence[str] = ()  # on marks of the choice that match nothing


def pick(
    target: Location,
    to: Location,
    where: str | None = None,
    best: int | None = None,
    by: str | None = None,
    per: str | Sequence[str] = "source,variant",
    balance: str | Sequence[str] | None = None,
    bits: int = 8,
    *,
    choice: Location | Sequence[Location] | None = None,
    equate: str | None = None,
    mean: float | None = None,
    sd: float | None = None,
    aperture: bool = False,
    size: int | None = None,
    gamma: float | Location | None = None,
    with_sources: bool = False,
) -> Picked:
    """Of the rows that pass `where` and `choice`, keeps the `best` with the lowest `by` in each group of `per`.

    By default the best are the closest matches, but for disguised objects those least like their originals.
    `balance` names columns, usually labels, whose values then get equal numbers within each variant.
    """
    monitor = None if gamma is None else read_display(gamma)
    how = Treatment(bits=bits, monitor=monitor, equate=equate, mean=mean, sd=sd, aperture=aperture, size=size)
    rule = Rule(where, best, by, listed_names(per), listed_names(balance), read_marks(listed_paths(choice)))
    view = open_view(target)
    if with_sources and not view.study:
        raise BadInput("--with-sources needs the manifest as the target, as an output does not hold the sources")

    with new_folder(to, "set") as folder:
        selection = view.read(lambda database: select(database, rule, view.study is not None), checked=True)
        source_files = sharing.add_sources(view.study, selection.rows, folder) if view.study and with_sources else {}
        images = _images(selection.rows, how)
        written = ImageWriter(view, list(images.values()), folder, how).write()

        rows = [_row_of_set(row, images, written, source_files) for row in selection.rows]
        write_csv(folder / "stimuli.csv", rows)
        write_csv(folder / "columns.csv", dictionary(rows[0], how))
        proof = []
        if equate:
            proof = equating_table(rows, written.measured, any(image.is_object for image in images.values()))
            write_csv(folder / "equating.csv", proof)
        if equate == "spectrum":
            write_csv(folder / "rings.csv", ring_table(list(written.measured.values())))
        (folder / "methods.md").write_text(methods_text(rows, selection, how, written, proof), encoding="utf-8")
        is_linear = all(image.is_linear for image in images.values())
        note_set(folder, selection.rule, how, is_linear, written.background)
        checksums.write(folder)

    picked = Picked(Path(to), rows, selection.short, counts_of(rows, selection.rule.balance), proof)
    picked.remarks = selection.remarks
    if written.target:
        picked.kept_contrast = written.target.kept_contrast
        picked.limiting_image = written.target.limiting_image
    return picked


def _row_of_set(row: Row, images: dict[str, SetImage], written: Written, source_files: dict[str, str]) -> Row:
    row = dict.fromkeys(_FIRST_COLUMNS) | row
    row["image"] = images[row["image"]].path
    row["original"] = images[row["original"]].path
    if measured := written.measured.get(row["image"]):
        row["mean_luminance"] = measured.light_mean
        row["rms_contrast"] = measured.light_sd
    if source_files:
        row["source_file"] = source_files[row["source"]]
    return row


def _images(rows: Sequence[Row], how: Treatment) -> dict[str, SetImage]:
    """By their keys in the output."""
    paths = _paths(rows)
    images = {}
    for row in rows:
        params = json.loads(row["params"])
        if how.size and params.get("output_size"):
            raise BadInput(
                f"--size would give {row['variant']} another scale than its original, as it has an output_size; "
                "leave out --size, or that variant"
            )
        is_object = params["prepare"] == "object"
        for key, sha256 in (row["image"], row["image_sha256"]), (row["original"], None):
            images[key] = SetImage(key, sha256, paths[key], is_object, is_linear=params.get("linear") is True)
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
