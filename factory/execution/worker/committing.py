"""Stores a batch's images, and then the rows that make them count."""

import hashlib
import json
import platform
import socket
import time
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from factory.execution.worker.node_check import code_version
from factory.inputs.pictures.files import Samples, encode_png
from factory.store import files, originals
from factory.store.base import Store, in_threads
from factory.store.schema import JOURNAL, image_key
from factory.synthesis.engine import Stimulus

Made = tuple[dict[str, Any], Stimulus]  # with the columns that were known beforehand


@cache
def _versions() -> str:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "scikit-image")}
    return json.dumps({"stimulus-factory": code_version(), "python": platform.python_version(), **libraries})


class Committer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._originals: dict[tuple[tuple[int, ...], bytes], str] = {}  # the keys of those stored, by shape and hash

    def commit(self, made: list[Made], started: float, members: int) -> None:
        """The time since `started` is shared among the batch's `members`, including those that failed."""
        names = [(one.original.shape, hashlib.sha256(one.original.tobytes()).digest()) for _, one in made]
        new = {name: one.original for name, (_, one) in zip(names, made, strict=True) if name not in self._originals}
        self._originals.update(zip(new, in_threads(self._store_original, new.values()), strict=True))
        provenance: dict[str, Any] = {"host": socket.gethostname(), "versions": _versions()}
        stored = zip(in_threads(self._store_image, made), names, strict=True)
        rows: list[dict[str, Any]] = [row | provenance | {"original": self._originals[name]} for row, name in stored]
        # Members may have been synthesized apart, and at unequal cost. The rest of the time is shared out evenly.
        rest = max(0, time.perf_counter() - started - sum(row["synthesis_seconds"] for row in rows))
        finished = datetime.now(UTC)
        for row in rows:
            row |= {"total_seconds": row["synthesis_seconds"] + rest / members, "finished_at": finished}
        files.append(self._store, JOURNAL, rows)

    def _store_original(self, original: Samples) -> str:
        return originals.keep(self._store, encode_png(original))

    def _store_image(self, made: Made) -> dict[str, Any]:
        row, stimulus = made
        png = encode_png(stimulus.pixels)
        sha256 = hashlib.sha256(png).hexdigest()
        key = image_key(row["id"], sha256)
        self._store.put(key, png)
        return row | stimulus.measures | {"image": key, "image_sha256": sha256}
