"""The pool of a run without Ray: one worker, in threads of the driver's own process."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from factory.errors import WorkerLost
from factory.execution.schedule.pool import Capacity, Pool, WorkerHandle
from factory.execution.worker.messages import Batch, Heartbeat, Outcome, WorkerSetup
from factory.synthesis.settings.devices import KINDS

if TYPE_CHECKING:
    from factory.execution.worker.worker import Worker


class InProcessPool(Pool):
    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        self._has_spawned = False

    def capacity(self) -> Capacity:
        return Capacity(KINDS[self._setup.device], slots=1, wanted=1)

    def spawn(self) -> WorkerHandle:
        # The first worker can only be lost to a fault of the GPU, and such a fault lasts as long as the process.
        if self._has_spawned:
            raise WorkerLost("the GPU has failed, and without Ray no new process can take over; run again to resume")
        self._has_spawned = True
        return _ThreadHandle(self._setup)


class _ThreadHandle(WorkerHandle):
    can_be_killed = False

    def __init__(self, setup: WorkerSetup) -> None:
        self.device = KINDS[setup.device]
        self._threads = ThreadPoolExecutor(self.device.batches_per_worker)
        self.ready: Future[Worker] = self._threads.submit(_start_worker, setup)

    def make(self, batch: Batch, files: dict[str, bytes]) -> Future[Outcome]:
        worker = self.ready.result()
        return self._threads.submit(worker.make, batch, lambda name: files[name])

    def heartbeat(self) -> Heartbeat:
        return self.ready.result().heartbeat

    def stop(self) -> None:
        is_storing = False
        if self.ready.done() and not self.ready.exception():
            worker = self.ready.result()
            worker.stop()
            is_storing = worker.heartbeat.storing
        # A commit that is under way is waited for, so that it gets into the run's last catalog.
        self._threads.shutdown(wait=is_storing)


def _start_worker(setup: WorkerSetup) -> Worker:
    from factory.execution.worker.worker import Worker  # This loads PyTorch, which takes seconds.

    return Worker(setup)
