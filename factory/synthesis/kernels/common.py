"""What the kernels share: compiler settings, and views of tensors."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.kernels.simd import LANES

Floats = NDArray[np.float32]

compiled = njit(nogil=True, cache=True, error_model="numpy")
inlined = njit(nogil=True, forceinline=True, error_model="numpy", _nrt=False)
# Sums may be reordered, so that plain loops vectorize. NaN and infinity keep their meaning.
vectorized = njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}, _nrt=False)


def flat(tensor: Tensor) -> Floats:
    return tensor.detach().float().contiguous().view(-1).numpy()


@compiled
def aligned(size: int) -> Floats:
    buffer = np.empty(size + LANES, np.float32)
    return buffer[-np.intp(buffer.ctypes.data) % 64 // 4 :]
