"""Workers as Ray actors: one for each GPU, or for each share of the cores. Ray itself retries nothing."""

import os
import re
import socket
import time
from concurrent.futures import Future
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, NodeDiedError, OutOfMemoryError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from factory.errors import BadInput, NodeUnusable, StoreUnavailable, WorkerLost
from factory.execution.ray.session import unless_stuck
from factory.execution.schedule.pool import Capacity, Pool, WorkerHandle
from factory.execution.worker.messages import Batch, Heartbeat, Outcome, WorkerSetup
from factory.execution.worker.node_check import check_node
from factory.machine import gigabytes, keep_freed_memory
from factory.synthesis.devices.kinds import AUTO, CPU, GPU, KINDS, DeviceKind

_SURVEY_SECONDS = 2
_CHECK_SECONDS = 120


def with_spares(device: DeviceKind, room: int) -> int:
    """An autoscaler takes pending actors as demand. A GPU node needs minutes, so it must be asked for many at once."""
    return room + (max(16, 3 * room) if device == GPU else max(2, room // 4))


class Actor:
    def start(self, setup: WorkerSetup) -> str:
        """Returns the node's name."""
        if home := os.environ.get("FACTORY_HOME"):
            os.environ.update(HOME=home, USERPROFILE=home)
            os.chdir(os.environ["FACTORY_WORKING_FOLDER"])
        keep_freed_memory()
        host, node = socket.gethostname(), ray.get_runtime_context().get_node_id()
        try:
            check_node(setup.output, setup.activity_key, setup.version)
            from factory.execution.worker.worker import Worker

            self._worker = Worker(setup)
        except (BadInput, ImportError) as error:
            cause = str(error) if str(error).startswith("node ") else f"node {host}: {error}"
            raise NodeUnusable(cause, node) from None
        return host

    def make(self, batch: Batch, supplies: dict[str, Any]) -> Outcome:
        try:
            return self._worker.make(batch, lambda key: ray.get(supplies[key]))
        except NodeUnusable as error:
            raise NodeUnusable(error.cause, ray.get_runtime_context().get_node_id()) from None

    def heartbeat(self) -> Heartbeat:
        return self._worker.heartbeat


def explain_death(error: BaseException, host: str | None) -> str:
    """Ray's own texts run to a page, in color."""
    text, node = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip(), f"node {host}" if host else "its node"
    if isinstance(error, NodeDiedError | ActorUnavailableError) or re.search(
        r"(?i)node (has died|was terminated)", text
    ):
        return f"{node} is gone, or cannot be reached"
    if isinstance(error, OutOfMemoryError) or "OOM killer" in text:
        return f"killed on {node}, most likely for lack of memory; use a smaller size, fewer workers or more memory"
    last = (text.splitlines() or [""])[-1].strip()[:300]
    return last if isinstance(error, RayError | WorkerLost) else f"{type(error).__name__}: {last}"


class _ActorHandle(WorkerHandle):
    def __init__(self, actor: Any, setup: WorkerSetup) -> None:
        self._actor, self.device = actor, KINDS[setup.device]
        self.ready = Future()
        self._relay(actor.start.remote(setup), self.ready)
        self._latest = Heartbeat()
        self._asked: Future[Heartbeat] | None = None

    def _relay(self, reference: Any, result: Future[Any]) -> Future[Any]:
        """Passes an answer on to `result`, with our own errors in place of Ray's."""

        def settle(done: Future[Any]) -> None:
            error = done.exception()
            cause = error.cause if isinstance(error, RayTaskError) else error
            if cause is None:
                result.set_result(done.result())
            elif isinstance(cause, BadInput | StoreUnavailable | NodeUnusable):
                result.set_exception(cause)
            else:
                host = self.ready.result() if self.ready.done() and not self.ready.exception() else None
                result.set_exception(WorkerLost(explain_death(cause, host)))

        reference.future().add_done_callback(settle)
        return result

    def make(self, batch: Batch, supplies: dict[str, Any]) -> Future[Outcome]:
        return self._relay(self._actor.make.remote(batch, supplies), Future())

    def heartbeat(self) -> Heartbeat:
        if self._asked is None or self._asked.done():
            if self._asked and not self._asked.exception():
                self._latest = self._asked.result()
            self._asked = self._relay(self._actor.heartbeat.remote(), Future())
        return self._latest

    def stop(self) -> None:
        unless_stuck(lambda: ray.kill(self._actor), seconds=0.05)


class RayPool(Pool):
    """`setup.device` may be `auto`: GPUs as soon as the cluster has any. `memory` is reserved for each CPU worker."""

    actor = Actor

    def __init__(self, setup: WorkerSetup, workers: int | None, memory: int | None = None) -> None:
        self._setup, self._workers, self._memory = setup, workers, memory
        self._actor_class: Any = ray.remote(self.actor)
        self._surveyed, self._capacity = 0.0, Capacity(KINDS.get(setup.device, CPU), 0, 0)
        self._nodes: dict[str, dict[str, float]] = {}  # the resources of each living node, by its id
        self._left_out: dict[DeviceKind, set[str]] = {CPU: set(), GPU: set()}  # ids of nodes

    def check_nodes(self) -> None:
        """Before any work starts. A node that joins later is checked by its first worker."""
        wanted = self.capacity().device.resource
        task = ray.remote(num_cpus=0, max_retries=0)(_probe())
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(wanted)]
        checks = [
            task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
                self._setup.output, self._setup.activity_key, self._setup.version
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

    def capacity(self) -> Capacity:
        if time.monotonic() - self._surveyed > _SURVEY_SECONDS:
            self._surveyed = time.monotonic()
            nodes = unless_stuck(ray.nodes)
            if nodes is None:
                return self._capacity
            self._nodes = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
            gpus = self._total(GPU)
            if self._setup.device == GPU.name or (self._setup.device == AUTO and gpus):
                device, room = GPU, gpus * int(1 / self._setup.gpu_share + 1e-6)
            else:
                device, room = CPU, self._total(CPU)
            wanted = self._workers or with_spares(device, room)
            self._capacity = Capacity(device, min(room, wanted), wanted)
        return self._capacity

    def _usable_nodes(self, device: DeviceKind) -> list[dict[str, float]]:
        return [resources for node, resources in self._nodes.items() if node not in self._left_out[device]]

    def _total(self, device: DeviceKind) -> int:
        return int(sum(node.get(device.resource, 0) for node in self._usable_nodes(device)))

    def leave_out(self, unusable: NodeUnusable, device: DeviceKind) -> None:
        """A node whose GPU is unusable may still lend its cores, which `auto` takes once no GPU is left."""
        self._left_out[device].add(unusable.node)
        self._surveyed = 0
        if not self._total(self.capacity().device):
            raise WorkerLost(f"no node with a usable {device.resource} is left")

    def shortage(self) -> str | None:
        if self._capacity.device == GPU:
            return None if self._total(GPU) else "a node with a GPU"
        largest = max((node.get("memory", 0) for node in self._usable_nodes(CPU) if node.get("CPU")), default=None)
        if largest is None:
            return "a node with a CPU"
        if self._memory and largest < self._memory:
            return f"a node with {gigabytes(self._memory)} of memory (the largest has {gigabytes(largest)})"
        return None

    def spawn(self) -> WorkerHandle:
        setup = self._setup._replace(device=self.capacity().device.name)
        options: dict[str, Any]
        if setup.device == GPU.name:
            options = {"num_gpus": setup.gpu_share, "num_cpus": 0}  # a node short of cores still uses all its GPUs
        else:
            options = {"num_cpus": setup.threads} | ({"memory": self._memory} if self._memory else {})
        if left_out := self._left_out[KINDS[setup.device]]:
            options["label_selector"] = {"ray.io/node-id": f"!in({','.join(left_out)})"}
        options["max_concurrency"] = KINDS[setup.device].batches_held + 1  # one thread answers for the heartbeat
        return _ActorHandle(self._actor_class.options(**options).remote(), setup)

    def share(self, data: bytes) -> Any:
        return ray.put(data)


def _probe() -> Any:
    """A nested function travels whole, so it runs even where the package is missing."""

    def probe(output: str, activity_key: str, version: str) -> list[str]:
        import importlib
        import socket

        try:
            importlib.import_module("factory.execution.worker.node_check").check_node(output, activity_key, version)
        except ImportError as error:
            return [f"node {socket.gethostname()} lacks stimulus-factory {version} ({error}); install it on every node"]
        except (ValueError, OSError) as error:
            return [str(error)]
        return []

    return probe
