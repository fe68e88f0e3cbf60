"""Reading and merging the logs of `schema`. Any number of writers may do so at once."""

import random
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

from factory.errors import Damaged, FileLocked, StoreUnavailable
from factory.store import blocks, files
from factory.store.base import Store, StoredFile, in_threads
from factory.store.database import SMALL, Database, Row, identifier, literal
from factory.store.schema import INPUTS, JOURNAL, LOGS, SPARE, Log

_ATTEMPTS = 30


class Replaced(Exception):
    """A file was rewritten while it was being read."""


def reading[Returned](
    store: Store, work: Callable[[Database], Returned], checked: bool = False, hidden: Collection[str] = ()
) -> Returned:
    """Calls `work` again, with a new database, if a merge or a publication elsewhere takes a file from under it."""
    for attempt in range(_ATTEMPTS):
        try:
            with Database(store, checked, hidden) as database:
                try:
                    return work(database)
                except duckdb.Error:  # rows may still be read after `execute` has returned
                    database.raise_store_error()
                    raise
        except (FileNotFoundError, Replaced) as error:
            if isinstance(error, FileNotFoundError) and not any(kind in str(error) for kind in ("part-", "seg-")):
                raise
            time.sleep(random.uniform(0, 0.02 * attempt))
    raise StoreUnavailable(f"{store.location} keeps changing while it is read; try again")


def listing(store: Store, folders: Sequence[str], hidden: Collection[str] = ()) -> list[StoredFile]:
    """One entry for each file of these folders: its own, or else its spare's."""
    without_spare = {log.folder for log in LOGS if not log.has_spare}
    spares = [SPARE + folder for folder in folders if folder not in without_spare]
    found = in_threads(lambda folder: files.listed(store, folder), [*spares, *folders])
    by_key = {files.own_key(entry): entry for some in found for entry in some if entry.key not in hidden}
    return [by_key[key] for key in sorted(by_key)]


def of_log(log: Log, entries: Sequence[StoredFile]) -> list[StoredFile]:
    return [entry for entry in entries if files.own_key(entry).startswith(f"{log.folder}/")]


def load(database: Database, log: Log) -> None:
    """Defines `log.view`."""
    define(database, log, listing(database.store, [log.folder], database.hidden))


def rows_of(store: Store, log: Log) -> list[Row]:
    def rows(database: Database) -> list[Row]:
        load(database, log)
        return database.rows(f"FROM {log.view}")

    return reading(store, rows)


def define(database: Database, log: Log, entries: Sequence[StoredFile]) -> None:
    """Defines `log.view`, with the winning rows, and the same with `_all`. Of large files only the keys are read."""
    paths = _paths(database, log, entries)
    try:
        _define_union(database, log, paths)
        unique = not paths or (len(paths) == 1 and files.is_segment(next(iter(paths.values())).key))
        _define_winners(database, log, unique)
    except duckdb.Error, UnicodeDecodeError:
        for path, entry in paths.items():
            if not database.can_read(path):
                raise Damaged(entry.key) from None
        raise


def add_rows(database: Database, log: Log, query: str) -> None:
    """To the view alone, and only rows that win."""
    database.execute(f"""
        ALTER VIEW {log.view} RENAME TO {log.view}_stored;
        CREATE VIEW {log.view} AS FROM {log.view}_stored ANTI JOIN ({query}) USING ({log.key})
        UNION ALL BY NAME {query}""")


def _paths(database: Database, log: Log, entries: Sequence[StoredFile]) -> dict[str, StoredFile]:
    """Where DuckDB can read each file."""

    def checked(entry: StoredFile) -> Path | None:
        path = database.fetch(entry)
        if files.fits_checksum(entry.key, path):
            if log is JOURNAL and entry.size > SMALL and (checksum := files.checksum_of(entry.key)):
                blocks.remember(path, checksum)
            return path
        if log.has_spare and database.store.exists(SPARE + entry.key):
            return checked(database.store.entry(SPARE + entry.key))
        if log is INPUTS:
            return None
        raise Damaged(files.own_key(entry))

    ranged = _in_ranges(database, entries) if log is JOURNAL and not database.checked else {}
    whole = [entry for entry in entries if entry not in ranged.values()]
    fetched = {str(path): entry for path, entry in zip(in_threads(checked, whole), whole, strict=True) if path}
    if log is INPUTS:  # what it held is learned again
        return {path: e for path, e in fetched.items() if files.checksum_of(e.key) or database.can_read(path)}
    return fetched | ranged


