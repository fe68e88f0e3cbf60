"""What the scheduler asks of a source of workers, and the simplest one: threads of the driver's own process."""

from abc import ABC, abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from factory.errors import NodeUnusable, WorkerLost
from factory.execution.worker.messages import Batch, Heartbeat, Outcome, WorkerSetup
from factory.synthesis.devices.kinds import KINDS, DeviceKind

if TYPE_CHECKING:
    from factory.execution.worker.worker import Worker


class Capacity(NamedTuple):
    device: DeviceKind  # that new workers will use
    room: int  # for how many workers the present nodes have
    wanted: int  # those beyond the room wait, which an autoscaler takes as demand


class WorkerHandle(ABC):
    """One worker. Its futures raise `WorkerLost` if it dies."""

    device: DeviceKind
    ready: Future[Any]
    can_be_killed = True

    @abstractmethod
    def make(self, batch: Batch, supplies: dict[str, Any]) -> Future[Outcome]: ...

    @abstractmethod
    def heartbeat(self) -> Heartbeat:
        """The latest that is known. It never waits."""

    @abstractmethod
    def stop(self) -> None: ...


class Pool(ABC):
    @abstractmethod
    def capacity(self) -> Capacity: ...

    @abstractmethod
    def spawn(self) -> WorkerHandle: ...

    def share(self, data: bytes) -> Any:
        """The form in which `WorkerHandle.make` takes a supply."""
        return data

    def leave_out(self, unusable: NodeUnusable, device: DeviceKind) -> None:
        """Starts no more workers for that device there. It raises `WorkerLost` if there is nowhere else."""
        raise unusable

    def shortage(self) -> str | None:
        """What no node has, where that keeps every worker from starting."""
        return None


class _ThreadHandle(WorkerHandle):
    can_be_killed = False

    def __init__(self, setup: WorkerSetup) -> None:
        self.device = KINDS[setup.device]
        self._threads = ThreadPoolExecutor(self.device.batches_held)
        self.ready: Future[Worker] = self._threads.submit(_start_worker, setup)

    def make(self, batch: Batch, supplies: dict[str, Any]) -> Future[Outcome]:
        return self._threads.submit(self.ready.result().make, batch, supplies.__getitem__)

    def heartbeat(self) -> Heartbeat:
        return self.ready.result().heartbeat

    def stop(self) -> None:
        if self.ready.done() and not self.ready.exception():
            self.ready.result().stop()
            self._threads.shutdown(wait=self.heartbeat().storing)  # a commit under way belongs in the last catalog
        self._threads.shutdown(wait=False)


def _start_worker(setup: WorkerSetup) -> Worker:
    from factory.execution.worker.worker import Worker

    return Worker(setup)


class InProcess(Pool):
    def __init__(self, setup: WorkerSetup) -> None:
        self._setup, self._is_used = setup, False

    def capacity(self) -> Capacity:
        return Capacity(KINDS[self._setup.device], 1, 1)

    def spawn(self) -> WorkerHandle:
        if self._is_used:  # a worker here is lost only to a fault of the device, which lasts as long as the process
            raise WorkerLost("the GPU has failed, and without Ray no new process can take over")
        self._is_used = True
        return _ThreadHandle(self._setup)
