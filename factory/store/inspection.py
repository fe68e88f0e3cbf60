"""Checks and repairs an output's records: the marker, the logs with their spares, and the catalog."""

import uuid
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from factory.store import catalog, files, format_1, logs, marker, published, removals, tables
from factory.store.base import Store, StoredFile
from factory.store.database import Database
from factory.store.schema import (
    CATALOG,
    DAMAGED,
    INPUTS,
    JOURNAL,
    LOGS,
    MARKER,
    REMOVALS,
    RESPONSES,
    RETRACTIONS,
    SPARE,
    Log,
)


@dataclass
class Inspection:
    damaged: list[str] = field(default_factory=list)  # keys
    missing: list[str] = field(default_factory=list)
    lost: dict[Log, int] = field(default_factory=dict)  # rows that only the catalog or `removed/` still holds
    remarks: list[str] = field(default_factory=list)  # on what is no loss
    is_half_converted: bool = False

    @property
    def faults(self) -> list[str]:
        faults = [f"{key} is damaged" for key in self.damaged]
        faults += [f"{key} is missing" for key in self.missing]
        for log, count in self.lost.items():
            holder = f"{REMOVALS.folder}/" if log is RETRACTIONS else CATALOG
            fault = f"{log.folder}/ has lost {count:,} rows that {holder} still holds"
            if log is RESPONSES:
                fault += ", but without their participants"
            faults.append(fault)
        if self.is_half_converted:
            faults.append("the conversion from format 1 was cut short, so some records have no checksums")
        return faults

    @property
    def touches_rows(self) -> bool:
        """Whether an image's row may be among what was lost."""
        return JOURNAL in self.lost or any(key.startswith(f"{JOURNAL.folder}/") for key in self.damaged)


def _twin(key: str) -> str:
    return key.removeprefix(SPARE) if key.startswith(SPARE) else SPARE + key


def _is_whole(database: Database, entry: StoredFile) -> bool:
    path = database.fetch(entry)
    is_whole = files.fits_checksum(entry.key, path) if files.checksum_of(entry.key) else database.can_read(path)
    path.unlink()
    return is_whole


def _inspect_files(database: Database) -> Inspection:
    store, found = database.store, Inspection()
    has_spares = marker.stored_format(store) != 1
    if not marker.is_whole(store):
        (found.damaged if store.exists(MARKER) else found.missing).append(MARKER)
    for log in LOGS:
        entries = files.listed(store, log.folder) + (files.listed(store, SPARE + log.folder) if log.has_spare else [])
        found.damaged += [entry.key for entry in entries if not _is_whole(database, entry)]
        if log.has_spare and has_spares:
            # Asked again, as a run may have been between the two copies.
            alone = {_twin(entry.key) for entry in entries} - {entry.key for entry in entries}
            found.missing += [key for key in sorted(alone) if not store.exists(key) and store.exists(_twin(key))]
        if log is INPUTS and not entries:
            found.remarks.append(
                f"{log.folder}/ is missing, which costs only time: the next run reads its sources again"
            )
    if not (current := published.find(store)):
        found.missing.append(CATALOG)
    elif not published.fetch_if_whole(database, current):
        if not published.is_unchanged(store, current):
            raise logs.Replaced
        found.damaged.append(CATALOG)
    return found


def inspect(store: Store) -> Inspection:
    found = logs.reading(store, _inspect_files)
    if format_1.needs_converting(store):
        found.is_half_converted = marker.stored_format(store) != 1
        found.damaged = found.damaged or format_1.disputed_files(store)

    def compare(database: Database) -> None:
        loaded = tables.load(database)
        found.lost = {log: database.value(f"SELECT count(*) FROM {log.view}_lost") for log in loaded.lost}
        if not (loaded.is_published or found.faults):
            found.remarks.append(f"{CATALOG} is behind the logs, as during a run or after a kill; a run publishes it")
        if removals.lack_a_copy(database):
            found.remarks.append(f"{REMOVALS.folder}/ lacks its copy of some removals; --repair writes it")

    logs.reading(store, compare, hidden=found.damaged)
    return found


def _copy(database: Database, key: str, to: str) -> None:
    database.store.put_file(to, database.fetch(database.store.entry(key)))


def repair(store: Store, found: Inspection) -> None:
    """A damaged file is moved to `damaged/`, where an expert may still get something out of it."""
    with Database(store) as database:
        for key in found.damaged:
            name = PurePosixPath(key)
            _copy(database, key, f"{DAMAGED}{name.with_stem(f'{name.stem}.{uuid.uuid4().hex[:8]}')}")
            store.delete(key)
        for key in found.damaged + found.missing:
            if store.exists(_twin(key)):
                _copy(database, _twin(key), key)
    catalog.open_for_writing(store)
    removals.complete_copies(store)
