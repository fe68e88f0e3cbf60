"""The NumPy arrays on which kernels work: views of tensors, and new memory that starts on a cache line."""

import math

import numpy as np
import torch
from numba.extending import register_jitable
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.kernels.toolkit.compiler import compiled

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.intp]
Bits = NDArray[np.uint16]  # Each element has one bit for each of 16 floats.

_BYTES_IN_LINE = 64
_BYTES_IN_FLOAT = 4
_FLOATS_IN_LINE = _BYTES_IN_LINE // _BYTES_IN_FLOAT


def flat(tensor: Tensor) -> Floats:
    """A tensor's values along one axis. They share its memory if it is contiguous float32."""
    return tensor.detach().float().contiguous().view(-1).numpy()


def as_array(tensor: Tensor) -> Floats:
    return flat(tensor).reshape(tensor.shape)


def new_floats(*shape: int, zeroed: bool = False) -> Floats:
    """NumPy, unlike PyTorch, asks the system for huge pages, which are far cheaper to touch for the first time."""
    count = math.prod(shape)
    allocate = np.zeros if zeroed else np.empty
    memory = allocate(count + _FLOATS_IN_LINE, np.float32)
    start = -memory.ctypes.data % _BYTES_IN_LINE // _BYTES_IN_FLOAT
    return memory[start : start + count].reshape(shape)


def new_tensor(*shape: int) -> Tensor:
    return torch.from_numpy(new_floats(*shape))


@compiled
def new_buffer(count: int) -> Floats:
    """At least `count` floats, for use inside a kernel."""
    memory = np.empty(count + _FLOATS_IN_LINE, np.float32)
    start = -np.intp(memory.ctypes.data) % _BYTES_IN_LINE // _BYTES_IN_FLOAT
    return memory[start:]


@register_jitable  # Both Python and the kernels call it.
def ceil_divide(count: int, size: int) -> int:
    """How many parts of `size` hold `count` items."""
    return (count + size - 1) // size
