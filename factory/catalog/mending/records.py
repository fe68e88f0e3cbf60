"""Checks and repairs an output's records: the marker, the logs with their spares, and the catalog."""

import uuid
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from factory.catalog.mending import removals
from factory.store.records import format_1, log_files, logs, marker, published, publishing, recovery, tables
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
from factory.store.sql.database import Database
from factory.store.storage.base import Store, StoredFile


@dataclass
class Inspection:
    damaged: list[str] = field(default_factory=list)  # the keys of files
    missing: list[str] = field(default_factory=list)
    n_lost_rows: dict[Log, int] = field(default_factory=dict)  # rows that only the catalog or `removed/` still holds
    n_stimuli_with_lost_answers: int = 0
    is_half_converted: bool = False
    remarks: list[str] = field(default_factory=list)  # things to know that are no faults

    @property
    def faults(self) -> list[str]:
        faults = [f"{key} is damaged" for key in self.damaged]
        faults += [f"{key} is missing" for key in self.missing]
        for log, count in self.n_lost_rows.items():
            holder = f"{REMOVALS.folder}/" if log is RETRACTIONS else CATALOG
            faults.append(f"{log.folder}/ has lost {count:,} rows that {holder} still holds")
        if self.is_half_converted:
            faults.append("the conversion from format 1 was cut short, so some records have no checksums")
        return faults + self.faults_beyond_repair

    @property
    def faults_beyond_repair(self) -> list[str]:
        if not self.n_stimuli_with_lost_answers:
            return []
        return [
            f"{RESPONSES.folder}/ has lost people's answers to {self.n_stimuli_with_lost_answers:,} stimuli; import "
            "the files of answers again with `factory screen --responses`"
        ]

    @property
    def journal_has_lost_rows(self) -> bool:
        return JOURNAL in self.n_lost_rows or any(key.startswith(f"{JOURNAL.folder}/") for key in self.damaged)


def inspect(store: Store) -> Inspection:
    """Checks every record, and changes nothing."""
    inspection = logs.read_with_retries(store, _inspect_files)
    if format_1.needs_converting(store):
        inspection.is_half_converted = marker.stored_format(store) != 1
        if not inspection.damaged:
            inspection.damaged = format_1.disputed_files(store)
    logs.read_with_retries(store, lambda database: _inspect_rows(database, inspection), hidden=inspection.damaged)
    for entry in store.entries(publishing.LOST_ANSWERS):
        inspection.remarks.append(
            f"people's answers were lost, and {entry.key} has their counts; delete it once you have imported them again"
        )
    return inspection


def repair(store: Store, inspection: Inspection) -> None:
    """Sets the damaged files aside, and rebuilds what the other copies allow."""
    with Database(store) as database:
        for key in inspection.damaged:
            _copy(database, key, _key_for_damaged(key))
            store.delete(key)
        for key in inspection.damaged + inspection.missing:
            if store.exists(_other_copy(key)):
                _copy(database, _other_copy(key), key)
    publishing.open_for_writing(store)
    removals.complete_copies(store)


def _inspect_files(database: Database) -> Inspection:
    store = database.store
    inspection = Inspection()
    if not store.exists(MARKER):
        inspection.missing.append(MARKER)
    elif not marker.is_whole(store):
        inspection.damaged.append(MARKER)

    output_has_spares = marker.stored_format(store) != 1
    for log in LOGS:
        entries = log_files.list_folder(store, log.folder)
        if log.has_spare:
            entries += log_files.list_folder(store, SPARE + log.folder)
        inspection.damaged += [entry.key for entry in entries if not _is_whole(database, entry)]
        if log.has_spare and output_has_spares:
            inspection.missing += _missing_copies(store, entries)
        if log is INPUTS and not entries:
            remark = f"{log.folder}/ is missing, which costs only time: the next run reads its sources again"
            inspection.remarks.append(remark)

    published_catalog = published.find(database)
    if published_catalog is None:
        inspection.missing.append(CATALOG)
    elif not published.fetch_if_whole(database, published_catalog):
        if not published.is_unchanged(store, published_catalog):
            raise logs.CatalogReplaced
        inspection.damaged.append(CATALOG)
    return inspection


def _inspect_rows(database: Database, inspection: Inspection) -> None:
    """Adds to the inspection what comparing the logs with the catalog and with `removed/` shows."""
    loaded = tables.load(database)
    losses = loaded.losses
    inspection.n_lost_rows = {
        log: database.value(f"SELECT count(*) FROM {recovery.recovered_table(log)}") for log in losses.recovered
    }
    inspection.n_stimuli_with_lost_answers = losses.answers.n_stimuli if losses.answers else 0
    if not loaded.is_published and not inspection.faults:
        inspection.remarks.append(f"{CATALOG} is behind the logs, as during a run or after a kill; a run publishes it")
    if removals.lack_a_copy(database):
        inspection.remarks.append(f"{REMOVALS.folder}/ lacks its copy of some removals; --repair writes it")


def _is_whole(database: Database, entry: StoredFile) -> bool:
    copy = database.fetch(entry)
    is_whole = database.can_read(copy) if log_files.is_of_format_1(entry) else log_files.fits_checksum(entry.key, copy)
    copy.unlink()
    return is_whole


def _missing_copies(store: Store, entries: list[StoredFile]) -> list[str]:
    """Returns the key of each missing copy of a file whose other copy is there."""
    listed = {entry.key for entry in entries}
    not_listed = {_other_copy(key) for key in listed} - listed
    # The store is asked again, as a run may have been between writing or deleting the two copies.
    return [key for key in sorted(not_listed) if not store.exists(key) and store.exists(_other_copy(key))]


def _other_copy(key: str) -> str:
    return key.removeprefix(SPARE) if key.startswith(SPARE) else SPARE + key


def _key_for_damaged(key: str) -> str:
    """Returns a new key under `damaged/`, where an expert may still get something out of the file."""
    path = PurePosixPath(key)
    unique_path = path.with_stem(f"{path.stem}.{uuid.uuid4().hex[:8]}")
    return f"{DAMAGED}{unique_path}"


def _copy(database: Database, from_key: str, to_key: str) -> None:
    store = database.store
    store.put_file(to_key, database.fetch(store.entry(from_key)))
