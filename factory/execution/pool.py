"""What the scheduler asks of a source of workers, and the simplest one: a thread of the driver's own process."""

from abc import ABC, abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from factory.errors import NodeUnusable
from factory.execution.messages import Batch, Heartbeat, Outcome, WorkerSetup
from factory.synthesis.devices import KINDS, DeviceKind

if TYPE_CHECKING:
    from factory.execution.worker import Worker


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
    def capacity(self) -> tuple[DeviceKind, int]:
        """The device that new workers will use, and how many workers to have."""

    @abstractmethod
    def spawn(self) -> WorkerHandle: ...

    def share(self, data: bytes) -> Any:
        """The form in which `WorkerHandle.make` takes a supply."""
        return data

    def leave_out(self, unusable: NodeUnusable) -> None:
        """Starts no more workers there. It raises `WorkerLost` if there is nowhere else."""
        raise unusable

    def shortage(self) -> str | None:
        """What no node has, where that keeps every worker from starting."""
        return None


class _ThreadHandle(WorkerHandle):
    can_be_killed = False

    def __init__(self, setup: WorkerSetup) -> None:
        self.device = KINDS[setup.device]
        self._thread = ThreadPoolExecutor(1)
        self.ready: Future[Worker] = self._thread.submit(_start_worker, setup)

    def make(self, batch: Batch, supplies: dict[str, Any]) -> Future[Outcome]:
        return self._thread.submit(self.ready.result().make, batch, supplies.__getitem__)

    def heartbeat(self) -> Heartbeat:
        return self.ready.result().heartbeat

    def stop(self) -> None:
        if self.ready.done() and not self.ready.exception():
            self.ready.result().stop()
            self._thread.shutdown(wait=self.heartbeat().storing)  # a commit under way belongs in the last catalog
        self._thread.shutdown(wait=False)


def _start_worker(setup: WorkerSetup) -> "Worker":
    from factory.execution.worker import Worker

    return Worker(setup)


class InProcess(Pool):
    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup

    def capacity(self) -> tuple[DeviceKind, int]:
        return KINDS[self._setup.device], 1

    def spawn(self) -> WorkerHandle:
        return _ThreadHandle(self._setup)
