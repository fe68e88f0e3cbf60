"""`factory verify`: checks every part of an output, rebuilds what the rest allows, and deletes orphaned images."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from factory.catalog.mending import records
from factory.catalog.mending.lost_originals import restore_originals
from factory.catalog.mending.orphans import Pruned, find_orphans, prune_orphans
from factory.catalog.view import CatalogView, open_view
from factory.errors import Damaged
from factory.store import originals
from factory.store.folders import Location
from factory.store.records import log_files, marker, publishing, tables
from factory.store.schema import JOURNAL, REMOVED, RETRACTIONS
from factory.store.sql.database import Database, Row
from factory.store.storage.base import in_threads

# The journal's rows that an earlier repair took out of the catalog, and that no run has made again since.
_RETRACTED_BY_REPAIR = f"""
    FROM journal_log
    SEMI JOIN (FROM retractions_log WHERE reason IS DISTINCT FROM '{REMOVED}') USING (id)
    ANTI JOIN made USING (id)"""


@dataclass
class Verification:
    checked: int = 0  # the number of stimuli, or of a set's files
    damaged: list[Row] = field(default_factory=list)  # stimuli, with id, generation, image_sha256 and reason
    faults: list[str] = field(default_factory=list)  # what was found wrong with the records and the originals
    unmended: list[str] = field(default_factory=list)  # those faults that are still there
    remarks: list[str] = field(default_factory=list)
    orphans: int = 0
    repaired: bool = False  # whether a repair was asked for
    pruned: int = 0
    not_pruned_because: str | None = None
    is_set: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether nothing is wrong now, after any repair."""
        return not self.damaged and not self.unmended


class _Stimulus(NamedTuple):
    """The columns that checking an image needs. A million of these take much less memory than as many dicts."""

    id: str
    generation: int
    image: str
    image_sha256: str


def verify_output(target: Location, repair: bool = False, prune: bool = False) -> Verification:
    """Checks an output against its checksums.

    `repair` rebuilds records and originals, and takes damaged stimuli out, so that the next run makes them again.
    `prune` deletes the images that no record names.
    """
    view = open_view(target)
    if not marker.is_output(view.store):
        return Verification(remarks=["nothing has been run into this output, or all its records are gone"])

    inspection = records.inspect(view.store)
    result = Verification(faults=inspection.faults, remarks=inspection.remarks, repaired=repair)
    if repair:
        records.repair(view.store, inspection)
        result.unmended = inspection.faults_beyond_repair
        damaged_records = []
    else:
        result.unmended = inspection.faults
        damaged_records = inspection.damaged

    _check_retracted_stimuli(view, result, damaged_records)
    _check_stimuli_and_originals(view, result, damaged_records)
    if repair:
        now = datetime.now(UTC)
        log_files.append(view.store, RETRACTIONS, [row | {"recorded_at": now} for row in result.damaged])
        publishing.publish(view.store)

    if prune:
        result.pruned, result.not_pruned_because = _prune_if_safe(view, inspection, is_repaired=repair)
    if result.pruned:
        result.orphans = result.pruned
    else:
        result.orphans = len(find_orphans(view.store, hidden=damaged_records))
    return result


def _prune_if_safe(view: CatalogView, inspection: records.Inspection, *, is_repaired: bool) -> Pruned:
    if inspection.journal_has_lost_rows:
        return Pruned(0, "the journal has lost rows, so an image without a row may be all that is left of its stimulus")
    if inspection.faults and not is_repaired:
        return Pruned(0, "the records are not whole; add --repair")
    return prune_orphans(view.store)


def _check_stimuli_and_originals(view: CatalogView, result: Verification, hidden: Collection[str]) -> None:
    def read(database: Database) -> tuple[list[_Stimulus], list[str]]:
        return _select_stimuli(database, "FROM stimuli"), database.values("SELECT DISTINCT original FROM stimuli")

    stimuli, original_keys = view.read(read, hidden=hidden)
    result.checked = len(stimuli)
    result.damaged = _find_damaged(view, stimuli)
    _check_originals(view, result, original_keys)


def _check_originals(view: CatalogView, result: Verification, keys: list[str]) -> None:
    store = view.store
    has_spares = marker.stored_format(store) != 1

    def faults_of(key: str) -> list[str]:
        copy_keys = originals.keys_of_copies(key) if has_spares else [key]
        bad_copies = [copy_key for copy_key in copy_keys if originals.read_if_whole(store, copy_key) is None]
        return [f"{copy_key} is {view.damage_of(copy_key).state}" for copy_key in bad_copies]

    faults = []
    keys_to_restore = []
    for key, its_faults in zip(keys, in_threads(faults_of, keys), strict=True):
        if its_faults:
            faults += its_faults
            keys_to_restore.append(key)

    result.faults += faults
    if not result.repaired:
        result.unmended += faults
    elif keys_to_restore:
        result.unmended += restore_originals(view, keys_to_restore)


def _check_retracted_stimuli(view: CatalogView, result: Verification, hidden: Collection[str]) -> None:
    """Looks for images that are whole again, as after a copy that was completed later. A repair restores their rows."""
    retracted = tables.read(view.store, lambda database: _select_stimuli(database, _RETRACTED_BY_REPAIR), hidden=hidden)
    still_damaged = {row["id"] for row in _find_damaged(view, retracted)}
    whole_again = [stimulus.id for stimulus in retracted if stimulus.id not in still_damaged]
    if still_damaged:
        result.remarks.append(f"{len(still_damaged):,} stimuli were taken out earlier, for a run to make again")
    if not whole_again:
        return

    fault = f"{len(whole_again):,} stimuli are out of the catalog, though their images are whole"
    result.faults.append(fault)
    if result.repaired:
        tables.read(view.store, lambda database: _bring_back(database, whole_again), checked=True)
    else:
        result.unmended.append(fault)


def _bring_back(database: Database, ids: list[str]) -> None:
    """Stores these stimuli's rows again with the next generation, which their retractions do not cover."""
    database.create("whole_again", {"id": "VARCHAR"}, ({"id": stimulus_id} for stimulus_id in ids))
    rows = f"SELECT * REPLACE (generation + 1 AS generation) {_RETRACTED_BY_REPAIR} SEMI JOIN whole_again USING (id)"
    log_files.add_segment(database.store, JOURNAL, database.export(rows))


def _select_stimuli(database: Database, from_clause: str) -> list[_Stimulus]:
    rows = database.execute(f"SELECT {', '.join(_Stimulus._fields)} {from_clause}").fetchall()
    return [_Stimulus(*row) for row in rows]


def _find_damaged(view: CatalogView, stimuli: list[_Stimulus]) -> list[Row]:
    """Returns a retraction for each stimulus whose image is damaged or missing."""

    def retraction_if_damaged(stimulus: _Stimulus) -> Row | None:
        try:
            view.png(stimulus.image, stimulus.image_sha256)
        except Damaged as error:
            return {
                "id": stimulus.id,
                "generation": stimulus.generation,
                "image_sha256": stimulus.image_sha256,
                "reason": f"{error.key} is {error.state}",
            }
        return None

    return [row for row in in_threads(retraction_if_damaged, stimuli) if row is not None]
