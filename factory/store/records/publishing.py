"""Makes an output ready for writing, and publishes its catalog."""

import random
import time
from collections.abc import Iterable

from factory.errors import BadInput, Damaged
from factory.store import originals
from factory.store.records import format_1, log_files, logs, marker, published, recovery, tables
from factory.store.schema import CATALOG, DAMAGED, FAILURES, FORMAT, INPUTS, JOURNAL, LOGS, NOTES, Log
from factory.store.sql.database import Database
from factory.store.storage.base import Store

LOST_ANSWERS = f"{DAMAGED}lost-answers"  # the folder for catalogs whose counts are all that is left of some answers
_CHECKED_UP_TO_BYTES = 32 * 2**20  # only `verify` reads a larger catalog whole


def open_for_writing(store: Store) -> None:
    """Starts a new output, or converts one of an earlier format. Rows that the logs have lost are stored again."""
    stored_format = marker.stored_format(store)
    # The marker is read a second time, as another run may have just started this output.
    if stored_format is None and store.exists(CATALOG) and not marker.is_output(store):
        raise BadInput(f"{store.location} has a {CATALOG} that is not the factory's; name another location")
    needs_converting = format_1.needs_converting(store)
    if needs_converting:
        disputed = format_1.disputed_files(store)
        if disputed:
            raise Damaged(disputed[0], "at odds with the other records")

    if stored_format != FORMAT or not marker.is_whole(store):
        marker.write(store)  # this comes before any other write, so that an earlier release keeps out
    if stored_format is None:
        logs.read_with_retries(store, _write_catalog)  # it is empty, but from now on a missing catalog is a loss
    else:
        logs.read_with_retries(store, _store_lost_rows_if_behind)
    if needs_converting:
        # The logs are converted last. After a kill, their files without checksums show that work is left.
        originals.write_spares(store)
        _merge(store, LOGS)


def publish(store: Store, seconds: float = 60) -> None:
    """Merges the logs and brings the catalog up to date.

    Another process may commit or publish meanwhile, so the catalog is written again until it is current. After
    `seconds` that is given up, as whoever keeps committing will publish in their turn.
    """
    deadline = time.monotonic() + seconds
    if marker.stored_format(store) != 1:  # an output of format 1 stays as it is unless its catalog must be written
        _merge(store, (INPUTS, FAILURES))
    if logs.read_with_retries(store, _needs_no_publishing):
        return
    if not marker.is_whole(store) or format_1.needs_converting(store):
        open_for_writing(store)
    _merge(store, (JOURNAL, *NOTES))
    while True:
        logs.read_with_retries(store, _write_catalog, checked=True)
        if time.monotonic() >= deadline or is_current(store):
            return
        time.sleep(random.uniform(0, 0.3))


def is_current(store: Store) -> bool:
    """Whether the catalog was written from just those log files that are there now."""
    with Database(store) as database:
        return _current_catalog(database) is not None


def _current_catalog(database: Database) -> published.PublishedCatalog | None:
    catalog = published.find(database)
    if catalog and catalog.was_written_from(tables.files_behind_catalog(database)):
        return catalog
    return None


def _needs_no_publishing(database: Database) -> bool:
    catalog = _current_catalog(database)
    if catalog is None or not marker.is_whole(database.store):
        return False
    if catalog.entry.size > _CHECKED_UP_TO_BYTES:
        return published.begins_like_parquet(database.store)
    return published.fetch_if_whole(database, catalog) is not None


def _merge(store: Store, logs_to_merge: Iterable[Log]) -> None:
    for log in logs_to_merge:
        if logs.gains_from_merging(list(store.entries(log.folder))):
            logs.merge(store, log)


def _write_catalog(database: Database) -> None:
    loaded = tables.load(database)
    _store_lost_rows(database, loaded.losses)
    tables.define_stimuli(database)
    published.write(database, "FROM stimuli", loaded.log_files)


def _store_lost_rows_if_behind(database: Database) -> None:
    if _current_catalog(database) is None:
        _store_lost_rows(database, tables.load(database).losses)


def _store_lost_rows(database: Database, losses: recovery.Losses) -> None:
    """Saves what only the catalog still holds, before a new catalog takes its place."""
    for log in losses.recovered:
        log_files.add_segment(database.store, log, database.export(f"FROM {recovery.recovered_table(log)}"))
    if losses.answers:
        copy = losses.answers.catalog_copy
        # With the checksum in its name, the same catalog is never kept twice.
        database.store.put_file(f"{LOST_ANSWERS}/catalog.{log_files.compute_checksum(copy)[:8]}.parquet", copy)
