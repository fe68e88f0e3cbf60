"""What the kernels share: compiler settings, memory, and views of tensors."""

import math
from typing import Any

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name
from numba import config, njit
from numba.core import event
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.kernels.compilation import ACTIVITY, cache_folder
from factory.synthesis.kernels.registers import CPU_FEATURES
from factory.synthesis.kernels.simd import LANES

Floats = NDArray[np.float32]
Integers = NDArray[np.intp]
Bits = NDArray[np.uint16]  # one for each 16 floats

_COMMON: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_LEAF: dict[str, Any] = _COMMON | {"_nrt": False}  # allocates nothing, and so need count no references
_FOLDER = str(cache_folder(vars(config)["CPU_NAME"] or get_host_cpu_name(), CPU_FEATURES))


class _CompilerListener(event.Listener):
    """Numba calls it only when it compiles, and not when it loads a kernel from the cache."""

    def on_start(self, event: object) -> None:
        ACTIVITY.note_start()

    def on_end(self, event: object) -> None:
        ACTIVITY.note_end()


event.register("numba:compile", _CompilerListener())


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


def as_array(tensor: Tensor) -> Floats:
    return flat(tensor).reshape(tensor.shape)


@compiled
def aligned(size: int) -> Floats:
    """Like `floats`, inside a kernel."""
    buffer = np.empty(size + LANES, np.float32)
    return buffer[-np.intp(buffer.ctypes.data) % 64 // 4 :]


def floats(*shape: int, zeroed: bool = False) -> Floats:
    """Starts on a line of the cache. NumPy, unlike PyTorch, asks for huge pages, which are far cheaper to fault in."""
    count = math.prod(shape)
    spare = (np.zeros if zeroed else np.empty)(count + LANES, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:count].reshape(shape)


def empty(*shape: int) -> Tensor:
    return torch.from_numpy(floats(*shape))