def _in_ranges(database: Database, entries: Sequence[StoredFile]) -> dict[str, StoredFile]:
    """The paths of those large files that need not be fetched whole to be checked."""
    paths = {}
    for entry in entries:
        if entry.size <= SMALL:
            continue
        checksum = files.checksum_of(entry.key)
        if checksum is None:  # format 1 has nothing to check it against
            paths[database.in_ranges(entry)] = entry
        elif block_sums := blocks.recall(checksum, entry.size):
            paths[database.in_ranges(entry, block_sums)] = entry
    return paths


def _define_union(database: Database, log: Log, paths: Mapping[str, StoredFile]) -> None:
    """Every row, each with a unique `place`."""
    rows = "SELECT " + ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in log.columns.items())
    rows += " WHERE false"
    if small := [literal(path) for path, entry in paths.items() if entry.size <= SMALL]:
        rows += f" UNION ALL BY NAME FROM read_parquet([{', '.join(small)}], union_by_name = true)"
    database.execute(f"CREATE TABLE {log.view}_small AS {rows}")
    large = [path for path, entry in paths.items() if entry.size > SMALL]
    parts = [f"SELECT *, rowid AS place FROM {log.view}_small"] + [
        f"SELECT *, file_row_number + {number << 40} AS place FROM read_parquet({literal(path)})"
        for number, path in enumerate(large, 1)
    ]
    filled = ", ".join(f"coalesce({name}, {value}) AS {name}" for name, value in log.in_format_1.items())
    database.execute(f"""CREATE VIEW {log.view}_all AS SELECT * {f"REPLACE ({filled})" * bool(filled)}
                         FROM ({" UNION ALL BY NAME ".join(parts)})""")


def _define_winners(database: Database, log: Log, unique: bool) -> None:
    view, winners = log.view, f"{log.view}_all"
    repeated = f"SELECT {log.key} FROM {view}_all GROUP BY ALL HAVING count(*) > 1"
    # The notes of format 1 had wider keys, so their segments may repeat ours.
    if not (unique and log is JOURNAL) and database.has_rows(repeated):
        database.execute(f"""
            CREATE TABLE {view}_losers AS SELECT place FROM {view}_all SEMI JOIN ({repeated}) USING ({log.key})
            QUALIFY row_number() OVER (PARTITION BY {log.key} ORDER BY {log.winner}, place) > 1""")
        winners += f" ANTI JOIN {view}_losers USING (place)"
    database.execute(f"CREATE VIEW {view} AS SELECT * EXCLUDE (place) FROM {winners}")


def merge(store: Store, log: Log) -> None:
    """Replaces the smaller files with one. A large file waits until the rest rival it, so rows are rarely rewritten.

    A file of format 1 does not wait, and so gets a checksum and a spare.
    """

    def once(database: Database) -> None:
        by_size, count, total = sorted(listing(store, [log.folder]), key=lambda entry: entry.size), 0, 0
        for index, entry in enumerate(by_size):
            if entry.size <= max(SMALL, 2 * total) or not files.checksum_of(entry.key):
                count = index + 1
            total += entry.size
        if count > 1 or (count and not files.checksum_of(by_size[0].key)):
            define(database, log, by_size[:count])
            files.add_segment(store, log, database.export(f"FROM {log.view}"))
            list(in_threads(delete, by_size[:count]))

    def delete(entry: StoredFile) -> None:
        with suppress(FileLocked):  # it only repeats rows, and the next merge takes it
            if log.has_spare:
                store.delete(SPARE + files.own_key(entry))
            store.delete(files.own_key(entry))

    reading(store, once, checked=True)
