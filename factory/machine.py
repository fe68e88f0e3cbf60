"""What this process may use of the machine. Slurm and containers grant less than the hardware has."""

import ctypes
import os
import platform
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

IS_WINDOWS = os.name == "nt"
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in versions 1 and 2. Each may set a limit."""
    memberships = ["0::/", f"0:{controller}:/"]
    with suppress(OSError):
        memberships += _MEMBERSHIP.read_text().splitlines()
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = PurePosixPath(group.lstrip("/"))
            yield from (_CGROUPS / (controllers and controller) / one for one in (path, *path.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    with suppress(OSError, ValueError):  # no such limit, or "max"
        return [int(word) for name in names for word in (group / name).read_text().split()]
    return []


def count_in(variable: str) -> int | None:
    """Slurm writes `2(x3)` for three nodes with 2 each, and OpenMP takes a list. Zero means no limit."""
    found = re.match(r"\s*(\d+)", os.environ.get(variable, ""))
    return int(found[1]) or None if found else None


def allotted_cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if slurm := count_in("SLURM_CPUS_PER_TASK") or count_in("SLURM_CPUS_ON_NODE"):
        limits.append(slurm)
    for group in _groups("cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            limits.append(max(1, quota[0] // quota[1]))
    return min(limits)


def allotted_memory() -> int:
    """In bytes."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for group in _groups("memory"):
        limits += _numbers(group, "memory.max") + _numbers(group, "memory.limit_in_bytes")
    for name, count in ("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", allotted_cores()):
        if megabytes := count_in(name):
            limits.append(megabytes * count * 2**20)
    return min(limits)


def free_memory() -> int:
    import psutil

    return min(allotted_memory(), psutil.virtual_memory().available)


def address_space_advice() -> str | None:
    """Where `ulimit -v` is set. It is then the likely cause of any strange failure."""
    try:
        import resource
    except ImportError:
        return None
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return None
    return f"`ulimit -v` allows {gigabytes(limit)}, and libraries reserve far more than they use; raise it"


def ending_signals() -> list[signal.Signals]:
    """Those that ask a process to end, as far as this system has them. SIGHUP comes when a terminal closes."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # as under `nohup`


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, and every evaluation then pays to fault them in again.

    This cannot be undone, so it is only for the factory's own processes.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)  # or each thread would keep a heap of its own


def keep_some_freed_memory() -> None:
    """For a caller's process, whose settings are not ours to change.

    Once glibc has seen a block of nearly 32 MB freed, it keeps twice that for reuse (M_MMAP_THRESHOLD in mallopt(3)).
    """
    bytes(31 * 2**20)


def gigabytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GB"
