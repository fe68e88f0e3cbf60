"""The file `catalog.parquet`. Its metadata names the logs that it was written from, and holds its own checksum."""

import hashlib
import mmap
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from factory.store import files
from factory.store.base import Store, StoredFile
from factory.store.database import Database
from factory.store.schema import CATALOG, FORMAT

_CHECKSUM = b"stimulus_factory_sha256"
_BLANK = b"0" * 64  # what stands in the checksum's place while it is computed
_TAIL = 2**16


class Published(NamedTuple):
    entry: StoredFile
    footer: bytes

    @property
    def format(self) -> int | None:
        # In Thrift's compact form, a string follows its field's tag and its length.
        found = re.search(rb"stimulus_factory_format\x18.(\d+)", self.footer, re.DOTALL)
        return int(found[1]) if found else None

    def is_from(self, entries: Sequence[StoredFile]) -> bool:
        return _digest(entries).encode() in self.footer


def _digest(entries: Sequence[StoredFile]) -> str:
    return hashlib.sha256(" ".join(map(files.own_key, entries)).encode()).hexdigest()


def find(store: Store) -> Published | None:
    """Only the end of the file is read. Another file may take its place meanwhile, and then no digest fits."""
    try:
        entry = store.entry(CATALOG)
        tail = store.get_range(CATALOG, max(0, entry.size - _TAIL), entry.size) if entry.size else b""
        length = int.from_bytes(tail[-8:-4], "little") + 8
        if tail.endswith(b"PAR1") and len(tail) < length <= entry.size:  # many columns make a long footer
            tail = store.get_range(CATALOG, entry.size - length, entry.size)
    except FileNotFoundError:
        return None
    return Published(entry, tail[-length:])


def is_unchanged(store: Store, published: Published) -> bool:
    try:
        return store.entry(CATALOG).stamp == published.entry.stamp
    except FileNotFoundError:
        return False


def write(database: Database, query: str, entries: Sequence[StoredFile]) -> None:
    metadata = {"stimulus_factory_format": FORMAT, "stimulus_factory_logs": _digest(entries)}
    path = database.export(query, metadata | {_CHECKSUM.decode(): _BLANK.decode()})
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        place = _checksum_place(data)
        data[place] = _checksum(data, place)
    database.store.put_file(CATALOG, path)


def _checksum_place(data: mmap.mmap) -> slice:
    start = data.rfind(_CHECKSUM) + len(_CHECKSUM) + 2
    return slice(start, start + len(_BLANK))


def _checksum(data: mmap.mmap, place: slice) -> bytes:
    with memoryview(data) as view:
        digest = hashlib.sha256(view[: place.start])
        digest.update(_BLANK)
        digest.update(view[place.stop :])
    return digest.hexdigest().encode()


def fetch_if_whole(database: Database, published: Published) -> Path | None:
    """A scratch copy. Format 1 has no checksum, so it counts as whole if it can be read."""
    path = database.fetch(published.entry)
    if path.stat().st_size < len(b"PAR1"):
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if published.format == 1 and _CHECKSUM not in published.footer:
            return path if data[:4] == b"PAR1" and database.can_read(path) else None
        place = _checksum_place(data)
        return path if data[place] == _checksum(data, place) else None
