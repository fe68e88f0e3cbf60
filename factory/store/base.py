"""All that the catalog asks of storage: atomic whole-object writes, reads, listings and deletes. No locks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

Item, Result = TypeVar("Item"), TypeVar("Result")
THREADS = 8


class Entry(NamedTuple):
    key: str
    size: int
    modified: float  # by the store's clock
    stamp: str  # changes whenever the content does


class Store(ABC):
    """Keys have forward slashes. A missing one raises `FileNotFoundError`; an outage, `StoreUnavailable`."""

    location: str

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def open(self, key: str) -> BinaryIO:
        """For reading parts of a large object."""

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def put_file(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def as_file(self, key: str, scratch: Path) -> Path:
        """A file with the object's content that outlasts the object, made in the folder `scratch`."""

    @abstractmethod
    def entries(self, folder: str) -> Iterator[Entry]:
        """Everything under a folder, at any depth. It is no snapshot."""

    @abstractmethod
    def entry(self, key: str) -> Entry: ...

    @abstractmethod
    def delete(self, key: str) -> None:
        """A key that is already gone is no error."""


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int = THREADS) -> Iterator[Result]:
    """An ordered map that overlaps waiting, and holds only a few hundred items at a time."""
    remaining = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        while chunk := list(islice(remaining, 32 * threads)):
            yield from pool.map(work, chunk)
