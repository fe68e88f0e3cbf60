"""Keeps a pool's workers busy until every job is settled, and replaces the workers that die or hang.

The rules that it applies have files of their own: `batch_size.py` says how many jobs a worker gets, `backlog.py` which
ones, `watchdog.py` whether a worker is hung or only slow, and `failure_streaks.py` when to give up on a variant.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from factory.errors import NodeUnusable, WorkerLost
from factory.execution.schedule import watchdog
from factory.execution.schedule.backlog import Backlog
from factory.execution.schedule.batch_size import Pace, Workload, choose_batch_size
from factory.execution.schedule.failure_streaks import FailureStreaks
from factory.execution.schedule.ledger import Ledger, UnderWay
from factory.execution.schedule.pool import Pool
from factory.execution.schedule.supplies import Supplies
from factory.execution.schedule.worker_state import SentBatch, WorkerState
from factory.execution.summary import RunProgress
from factory.execution.worker.messages import LARGEST_BATCH, PreparedFrame
from factory.synthesis.settings.devices import CPU, GPU

ATTEMPTS = 3  # A stimulus fails once this many workers have died while they held nothing else.
_MOST_FAILED_STARTS = 10  # in a row, beyond one for each worker
_START_SECONDS = 30  # For this long, a worker that is starting counts when the work is shared out.

# At each tick the heartbeats are read, the pool is resized and the progress is reported. Each heartbeat is a remote
# call, so a pool of over 25 workers has longer ticks.
_TICK_SECONDS = 0.5
_WORKERS_PER_TICK = 25


class Scheduler:
    def __init__(self, ledger: Ledger, pool: Pool, on_progress: Callable[[RunProgress], None]) -> None:
        self._ledger = ledger
        self._pool = pool
        self._on_progress = on_progress
        self._jobs = ledger.jobs
        self._resources = self._jobs.study.manifest.resources
        self._largest_batch = max(self._resources.batch_size or 0, LARGEST_BATCH)
        self._streaks = FailureStreaks()
        self._backlog = Backlog(self._jobs, self._streaks.is_abandoned)
        self._supplies = Supplies(self._jobs, pool.share)
        self._workers: list[WorkerState] = []
        self._batches_sent = 0
        self._failed_starts = 0

    def run(self) -> None:
        last_tick = -math.inf
        try:
            while self._has_work_left():
                if time.monotonic() - last_tick > _TICK_SECONDS * max(1, len(self._workers) / _WORKERS_PER_TICK):
                    last_tick = time.monotonic()
                    self._kill_hung_workers()
                    self._resize_pool()
                    self._report_progress()
                self._assign_batches()
                self._receive_answers()
            self._report_progress()
        finally:
            for worker in self._workers:
                worker.handle.stop()
        self._explain_abandoned_jobs()

    def _has_work_left(self) -> bool:
        return self._backlog.waiting > 0 or any(self._ledger.unsettled(worker.jobs) for worker in self._workers)

    # Starting and stopping workers

    def _resize_pool(self) -> None:
        """Dismisses idle workers that are of no more use, and spawns new ones as long as there are jobs for them."""
        device, slots, wanted = self._pool.capacity()
        for worker in self._idle_workers():
            would_start_too_late = not worker.has_started and not self._backlog.waiting
            if worker.handle.device != device or would_start_too_late:
                self._dismiss(worker)

        if device.gains_from_batches:
            # An autoscaler is not asked for a GPU node unless there is a batch to give it.
            wanted = min(wanted, slots + math.ceil(self._backlog.waiting / self._largest_batch))
        present = sum(1 for worker in self._workers if worker.handle.device == device)
        jobs_without_worker = self._backlog.waiting - len(self._idle_workers())
        for _ in range(min(wanted - present, jobs_without_worker)):
            self._workers.append(WorkerState(self._pool.spawn(), spawned_at=time.monotonic()))

    def _idle_workers(self) -> list[WorkerState]:
        return [worker for worker in self._workers if worker.is_idle]

    def _dismiss(self, worker: WorkerState) -> None:
        self._workers.remove(worker)
        worker.handle.stop()
        self._backlog.release_queue(worker)

    # Handing out batches

    def _assign_batches(self) -> None:
        """Every worker gets a first batch before any gets a second."""
        for batches_per_worker in 0, 1:
            for worker in list(self._workers):
                if len(worker.batches) == batches_per_worker and worker.can_take_batch:
                    self._assign_batch(worker)

    def _assign_batch(self, worker: WorkerState) -> None:
        if worker.handle.device != self._pool.capacity().device:
            # The run has moved to the other kind of device, as it does when a cluster gains its first GPU.
            if worker.is_idle:
                self._dismiss(worker)
            return
        next_job = self._backlog.next_job(worker)
        if next_job is None:
            if worker.is_idle:
                self._help_out_or_dismiss(worker)
            return
        if self._backlog.has_suspects and not worker.is_idle:
            return  # Suspects go first, and only to a worker that holds nothing else.
        self._send_from_backlog(worker, next_job)

    def _send_from_backlog(self, worker: WorkerState, next_job: int) -> None:
        device = worker.handle.device
        is_suspect = self._backlog.has_suspects
        pace = self._pace(worker, next_job)
        size = choose_batch_size(device, pace, self._workload(worker, next_job), self._largest_batch)
        jobs = self._backlog.take(worker, size)
        if jobs:
            self._send(worker, jobs, is_suspect=is_suspect)
        if device.gains_from_batches:
            # If a GPU kept the rest of its group, that would end up as a small batch of its own.
            self._backlog.release_queue(worker)

    def _pace(self, worker: WorkerState, job: int) -> Pace:
        return worker.pace(self._jobs.variant(job).name, self._jobs.cost(job))

    def _workload(self, worker: WorkerState, next_job: int) -> Workload:
        cost_under_way = sum(batch.cost for other in self._workers for batch in other.batches)
        cost_waiting = self._jobs.total_cost - self._ledger.settled_cost - cost_under_way
        jobs_of_this_variant = self._backlog.waiting_of_same_variant(next_job)
        workers = self._count_dependable_workers()
        busy_workers = len(self._workers) - len(self._idle_workers())
        return Workload(
            jobs=self._backlog.waiting,
            jobs_of_this_variant=jobs_of_this_variant,
            equivalent_jobs=max(jobs_of_this_variant, cost_waiting / self._jobs.cost(next_job)),
            batches_sent=self._batches_sent,
            workers=workers,
            batches_reserved=0 if worker.is_idle else workers - busy_workers,
        )

    def _count_dependable_workers(self) -> int:
        """Counts those that have started or are about to. One that waits for a node may never get it."""
        now = time.monotonic()
        pending = [worker for worker in self._workers if not worker.has_started]
        started = len(self._workers) - len(pending)
        starting = sum(1 for worker in pending if now - worker.spawned_at < _START_SECONDS)
        free_slots = max(0, self._pool.capacity().slots - started)
        return started + min(starting, free_slots)

    def _help_out_or_dismiss(self, worker: WorkerState) -> None:
        """With the backlog empty, an idle worker repeats a slow worker's batch, if there is one.

        The last idle worker is kept in any case, because a busy one may yet die or fall behind.
        """
        slow_batch = self._find_slow_batch(worker)
        if slow_batch:
            self._send(worker, self._ledger.unsettled(slow_batch.jobs), is_suspect=slow_batch.is_suspect)
            for batch in slow_batch, *worker.batches:
                batch.is_repeated = True
        elif any(other is not worker and other.has_started for other in self._idle_workers()):
            self._dismiss(worker)

    def _find_slow_batch(self, idle_worker: WorkerState) -> SentBatch | None:
        for owner in self._workers:
            for batch in owner.batches:
                jobs = self._ledger.unsettled(batch.jobs)
                if not jobs or batch.is_repeated:
                    continue
                seconds_if_repeated = len(jobs) * self._pace(idle_worker, jobs[0]).seconds_each
                if watchdog.is_worth_repeating(batch, owner.share_done(batch), seconds_if_repeated, time.monotonic()):
                    return batch
        return None

    def _send(self, worker: WorkerState, jobs: list[int], *, is_suspect: bool) -> None:
        batch, files, unreadable = self._supplies.pack(jobs)
        for job, error in unreadable.items():
            self._settle(job, error)
        if not batch.members:
            return
        sent = SentBatch(
            jobs=[member.job for member in batch.members],
            cost=len(batch.members) * self._jobs.cost(jobs[0]),
            sent_at=time.monotonic(),
            future=worker.handle.make(batch, files),
            is_suspect=is_suspect,
        )
        worker.add_batch(sent)
        self._batches_sent += 1

    # Receiving answers

    def _receive_answers(self) -> None:
        """Waits up to one tick for any worker to start, to finish a batch or to die."""
        awaited: dict[Future[Any], WorkerState] = {}
        for worker in self._workers:
            if not worker.has_started:
                awaited[worker.handle.ready] = worker
            for batch in worker.batches:
                awaited[batch.future] = worker
        for future in wait(awaited, _TICK_SECONDS, FIRST_COMPLETED).done:
            worker = awaited[future]
            # Both batches of a dead worker fail together, and the first has already dismissed it.
            if worker in self._workers:
                self._receive(worker, future)

    def _receive(self, worker: WorkerState, future: Future[Any]) -> None:
        try:
            future.result()
        except NodeUnusable as unusable:
            self._leave_out_node(worker, unusable)
        except WorkerLost as error:
            self._handle_lost_worker(worker, f"its worker died ({error})")
        else:
            worker.has_started = True
            self._failed_starts = 0
            for batch in list(worker.batches):
                if batch.future is future:
                    self._finish_batch(worker, batch)

    def _finish_batch(self, worker: WorkerState, batch: SentBatch) -> None:
        worker.batches.remove(batch)
        outcome = batch.future.result()
        for job in batch.jobs:
            self._settle(job, outcome.failed.get(job), outcome.prepared.get(self._jobs.source(job).sha256))
        if outcome.made:
            worker.record_pace(self._jobs.variant(batch.jobs[0]).name, batch, outcome)

    def _settle(self, job: int, error: str | None, prepared: PreparedFrame | None = None) -> None:
        if self._ledger.settled[job]:
            return  # Its batch was repeated, and the other worker was first.
        self._ledger.settle(job, error)
        self._streaks.record(self._jobs.group(job), error)
        self._supplies.record_settled(job, prepared)

    # Losing workers

    def _kill_hung_workers(self) -> None:
        for worker in list(self._workers):
            if worker.is_idle:
                continue
            now = time.monotonic()
            worker.read_heartbeat(now)
            if worker.handle.can_be_killed and watchdog.is_hung(worker, self._resources, now):
                seconds = watchdog.allowed_silence(worker, self._resources)
                cause = (
                    f"its worker made no progress for {seconds:g} s; if a step can take so long, raise worker_patience"
                )
                self._handle_lost_worker(worker, cause)

    def _handle_lost_worker(self, worker: WorkerState, cause: str) -> None:
        """Sends the worker's jobs out again in smaller batches, so that a stimulus that kills workers ends up alone."""
        if not worker.has_started:
            self._failed_starts += 1
            if self._failed_starts >= _MOST_FAILED_STARTS + len(self._workers):
                raise WorkerLost(f"no worker will start: {cause}")
        self._blame_lone_job(worker, cause)
        for jobs in self._batches_held_only_by(worker):
            if worker.handle.device.gains_from_batches:
                middle = len(jobs) // 2  # On a GPU, making each stimulus alone would take far too long.
                self._backlog.add_suspects([jobs[:middle], jobs[middle:]])
            else:
                self._backlog.add_suspects([job] for job in jobs)
        self._dismiss(worker)

    def _blame_lone_job(self, lost_worker: WorkerState, cause: str) -> None:
        """A worker's loss counts against a job only if the worker held no other, and nobody is repeating it."""
        if len(lost_worker.jobs) == 1 and self._batches_held_only_by(lost_worker):
            (job,) = lost_worker.jobs
            self._ledger.deaths[job] += 1
            if self._ledger.deaths[job] >= ATTEMPTS:
                self._settle(job, cause)

    def _leave_out_node(self, worker: WorkerState, unusable: NodeUnusable) -> None:
        self._ledger.add_remark(f"left out {unusable}")
        self._pool.leave_out(unusable, worker.handle.device)
        if worker.handle.device == GPU and self._pool.capacity().device == CPU:
            self._ledger.add_remark("no usable GPU was left, so the CPUs did the work")
        self._backlog.add_suspects(self._batches_held_only_by(worker))
        self._dismiss(worker)

    def _batches_held_only_by(self, worker: WorkerState) -> list[list[int]]:
        """Returns, batch by batch, the worker's unsettled jobs that no other worker is repeating."""
        held_elsewhere = {job for other in self._workers if other is not worker for job in other.jobs}
        batches = []
        for batch in worker.batches:
            jobs = [job for job in self._ledger.unsettled(batch.jobs) if job not in held_elsewhere]
            if jobs:
                batches.append(jobs)
        return batches

    # Reporting

    def _report_progress(self) -> None:
        progress = self._ledger.progress(self._under_way())
        if not progress.workers:
            progress = progress._replace(waiting_for=self._pool.shortage())
        self._on_progress(progress)

    def _under_way(self) -> UnderWay:
        # A job that is being repeated has two workers, and counts only for the one that is further on.
        shares: dict[int, float] = {}
        costs: dict[int, float] = {}
        for worker in self._workers:
            for batch in worker.batches:
                share = worker.share_done(batch)
                for job in self._ledger.unsettled(batch.jobs):
                    shares[job] = max(shares.get(job, 0), share)
                    costs[job] = batch.cost / len(batch.jobs)
        return UnderWay(
            stimuli=sum(shares.values()),
            cost=sum(shares[job] * costs[job] for job in shares),
            workers=sum(1 for worker in self._workers if worker.has_started),
            compiling=any(worker.heartbeat.compiling for worker in self._workers if not worker.is_idle),
        )

    def _explain_abandoned_jobs(self) -> None:
        """Call it only when no work is left. A job that is still unsettled then was abandoned after many failures."""
        if not self._ledger.settled.all():
            abandoned, error = self._streaks.abandoned.popitem()
            name = self._jobs.study.variants[abandoned.variant_index].name
            self._ledger.summary.stopped = f"gave up on stimuli that kept failing, such as those of {name}: {error}"
