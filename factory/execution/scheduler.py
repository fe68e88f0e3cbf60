"""Keeps a pool's workers busy, and replaces those that die or hang."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from factory.errors import BadInput, NodeUnusable, WorkerLost
from factory.execution.backlog import Backlog
from factory.execution.ledger import Ledger
from factory.execution.lru import LruCache
from factory.execution.messages import LARGEST_BATCH, Batch, Heartbeat, Member, Outcome
from factory.execution.pool import Pool, WorkerHandle
from factory.execution.summary import RunProgress
from factory.inputs.model_files import converted_file

ATTEMPTS = 3  # for a stimulus whose worker dies while making it alone
_FAILED_STARTS = 10  # in a row
_TICK_SECONDS = 0.5
_BACKUP_AFTER_SECONDS = 30


@dataclass(eq=False)
class _WorkerState:
    """The scheduler's view of one worker."""

    handle: WorkerHandle
    future: Future[Any] | None  # of its start, or of its batch
    started: bool = False
    jobs: list[int] = field(default_factory=list)
    paces: dict[str, float] = field(default_factory=dict)  # by variant
    heartbeat: Heartbeat = Heartbeat()
    sent_at: float = 0
    moved_at: float = 0
    backed_up: bool = False


class Scheduler:
    def __init__(self, ledger: Ledger, pool: Pool, on_tick: Callable[[RunProgress], None]) -> None:
        self._ledger, self._pool, self._on_tick = ledger, pool, on_tick
        self._jobs = ledger.jobs
        self._resources = self._jobs.study.manifest.resources
        self._backlog = Backlog(self._jobs.plan)
        self._workers: list[_WorkerState] = []
        self._sources: LruCache[Any] = LruCache(64)
        self._weights: LruCache[Any] = LruCache(4)
        self._failed_starts = 0

    def run(self) -> None:
        ticked = 0.0
        try:
            while self._backlog.waiting or any(self._open_jobs(worker) for worker in self._workers):
                if time.monotonic() - ticked > _TICK_SECONDS * max(1, len(self._workers) / 25):
                    ticked = time.monotonic()
                    self._watch()
                    self._resize()
                    self._report()
                for worker in [worker for worker in self._workers if worker.future is None]:
                    self._employ(worker)
                futures = {worker.future: worker for worker in self._workers if worker.future}
                for future in wait(futures, _TICK_SECONDS, FIRST_COMPLETED).done:
                    self._receive(futures[future], future)
            self._report()
        finally:
            for worker in self._workers:
                worker.handle.stop()
        self._explain_abandoned()

    def _open_jobs(self, worker: _WorkerState) -> list[int]:
        return [job for job in worker.jobs if not self._ledger.settled[job]]

    def _resize(self) -> None:
        device, wanted = self._pool.capacity()
        for worker in [worker for worker in self._workers if not worker.jobs]:
            if worker.handle.device != device or not (self._backlog.waiting or worker.started):
                self._dismiss(worker)
        fitting = [worker for worker in self._workers if worker.handle.device == device]
        unemployed = sum(not worker.jobs for worker in fitting)
        for _ in range(min(wanted - len(fitting), self._backlog.waiting - unemployed)):
            handle = self._pool.spawn()
            self._workers.append(_WorkerState(handle, handle.ready))

    def _dismiss(self, worker: _WorkerState, suspects: list[int] | None = None) -> None:
        self._workers.remove(worker)
        worker.handle.stop()
        self._backlog.release(worker, suspects or [])

    def _pace(self, worker: _WorkerState, job: int) -> float:
        """Seconds for this worker to make a stimulus like this one."""
        return self._jobs.cost(job) * worker.paces.get(self._jobs.variant(job).name, worker.handle.device.first_pace)

    def _employ(self, worker: _WorkerState) -> None:
        if worker.handle.device != self._pool.capacity()[0]:
            return self._dismiss(worker)
        job = self._backlog.next_job(worker)
        if job is None:
            return self._back_up(worker)
        # Batches shrink towards the end, so that the workers finish together.
        fair_share = math.ceil(self._backlog.waiting / len(self._workers))
        in_time = max(1, int(worker.handle.device.batch_seconds / self._pace(worker, job)))
        largest = max(self._resources.batch_size or 0, LARGEST_BATCH)
        return self._send(worker, self._backlog.take(worker, min(fair_share, in_time, largest)))

    def _back_up(self, worker: _WorkerState) -> None:
        """Nothing waits: repeat a batch that a much slower worker holds, or else let this worker go.

        One idle worker stays while others work, as one of them may yet die or fall behind.
        """
        for other in self._workers:
            elapsed, share, jobs = time.monotonic() - other.sent_at, other.heartbeat.share, self._open_jobs(other)
            if jobs and not other.backed_up and share > 0 and elapsed > _BACKUP_AFTER_SECONDS:  # noqa: SIM102
                if elapsed * (1 - share) / share > 2 * len(jobs) * self._pace(worker, jobs[0]) + _BACKUP_AFTER_SECONDS:
                    self._send(worker, jobs)
                    worker.backed_up = other.backed_up = True
                    return
        if any(other is not worker and other.future is None for other in self._workers):
            self._dismiss(worker)

    def _send(self, worker: _WorkerState, jobs: list[int]) -> None:
        supplies, members = {}, []
        for job in jobs:
            source = self._jobs.source(job)
            try:
                supplies[source.sha256] = self._sources.get(source.sha256, lambda s=source: self._pool.share(s.read()))  # type: ignore[misc]
                members.append(Member(job, self._jobs.row(job)))
            except BadInput as error:
                self._settle(job, f"the source {error}")
        if not members:
            return
        variant = self._jobs.variant(jobs[0])
        if files := variant.files:
            supplies[files.converted_name] = self._weights.get(
                files, lambda: self._pool.share(converted_file(files).read_bytes())
            )
        batch = Batch(variant.setting, self._jobs.frame(jobs[0]), files.converted_name, members)
        worker.future, worker.jobs = worker.handle.make(batch, supplies), [member.job for member in members]
        worker.heartbeat, worker.backed_up = Heartbeat(), False
        worker.sent_at = worker.moved_at = time.monotonic()
        self._ledger.started = self._ledger.started or worker.sent_at

    def _receive(self, worker: _WorkerState, future: Future[Any]) -> None:
        try:
            result = future.result()
        except NodeUnusable as unusable:
            if (remark := f"left out {unusable}") not in self._ledger.summary.remarks:
                self._ledger.summary.remarks.append(remark)
            self._pool.leave_out(unusable)
            return self._dismiss(worker)
        except WorkerLost as error:
            return self._lose(worker, f"its worker died ({error})")
        if isinstance(result, Outcome):
            for job in worker.jobs:
                self._settle(job, result.failed.get(job))
            if result.made:
                cost = len(worker.jobs) * self._jobs.cost(worker.jobs[0])
                worker.paces[self._jobs.variant(worker.jobs[0]).name] = result.seconds / cost
        worker.future, worker.started, worker.jobs, self._failed_starts = None, True, [], 0
        return None

    def _settle(self, job: int, error: str | None) -> None:
        if not self._ledger.settled[job]:
            self._ledger.settle(job, error)
            self._backlog.note(job, error)

    def _lose(self, worker: _WorkerState, cause: str) -> None:
        if not worker.started:
            self._failed_starts += 1
            if self._failed_starts >= _FAILED_STARTS + len(self._workers):
                raise WorkerLost(f"no worker will start: {cause}")
        elsewhere = {job for other in self._workers if other is not worker for job in other.jobs}
        suspects = [job for job in self._open_jobs(worker) if job not in elsewhere]
        if len(worker.jobs) == 1 and suspects:
            self._ledger.attempts[suspects[0]] += 1
            if self._ledger.attempts[suspects[0]] >= ATTEMPTS:
                self._settle(suspects.pop(), cause)
        self._dismiss(worker, suspects)

    def _watch(self) -> None:
        for worker in [worker for worker in self._workers if worker.jobs]:
            heartbeat, before = worker.handle.heartbeat(), worker.heartbeat
            worker.heartbeat, worker.moved_at = (
                heartbeat,
                time.monotonic() if heartbeat.beats != before.beats else worker.moved_at,
            )
            patience = self._resources.worker_patience + heartbeat.storing * self._resources.store_patience
            if worker.handle.can_be_killed and time.monotonic() - worker.moved_at > patience:
                self._lose(worker, f"its worker made no progress for {patience:g} s; see resources: worker_patience")

    def _report(self) -> None:
        busy = [worker for worker in self._workers if worker.jobs]
        under_way = sum(worker.heartbeat.share * len(worker.jobs) * self._jobs.cost(worker.jobs[0]) for worker in busy)
        progress = self._ledger.progress(under_way, sum(worker.started for worker in self._workers))
        self._on_tick(progress if progress.workers else progress._replace(waiting_for=self._pool.shortage()))

    def _explain_abandoned(self) -> None:
        if not self._ledger.settled.all():
            (variant, _), error = self._backlog.abandoned.popitem()
            name = self._jobs.study.variants[variant].name
            self._ledger.summary.stopped = f"gave up where everything was failing, as in {name}: {error}"
