"""Looks after the output during a run: it writes the failures, merges the journal and publishes the catalog."""

import threading
import time
from contextlib import suppress

from factory.errors import BadInput, Damaged, FileLocked, StoreUnavailable
from factory.store.records import log_files, logs, publishing
from factory.store.schema import FAILURES, JOURNAL
from factory.store.sql.database import Row
from factory.store.storage.base import Store

_ROUND_SECONDS = 5
_MOST_JOURNAL_FILES = 100  # More than these are merged, as each slows down whoever reads the output.
_SHORTEST_PAUSE_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 3600
_SHARE_SPENT_PUBLISHING = 0.05  # of the run's time, at most


def publication_pause(run_seconds: float, publication_seconds: float) -> float:
    """Returns the seconds until the next publication, given the run's age and how long the last publication took.

    A versioned bucket keeps every catalog, so a long run publishes ever less often.
    """
    by_age = min(run_seconds / 2, _LONGEST_PAUSE_SECONDS)
    by_cost = publication_seconds / _SHARE_SPENT_PUBLISHING
    return max(_SHORTEST_PAUSE_SECONDS, by_age, by_cost)


class Upkeep:
    """Works in a thread of its own for as long as the `with` block lasts, so that the scheduler never waits for it."""

    def __init__(self, store: Store, unwritten_failures: list[Row]) -> None:
        """The scheduler keeps appending to `unwritten_failures`, and rows are removed from it once they are stored."""
        self._store = store
        self._unwritten_failures = unwritten_failures
        self._failures_lock = threading.Lock()
        self._has_ended = threading.Event()
        self._thread = threading.Thread(target=self._work_in_rounds, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        with suppress(StoreUnavailable):
            self._write_failures()
        self._thread.join()

    def _work_in_rounds(self) -> None:
        began = time.monotonic()
        next_publication = began + _SHORTEST_PAUSE_SECONDS
        while not self._has_ended.wait(_ROUND_SECONDS):
            # The workers or the run's last publication will meet the same fault, and report it.
            with suppress(OSError, BadInput, Damaged):
                self._write_failures()
                if time.monotonic() > next_publication:
                    publication_seconds = self._publish()
                    now = time.monotonic()
                    next_publication = now + publication_pause(now - began, publication_seconds)
                else:
                    self._merge_long_journal()

    def _write_failures(self) -> None:
        with self._failures_lock:
            rows = self._unwritten_failures.copy()
            log_files.append(self._store, FAILURES, rows)
            del self._unwritten_failures[: len(rows)]

    def _publish(self) -> float:
        """Returns the seconds that it took."""
        began = time.monotonic()
        with suppress(FileLocked):  # Someone has the catalog open, and may have closed it by the next time.
            publishing.publish(self._store, seconds=0)
        return time.monotonic() - began

    def _merge_long_journal(self) -> None:
        if len(list(self._store.entries(JOURNAL.folder))) > _MOST_JOURNAL_FILES:
            logs.merge(self._store, JOURNAL)
