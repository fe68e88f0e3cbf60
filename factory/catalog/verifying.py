"""Checks every part of an output, rebuilds what the rest allows, and removes images that no record names."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from factory.catalog import restoring
from factory.catalog.pruning import find_orphans, remove_orphans
from factory.catalog.view import CatalogView, open_view
from factory.errors import Damaged
from factory.store import catalog, files, inspection, marker, originals, tables
from factory.store.base import in_threads
from factory.store.database import Database, Row
from factory.store.folders import Location
from factory.store.schema import JOURNAL, REMOVED, RETRACTIONS


class _Stored(NamedTuple):
    id: str
    generation: int
    image: str
    image_sha256: str


@dataclass
class Verification:
    checked: int = 0
    damaged: list[Row] = field(default_factory=list)  # stimuli: id, generation, image_sha256 and reason
    faults: list[str] = field(default_factory=list)  # of the records and the originals
    unmended: list[str] = field(default_factory=list)  # those faults that are still there
    remarks: list[str] = field(default_factory=list)
    orphans: int = 0
    repaired: bool = False
    pruned: int = 0
    not_pruned_because: str | None = None
    is_set: bool = False

    @property
    def is_whole(self) -> bool:
        """Now, after any repair."""
        return not (self.damaged or self.unmended)


def verify_output(target: Location, repair: bool = False, prune: bool = False) -> Verification:
    """`repair` rebuilds records and originals, and takes damaged stimuli out, so that the next run makes them again."""
    view = open_view(target)
    if not marker.is_output(view.store):
        return Verification(remarks=["nothing has been run into this output, or all its records are gone"])
    records = inspection.inspect(view.store)
    result = Verification(faults=records.faults, remarks=records.remarks, repaired=repair)
    if repair:
        inspection.repair(view.store, records)
    else:
        result.unmended += records.faults
    hidden = () if repair else records.damaged
    _check_retracted(view, result, hidden)
    _check_stimuli(view, result, hidden)
    if repair:
        files.append(view.store, RETRACTIONS, [row | {"recorded_at": datetime.now(UTC)} for row in result.damaged])
        catalog.publish(view.store)
    if prune and records.touches_rows:
        result.not_pruned_because = "the journal has lost rows, so an image that none names may be all that is left"
    elif prune and records.faults and not repair:
        result.not_pruned_because = "the records are not whole; add --repair"
    elif prune:
        result.pruned, result.not_pruned_because = remove_orphans(view.store)
    result.orphans = result.pruned or len(find_orphans(view.store, hidden))
    return result


def _damage(view: CatalogView, row: _Stored) -> Row | None:
    try:
        view.png(row.image, row.image_sha256)
    except Damaged as error:
        reason = f"{error.key} is {error.state}"
        return {"id": row.id, "generation": row.generation, "image_sha256": row.image_sha256, "reason": reason}
    return None


def _check_stimuli(view: CatalogView, result: Verification, hidden: Collection[str]) -> None:
    def named(database: Database) -> tuple[list[_Stored], list[str]]:
        rows = database.execute(f"SELECT {', '.join(_Stored._fields)} FROM stimuli").fetchall()
        return list(map(_Stored._make, rows)), database.value("SELECT list(DISTINCT original) FROM stimuli") or []

    def broken_copies(original: str) -> list[str]:
        copies = originals.copies(original) if has_spares else [original]
        return [key for key in copies if originals.whole_copy(view.store, key) is None]

    (rows, used), has_spares = view.read(named, hidden=hidden), marker.stored_format(view.store) != 1
    result.checked, result.damaged = len(rows), list(filter(None, in_threads(lambda row: _damage(view, row), rows)))
    faults = {
        original: [f"{key} is {'damaged' if view.store.exists(key) else 'missing'}" for key in broken]
        for original, broken in zip(used, in_threads(broken_copies, used), strict=True)
        if broken
    }
    result.faults += [fault for some in faults.values() for fault in some]
    if result.repaired and faults:
        result.unmended += restoring.restore_originals(view, list(faults))
    else:
        result.unmended += [fault for some in faults.values() for fault in some]


def _check_retracted(view: CatalogView, result: Verification, hidden: Collection[str]) -> None:
    """An image may be whole again, as after a copy that was completed later. Its row then comes back."""
    damaged = f"(FROM retractions_log WHERE reason IS DISTINCT FROM '{REMOVED}')"
    gone = f"FROM journal_log SEMI JOIN {damaged} USING (id) ANTI JOIN made USING (id)"
    query = f"SELECT {', '.join(_Stored._fields)} {gone}"
    rows = list(map(_Stored._make, tables.read(view.store, lambda d: d.execute(query).fetchall(), hidden=hidden)))
    damage = in_threads(lambda row: _damage(view, row), rows)
    whole = [{"id": row.id} for row, fault in zip(rows, damage, strict=True) if not fault]
    if len(rows) > len(whole):
        result.remarks.append(f"{len(rows) - len(whole):,} stimuli were taken out earlier, for a run to make again")
    if not whole:
        return

    def bring_back(database: Database) -> None:
        database.create("whole", {"id": "VARCHAR"}, whole)
        again = f"SELECT * REPLACE (generation + 1 AS generation) {gone} SEMI JOIN whole USING (id)"
        files.add_segment(view.store, JOURNAL, database.export(again))

    result.faults.append(f"{len(whole):,} stimuli are out of the catalog, though their images are whole")
    if result.repaired:
        tables.read(view.store, bring_back, checked=True)
    else:
        result.unmended.append(result.faults[-1])
