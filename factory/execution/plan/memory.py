"""How much memory a worker needs, and whether this machine has it."""

from collections.abc import Iterable

from factory.errors import BadInput
from factory.inputs.manifest.reading import Resources
from factory.inputs.study.building import Study
from factory.machine import allotted_cores, allotted_memory, free_memory, gigabytes

_IDLE_WORKER_BYTES = 2**30  # PyTorch and a network
_WORTH_RAY_SECONDS = 25  # less work than this is done before Ray and its workers would have started


def most_needed(study: Study, groups: Iterable[tuple[int, int]], batch_size: int | None) -> tuple[int, str]:
    """The bytes of a CPU worker for the largest of these pairs of variant and source, and which that is."""
    frames = {(variant, study.frame(variant, source)) for variant, source in groups}
    each, variant, frame = max((study.variants[index].setting.memory(size), index, size) for index, size in frames)
    return _IDLE_WORKER_BYTES + each * (batch_size or 1), f"{study.variants[variant].name} at {frame} px"


def check(study: Study, groups: Iterable[tuple[int, int]], resources: Resources) -> None:
    """For work on the CPU, as the system would kill the process without a word. A GPU that runs out says so."""
    needed, what = most_needed(study, groups, resources.batch_size)
    if needed > (allotted := allotted_memory()):
        raise BadInput(
            f"{what} needs about {gigabytes(needed)} of memory, and this machine allows {gigabytes(allotted)}; use a "
            f"smaller size{' or batch_size' * bool(resources.batch_size)}, or a cluster (plan --cluster, run --address)"
        )


def workers_that_fit(bytes_each: int, seconds_of_work: float) -> int:
    """On this machine's CPUs."""
    return max(1, min(allotted_cores(), free_memory() // bytes_each)) if seconds_of_work > _WORTH_RAY_SECONDS else 1
