"""All that the catalog asks of storage: atomic whole-object writes, reads, listings and deletes. No locks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

THREADS = 8
_CHUNK = 16 * 2**20


class StoredFile(NamedTuple):
    key: str
    size: int
    modified: float  # by the store's clock
    stamp: str  # changes when the file is written


class Store(ABC):
    """Keys have forward slashes. A missing one raises `FileNotFoundError`; an outage, `StoreUnavailable`."""

    location: str
    patience: float = 0  # seconds for which an outage is waited out
    stamps_show_edits = True  # even where a copying tool has kept the size and the modification time

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def get_range(self, key: str, start: int, stop: int) -> bytes: ...

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def put_file(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def entries(self, folder: str, depth: int | None = None) -> Iterator[StoredFile]:
        """Everything under a folder, down to `depth` subfolders. It is no snapshot."""

    @abstractmethod
    def entry(self, key: str) -> StoredFile: ...

    @abstractmethod
    def delete(self, key: str) -> None:
        """A key that is already gone is no error."""

    def exists(self, key: str) -> bool:
        try:
            self.entry(key)
        except FileNotFoundError:
            return False
        return True

    def download(self, entry: StoredFile, path: Path) -> None:
        def chunk(start: int) -> bytes:
            return self.get_range(entry.key, start, min(entry.size, start + _CHUNK))

        with path.open("wb") as file:
            if entry.size <= _CHUNK:
                file.write(self.get(entry.key))
            else:
                file.writelines(map(chunk, range(0, entry.size, _CHUNK)))


def in_threads[Item, Returned](
    work: Callable[[Item], Returned], items: Iterable[Item], threads: int = THREADS
) -> Iterator[Returned]:
    """An ordered map that overlaps waiting, and holds only a few hundred items at a time."""
    remaining = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        while chunk := list(islice(remaining, 32 * threads)):
            yield from pool.map(work, chunk)
