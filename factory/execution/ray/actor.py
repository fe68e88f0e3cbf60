"""A worker as a Ray actor: the part that runs on a node, and the driver's handle to it."""

import os
import re
import socket
from concurrent.futures import Future
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, NodeDiedError, OutOfMemoryError, RayError, RayTaskError

from factory.errors import BadInput, NodeUnusable, StoreUnavailable, WorkerLost
from factory.execution.ray import session
from factory.execution.schedule.pool import SharedFile, WorkerHandle
from factory.execution.worker.messages import Batch, Heartbeat, Outcome, WorkerSetup
from factory.execution.worker.node_check import check_node
from factory.machine import keep_freed_memory
from factory.synthesis.settings.devices import KERNELS_SWITCH, KINDS

_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")
_NODE_HAS_DIED = re.compile(r"node (has died|was terminated)", re.IGNORECASE)
_LONGEST_CAUSE = 300  # characters


class Actor:
    """Runs on a node, where Ray calls its methods from several threads."""

    def start(self, setup: WorkerSetup) -> str:
        """Returns the node's host name."""
        session.return_to_users_folders()
        keep_freed_memory()
        if not setup.kernels_are_wanted:
            os.environ[KERNELS_SWITCH] = "off"
        host = socket.gethostname()
        try:
            check_node(setup.output, setup.activity_key, setup.version)
            from factory.execution.worker.worker import Worker  # The driver imports this file, and needs no PyTorch.

            self._worker = Worker(setup)
        except (BadInput, ImportError) as error:
            cause = str(error)
            if not cause.startswith("node "):
                cause = f"node {host}: {cause}"
            raise NodeUnusable(cause, _this_node_id()) from None
        return host

    def make(self, batch: Batch, files: dict[str, SharedFile]) -> Outcome:
        def fetch(name: str) -> bytes:
            reference: ray.ObjectRef[bytes] = files[name]
            return ray.get(reference)

        try:
            return self._worker.make(batch, fetch)
        except NodeUnusable as error:
            raise NodeUnusable(error.cause, _this_node_id()) from None

    def heartbeat(self) -> Heartbeat:
        return self._worker.heartbeat


def _this_node_id() -> str:
    return ray.get_runtime_context().get_node_id()


class ActorHandle(WorkerHandle):
    """`actor` is Ray's own handle to an `Actor` that has not been started yet."""

    def __init__(self, actor: Any, setup: WorkerSetup) -> None:
        self._actor = actor
        self._host: str | None = None
        self._latest_heartbeat = Heartbeat()
        self._next_heartbeat: Future[Heartbeat] | None = None
        self.device = KINDS[setup.device]
        self.ready = self._as_future(actor.start.remote(setup))

    def make(self, batch: Batch, files: dict[str, SharedFile]) -> Future[Outcome]:
        self._host = self.ready.result()
        return self._as_future(self._actor.make.remote(batch, files))

    def heartbeat(self) -> Heartbeat:
        """Only one request is open at a time. A frozen process never answers it, so its heartbeat stays the same."""
        request = self._next_heartbeat
        if request and not request.done():
            return self._latest_heartbeat
        if request and not request.exception():
            self._latest_heartbeat = request.result()
        self._next_heartbeat = self._as_future(self._actor.heartbeat.remote())
        return self._latest_heartbeat

    def stop(self) -> None:
        session.unless_stuck(lambda: ray.kill(self._actor), seconds=0.05)

    def _as_future(self, answer: ray.ObjectRef[Any]) -> Future[Any]:
        """Returns a future of the actor's answer that raises the factory's own errors in place of Ray's."""
        future: Future[Any] = Future()

        def pass_on(rays_future: Future[Any]) -> None:
            error = rays_future.exception()
            if error is None:
                future.set_result(rays_future.result())
            else:
                future.set_exception(self._translate(error))

        answer.future().add_done_callback(pass_on)
        return future

    def _translate(self, error: BaseException) -> Exception:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, BadInput | StoreUnavailable | NodeUnusable):
            return cause
        return WorkerLost(explain_death(cause, self._host))


def explain_death(error: BaseException, host: str | None) -> str:
    """Says in one plain line why a worker is gone. Ray's own texts run to a page, in color."""
    text = _COLOR_CODE.sub("", str(error)).strip()
    node = f"node {host}" if host else "its node"
    if isinstance(error, NodeDiedError | ActorUnavailableError) or _NODE_HAS_DIED.search(text):
        return f"{node} is gone, or cannot be reached"
    if isinstance(error, OutOfMemoryError) or "OOM killer" in text:
        return f"killed on {node}, most likely for lack of memory; use a smaller size, fewer workers or more memory"
    last_line = text.splitlines()[-1].strip()[:_LONGEST_CAUSE] if text else ""
    if isinstance(error, RayError | WorkerLost):
        return last_line
    return f"{type(error).__name__}: {last_line}"
