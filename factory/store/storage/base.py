"""What an output needs of its storage: atomic writes of whole files, reads, listings and deletes. It needs no locks."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

_THREADS = 8
_ITEMS_AHEAD = 256
_DOWNLOAD_CHUNK_BYTES = 16 * 2**20


class StoredFile(NamedTuple):
    key: str
    size: int  # in bytes
    modified: float  # in seconds since 1970, by the store's clock
    stamp: str  # text that changes whenever the file is written


class Store(ABC):
    """Files under one location. A file's key is its path from there, with forward slashes.

    A missing file raises `FileNotFoundError`, and an outage raises `StoreUnavailable`.
    """

    location: str
    patience: float = 0  # the seconds for which a request is tried again during an outage
    # Whether a file's stamp shows an edit even after a copying tool has kept the size and the modification time.
    stamps_show_edits = True

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def get_range(self, key: str, start: int, stop: int) -> bytes:
        """Returns `data[start:stop]` of a file."""

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def put_file(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def entries(self, folder: str, depth: int | None = None) -> Iterator[StoredFile]:
        """Lists the files under a folder, down to `depth` levels of subfolders.

        A file that is written or deleted during the listing may or may not be in it.
        """

    @abstractmethod
    def entry(self, key: str) -> StoredFile: ...

    @abstractmethod
    def delete(self, key: str) -> None:
        """Deletes a file, or does nothing if it is already gone."""

    def exists(self, key: str) -> bool:
        try:
            self.entry(key)
        except FileNotFoundError:
            return False
        return True

    def download(self, entry: StoredFile, path: Path) -> None:
        """Copies a file to a local path, without holding a large one in memory."""
        with path.open("wb") as file:
            if entry.size <= _DOWNLOAD_CHUNK_BYTES:
                file.write(self.get(entry.key))
                return
            for start in range(0, entry.size, _DOWNLOAD_CHUNK_BYTES):
                stop = min(entry.size, start + _DOWNLOAD_CHUNK_BYTES)
                file.write(self.get_range(entry.key, start, stop))


def in_threads[Item, Returned](
    work: Callable[[Item], Returned], items: Iterable[Item], threads: int = _THREADS
) -> Iterator[Returned]:
    """Works like `map`, but in several threads, so that the waits for a store overlap."""
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=_ITEMS_AHEAD)


def delete_all(store: Store, keys: Iterable[str]) -> None:
    list(in_threads(store.delete, keys))


def read_json_object(store: Store, key: str) -> dict[str, Any]:
    """Returns what a JSON file holds, or an empty dict if the file is missing or damaged."""
    try:
        content = json.loads(store.get(key))
    except FileNotFoundError, ValueError:
        return {}
    return content if isinstance(content, dict) else {}
