"""What the scheduler knows of one worker. Times are those of `time.monotonic`."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from factory.execution.schedule.batch_size import Pace
from factory.execution.schedule.pool import WorkerHandle
from factory.execution.worker.messages import Heartbeat, Outcome


@dataclass(eq=False)
class SentBatch:
    """A batch that a worker has been sent, and has not answered yet."""

    jobs: list[int]
    cost: float  # the sum of `Jobs.cost` over them
    future: Future[Outcome]
    sent_at: float
    is_suspect: bool  # it was on a worker that died, and may have been the cause
    is_repeated: bool = False  # a second worker has the same jobs, because the first is slow


@dataclass(eq=False)
class WorkerState:
    handle: WorkerHandle
    spawned_at: float
    has_started: bool = False  # Until then, it may be waiting for a node that never comes.
    batches: list[SentBatch] = field(default_factory=list)
    heartbeat: Heartbeat = Heartbeat()
    silent_since: float = 0  # when its heartbeat last rose, or when it was given work after being idle
    _paces: dict[str, Pace] = field(default_factory=dict)  # by variant, for a job whose cost is 1

    @property
    def jobs(self) -> list[int]:
        return [job for batch in self.batches for job in batch.jobs]

    @property
    def is_idle(self) -> bool:
        return not self.batches

    @property
    def can_take_batch(self) -> bool:
        """A worker holds nothing beside a suspect batch, so that another death can be put down to that batch."""
        if not self.has_started or len(self.batches) >= self.handle.device.batches_per_worker:
            return False
        return not any(batch.is_suspect for batch in self.batches)

    def add_batch(self, batch: SentBatch) -> None:
        if self.is_idle:
            self.silent_since = batch.sent_at  # An idle worker has had no reason to beat.
        self.batches.append(batch)

    def read_heartbeat(self, now: float) -> None:
        latest = self.handle.heartbeat()
        if latest.beats != self.heartbeat.beats:
            self.silent_since = now
        self.heartbeat = latest

    def share_done(self, batch: SentBatch) -> float:
        """Returns how far the worker is with one of its batches, from 0 to 1."""
        has_the_device = self.heartbeat.first_job == batch.jobs[0]
        return self.heartbeat.share if has_the_device else 0

    def pace(self, variant: str, cost_each: float) -> Pace:
        """Predicts the worker's pace from its last batch of that variant, or else from the device's first guess."""
        first_guess = Pace(self.handle.device.first_guess_of_pace)
        per_unit_cost = self._paces.get(variant, first_guess)
        return Pace(per_unit_cost.seconds_each * cost_each, per_unit_cost.at_once)

    def record_pace(self, variant: str, batch: SentBatch, outcome: Outcome) -> None:
        self._paces[variant] = Pace(outcome.seconds / batch.cost, outcome.at_once)
