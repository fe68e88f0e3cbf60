"""Reads the logs of `schema.py` as SQL views, and merges their files. Any number of processes may do both at once."""

import random
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from factory.errors import Damaged, FileLocked, StoreUnavailable
from factory.store.records import log_files
from factory.store.schema import INPUTS, JOURNAL, LOGS, SPARE, Log
from factory.store.sql import blocks
from factory.store.sql.database import UNREADABLE, Database, Row, identifier, literal
from factory.store.storage.base import Store, StoredFile, in_threads

_READ_ATTEMPTS = 30
_MAX_ROWS_IN_A_FILE = 2**40


class CatalogReplaced(Exception):
    """Another process published the catalog while it was being read."""


def read_with_retries[Returned](
    store: Store, work: Callable[[Database], Returned], *, checked: bool = False, hidden: Collection[str] = ()
) -> Returned:
    """Calls `work` with an empty database, and returns its result. `Database` explains the options.

    If another process merges a log or publishes the catalog meanwhile, `work` is called again with a new database.
    """
    for attempt in range(_READ_ATTEMPTS):
        try:
            # DuckDB may go on reading files after `execute` has returned, so all of the work is covered.
            with Database(store, checked=checked, hidden=hidden) as database, database.unwrapping_store_errors():
                return work(database)
        except CatalogReplaced:
            pass
        except FileNotFoundError as error:
            is_of_a_log = "part-" in str(error) or "seg-" in str(error)
            if not is_of_a_log:
                raise
        time.sleep(random.uniform(0, 0.02 * attempt))
    raise StoreUnavailable(f"{store.location} keeps changing while it is read; try again")


def rows_of(store: Store, log: Log) -> list[Row]:
    """Returns the winning rows of a log."""

    def read(database: Database) -> list[Row]:
        load(database, log)
        return database.rows(f"FROM {log.view}")

    return read_with_retries(store, read)


def list_files(store: Store, folders: Sequence[str], hidden: Collection[str] = ()) -> list[StoredFile]:
    """Lists each log file under these folders once. Its spare stands in for it if it is missing or `hidden`."""
    folders_without_spares = {log.folder for log in LOGS if not log.has_spare}
    spare_folders = [SPARE + folder for folder in folders if folder not in folders_without_spares]
    by_key = {}
    # The spares come first, so that the first copies replace them.
    for entries in in_threads(lambda folder: log_files.list_folder(store, folder), [*spare_folders, *folders]):
        for entry in entries:
            if entry.key not in hidden:
                by_key[log_files.first_copy_key(entry)] = entry
    return [by_key[key] for key in sorted(by_key)]


def files_of(log: Log, entries: Sequence[StoredFile]) -> list[StoredFile]:
    """Returns those of the entries that belong to the log."""
    return [entry for entry in entries if log_files.first_copy_key(entry).startswith(f"{log.folder}/")]


def load(database: Database, log: Log) -> None:
    """Defines the view `log.view`, with the winning rows of all the log's files."""
    define_view(database, log, list_files(database.store, [log.folder], database.hidden))


def define_view(database: Database, log: Log, entries: Sequence[StoredFile]) -> None:
    """Defines the view `log.view`, with the winning rows of these files."""
    entries_by_path = _open_files(database, log, entries)
    try:
        _define_all_rows(database, log, entries_by_path)
        _define_winning_rows(database, log, list(entries_by_path.values()))
    except UNREADABLE:
        for path, entry in entries_by_path.items():
            if not database.can_read(path):
                raise Damaged(entry.key) from None
        raise


def add_to_view(database: Database, log: Log, table: str) -> None:
    """Adds a table's rows to `log.view`, where they replace any with the same keys. Nothing is stored."""
    database.execute(f"ALTER VIEW {log.view} RENAME TO {log.view}_stored")
    database.execute(f"""
        CREATE VIEW {log.view} AS
        FROM {log.view}_stored ANTI JOIN {table} USING ({log.key})
        UNION ALL BY NAME
        FROM {table}""")


def _open_files(database: Database, log: Log, entries: Sequence[StoredFile]) -> dict[str, StoredFile]:
    """Returns the entries by the paths at which DuckDB can read them. Whatever it reads there has been checked."""
    ranged = {}
    if log is JOURNAL and not database.checked:
        ranged = _open_in_ranges(database, entries)
    to_fetch = [entry for entry in entries if entry not in ranged.values()]
    copies = list(in_threads(lambda entry: _fetch_sound_copy(database, log, entry), to_fetch))

    fetched = {}
    for entry, copy in zip(to_fetch, copies, strict=True):
        if log is INPUTS and not _is_usable(database, entry, copy):
            continue  # what this file held is learned again
        if copy is None:
            raise Damaged(log_files.first_copy_key(entry))
        fetched[str(copy)] = entry
    return fetched | ranged


def _open_in_ranges(database: Database, entries: Sequence[StoredFile]) -> dict[str, StoredFile]:
    """Like `_open_files`, for those large files that need not be fetched whole to be checked."""
    entries_by_path = {}
    for entry in filter(log_files.is_large, entries):
        checksum = log_files.checksum_in(entry.key)
        if checksum is None:  # a file of format 1 has nothing to be checked against
            entries_by_path[database.ranged_path(entry)] = entry
        elif block_checksums := blocks.recall_checksums(checksum, entry.size):
            entries_by_path[database.ranged_path(entry, block_checksums)] = entry
    return entries_by_path


