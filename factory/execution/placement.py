"""Chooses where a run's work is done: in this process, in a private Ray, or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from factory.errors import BadInput
from factory.execution import ray_session
from factory.execution.ledger import Ledger
from factory.execution.memory import has_gpu_driver, most_needed
from factory.execution.messages import WorkerSetup, code_version
from factory.execution.pool import InProcess, Pool
from factory.inputs.manifest import Resources
from factory.machine import allotted_cores, count_in, free_memory

_WORTH_RAY_SECONDS = 25  # less work than this is done before Ray and its workers would have started


def _local_gpus(device: str) -> int:
    """PyTorch has the last word, but takes seconds to load, so it is asked only where there is a driver."""
    if device == "cpu" or not (device == "cuda" or has_gpu_driver()):
        return 0
    import torch

    from factory.synthesis.devices import choose_device

    return torch.cuda.device_count() if choose_device(device).type == "cuda" else 0


@contextmanager
def open_pool(resources: Resources, address: str | None, ledger: Ledger, notice: str) -> Iterator[Pool]:
    memory, _ = most_needed(ledger.study, ledger.groups, resources.batch_size)
    setup = WorkerSetup(
        output=ledger.study.store.location,
        notice=notice,
        version=code_version(),
        device=resources.device,
        threads=1,  # whatever the job's size, so that a stimulus gets the same bytes in any run
        gpu_share=resources.gpus_per_worker,
        batch_size=resources.batch_size,
        store_patience=resources.store_patience,
    )
    if address:
        with ray_session.joined(address):
            from factory.execution.ray_pool import RayPool

            pool = RayPool(setup, resources.workers, memory)
            pool.check_nodes()
            yield pool
        return

    cores, gpus = allotted_cores(), _local_gpus(resources.device)
    if gpus:
        room = gpus * int(1 / resources.gpus_per_worker + 1e-6)
        workers, setup = resources.workers or room, setup._replace(device="cuda")
        if workers > room:
            raise BadInput(f"{workers} workers do not fit {gpus} GPUs; lower resources: gpus_per_worker to share them")
    elif resources.workers:
        # Threads wait for one another, so more than one is far slower wherever other programs want the cores too.
        threads = max(1, min(count_in("OMP_NUM_THREADS") or 1, cores // resources.workers))
        workers, setup = resources.workers, setup._replace(device="cpu", threads=threads)
    else:
        workers = max(1, min(cores, free_memory() // memory)) if ledger.total_cost > _WORTH_RAY_SECONDS else 1
        setup = setup._replace(device="cpu")
    if workers == 1 or len(ledger.settled) == 1:
        yield InProcess(setup)
        return
    with ray_session.private(workers * setup.threads, gpus):
        from factory.execution.ray_pool import RayPool

        yield RayPool(setup, workers)
