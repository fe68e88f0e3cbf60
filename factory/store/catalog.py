"""Makes an output ready for writing, and publishes its catalog."""

import random
import time

from factory.errors import BadInput, Damaged
from factory.store import files, format_1, logs, marker, originals, published, tables
from factory.store.base import Store
from factory.store.database import Database
from factory.store.schema import CATALOG, FAILURES, FORMAT, INPUTS, JOURNAL, LOGS, NOTES, Log

_CHECKED_UP_TO = 32 * 2**20  # bytes; a larger catalog is read whole only by `verify`


def open_for_writing(store: Store) -> None:
    """Starts an output, or brings one of an earlier format up to this. Rows that the logs have lost are put back."""
    found = marker.stored_format(store)
    if found is None and store.exists(CATALOG) and not marker.is_output(store):
        raise BadInput(f"{store.location} has a {CATALOG} that is not the factory's; name another location")
    needs_converting = format_1.needs_converting(store)
    if needs_converting and (disputed := format_1.disputed_files(store)):
        raise Damaged(disputed[0], "at odds with the other records")
    if found != FORMAT or not marker.is_whole(store):
        marker.write(store)  # first, so that an earlier release keeps out
    if found is None:
        logs.reading(store, _write)  # from now on, a missing catalog is a loss
    elif not is_current(store):
        logs.reading(store, _restore)
    if needs_converting:
        # The originals go first, as the records without checksums are what shows that work is left after a kill.
        originals.copy_to_spare(store)
        _merge(store, LOGS)


def _restore(database: Database) -> tables.Loaded:
    loaded = tables.load(database)
    for log in loaded.lost:
        files.add_segment(database.store, log, database.export(f"FROM {log.view}_lost"))
    return loaded


def _write(database: Database) -> None:
    loaded = _restore(database)
    tables.define_stimuli(database)
    published.write(database, "FROM stimuli", loaded.entries)


def _merge(store: Store, some: tuple[Log, ...]) -> None:
    for log in some:
        entries = list(store.entries(log.folder))
        if len(entries) > 1 or any(not files.checksum_of(entry.key) for entry in entries):
            logs.merge(store, log)


def is_current(store: Store) -> bool:
    """Whether the catalog that is there now was written from the files that are there now."""
    catalog = published.find(store)
    return bool(catalog and catalog.is_from(logs.listing(store, tables.BEHIND_CATALOG)))


def _looks_whole(database: Database) -> bool:
    catalog = published.find(database.store)
    if catalog and catalog.entry.size > _CHECKED_UP_TO:
        return database.store.get_range(catalog.entry.key, 0, 4) == b"PAR1"
    return bool(catalog and published.fetch_if_whole(database, catalog))


def publish(store: Store, seconds: float = 60) -> None:
    """Brings the catalog up to date, and checks afterwards that it has not overwritten a newer one.

    While others keep committing it gives up after `seconds`, as they will publish in their turn.
    """
    deadline, is_format_1 = time.monotonic() + seconds, marker.stored_format(store) == 1
    if not is_format_1:
        _merge(store, (INPUTS, FAILURES))
    if is_current(store) and marker.is_whole(store) and logs.reading(store, _looks_whole):
        return
    if not marker.is_whole(store) or format_1.needs_converting(store):
        open_for_writing(store)
    _merge(store, (JOURNAL, *NOTES))
    while True:
        logs.reading(store, _write, checked=True)
        if time.monotonic() >= deadline or is_current(store):
            return
        time.sleep(random.uniform(0, 0.3))
