"""A pool of Ray actors, one for each GPU or core. Ray retries nothing here, as the scheduler does that itself."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from factory.errors import BadInput, NodeUnusable, WorkerLost
from factory.execution.ray.actor import Actor, ActorHandle
from factory.execution.ray.session import unless_stuck
from factory.execution.schedule.pool import Capacity, Pool, SharedFile, WorkerHandle
from factory.execution.worker.messages import WorkerSetup
from factory.machine import gigabytes
from factory.synthesis.settings.devices import AUTO, CPU, GPU, KINDS, DeviceKind

_SURVEY_SECONDS = 2  # between two looks at the cluster's nodes
_NODE_CHECK_SECONDS = 120

_NodeResources = dict[str, float]  # under Ray's names: CPU, GPU and memory


def with_spares(device: DeviceKind, slots: int) -> int:
    """Returns how many workers to spawn. Those beyond the slots stay pending, which an autoscaler takes as demand.

    A GPU node needs minutes to start, so many are asked for at once.
    """
    if device == GPU:
        return slots + max(16, 3 * slots)
    return slots + max(2, slots // 4)


class RayPool(Pool):
    """With `auto` as its `setup.device`, the pool turns to GPUs as soon as the cluster has any.

    `workers` caps their number, and `worker_bytes` of memory are reserved for each CPU worker.
    """

    actor = Actor

    def __init__(self, setup: WorkerSetup, workers: int | None, worker_bytes: int | None = None) -> None:
        self._setup = setup
        self._workers = workers
        self._worker_bytes = worker_bytes
        self._remote_actor: Any = ray.remote(self.actor)
        self._nodes: dict[str, _NodeResources] = {}  # the living ones, by id
        self._left_out_ids: dict[DeviceKind, set[str]] = {CPU: set(), GPU: set()}
        self._capacity = Capacity(KINDS.get(setup.device, CPU), slots=0, wanted=0)
        self._next_survey = 0.0

    def check_nodes(self) -> None:
        """Checks every node before any work starts. A node that joins later is checked by its first worker."""
        resource = self.capacity().device.resource
        task = ray.remote(num_cpus=0, max_retries=0)(_node_check_task())
        checks = []
        for node in ray.nodes():
            if node["Alive"] and node["Resources"].get(resource):
                on_node = task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False))
                checks.append(on_node.remote(self._setup.output, self._setup.activity_key, self._setup.version))
        if not checks:
            return
        answered, _ = ray.wait(checks, num_returns=len(checks), timeout=_NODE_CHECK_SECONDS)
        problems = []
        for check in answered:
            with suppress(RayError):  # A node that has just gone is no reason to stop.
                problems += ray.get(check)
        if problems:
            raise BadInput(*dict.fromkeys(problems))

    def capacity(self) -> Capacity:
        if time.monotonic() > self._next_survey:
            self._next_survey = time.monotonic() + _SURVEY_SECONDS
            self._survey_nodes()
        return self._capacity

    def _survey_nodes(self) -> None:
        nodes = unless_stuck(ray.nodes)
        if nodes is None:
            return
        self._nodes = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
        gpus = self._count_usable(GPU)
        if self._setup.device == GPU.name or (self._setup.device == AUTO and gpus):
            device = GPU
            slots = gpus * self._setup.workers_per_gpu
        else:
            device = CPU
            slots = self._count_usable(CPU)
        wanted = self._workers or with_spares(device, slots)
        self._capacity = Capacity(device, min(slots, wanted), wanted)

    def _usable_nodes(self, device: DeviceKind) -> list[_NodeResources]:
        return [resources for node_id, resources in self._nodes.items() if node_id not in self._left_out_ids[device]]

    def _count_usable(self, device: DeviceKind) -> int:
        """Counts the GPUs or the cores of all nodes that have not been left out."""
        return int(sum(node.get(device.resource, 0) for node in self._usable_nodes(device)))

    def leave_out(self, unusable: NodeUnusable, device: DeviceKind) -> None:
        """A node whose GPU is unusable may still lend its cores, which `auto` takes once no GPU is left."""
        self._left_out_ids[device].add(unusable.node)
        self._next_survey = 0
        if not self._count_usable(self.capacity().device):
            raise WorkerLost(f"no node with a usable {device.resource} is left")

    def shortage(self) -> str | None:
        if self._capacity.device == GPU:
            return None if self._count_usable(GPU) else "a node with a GPU"
        memories = [node.get("memory", 0) for node in self._usable_nodes(CPU) if node.get(CPU.resource)]
        if not memories:
            return "a node with a CPU"
        if self._worker_bytes and max(memories) < self._worker_bytes:
            return f"a node with {gigabytes(self._worker_bytes)} of memory (the largest has {gigabytes(max(memories))})"
        return None

    def spawn(self) -> WorkerHandle:
        device = self.capacity().device
        actor = self._remote_actor.options(**self._actor_options(device)).remote()
        return ActorHandle(actor, self._setup._replace(device=device.name))

    def _actor_options(self, device: DeviceKind) -> dict[str, Any]:
        # An actor has a thread for each batch that it holds, and one more that answers for its heartbeat.
        options: dict[str, Any] = {"max_concurrency": device.batches_per_worker + 1}
        if device == GPU:
            options["num_gpus"] = self._setup.gpu_share
            options["num_cpus"] = 0  # A node that is short of cores still uses all its GPUs.
        else:
            options["num_cpus"] = self._setup.threads
            if self._worker_bytes:
                options["memory"] = self._worker_bytes
        left_out = self._left_out_ids[device]
        if left_out:
            options["label_selector"] = {"ray.io/node-id": f"!in({','.join(left_out)})"}
        return options

    def share(self, data: bytes) -> SharedFile:
        return ray.put(data)


def _node_check_task() -> Callable[[str, str, str], list[str]]:
    """Returns a function that lists a node's problems.

    Ray sends the code of a nested function, but only the name of any other. So this one also runs on a node that lacks
    the package, provided that it uses nothing from this file.
    """

    def list_problems(output: str, activity_key: str, version: str) -> list[str]:
        import socket

        try:
            from factory.execution.worker.node_check import check_node

            check_node(output, activity_key, version)
        except ImportError as error:
            return [f"node {socket.gethostname()} lacks stimulus-factory {version} ({error}); install it on every node"]
        except (ValueError, OSError) as error:  # These are the bases of BadInput and StoreUnavailable.
            return [str(error)]
        return []

    return list_problems
