"""What the scheduler knows of one worker."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from factory.execution.schedule.batching import Pace
from factory.execution.schedule.pool import WorkerHandle
from factory.execution.worker.messages import Heartbeat, Outcome


@dataclass(eq=False)
class SentBatch:
    jobs: list[int]
    cost: float  # estimated seconds of one core
    future: Future[Outcome]
    sent_at: float
    is_suspect: bool  # of having killed a worker
    is_backed_up: bool = False


@dataclass(eq=False)
class WorkerState:
    handle: WorkerHandle
    spawned_at: float
    started: bool = False
    batches: list[SentBatch] = field(default_factory=list)
    paces: dict[str, Pace] = field(default_factory=dict)  # by variant, for a job whose estimated cost is 1
    heartbeat: Heartbeat = Heartbeat()
    moved_at: float = 0

    @property
    def jobs(self) -> list[int]:
        return [job for batch in self.batches for job in batch.jobs]

    @property
    def has_room(self) -> bool:
        is_full = len(self.batches) >= self.handle.device.batches_held
        return self.started and not is_full and not any(batch.is_suspect for batch in self.batches)

    def share_done(self, batch: SentBatch) -> float:
        return self.heartbeat.share if self.heartbeat.job == batch.jobs[0] else 0
