"""Freezes a set of stimuli in a folder, with their originals, their rows and a methods text."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from factory.catalog.arguments import listed_names, listed_paths
from factory.catalog.csv_files import write_csv
from factory.catalog.view import is_linear, open_view
from factory.errors import BadInput
from factory.sets import sharing
from factory.sets.display.curves import read_display
from factory.sets.equating.tables import equating_table, ring_table
from factory.sets.folder import checksums
from factory.sets.folder.columns import column_meanings
from factory.sets.folder.facts import note_facts_of_set
from factory.sets.images import ImageWriter, SetImage, WrittenImages
from factory.sets.methods.text import methods_text
from factory.sets.selection.balancing import count_by_cell
from factory.sets.selection.marks import read_marks
from factory.sets.selection.rule import Rule
from factory.sets.selection.selecting import select
from factory.sets.treatment import Treatment
from factory.store.folders import Location, new_folder, safe_name
from factory.store.sql.database import Row

_FIRST_COLUMNS = ("image", "original", "id", "source", "variant", "model", "seed")


@dataclass
class Picked:
    folder: Path
    rows: list[Row]  # those of stimuli.csv
    short: list[Row]  # the groups with fewer stimuli than asked for, each with its number under `picked`
    balanced: dict[object, int]  # how many stimuli have each value of the `balance` column, or each tuple of several
    proof: list[Row]  # the rows of equating.csv; empty unless the set was equated
    kept_contrast: float = 1  # the share of the set's average SD that equating could keep
    limiting_image: str | None = None  # the image that would have clipped with more contrast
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
    treatment = Treatment(bits=bits, monitor=monitor, equate=equate, mean=mean, sd=sd, aperture=aperture, size=size)
    marks = read_marks(listed_paths(choice))
    rule = Rule(where=where, marks=marks, best=best, by=by, per=listed_names(per), balance=listed_names(balance))
    view = open_view(target)
    if with_sources and not view.study:
        raise BadInput("--with-sources needs the manifest as the target, as an output does not hold the sources")

    with new_folder(to, "set") as folder:
        selection = view.read(lambda database: select(database, rule, has_study=view.study is not None), checked=True)
        source_files = {}
        if with_sources and view.study:
            source_files = sharing.add_sources(view.study, selection.rows, folder)

        images = _images_by_key(selection.rows, treatment)
        written = ImageWriter(view, list(images.values()), folder, treatment).write()

        rows = [_row_in_set(row, images, written, source_files) for row in selection.rows]
        write_csv(folder / "stimuli.csv", rows)
        write_csv(folder / "columns.csv", column_meanings(rows[0], treatment))
        equating = []
        if equate:
            has_objects = any(image.is_object for image in images.values())
            equating = equating_table(rows, written.measurements(), has_objects=has_objects)
            write_csv(folder / "equating.csv", equating)
        if equate == "spectrum":
            write_csv(folder / "rings.csv", ring_table(written.measurements().values()))

        methods = methods_text(selection, rows, treatment, written, equating)
        (folder / "methods.md").write_text(methods, encoding="utf-8")
        all_are_linear = all(image.is_linear for image in images.values())
        note_facts_of_set(
            folder, selection.rule, treatment, is_linear=all_are_linear, background_light=written.background
        )
        checksums.write(folder)

    picked = Picked(
        folder=Path(to),
        rows=rows,
        short=selection.short_groups,
        balanced=count_by_cell(rows, selection.rule.balance),
        proof=equating,
        remarks=selection.remarks,
    )
    if written.target:
        picked.kept_contrast = written.target.kept_contrast
        picked.limiting_image = written.target.limiting_image
    return picked


def _row_in_set(
    catalog_row: Row, images: dict[str, SetImage], written: WrittenImages, source_files: dict[str, str]
) -> Row:
    """A catalog's row as stimuli.csv has it: with the set's own paths, and the light of the set's own file."""
    row: Row = dict.fromkeys(_FIRST_COLUMNS) | catalog_row
    row["image"] = images[catalog_row["image"]].path
    row["original"] = images[catalog_row["original"]].path
    measurement = written.files[row["image"]].measurement
    if measurement:
        row["mean_luminance"] = measurement.light_mean
        row["rms_contrast"] = measurement.light_sd
    if source_files:
        row["source_file"] = source_files[row["source"]]
    return row


def _images_by_key(rows: Sequence[Row], treatment: Treatment) -> dict[str, SetImage]:
    """The stimuli and originals of these rows, by the keys of their masters in the output."""
    paths = _paths_by_key(rows)
    images = {}
    for row in rows:
        params = json.loads(row["params"])
        if treatment.size and params.get("output_size"):
            raise BadInput(
                f"--size would give {row['variant']} another scale than its original, as it has an output_size; "
                "leave out --size, or that variant"
            )
        is_object = params["prepare"] == "object"
        for key, sha256 in (row["image"], row["image_sha256"]), (row["original"], None):
            images[key] = SetImage(key, sha256, paths[key], is_object, is_linear=is_linear(params))
    return images


def _paths_by_key(rows: Sequence[Row]) -> dict[str, str]:
    """Names each image in the set after its source. Names that would collide get the start of the master's name."""
    names = {}
    for row in rows:
        source = safe_name(PurePosixPath(row["source"].removeprefix("sample:")).stem)
        names[row["image"]] = f"stimuli/{source}_{safe_name(row['variant'])}_seed{row['seed']}"
        names.setdefault(row["original"], f"originals/{source}_original")

    # The file systems of Windows and macOS ignore letter case.
    uses = Counter(name.lower() for name in names.values())
    paths = {}
    for key, name in names.items():
        if uses[name.lower()] == 1:
            paths[key] = f"{name}.png"
        else:
            paths[key] = f"{name}_{PurePosixPath(key).name[:12]}.png"
    return paths
