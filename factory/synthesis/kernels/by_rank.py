"""Hands out sorted values by rank without sorting: it counts how many fall into each of many narrow bins."""

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, compiled, flat

_BINS = 2**15  # values within one are ranked by their place


def nearest(values: Tensor, ascending: Tensor) -> Tensor:
    """Along the last axis."""
    given, levels = (flat(one).reshape(-1, values.shape[-1]) for one in (values, ascending))
    result = np.empty_like(given)
    for row in zip(given, given.min(1), given.max(1), levels, result, strict=True):
        _hand_out(*row)
    return torch.from_numpy(result).view(values.shape)


@compiled
def _hand_out(values: Floats, least: float, most: float, ascending: Floats, result: Floats) -> None:
    scale = np.float32((_BINS - 1) / (most - least + 1e-20))
    bins, ranks = np.empty(len(values), np.uint16), np.zeros(_BINS + 1, np.uint32)
    for i in range(len(values)):
        place = (values[i] - least) * scale
        bins[i] = np.int32(place) if 0 <= place < _BINS else 0  # NaN too
    for i in range(len(values)):
        ranks[bins[i] + 1] += 1
    for i in range(_BINS):
        ranks[i + 1] += ranks[i]
    for i in range(len(values)):
        result[i] = ascending[ranks[bins[i]]]
        ranks[bins[i]] += 1
