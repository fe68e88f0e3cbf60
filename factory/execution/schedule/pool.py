"""What the scheduler needs from a supplier of workers. `in_process.py` and `ray/pool.py` each provide one."""

from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import Any, NamedTuple

from factory.errors import NodeUnusable
from factory.execution.worker.messages import Batch, Heartbeat, Outcome
from factory.synthesis.settings.devices import DeviceKind

type SharedFile = Any  # what `Pool.share` makes of a file: its bytes, or Ray's reference to them


class Capacity(NamedTuple):
    device: DeviceKind  # the kind that new workers will use
    slots: int  # how many workers can run on the nodes that are there now
    wanted: int  # how many workers to spawn; any beyond the slots wait, which an autoscaler takes as demand


class WorkerHandle(ABC):
    """The driver's end of one worker. Its futures raise `WorkerLost` if the worker dies."""

    device: DeviceKind
    ready: Future[Any]  # is done once the worker can take batches
    can_be_killed = True

    @abstractmethod
    def make(self, batch: Batch, files: dict[str, SharedFile]) -> Future[Outcome]:
        """Sends a batch. `files` has what the worker may fetch: sources by their hash, a model's files by name."""

    @abstractmethod
    def heartbeat(self) -> Heartbeat:
        """Returns the latest heartbeat that has arrived, without waiting for a new one."""

    @abstractmethod
    def stop(self) -> None:
        """Ends the worker. Ray kills it at once; in this process, a commit that is under way is finished first."""


class Pool(ABC):
    @abstractmethod
    def capacity(self) -> Capacity: ...

    @abstractmethod
    def spawn(self) -> WorkerHandle:
        """Asks for one more worker, without waiting for it to start."""

    def share(self, data: bytes) -> SharedFile:
        """Puts a file where the workers can fetch it."""
        return data

    def leave_out(self, unusable: NodeUnusable, device: DeviceKind) -> None:
        """Starts no more workers for that device on that node. This raises `WorkerLost` if no other node is left."""
        raise unusable

    def shortage(self) -> str | None:
        """Names what must join the cluster before any worker can start, such as "a node with a GPU"."""
        return None
