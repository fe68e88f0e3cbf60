"""Lets DuckDB read parts of large files from a store. Its own S3 reader is an extension that would need a download."""

from datetime import UTC, datetime
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from factory.store import blocks
from factory.store.base import Store, StoredFile


class RangedFiles(AbstractFileSystem):
    protocol = "store"
    cachable = False

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._entries: dict[str, StoredFile] = {}
        self._block_sums: dict[str, bytes | None] = {}
        self.error: Exception | None = None

    def add(self, entry: StoredFile, block_sums: bytes | None) -> str:
        self._entries[entry.key] = entry
        self._block_sums[entry.key] = block_sums
        return f"{self.protocol}://{entry.key}"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        key = self._strip_protocol(path)
        if key not in self._entries:
            raise FileNotFoundError(path)
        return {"name": key, "size": self._entries[key].size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # these files never change, so their metadata may be cached

    def cat_file(self, path: str, start: int = 0, end: int = 0, **_: Any) -> bytes:
        entry = self._entries[self._strip_protocol(path)]
        stop = min(end, entry.size)
        try:
            if sums := self._block_sums[entry.key]:
                return blocks.read_checked(self._store, entry, sums, start, stop)
            return self._store.get_range(entry.key, start, stop)
        except Exception as error:
            self.error = error
            raise

    def _open(self, path: str, mode: str = "rb", **_: Any) -> AbstractBufferedFile:
        return AbstractBufferedFile(self, path, mode, cache_type="none")
