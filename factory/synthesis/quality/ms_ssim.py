"""Multiscale structural similarity (Wang, Simoncelli & Bovik 2003)."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # from fine to coarse
_C1 = 0.01**2
_C2 = 0.03**2
# The paper's window is a Gaussian with an SD of 1.5 px, on 11 taps.
_TAPS = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
_TAPS /= _TAPS.sum()


def ms_ssim(images: Tensor, originals: Tensor) -> list[float | None]:
    """The similarity of each image to its original. Both are (batch, height, width) in 0..1.

    It is None if they differ in size, or are too small for the window at the coarsest scale.
    """
    coarsest_scale = len(_SCALE_WEIGHTS) - 1
    coarsest_side = math.ceil(min(images.shape[1:]) / 2**coarsest_scale)
    if coarsest_side < len(_TAPS) or images.shape != originals.shape:
        return [None] * len(images)

    # Centering keeps the variances, which are differences of large sums, exact enough in single precision.
    pair = torch.stack([images, originals]).float() - 0.5
    terms = []
    for scale in range(len(_SCALE_WEIGHTS)):
        x, y = pair
        mean_x = _blur(x)
        mean_y = _blur(y)
        covariance = _blur(x * y) - mean_x * mean_y
        sum_of_variances = _blur(x * x + y * y) - mean_x**2 - mean_y**2
        # Contrast and structure count at every scale, and luminance only at the coarsest.
        similarity = (2 * covariance + _C2) / (sum_of_variances + _C2)
        if scale == coarsest_scale:
            mean_x = mean_x + 0.5
            mean_y = mean_y + 0.5
            similarity = similarity * (2 * mean_x * mean_y + _C1) / (mean_x**2 + mean_y**2 + _C1)
        terms.append(similarity.mean((1, 2)))
        pair = _halve(pair)

    by_scale = torch.stack(terms, 1).cpu().double().clamp_min(0).numpy()
    return np.prod(by_scale**_SCALE_WEIGHTS, 1).tolist()


def _blur(maps: Tensor) -> Tensor:
    """Averages within the window, wherever all of it lies inside the map."""
    # Shifted sums are exact on a GPU, where a convolution might use TF32.
    for axis in -1, -2:
        length = maps.shape[axis] - len(_TAPS) + 1
        total = maps.narrow(axis, 0, length) * _TAPS[0]
        for shift, tap in enumerate(_TAPS[1:], 1):
            total.add_(maps.narrow(axis, shift, length), alpha=tap)
        maps = total
    return maps


def _halve(maps: Tensor) -> Tensor:
    """Averages blocks of 2 x 2. An odd side first has its last row or column repeated."""
    height, width = maps.shape[-2:]
    even = functional.pad(maps, (0, width % 2, 0, height % 2), "replicate")
    return functional.avg_pool2d(even, 2)
