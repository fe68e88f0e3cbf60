"""Adds to a set what a colleague needs to make it again: the sources, the models' own files, and a manifest."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from factory import __version__
from factory.catalog.csv_files import write_table
from factory.errors import BadInput, Problems
from factory.inputs.manifest.reading import LONGEST_NAME
from factory.inputs.study.building import Study
from factory.inputs.study.variants import Variant
from factory.store.database import Row
from factory.store.folders import safe_name, write_file

REMADE = "remade"  # the manifest's output

_HEADING = f"""\
# `factory run manifest.yaml` makes this set's stimuli again, and `factory verify .` then compares them with it.
# They are the same bytes with stimulus-factory {__version__} and the libraries and kind of CPU in stimuli.csv.
# They are not equated or corrected, and every source gets every seed, so there may be more than were picked.
"""


def add_sources(study: Study, rows: Sequence[Row], folder: Path) -> dict[str, str]:
    """Returns each source's path in the folder."""
    variants = {variant.name: variant for variant in study.variants}
    for row in rows:
        if row["revision"] != variants[row["variant"]].setting.revision:
            raise BadInput(
                f"--with-sources: {row['variant']} is of revision {row['revision']}, which this release cannot make "
                "again; pick without it, or first use `factory run --remake`"
            )
    labelled, paths, problems = {row["source"]: row for row in rows}, dict[str, str](), Problems()
    for source in study.sources:
        if (name := source.file.name) in labelled:
            written = PurePosixPath(name.removeprefix("sample:"))
            ending = PurePosixPath(source.file.entry.key).suffix
            paths[name] = f"sources/{len(paths) + 1}_{safe_name(written.stem + ending)}"
            with problems.collect(name):
                write_file(folder / paths[name], source.read())
    problems.raise_any()
    labels = [name for name in rows[0] if name.startswith("label_")]
    with (folder / "sources.csv").open("w", encoding="utf-8", newline="") as file:
        lines = ([path, *(labelled[name][label] for label in labels)] for name, path in paths.items())
        write_table(file, ["path", *(label.removeprefix("label_") for label in labels)], lines)

    entries = (_entry(variants[name], folder) for name in sorted({row["variant"] for row in rows}))
    text = f"{_HEADING}output: {REMADE}\nimages: [sources.csv]\nmodels:\n"
    text += "".join(f"  - {json.dumps(entry, ensure_ascii=False)}\n" for entry in entries)
    text += f"seeds: {sorted({row['seed'] for row in rows})}\n"
    (folder / "manifest.yaml").write_text(text, encoding="utf-8")
    return paths


def _entry(variant: Variant, folder: Path) -> dict[str, Any]:
    """With every value spelled out, so that no later default can change it."""
    copies = {}
    for declared, sha256, path in variant.files:
        if declared.given and path:
            copies[declared.parameter] = f"files/{sha256[:8]}/{path.name}"
            write_file(folder / copies[declared.parameter], path.read_bytes())
    name = {"name": variant.name} if len(variant.name) <= LONGEST_NAME else {}
    return {"model": variant.setting.model} | name | variant.setting.as_entry(copies)
