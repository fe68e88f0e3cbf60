"""The one place that knows a device: its precision, its memory, its faults, and how to minimize on it."""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from factory.errors import BadInput, unknown
from factory.synthesis.devices import AUTO, CPU, GPU, KINDS
from factory.synthesis.lbfgs import Descent, Lbfgs, Problem

OnProgress = Callable[[float], None]  # receives the share of the work that is done

_STEPS_BETWEEN_READS = 16  # on an accelerator
_USABLE_MEMORY = 0.8


class Backend:
    def __init__(self, device: str = CPU.name) -> None:
        self.device = torch.device(device)
        self.is_cpu = self.device.type == CPU.name

    def minimize(
        self,
        problem: Problem,
        iterations: int,
        progress: OnProgress = lambda share: None,
        budgets: torch.Tensor | None = None,
    ) -> Descent:
        """Steps until every member has stalled, or has used its iterations or its own number in `budgets`."""
        optimizer = Lbfgs(problem, iterations, budgets)
        while optimizer.is_active():
            for _ in range(1 if self.is_cpu else _STEPS_BETWEEN_READS):
                optimizer.step()
            progress(optimizer.share_done())
        return optimizer.result()

    def batch_limit(self, bytes_each: int, share: float) -> int:
        """How many stimuli to make at once, in a `share` of the device.

        A CPU gains nothing from batches, and alone a stimulus gets the same bytes whatever else is in the run.
        """
        if self.is_cpu:
            return 1
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info(self.device)
        return max(1, int(_USABLE_MEMORY * min(free, share * total) / bytes_each))

    def describe(self, has_convolutions: bool) -> dict[str, str]:
        """The catalog's `device` and `precision`. PyTorch has a TF32 switch for convolutions, and one for products."""
        if self.is_cpu:
            kind = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
            return {"device": f"cpu ({kind}, threads: {torch.get_num_threads()})", "precision": "float32"}
        is_tf32 = torch.backends.cuda.matmul.allow_tf32 or (has_convolutions and torch.backends.cudnn.allow_tf32)
        return {"device": torch.cuda.get_device_name(self.device), "precision": "tf32" if is_tf32 else "float32"}


def gpu_count(name: str) -> int:
    """How many GPUs a manifest's `device` gets on this machine."""
    if name not in (AUTO, *KINDS):
        raise BadInput(unknown("device", name, (AUTO, *KINDS)))
    if name == GPU.name and not torch.cuda.is_available():
        raise BadInput("device is cuda, but PyTorch sees no GPU; install a CUDA build or set device: cpu")
    return torch.cuda.device_count() if name != CPU.name and torch.cuda.is_available() else 0


def open_backend(name: str = AUTO) -> Backend:
    """A GPU can be listed and still fail at its first operation, so one is tried."""
    backend = Backend(GPU.name if gpu_count(name) else CPU.name)
    try:
        torch.ones(2, 2, device=backend.device).square().sum().item()
    except RuntimeError as error:
        raise BadInput(f"its {backend.device} device fails at once ({str(error).strip().splitlines()[0]})") from None
    return backend


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator and the CUDA libraries raise a plain RuntimeError.
    markers = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(text in str(error) for text in markers)


def is_broken(error: BaseException) -> bool:
    """After a CUDA fault, nothing more will work in this process."""
    return isinstance(error, torch.AcceleratorError) and not is_out_of_memory(error)
