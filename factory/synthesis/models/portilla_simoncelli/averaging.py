"""The mean of several pictures' statistics, such that one picture can have it.

A band's variance is its magnitudes' variance plus their squared mean. A plain mean of all three would break that, and
the descent would put the difference into specks.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from factory.synthesis.optimize.blended_targets import Blend
from factory.synthesis.pyramid.pooled_statistics import Stacked, single_maps


def _rescaled(stacked: Stacked, power: float, sign: int) -> Stacked:
    """Raises the means of magnitudes to a power, and multiplies or divides the higher moments by their scale."""
    singles, magnitudes = stacked.singles, stacked.magnitudes
    keys = single_maps(magnitudes.mean.shape[1], singles.mean.shape[3] > 1)
    powers = singles.mean.new_tensor([power if kind in ("modulus", "residual") else 1 for kind, _ in keys])
    variance = singles.variance + 1e-12
    scale = torch.stack([variance**1.5, variance**2], 4) ** sign
    return stacked._replace(
        singles=singles._replace(mean=singles.mean ** powers[:, None, None], shape=singles.shape * scale),
        magnitudes=magnitudes._replace(mean=magnitudes.mean**power),
    )


def averaged(blend: Blend, measure: Callable[[Tensor], Stacked]) -> Stacked:
    """Skews and kurtoses are averaged as such, and the means of magnitudes as squares."""
    if blend.is_one_picture:
        return blend.mean_of(measure)
    return _rescaled(blend.mean_of(lambda images: _rescaled(measure(images), 2, -1)), 0.5, 1)
