"""Files in `active/` that announce work under way in an output.

`status` reads a run's progress from them, and they keep a run and the deleting of images from overlapping.
"""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, Self

from factory.errors import BadInput
from factory.store import processes
from factory.store.storage.base import Store, read_json_object

Kind = Literal["run", "prune"]

_FOLDER = "active"
_RENEW_SECONDS = 10
_SILENT_SECONDS = 60  # `status` takes a run for dead once its file is this old
STALE_SECONDS = 900  # once a run's file is this old, none of its workers can still be writing
_PROGRESS_FIELDS = {"host", "to_make", "made", "failed", "workers", "per_minute", "seconds_left"}


class ActivityFile:
    """A file that is written again every few seconds while the `with` block lasts, and is then deleted.

    `details` returns what the file is to say. If the process is killed, the file stays and goes stale.
    """

    def __init__(self, store: Store, kind: Kind, details: Callable[[], dict[str, Any]] = dict) -> None:
        self.store = store
        self.key = f"{_FOLDER}/{kind}-{uuid.uuid4().hex}.json"
        self._details = details
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_fresh, daemon=True)

    def __enter__(self) -> Self:
        self._write()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join(timeout=2)
        with suppress(OSError, BadInput):
            self.store.delete(self.key)

    def store_time(self) -> float:
        """Returns the time by the store's clock, to within a few seconds. This machine's clock may differ from it."""
        return self.store.entry(self.key).modified

    def others(self, kind: Kind) -> dict[str, float]:
        """Returns the age in seconds of each other fresh file of that kind, by its key. Stale files are deleted.

        Every process writes its own file before it calls this, so of two that start together, one sees the other.
        """
        now = self.store_time()
        ages = {}
        for entry in list(self.store.entries(_FOLDER)):
            age = now - entry.modified
            if age > STALE_SECONDS or _is_of_ended_pruning(self.store, entry.key):
                self.store.delete(entry.key)
            elif _is_of_kind(entry.key, kind) and entry.key != self.key:
                ages[entry.key] = max(0, age)
        return ages

    def _write(self) -> None:
        content = {"host": socket.gethostname(), **self._details()}
        self.store.put(self.key, json.dumps(content).encode())

    def _keep_fresh(self) -> None:
        while not self._ended.wait(_RENEW_SECONDS):
            with suppress(OSError, BadInput):  # the work itself will meet and report the same fault
                self._write()


def pruning(store: Store) -> ActivityFile:
    """Announces that images are being deleted, which a run must wait for."""
    return ActivityFile(store, "prune", processes.this_process)


def progress_of_runs(store: Store) -> list[dict[str, Any]]:
    """Returns the progress of each run that is under way, on any machine."""
    runs = []
    for entry in store.entries(_FOLDER):
        if _is_of_kind(entry.key, "run") and time.time() - entry.modified < _SILENT_SECONDS:
            progress = read_json_object(store, entry.key)
            if progress.keys() >= _PROGRESS_FIELDS:
                runs.append(progress)
    return runs


def _is_of_kind(key: str, kind: Kind) -> bool:
    return key.startswith(f"{_FOLDER}/{kind}-")


def _is_of_ended_pruning(store: Store, key: str) -> bool:
    # Pruning ends with its process. A run does not, as its workers may go on writing.
    return _is_of_kind(key, "prune") and processes.has_ended(read_json_object(store, key))
