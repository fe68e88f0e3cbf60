"""What to add to the variance of a map that hardly varies, before errors are divided by it.

A grating leaves some scales empty, and its magnitudes are constant. Measured against those variances, a few errors
would outweigh all others by 1e8, and the descent would lower them by draining the bands that hold the pattern. Both
floors are close to zero for a photograph.
"""

import torch
from torch import Tensor

from factory.synthesis.pyramid.pooled_statistics import ByComponent
from factory.synthesis.pyramid.pooled_targets import floor_under

_NEIGHBOR_FALLOFF = 0.1  # A scale counts this much less as a neighbor for each octave that lies between.
# The residual holds all coarser octaves and orientations, so in a photograph it dwarfs any one band.
_BANDS_IN_RESIDUAL = 12

# These are shares of the neighboring scales' variance.
_EMPTY_BELOW = 0.05
_EMPTY_FLOOR = 0.5
# These are shares of the bands' variance. The magnitudes of noise have 0.43 of it.
_STEADY_BELOW = 0.15
_STEADY_FLOOR = 1.5


def periodic_floors(variances: ByComponent) -> ByComponent:
    """The floor of each kind of map on each level, except for the pixels."""
    scales = max(level for _, level in variances)
    # The power in each octave, from fine to coarse.
    powers = [variances["highpass", 0]]
    powers += [variances["phases", level] for level in range(scales)]
    powers.append(variances["lowpass", scales])

    floors = {}
    for (kind, level), variance in variances.items():
        if kind in ("channels", "pixels"):
            continue
        octave = 0 if kind == "highpass" else level + 1
        floor = floor_under(powers[octave], _power_of_neighbors(powers, octave), _EMPTY_BELOW, _EMPTY_FLOOR)
        if kind == "magnitudes":
            floor = floor + floor_under(variance, powers[octave], _STEADY_BELOW, _STEADY_FLOOR)
        floors[kind, level] = floor
    return floors


def _power_of_neighbors(powers: list[Tensor], octave: int) -> Tensor:
    powers_per_band = [*powers[:-1], powers[-1] / _BANDS_IN_RESIDUAL]
    total = torch.zeros_like(powers[octave])
    for other, power in enumerate(powers_per_band):
        if other != octave:
            octaves_between = abs(other - octave) - 1
            total = total + power * _NEIGHBOR_FALLOFF**octaves_between
    return total
