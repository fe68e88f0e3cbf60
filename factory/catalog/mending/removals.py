"""The steps that follow once `factory remove` has recorded its retractions. Each can be repeated after a kill."""

from contextlib import suppress

from factory.store.records import log_files, logs, tables
from factory.store.schema import REMOVALS, REMOVED, RETRACTIONS, SPARE
from factory.store.sql.database import Database
from factory.store.storage.base import Store, in_threads

_REMOVALS = f"FROM {RETRACTIONS.view} WHERE reason = '{REMOVED}'"
_REMOVALS_WITHOUT_COPY = f"FROM ({_REMOVALS}) ANTI JOIN {REMOVALS.view} USING (id, generation)"


def any_recorded(store: Store) -> bool:
    return tables.read(store, lambda database: database.has_rows(_REMOVALS))


def lack_a_copy(database: Database) -> bool:
    """Whether `removed/` lacks any removal, such as those of release 0.2.0. It needs what `tables.load` defines."""
    if not database.has_rows(_REMOVALS):
        return False
    is_loaded = database.has_rows(f"FROM duckdb_views() WHERE view_name = '{REMOVALS.view}'")  # a recovery loads it
    if not is_loaded:
        logs.load(database, REMOVALS)
    return database.has_rows(_REMOVALS_WITHOUT_COPY)


def complete_copies(store: Store) -> None:
    """Gives each removal its copy in `removed/` and its spare, where it has none."""
    has_added_file = tables.read(store, _add_missing_copies)
    if has_added_file:
        logs.merge(store, REMOVALS)
    for entry in log_files.list_folder(store, RETRACTIONS.folder):
        if not log_files.is_of_format_1(entry) and not store.exists(SPARE + entry.key):
            with suppress(FileNotFoundError):  # a merge has taken it, and has written a spare of its own
                store.put(SPARE + entry.key, store.get(entry.key))


def _add_missing_copies(database: Database) -> bool:
    if not lack_a_copy(database):
        return False
    log_files.add_segment(database.store, REMOVALS, database.export(_REMOVALS_WITHOUT_COPY))
    return True


def undeleted_images(store: Store) -> list[str]:
    """Returns the keys of the removed stimuli's images that are yet to be deleted. Those with answers are to stay."""

    def images_to_delete(database: Database) -> list[str]:
        return database.values(f"""
            SELECT j.image FROM journal_log AS j
            SEMI JOIN ({_REMOVALS} AND keeps_image IS NOT true) AS r ON r.id = j.id AND r.generation >= j.generation
            ANTI JOIN responses_log AS answers ON answers.image_sha256 = j.image_sha256""")

    keys = tables.read(store, images_to_delete, checked=True)
    # A listing costs a request for each thousand images, where asking for each key would cost one for each removal.
    folders = {key.rpartition("/")[0] for key in keys}
    stored = set()
    for entries in in_threads(lambda folder: list(store.entries(folder)), folders):
        stored |= {entry.key for entry in entries}
    return [key for key in keys if key in stored]
