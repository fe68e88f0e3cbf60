"""Checksums for each block of a large file, so that a query can check just the parts that it reads.

A log's file has one checksum, of its whole content. The first time that this machine has such a file whole and finds
it sound, it notes the checksums of its blocks in its cache. They are filed under the whole file's checksum, so they
never go out of date, and losing them costs only time.
"""

import zlib
from contextlib import suppress
from pathlib import Path

from factory.cache import cached, writable_folder
from factory.errors import Damaged
from factory.store.base import Store, StoredFile
from factory.store.local import write_atomically

_BLOCK_BYTES = 2**16
_SUM_BYTES = 4


def _crc(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_SUM_BYTES)


def _cache_name(checksum: str, size: int) -> str:
    """The size is part of it, so that a file that was cut short is checked whole."""
    return f"blocks/{checksum}-{size}"


def remember(path: Path, checksum: str) -> None:
    """`path` is a local copy that is known to have that checksum."""
    size = path.stat().st_size
    if recall(checksum, size) is not None:
        return
    sums = bytearray()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            sums += _crc(block)
    with suppress(OSError):  # the file is then checked whole the next time too
        write_atomically(writable_folder() / _cache_name(checksum, size), bytes(sums) + _crc(bytes(sums)))


def recall(checksum: str, size: int) -> bytes | None:
    """The blocks' checksums, one after another. None if they are unknown, or are themselves damaged."""
    try:
        data = cached(_cache_name(checksum, size)).read_bytes()
    except OSError:
        return None
    sums, own_sum = data[:-_SUM_BYTES], data[-_SUM_BYTES:]
    return sums if sums and _crc(sums) == own_sum else None


def read_checked(store: Store, entry: StoredFile, sums: bytes, start: int, stop: int) -> bytes:
    """That range of a file. Every block that it touches is read whole, and held to its checksum."""
    first_block = start // _BLOCK_BYTES
    offset = first_block * _BLOCK_BYTES
    end = min(entry.size, stop + -stop % _BLOCK_BYTES)
    data = memoryview(store.get_range(entry.key, offset, end))
    for number, position in enumerate(range(0, end - offset, _BLOCK_BYTES), first_block):
        expected = sums[number * _SUM_BYTES : (number + 1) * _SUM_BYTES]
        if _crc(data[position : position + _BLOCK_BYTES]) != expected:
            raise Damaged(entry.key)
    return bytes(data[start - offset : stop - offset])
