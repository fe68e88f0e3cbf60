"""A log's files: writing, listing and checking them. Each has its checksum in its name."""

import hashlib
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from factory.store import blocks
from factory.store.base import Store, StoredFile
from factory.store.database import SMALL
from factory.store.schema import JOURNAL, SPARE, Log

_CHECKSUM_DIGITS = 32


def _new_keys(log: Log, kind: str, sha256: str) -> list[str]:
    """The random part keeps a merge from giving its result the name of an input, which it then deletes."""
    key = f"{log.folder}/{kind}-{uuid.uuid4().hex[:16]}-{sha256[:_CHECKSUM_DIGITS]}.parquet"
    return [key, SPARE + key] if log.has_spare else [key]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum_of(key: str) -> str | None:
    """Files of format 1 have none."""
    found = re.search(r"-[0-9a-f]{16}-([0-9a-f]{32})\.parquet$", key)
    return found[1] if found else None


def fits_checksum(key: str, path: Path) -> bool:
    checksum = checksum_of(key)
    return checksum is None or _sha256(path).startswith(checksum)


def append(store: Store, log: Log, rows: Sequence[Mapping[str, object]]) -> None:
    """The rows are committed, all or none, when this returns. What a row leaves out is null."""
    if not rows:
        return
    import pyarrow as pa
    from pyarrow import parquet

    types = {
        "VARCHAR": pa.string(),
        "INTEGER": pa.int32(),
        "BIGINT": pa.int64(),
        "DOUBLE": pa.float64(),
        "BOOLEAN": pa.bool_(),
        "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
        "FLOAT[]": pa.list_(pa.float32()),
        "INTEGER[]": pa.list_(pa.int32()),
    }
    columns = {name: pa.array([row.get(name) for row in rows], types[kind]) for name, kind in log.columns.items()}
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table(columns), sink, store_schema=False, write_statistics=False)
    data = sink.getvalue().to_pybytes()
    for key in _new_keys(log, "part", hashlib.sha256(data).hexdigest()):
        store.put(key, data)


def add_segment(store: Store, log: Log, path: Path) -> None:
    """A segment is a file in which no key repeats."""
    sha256 = _sha256(path)
    if log is JOURNAL and path.stat().st_size > SMALL:
        blocks.remember(path, sha256[:_CHECKSUM_DIGITS])
    for key in _new_keys(log, "seg", sha256):
        store.put_file(key, path)


def is_segment(key: str) -> bool:
    return "/seg-" in key


def listed(store: Store, folder: str) -> list[StoredFile]:
    """A listing is no snapshot: it can miss both a merge's inputs and its result. The next then shows that result."""

    def listing() -> dict[str, StoredFile]:
        return {e.key: e for e in store.entries(folder) if re.search(r"/(part|seg)-[\w-]+\.parquet$", e.key)}

    latest = listing()
    while True:
        earlier, latest = latest, listing()
        if earlier.keys() <= latest.keys() and not any(map(is_segment, latest.keys() - earlier.keys())):
            return sorted(latest.values())


def own_key(entry: StoredFile) -> str:
    """The same for a file and its spare."""
    return entry.key.removeprefix(SPARE)
