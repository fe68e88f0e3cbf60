"""Checksums for each block of a large file, so that a query can check just the parts that it reads.

A log's file has one checksum, of its whole content. The first time that this machine has such a file whole and finds
it sound, it notes the checksums of its blocks in its cache. They are filed under the whole file's checksum, so they
never go out of date, and losing them costs only time.

Parquet allows a checksum for each page, but DuckDB does not verify those. It would return a flipped bit as a value.
"""

import math
import zlib
from collections.abc import Buffer
from contextlib import suppress
from pathlib import Path

from factory.cache import cached, writable_folder
from factory.errors import Damaged
from factory.store.storage.base import Store, StoredFile
from factory.store.storage.local import write_atomically

_BLOCK_BYTES = 2**16
_CRC_BYTES = 4


def remember_checksums(path: Path, file_checksum: str) -> None:
    """Caches the checksums of a file's blocks. `path` is a local copy that is known to have `file_checksum`."""
    size = path.stat().st_size
    if recall_checksums(file_checksum, size) is not None:
        return
    checksums = bytearray()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksums += _crc(block)
    checksums += _crc(checksums)  # the cache can be damaged too
    with suppress(OSError):  # without a cache, the file is checked whole the next time too
        write_atomically(writable_folder() / _cache_name(file_checksum, size), bytes(checksums))


def recall_checksums(file_checksum: str, size: int) -> bytes | None:
    """Returns the checksums of a file's blocks, one after another, or None if the cache lacks a sound copy of them."""
    try:
        data = cached(_cache_name(file_checksum, size)).read_bytes()
    except OSError:
        return None
    checksums = data[:-_CRC_BYTES]
    if checksums and _crc(checksums) == data[-_CRC_BYTES:]:
        return checksums
    return None


def read_checked(store: Store, entry: StoredFile, checksums: bytes, start: int, stop: int) -> bytes:
    """Returns `data[start:stop]` of a file. Every block that this touches is read whole and held to its checksum."""
    numbers = range(start // _BLOCK_BYTES, math.ceil(stop / _BLOCK_BYTES))
    read_start = numbers.start * _BLOCK_BYTES
    read_stop = min(entry.size, numbers.stop * _BLOCK_BYTES)
    data = memoryview(store.get_range(entry.key, read_start, read_stop))
    for number in numbers:
        position = number * _BLOCK_BYTES - read_start
        block = data[position : position + _BLOCK_BYTES]
        if _crc(block) != checksums[number * _CRC_BYTES : (number + 1) * _CRC_BYTES]:
            raise Damaged(entry.key)
    return bytes(data[start - read_start : stop - read_start])


def _crc(data: Buffer) -> bytes:
    return zlib.crc32(data).to_bytes(_CRC_BYTES)


def _cache_name(file_checksum: str, size: int) -> str:
    # With the size in the name, a file that was cut short is not found here, and is therefore checked whole.
    return f"blocks/{file_checksum}-{size}"
