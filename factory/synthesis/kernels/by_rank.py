"""Ranks values without sorting them, by counting how many fall into each of many narrow bins."""

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.toolkit.arrays import Floats, flat
from factory.synthesis.kernels.toolkit.compiler import compiled

_BINS = 2**15


def assign_by_rank(values: Tensor, ascending: Tensor) -> Tensor:
    """Equals `matching.sorting.assign_by_rank`, except that values within one bin are ranked by their index."""
    length = values.shape[-1]
    value_rows = flat(values).reshape(-1, length)
    ascending_rows = flat(ascending).reshape(-1, length)
    result = np.empty_like(value_rows)
    for index, row in enumerate(value_rows):
        _assign_row(row, row.min(), row.max(), ascending_rows[index], result[index])
    return torch.from_numpy(result).view(values.shape)


@compiled
def _assign_row(values: Floats, least: float, most: float, ascending: Floats, result: Floats) -> None:
    bins_per_unit = np.float32((_BINS - 1) / (most - least + 1e-20))
    bins = np.empty(len(values), np.uint16)
    for i in range(len(values)):
        position = (values[i] - least) * bins_per_unit
        bins[i] = np.int32(position) if 0 <= position < _BINS else 0  # A NaN goes into the first bin.

    # A bin's first rank is the number of values in the bins below it.
    next_rank = np.zeros(_BINS + 1, np.uint32)
    for i in range(len(values)):
        next_rank[bins[i] + 1] += 1
    for i in range(_BINS):
        next_rank[i + 1] += next_rank[i]

    for i in range(len(values)):
        result[i] = ascending[next_rank[bins[i]]]
        next_rank[bins[i]] += 1
