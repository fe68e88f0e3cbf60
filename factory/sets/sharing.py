"""Adds to a set what a colleague needs to make it again: the sources, the models' own files, and a manifest."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from factory import __version__
from factory.catalog.csv_files import write_table
from factory.errors import BadInput, Problems
from factory.inputs.manifest.sweeps import LONGEST_NAME
from factory.inputs.study.building import Study
from factory.inputs.study.variants import Variant
from factory.store.folders import safe_name, write_file
from factory.store.sql.database import Row

REMADE = "remade"  # the folder in the set into which its manifest makes the stimuli again

_MANIFEST_COMMENT = f"""\
# `factory run manifest.yaml` makes this set's stimuli again, and `factory verify .` then compares them with it.
# They are the same bytes with stimulus-factory {__version__} and the libraries and kind of CPU in stimuli.csv.
# They are not equated or corrected, and every source gets every seed, so there may be more than were picked."""


def add_sources(study: Study, rows: Sequence[Row], folder: Path) -> dict[str, str]:
    """Writes sources/, sources.csv, files/ and manifest.yaml. Returns the path of each source's copy, by its name."""
    variants = {variant.name: variant for variant in study.variants}
    for row in rows:
        if row["revision"] != variants[row["variant"]].setting.revision:
            raise BadInput(
                f"--with-sources: {row['variant']} is of revision {row['revision']}, which this release cannot make "
                "again; pick without it, or first use `factory run --remake`"
            )
    paths = _copy_sources(study, {row["source"] for row in rows}, folder)
    _write_table_of_sources(rows, paths, folder)
    picked_variants = [variants[name] for name in sorted({row["variant"] for row in rows})]
    _write_manifest(picked_variants, sorted({row["seed"] for row in rows}), folder)
    return paths


def _copy_sources(study: Study, names: set[str], folder: Path) -> dict[str, str]:
    """The copies are numbered, as sources from different folders may have the same file name."""
    paths: dict[str, str] = {}
    problems = Problems()
    for source in study.sources:
        name = source.file.name
        if name not in names:
            continue
        stem = PurePosixPath(name.removeprefix("sample:")).stem
        suffix = PurePosixPath(source.file.entry.key).suffix
        paths[name] = f"sources/{len(paths) + 1}_{safe_name(stem + suffix)}"
        with problems.collect(name):
            write_file(folder / paths[name], source.read())
    problems.raise_any()
    return paths


def _write_table_of_sources(rows: Sequence[Row], paths: dict[str, str], folder: Path) -> None:
    labels = [column for column in rows[0] if column.startswith("label_")]
    headings = ["path"] + [label.removeprefix("label_") for label in labels]
    row_by_source = {row["source"]: row for row in rows}
    lines = []
    for source, path in paths.items():
        lines.append([path] + [row_by_source[source][label] for label in labels])
    with (folder / "sources.csv").open("w", encoding="utf-8", newline="") as file:
        write_table(file, headings, lines)


def _write_manifest(variants: Sequence[Variant], seeds: list[int], folder: Path) -> None:
    """Spells out every parameter, so that no later change of a default can change the stimuli."""
    lines = [_MANIFEST_COMMENT, f"output: {REMADE}", "images: [sources.csv]", "models:"]
    for variant in variants:
        entry = {"model": variant.setting.model}
        if len(variant.name) <= LONGEST_NAME:
            entry["name"] = variant.name
        entry |= variant.setting.as_entry(_copy_users_files(variant, folder))
        lines.append(f"  - {json.dumps(entry, ensure_ascii=False)}")
    lines.append(f"seeds: {seeds}")
    (folder / "manifest.yaml").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _copy_users_files(variant: Variant, folder: Path) -> dict[str, str]:
    """Copies the weights, code or second picture that the user gave. Returns their paths, by parameter."""
    copies = {}
    for declared, sha256, path in variant.files:
        if declared.given and path:
            copy = f"files/{sha256[:8]}/{path.name}"
            write_file(folder / copy, path.read_bytes())
            copies[declared.parameter] = copy
    return copies
