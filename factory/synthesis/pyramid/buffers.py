"""Memory for the pyramid's kernels."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.kernels.common import Floats, flat

Integers = NDArray[np.intp]
_LINE = 64  # bytes


def floats(*shape: int, zeroed: bool = False) -> Floats:
    """Starts on a line of the cache. NumPy, unlike PyTorch, asks for huge pages, which are far cheaper to fault in."""
    count = math.prod(shape)
    spare = (np.zeros if zeroed else np.empty)(count + _LINE // 4, np.float32)
    return spare[-spare.ctypes.data % _LINE // 4 :][:count].reshape(shape)


def as_array(tensor: Tensor) -> Floats:
    return flat(tensor).reshape(tensor.shape)
