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
from factory.store.storage.base import Store, StoredFile

if TYPE_CHECKING:
    from factory.store.sql.ranged import RangedFiles

Row = dict[str, Any]

# What DuckDB raises for a damaged file. If its message quotes the damaged bytes, Python cannot even decode that.
UNREADABLE = (duckdb.Error, UnicodeDecodeError)
_DISK_IS_FULL = re.compile("No space left|not enough space|quota")  # DuckDB's errors have no number, but only text


def literal(text: object) -> str:
    """Quotes text for SQL."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Quotes a column's name for SQL."""
    return '"' + name.replace('"', '""') + '"'


def _struct(fields: Mapping[str, object]) -> str:
    """Returns SQL such as `{'seed': 'BIGINT'}`."""
    pairs = [f"{literal(name)}: {literal(value)}" for name, value in fields.items()]
    return "{" + ", ".join(pairs) + "}"


class Database:
    """A connection and a scratch folder, which last as long as the `with` block.

    Two options tell `logs.py` how to read the store. With `checked`, a large file is held to its checksum as a whole,
    and not only in the parts that a query reads. The files whose keys are in `hidden` are treated as missing.
    """

    def __init__(self, store: Store, *, checked: bool = False, hidden: Collection[str] = ()) -> None:
        self.store = store
        self.checked = checked
        self.hidden = hidden
        self._scratch = tempfile.TemporaryDirectory(prefix="factory-", ignore_cleanup_errors=True)
        self._ranged: RangedFiles | None = None
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,  # a query must not find Python's variables as tables
                "temp_directory": str(Path(self._scratch.name) / "spill"),
                "memory_limit": "1200MB",
                "threads": min(8, allotted_cores()),
            }
        )
        self.execute("SET TimeZone = 'UTC'")
        self.execute("SET parquet_metadata_cache = true")
        self.execute("SET prefetch_all_parquet_files = true")
        self.execute("SET enable_external_file_cache = false")
        if self.value("SELECT current_setting('enable_progress_bar')"):  # in a notebook that has none, setting it fails
            self.execute("SET enable_progress_bar = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        self._scratch.cleanup()

    def execute(self, sql: str) -> duckdb.DuckDBPyConnection:
        with self.unwrapping_store_errors(), _naming_a_full_disk():
            return self.connection.execute(sql)

    def rows(self, sql: str) -> list[Row]:
        result = self.execute(sql)
        names = [name for name, *_ in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def value(self, sql: str) -> Any:
        """Returns the first column of the first row."""
        return self.execute(sql).fetchall()[0][0]

    def values(self, sql: str) -> list[Any]:
        """Returns the values of a query that has one column."""
        return [value for (value,) in self.execute(sql).fetchall()]

    def columns(self, query: str) -> list[str]:
        """Returns the names of a query's columns."""
        return [row["column_name"] for row in self.rows(f"DESCRIBE {query}")]

    def has_rows(self, query: str) -> bool:
        return self.value(f"SELECT EXISTS ({query})")

    def create(self, table: str, columns: Mapping[str, str], rows: Iterable[Mapping[str, object]]) -> None:
        """Creates a table from Python's values, which need no quoting. `columns` has each column's name and type."""
        # DuckDB reads a file much faster than it inserts rows one by one.
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        path = self.write_scratch_file(".jsonl", lines.encode())
        self.execute(f"""
            CREATE OR REPLACE TABLE {table} AS
            FROM read_json({literal(path)}, format = 'newline_delimited', columns = {_struct(columns)})""")

    def export(self, query: str, metadata: Mapping[str, object] | None = None) -> Path:
        """Writes a query's rows, in any order, to a scratch Parquet file."""
        path = self._scratch_path(".parquet")
        options = "FORMAT parquet, COMPRESSION snappy, ROW_GROUP_SIZE 65536"
        if metadata:
            options += f", KV_METADATA {_struct(metadata)}"
        self.execute("SET preserve_insertion_order = false")
        self.execute(f"COPY ({query}) TO {literal(path)} ({options})")
        return path

    def write_scratch_file(self, suffix: str, data: bytes) -> Path:
        path = self._scratch_path(suffix)
        with _naming_a_full_disk():
            path.write_bytes(data)
        return path

    def fetch(self, entry: StoredFile) -> Path:
        """Copies one of the store's Parquet files to the scratch folder."""
        path = self._scratch_path(".parquet")
        with _naming_a_full_disk():
            self.store.download(entry, path)
        return path

    def ranged_path(self, entry: StoredFile, block_checksums: bytes | None = None) -> str:
        """Returns a path at which DuckDB reads only those parts of one of the store's files that a query needs."""
        if self._ranged is None:
            from factory.store.sql.ranged import RangedFiles  # fsspec is slow to load

            self._ranged = RangedFiles(self.store)
            self.connection.register_filesystem(self._ranged)
        return self._ranged.add(entry, block_checksums)

    def can_read(self, path: Path | str) -> bool:
        """Whether every value of a Parquet file can be decoded."""
        try:
            self.value(f"SELECT max(hash(*COLUMNS(*))) FROM read_parquet({literal(path)})")
        except UNREADABLE:
            return False
        return True

    @contextmanager
    def unwrapping_store_errors(self) -> Iterator[None]:
        """Raises the store's own error where DuckDB, reading from a `ranged_path`, has reduced it to text."""
        try:
            yield
        except duckdb.Error:
            if self._ranged and self._ranged.error:
                raise self._ranged.error from None
            raise

    def _scratch_path(self, suffix: str) -> Path:
        return Path(self._scratch.name) / f"{uuid.uuid4().hex}{suffix}"


@contextmanager
def _naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except StoreUnavailable:
        raise
    except (OSError, duckdb.IOException) as error:
        if not _DISK_IS_FULL.search(str(error)):
            raise
        folder = tempfile.gettempdir()
        raise StoreUnavailable(f"the temporary folder {folder} is full; free it, or set TMPDIR") from None
