"""Chooses where a run's work is done: in this process, in a private Ray on this machine, or on a cluster.

Ray is slow to import, so `ray/pool.py` is imported only where it is used.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from factory.errors import BadInput
from factory.execution.in_process import InProcessPool
from factory.execution.plan import memory
from factory.execution.plan.jobs import Jobs
from factory.execution.ray import session as ray_session
from factory.execution.schedule.pool import Pool
from factory.execution.worker.messages import WorkerSetup
from factory.execution.worker.node_check import code_version
from factory.inputs.manifest.resources import Resources
from factory.machine import allotted_cores, count_in
from factory.synthesis.settings.devices import CPU, GPU, kernels_are_wanted


def open_pool(resources: Resources, address: str | None, jobs: Jobs, activity_key: str) -> AbstractContextManager[Pool]:
    setup = WorkerSetup(
        output=jobs.study.store.location,
        activity_key=activity_key,
        version=code_version(),
        device=resources.device,
        tuning=resources.tuning,
        threads=1,  # With one thread, a stimulus gets the same bytes in any run.
        gpu_share=resources.gpus_per_worker,
        batch_size=resources.batch_size,
        store_patience=resources.store_patience,
        kernels_are_wanted=kernels_are_wanted(),
    )
    worker_bytes = memory.largest_need(jobs.study, jobs.plan.groups).worker_bytes
    if address:
        return _on_cluster(address, setup, resources.workers, worker_bytes)
    if jobs.plan.local_gpus:
        workers = _count_gpu_workers(setup, resources.workers, jobs.plan.local_gpus)
        return _on_this_machine(setup._replace(device=GPU.name), workers, jobs)
    if resources.workers:
        workers = resources.workers
        setup = setup._replace(threads=_threads_asked_for(workers))
    else:
        workers = memory.default_cpu_workers(worker_bytes, jobs.total_cost)
    return _on_this_machine(setup._replace(device=CPU.name), workers, jobs)


def _count_gpu_workers(setup: WorkerSetup, asked_for: int | None, gpus: int) -> int:
    slots = gpus * setup.workers_per_gpu
    if asked_for and asked_for > slots:
        raise BadInput(f"{asked_for} workers do not fit {gpus} GPUs; to share them, lower resources: gpus_per_worker")
    return asked_for or slots


def _threads_asked_for(workers: int) -> int:
    """Returns OMP_NUM_THREADS as far as the cores allow, and otherwise 1.

    Threads wait for one another, so more than one is far slower wherever other programs want the cores too.
    """
    cores_each = max(1, allotted_cores() // workers)
    return min(count_in("OMP_NUM_THREADS") or 1, cores_each)


@contextmanager
def _on_cluster(address: str, setup: WorkerSetup, workers: int | None, worker_bytes: int) -> Iterator[Pool]:
    with ray_session.joined(address):
        from factory.execution.ray.pool import RayPool

        pool = RayPool(setup, workers, worker_bytes)
        pool.check_nodes()
        yield pool


@contextmanager
def _on_this_machine(setup: WorkerSetup, workers: int, jobs: Jobs) -> Iterator[Pool]:
    """One CPU worker runs in this process, and anything more in a private Ray.

    Even a single GPU worker gets a process of its own if Ray can start, because after a fault of the GPU nothing in
    that process works again.
    """
    gpus = jobs.plan.local_gpus
    one_worker_will_do = workers == 1 or len(jobs) == 1
    uses_ray = gpus > 0 or not one_worker_will_do
    with ExitStack() as stack:
        if uses_ray:
            try:
                stack.enter_context(ray_session.private(cores=workers * setup.threads, gpus=gpus))
            except BadInput, ImportError:
                if not one_worker_will_do:
                    raise
                uses_ray = False
        if uses_ray:
            from factory.execution.ray.pool import RayPool

            yield RayPool(setup, workers)
        else:
            yield InProcessPool(setup)
