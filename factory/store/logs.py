"""Appending to, reading and merging the logs of `schema`. Any number of writers may do so at once."""

import random
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import duckdb

from factory.errors import BadInput, StoreUnavailable
from factory.store.base import Entry, Result, Store, in_threads
from factory.store.database import SMALL, Database, identifier, literal
from factory.store.schema import Log

_ATTEMPTS = 30


def append(store: Store, log: Log, rows: Sequence[Mapping[str, object]]) -> None:
    """The rows are committed, all or none, when this returns."""
    if not rows:
        return
    import pyarrow as pa
    from pyarrow import parquet

    types = {
        "VARCHAR": pa.string(),
        "INTEGER": pa.int32(),
        "BIGINT": pa.int64(),
        "DOUBLE": pa.float64(),
        "BOOLEAN": pa.bool_(),
        "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
        "FLOAT[]": pa.list_(pa.float32()),
        "INTEGER[]": pa.list_(pa.int32()),
    }
    table = pa.table({name: pa.array([row[name] for row in rows], types[kind]) for name, kind in log.columns.items()})
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink, store_schema=False, write_statistics=False)
    store.put(f"{log.folder}/part-{uuid.uuid4().hex}.parquet", sink.getvalue().to_pybytes())


def files(store: Store, folder: str) -> list[Entry]:
    """A listing is no snapshot: it can miss both a merge's inputs and its result. The next then shows that result."""

    def listing() -> dict[str, Entry]:
        named = ((entry.key.rpartition("/")[2], entry) for entry in store.entries(folder))
        return {e.key: e for name, e in named if name.startswith(("part-", "seg-")) and name.endswith(".parquet")}

    latest = listing()
    while True:
        earlier, latest = latest, listing()
        if earlier.keys() <= latest.keys() and not any("/seg-" in key for key in latest.keys() - earlier.keys()):
            return sorted(latest.values())


def reading(store: Store, work: Callable[[Database], Result]) -> Result:
    """Calls `work` again, with a new database, if a merge elsewhere takes a file from under it."""
    for attempt in range(_ATTEMPTS):
        try:
            with Database(store) as database:
                return work(database)
        except FileNotFoundError as error:
            if not any(kind in str(error) for kind in ("part-", "seg-")):
                raise
            time.sleep(random.uniform(0, 0.02 * attempt))
    raise StoreUnavailable(f"{store.location} keeps changing while it is read; try again")


def define(database: Database, view: str, log: Log, entries: Sequence[Entry]) -> None:
    """A view of the winning rows. Only the keys are read now."""
    columns = ", ".join(map(identifier, log.columns))
    paths = database.paths(entries)
    try:
        _define_union(database, view, log, dict(zip(paths, entries, strict=True)))
        repeated = f"SELECT {log.key} FROM {view}_all GROUP BY ALL HAVING count(*) > 1"
        unique = not entries or (len(entries) == 1 and "/seg-" in entries[0].key)
        if unique or not database.value(f"SELECT count(*) FROM ({repeated})"):
            database.execute(f"CREATE VIEW {view} AS SELECT {columns} FROM {view}_all")
            return
    except (duckdb.InvalidInputException, duckdb.IOException) as error:
        damaged = [entry.key for path, entry in zip(paths, entries, strict=True) if path in str(error)] or [log.folder]
        raise BadInput(
            f"{database.store.location}/{damaged[0]} is damaged; restore it, or delete it to lose the rows that it held"
        ) from None
    database.execute(f"""
        CREATE TABLE {view}_losers AS SELECT place FROM {view}_all SEMI JOIN ({repeated}) USING ({log.key})
        QUALIFY row_number() OVER (PARTITION BY {log.key} ORDER BY {log.winner}, place) > 1;
        CREATE VIEW {view} AS SELECT {columns} FROM {view}_all ANTI JOIN {view}_losers USING (place)""")


def _define_union(database: Database, view: str, log: Log, entries: Mapping[str, Entry]) -> None:
    """Every row, each with a unique `place`."""
    typed = ", ".join(f"{identifier(name)} {kind}" for name, kind in log.columns.items())
    database.execute(f"CREATE TABLE {view}_small ({typed})")
    if small := [literal(path) for path, entry in entries.items() if entry.size <= SMALL]:
        database.execute(f"INSERT INTO {view}_small BY NAME FROM read_parquet([{', '.join(small)}])")
    large = [path for path, entry in entries.items() if entry.size > SMALL]
    parts = [f"SELECT *, rowid AS place FROM {view}_small"] + [
        f"SELECT *, file_row_number + {number << 40} AS place FROM read_parquet({literal(path)})"
        for number, path in enumerate(large, 1)
    ]
    database.execute(f"CREATE VIEW {view}_all AS {' UNION ALL BY NAME '.join(parts)}")


def export(database: Database, query: str, metadata: Mapping[str, object] | None = None) -> Path:
    """The query's rows as a scratch Parquet file."""
    path = database.scratch_file(".parquet")
    pairs = ", ".join(f"{literal(name)}: {literal(value)}" for name, value in (metadata or {}).items())
    options = "FORMAT parquet, COMPRESSION snappy, ROW_GROUP_SIZE 65536" + (
        f", KV_METADATA {{{pairs}}}" if pairs else ""
    )
    database.execute(f"SET preserve_insertion_order = false; COPY ({query}) TO {literal(path)} ({options})")
    return path


def merge(store: Store, log: Log) -> None:
    """Replaces the smaller files with one. A large file waits until the rest rival it, so rows are rarely rewritten."""

    def once(database: Database) -> None:
        by_size, count, total = sorted(files(store, log.folder), key=lambda entry: entry.size), 0, 0
        for index, entry in enumerate(by_size):
            count = index + 1 if entry.size <= max(SMALL, 2 * total) else count
            total += entry.size
        if count > 1:
            define(database, "merged", log, by_size[:count])
            store.put_file(f"{log.folder}/seg-{uuid.uuid4().hex}.parquet", export(database, "FROM merged"))
            list(in_threads(store.delete, [entry.key for entry in by_size[:count]]))

    reading(store, once)
