"""What the kernels share: compiler settings, and views of tensors."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.kernels.simd import LANES

Floats = NDArray[np.float32]

_COMMON: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_LEAF: dict[str, Any] = _COMMON | {"_nrt": False}  # allocates nothing, and so need count no references

compiled: Any = njit(cache=True, **_COMMON)
inlined: Any = njit(forceinline=True, **_LEAF)
# Sums may be reordered, so that plain loops vectorize. NaN and infinity keep their meaning.
vectorized: Any = njit(cache=True, fastmath={"reassoc", "contract", "nsz"}, **_LEAF)


def flat(tensor: Tensor) -> Floats:
    return tensor.detach().float().contiguous().view(-1).numpy()


@compiled
def aligned(size: int) -> Floats:
    buffer = np.empty(size + LANES, np.float32)
    return buffer[-np.intp(buffer.ctypes.data) % 64 // 4 :]
