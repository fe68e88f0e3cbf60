"""Stores a batch's images, and then the rows that make them count."""

import hashlib
import json
import platform
import socket
import time
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from factory.execution.worker.node_check import code_version
from factory.inputs.pictures.files import encode_png
from factory.inputs.pictures.pixels import Samples
from factory.store import originals
from factory.store.records import log_files
from factory.store.schema import JOURNAL, image_key
from factory.store.sql.database import Row
from factory.store.storage.base import Store, in_threads
from factory.synthesis.engine import Stimulus


class FinishedStimulus(NamedTuple):
    row: Row  # the catalog's columns, apart from the stimulus's measures and those that committing adds
    stimulus: Stimulus


class Committer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._original_keys: dict[str, str] = {}  # of the originals that are stored, by the digest of their pixels

    def commit(self, finished: list[FinishedStimulus], started: float, member_count: int) -> None:
        """Stores the images and then appends all rows at once, so that no row ever lacks its image.

        `started` is the `time.perf_counter()` at which the batch began. `member_count` includes those that failed.
        """
        original_keys = self._store_originals([stimulus.original for _, stimulus in finished])
        rows = list(in_threads(self._store_image, finished))

        # Each stimulus has its own time of synthesis. The rest of the batch's time is shared out evenly.
        synthesis_seconds = sum(row["synthesis_seconds"] for row in rows)
        other_seconds = max(0, time.perf_counter() - started - synthesis_seconds)
        provenance = {"host": socket.gethostname(), "versions": _versions(), "finished_at": datetime.now(UTC)}
        for row, original_key in zip(rows, original_keys, strict=True):
            row.update(provenance)
            row["original"] = original_key
            row["total_seconds"] = row["synthesis_seconds"] + other_seconds / member_count
        log_files.append(self._store, JOURNAL, rows)

    def _store_originals(self, images: list[Samples]) -> list[str]:
        """Returns each original's key in the store. All seeds of a source share one, which is encoded only once."""
        digests = [_pixels_digest(image) for image in images]
        by_digest = dict(zip(digests, images, strict=True))
        new_digests = [digest for digest in by_digest if digest not in self._original_keys]
        new_keys = in_threads(lambda digest: originals.keep(self._store, encode_png(by_digest[digest])), new_digests)
        self._original_keys.update(zip(new_digests, new_keys, strict=True))
        return [self._original_keys[digest] for digest in digests]

    def _store_image(self, finished: FinishedStimulus) -> Row:
        """Returns the stimulus's row, with its measures and with the key and hash of its image."""
        png = encode_png(finished.stimulus.pixels)
        sha256 = hashlib.sha256(png).hexdigest()
        key = image_key(finished.row["id"], sha256)
        self._store.put(key, png)
        return finished.row | finished.stimulus.measures | {"image": key, "image_sha256": sha256}


def _pixels_digest(image: Samples) -> str:
    return f"{image.shape} {hashlib.sha256(image.tobytes()).hexdigest()}"


@cache
def _versions() -> str:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "scikit-image")}
    return json.dumps({"stimulus-factory": code_version(), "python": platform.python_version(), **libraries})
