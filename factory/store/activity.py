"""Files that announce work under way in an output: for `status`, and to keep pruning and running apart."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from factory.errors import BadInput
from factory.store import processes
from factory.store.base import Store

_RENEW_SECONDS = 10
SILENT_SECONDS = 60  # after which `status` takes a run for dead
STALE_SECONDS = 900  # after which none of its workers can still be writing
_PROGRESS = {"host", "to_make", "made", "failed", "workers", "per_minute", "seconds_left"}


class ActivityFile:
    """Stays fresh for as long as the `with` block lasts. A killed process leaves it to go stale."""

    def __init__(self, store: Store, kind: str, details: Callable[[], dict[str, Any]] = dict) -> None:
        self.store, self.key, self._details = store, f"active/{kind}-{uuid.uuid4().hex}.json", details
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_fresh, daemon=True)

    def _write(self) -> None:
        self.store.put(self.key, json.dumps({"host": socket.gethostname(), **self._details()}).encode())

    def _keep_fresh(self) -> None:
        while not self._ended.wait(_RENEW_SECONDS):
            with suppress(OSError, BadInput):  # the work itself will meet and report the same fault
                self._write()

    def __enter__(self) -> Self:
        self._write()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join(2)
        with suppress(OSError, BadInput):
            self.store.delete(self.key)

    def others(self, kind: str) -> dict[str, float]:
        """The keys of the fresh files of a kind, with their ages by the store's clock. Stale ones are removed.

        Each side writes its own file before it looks for the other's, so both cannot miss.
        """
        now, fresh = self.store.entry(self.key).modified, {}
        for entry in list(self.store.entries("active")):
            if now - entry.modified > STALE_SECONDS or _pruner_has_ended(self.store, entry.key):
                self.store.delete(entry.key)
            elif entry.key.startswith(f"active/{kind}-") and entry.key != self.key:
                fresh[entry.key] = max(0, now - entry.modified)
        return fresh


def pruning(store: Store) -> ActivityFile:
    """Announces that images are being deleted, which a run must wait for."""
    return ActivityFile(store, "prune", processes.this_process)


def _pruner_has_ended(store: Store, key: str) -> bool:
    """A run's workers may outlive it, but nothing outlives a process that prunes, so nobody need wait for it."""
    if key.startswith("active/prune-"):
        with suppress(FileNotFoundError, ValueError):
            return processes.has_ended(json.loads(store.get(key)))
    return False


def running(store: Store) -> list[dict[str, Any]]:
    """A file that cannot be read is passed over. If its run is alive, it is written again in a moment."""
    found = []
    for entry in store.entries("active"):
        if entry.key.startswith("active/run-") and time.time() - entry.modified < SILENT_SECONDS:
            with suppress(FileNotFoundError, ValueError):
                found.append(json.loads(store.get(entry.key)))
    return [one for one in found if isinstance(one, dict) and one.keys() >= _PROGRESS]
