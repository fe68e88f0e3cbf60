"""An in-memory DuckDB that reads a store's Parquet files and never uses the network itself."""

import json
import re
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import duckdb

from factory.errors import StoreUnavailable
from factory.machine import allotted_cores
from factory.store.base import Store, StoredFile

if TYPE_CHECKING:
    from factory.store.ranged import RangedFiles

SMALL = 2 * 2**20  # bytes; a larger file is read in ranges, only as far as a query needs it
Row = dict[str, Any]


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Database:
    """With `checked`, even large files are checked whole, and not only where they are read.

    `hidden` files are left out.
    """

    def __init__(self, store: Store, checked: bool = False, hidden: Collection[str] = ()) -> None:
        self.store, self.checked, self.hidden = store, checked, hidden
        self._scratch = tempfile.TemporaryDirectory(prefix="factory-", ignore_cleanup_errors=True)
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
        self.execute("SET TimeZone = 'UTC'; SET parquet_metadata_cache = true")
        if self.value("SELECT current_setting('enable_progress_bar')"):  # in a notebook that has none, setting it fails
            self.execute("SET enable_progress_bar = false")
        self.execute("SET prefetch_all_parquet_files = true; SET enable_external_file_cache = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        self._scratch.cleanup()

    def scratch_file(self, suffix: str) -> Path:
        return Path(self._scratch.name) / f"{uuid.uuid4().hex}{suffix}"

    @contextmanager
    def _needing_room(self) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.IOException) as error:
            if isinstance(error, StoreUnavailable) or not re.search("No space left|not enough space|quota", str(error)):
                raise
            raise StoreUnavailable(
                f"the temporary folder {tempfile.gettempdir()} is full; free it, or set TMPDIR"
            ) from None

    def execute(self, sql: str) -> duckdb.DuckDBPyConnection:
        try:
            with self._needing_room():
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

    def columns(self, query: str) -> list[str]:
        return [row["column_name"] for row in self.rows(f"DESCRIBE {query}")]

    def has_rows(self, query: str) -> bool:
        return self.value(f"SELECT EXISTS ({query})")

    def value(self, sql: str) -> Any:
        return self.execute(sql).fetchall()[0][0]

    def create(self, table: str, columns: Mapping[str, str], rows: Iterable[Mapping[str, object]]) -> None:
        """Users' text gets into SQL this way, as data."""
        path = self.scratch_file(".jsonl")
        with self._needing_room():
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        types = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns.items())
        reader = f"read_json({literal(path)}, format = 'newline_delimited', columns = {{{types}}})"
        self.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {reader}")

    def fetch(self, entry: StoredFile) -> Path:
        """A scratch copy."""
        path = self.scratch_file(".parquet")
        with self._needing_room():
            self.store.download(entry, path)
        return path

    def in_ranges(self, entry: StoredFile, block_sums: bytes | None = None) -> str:
        """A path at which DuckDB reads only as much of the file as a query needs, checked by any `block_sums`."""
        if self._ranged is None:
            from factory.store.ranged import RangedFiles

            self._ranged = RangedFiles(self.store)
            self.connection.register_filesystem(self._ranged)
        return self._ranged.add(entry, block_sums)

    def can_read(self, path: object) -> bool:
        """Whether every value of a Parquet file can be decoded."""
        try:
            self.value(f"SELECT max(hash(*COLUMNS(*))) FROM read_parquet({literal(path)})")
        except duckdb.Error, UnicodeDecodeError:  # an error that quotes the damaged bytes is itself no text
            return False
        return True

    def export(self, query: str, metadata: Mapping[str, object] | None = None) -> Path:
        """The query's rows as a scratch Parquet file."""
        path = self.scratch_file(".parquet")
        pairs = ", ".join(f"{literal(name)}: {literal(value)}" for name, value in (metadata or {}).items())
        options = "FORMAT parquet, COMPRESSION snappy, ROW_GROUP_SIZE 65536"
        options += f", KV_METADATA {{{pairs}}}" if pairs else ""
        self.execute(f"SET preserve_insertion_order = false; COPY ({query}) TO {literal(path)} ({options})")
        return path
