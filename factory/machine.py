"""What this process may use of the machine. Slurm and containers grant less than the hardware has."""

import os
from contextlib import suppress
from pathlib import Path


def _cgroup(name: str) -> list[int]:
    with suppress(OSError, ValueError):  # no such limit, or "max"
        return [int(word) for word in (Path("/sys/fs/cgroup") / name).read_text().split()]
    return []


def allotted_cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if slurm := os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE"):
        limits.append(int(slurm))
    if quota := _cgroup("cpu.max"):
        limits.append(max(1, quota[0] // quota[1]))
    return min(limits)


def free_memory() -> int:
    """In bytes."""
    import psutil

    limits = [psutil.virtual_memory().available, *_cgroup("memory.max")]
    for name, count in ("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", allotted_cores()):
        if megabytes := int(os.environ.get(name, 0)):
            limits.append(megabytes * count * 2**20)
    return min(limits)
