"""Format 1 has no checksums, so its journal and its catalog are held against each other."""

from factory.store import files, logs, marker, published, tables
from factory.store.base import Store
from factory.store.database import Database, identifier, literal
from factory.store.schema import CATALOG, IMAGE_KEY_SQL, JOURNAL, LOGS, stimulus_id

_EXAMPLES = 100


def needs_converting(store: Store) -> bool:
    """Also after a conversion that was killed. It writes the marker first, so only the records can tell."""
    if marker.stored_format(store) == 1:
        return True
    records = logs.listing(store, [log.folder for log in LOGS])
    return any(not files.checksum_of(entry.key) for entry in records)


def disputed_files(store: Store) -> list[str]:
    """Where the two differ: the journal's files if its rows contradict themselves, and else the catalog."""

    def compare(database: Database) -> list[str]:
        catalog, loaded = published.find(store), tables.load(database)
        path = catalog and loaded.is_published and published.fetch_if_whole(database, catalog)
        if not path:
            return []
        theirs = f"read_parquet({literal(path)})"
        shared = set(database.columns(f"FROM {theirs}")) & set(JOURNAL.columns) - {"variant"}  # a note may rename it
        digest = f"hash({', '.join(map(identifier, sorted(shared)))})"
        differing = database.rows(f"""SELECT * EXCLUDE (finished_at), image = {IMAGE_KEY_SQL} AS is_named FROM made
                                      WHERE {digest} NOT IN (SELECT {digest} FROM {theirs}) LIMIT {_EXAMPLES}""")
        if any(
            not (row["is_named"] and row["id"] == stimulus_id(row) and store.exists(row["original"] or "lost"))
            for row in differing
        ):
            return [entry.key for entry in logs.of_log(JOURNAL, loaded.entries) if not files.checksum_of(entry.key)]
        return [CATALOG] if differing else []

    return logs.reading(store, compare)
