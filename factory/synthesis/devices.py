"""Sets a process up for synthesis, and describes its device."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from factory.errors import BadInput, unknown

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, and every evaluation then pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)  # or each thread would keep a heap of its own


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise BadInput(unknown("device", name, ("auto", "cpu", "cuda")))
    if name == "cuda" and not torch.cuda.is_available():
        raise BadInput("device is cuda, but PyTorch sees no GPU; install a CUDA build or set device: cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def describe(device: torch.device) -> dict[str, str]:
    """The catalog's `device` and `precision`."""
    if device.type == "cuda":
        precision = "tf32" if torch.backends.cudnn.allow_tf32 else "float32"
        return {"device": torch.cuda.get_device_name(device), "precision": precision}
    kind = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {"device": f"cpu ({kind}, threads: {torch.get_num_threads()})", "precision": "float32"}


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator and the CUDA libraries raise a plain RuntimeError.
    markers = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(text in str(error) for text in markers)


def is_broken(error: BaseException) -> bool:
    """After a CUDA fault, nothing more will work in this process."""
    return isinstance(error, torch.AcceleratorError) and not is_out_of_memory(error)
