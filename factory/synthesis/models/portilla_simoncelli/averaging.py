"""The mean of several pictures' statistics, such that one picture can have it.

A band's variance is its magnitudes' variance plus their squared mean. A plain mean of all three would break that, and
the descent would put the difference into specks. So the means of magnitudes are averaged as squares. The third and
fourth moments are averaged as skews and kurtoses.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from factory.synthesis.optimize.blended_targets import Blend
from factory.synthesis.pyramid.pooled_statistics import Stacked, single_maps

_MAGNITUDE_KINDS = "modulus", "residual"  # These single maps are absolute values.


def averaged(blend: Blend, measure: Callable[[Tensor], Stacked]) -> Stacked:
    if blend.is_one_picture:
        return blend.mean_of(measure)

    def in_form_to_average(images: Tensor) -> Stacked:
        return _rescaled(measure(images), magnitude_power=2, sd_power=-1)

    return _rescaled(blend.mean_of(in_form_to_average), magnitude_power=0.5, sd_power=1)


def _rescaled(stacked: Stacked, magnitude_power: float, sd_power: int) -> Stacked:
    """Raises the means of magnitudes to a power, and multiplies the n-th moments by the SD to n times `sd_power`."""
    singles = stacked.singles
    kinds = [kind for kind, _ in single_maps(stacked.scales, stacked.is_color)]
    mean_powers = singles.mean.new_tensor([magnitude_power if kind in _MAGNITUDE_KINDS else 1 for kind in kinds])
    variance = singles.variance + 1e-12
    shape_factors = torch.stack([variance**1.5, variance**2], 4) ** sd_power
    return stacked._replace(
        singles=singles._replace(mean=singles.mean ** mean_powers[:, None, None], shape=singles.shape * shape_factors),
        magnitudes=stacked.magnitudes._replace(mean=stacked.magnitudes.mean**magnitude_power),
    )
