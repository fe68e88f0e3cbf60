"""Keeps a pool's workers busy, and replaces those that die or hang."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from factory.errors import BadInput, NodeUnusable, WorkerLost
from factory.execution.backlog import Backlog
from factory.execution.ledger import Ledger, Progress
from factory.execution.messages import LARGEST_BATCH, Batch, Member, Outcome, Pulse
from factory.execution.planning import Plan
from factory.execution.pool import Pool, Slot
from factory.execution.recent import Recent
from factory.inputs.weights import converted_file

ATTEMPTS = 3  # for a stimulus whose worker dies while making it alone
_FAILED_STARTS = 10  # in a row
_TICK_SECONDS = 0.5
_BATCH_SECONDS = {"cpu": 5, "cuda": 90}  # the most that a kill loses, unless one stimulus takes longer
_FIRST_PACE = {"cpu": 1, "cuda": 1 / 100}  # seconds for each estimated second of one core
_BACKUP_AFTER_SECONDS = 30


@dataclass(eq=False)
class _Hand:
    """The scheduler's view of one worker."""

    slot: Slot
    future: Future[Any] | None  # of its start, or of its batch
    started: bool = False
    jobs: list[int] = field(default_factory=list)
    paces: dict[str, float] = field(default_factory=dict)  # by variant
    pulse: Pulse = Pulse()
    sent_at: float = 0
    moved_at: float = 0
    backed_up: bool = False


