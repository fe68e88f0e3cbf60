"""Decides whether a kernel or its plain PyTorch function does the work."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

import torch

from factory.synthesis.settings.devices import kernels_are_wanted

_HAS_NUMBA = find_spec("numba") is not None  # A machine with PyTorch alone can still synthesize.
_ALLOWED = ContextVar("kernels are allowed", default=True)


@contextmanager
def switched_off() -> Iterator[None]:
    """Makes the CPU take the plain functions, as a GPU does. It affects only the current thread."""
    token = _ALLOWED.set(False)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def are_on() -> bool:
    """They are, unless Numba is missing, the user has set FACTORY_KERNELS=off, or this thread has `switched_off`."""
    return _HAS_NUMBA and _ALLOWED.get() and kernels_are_wanted()


def can_take(tensor: torch.Tensor) -> bool:
    """Whether the tensor is on the CPU and of single precision, and the kernels are on."""
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.complex64) and are_on()
