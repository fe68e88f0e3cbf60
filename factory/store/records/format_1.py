"""Outputs of release 0.1.0, whose records have no checksums.

Converting one gives its files checksums, after which any damage that they had would pass for the truth. So its journal
and its catalog, which hold the same rows, are first compared with each other.
"""

from pathlib import Path

from factory.store.records import log_files, logs, marker, published, tables
from factory.store.schema import CATALOG, IMAGE_KEY_SQL, JOURNAL, LOGS, stimulus_id
from factory.store.sql.database import Database, Row, identifier, literal
from factory.store.storage.base import Store

_ROWS_TO_EXAMINE = 100


def needs_converting(store: Store) -> bool:
    """Whether the output is of format 1, or its conversion was cut short."""
    if marker.stored_format(store) == 1:
        return True
    # A conversion writes the marker first, so only the logs' files show that it did not finish.
    entries = logs.list_files(store, [log.folder for log in LOGS])
    return any(log_files.is_of_format_1(entry) for entry in entries)


def disputed_files(store: Store) -> list[str]:
    """Returns the keys of the files to distrust, or none if the journal and the catalog agree.

    Those are the journal's files if one of the differing rows contradicts itself there, and otherwise the catalog.
    """

    def compare(database: Database) -> list[str]:
        catalog = published.find(database)
        loaded = tables.load(database)
        if catalog is None or not loaded.is_published:
            return []
        catalog_copy = published.fetch_if_whole(database, catalog)
        if catalog_copy is None:
            return []
        differing = _journal_rows_unlike_catalog(database, catalog_copy)
        if not differing:
            return []
        if all(_is_consistent(store, row) for row in differing):
            return [CATALOG]
        return [entry.key for entry in logs.files_of(JOURNAL, loaded.log_files) if log_files.is_of_format_1(entry)]

    return logs.read_with_retries(store, compare)


def _journal_rows_unlike_catalog(database: Database, catalog_copy: Path) -> list[Row]:
    catalog = f"read_parquet({literal(catalog_copy)})"
    compared = set(database.columns(f"FROM {catalog}")) & set(JOURNAL.columns)
    compared.discard("variant")  # the catalog has a variant's current name, and the journal its first
    row_hash = f"hash({', '.join(identifier(name) for name in sorted(compared))})"
    return database.rows(f"""
        SELECT * EXCLUDE (finished_at), {IMAGE_KEY_SQL} AS expected_image FROM made
        WHERE {row_hash} NOT IN (SELECT {row_hash} FROM {catalog}) LIMIT {_ROWS_TO_EXAMINE}""")


def _is_consistent(store: Store, row: Row) -> bool:
    """Whether a row's id and its image's key follow from its other columns, and its original exists."""
    if not row["image"] or not row["original"]:
        return False
    return row["id"] == stimulus_id(row) and row["image"] == row["expected_image"] and store.exists(row["original"])
