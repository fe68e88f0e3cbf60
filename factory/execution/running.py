"""A whole run: plan, make what is missing, and publish however it ends."""

import math
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from factory.errors import BadInput, Damaged, FileLocked, StoreUnavailable, Terminated, WorkerLost
from factory.execution.placement import open_pool
from factory.execution.plan.jobs import Jobs
from factory.execution.plan.planning import Plan, plan
from factory.execution.ray import session as ray_session
from factory.execution.schedule.ledger import Ledger
from factory.execution.schedule.scheduler import Scheduler
from factory.execution.summary import RunProgress, Summary, describe_progress
from factory.inputs.study.sources import OnCheck
from factory.machine import ending_signals
from factory.notebook import notebook_progress
from factory.store import catalog, files, logs
from factory.store.activity import STALE_SECONDS, ActivityFile
from factory.store.schema import FAILURES, INPUTS, JOURNAL

_MERGE_SECONDS = 5
_PUBLISH_SECONDS, _LONGEST_PUBLISH_SECONDS = 15, 3600
_UPKEEP_SHARE = 0.05  # of the driver's time


def run(
    manifest: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    address: str | None = None,
    workers: int | None = None,
    on_progress: Callable[[RunProgress], None] | None = None,
    remake: bool = False,
    on_check: OnCheck = lambda done, total: None,
    on_remark: Callable[[str], None] = warnings.warn,
) -> Summary:
    """Makes whatever the manifest asks for and its output lacks. An interrupt publishes, and is then raised again.

    `remake` makes anew the variants whose stimuli are of an earlier revision of their model. Without `on_progress`, a
    notebook shows a bar.
    """
    if workers is not None and workers < 1:
        raise BadInput(f"workers must be at least 1, not {workers}")
    started, address = time.monotonic(), address or ray_session.address_of_job()
    with _terminable(), nullcontext() if on_progress else notebook_progress() as show:

        def tick(progress: RunProgress) -> None:
            if show:
                show(progress.share, describe_progress(progress._asdict()))

        planned = plan(manifest, output, remake, bool(address), on_check, on_remark)
        if reasons := planned.needs_remake():
            raise BadInput(*reasons)
        store = planned.study.store
        summary = Summary(store.location, planned.total, planned.total - planned.left)
        summary.remarks += planned.study.manifest.hints
        if planned.left and (doubtful := planned.doubtful()):
            summary.remarks.append(f"{len(doubtful):,} of the cut-outs are doubtful; `plan` and `report` say why")
        for each in {store, *(source.file.store for source in planned.study.sources)}:
            each.patience = planned.study.manifest.resources.store_patience
        # With nothing to add, an output of an earlier format stays in it.
        if planned.left or any(rows for _, rows in planned.notes):
            catalog.open_for_writing(store)
        for log, rows in [(INPUTS, planned.study.new_records), *planned.notes]:
            files.append(store, log, rows)
        try:
            if planned.left:
                _make(planned, summary, address, workers, on_progress or tick)
        except (StoreUnavailable, WorkerLost) as error:
            summary.stopped, store.patience = str(error), 0
        except BaseException:
            store.patience = 0
            with suppress(OSError, BadInput, Damaged):  # the first fault is the one to report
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
    before = {number: signal.signal(number, _terminate) for number in ending_signals()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _make(
    planned: Plan,
    summary: Summary,
    address: str | None,
    workers: int | None,
    on_progress: Callable[[RunProgress], None],
) -> None:
    store, resources = planned.study.store, planned.study.manifest.resources
    resources = replace(resources, workers=workers or resources.workers)
    ledger = Ledger(Jobs(planned), summary)
    latest: dict[str, Any] = ledger.progress()._asdict()

    def tick(progress: RunProgress) -> None:
        latest.update(progress._asdict())
        on_progress(progress)

    with ActivityFile(store, "run", latest.copy) as activity:
        while pruning := activity.others("prune"):
            tick(ledger.progress()._replace(waiting_for=_describe_pruning(pruning)))
            time.sleep(1)
        with _Upkeep(ledger), open_pool(resources, address, ledger.jobs, activity.key) as pool:
            try:
                Scheduler(ledger, pool, tick).run()
            except BaseException:
                store.patience = 0
                raise


def _describe_pruning(ages: dict[str, float]) -> str:
    key = min(ages, key=ages.__getitem__)
    minutes = math.ceil((STALE_SECONDS - ages[key]) / 60)
    return f"`verify --prune` or `remove` to end (if it was killed, wait {minutes} min, or delete {key} in the output)"


def publication_pause(elapsed: float, cost: float) -> float:
    """Seconds until the next. A versioned bucket keeps every catalog, so a long run publishes ever less often."""
    return max(_PUBLISH_SECONDS, min(elapsed / 2, _LONGEST_PUBLISH_SECONDS), cost / _UPKEEP_SHARE)


class _Upkeep:
    """Beside the scheduler: records failures, merges the journal and publishes the catalog."""

    def __init__(self, ledger: Ledger) -> None:
        self._store, self._failures = ledger.jobs.study.store, ledger.unwritten_failures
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
            files.append(self._store, FAILURES, rows)
            del self._failures[: len(rows)]

    def _keep_up(self) -> None:
        began = time.monotonic()
        publish_at = began + _PUBLISH_SECONDS
        while not self._ended.wait(_MERGE_SECONDS):
            with suppress(OSError, BadInput, Damaged):  # the workers, or the last publication, will meet the same fault
                self._record_failures()
                if (started := time.monotonic()) > publish_at:
                    with suppress(FileLocked):  # someone is looking at the catalog; the next time may do
                        catalog.publish(self._store, seconds=0)
                    publish_at = (now := time.monotonic()) + publication_pause(now - began, now - started)
                elif sum(1 for _ in self._store.entries(JOURNAL.folder)) > 100:
                    logs.merge(self._store, JOURNAL)
