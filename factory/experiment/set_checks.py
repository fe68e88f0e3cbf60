"""Checks a picked set against its checksums, and against what its manifest has made again."""

from pathlib import Path

from factory.errors import BadInput
from factory.experiment import checksums
from factory.experiment.catalog_view import open_view
from factory.experiment.sets import read_set
from factory.experiment.sharing import REMADE
from factory.store.folders import facts_of


def check_set(folder: Path) -> tuple[int, list[str], list[str]]:
    """How many files were checked, the faults, and remarks."""
    sums = checksums.read(folder) if (folder / checksums.NAME).is_file() else {}
    faults, remarks = list(checksums.faults(folder, sums)), []
    try:
        _, rows = read_set(folder)
    except BadInput as error:
        return len(sums), faults or list(error.problems), []
    named = sorted({row[column] for row in rows for column in ("image", "original")} | {"stimuli.csv"})
    if sums or "display" in facts_of(folder):
        faults += [f"{checksums.NAME} does not list {name}" for name in named if name not in sums]
    else:
        remarks.append("the release that picked this set wrote no checksums, so its files were only looked for")
    if facts_of(folder / REMADE):
        query = "SELECT list(image_sha256) FROM stimuli"
        remade = set(open_view(folder / REMADE).read(lambda database: database.value(query)) or ())
        same = sum(row.get("image_sha256") in remade for row in rows)
        otherwise = "; the rest are not made yet, or come from another kind of CPU or other versions" * (
            same < len(rows)
        )
        remarks.append(f"{REMADE}/ has {same:,} of the {len(rows):,} masters, byte for byte{otherwise}")
    return len(sums) or len(named), faults, remarks
