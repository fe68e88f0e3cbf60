"""CPU kernels, compiled by Numba. Other devices use PyTorch's own operators."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

import torch

_HAS_NUMBA = find_spec("numba") is not None  # a machine with PyTorch alone can still synthesize
_ALLOWED = ContextVar("kernels are allowed", default=True)


@contextmanager
def switched_off() -> Iterator[None]:
    """In this thread, the CPU then takes the path of other devices."""
    token = _ALLOWED.set(False)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def can_take(tensor: torch.Tensor) -> bool:
    return _HAS_NUMBA and _ALLOWED.get() and tensor.is_cpu and tensor.dtype in (torch.float32, torch.complex64)
