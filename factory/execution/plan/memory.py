"""How much memory a worker needs, and how many workers this machine can hold."""

from collections.abc import Iterable
from typing import NamedTuple

from factory.errors import BadInput
from factory.execution.plan.remaining import Group
from factory.inputs.study.building import Study
from factory.machine import allotted_cores, allotted_memory, free_memory, gigabytes

_IDLE_WORKER_BYTES = 2**30  # for PyTorch and a network
# Less work than this is finished before Ray and its workers would have started.
_LEAST_SECONDS_WORTH_RAY = 25


class MemoryNeed(NamedTuple):
    worker_bytes: int
    stimulus: str  # describes the variant and the size that need this much


def largest_need(study: Study, groups: Iterable[Group]) -> MemoryNeed:
    """Returns the memory that a CPU worker needs for the most demanding of these groups."""
    kinds = {(group.variant_index, study.frame(*group)) for group in groups}
    needs = [(study.variants[index].setting.memory(frame), index, frame) for index, frame in kinds]
    bytes_each, variant_index, frame = max(needs)
    at_once = study.manifest.resources.batch_size or 1
    return MemoryNeed(
        worker_bytes=_IDLE_WORKER_BYTES + bytes_each * at_once,
        stimulus=f"{study.variants[variant_index].name} at {frame} px",
    )


def refuse_if_too_large(study: Study, groups: Iterable[Group]) -> None:
    """Checks work for the CPU, where the system would kill a worker without a word. A GPU that runs out says so."""
    need = largest_need(study, groups)
    allotted = allotted_memory()
    if need.worker_bytes > allotted:
        to_lower = "size or batch_size" if study.manifest.resources.batch_size else "size"
        raise BadInput(
            f"{need.stimulus} needs about {gigabytes(need.worker_bytes)} of memory, and this machine allows "
            f"{gigabytes(allotted)}; use a smaller {to_lower}, or a cluster (plan --cluster, run --address)"
        )


def default_cpu_workers(worker_bytes: int, seconds_of_work: float) -> int:
    """Returns one worker for each core that the free memory allows, or just one if there is little work."""
    if seconds_of_work <= _LEAST_SECONDS_WORTH_RAY:
        return 1
    return max(1, min(allotted_cores(), free_memory() // worker_bytes))
