"""Writes, lists and checks the files of a log.

A file is named `KIND-RANDOM-CHECKSUM.parquet`. Its kind is `part` for rows that were appended, and `seg` for a segment,
in which no key repeats. The names of format 1 have no checksum.
"""

import hashlib
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from factory.store.schema import JOURNAL, SPARE, Log
from factory.store.sql import blocks
from factory.store.storage.base import Store, StoredFile

LARGE_BYTES = 2 * 2**20  # a journal file above this size is read only as far as a query needs it

_CHECKSUM_DIGITS = 32
_LOG_FILE = re.compile(r"/(part|seg)-[\w-]+\.parquet$")
_WITH_CHECKSUM = re.compile(r"-[0-9a-f]{16}-(?P<checksum>[0-9a-f]{32})\.parquet$")


def append(store: Store, log: Log, rows: Sequence[Mapping[str, object]]) -> None:
    """Commits rows to a log, all or none. A column that a row lacks is null, and a value with no column is ignored."""
    if not rows:
        return
    data = _as_parquet(log, rows)
    checksum = hashlib.sha256(data).hexdigest()[:_CHECKSUM_DIGITS]
    for key in _new_keys(log, "part", checksum):
        store.put(key, data)


def add_segment(store: Store, log: Log, path: Path) -> None:
    """Commits a local Parquet file in which no key repeats to a log."""
    checksum = compute_checksum(path)
    if log is JOURNAL and path.stat().st_size > LARGE_BYTES:
        blocks.remember_checksums(path, checksum)
    for key in _new_keys(log, "seg", checksum):
        store.put_file(key, path)


def _as_parquet(log: Log, rows: Sequence[Mapping[str, object]]) -> bytes:
    import pyarrow as pa  # it is slow to load, and commands that only read do not need it
    from pyarrow import parquet

    arrow_types = {
        "VARCHAR": pa.string(),
        "BOOLEAN": pa.bool_(),
        "INTEGER": pa.int32(),
        "BIGINT": pa.int64(),
        "DOUBLE": pa.float64(),
        "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
        "INTEGER[]": pa.list_(pa.int32()),
        "FLOAT[]": pa.list_(pa.float32()),
    }
    columns = {}
    for name, sql_type in log.columns.items():
        columns[name] = pa.array([row.get(name) for row in rows], arrow_types[sql_type])
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table(columns), sink, store_schema=False, write_statistics=False)
    return sink.getvalue().to_pybytes()


def _new_keys(log: Log, kind: str, checksum: str) -> list[str]:
    """Returns the key of a new file, and that of its spare if the log has spares."""
    # Without the random part, a merge could give its result the name of an input, and then delete it.
    key = f"{log.folder}/{kind}-{uuid.uuid4().hex[:16]}-{checksum}.parquet"
    return [key, SPARE + key] if log.has_spare else [key]


def list_folder(store: Store, folder: str) -> list[StoredFile]:
    """Lists the log files under a folder, so that together they hold every row that was committed before the call.

    One listing is not enough. It can miss both the inputs of a merge, which are deleted, and its result, which is a new
    segment. So the folder is listed until a listing shows no sign of a merge since the one before.
    """

    def list_once() -> dict[str, StoredFile]:
        return {entry.key: entry for entry in store.entries(folder) if _LOG_FILE.search(entry.key)}

    earlier = list_once()
    while True:
        latest = list_once()
        deleted = earlier.keys() - latest.keys()
        new_segments = [key for key in latest.keys() - earlier.keys() if is_segment(key)]
        if not deleted and not new_segments:
            return sorted(latest.values())
        earlier = latest


def is_segment(key: str) -> bool:
    return "/seg-" in key


def is_large(entry: StoredFile) -> bool:
    return entry.size > LARGE_BYTES


def first_copy_key(entry: StoredFile) -> str:
    """Returns the key of a file's first copy, whether the entry is that copy or its spare."""
    return entry.key.removeprefix(SPARE)


def checksum_in(key: str) -> str | None:
    """Returns the checksum that a file's name holds, or None for a file of format 1."""
    match = _WITH_CHECKSUM.search(key)
    return match["checksum"] if match else None


def is_of_format_1(entry: StoredFile) -> bool:
    return checksum_in(entry.key) is None


def fits_checksum(key: str, copy: Path) -> bool:
    """Whether a local copy has the checksum that the key holds. A file of format 1 has none, and always fits."""
    expected = checksum_in(key)
    return expected is None or compute_checksum(copy) == expected


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_CHECKSUM_DIGITS]
