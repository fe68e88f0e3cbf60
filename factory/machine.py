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

# Linux limits a container or a Slurm job through control groups. psutil and `os` report only the hardware.
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")

# These are the parameters of glibc's mallopt(3).
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def allotted_cores() -> int:
    """Returns the least of what the process's affinity, Slurm and its control groups allow."""
    limits = [_cores_by_affinity()]
    slurm_cores = count_in("SLURM_CPUS_PER_TASK")
    if slurm_cores is None:
        slurm_cores = count_in("SLURM_CPUS_ON_NODE")
    if slurm_cores:
        limits.append(slurm_cores)
    for group in _control_groups("cpu"):
        group_cores = _cores_by_quota(group)
        if group_cores:
            limits.append(group_cores)
    return min(limits)


def _cores_by_affinity() -> int:
    """`os.process_cpu_count` does this from Python 3.13 on, but GPU hosts run this file on 3.12."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _cores_by_quota(group: Path) -> int | None:
    """A control group may use a quota of processor time in each period. Returns None if it has no such limit."""
    numbers = _read_numbers(group / "cpu.max")
    if not numbers:  # version 1 of control groups has a file for each number
        numbers = _read_numbers(group / "cpu.cfs_quota_us") + _read_numbers(group / "cpu.cfs_period_us")
    if len(numbers) != 2:
        return None
    quota, period = numbers
    return max(1, quota // period) if quota > 0 else None


def allotted_memory() -> int:
    """Returns the least of what the hardware, Slurm and the process's control groups allow, in bytes."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for group in _control_groups("memory"):
        limits += _read_numbers(group / "memory.max")
        limits += _read_numbers(group / "memory.limit_in_bytes")  # in version 1 of control groups
    megabytes_per_node = count_in("SLURM_MEM_PER_NODE")
    if megabytes_per_node:
        limits.append(megabytes_per_node * 2**20)
    megabytes_per_core = count_in("SLURM_MEM_PER_CPU")
    if megabytes_per_core:
        limits.append(megabytes_per_core * allotted_cores() * 2**20)
    return min(limits)


def free_memory() -> int:
    """Returns the bytes that the machine has available now, up to those that the process is allotted."""
    import psutil

    return min(allotted_memory(), psutil.virtual_memory().available)


def _control_groups(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's control groups and of all above them, as each may set a limit."""
    # A line is "number:controllers:group". Version 2 names no controllers, and version 1 has a tree for each.
    # A container sees its own group at the root of a tree, whatever the line says.
    lines = ["0::/", f"0:{controller}:/"]
    with suppress(OSError):
        lines += _MEMBERSHIP.read_text().splitlines()
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            root = _CGROUPS
        elif controller in controllers.split(","):
            root = _CGROUPS / controller
        else:
            continue
        path = PurePosixPath(group.lstrip("/"))
        for folder in path, *path.parents:
            yield root / folder


def _read_numbers(file: Path) -> list[int]:
    """Returns nothing if the file is missing or says "max". Both mean that there is no limit."""
    try:
        return [int(word) for word in file.read_text().split()]
    except (OSError, ValueError):
        return []


def count_in(variable: str) -> int | None:
    """Returns the number with which an environment variable starts, or None if there is none or it is zero.

    Slurm writes `2(x3)` for three nodes with 2 each, and OpenMP takes a list. To both, zero means no limit.
    """
    match = re.match(r"\s*(\d+)", os.environ.get(variable, ""))
    if match is None or int(match[1]) == 0:
        return None
    return int(match[1])


def address_space_advice() -> str | None:
    """Returns advice if `ulimit -v` is set, as that is then the likely cause of any strange failure."""
    try:
        import resource
    except ImportError:  # on Windows
        return None
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return None
    return f"`ulimit -v` allows {gigabytes(limit)}, and libraries reserve far more than they use; raise it"


def ending_signals() -> list[signal.Signals]:
    """Returns this system's signals that ask a process to end. SIGHUP comes when a terminal closes.

    A signal that the process was told to ignore, as by `nohup`, is left out.
    """
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
    return [number for number in signals if signal.getsignal(number) != signal.SIG_IGN]


def keep_freed_memory() -> None:
    """Makes glibc keep freed memory for reuse. This cannot be undone, so it is only for the factory's own processes.

    By default glibc returns large blocks to the system, and every step of a synthesis then pays to get them back.
    """
    library, _ = platform.libc_ver()
    if library == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)  # or each thread would keep a heap of its own


def keep_some_freed_memory() -> None:
    """Gains part of what `keep_freed_memory` does, in a caller's process whose settings are not ours to change.

    Once glibc has seen a block of nearly 32 MB freed, it keeps twice that for reuse (M_MMAP_THRESHOLD in mallopt(3)).
    """
    block = bytes(31 * 2**20)
    del block


def gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GB"
