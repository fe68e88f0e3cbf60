"""Records an optimizer's step as one CUDA graph, which spares launching each of its kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

Step = Callable[[], None]

_STEPS_BEFORE_CAPTURE = 3  # cuDNN and cuFFT make their plans in these, as they cannot while a graph is captured
# PyTorch tags the operators whose result the host must wait for.
_TAGS_OF_READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# Two more have no such tag. One makes a tensor from a Python list, and the other reads a solver's status.
_UNTAGGED_EXCHANGES = {"aten::lift_fresh", "aten::_linalg_check_errors"}


class HostWatch(TorchDispatchMode):
    """Notices whether any operator exchanges values with the host, which a graph cannot record."""

    def __init__(self) -> None:
        super().__init__()
        self.needs_host = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs) if kwargs else func(*args)
        tensors = [leaf for leaf in tree_leaves((args, result)) if isinstance(leaf, torch.Tensor)]
        devices = {tensor.device for tensor in tensors if tensor.ndim > 0}  # a scalar may stay on the host
        is_transfer = len(devices) > 1
        if is_transfer or _reads_values(func, tensors) or func.name() in _UNTAGGED_EXCHANGES:
            self.needs_host = True
        return result


def _reads_values(operator: Any, tensors: list[torch.Tensor]) -> bool:
    if operator is torch.ops.aten.index.Tensor:  # its shape depends on values only if the index is a mask
        return any(tensor.dtype == torch.bool for tensor in tensors)
    return not _TAGS_OF_READING.isdisjoint(operator.tags)


def recorded(step: Step) -> Step:
    """Takes the first few steps, and returns a function that takes each further one by replaying a graph.

    It returns `step` itself if a step needs the host, as one with a lab's own module may.
    """
    # PyTorch requires that the steps before a capture run on a stream of their own.
    side_stream = torch.cuda.Stream()
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        for _ in range(_STEPS_BEFORE_CAPTURE - 1):
            step()
        with HostWatch() as watch:
            step()
    torch.cuda.current_stream().wait_stream(side_stream)
    if watch.needs_host:
        return step
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # other threads prepare and store meanwhile
        step()
    return graph.replay
