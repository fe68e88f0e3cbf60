"""What the kernels share: compiler settings, and views of tensors."""

import math
from typing import Any

import numpy as np
import torch
from numba import config, njit
from numpy.typing import NDArray
from torch import Tensor

from factory.cache import writable_folder
from factory.synthesis.kernels.simd import LANES

Floats = NDArray[np.float32]
Bits = NDArray[np.uint16]  # one for each 16 floats

_COMMON: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_LEAF: dict[str, Any] = _COMMON | {"_nrt": False}  # allocates nothing, and so need count no references
_FOLDER = str(writable_folder() / "kernels")


def _cached(**options: Any) -> Any:
    """Numba's own choice, beside the source or in the home folder, fails in a read-only container."""

    def decorate(function: Any) -> Any:
        settings = vars(config)
        before = settings["CACHE_DIR"]  # it is read now, and belongs to the caller's process afterwards
        settings["CACHE_DIR"] = _FOLDER
        try:
            return njit(cache=True, **options)(function)
        finally:
            settings["CACHE_DIR"] = before

    return decorate


compiled = _cached(**_COMMON)
inlined: Any = njit(forceinline=True, **_LEAF)
# Sums may be reordered, so that plain loops vectorize. NaN and infinity keep their meaning.
vectorized = _cached(fastmath={"reassoc", "contract", "nsz"}, **_LEAF)


def flat(tensor: Tensor) -> Floats:
    return tensor.detach().float().contiguous().view(-1).numpy()


@compiled
def aligned(size: int) -> Floats:
    buffer = np.empty(size + LANES, np.float32)
    return buffer[-np.intp(buffer.ctypes.data) % 64 // 4 :]


def empty(*shape: int) -> Tensor:
    """For a kernel's result. NumPy asks for huge pages, so fresh memory takes fewer faults than PyTorch's does."""
    size = math.prod(shape)
    return torch.from_numpy(aligned.py_func(size)[:size]).view(shape)