class Scheduler:
    def __init__(self, plan: Plan, ledger: Ledger, pool: Pool, on_tick: Callable[[Progress], None]) -> None:
        self._ledger, self._pool, self._on_tick = ledger, pool, on_tick
        self._resources = plan.study.manifest.resources
        self._backlog = Backlog(plan)
        self._hands: list[_Hand] = []
        self._sources: Recent[Any] = Recent(64)
        self._weights: Recent[Any] = Recent(4)
        self._failed_starts = 0

    def run(self) -> None:
        ticked = 0.0
        try:
            while self._backlog.waiting or any(self._open_jobs(hand) for hand in self._hands):
                if time.monotonic() - ticked > _TICK_SECONDS * max(1, len(self._hands) / 25):
                    ticked = time.monotonic()
                    self._watch()
                    self._resize()
                    self._report()
                for hand in [hand for hand in self._hands if hand.future is None]:
                    self._employ(hand)
                futures = {hand.future: hand for hand in self._hands if hand.future}
                for future in wait(futures, _TICK_SECONDS, FIRST_COMPLETED).done:
                    self._receive(futures[future], future)
            self._report()
        finally:
            for hand in self._hands:
                hand.slot.stop()
        self._explain_abandoned()

    def _open_jobs(self, hand: _Hand) -> list[int]:
        return [job for job in hand.jobs if not self._ledger.settled[job]]

    def _resize(self) -> None:
        device, wanted = self._pool.capacity()
        for hand in [hand for hand in self._hands if not hand.jobs]:
            if hand.slot.device != device or not (self._backlog.waiting or hand.started):
                self._dismiss(hand)
        fitting = [hand for hand in self._hands if hand.slot.device == device]
        unemployed = sum(not hand.jobs for hand in fitting)
        for _ in range(min(wanted - len(fitting), self._backlog.waiting - unemployed)):
            slot = self._pool.spawn()
            self._hands.append(_Hand(slot, slot.ready))

    def _dismiss(self, hand: _Hand, suspects: list[int] | None = None) -> None:
        self._hands.remove(hand)
        hand.slot.stop()
        self._backlog.release(hand, suspects or [])

    def _pace(self, hand: _Hand, job: int) -> float:
        """Seconds for this worker to make a stimulus like this one."""
        return self._ledger.cost(job) * hand.paces.get(self._ledger.variant(job).name, _FIRST_PACE[hand.slot.device])

    def _employ(self, hand: _Hand) -> None:
        if hand.slot.device != self._pool.capacity()[0]:
            return self._dismiss(hand)
        job = self._backlog.next_job(hand)
        if job is None:
            return self._back_up(hand)
        # Batches shrink towards the end, so that the workers finish together.
        fair_share = math.ceil(self._backlog.waiting / len(self._hands))
        in_time = max(1, int(_BATCH_SECONDS[hand.slot.device] / self._pace(hand, job)))
        largest = max(self._resources.batch_size or 0, LARGEST_BATCH)
        return self._send(hand, self._backlog.take(hand, min(fair_share, in_time, largest)))

    def _back_up(self, hand: _Hand) -> None:
        """Nothing waits: repeat a batch that a much slower worker holds, or else let this worker go.

        One idle worker stays while others work, as one of them may yet die or fall behind.
        """
        for other in self._hands:
            elapsed, share, jobs = time.monotonic() - other.sent_at, other.pulse.share, self._open_jobs(other)
            if jobs and not other.backed_up and share > 0 and elapsed > _BACKUP_AFTER_SECONDS:  # noqa: SIM102
                if elapsed * (1 - share) / share > 2 * len(jobs) * self._pace(hand, jobs[0]) + _BACKUP_AFTER_SECONDS:
                    self._send(hand, jobs)
                    hand.backed_up = other.backed_up = True
                    return
        if any(other is not hand and other.future is None for other in self._hands):
            self._dismiss(hand)

    def _send(self, hand: _Hand, jobs: list[int]) -> None:
        ledger, supplies, members = self._ledger, {}, []
        for job in jobs:
            source = ledger.source(job)
            try:
                supplies[source.sha256] = self._sources.get(source.sha256, lambda s=source: self._pool.share(s.read()))  # type: ignore[misc]
                members.append(Member(job, ledger.row(job)))
            except BadInput as error:
                self._settle(job, f"the source {error}")
        if not members:
            return
        variant = ledger.variant(jobs[0])
        if files := variant.files:
            supplies[files.identity] = self._weights.get(
                files, lambda: self._pool.share(converted_file(files).read_bytes())
            )
        batch = Batch(variant.setting, ledger.frame(jobs[0]), files.identity if files else None, members)
        hand.future, hand.jobs = hand.slot.make(batch, supplies), [member.job for member in members]
        hand.pulse, hand.backed_up = Pulse(), False
        hand.sent_at = hand.moved_at = time.monotonic()
        ledger.started = ledger.started or hand.sent_at

    def _receive(self, hand: _Hand, future: Future[Any]) -> None:
        try:
            result = future.result()
        except NodeUnusable as unusable:
            if (remark := f"left out {unusable}") not in self._ledger.summary.remarks:
                self._ledger.summary.remarks.append(remark)
            self._pool.leave_out(unusable)
            return self._dismiss(hand)
        except WorkerLost as error:
            return self._lose(hand, f"its worker died ({error})")
        if isinstance(result, Outcome):
            for job in hand.jobs:
                self._settle(job, result.failed.get(job))
            if result.made:
                cost = len(hand.jobs) * self._ledger.cost(hand.jobs[0])
                hand.paces[self._ledger.variant(hand.jobs[0]).name] = result.seconds / cost
        hand.future, hand.started, hand.jobs, self._failed_starts = None, True, [], 0
        return None

    def _settle(self, job: int, error: str | None) -> None:
        if not self._ledger.settled[job]:
            self._ledger.settle(job, error)
            self._backlog.note(job, error)

    def _lose(self, hand: _Hand, cause: str) -> None:
        if not hand.started:
            self._failed_starts += 1
            if self._failed_starts >= _FAILED_STARTS + len(self._hands):
                raise WorkerLost(f"no worker will start: {cause}")
        elsewhere = {job for other in self._hands if other is not hand for job in other.jobs}
        suspects = [job for job in self._open_jobs(hand) if job not in elsewhere]
        if len(hand.jobs) == 1 and suspects:
            self._ledger.attempts[suspects[0]] += 1
            if self._ledger.attempts[suspects[0]] >= ATTEMPTS:
                self._settle(suspects.pop(), cause)
        self._dismiss(hand, suspects)

    def _watch(self) -> None:
        for hand in [hand for hand in self._hands if hand.jobs]:
            pulse, before = hand.slot.pulse(), hand.pulse
            hand.pulse, hand.moved_at = pulse, time.monotonic() if pulse.beats != before.beats else hand.moved_at
            patience = self._resources.worker_patience + pulse.storing * self._resources.store_patience
            if hand.slot.can_be_killed and time.monotonic() - hand.moved_at > patience:
                self._lose(hand, f"its worker made no progress for {patience:g} s; see resources: worker_patience")

    def _report(self) -> None:
        busy = [hand for hand in self._hands if hand.jobs]
        under_way = sum(hand.pulse.share * len(hand.jobs) * self._ledger.cost(hand.jobs[0]) for hand in busy)
        progress = self._ledger.progress(under_way, sum(hand.started for hand in self._hands))
        self._on_tick(progress if progress.workers else progress._replace(waiting_for=self._pool.shortage()))

    def _explain_abandoned(self) -> None:
        if not self._ledger.settled.all():
            (variant, _), error = self._backlog.abandoned.popitem()
            name = self._ledger.study.variants[variant].name
            self._ledger.summary.stopped = f"gave up where everything was failing, as in {name}: {error}"
