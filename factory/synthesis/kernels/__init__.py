"""CPU kernels, compiled by Numba. Other devices use PyTorch's own operators."""

from importlib.util import find_spec

import torch

_HAS_NUMBA = find_spec("numba") is not None  # a machine with PyTorch alone can still synthesize


def can_take(tensor: torch.Tensor) -> bool:
    return _HAS_NUMBA and tensor.is_cpu and tensor.dtype in (torch.float32, torch.complex64)
