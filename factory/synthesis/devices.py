"""Chooses a device, and describes it."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from factory.errors import BadInput, unknown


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


def try_out(device: torch.device) -> None:
    """A GPU can be listed and still fail at its first operation."""
    try:
        torch.ones(2, 2, device=device).square().sum().item()
    except RuntimeError as error:
        raise BadInput(f"its {device.type} device fails at once ({str(error).strip().splitlines()[0]})") from None


def describe(device: torch.device, has_convolutions: bool) -> dict[str, str]:
    """The catalog's `device` and `precision`. PyTorch has one TF32 switch for convolutions, and one for products."""
    if device.type == "cuda":
        is_tf32 = torch.backends.cuda.matmul.allow_tf32 or (has_convolutions and torch.backends.cudnn.allow_tf32)
        return {"device": torch.cuda.get_device_name(device), "precision": "tf32" if is_tf32 else "float32"}
    kind = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {"device": f"cpu ({kind}, threads: {torch.get_num_threads()})", "precision": "float32"}


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator and the CUDA libraries raise a plain RuntimeError.
    markers = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(text in str(error) for text in markers)


def is_broken(error: BaseException) -> bool:
    """After a CUDA fault, nothing more will work in this process."""
    return isinstance(error, torch.AcceleratorError) and not is_out_of_memory(error)
