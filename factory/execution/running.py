"""`factory run`: plans a study, makes what is missing, and publishes the catalog however the run ends."""

import math
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from factory.errors import BadInput, Damaged, StoreUnavailable, Terminated, WorkerLost
from factory.execution.placement import open_pool
from factory.execution.plan.jobs import Jobs
from factory.execution.plan.planning import Plan, plan
from factory.execution.ray import session as ray_session
from factory.execution.schedule.ledger import Ledger
from factory.execution.schedule.scheduler import Scheduler
from factory.execution.summary import RunProgress, Summary, describe_progress
from factory.execution.upkeep import Upkeep
from factory.inputs.study.sources import OnCheck
from factory.machine import ending_signals
from factory.notebook import notebook_progress
from factory.store.activity import STALE_SECONDS, ActivityFile
from factory.store.records import log_files, publishing
from factory.store.schema import INPUTS
from factory.store.storage.base import Store

OnProgress = Callable[[RunProgress], None]


def run(
    manifest: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    address: str | None = None,
    workers: int | None = None,
    on_progress: OnProgress | None = None,
    remake: bool = False,
    on_check: OnCheck = lambda done, total: None,
    on_remark: Callable[[str], None] = warnings.warn,
) -> Summary:
    """Makes whatever the manifest asks for and its output lacks.

    `address` is that of a Ray cluster to join. `remake` makes anew the variants whose stimuli are of an earlier
    revision of their model. Without `on_progress`, a notebook shows a bar. An interrupt is raised again after the
    catalog has been published.
    """
    if workers is not None and workers < 1:
        raise BadInput(f"workers must be at least 1, not {workers}")
    started = time.monotonic()
    address = address or ray_session.address_of_job()
    with _ending_signals_as_interrupts(), _callback_or_notebook_bar(on_progress) as on_progress:
        planned = plan(manifest, output, remake, bool(address), on_check, on_remark)
        if reasons := planned.reasons_to_remake():
            raise BadInput(*reasons)
        summary = _initial_summary(planned)
        _set_store_patience(planned)
        _write_log_edits(planned)
        with _publishing_afterwards(planned.study.store, summary):
            if planned.left:
                _make_missing(Ledger(Jobs(planned), summary), address, workers, on_progress)
    summary.seconds = time.monotonic() - started
    return summary


@contextmanager
def _ending_signals_as_interrupts() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP end a run as Ctrl-C does. Python lets only the main thread handle signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier_handlers = {number: signal.signal(number, _raise_terminated) for number in ending_signals()}
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _raise_terminated(*_: object) -> None:
    # A second signal must not cut short the publication that follows the first.
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise Terminated


@contextmanager
def _callback_or_notebook_bar(on_progress: OnProgress | None) -> Iterator[OnProgress]:
    if on_progress:
        yield on_progress
        return
    with notebook_progress() as show:
        yield lambda progress: show(progress.share, describe_progress(progress._asdict()))


def _initial_summary(planned: Plan) -> Summary:
    summary = Summary(planned.study.store.location, planned.total, already_done=planned.total - planned.left)
    summary.remarks += planned.study.manifest.hints
    doubtful = planned.doubtful()
    if doubtful and planned.left:
        summary.remarks.append(f"{len(doubtful):,} of the cut-outs are doubtful; `plan` and `report` say why")
    return summary


def _set_store_patience(planned: Plan) -> None:
    """An outage is waited out both where the output is and where the sources are."""
    study = planned.study
    for store in {study.store, *(source.file.store for source in study.sources)}:
        store.patience = study.manifest.resources.store_patience


def _write_log_edits(planned: Plan) -> None:
    store = planned.study.store
    # Opening converts an output of an earlier format, which is left as it is if there is nothing to add.
    if planned.left or any(rows for _, rows in planned.log_edits):
        publishing.open_for_writing(store)
    log_files.append(store, INPUTS, planned.study.new_records)
    for log, rows in planned.log_edits:
        log_files.append(store, log, rows)


@contextmanager
def _publishing_afterwards(store: Store, summary: Summary) -> Iterator[None]:
    """Publishes the catalog however the block ends. Losing the store or all workers stops the run without raising."""
    try:
        yield
    except (StoreUnavailable, WorkerLost) as error:
        summary.stopped = str(error)
        store.patience = 0
    except BaseException:
        store.patience = 0
        with suppress(OSError, BadInput, Damaged):  # The first fault is the one to report.
            publishing.publish(store, seconds=5)
        raise
    try:
        publishing.publish(store)
    except StoreUnavailable as error:
        if not summary.stopped:
            summary.stopped = f"the catalog is not yet published: {error}"


def _make_missing(ledger: Ledger, address: str | None, workers: int | None, on_progress: OnProgress) -> None:
    store = ledger.jobs.study.store
    resources = ledger.jobs.study.manifest.resources
    if workers:
        resources = replace(resources, workers=workers)
    latest = ledger.progress()

    def report(progress: RunProgress) -> None:
        nonlocal latest
        latest = progress
        on_progress(progress)

    # `factory status` reads the latest progress from the activity file.
    with ActivityFile(store, "run", lambda: latest._asdict()) as activity:
        # Pruning deletes images that have no row, as those of a batch have none until it is committed.
        while pruning := activity.others("prune"):
            report(ledger.progress()._replace(waiting_for=_describe_pruning(pruning)))
            time.sleep(1)
        with Upkeep(store, ledger.unwritten_failures), open_pool(resources, address, ledger.jobs, activity.key) as pool:
            try:
                Scheduler(ledger, pool, report).run()
            except BaseException:
                store.patience = 0  # The upkeep and the activity file must not wait out an outage as they end.
                raise


def _describe_pruning(ages: dict[str, float]) -> str:
    """`ages` has the seconds since each pruning command last renewed its activity file, by that file's key."""
    youngest = min(ages, key=lambda key: ages[key])
    minutes = math.ceil((STALE_SECONDS - ages[youngest]) / 60)
    way_out = f"if it was killed, wait {minutes} min, or delete {youngest} in the output"
    return f"`verify --prune` or `remove` to end ({way_out})"
