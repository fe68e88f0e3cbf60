"""Checks a picked set against its checksums, and against what its manifest has made again."""

from pathlib import Path

from factory.catalog.mending.verifying import Verification, verify_output
from factory.catalog.view import open_view
from factory.errors import BadInput
from factory.sets.folder import checksums
from factory.sets.folder.facts import was_picked_with_checksums
from factory.sets.folder.reading import StimulusSet, read_set_unchecked, set_folder
from factory.sets.sharing import REMADE
from factory.store.folders import Location, read_marker


def verify(target: Location, repair: bool = False, prune: bool = False) -> Verification:
    """Checks a set or an output. `repair` and `prune` mend an output; see `verify_output`."""
    folder = set_folder(target)
    if not folder:
        return verify_output(target, repair=repair, prune=prune)
    if repair or prune:
        raise BadInput("a set is frozen, and cannot be repaired or pruned; copy or pick it again")
    return _verify_set(folder)


def _verify_set(folder: Path) -> Verification:
    hashes = checksums.read(folder) if checksums.exists(folder) else {}
    faults = checksums.faults(folder, hashes)
    try:
        stimulus_set = read_set_unchecked(folder)
    except BadInput as error:
        # If the checksums have found a fault, that is the cause, and the table's problems would only repeat it.
        if not faults:
            faults = list(error.problems)
        return Verification(len(hashes), faults=faults, unmended=faults, is_set=True)

    remarks = []
    needed_files = sorted({"stimuli.csv", *stimulus_set.image_paths()})
    if hashes or was_picked_with_checksums(folder):
        faults += [f"{checksums.NAME} does not list {path}" for path in needed_files if path not in hashes]
    else:
        remarks.append("the release that picked this set wrote no checksums, so its files were only looked for")
    if read_marker(folder / REMADE):
        remarks.append(_compare_with_remade(stimulus_set))
    n_checked = len(hashes) if hashes else len(needed_files)
    return Verification(n_checked, faults=faults, unmended=faults, remarks=remarks, is_set=True)


def _compare_with_remade(stimulus_set: StimulusSet) -> str:
    """Says how many of the set's masters have come out the same from the set's own manifest."""
    view = open_view(stimulus_set.folder / REMADE)
    remade_rows = view.read(lambda database: database.rows("SELECT image_sha256 FROM stimuli"))
    remade = {row["image_sha256"] for row in remade_rows}
    n_same = sum(1 for row in stimulus_set.rows if row.get("image_sha256") in remade)
    remark = f"{REMADE}/ has {n_same:,} of the {len(stimulus_set.rows):,} masters, byte for byte"
    if n_same < len(stimulus_set.rows):
        remark += "; the rest are not made yet, or come from another kind of CPU or other versions"
    return remark
