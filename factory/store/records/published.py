"""Writes and checks the file `catalog.parquet`.

Its Parquet metadata holds the format, a digest of the names of the log files that it was written from, and its own
checksum.
"""

import hashlib
import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from factory.store.records import log_files
from factory.store.schema import CATALOG, FORMAT
from factory.store.sql.database import UNREADABLE, Database, literal
from factory.store.storage.base import Store, StoredFile

_FORMAT_KEY = "stimulus_factory_format"
_LOGS_KEY = "stimulus_factory_logs"
_CHECKSUM_KEY = "stimulus_factory_sha256"
_BLANK_CHECKSUM = "0" * 64  # this stands in the checksum's place while the checksum is computed

# A Parquet file begins with `PAR1`. It ends with its footer, the footer's length in four bytes, and `PAR1` again.
_MAGIC = b"PAR1"
_TRAILER_BYTES = 8


class PublishedCatalog(NamedTuple):
    entry: StoredFile
    metadata: dict[str, str]  # empty if the file's footer cannot be read

    @property
    def format(self) -> int | None:
        text = self.metadata.get(_FORMAT_KEY, "")
        return int(text) if text.isdecimal() else None

    def was_written_from(self, log_entries: Sequence[StoredFile]) -> bool:
        return self.metadata.get(_LOGS_KEY) == _digest_of_names(log_entries)


def find(database: Database) -> PublishedCatalog | None:
    """Reads the catalog's metadata, or returns None if there is no catalog.

    If another process replaces the file meanwhile, the metadata may come out empty, as for a damaged file.
    """
    try:
        entry = database.store.entry(CATALOG)
        footer = _read_footer(database.store, entry)
    except FileNotFoundError:
        return None
    # DuckDB takes the footer alone for a Parquet file, which saves fetching the rest.
    path = database.write_scratch_file(".parquet", _MAGIC + footer)
    try:
        rows = database.rows(
            f"SELECT decode(key) AS key, decode(value) AS value FROM parquet_kv_metadata({literal(path)})"
        )
    except UNREADABLE:
        rows = []
    return PublishedCatalog(entry, {row["key"]: row["value"] for row in rows})


def _read_footer(store: Store, entry: StoredFile) -> bytes:
    """Returns the footer with the trailer after it, or nothing if the file does not end as a Parquet file does."""
    if entry.size < _TRAILER_BYTES:
        return b""
    trailer = store.get_range(entry.key, entry.size - _TRAILER_BYTES, entry.size)
    footer_bytes = int.from_bytes(trailer.removesuffix(_MAGIC), "little")
    start = entry.size - _TRAILER_BYTES - footer_bytes
    if not trailer.endswith(_MAGIC) or start < 0:
        return b""
    return store.get_range(entry.key, start, entry.size)


def is_unchanged(store: Store, catalog: PublishedCatalog) -> bool:
    """Whether the store still has the very file that `find` returned."""
    try:
        return store.entry(CATALOG).stamp == catalog.entry.stamp
    except FileNotFoundError:
        return False


def write(database: Database, query: str, log_entries: Sequence[StoredFile]) -> None:
    """Replaces the catalog with the rows of a query, which were read from `log_entries`."""
    metadata = {_FORMAT_KEY: FORMAT, _LOGS_KEY: _digest_of_names(log_entries), _CHECKSUM_KEY: _BLANK_CHECKSUM}
    path = database.export(query, metadata)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        data[_checksum_position(data)] = _compute_checksum(data)
    database.store.put_file(CATALOG, path)


def begins_like_parquet(store: Store) -> bool:
    return store.get_range(CATALOG, 0, len(_MAGIC)) == _MAGIC


def fetch_if_whole(database: Database, catalog: PublishedCatalog) -> Path | None:
    """Returns a scratch copy of the catalog, or None if it is damaged."""
    path = database.fetch(catalog.entry)
    if path.stat().st_size < len(_MAGIC):
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if catalog.format == 1 and _CHECKSUM_KEY not in catalog.metadata:
            is_whole = data[: len(_MAGIC)] == _MAGIC and database.can_read(path)  # format 1 allows no better check
        else:
            is_whole = data[_checksum_position(data)] == _compute_checksum(data)
    return path if is_whole else None


def _digest_of_names(log_entries: Sequence[StoredFile]) -> str:
    names = " ".join(log_files.first_copy_key(entry) for entry in log_entries)
    return hashlib.sha256(names.encode()).hexdigest()


def _checksum_position(data: mmap.mmap) -> slice:
    """Finds the checksum among the file's bytes. Neither DuckDB nor pyarrow can change a value in place."""
    end_of_key = data.rfind(_CHECKSUM_KEY.encode()) + len(_CHECKSUM_KEY)
    start = end_of_key + 2  # one byte announces the value, and one gives its length
    return slice(start, start + len(_BLANK_CHECKSUM))


def _compute_checksum(data: mmap.mmap) -> bytes:
    """Returns the SHA-256, in hexadecimal digits, that the file would have with a blank in its checksum's place."""
    position = _checksum_position(data)
    with memoryview(data) as view:
        digest = hashlib.sha256(view[: position.start])
        digest.update(_BLANK_CHECKSUM.encode())
        digest.update(view[position.stop :])
    return digest.hexdigest().encode()
