"""An in-memory DuckDB that reads a store's Parquet files and never uses the network itself."""

import json
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import duckdb

from factory.machine import allotted_cores
from factory.store.base import Entry, Store, in_threads

if TYPE_CHECKING:
    from factory.store.ranged import RangedFiles

SMALL = 2 * 2**20  # bytes; a larger file is read in ranges, only as far as a query needs it
Row = dict[str, Any]


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._scratch = tempfile.TemporaryDirectory(prefix="factory-")
        self._ranged: RangedFiles | None = None
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(Path(self._scratch.name) / "spill"),
                "memory_limit": "1200MB",
                "threads": min(8, allotted_cores()),
            }
        )
        self.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET parquet_metadata_cache = true")
        self.execute("SET prefetch_all_parquet_files = true; SET enable_external_file_cache = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        self._scratch.cleanup()

    def scratch_file(self, suffix: str) -> Path:
        return Path(self._scratch.name) / f"{uuid.uuid4().hex}{suffix}"

    def execute(self, sql: str) -> duckdb.DuckDBPyConnection:
        try:
            return self.connection.execute(sql)
        except duckdb.Error:
            self.raise_store_error()
            raise

    def raise_store_error(self) -> None:
        """DuckDB wraps what the store raised in an error of its own."""
        if self._ranged and self._ranged.error:
            raise self._ranged.error from None

    def rows(self, sql: str) -> list[Row]:
        result = self.execute(sql)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def value(self, sql: str) -> Any:
        return self.execute(sql).fetchall()[0][0]

    def create(self, table: str, columns: Mapping[str, str], rows: Iterable[Mapping[str, object]]) -> None:
        """Users' text gets into SQL this way, as data."""
        path = self.scratch_file(".jsonl")
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        types = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns.items())
        reader = f"read_json({literal(path)}, format = 'newline_delimited', columns = {{{types}}})"
        self.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {reader}")

    def paths(self, entries: Sequence[Entry]) -> list[str]:
        """Where DuckDB can read these files."""
        if self._ranged is None and any(entry.size > SMALL for entry in entries):
            from factory.store.ranged import RangedFiles

            self._ranged = RangedFiles(self.store)
            self.connection.register_filesystem(self._ranged)
        return list(in_threads(self._path, entries))

    def _path(self, entry: Entry) -> str:
        if self._ranged and entry.size > SMALL:
            return self._ranged.add(entry)
        path = self.scratch_file(".parquet")
        path.write_bytes(self.store.get(entry.key))
        return str(path)
