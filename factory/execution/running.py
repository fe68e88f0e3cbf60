"""A whole run: plan, make what is missing, and publish however it ends."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from factory.errors import BadInput, StoreUnavailable, Terminated, WorkerLost
from factory.execution.ledger import Ledger, Progress, Summary
from factory.execution.placement import open_pool
from factory.execution.planning import Plan, plan
from factory.execution.scheduler import Scheduler
from factory.store import catalog, logs
from factory.store.activity import Notice
from factory.store.schema import FAILURES, INPUTS, JOURNAL

_MERGE_SECONDS = 5
_PUBLISH_SECONDS = 15
_UPKEEP_SHARE = 0.05  # of the driver's time


def run(
    manifest: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    address: str | None = None,
    workers: int | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Summary:
    """Makes whatever the manifest asks for and its output lacks. An interrupt publishes, and is then raised again."""
    if workers is not None and workers < 1:
        raise BadInput(f"workers must be at least 1, not {workers}")
    started = time.monotonic()
    with _terminable():
        planned = plan(manifest, output)
        store = planned.study.store
        summary = Summary(store.location, planned.total, planned.total - planned.left)
        for each in {store, *(source.file.store for source in planned.study.sources)}:
            each.patience = planned.study.manifest.resources.store_patience
        catalog.initialize(store)
        for log, rows in [(INPUTS, planned.study.new_records), *planned.notes]:
            logs.append(store, log, rows)
        try:
            if planned.left:
                _make(planned, summary, address, workers, on_progress)
        except (StoreUnavailable, WorkerLost) as error:
            summary.stopped, store.patience = str(error), 0
        except BaseException:
            store.patience = 0
            with suppress(StoreUnavailable, BadInput):  # the first fault is the one to report
                catalog.publish(store, seconds=5)
            raise
        try:
            catalog.publish(store)
        except StoreUnavailable as error:
            summary.stopped = summary.stopped or f"the catalog is not yet published: {error}"
    summary.seconds = time.monotonic() - started
    return summary


def _terminate(*_: object) -> None:
    if not isinstance(sys.exception(), KeyboardInterrupt):  # a second signal must not cut the publication short
        raise Terminated


@contextmanager
def _terminable() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _make(
    planned: Plan, summary: Summary, address: str | None, workers: int | None, on_progress: Callable[[Progress], None]
) -> None:
    store, resources = planned.study.store, planned.study.manifest.resources
    resources = replace(resources, workers=workers or resources.workers)
    ledger = Ledger(planned, summary)
    latest: dict[str, Any] = ledger.progress(0, 0)._asdict()

    def tick(progress: Progress) -> None:
        latest.update(progress._asdict())
        on_progress(progress)

    with Notice(store, "run", latest.copy) as notice:
        while notice.others("prune"):
            time.sleep(1)
        with _Upkeep(ledger), open_pool(resources, address, ledger, notice.key) as pool:
            try:
                Scheduler(planned, ledger, pool, tick).run()
            except BaseException:
                store.patience = 0
                raise


class _Upkeep:
    """Beside the scheduler: records failures, merges the journal and publishes the catalog."""

    def __init__(self, ledger: Ledger) -> None:
        self._store, self._failures = ledger.study.store, ledger.unwritten_failures
        self._ended, self._writing = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._keep_up, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with suppress(StoreUnavailable):
            self._record_failures()
        self._thread.join()

    def _record_failures(self) -> None:
        with self._writing:
            rows = self._failures[:]
            logs.append(self._store, FAILURES, rows)
            del self._failures[: len(rows)]

    def _keep_up(self) -> None:
        publish_at = time.monotonic() + _PUBLISH_SECONDS
        while not self._ended.wait(_MERGE_SECONDS):
            with suppress(OSError, BadInput):  # the workers, or the last publication, will meet the same fault
                self._record_failures()
                if (started := time.monotonic()) > publish_at:
                    catalog.publish(self._store, seconds=0)
                    publish_at = time.monotonic() + max(_PUBLISH_SECONDS, (time.monotonic() - started) / _UPKEEP_SHARE)
                elif sum(1 for _ in self._store.entries(JOURNAL.folder)) > 100:
                    logs.merge(self._store, JOURNAL)
