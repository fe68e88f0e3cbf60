"""Chooses where a run's work is done: in this process, in a private Ray, or on a cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from factory.errors import BadInput
from factory.execution.plan.jobs import Jobs
from factory.execution.plan.memory import most_needed, workers_that_fit
from factory.execution.ray import session as ray_session
from factory.execution.schedule.pool import InProcess, Pool
from factory.execution.worker.messages import WorkerSetup
from factory.execution.worker.node_check import code_version
from factory.inputs.manifest.reading import Resources
from factory.machine import allotted_cores, count_in
from factory.synthesis.devices.kinds import CPU, GPU


@contextmanager
def open_pool(resources: Resources, address: str | None, jobs: Jobs, activity_key: str) -> Iterator[Pool]:
    memory, _ = most_needed(jobs.study, jobs.plan.groups, resources.batch_size)
    setup = WorkerSetup(
        output=jobs.study.store.location,
        activity_key=activity_key,
        version=code_version(),
        device=resources.device,
        tuning=resources.tuning,
        threads=1,  # whatever the job's size, so that a stimulus gets the same bytes in any run
        gpu_share=resources.gpus_per_worker,
        batch_size=resources.batch_size,
        store_patience=resources.store_patience,
    )
    if address:
        with ray_session.joined(address):
            from factory.execution.ray.pool import RayPool

            pool = RayPool(setup, resources.workers, memory)
            pool.check_nodes()
            yield pool
        return

    cores, gpus = allotted_cores(), jobs.plan.local_gpus
    if gpus:
        room = gpus * int(1 / resources.gpus_per_worker + 1e-6)
        workers, setup = resources.workers or room, setup._replace(device=GPU.name)
        if workers > room:
            raise BadInput(f"{workers} workers do not fit {gpus} GPUs; lower resources: gpus_per_worker to share them")
    elif resources.workers:
        # Threads wait for one another, so more than one is far slower wherever other programs want the cores too.
        threads = max(1, min(count_in("OMP_NUM_THREADS") or 1, cores // resources.workers))
        workers, setup = resources.workers, setup._replace(device=CPU.name, threads=threads)
    else:
        workers = workers_that_fit(memory, jobs.total_cost)
        setup = setup._replace(device=CPU.name)
    is_alone = workers == 1 or jobs.plan.left == 1
    with ExitStack() as session:
        # Even one GPU gets a process of its own, as after a fault nothing in that process works again.
        if gpus or not is_alone:
            try:
                session.enter_context(ray_session.private(workers * setup.threads, gpus))
            except BadInput, ImportError:
                if not is_alone:
                    raise
            else:
                from factory.execution.ray.pool import RayPool

                yield RayPool(setup, workers)
                return
        yield InProcess(setup)
