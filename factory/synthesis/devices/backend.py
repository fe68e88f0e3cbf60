"""The one place that knows a device: its precision, its memory, its faults, and how to minimize on it."""

import math
import platform
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from factory.errors import BadInput, WrongDevice
from factory.synthesis.devices.kinds import AUTO, CPU, GPU, Tuning, gpu_by_its_driver, read_device
from factory.synthesis.optimize.lbfgs import GIVE_UP_AFTER, Descent, Lbfgs, Problem

OnProgress = Callable[[float], None]  # receives the share of the work that is done

_STEPS_BETWEEN_READS = 16  # on an accelerator, at most
_USABLE_MEMORY = 0.8
# The CPU's allocator and the CUDA libraries raise a plain RuntimeError when memory runs out.
_OUT_OF_MEMORY_TEXTS = (
    "can't allocate memory",
    "out of memory",
    "ALLOC_FAILED",  # cuBLAS and cuFFT
    "ALLOCATION_FAILED",  # cuDNN
    "CUFFT_INTERNAL_ERROR",  # cuFFT, when it has no room for a plan
    "unable to find an engine",  # cuDNN, when no algorithm's workspace fits
    "Unable to find a valid cuDNN algorithm",
)


class Backend:
    def __init__(self, device: str = CPU.name, tuning: Tuning | None = None) -> None:
        self.device = torch.device(device)
        self.is_cpu = self.device.type == CPU.name
        self.tuning = tuning if tuning and not self.is_cpu else Tuning()

    def minimize(
        self,
        problem: Problem,
        iterations: int,
        progress: OnProgress = lambda share: None,
        budgets: torch.Tensor | None = None,
    ) -> Descent:
        """Steps until every member has stalled, or has used its iterations or its own number in `budgets`."""
        optimizer = Lbfgs(problem, iterations, budgets)
        most_iterations = iterations if budgets is None else int(budgets.max())
        step = optimizer.step
        if self.tuning.cuda_graphs:
            from factory.synthesis.devices.cuda_graphs import (
                recorded,  # it loads PyTorch's compiler, which takes seconds
            )

            step = recorded(step)
        share_done = 0.0
        for _ in range(most_iterations * GIVE_UP_AFTER + 1):  # more steps than any descent can take
            if not optimizer.is_active():
                return optimizer.result()
            steps_left = max(1, math.ceil((1 - share_done) * most_iterations))
            for _ in range(1 if self.is_cpu else min(steps_left, _STEPS_BETWEEN_READS)):
                step()
            share_done = optimizer.share_done()
            progress(share_done)
        raise WrongDevice(f"steps have no effect on its {self.device.type} device; turn cuda_graphs off")

    def half_precision(self) -> AbstractContextManager[object]:
        """Where that was asked for. It is bfloat16, as float16 would overflow on losses of 1e9."""
        if not self.tuning.half_precision:
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)  # a graph cannot use the cache

    def batch_limit(self, bytes_each: int, share: float) -> int:
        """How many stimuli to make at once, in a `share` of the device.

        A CPU gains nothing from batches, and alone a stimulus gets the same bytes whatever else is in the run.
        """
        if self.is_cpu:
            return 1
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info(self.device)
        return max(1, int(_USABLE_MEMORY * min(free, share * total) / bytes_each))

    def describe(self, has_convolutions: bool, takes_half_precision: bool = False) -> dict[str, str]:
        """The catalog's `device` and `precision`."""
        if self.is_cpu:
            kind = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
            return {"device": f"cpu ({kind}, threads: {torch.get_num_threads()})", "precision": "float32"}
        if takes_half_precision and self.tuning.half_precision:
            precision = "bfloat16"
        else:
            precision = "tf32" if _uses_tf32(has_convolutions) else "float32"
        return {"device": torch.cuda.get_device_name(self.device), "precision": precision}


def _uses_tf32(has_convolutions: bool) -> bool:
    """PyTorch has one switch for matrix products and one for convolutions. Older GPUs ignore both."""
    switches = [torch.backends.cuda.matmul.fp32_precision]
    if has_convolutions:
        switches.append(torch.backends.cudnn.conv.fp32_precision)  # type: ignore[attr-defined]
    return "tf32" in switches and torch.cuda.is_tf32_supported()


def _has_kernels_for(major: int, minor: int) -> bool:
    """Machine code (sm) also runs on later GPUs of its generation, and PTX (compute) on any later one."""
    for form, built_major, built_minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())):
        if (int(built_major), int(built_minor)) <= (major, minor) and (form == "compute" or int(built_major) == major):
            return True
    return False


def _why_unusable() -> str | None:
    """If a GPU is there, but this PyTorch cannot compute on it."""
    build = f"PyTorch {torch.__version__}"
    if not torch.cuda.is_available():
        if not (gpu := gpu_by_its_driver()):
            return None
        cause = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "was built without CUDA"
        return f"a GPU is there ({gpu}) but unusable, as {build} {cause}"
    for index in range(torch.cuda.device_count() if torch.version.cuda else 0):  # ROCm numbers its GPUs otherwise
        if not _has_kernels_for(*torch.cuda.get_device_capability(index)):
            return (
                f"a GPU is there ({torch.cuda.get_device_name(index)}) but unusable, as {build} has no kernels for it"
            )
    return None


def gpu_count(name: str, on_remark: Callable[[str], None] = warnings.warn) -> int:
    """How many GPUs a manifest's `device` gets on this machine."""
    if (name := read_device(name)) == CPU.name:
        return 0
    if cause := _why_unusable():
        cause += (
            "; install a build that fits with `uv pip install --reinstall --torch-backend=auto torch torchvision`, or "
            "choose one at pytorch.org (GPUs as old as the V100 need one for CUDA 12.6)"
        )
        if name == GPU.name:
            raise BadInput(cause)
        on_remark(f"{cause}. The CPU is used meanwhile.")
        return 0
    if name == GPU.name and not torch.cuda.is_available():
        raise BadInput("PyTorch sees no CUDA GPU; install a CUDA build of PyTorch, or set device: cpu")
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def open_backend(name: str = AUTO, tuning: Tuning | None = None) -> Backend:
    """A GPU can be listed and still fail at its first operation, so one is tried."""
    backend = Backend(GPU.name if gpu_count(name) else CPU.name, tuning)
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
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return any(text in str(error) for text in _OUT_OF_MEMORY_TEXTS)


def is_broken(error: BaseException) -> bool:
    """After a CUDA fault, nothing more will work in this process."""
    return isinstance(error, torch.AcceleratorError) and not is_out_of_memory(error)
