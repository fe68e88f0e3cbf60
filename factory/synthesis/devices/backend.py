"""The one place that knows a device: its precision, its memory, its faults, and how to minimize on it."""

import math
import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from factory.errors import BadInput, WrongDevice
from factory.synthesis import kernels
from factory.synthesis.devices.unusable_gpus import unusable_gpu_message
from factory.synthesis.optimize.lbfgs import GIVE_UP_AFTER, Descent, Lbfgs, Problem
from factory.synthesis.settings.devices import AUTO, CPU, GPU, Tuning, read_device

OnProgress = Callable[[float], None]  # receives the share of the work that is done

_STEPS_BETWEEN_READS = 16  # at most; reading whether a descent has ended makes the CPU wait for the GPU
_USABLE_MEMORY_SHARE = 0.8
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


def ignore_progress(share: float) -> None:
    pass


def part_of(progress: OnProgress, begin: float, end: float) -> OnProgress:
    """The progress of one stage, which takes the whole from the share `begin` to the share `end`."""
    return lambda share: progress(begin + share * (end - begin))


class Backend:
    """A device, and the way in which work is done on it."""

    def __init__(self, device: str = CPU.name, tuning: Tuning | None = None) -> None:
        self.device = torch.device(device)
        self.is_cpu = self.device.type == CPU.name
        self.tuning = Tuning() if tuning is None or self.is_cpu else tuning

    def minimize(
        self,
        problem: Problem,
        iterations: int,
        progress: OnProgress = ignore_progress,
        budgets: torch.Tensor | None = None,
    ) -> Descent:
        """Steps until every member has stalled or has used its iterations.

        `budgets` gives each member a number of its own, from 1 to `iterations`.
        """
        optimizer = Lbfgs(problem, iterations, budgets)
        most_iterations = iterations if budgets is None else int(budgets.max())
        step = optimizer.step
        if self.tuning.cuda_graphs:
            # This import loads PyTorch's compiler, which takes seconds.
            from factory.synthesis.devices.cuda_graphs import recorded

            step = recorded(step)

        steps_between_reads = 1 if self.is_cpu else _STEPS_BETWEEN_READS
        share_done = 0.0
        for _ in range(most_iterations * GIVE_UP_AFTER + 1):  # more steps than any descent can take
            if not optimizer.is_active():
                return optimizer.result()
            steps_left = max(1, math.ceil((1 - share_done) * most_iterations))
            for _ in range(min(steps_left, steps_between_reads)):
                step()
            share_done = optimizer.share_done()
            progress(share_done)
        raise WrongDevice(f"steps have no effect on its {self.device.type} device; turn cuda_graphs off")

    def half_precision(self) -> AbstractContextManager[object]:
        """A context that computes in bfloat16 if the user asked for that. float16 would overflow on losses of 1e9."""
        if not self.tuning.half_precision:
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)  # a graph cannot use the cache

    def batch_limit(self, bytes_each: int, share: float) -> int:
        """How many stimuli to make at once, for a worker that has this `share` of the device's memory."""
        if self.is_cpu:
            # A CPU gains nothing from batches, and alone a stimulus gets the same bytes whatever else is in the run.
            return 1
        torch.cuda.empty_cache()
        free_bytes, total_bytes = torch.cuda.mem_get_info(self.device)
        usable_bytes = _USABLE_MEMORY_SHARE * min(free_bytes, share * total_bytes)
        return max(1, int(usable_bytes / bytes_each))

    def describe(self, has_convolutions: bool, takes_half_precision: bool = False) -> dict[str, str]:
        """The catalog's `device` and `precision`, for a `Model` with these two attributes."""
        if self.is_cpu:
            kind = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
            details = f"{kind}, threads: {torch.get_num_threads()}"
            if not kernels.are_on():  # The plain functions round differently.
                details += ", kernels: off"
            return {"device": f"cpu ({details})", "precision": "float32"}
        if takes_half_precision and self.tuning.half_precision:
            precision = "bfloat16"
        elif _uses_tf32(has_convolutions):
            precision = "tf32"
        else:
            precision = "float32"
        return {"device": torch.cuda.get_device_name(self.device), "precision": precision}


def _uses_tf32(has_convolutions: bool) -> bool:
    """PyTorch has one switch for matrix products and one for convolutions. Older GPUs ignore both."""
    switches = [torch.backends.cuda.matmul.fp32_precision]
    if has_convolutions:
        switches.append(torch.backends.cudnn.conv.fp32_precision)  # type: ignore[attr-defined]
    return "tf32" in switches and torch.cuda.is_tf32_supported()


def gpu_count(name: str, on_remark: Callable[[str], None] = warnings.warn) -> int:
    """How many GPUs a manifest's `device` gets on this machine.

    An unusable GPU is an error under `cuda`. Under `auto` it is told to `on_remark`, and the CPU is used.
    """
    name = read_device(name)
    if name == CPU.name:
        return 0
    problem = unusable_gpu_message()
    if problem:
        if name == GPU.name:
            raise BadInput(problem)
        on_remark(f"{problem}. The CPU is used meanwhile.")
        return 0
    if torch.cuda.is_available():
        return torch.cuda.device_count()
    if name == GPU.name:
        raise BadInput("PyTorch sees no CUDA GPU; install a CUDA build of PyTorch, or set device: cpu")
    return 0


def open_backend(name: str = AUTO, tuning: Tuning | None = None) -> Backend:
    """The backend for a manifest's `device`."""
    backend = Backend(GPU.name if gpu_count(name) else CPU.name, tuning)
    try:
        # A GPU can be listed and still fail at its first operation, so one is tried.
        torch.ones(2, 2, device=backend.device).square().sum().item()
    except RuntimeError as error:
        first_line = str(error).strip().splitlines()[0]
        raise BadInput(f"its {backend.device} device fails at once ({first_line})") from None
    return backend


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Lets PyTorch use this many threads within the context. Their number decides how sums are rounded."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return any(text in str(error) for text in _OUT_OF_MEMORY_TEXTS)


def is_device_fault(error: BaseException) -> bool:
    """Whether the error is a CUDA fault, after which nothing more will work in this process."""
    return isinstance(error, torch.AcceleratorError) and not is_out_of_memory(error)
