"""Keeps a pool's workers busy, and replaces those that die or hang."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from factory.errors import BadInput, NodeUnusable, WorkerLost
from factory.execution.schedule.backlog import Backlog
from factory.execution.schedule.batching import Pace, Workload, batch_size
from factory.execution.schedule.ledger import Ledger, UnderWay
from factory.execution.schedule.pool import Pool
from factory.execution.schedule.supplies import Supplies
from factory.execution.schedule.worker_state import SentBatch, WorkerState
from factory.execution.summary import RunProgress
from factory.execution.worker.messages import LARGEST_BATCH, Batch, Member, Outcome, Prepared
from factory.synthesis.devices.kinds import CPU, GPU

ATTEMPTS = 3  # for a stimulus whose worker dies while making it alone
_FAILED_STARTS = 10  # in a row
_TICK_SECONDS = 0.5
_BACKUP_AFTER_SECONDS = 30
_START_SECONDS = 30  # for which work is held back for a worker that has a place to start


class Scheduler:
    def __init__(self, ledger: Ledger, pool: Pool, on_tick: Callable[[RunProgress], None]) -> None:
        self._ledger, self._jobs, self._pool, self._on_tick = ledger, ledger.jobs, pool, on_tick
        self._resources = self._jobs.study.manifest.resources
        self._largest = max(self._resources.batch_size or 0, LARGEST_BATCH)
        self._backlog, self._supplies = Backlog(self._jobs.plan), Supplies(self._jobs, pool.share)
        self._workers: list[WorkerState] = []
        self._sent = self._failed_starts = 0

    def run(self) -> None:
        ticked = -math.inf
        try:
            while self._backlog.waiting or any(self._open(worker.jobs) for worker in self._workers):
                if time.monotonic() - ticked > _TICK_SECONDS * max(1, len(self._workers) / 25):
                    ticked = time.monotonic()
                    self._watch()
                    self._resize()
                    self._report()
                for held in 0, 1:  # every worker gets a first batch before any gets a second
                    for worker in [one for one in self._workers if one.has_room and len(one.batches) == held]:
                        self._employ(worker)
                futures: dict[Future[Any], WorkerState] = {w.handle.ready: w for w in self._workers if not w.started}
                futures |= {batch.future: worker for worker in self._workers for batch in worker.batches}
                for future in wait(futures, _TICK_SECONDS, FIRST_COMPLETED).done:
                    if futures[future] in self._workers:  # both batches of a dead worker fail together
                        self._receive(futures[future], future)
            self._report()
        finally:
            for worker in self._workers:
                worker.handle.stop()
        self._explain_abandoned()

    def _open(self, jobs: list[int]) -> list[int]:
        return [job for job in jobs if not self._ledger.settled[job]]

    def _resize(self) -> None:
        device, room, wanted = self._pool.capacity()
        for worker in [worker for worker in self._workers if not worker.batches]:
            if worker.handle.device != device or not (self._backlog.waiting or worker.started):
                self._dismiss(worker)
        if device.batches_pay:  # no new node is asked for without a whole batch to give it
            wanted = min(wanted, room + math.ceil(self._backlog.waiting / self._largest))
        fitting = [worker for worker in self._workers if worker.handle.device == device]
        unemployed = sum(not worker.batches for worker in fitting)
        for _ in range(min(wanted - len(fitting), self._backlog.waiting - unemployed)):
            self._workers.append(WorkerState(self._pool.spawn(), time.monotonic()))

    def _dismiss(self, worker: WorkerState, suspects: Sequence[list[int]] = ()) -> None:
        self._workers.remove(worker)
        worker.handle.stop()
        self._backlog.release(worker, suspects)

    def _pace(self, worker: WorkerState, job: int) -> Pace:
        seconds, at_once = worker.paces.get(self._jobs.variant(job).name, Pace(worker.handle.device.first_pace))
        return Pace(seconds * self._jobs.cost(job), at_once)

    def _workload(self, worker: WorkerState, job: int) -> Workload:
        """Workers that wait for a node do not count, as they may never get one."""
        started = sum(one.started for one in self._workers)
        due = sum(not one.started and time.monotonic() - one.spawned_at < _START_SECONDS for one in self._workers)
        count = max(started, min(started + due, self._pool.capacity().room))
        variant = int(self._backlog.waiting_by_variant[self._jobs.place(job)[0]])
        held = [batch for one in self._workers for batch in one.batches]
        cost = self._jobs.total_cost - self._ledger.settled_cost - sum(batch.cost for batch in held)
        idle = count - sum(bool(one.batches) for one in self._workers)
        by_cost = max(variant, cost / self._jobs.cost(job))
        return Workload(self._backlog.waiting, variant, by_cost, self._sent, count, idle if worker.batches else 0)

    def _employ(self, worker: WorkerState) -> None:
        device, is_suspect = worker.handle.device, self._backlog.has_suspects
        is_wanted = device == self._pool.capacity().device
        job = self._backlog.next_job(worker) if is_wanted else None
        if job is not None and not (is_suspect and worker.batches):
            count = batch_size(device, self._pace(worker, job), self._workload(worker, job), self._largest)
            self._send(worker, self._backlog.take(worker, count), is_suspect)
            if device.batches_pay:  # the rest of its group would later make a batch of its own
                self._backlog.release(worker)
        elif not worker.batches and not (is_wanted and (self._back_up(worker) or self._is_last_idle(worker))):
            self._dismiss(worker)

    def _back_up(self, worker: WorkerState) -> bool:
        """Repeats a batch that a much slower worker holds, if there is one."""
        for other, batch in [(one, batch) for one in self._workers for batch in one.batches]:
            elapsed, share, jobs = time.monotonic() - batch.sent_at, other.share_done(batch), self._open(batch.jobs)
            if jobs and not batch.is_backed_up and share > 0 and elapsed > _BACKUP_AFTER_SECONDS:
                here = len(jobs) * self._pace(worker, jobs[0]).seconds_each
                if elapsed * (1 - share) / share > 2 * here + _BACKUP_AFTER_SECONDS:
                    self._send(worker, jobs, batch.is_suspect)
                    for twin in batch, *worker.batches:
                        twin.is_backed_up = True
                    return True
        return False

    def _is_last_idle(self, worker: WorkerState) -> bool:
        """One stays while others work, as one of them may yet die or fall behind."""
        return not any(other is not worker and other.started and not other.batches for other in self._workers)

    def _send(self, worker: WorkerState, jobs: list[int], is_suspect: bool) -> None:
        supplies, prepared, members = {}, {}, []
        for job in jobs:
            try:
                if frame := self._supplies.prepared(job):
                    prepared[self._jobs.source(job).sha256] = frame
                else:
                    supplies[self._jobs.source(job).sha256] = self._supplies.source(job)
                members.append(Member(job, self._jobs.row(job)))
            except BadInput as error:
                self._settle(job, f"the source {error}")
        if not members:
            return
        variant, size, now = self._jobs.variant(jobs[0]), self._jobs.frame(jobs[0]), time.monotonic()
        if variant.files:
            supplies[variant.files.converted_name] = self._supplies.files(variant.files)
        batch = Batch(variant.setting, size, variant.files.converted_name, members, prepared, self._supplies.has_room)
        worker.moved_at = worker.moved_at if worker.batches else now
        future, cost = worker.handle.make(batch, supplies), len(members) * self._jobs.cost(jobs[0])
        worker.batches.append(SentBatch([member.job for member in members], cost, future, now, is_suspect))
        self._sent += 1

    def _receive(self, worker: WorkerState, future: Future[Any]) -> None:
        try:
            future.result()
        except NodeUnusable as unusable:
            self._remark(f"left out {unusable}")
            self._pool.leave_out(unusable, worker.handle.device)
            if (worker.handle.device, self._pool.capacity().device) == (GPU, CPU):
                self._remark("no usable GPU was left, so the CPUs did the work")
            return self._dismiss(worker, self._held_only_by(worker))
        except WorkerLost as error:
            return self._lose(worker, f"its worker died ({error})")
        worker.started, self._failed_starts = True, 0
        for batch in [batch for batch in worker.batches if batch.future is future]:
            worker.batches.remove(batch)
            self._account(worker, batch, future.result())
        return None

    def _remark(self, remark: str) -> None:
        if remark not in self._ledger.summary.remarks:
            self._ledger.summary.remarks.append(remark)

    def _account(self, worker: WorkerState, batch: SentBatch, outcome: Outcome) -> None:
        for job in batch.jobs:
            self._settle(job, outcome.failed.get(job), outcome.prepared.get(self._jobs.source(job).sha256))
        if outcome.made:
            pace = Pace(outcome.seconds / batch.cost, outcome.at_once)
            worker.paces[self._jobs.variant(batch.jobs[0]).name] = pace

    def _settle(self, job: int, error: str | None, prepared: Prepared | None = None) -> None:
        if not self._ledger.settled[job]:
            self._ledger.settle(job, error)
            self._backlog.note(job, error)
            self._supplies.note_settled(job, prepared)

    def _held_only_by(self, worker: WorkerState) -> list[list[int]]:
        elsewhere = {job for other in self._workers if other is not worker for job in other.jobs}
        return [[job for job in self._open(batch.jobs) if job not in elsewhere] for batch in worker.batches]

    def _lose(self, worker: WorkerState, cause: str) -> None:
        if not worker.started:
            self._failed_starts += 1
            if self._failed_starts >= _FAILED_STARTS + len(self._workers):
                raise WorkerLost(f"no worker will start: {cause}")
        lost = self._held_only_by(worker)
        if len(worker.jobs) == 1 and lost[0]:
            self._ledger.attempts[lost[0][0]] += 1
            if self._ledger.attempts[lost[0][0]] >= ATTEMPTS:
                self._settle(lost[0].pop(), cause)
        # A stimulus that kills its worker must end up alone. On a GPU, making each alone would take far too long.
        if worker.handle.device.batches_pay:
            self._dismiss(worker, [half for jobs in lost for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :])])
        else:
            self._dismiss(worker, [[job] for jobs in lost for job in jobs])

    def _watch(self) -> None:
        for worker in [worker for worker in self._workers if worker.batches]:
            before, worker.heartbeat = worker.heartbeat, worker.handle.heartbeat()
            if worker.heartbeat.beats != before.beats:
                worker.moved_at = time.monotonic()
            patience = self._resources.worker_patience + worker.heartbeat.storing * self._resources.store_patience
            if worker.handle.can_be_killed and time.monotonic() - worker.moved_at > patience:
                self._lose(worker, f"its worker made no progress for {patience:g} s; see resources: worker_patience")

    def _report(self) -> None:
        # A job that is being repeated has two workers, and counts only for the one that is further on.
        shares: dict[int, float] = {}
        costs: dict[int, float] = {}
        for worker in self._workers:
            for batch in worker.batches:
                share = worker.share_done(batch)
                for job in self._open(batch.jobs):
                    shares[job] = max(shares.get(job, 0), share)
                    costs[job] = batch.cost / len(batch.jobs)
        under_way = UnderWay(
            stimuli=sum(shares.values()),
            cost=sum(shares[job] * costs[job] for job in shares),
            workers=sum(worker.started for worker in self._workers),
            compiling=any(worker.heartbeat.compiling for worker in self._workers if worker.batches),
        )
        progress = self._ledger.progress(under_way)
        self._on_tick(progress if progress.workers else progress._replace(waiting_for=self._pool.shortage()))

    def _explain_abandoned(self) -> None:
        if not self._ledger.settled.all():
            (variant, _), error = self._backlog.abandoned.popitem()
            name = self._jobs.study.variants[variant].name
            self._ledger.summary.stopped = f"gave up where everything was failing, as in {name}: {error}"
