"""A stable sort by way of NumPy, which sorts integers with vector instructions, ten times as fast as PyTorch."""

import numpy as np
import torch
from torch import Tensor


def stable_sort(values: Tensor) -> tuple[Tensor, Tensor]:
    """Equals `matching.sorting.plain_sort`.

    Each float becomes the upper half of a 64-bit integer that sorts as it does, and its index the lower half.
    """
    bits = (values.detach() + 0).numpy().view(np.int32)  # Adding zero turns -0 into 0.
    # The bits of negative floats count the wrong way, so all but their sign are flipped.
    flips = (bits >> 31) & 0x7FFFFFFF
    keys = (bits ^ flips).astype(np.int64)
    keys <<= 32
    keys |= np.arange(values.shape[-1])
    keys.sort()
    keys &= 0xFFFFFFFF
    order = torch.from_numpy(keys)
    return values.gather(-1, order), order
