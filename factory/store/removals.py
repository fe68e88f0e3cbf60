"""The records of what `factory remove` took out, and the work that follows from them. All of it can be done again."""

from contextlib import suppress

from factory.store import files, logs, tables
from factory.store.base import Store, in_threads
from factory.store.database import Database
from factory.store.schema import REMOVALS, REMOVED, RETRACTIONS, SPARE

_REMOVED = f"FROM {RETRACTIONS.view} WHERE reason = '{REMOVED}'"
_WITHOUT_COPY = f"FROM ({_REMOVED}) ANTI JOIN {REMOVALS.view} USING (id, generation)"


def exist(store: Store) -> bool:
    return tables.read(store, lambda database: database.has_rows(_REMOVED))


def lack_a_copy(database: Database) -> bool:
    """Whether `removed/` lacks any, as it does those of release 0.2.0. It needs what `tables.load` defines."""
    if not database.has_rows(_REMOVED):
        return False
    if not database.has_rows(f"FROM duckdb_views() WHERE view_name = '{REMOVALS.view}'"):
        logs.load(database, REMOVALS)
    return database.has_rows(_WITHOUT_COPY)


def complete_copies(store: Store) -> None:
    """Gives each removal its spare and its copy in `removed/`, where it has none."""

    def copy(database: Database) -> bool:
        if not lack_a_copy(database):
            return False
        files.add_segment(store, REMOVALS, database.export(_WITHOUT_COPY))
        return True

    if tables.read(store, copy):
        logs.merge(store, REMOVALS)
    for entry in files.listed(store, RETRACTIONS.folder):
        if files.checksum_of(entry.key) and not store.exists(SPARE + entry.key):
            with suppress(FileNotFoundError):  # a merge has taken it, and has written a spare of its own
                store.put(SPARE + entry.key, store.get(entry.key))


def undeleted_images(store: Store) -> list[str]:
    """The keys of removed stimuli's images that are still there. Those that people have answered are meant to stay."""

    def removed_images(database: Database) -> list[str]:
        rows = database.rows(f"""
            SELECT j.image FROM journal_log j
            SEMI JOIN ({_REMOVED} AND keeps_image IS NOT true) r ON r.id = j.id AND r.generation >= j.generation
            ANTI JOIN responses_log answers ON answers.image_sha256 = j.image_sha256""")
        return [row["image"] for row in rows]

    keys = tables.read(store, removed_images, checked=True)
    # A listing costs a request for each thousand images, where asking for each key would cost one for each removal.
    folders = {key.rpartition("/")[0] for key in keys}
    listings = in_threads(lambda folder: {entry.key for entry in store.entries(folder)}, folders)
    stored = set[str]().union(*listings)
    return [key for key in keys if key in stored]
