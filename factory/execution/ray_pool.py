"""Workers as Ray actors: one for each GPU, or for each share of the cores. Ray itself retries nothing."""

import os
import time
from concurrent.futures import Future
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from factory.errors import BadInput, StoreUnavailable, WorkerLost
from factory.execution.messages import Batch, Outcome, Pulse, WorkerSetup, check_node
from factory.execution.pool import Pool, Slot
from factory.execution.ray_session import unless_stuck

_SURVEY_SECONDS = 2
_CHECK_SECONDS = 120
_SPARE = 2  # pending actors, which an autoscaler takes as demand


class Actor:
    def start(self, setup: WorkerSetup) -> None:
        if home := os.environ.get("FACTORY_HOME"):
            os.environ.update(HOME=home, USERPROFILE=home)
        check_node(setup.output, setup.notice, setup.version)
        from factory.execution.worker import Worker

        self._worker = Worker(setup)

    def make(self, batch: Batch, supplies: dict[str, Any]) -> Outcome:
        return self._worker.make(batch, lambda key: ray.get(supplies[key]))

    def pulse(self) -> Pulse:
        return self._worker.pulse


def _future(reference: Any) -> Future[Any]:
    """With our own errors in place of Ray's."""
    result: Future[Any] = Future()

    def settle(done: Future[Any]) -> None:
        error = done.exception()
        cause = error.cause if isinstance(error, RayTaskError) else error
        if cause is None:
            result.set_result(done.result())
        elif isinstance(cause, BadInput | StoreUnavailable):
            result.set_exception(cause)
        else:
            lines = str(cause).strip().splitlines() or [""]
            result.set_exception(WorkerLost(f"{type(cause).__name__}: {lines[0][:300]}"))

    reference.future().add_done_callback(settle)
    return result


class _ActorSlot(Slot):
    def __init__(self, actor: Any, setup: WorkerSetup) -> None:
        self._actor, self.device = actor, setup.device
        self.ready = _future(actor.start.remote(setup))
        self._latest = Pulse()
        self._asked: Future[Pulse] | None = None

    def make(self, batch: Batch, supplies: dict[str, Any]) -> Future[Outcome]:
        self._latest, self._asked = Pulse(self._latest.beats), None
        return _future(self._actor.make.remote(batch, supplies))

    def pulse(self) -> Pulse:
        if self._asked is None or self._asked.done():
            if self._asked and not self._asked.exception():
                self._latest = self._asked.result()
            self._asked = _future(self._actor.pulse.remote())
        return self._latest

    def stop(self) -> None:
        unless_stuck(lambda: ray.kill(self._actor), seconds=0.05)


class RayPool(Pool):
    """`setup.device` may be `auto`: GPUs as soon as the cluster has any. `memory` is reserved for each CPU worker."""

    actor = Actor

    def __init__(self, setup: WorkerSetup, workers: int | None, memory: int | None = None) -> None:
        self._setup, self._workers, self._memory = setup, workers, memory
        self._actor_class: Any = ray.remote(self.actor)
        self._surveyed, self._capacity = 0.0, ("cuda" if setup.device == "cuda" else "cpu", 0)

    def check_nodes(self) -> None:
        """Before any work starts. A node that joins later is checked by its first worker."""
        wanted = "GPU" if self.capacity()[0] == "cuda" else "CPU"
        task = ray.remote(num_cpus=0, max_retries=0)(_probe())
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(wanted)]
        checks = [
            task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
                self._setup.output, self._setup.notice, self._setup.version
            )
            for node in nodes
        ]
        answered, _ = ray.wait(checks, num_returns=len(checks), timeout=_CHECK_SECONDS) if checks else ([], [])
        problems = []
        for check in answered:
            try:
                problems += ray.get(check)
            except RayError:
                continue  # a node that has just gone is no reason to stop
        if problems:
            raise BadInput(*dict.fromkeys(problems))

    def capacity(self) -> tuple[str, int]:
        if time.monotonic() - self._surveyed > _SURVEY_SECONDS:
            self._surveyed, resources = time.monotonic(), unless_stuck(ray.cluster_resources)
            if resources is None:
                return self._capacity
            gpus = int(resources.get("GPU", 0))
            if self._setup.device == "cuda" or (self._setup.device == "auto" and gpus):
                device, room = "cuda", gpus * int(1 / self._setup.gpu_share + 1e-6)
            else:
                device, room = "cpu", int(resources.get("CPU", 0))
            self._capacity = device, self._workers or room + max(_SPARE, room // 4)
        return self._capacity

    def spawn(self) -> Slot:
        setup = self._setup._replace(device=self.capacity()[0])
        if setup.device == "cuda":
            options = {"num_gpus": setup.gpu_share, "num_cpus": 0}  # a node short of cores still uses all its GPUs
        else:
            options = {"num_cpus": setup.threads} | ({"memory": self._memory} if self._memory else {})
        # The second thread answers for the pulse while the first works.
        return _ActorSlot(self._actor_class.options(max_concurrency=2, **options).remote(), setup)

    def share(self, data: bytes) -> Any:
        return ray.put(data)


def _probe() -> Any:
    """A nested function travels whole, so it runs even where the package is missing."""

    def probe(output: str, notice: str, version: str) -> list[str]:
        import importlib
        import socket

        try:
            importlib.import_module("factory.execution.messages").check_node(output, notice, version)
        except ImportError as error:
            return [f"node {socket.gethostname()} lacks stimulus-factory {version} ({error}); install it on every node"]
        except (ValueError, OSError) as error:
            return [str(error)]
        return []

    return probe
