"""Checks a picked set against its checksums, and against what its manifest has made again."""

from pathlib import Path

from factory.catalog.verifying import Verification, verify_output
from factory.catalog.view import open_view
from factory.errors import BadInput
from factory.sets import checksums
from factory.sets.reading import read_table_of_set, set_folder
from factory.sets.sharing import REMADE
from factory.store.folders import Location, facts_of


def verify(target: Location, repair: bool = False, prune: bool = False) -> Verification:
    """Checks a set or an output. `repair` and `prune` mend an output; see `verify_output`."""
    if folder := set_folder(target):
        if repair or prune:
            raise BadInput("a set is frozen, and cannot be repaired or pruned; copy or pick it again")
        checked, faults, remarks = check_set(folder)
        return Verification(checked, faults=faults, unmended=faults, remarks=remarks, is_set=True)
    return verify_output(target, repair, prune)


def check_set(folder: Path) -> tuple[int, list[str], list[str]]:
    """How many files were checked, the faults, and remarks."""
    sums = checksums.read(folder) if (folder / checksums.NAME).is_file() else {}
    faults, remarks = list(checksums.faults(folder, sums)), []
    try:
        _, rows = read_table_of_set(folder)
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