def _fetch_sound_copy(database: Database, log: Log, entry: StoredFile) -> Path | None:
    """Fetches a file, or its spare if the file does not fit its checksum. It returns None if neither does."""
    copy = database.fetch(entry)
    if log_files.fits_checksum(entry.key, copy):
        checksum = log_files.checksum_in(entry.key)
        if checksum and log is JOURNAL and log_files.is_large(entry):
            blocks.remember_checksums(copy, checksum)
        return copy
    if log.has_spare and database.store.exists(SPARE + entry.key):
        return _fetch_sound_copy(database, log, database.store.entry(SPARE + entry.key))
    return None


def _is_usable(database: Database, entry: StoredFile, copy: Path | None) -> bool:
    if copy is None:
        return False
    return not log_files.is_of_format_1(entry) or database.can_read(copy)


def _define_all_rows(database: Database, log: Log, entries_by_path: Mapping[str, StoredFile]) -> None:
    """Defines the view `<log.view>_all`, with every row of every file, each under a unique `row_key`.

    The small files are copied into one table. The large ones stay where they are, so a query reads only its columns.
    """
    small_paths = [literal(path) for path, entry in entries_by_path.items() if not log_files.is_large(entry)]
    large_paths = [literal(path) for path, entry in entries_by_path.items() if log_files.is_large(entry)]

    # This has no rows. It supplies the columns that no file has, such as those that are newer than the output.
    null_columns = [f"NULL::{sql_type} AS {identifier(name)}" for name, sql_type in log.columns.items()]
    small_rows = f"SELECT {', '.join(null_columns)} WHERE false"
    if small_paths:
        small_rows += f" UNION ALL BY NAME FROM read_parquet([{', '.join(small_paths)}], union_by_name = true)"
    database.execute(f"CREATE TABLE {log.view}_small AS {small_rows}")

    queries = [f"SELECT *, rowid AS row_key FROM {log.view}_small"]
    for number, path in enumerate(large_paths, start=1):
        first_key = number * _MAX_ROWS_IN_A_FILE
        queries.append(f"SELECT *, file_row_number + {first_key} AS row_key FROM read_parquet({path})")

    columns = "*"
    if log.defaults_for_format_1:
        filled = [f"coalesce({name}, {default}) AS {name}" for name, default in log.defaults_for_format_1.items()]
        columns = f"* REPLACE ({', '.join(filled)})"
    database.execute(f"CREATE VIEW {log.view}_all AS SELECT {columns} FROM ({' UNION ALL BY NAME '.join(queries)})")


def _define_winning_rows(database: Database, log: Log, entries: Sequence[StoredFile]) -> None:
    """Defines `log.view` as all rows but the losers. Those are few, so this is quicker than ranking every row."""
    all_rows = f"{log.view}_all"
    repeated_keys = f"SELECT {log.key} FROM {all_rows} GROUP BY ALL HAVING count(*) > 1"
    winners = all_rows
    if _keys_may_repeat(log, entries) and database.has_rows(repeated_keys):
        database.execute(f"""
            CREATE TABLE {log.view}_losers AS
            SELECT row_key FROM {all_rows} SEMI JOIN ({repeated_keys}) USING ({log.key})
            QUALIFY row_number() OVER (PARTITION BY {log.key} ORDER BY {log.winner}, row_key) > 1""")
        winners = f"{all_rows} ANTI JOIN {log.view}_losers USING (row_key)"
    database.execute(f"CREATE VIEW {log.view} AS SELECT * EXCLUDE (row_key) FROM {winners}")


def _keys_may_repeat(log: Log, entries: Sequence[StoredFile]) -> bool:
    if log is not JOURNAL:
        return True  # even in one segment, as the notes of format 1 had wider keys
    return len(entries) > 1 or any(not log_files.is_segment(entry.key) for entry in entries)


def merge(store: Store, log: Log) -> None:
    """Replaces a log's smaller files with one segment, which holds their winning rows."""

    def delete(entry: StoredFile) -> None:
        key = log_files.first_copy_key(entry)
        with suppress(FileLocked):  # a file that stays only repeats rows, and the next merge takes it
            if log.has_spare:
                store.delete(SPARE + key)
            store.delete(key)

    def merge_once(database: Database) -> None:
        entries = _files_to_merge(list_files(store, [log.folder]))
        if gains_from_merging(entries):
            define_view(database, log, entries)
            log_files.add_segment(store, log, database.export(f"FROM {log.view}"))
            list(in_threads(delete, entries))

    read_with_retries(store, merge_once, checked=True)


def gains_from_merging(entries: Sequence[StoredFile]) -> bool:
    """Whether there are several files, or one of format 1, which a merge gives a checksum and a spare."""
    return len(entries) > 1 or any(log_files.is_of_format_1(entry) for entry in entries)


def _files_to_merge(entries: Sequence[StoredFile]) -> list[StoredFile]:
    """Leaves out each large file until the smaller ones add up to half its size, so that rows are rarely rewritten."""
    by_size = sorted(entries, key=lambda entry: entry.size)
    n_to_merge = 0
    smaller_bytes = 0
    for count, entry in enumerate(by_size, start=1):
        can_wait = log_files.is_large(entry) and entry.size > 2 * smaller_bytes and not log_files.is_of_format_1(entry)
        if not can_wait:
            n_to_merge = count
        smaller_bytes += entry.size
    return by_size[:n_to_merge]
