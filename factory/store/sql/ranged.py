"""Lets DuckDB read parts of large files from a store. Its own S3 reader is an extension that would need a download."""

from datetime import UTC, datetime
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from factory.store.sql import blocks
from factory.store.storage.base import Store, StoredFile


class RangedFiles(AbstractFileSystem):
    """A read-only fsspec file system that holds the files given to `add`. DuckDB calls its other methods."""

    protocol = "store"
    cachable = False  # otherwise fsspec would share one instance among databases

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._entries: dict[str, StoredFile] = {}
        self._block_checksums: dict[str, bytes | None] = {}
        self.error: Exception | None = None  # what the store raised last, of which DuckDB keeps only the text

    def add(self, entry: StoredFile, block_checksums: bytes | None) -> str:
        """Returns the file's path for DuckDB. With `block_checksums`, whatever is read of the file is checked."""
        self._entries[entry.key] = entry
        self._block_checksums[entry.key] = block_checksums
        return f"{self.protocol}://{entry.key}"

    def info(self, path: str, **_: object) -> dict[str, Any]:
        key = self._strip_protocol(path)
        if key not in self._entries:
            raise FileNotFoundError(path)
        return {"name": key, "size": self._entries[key].size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # these files never change, so DuckDB may cache their metadata

    def cat_file(self, path: str, start: int = 0, end: int = 0, **_: object) -> bytes:
        entry = self._entries[self._strip_protocol(path)]
        checksums = self._block_checksums[entry.key]
        stop = min(end, entry.size)
        try:
            if checksums:
                return blocks.read_checked(self._store, entry, checksums, start, stop)
            return self._store.get_range(entry.key, start, stop)
        except Exception as error:
            self.error = error
            raise

    def _open(self, path: str, mode: str = "rb", **_: object) -> AbstractBufferedFile:
        return AbstractBufferedFile(self, path, mode, cache_type="none")
